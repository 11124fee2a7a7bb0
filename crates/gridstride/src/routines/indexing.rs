//! NumPy's rules of indexing.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::ops;
use super::selection::{Lookup, Selection};
use crate::DType;
use crate::array::{Array, ArrayLike, Operand, PerAxis, Result, Shape, eager, ensure, fail};

/// One item of an index, as in NumPy. [`s!`](crate::s) writes a list of them.
#[derive(Clone, Debug)]
pub enum Index {
    /// One index, whose axis goes. A negative one counts from the end.
    At(isize),
    /// Python's `start:stop:step`.
    #[allow(missing_docs)]
    Slice { start: Option<isize>, stop: Option<isize>, step: isize },
    /// A new axis with one index.
    NewAxis,
    /// As many whole axes as the other items leave.
    Ellipsis,
    /// Integers for one axis, or a mask for as many as it has.
    Array(Array),
}

/// A list of [`Index`] items: integers, ranges with an optional `;step`, `NewAxis`, `...` and arrays.
///
/// Ranges mean what Python's slices do, so `s![1, 2..;2, ..;-1, ...]` is `[1, 2::2, ::-1, ...]`.
#[macro_export]
macro_rules! s {
    (@ [$($done:expr,)*]) => { &[$($done),*] };
    (@ [$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::array::Index::Ellipsis,] $($($rest)*)?)
    };
    (@ [$($done:expr,)*] NewAxis $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::array::Index::NewAxis,] $($($rest)*)?)
    };
    (@ [$($done:expr,)*] $item:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* {
            #[allow(clippy::reversed_empty_ranges)]
            let item = $crate::array::Index::from($item);
            item$(.step_by($step))?
        },] $($($rest)*)?)
    };
    ($($items:tt)*) => { $crate::s!(@ [] $($items)*) };
}

impl Index {
    /// The same slice with this step. Any other item stays as it is.
    #[must_use]
    pub fn step_by(self, step: isize) -> Self {
        if let Self::Slice { start, stop, .. } = self {
            Self::Slice { start, stop, step }
        } else {
            self
        }
    }

    /// How many axes it takes.
    fn axes(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Array(mask) if mask.dtype == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

fn slice(start: Option<isize>, stop: Option<isize>) -> Index {
    Index::Slice { start, stop, step: 1 }
}

/// The stop of a slice that ends with `last`.
fn after(last: isize) -> Option<isize> {
    (last != -1).then(|| last.saturating_add(1))
}

macro_rules! conversions {
    ($($int:ty),*) => {$(
        const _: () = {
            #[allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions)]
            fn at(index: $int) -> isize {
                index.try_into().unwrap_or(isize::MAX)
            }
            conversions! {
                @ |it: $int| Index::At(at(it));
                |it: Range<$int>| slice(Some(at(it.start)), Some(at(it.end)));
                |it: RangeFrom<$int>| slice(Some(at(it.start)), None);
                |it: RangeTo<$int>| slice(None, Some(at(it.end)));
                |it: RangeInclusive<$int>| slice(Some(at(*it.start())), after(at(*it.end())));
                |it: RangeToInclusive<$int>| slice(None, after(at(it.end)));
            }
        };
    )*};
    (@ $(|$value:ident: $ty:ty| $index:expr;)*) => {$(
        impl From<$ty> for Index {
            fn from($value: $ty) -> Self {
                $index
            }
        }
    )*};
}
conversions!(i32, isize, usize);
conversions! {
    @ |_all: RangeFull| slice(None, None);
    |array: Array| Index::Array(array);
    |array: &Array| Index::Array(array.clone());
}

/// The first index and the length of a slice of an axis.
fn bounds(start: Option<isize>, stop: Option<isize>, step: isize, extent: usize) -> (isize, usize) {
    let extent = extent as isize;
    let (least, most) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
    let within = |index: isize| (if index < 0 { index + extent } else { index }).clamp(least, most);
    let (first, end) = if step > 0 { (least, most) } else { (most, least) };
    let (first, end) = (start.map_or(first, within), stop.map_or(end, within));
    (first, (((end - first) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs()))
}

#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
enum Indexed {
    View(Array),
    Selection(Selection),
}

impl Array {
    /// NumPy's `self[index]`: a view, or a copy if there are arrays among the items.
    ///
    /// With arrays it waits for the device, to check their bounds or to count a mask.
    pub fn index(&self, index: &[Index]) -> Result<Self> {
        if let [Index::Array(mask)] = index
            && let Some(kept) = self.flagged(mask)?
        {
            return Ok(kept);
        }
        match self.resolve(index)? {
            Indexed::View(view) => Ok(view),
            Indexed::Selection(selection) => selection.read(),
        }
    }

    /// NumPy's `self[index] = value`. Where an index repeats, its last value wins.
    pub fn set(&self, index: &[Index], value: impl ArrayLike) -> Result<()> {
        let value = value.operand();
        self.check_writable("assign")?;
        if let ([Index::Array(mask)], Operand::Number(number)) = (index, value)
            && mask.has_flag_for_each(self)
        {
            let value = crate::array::Number::from_words(
                number.to_words("assign", self.dtype)?,
                self.dtype,
            );
            return eager::apply_into(
                &ops::where_,
                &[mask.operand(), value.operand(), self.operand()],
                self,
            );
        }
        match self.resolve(index)? {
            Indexed::View(view) => view.assign(value),
            Indexed::Selection(selection) => selection.write(value),
        }
    }

    /// The view for one item at `axis`.
    pub(crate) fn index_axis(&self, axis: usize, item: Index) -> Result<Self> {
        let mut index = vec![Index::from(..); axis];
        index.push(item);
        self.index(&index)
    }

    fn resolve(&self, index: &[Index]) -> Result<Indexed> {
        let (taken, ndim) = (index.iter().map(Index::axes).sum::<usize>(), self.ndim());
        ensure!(
            taken <= ndim,
            Index,
            "index: too many indices: the array has {ndim} axes, but {taken} were indexed"
        );
        let ellipses = index.iter().filter(|it| matches!(it, Index::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "index: there can be only one ellipsis");

        // The axes that stay, and how many of those come before the first that is looked up.
        let (mut axes, mut before) = (PerAxis::new(), None);
        let (mut axis, mut shift, mut lookups) = (0, 0, Vec::new());
        let whole = |axes: std::ops::Range<usize>| self.axes().take(axes.end).skip(axes.start);
        for item in index {
            if matches!(item, Index::At(_) | Index::Array(_)) {
                before.get_or_insert(axes.len());
            }
            match *item {
                Index::NewAxis => axes.push((1, 1)),
                Index::Ellipsis => {
                    axes.extend(whole(axis..axis + ndim - taken));
                    axis += ndim - taken;
                }
                Index::At(at) => {
                    let extent = self.shape[axis] as isize;
                    ensure!(
                        (-extent..extent).contains(&at),
                        Index,
                        "index: {at} is out of bounds for axis {axis} with size {extent}"
                    );
                    shift += at.rem_euclid(extent) * self.strides[axis];
                }
                Index::Slice { start, stop, step } => {
                    ensure!(step != 0, Value, "index: a slice's step cannot be zero");
                    let (first, len) = bounds(start, stop, step, self.shape[axis]);
                    axes.push((len, self.strides[axis] * if len > 1 { step } else { 1 }));
                    shift += first * self.strides[axis];
                }
                Index::Array(ref array) => {
                    lookups.extend(self.lookups(axis, &array.to_device(self.stream())?)?)
                }
            }
            axis += item.axes();
        }
        axes.extend(whole(axis..ndim));
        let view = self.with_axes("index", axes, shift)?;
        if lookups.is_empty() {
            return Ok(Indexed::View(view));
        }
        // The looked-up axes keep their place if their items are neighbours, and else come first.
        let is_lookup = |item: &Index| matches!(item, Index::At(_) | Index::Array(_));
        let groups =
            index.chunk_by(|a, b| is_lookup(a) == is_lookup(b)).filter(|it| is_lookup(&it[0]));
        let place = before.filter(|_| groups.count() == 1).unwrap_or(0);
        Selection::new("index", [self, &view], place, &lookups).map(Indexed::Selection)
    }

    fn lookups(&self, axis: usize, array: &Self) -> Result<Vec<Lookup>> {
        let along = |axis: usize, indices| Lookup::along(self, axis, indices);
        if array.dtype.is_integer() {
            return Ok(vec![along(axis, array.clone())]);
        }
        if array.dtype != DType::Bool {
            fail!(
                Index,
                "index: an array of {} is no index: it must hold integers or bools",
                array.dtype
            );
        }
        let covered = &self.shape[axis..axis + array.ndim()];
        ensure!(
            covered.iter().zip(&array.shape).all(|(own, its)| own == its || *its == 0),
            Index,
            "index: a mask of shape {} does not fit axes of shape {}",
            Shape(&array.shape),
            Shape(covered)
        );
        if array.ndim() == 0 {
            return Ok(vec![Lookup {
                indices: array.true_indices()?,
                axis,
                extent: 1,
                stride: 0,
                is_from_mask: true,
            }]);
        }
        let lookup = |(k, indices)| Lookup { is_from_mask: true, ..along(axis + k, indices) };
        Ok(array.nonzero()?.into_iter().enumerate().map(lookup).collect())
    }
}
