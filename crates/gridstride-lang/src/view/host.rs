//! Views as the host makes and cuts them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use super::{ColumnMajor, Layout, RowMajor, Strided, are_apart, dense};
use crate::Element;
use crate::param::{Axes, MAX_RANK, Output, Region, Storage, StorageMut};

/// A view that cannot be made as asked. The text starts with the operation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ViewError(String);

type Result<T> = std::result::Result<T, ViewError>;

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(ViewError(problem())) }
}

/// Marks a [`BufferView`] that kernels can only read.
#[derive(Clone, Copy)]
pub struct ReadOnly;

/// Marks a [`BufferView`] that kernels can write. No two of its indices share an element.
pub struct Writable;

/// A buffer's elements with `N` axes, for a launch to take where the kernel has a
/// [`View`](super::View). `Buffer::view` makes one. Nothing is copied.
#[derive(Clone, Copy)]
pub struct BufferView<'a, T, const N: usize, L = RowMajor, Access = ReadOnly> {
    pub(super) region: Region<'a>,
    /// The place of the element whose indices are zero. It is at most the region's length.
    pub(super) origin: usize,
    pub(super) shape: [usize; N],
    pub(super) strides: [isize; N],
    marker: PhantomData<(T, L, Access)>,
}

/// A [`BufferView`] for a parameter `&mut T` or an [`AtomicView`](crate::cell::AtomicView).
pub type BufferViewMut<'a, T, const N: usize, L = RowMajor> = BufferView<'a, T, N, L, Writable>;

impl<'a, T: Element, const N: usize> BufferView<'a, T, N, Strided> {
    /// The elements of `storage` at `origin` plus each index times its stride. Strides may be
    /// negative, and indices may share an element.
    pub fn with_strides(
        storage: &'a (impl Storage<T> + ?Sized),
        origin: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Self> {
        // SAFETY: the region is the storage's.
        unsafe { Self::within(storage.region(), origin, shape, strides) }
    }
}

impl<'a, T: Element, const N: usize> BufferViewMut<'a, T, N, Strided> {
    /// As for a view that is only read, but each stride must step over all the smaller ones' reach,
    /// so that no indices share an element.
    pub fn with_strides_mut(
        storage: &'a mut (impl StorageMut<T> + ?Sized),
        origin: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Self> {
        // SAFETY: the storage is borrowed uniquely, and the view is dropped unless its elements are apart.
        let view = unsafe { Self::within((*storage).region(), origin, shape, strides)? };
        require(are_apart(&shape, &strides), || {
            format!("view: with shape {shape:?} and strides {strides:?}, elements may overlap")
        })?;
        Ok(view)
    }
}

impl<'a, T: Element, const N: usize, L: Layout, A> BufferView<'a, T, N, L, A> {
    fn new(region: Region<'a>, origin: usize, shape: [usize; N], strides: [isize; N]) -> Self {
        const { assert!(1 <= N && N <= MAX_RANK, "a view has 1 to 8 axes") };
        Self { region, origin, shape, strides, marker: PhantomData }
    }

    /// All of `region`, without gaps.
    ///
    /// # Safety
    ///
    /// The region is that of a [`Storage<T>`], and of a [`StorageMut<T>`] that is borrowed uniquely
    /// if the view is [`Writable`].
    #[doc(hidden)]
    pub unsafe fn dense(region: Region<'a>, shape: [usize; N]) -> Result<Self> {
        let (mut strides, len) = ([0; N], region.len);
        require(dense(&shape, L::unit_axis(N) == Some(0), &mut strides) == Some(len), || {
            format!("view: a buffer of {len} elements cannot have shape {shape:?}")
        })?;
        Ok(Self::new(region, 0, shape, strides))
    }

    /// Elements of `region`, if all lie within it.
    ///
    /// # Safety
    ///
    /// As for [`dense`](Self::dense). The strides fit the layout, and if the view is [`Writable`], no
    /// two indices share an element.
    #[doc(hidden)]
    pub unsafe fn within(
        region: Region<'a>,
        origin: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<Self> {
        let extreme = |pick: fn(i128, i128) -> i128| {
            let ends = (0..N).map(|k| pick(0, (shape[k] as i128 - 1) * strides[k] as i128));
            ends.fold(origin as i128, i128::saturating_add)
        };
        let len = region.len;
        let is_inside = match shape.contains(&0) {
            true => origin <= len,
            false => extreme(i128::min) >= 0 && extreme(i128::max) < len as i128,
        };
        require(is_inside, || {
            format!(
                "view: shape {shape:?} with strides {strides:?} from element {origin} \
                 reaches outside a buffer of {len} elements"
            )
        })?;
        Ok(Self::new(region, origin, shape, if shape.contains(&0) { [0; N] } else { strides }))
    }

    /// The number of indices along each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The step in elements along each axis.
    pub fn strides(&self) -> [isize; N] {
        self.strides
    }

    /// The memory, and the place in it of the element whose indices are zero.
    #[doc(hidden)]
    pub fn memory(&self) -> (Region<'a>, usize) {
        (self.region, self.origin)
    }

    /// The part whose indices lie in `ranges`.
    pub fn subview(self, ranges: [Range<usize>; N]) -> Result<Self> {
        ranges.into_iter().enumerate().try_fold(self, |view, (axis, it)| view.slice(axis, it))
    }

    /// The part whose index along `axis` lies in `range`.
    pub fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let extent = self.extent("slice", axis)?;
        let start = match range.start_bound() {
            Bound::Included(&first) => first as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => extent as u128,
        };
        require(start <= end && end <= extent as u128, || {
            format!("slice: {start}..{end} is outside axis {axis} of shape {:?}", self.shape)
        })?;
        self.shape[axis] = (end - start) as usize;
        self.advance(axis, start as usize);
        Ok(self)
    }

    /// The part whose index along `axis` is `index`, without that axis. So `M` is `N - 1`.
    pub fn select<const M: usize>(
        mut self,
        axis: usize,
        index: usize,
    ) -> Result<BufferView<'a, T, M, Strided, A>> {
        const { assert!(M + 1 == N, "`select` takes one axis away") };
        require(index < self.extent("select", axis)?, || {
            format!("select: {index} is outside axis {axis} of shape {:?}", self.shape)
        })?;
        self.advance(axis, index);
        Ok(self.with_axes(std::array::from_fn(|k| k + usize::from(k >= axis))))
    }

    /// Every `step`th index along `axis`, starting with the first. A negative step starts with the
    /// last, and goes backwards.
    pub fn step_by(mut self, axis: usize, step: isize) -> Result<BufferView<'a, T, N, Strided, A>> {
        let extent = self.extent("step_by", axis)?;
        require(step != 0, || "step_by: the step is zero".to_owned())?;
        if step < 0 {
            self.advance(axis, extent.saturating_sub(1));
        }
        self.shape[axis] = extent.div_ceil(step.unsigned_abs());
        // It wraps only if the axis has one index at most.
        self.strides[axis] = self.strides[axis].wrapping_mul(step);
        Ok(self.strided())
    }

    /// The same elements with the axes in reverse order.
    pub fn transposed(self) -> BufferView<'a, T, N, L::Transposed, A> {
        self.with_axes(std::array::from_fn(|k| N - 1 - k))
    }

    /// The same elements, where axis `k` is the old axis `axes[k]`.
    pub fn permuted(self, axes: [usize; N]) -> Result<BufferView<'a, T, N, Strided, A>> {
        require((0..N).all(|axis| axes.contains(&axis)), || {
            format!("permuted: {axes:?} does not name each of the {N} axes once")
        })?;
        Ok(self.with_axes(axes))
    }

    /// The same view, for a kernel that takes any strides.
    pub fn strided(self) -> BufferView<'a, T, N, Strided, A> {
        self.with_axes(std::array::from_fn(|k| k))
    }

    /// The same view with the layout `M`, if its strides fit that.
    pub fn with_layout<M: Layout>(mut self) -> Result<BufferView<'a, T, N, M, A>> {
        if let Some(axis) = M::unit_axis(N) {
            require(
                self.strides[axis] == 1 || self.shape[axis] <= 1 || self.shape.contains(&0),
                || format!("with_layout: the strides {:?} are not {}", self.strides, M::NAME),
            )?;
            self.strides[axis] = 1;
        }
        Ok(self.with_axes(std::array::from_fn(|k| k)))
    }

    fn extent(&self, operation: &str, axis: usize) -> Result<usize> {
        require(axis < N, || format!("{operation}: shape {:?} has no axis {axis}", self.shape))?;
        Ok(self.shape[axis])
    }

    /// Moves the origin along `axis`. That of an empty view stays where it is, inside the buffer.
    fn advance(&mut self, axis: usize, steps: usize) {
        if !self.shape.contains(&0) {
            let distance = (steps as isize).wrapping_mul(self.strides[axis]);
            self.origin = self.origin.wrapping_add_signed(distance);
        }
    }

    fn with_axes<const M: usize, To: Layout>(
        self,
        axes: [usize; M],
    ) -> BufferView<'a, T, M, To, A> {
        let (shape, strides) = (axes.map(|k| self.shape[k]), axes.map(|k| self.strides[k]));
        BufferView::new(self.region, self.origin, shape, strides)
    }
}

impl<T, const N: usize, L: Layout, A> fmt::Debug for BufferView<'_, T, N, L, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferView(shape {:?}, strides {:?})", self.shape, self.strides)
    }
}

// SAFETY: every way to make or cut a writable view keeps its elements apart and in the region.
unsafe impl<T, const N: usize, L> Output<T> for BufferViewMut<'_, T, N, L> {
    fn geometry(&self) -> (Region<'_>, usize, Option<Axes<'_>>) {
        (self.region, self.origin, Some((&self.shape, &self.strides)))
    }
}

macro_rules! runs {
    ($($layout:ty),*) => {$(
        // SAFETY: with one axis, this layout makes the elements consecutive.
        unsafe impl<T, A> Storage<T> for BufferView<'_, T, 1, $layout, A> {
            fn region(&self) -> Region<'_> {
                let address = self.region.address + (self.origin * size_of::<T>()) as u64;
                Region { address, len: self.shape[0], ..self.region }
            }
        }

        // SAFETY: a writable view holds a unique borrow.
        unsafe impl<T> StorageMut<T> for BufferViewMut<'_, T, 1, $layout> {}
    )*};
}
runs!(RowMajor, ColumnMajor);
