//! Ranges of indices with several axes.

use std::marker::PhantomData;
use std::ops::Range;

use gridstride_lang::param::MAX_RANK;
use gridstride_lang::view::{ColumnMajor, Layout, RowMajor};

/// The indices `[usize; N]` of a launch, for `N` up to 8. A launch also takes plain extents, such
/// as `[rows, columns]`, or ranges, such as `[1..rows - 1, 1..columns - 1]`.
///
/// The last axis runs fastest, or with [`column_major`](Self::column_major) the first. That should
/// match the views' layout. It is also the order of a reduction that does not commute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain<const N: usize, L = RowMajor> {
    pub(super) ranges: [Range<usize>; N],
    pub(super) tile: Option<[usize; N]>,
    order: PhantomData<L>,
}

impl<const N: usize> Domain<N> {
    /// The indices in these extents or ranges.
    pub fn new(indices: impl IntoDomain<N, Order = RowMajor>) -> Self {
        indices.into_domain()
    }

    /// The same indices, with the first axis running fastest.
    pub fn column_major(self) -> Domain<N, ColumnMajor> {
        Domain { ranges: self.ranges, tile: self.tile, order: PhantomData }
    }
}

impl<const N: usize, L> Domain<N, L> {
    /// Has a GPU's block, or a CPU's thread, finish a tile of this shape before it starts another.
    /// It changes the speed, and how a reduction that commutes groups its values.
    #[must_use]
    pub fn tile(self, shape: [usize; N]) -> Self {
        Self { tile: Some(shape), ..self }
    }
}

/// What a launch takes for a [`Domain`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a domain with as many axes as the kernel's index",
    note = "pass extents as in `[rows, columns]`, ranges as in `[1..9, 0..4]`, or a `Domain`"
)]
pub trait IntoDomain<const N: usize> {
    /// Which axis runs fastest.
    type Order: Layout;

    /// The domain.
    fn into_domain(self) -> Domain<N, Self::Order>;
}

impl<const N: usize, L: Layout> IntoDomain<N> for Domain<N, L> {
    type Order = L;

    fn into_domain(self) -> Self {
        self
    }
}

impl<const N: usize> IntoDomain<N> for [Range<usize>; N] {
    type Order = RowMajor;

    fn into_domain(self) -> Domain<N> {
        const { assert!(1 <= N && N <= MAX_RANK, "a domain has 1 to 8 axes") };
        Domain { ranges: self, tile: None, order: PhantomData }
    }
}

impl<const N: usize> IntoDomain<N> for [usize; N] {
    type Order = RowMajor;

    fn into_domain(self) -> Domain<N> {
        self.map(|extent| 0..extent).into_domain()
    }
}
