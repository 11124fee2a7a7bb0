//! The windows that a convolution or a pooling slides over the last axes of an array.

use std::ops::Range;

use crate::DType;
use crate::array::{Array, Index, Number, Padding, PerAxis, Result, Shape, ensure, fail};

/// More than any use needs, and so little that no extent can overflow.
const MOST: usize = 1 << 30;

/// The windows along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// The extent of the input, and the number of windows.
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    /// Before the input. After it there is at least as much, and all that the windows need.
    pub padding: usize,
    pub dilation: usize,
}

impl Slide {
    /// The extent that a window covers.
    pub fn span(self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The extent that all windows cover.
    pub fn reach(self) -> usize {
        if self.output == 0 { 0 } else { (self.output - 1) * self.stride + self.span() }
    }

    /// How far a window can move within the padded input, if it fits.
    pub fn room(self) -> Option<usize> {
        (self.input + 2 * self.padding).checked_sub(self.span())
    }

    fn after(self) -> usize {
        self.reach().saturating_sub(self.padding + self.input)
    }
}

/// An option's value for each of `rank` axes, from one for each or one for all.
pub fn per_axis(
    name: &str,
    what: &str,
    given: &[usize],
    rank: usize,
    least: usize,
) -> Result<PerAxis<usize>> {
    ensure!(
        given.iter().all(|it| (least..=MOST).contains(it)),
        Value,
        "{name}: the {what} is {}, but each size must be from {least} to 2^30",
        Shape(given)
    );
    match *given {
        [all] => Ok(PerAxis::from_elem(all, rank)),
        _ if given.len() == rank => Ok(given.into()),
        _ => fail!(Value, "{name}: the {what} is {}, but needs one size or {rank}", Shape(given)),
    }
}

/// The windows along each axis in space.
#[derive(Clone, Debug)]
pub struct Windows {
    pub name: &'static str,
    pub slides: PerAxis<Slide>,
}

impl Windows {
    /// They have no `output` yet.
    pub fn new(
        name: &'static str,
        input: &[usize],
        [kernel, stride, padding, dilation]: [&[usize]; 4],
    ) -> Result<Self> {
        let each = |what, given, least| per_axis(name, what, given, input.len(), least);
        let (kernel, stride) = (each("kernel", kernel, 1)?, each("stride", stride, 1)?);
        let (padding, dilation) = (each("padding", padding, 0)?, each("dilation", dilation, 1)?);
        let slide = |k: usize| Slide {
            input: input[k],
            output: 0,
            kernel: kernel[k],
            stride: stride[k],
            padding: padding[k],
            dilation: dilation[k],
        };
        Ok(Self { name, slides: (0..input.len()).map(slide).collect() })
    }

    pub fn rank(&self) -> usize {
        self.slides.len()
    }

    pub fn each(&self, part: impl Fn(&Slide) -> usize) -> PerAxis<usize> {
        self.slides.iter().map(part).collect()
    }

    /// A shape with these axes before those in space.
    pub fn shape(&self, outer: &[usize], part: impl Fn(&Slide) -> usize) -> PerAxis<usize> {
        outer.iter().copied().chain(self.slides.iter().map(part)).collect()
    }

    /// The axes of `x` that are not in space.
    pub fn outer<'a>(&self, x: &'a Array) -> &'a [usize] {
        &x.shape[..x.ndim() - self.rank()]
    }

    /// `x` with as much `filler` around it as the windows need.
    pub fn padded(&self, x: &Array, filler: f64) -> Result<Array> {
        let widths = self
            .outer(x)
            .iter()
            .map(|_| [0; 2])
            .chain(self.slides.iter().map(|it| [it.padding, it.after()]));
        let widths = Vec::from_iter(widths);
        if widths.iter().all(|it| *it == [0; 2]) {
            Ok(x.clone())
        } else {
            x.pad(&widths, Padding::Constant(Number::Float(filler)))
        }
    }

    /// Zeros in the shape of a padded input, for [`add_to`](Self::add_to).
    pub fn padded_zeros(&self, like: &Array, outer: &[usize], dtype: DType) -> Result<Array> {
        Array::zeros(like.stream(), &self.padded_shape(outer), dtype)
    }

    pub fn padded_shape(&self, outer: &[usize]) -> PerAxis<usize> {
        self.shape(outer, |it| it.padding + it.input + it.after())
    }

    /// The input within a padded one, as a contiguous array of this dtype.
    pub fn unpadded(&self, padded: &Array, dtype: DType) -> Result<Array> {
        let inside = self.slides.iter().map(|it| Index::from(it.padding..it.padding + it.input));
        let inside = padded.index(&Vec::from_iter([Index::Ellipsis].into_iter().chain(inside)))?;
        if inside.size() == padded.size() { inside.astype(dtype) } else { inside.copy_as(dtype) }
    }

    /// The view of a padded input with its outer axes, the kernel's and the windows'. Of the windows along
    /// the first axis it has only these `rows`.
    pub fn unfolded(&self, padded: &Array, rows: Range<usize>) -> Result<Array> {
        let (outer, steps) =
            (self.outer(padded).len(), &padded.strides[padded.ndim() - self.rank()..]);
        let along = |k: usize, extent: usize, step: usize| {
            (extent, if extent > 1 { steps[k] * step as isize } else { 0 })
        };
        let slides = || self.slides.iter().enumerate();
        let kernel = slides().map(|(k, it)| along(k, it.kernel, it.dilation));
        let windows = slides()
            .map(|(k, it)| along(k, if k == 0 { rows.len() } else { it.output }, it.stride));
        let shift = (rows.start * self.slides[0].stride) as isize * steps[0];
        let view = padded.with_axes(
            self.name,
            padded.axes().take(outer).chain(kernel).chain(windows),
            shift,
        )?;
        Ok(Array { is_writable: false, ..view })
    }

    /// Adds `parts`, which have the shape of such a view, to the padded input that it would be of.
    ///
    /// Elements that may coincide go in turn, so the sums have the same bits in every run.
    pub fn add_to(&self, padded: &Array, rows: Range<usize>, parts: &Array) -> Result<()> {
        let (outer, view) = (self.outer(padded).len(), self.unfolded(padded, rows)?);
        // Along each axis in space, the shorter of its two, unless its windows do not overlap.
        let overlapping = self.slides.iter().enumerate().filter(|(_, it)| it.span() > it.stride);
        let shorter = |(k, _): (usize, _)| {
            [outer + k, outer + self.rank() + k].into_iter().min_by_key(|it| view.shape[*it])
        };
        let turns = PerAxis::from_iter(overlapping.filter_map(shorter));
        for mut number in 0..turns.iter().map(|axis| view.shape[*axis]).product() {
            let mut index = vec![Index::from(..); view.ndim()];
            for &axis in &turns {
                let place = number % view.shape[axis];
                (index[axis], number) = ((place..place + 1).into(), number / view.shape[axis]);
            }
            Array { is_writable: true, ..view.index(&index)? }
                .add_in_place(parts.index(&index)?)?;
        }
        Ok(())
    }
}
