//! The layouts of views.

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::RowMajor {}
    impl Sealed for super::ColumnMajor {}
    impl Sealed for super::Strided {}
}

/// Which axis of a view is known to have neighbouring elements: [`RowMajor`], [`ColumnMajor`] or
/// [`Strided`]. The other axes have any stride, so a part of a view keeps its layout.
pub trait Layout: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The layout with the axes in reverse order.
    type Transposed: Layout;

    #[doc(hidden)]
    const NAME: &str;

    /// Among `rank` axes, the one whose stride is 1.
    #[doc(hidden)]
    fn unit_axis(rank: usize) -> Option<usize>;
}

/// Elements are neighbours along the last axis, as in C and NumPy.
#[derive(Clone, Copy, Debug)]
pub struct RowMajor;

/// Elements are neighbours along the first axis, as in Fortran.
#[derive(Clone, Copy, Debug)]
pub struct ColumnMajor;

/// Every axis has any stride, a negative one too.
#[derive(Clone, Copy, Debug)]
pub struct Strided;

impl Layout for RowMajor {
    type Transposed = ColumnMajor;
    const NAME: &str = "row-major";

    #[inline(always)]
    fn unit_axis(rank: usize) -> Option<usize> {
        rank.checked_sub(1)
    }
}

impl Layout for ColumnMajor {
    type Transposed = RowMajor;
    const NAME: &str = "column-major";

    #[inline(always)]
    fn unit_axis(rank: usize) -> Option<usize> {
        (rank > 0).then_some(0)
    }
}

impl Layout for Strided {
    type Transposed = Self;
    const NAME: &str = "strided";

    #[inline(always)]
    fn unit_axis(_: usize) -> Option<usize> {
        None
    }
}

/// Sets the strides of an array without gaps, and returns its length unless that overflows.
pub fn dense(shape: &[usize], is_column_major: bool, strides: &mut [isize]) -> Option<usize> {
    let mut len = 1_isize;
    for step in 0..shape.len() {
        let axis = if is_column_major { step } else { shape.len() - 1 - step };
        strides[axis] = len;
        // An empty axis counts as one element, so that the unit axis keeps its stride.
        len = len.checked_mul(shape[axis].max(1).try_into().ok()?)?;
    }
    Some(if shape.contains(&0) { 0 } else { len as usize })
}

/// Whether each stride steps over the reach of all smaller ones, so that no indices share an element.
pub fn are_apart(shape: &[usize], strides: &[isize]) -> bool {
    let axes = strides.iter().map(|stride| stride.unsigned_abs()).zip(shape.iter().copied());
    let mut axes = Vec::from_iter(axes.filter(|(_, extent)| *extent > 1));
    axes.sort_unstable();
    let reach = axes.iter().try_fold(0_usize, |reach, &(stride, extent)| {
        (stride > reach).then(|| reach.saturating_add(stride.saturating_mul(extent - 1)))
    });
    reach.is_some() || shape.contains(&0)
}
