//! Arrays with several axes, as a kernel sees them.

mod host;
mod layout;

use std::marker::PhantomData;
use std::ops::{Index, Range};

use gridstride_macros::device;

pub use host::{BufferView, BufferViewMut, ReadOnly, ViewError, Writable};
pub use layout::{ColumnMajor, Layout, RowMajor, Strided, are_apart, dense};

use crate::Element;
use crate::ScalarType;
use crate::element::ElementType;
use crate::ir::{Access, Expr, Op};
use crate::lower::{Builder, Slice, Value};
use crate::op::At;
use crate::param::{Binder, Param, RawSlice, Visit};

/// Elements with `N` axes, up to 8, which a kernel reads as `x[[i, j]]`. Each index is checked
/// against its own axis. The launch takes a [`BufferView`] for it.
// Lowering knows it by the names of its fields.
pub struct View<'a, T, const N: usize, L = RowMajor> {
    origin: Origin<'a, T>,
    shape: [usize; N],
    /// They are signed, and wrap.
    strides: [usize; N],
    layout: PhantomData<L>,
}

/// Points at the element whose indices are zero. It lowers to a scalar, a pointer.
struct Origin<'a, T>(*const T, PhantomData<&'a T>);

impl<T> Clone for Origin<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Origin<'_, T> {}

impl<T, const N: usize, L> Clone for View<'_, T, N, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize, L> Copy for View<'_, T, N, L> {}

// SAFETY: it is a shared borrow of elements.
unsafe impl<T: Sync> Send for Origin<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Origin<'_, T> {}

#[device]
impl<'a, T> Origin<'a, T> {
    #[lower(|_, args| Ok(Expr::op(Op::Offset, [args[0].scalar(), args[1].scalar()]).into()))]
    fn advanced(self, elements: usize) -> Self {
        Self(self.0.wrapping_add(elements), PhantomData)
    }

    /// # Safety
    ///
    /// `len` elements of the view follow each other from here.
    #[lower(|_, args| Ok(Value::Slice(Slice { pointer: args[0].scalar(), len: args[1].scalar() })))]
    unsafe fn run(self, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise. An empty run may start anywhere, but not at null.
        unsafe { std::slice::from_raw_parts(self.0, len) }
    }
}

#[device]
#[track_caller]
impl<'a, T, const N: usize, L: Layout> View<'a, T, N, L> {
    /// The number of indices along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The part whose index along `axis` lies in `range`.
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Self {
        assert!(axis < N, "the view has no such axis");
        let mut shape = self.shape;
        assert!(
            range.start <= range.end && range.end <= shape[axis],
            "the range is outside the view"
        );
        shape[axis] = range.end - range.start;
        let origin = self.origin.advanced(range.start * self.strides[axis]);
        Self { origin, shape, strides: self.strides, layout: self.layout }
    }

    /// The part whose index along `axis` is `index`, without that axis. So `M` is `N - 1`.
    pub fn select<const M: usize>(&self, axis: usize, index: usize) -> View<'a, T, M, Strided> {
        const { assert!(M + 1 == N, "`select` takes one axis away") };
        assert!(axis < N, "the view has no such axis");
        assert!(index < self.shape[axis], "the index is outside the view");
        let (mut shape, mut strides) = ([0; M], [0; M]);
        #[unroll]
        for k in 0..M {
            let old = k + (k >= axis) as usize;
            (shape[k], strides[k]) = (self.shape[old], self.strides[old]);
        }
        let origin = self.origin.advanced(index * self.strides[axis]);
        View { origin, shape, strides, layout: PhantomData }
    }

    /// The same elements with the axes in reverse order.
    pub fn transposed(&self) -> View<'a, T, N, L::Transposed> {
        let (mut shape, mut strides) = ([0; N], [0; N]);
        #[unroll]
        for k in 0..N {
            (shape[k], strides[k]) = (self.shape[N - 1 - k], self.strides[N - 1 - k]);
        }
        View { origin: self.origin, shape, strides, layout: PhantomData }
    }
}

#[device]
#[track_caller]
impl<'a, T> View<'a, T, 2, RowMajor> {
    /// One row.
    pub fn row(&self, index: usize) -> &'a [T] {
        assert!(index < self.shape[0], "the row is outside the view");
        // SAFETY: the row exists, and the layout makes its elements neighbours.
        unsafe { self.origin.advanced(index * self.strides[0]).run(self.shape[1]) }
    }
}

#[device]
#[track_caller]
impl<'a, T> View<'a, T, 2, ColumnMajor> {
    /// One column.
    pub fn column(&self, index: usize) -> &'a [T] {
        assert!(index < self.shape[1], "the column is outside the view");
        // SAFETY: the column exists, and the layout makes its elements neighbours.
        unsafe { self.origin.advanced(index * self.strides[1]).run(self.shape[0]) }
    }
}

impl<T, const N: usize, L: Layout> Index<At<[usize; N]>> for View<'_, T, N, L> {
    type Output = T;

    #[inline(always)]
    fn index(&self, At(index, site): At<[usize; N]>) -> &T {
        let mut position = 0_usize;
        for (axis, index) in index.into_iter().enumerate() {
            let stride = if L::unit_axis(N) == Some(axis) { 1 } else { self.strides[axis] };
            let index = At(index, site).within(self.shape[axis]);
            position = position.wrapping_add(index.wrapping_mul(stride));
        }
        // SAFETY: every index is within its axis, and the host checked where those lead.
        unsafe { &*self.origin.0.offset(position.cast_signed()) }
    }
}

/// A view without its lifetime.
#[derive(Clone, Copy)]
pub struct RawView<T, const N: usize> {
    origin: RawSlice<T>,
    shape: [usize; N],
    strides: [usize; N],
}

impl<T: Element, const N: usize> RawView<T, N> {
    /// Adds the IR's parameters for a view of `element`s.
    pub(crate) fn declare<L: Layout>(
        builder: &mut Builder,
        name: &str,
        element: &'static ElementType,
        access: Access,
    ) -> Value {
        let buffer = builder.buffer_param(name, element, access);
        let mut word = |part| builder.scalar_param(&format!("{name}.{part}"), ScalarType::U64);
        let origin = Expr::op(Op::Offset, [buffer.pointer, word("origin")]);
        let shape = (0..N).map(|_| word("shape").into()).collect();
        let stride = |axis| match L::unit_axis(N) == Some(axis) {
            true => Expr::constant(1_usize).into(),
            false => word("stride").into(),
        };
        let strides = (0..N).map(stride).collect();
        Value::Record(vec![
            ("origin", builder.pin(name, &origin).into()),
            ("shape", Value::Table(usize::ELEMENT, shape)),
            ("strides", Value::Table(usize::ELEMENT, strides)),
            ("layout", Value::UNIT),
        ])
    }

    pub(crate) fn bind<L: Layout, A>(
        view: &BufferView<'_, T, N, L, A>,
        access: Access,
        binder: &mut dyn Binder,
    ) -> Self {
        let mut origin = RawSlice::<T>::bind(view.region, access, binder);
        origin.pointer = origin.pointer.wrapping_add(view.origin);
        let (shape, strides) = (view.shape, view.strides.map(|stride| stride as usize));
        let free = (0..N).filter(|axis| L::unit_axis(N) != Some(*axis)).map(|axis| strides[axis]);
        for word in [view.origin].into_iter().chain(shape).chain(free) {
            binder.scalar(word as u64);
        }
        Self { origin, shape, strides }
    }

    /// The view, whose elements are `T` or cells for it.
    #[inline(always)]
    pub(crate) fn view<'a, Item, L>(&self) -> View<'a, Item, N, L> {
        let origin = Origin(self.origin.pointer.cast_const().cast(), PhantomData);
        View { origin, shape: self.shape, strides: self.strides, layout: PhantomData }
    }
}

// SAFETY: `RawView` binds what it declares.
unsafe impl<'a, T: Element, const N: usize, L: Layout> Param for View<'a, T, N, L> {
    type Arg = BufferView<'a, T, N, L>;
    type Raw = RawView<T, N>;

    fn declare(builder: &mut Builder, name: &str, _: usize) -> Value {
        RawView::<T, N>::declare::<L>(builder, name, T::ELEMENT, Access::Read)
    }

    fn bind(arg: &Self::Arg, binder: &mut dyn Binder) -> Self::Raw {
        RawView::bind(arg, Access::Read, binder)
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self::Raw, _: Visit<'_>) -> Self {
        raw.view()
    }
}
