//! A strided view as *lines*: one along the axis for each index of the other axes.
//!
//! A line may be cut into *chunks*, so that few long lines still keep a device busy. Strides are
//! signed, and wrap.

use gridstride_lang::Element;
use gridstride_lang::param::{Axes, Fixed, MAX_RANK, Output, Region};
use gridstride_lang::view::{BufferView, Layout, dense};
use gridstride_macros::device;
use gridstride_runtime::level::{WARP_SIZE, has_lanes};
use gridstride_runtime::{DeviceId, Result, Stream, Tiling};

use crate::arguments::{Operation, Span, SpanMut, pack_width};

/// The most columns in a run: on a GPU, where each takes registers, and on a CPU.
const GPU_COLUMNS: usize = 8;
const CPU_COLUMN_BYTES: usize = 4096;
/// With fewer columns, a CPU is faster down each one.
const CPU_LEAST_COLUMNS: usize = 8;

/// An axis, with its strides in the input and in the output.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub extent: usize,
    pub from: usize,
    pub to: usize,
}

#[device]
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    /// For a reduction, `to` is the step between the totals of a line's chunks.
    pub along: Axis,
    /// The first `rank` count. The one with the shortest step comes first, and runs fastest.
    others: [Axis; MAX_RANK - 1],
    rank: Fixed<usize>,
    /// Where the first line starts in the input and in the output.
    origin: (usize, usize),
    pub chunk_len: usize,
    pub chunks: usize,
}

#[device]
impl Lines {
    /// Where a line starts in the input and in the output.
    pub fn start(self, mut line: usize) -> (usize, usize) {
        let (mut from, mut to) = self.origin;
        #[unroll]
        for k in 0..self.rank.0 {
            let axis = self.others[k];
            let rest = if k + 1 == self.rank.0 { 0 } else { line / axis.extent.max(1) };
            let index = line - rest * axis.extent;
            (from, to, line) = (from + index * axis.from, to + index * axis.to, rest);
        }
        (from, to)
    }

    /// The indices of a chunk.
    pub fn chunk(self, chunk: usize) -> (usize, usize) {
        (chunk * self.chunk_len, self.along.extent.min((chunk + 1) * self.chunk_len))
    }

    /// The axis that runs fastest among the lines.
    pub fn columns(self) -> Axis {
        self.others[0]
    }

    /// With the columns cut into runs of `width`: the first line of a run, and its number of lines.
    pub fn run(self, run: usize, width: usize) -> (usize, usize) {
        let columns = self.columns().extent;
        if has_lanes() {
            (run * width, width)
        } else {
            let runs = columns.div_ceil(width);
            let first = run % runs * width;
            (run / runs * columns + first, width.min(columns - first))
        }
    }
}

/// Memory that [`Lines`] lead into.
pub struct Operands<'a, T, S> {
    pub lines: Lines,
    pub x: Span<'a, T>,
    pub out: SpanMut<'a, S>,
}

impl<'a, T: Element, S: Element> Operands<'a, T, S> {
    /// The lines of `x` along `axis`. `out` has its shape, without that axis unless it `keeps_axis`.
    pub fn new<const N: usize>(
        operation: Operation,
        (x, axis): (BufferView<'a, T, N, impl Layout>, usize),
        (out, keeps_axis): (&'a mut dyn Output<S>, bool),
    ) -> Result<Self> {
        let (shape, strides, (region, from)) = (x.shape(), x.strides(), x.memory());
        let (out_region, to, axes) = (*out).geometry();
        let lines = operation.lines((&shape, &strides, axis), (out_region, axes, keeps_axis))?;
        // SAFETY: the regions are those of a view and of an output that is borrowed uniquely. The
        // lines lead only to their own elements.
        unsafe {
            let x = BufferView::dense(region, [region.len])?;
            let out = BufferView::dense(out_region, [out_region.len])?;
            Ok(Self { lines: Lines { origin: (from, to), ..lines }, x, out })
        }
    }

    /// The most neighbours along the axis that always move in one access, also in the output if it
    /// `has_runs`.
    pub fn width_along(&self, has_runs: bool) -> usize {
        let Lines { along, others, .. } = self.lines;
        self.width(along, others.into_iter(), has_runs)
    }

    /// How many columns a thread takes. On a GPU they move in one access, and divide the columns.
    pub fn width_across(&self, stream: &Stream, has_runs: bool) -> usize {
        let Lines { along, others: [columns, others @ ..], .. } = self.lines;
        if stream.device() == DeviceId::Cpu {
            return (CPU_COLUMN_BYTES / size_of::<T>().max(4)).clamp(1, columns.extent);
        }
        let width = self.width(columns, others.into_iter().chain([along]), has_runs);
        1 << (width | GPU_COLUMNS | columns.extent).trailing_zeros()
    }

    fn width(&self, unit: Axis, others: impl Iterator<Item = Axis>, has_runs: bool) -> usize {
        let (from, to) = others.fold(self.lines.origin, |all, it| (all.0 | it.from, all.1 | it.to));
        let reads = if unit.from == 1 { pack_width(&self.x, from) } else { 1 };
        let writes = if unit.to == 1 { pack_width(&self.out, to) } else { 1 };
        if has_runs { reads.min(writes) } else { reads }
    }
}

impl Operation {
    fn lines(
        self,
        (shape, strides, axis): (&[usize], &[isize], usize),
        (out, axes, keeps_axis): (Region<'_>, Option<Axes<'_>>, bool),
    ) -> Result<Lines> {
        self.require(axis < shape.len(), || format!("shape {shape:?} has no axis {axis}"))?;
        let items = shape.iter().try_fold(1_usize, |all, it| all.checked_mul((*it).max(1)));
        self.require(items.is_some_and(|it| isize::try_from(it).is_ok()), || {
            format!("shape {shape:?} is too large: the limit is 2^63 - 1 items")
        })?;
        let mut needed = shape.to_vec();
        if !keeps_axis {
            needed.remove(axis);
        }
        let mut steps = vec![0; needed.len()];
        let fits = match axes {
            None => dense(&needed, false, &mut steps) == Some(out.len),
            Some((shape, _)) => shape == needed,
        };
        self.require(fits, || match axes {
            None => format!("`out` has {} elements, but the result has shape {needed:?}", out.len),
            Some((shape, _)) => format!("`out` has shape {shape:?}, but the result {needed:?}"),
        })?;
        steps = axes.map_or(steps, |(_, strides)| strides.to_vec());
        if !keeps_axis {
            steps.insert(axis, 0);
        }
        let axis_at =
            |k: usize| Axis { extent: shape[k], from: strides[k] as usize, to: steps[k] as usize };
        Ok(Lines::new(axis_at(axis), (0..shape.len()).filter(|k| *k != axis).map(axis_at)))
    }
}

impl Axis {
    const NONE: Self = Self { extent: 1, from: 0, to: 0 };

    /// How far apart its items lie. Items that are all the same one are no neighbours.
    fn distance(self) -> usize {
        match (self.extent, self.from) {
            (0 | 1, _) | (_, 0) => usize::MAX,
            (_, step) => step.cast_signed().unsigned_abs(),
        }
    }

    fn is_continued_by(self, next: Self) -> bool {
        let reach = |step: usize| step.wrapping_mul(self.extent);
        (reach(self.from), reach(self.to)) == (next.from, next.to)
    }
}

impl Lines {
    /// Lines of one chunk each. Axes that continue each other become one.
    pub fn new(along: Axis, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes = Vec::from_iter(axes.into_iter().filter(|axis| axis.extent != 1));
        axes.sort_by_key(|axis| axis.distance());
        axes.dedup_by(|next, axis| {
            axis.is_continued_by(*next).then(|| axis.extent *= next.extent).is_some()
        });
        let others = std::array::from_fn(|k| axes.get(k).copied().unwrap_or(Axis::NONE));
        let (rank, chunk_len) = (Fixed(axes.len()), along.extent);
        Self { along, others, rank, origin: (0, 0), chunk_len, chunks: 1 }
    }

    /// The number of lines.
    pub fn count(self) -> usize {
        self.others.iter().map(|axis| axis.extent).product()
    }

    /// The number of runs of `width` columns.
    pub fn runs(self, width: usize) -> usize {
        self.count() / self.columns().extent * self.columns().extent.div_ceil(width)
    }

    /// Whether threads should lie across the lines, since neighbours in memory do.
    pub fn goes_across(self, stream: &Stream) -> bool {
        let is_narrow =
            stream.device() == DeviceId::Cpu && self.columns().extent < CPU_LEAST_COLUMNS;
        self.columns().distance() < self.along.distance() && !is_narrow
    }

    #[must_use]
    pub fn in_chunks(self, chunk_len: usize) -> Self {
        Self { chunk_len, chunks: self.along.extent.div_ceil(chunk_len).max(1), ..self }
    }

    /// With a buffer of the chunks' totals in between: the lines that lead from the input into it,
    /// and those from it to the output. A line's totals are neighbours, unless it `goes_across`.
    pub fn through_totals(self, goes_across: bool) -> (Self, Self) {
        let (step, mut stride) = if goes_across { (self.count(), 1) } else { (1, self.chunks) };
        let mut into = Self { origin: (self.origin.0, 0), ..self };
        let mut onwards = Self { origin: (0, self.origin.1), ..self };
        for (into, onwards) in into.others.iter_mut().zip(&mut onwards.others).take(self.rank.0) {
            (into.to, onwards.from) = (stride, stride);
            stride *= into.extent;
        }
        into.along.to = step;
        onwards.along = Axis { extent: self.chunks, from: step, to: 0 };
        (into, onwards.in_chunks(self.chunks))
    }
}

/// How many lanes share `len` items, and the tiling, with no more runs than they need.
pub fn lanes_along(tiling: Tiling, len: usize) -> (usize, Tiling) {
    /// A lane has this many loads in flight before more lanes join.
    const RUNS: usize = 4;
    let Tiling { items, width, .. } = tiling;
    let lanes = len.div_ceil(RUNS * width).next_power_of_two();
    let lanes = lanes.min(WARP_SIZE);
    let items = items.min(len.div_ceil(lanes * width).next_power_of_two() * width);
    (lanes, Tiling::new(tiling.threads, items, width))
}
