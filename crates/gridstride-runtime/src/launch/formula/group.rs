//! Finds the places of a pack's operands from its flat index, in a GPU's program.

use gridstride_lang::ir::Expr;
use gridstride_lang::lower::{Builder, Lowered, Value};

/// The parameters of the kept axes, or of the reduced ones.
pub struct Group {
    pub rank: Expr,
    /// The number of indices along each axis but the last. The leading one counts packs.
    pub counts: Vec<Expr>,
    /// For the kept axes: the bits of a pack's number that count stretches, and a pack's width.
    pub stretches: Option<(Expr, usize)>,
    /// For each operand that has them.
    pub strides: Vec<Vec<Expr>>,
}

/// One pack.
#[derive(Clone)]
pub struct Pack {
    /// Its number along the leading axis.
    pub number: Expr,
    /// For each operand, the place of its first item.
    pub places: Vec<Expr>,
}

impl Group {
    /// The index of a pack's first item along the first axis, before it is scaled.
    pub fn first(&self, number: &Expr) -> Expr {
        self.stretches
            .as_ref()
            .map_or(number.clone(), |(bits, width)| number + (number & bits) * (width - 1))
    }

    /// `places`, moved by `index` along one axis.
    pub fn moved(&self, places: &[Expr], axis: usize, index: &Expr) -> Vec<Expr> {
        let moved = |(place, strides): (&Expr, &Vec<Expr>)| match strides.get(axis) {
            Some(stride) => place + index * stride,
            None => place.clone(),
        };
        places.iter().zip(&self.strides).map(moved).collect()
    }

    /// Moves `places` to the flat `index` among the axes from `first` on. Returns them with the index
    /// along that first axis.
    pub fn locate(
        &self,
        builder: &mut Builder,
        places: &[Expr],
        first: usize,
        index: Expr,
    ) -> Lowered<Pack> {
        let mut variable = |name, value: &Expr| builder.bind(name, &value.clone().into(), true);
        let places = Vec::from_iter(places.iter().map(|place| variable("place", place)));
        let number = variable("number", &index);
        self.descend(builder, &places, first, &index, Some(&number))?;
        let places = places.iter().map(|place| builder.pin("place", &place.scalar())).collect();
        Ok(Pack { number: builder.pin("number", &number.scalar()), places })
    }

    /// The last axis that the launch has takes what is left of the index, with no division.
    fn descend(
        &self,
        builder: &mut Builder,
        places: &[Value],
        axis: usize,
        index: &Expr,
        number: Option<&Value>,
    ) -> Lowered {
        let advance = |builder: &mut Builder, index: &Expr| {
            let now = Vec::from_iter(places.iter().map(Value::scalar));
            let index =
                if axis == 0 { builder.pin("first", &self.first(index)) } else { index.clone() };
            let mut moved = places.iter().zip(self.moved(&now, axis, &index));
            moved.try_for_each(|(place, to)| builder.write(place, &to.into()).map(drop))?;
            Ok(Value::UNIT)
        };
        let Some(count) = self.counts.get(axis) else { return advance(builder, index) };
        builder.either(Expr::from(axis + 1).is_below(&self.rank), |builder, has_more| {
            if !has_more {
                return advance(builder, index);
            }
            let rest = builder.pin("rest", &(index / count));
            let own = builder.pin("index", &(index - &rest * count));
            number.map(|number| builder.write(number, &own.clone().into())).transpose()?;
            advance(builder, &own)?;
            self.descend(builder, places, axis + 1, &rest, None)
        })
    }
}
