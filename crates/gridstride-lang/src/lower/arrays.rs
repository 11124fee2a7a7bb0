//! Arrays, slices and views: making, indexing and cutting them.

use super::{Builder, Location, Lowered, Slice, Value, mismatch};
use crate::element::{ElementType, Kind};
use crate::fault::FaultKind;
use crate::ir::{Address, Bound, Expr, Op, Space, Stmt, Type};

/// The most items of an array whose value is kept without memory. The shape of any view fits.
pub(super) const SHORT: usize = crate::param::MAX_RANK;

impl Builder {
    /// Defines an array that is not initialised.
    pub fn array(&mut self, item: &'static ElementType, len: usize, space: Space) -> Slice {
        let name = if space == Space::Block { "shared" } else { "array" };
        let pointer = self.var(name, Type::Pointer(item), false);
        self.push(Stmt::Array { pointer, len, space });
        Slice { pointer: Expr::Var(pointer), len: Expr::constant(len) }
    }

    /// Defines an array of the same type as `model`.
    pub(super) fn array_like(&mut self, model: &Slice) -> Slice {
        self.array(model.pointer.ty().element(), model.known_len(), Space::Thread)
    }

    /// Defines an array that holds `items`.
    pub(super) fn stored(&mut self, ty: &'static ElementType, items: &[Value]) -> Slice {
        let array = self.array(ty, items.len(), Space::Thread);
        for (position, item) in items.iter().enumerate() {
            self.store(&self.location(&array, Expr::constant(position)), item);
        }
        array
    }

    /// `[item; len]`.
    pub(super) fn repeat(&mut self, ty: &'static ElementType, item: &Value, len: usize) -> Lowered {
        let item = self.bind("item", item, false);
        if len <= SHORT {
            return Ok(self.read(&Value::Table(ty, vec![item; len])));
        }
        let array = self.array(ty, len, Space::Thread);
        self.fill(&array, |_, _| item);
        Ok(Value::Array(array))
    }

    /// Sets each element of `array` to `item(index)`.
    fn fill(&mut self, array: &Slice, item: impl FnOnce(&mut Self, Expr) -> Value) {
        let steps = [Expr::constant(0_usize), array.len.clone(), Expr::constant(1_usize)];
        _ = self.count(steps, |builder, index| {
            let value = item(builder, index.clone());
            builder.store(&builder.location(array, index), &value);
            Ok(Value::UNIT)
        });
    }

    pub(super) fn copy_array(&mut self, to: &Slice, from: &Slice) {
        self.fill(to, |builder, index| builder.read(&builder.element(from, index)));
    }

    /// The value of each item of an array.
    pub fn items(&mut self, array: &Value) -> Vec<Value> {
        match array {
            Value::Table(_, items) => items.clone(),
            Value::Array(it) => (0..it.known_len())
                .map(|k| self.read(&self.element(it, Expr::constant(k))))
                .collect(),
            _ => mismatch(),
        }
    }

    /// The scalars of `value`, an element of type `ty`, in the order of declaration.
    pub fn flatten(&mut self, ty: &ElementType, value: &Value) -> Vec<Expr> {
        match ty.kind {
            Kind::Record(_, fields) => {
                fields.iter().flat_map(|it| self.flatten(it.ty, &value.get(it.name))).collect()
            }
            Kind::Array(ty, _) => {
                self.items(value).iter().flat_map(|it| self.flatten(ty, it)).collect()
            }
            _ => vec![value.scalar()],
        }
    }

    /// Casts each scalar of an element, which has the same shape in both types.
    pub fn convert(&mut self, value: &Value, from: &ElementType, to: &ElementType) -> Value {
        let scalars = self.flatten(from, value).into_iter().zip(to.scalars());
        Value::assemble(to, &mut scalars.map(|(scalar, (_, ty))| scalar.cast(ty)))
    }

    /// The address of `slice[index]`.
    pub fn address(&self, slice: &Slice, index: Expr) -> Address {
        Address { pointer: slice.pointer.clone(), index, site: self.site }
    }

    fn location(&self, slice: &Slice, index: Expr) -> Location {
        Location { address: self.address(slice, index), bounds: Vec::new() }
    }

    /// The place `slice[index]`, with no bounds check.
    pub fn element(&self, slice: &Slice, index: Expr) -> Value {
        Value::Memory(self.location(slice, index))
    }

    /// The place `base[index]`. In memory, its bounds are checked when it is used.
    pub(super) fn index(&mut self, base: &Value, index: &Value) -> Lowered {
        if let Value::Record(_) = base.pointee() {
            return Ok(self.view_element(base, index));
        }
        let index = self.simple(index.scalar());
        let (mut first, len) = match base.pointee() {
            Value::Table(ty, items) => return Ok(self.choose(ty, items, &index)),
            Value::Memory(array) if let Kind::Array(_, len) = array.ty().kind => {
                (array.member(0), Expr::constant(len))
            }
            other => (self.location(&other.slice(), index.clone()), other.slice().len),
        };
        (first.address.index, first.address.site) = (index.clone(), self.site);
        first.bounds.push(Bound { index, len });
        first.bounds.retain(|bound| bound.holds().as_const() != Some(1));
        Ok(Value::Memory(first))
    }

    /// `expr`, as something that can be mentioned again without being computed again.
    fn simple(&mut self, expr: Expr) -> Expr {
        if let Expr::Op(..) = expr { self.pin("index", &expr) } else { expr }
    }

    fn view_element(&mut self, view: &Value, index: &Value) -> Value {
        let [indices, shape, strides] =
            [index.clone(), view.get("shape"), view.get("strides")].map(|array| self.items(&array));
        let (mut bounds, mut steps) = (Vec::new(), Vec::new());
        for (axis, index) in indices.iter().enumerate() {
            let index = self.simple(index.scalar());
            steps.push(Expr::op(Op::Mul, [index.clone(), strides[axis].scalar()]));
            bounds.push(Bound { index, len: shape[axis].scalar() });
        }
        let index = steps.into_iter().reduce(|sum, step| Expr::op(Op::Add, [sum, step]));
        let (pointer, index) = (view.get("origin").scalar(), index.unwrap_or_else(|| mismatch()));
        Value::Memory(Location { address: Address { pointer, index, site: self.site }, bounds })
    }

    /// `items[index]`, of an array without memory.
    fn choose(&mut self, ty: &'static ElementType, items: &[Value], index: &Expr) -> Value {
        self.check_bound(&Bound { index: index.clone(), len: Expr::constant(items.len()) });
        if let Some(known) = index.as_const().and_then(|known| items.get(known as usize)) {
            return known.clone();
        }
        let mut chosen = self.flatten(ty, items.first().unwrap_or(&Value::zero(ty)));
        for (position, item) in items.iter().enumerate().skip(1) {
            let is_it = Expr::op(Op::Eq, [index.clone(), Expr::constant(position)]);
            for (chosen, scalar) in chosen.iter_mut().zip(self.flatten(ty, item)) {
                *chosen = Expr::op(Op::Select, [is_it.clone(), scalar, chosen.clone()]);
            }
        }
        self.bind("item", &Value::assemble(ty, &mut chosen.into_iter()), false)
    }

    /// `slice[start..end]`, after its bounds check.
    pub(super) fn subslice(&mut self, slice: Slice, start: &Expr, end: &Expr) -> Value {
        let (start, end) = (self.pin("start", start), self.pin("end", end));
        let is_ordered = Expr::op(Op::Le, [start.clone(), end.clone()]);
        let is_inside = Expr::op(Op::Le, [end.clone(), slice.len.clone()]);
        let values = vec![start.clone(), end.clone(), slice.len];
        self.check(Expr::op(Op::And, [is_ordered, is_inside]), FaultKind::Range, values);
        let pointer = Expr::op(Op::Offset, [slice.pointer, start.clone()]);
        Value::Slice(Slice { pointer, len: Expr::op(Op::Sub, [end, start]) })
    }

    /// Reads `count` scalars from `first` on, in one aligned access and with no bounds check.
    pub fn load_pack(&mut self, slice: &Slice, first: Expr, count: usize) -> Value {
        let from = self.address(slice, first);
        let (name, ty) = (self.item_name(&from), from.scalar());
        let results: Vec<_> =
            (0..count).map(|_| self.var(&name, Type::Scalar(ty), false)).collect();
        let items = results.iter().map(|result| Expr::Var(*result).into()).collect();
        self.push(Stmt::LoadPack { results, from });
        Value::Table(ty.element(), items)
    }

    /// Writes scalars as [`load_pack`](Self::load_pack) reads them.
    pub fn store_pack(&mut self, slice: &Slice, first: Expr, values: Vec<Expr>) -> Value {
        self.push(Stmt::StorePack { to: self.address(slice, first), values });
        Value::UNIT
    }
}

impl Slice {
    /// The length of an array.
    pub(super) fn known_len(&self) -> usize {
        self.len.as_const().unwrap_or_else(|| mismatch()) as usize
    }
}
