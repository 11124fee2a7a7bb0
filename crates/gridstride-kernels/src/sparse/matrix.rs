//! A sparse matrix on a device, in the layout that suits its rows.

use gridstride_lang::param::Param;
use gridstride_lang::{Float, ScalarType};
use gridstride_runtime::level::WARP_SIZE;
use gridstride_runtime::{DeviceId, Error, Result, Stream, Work};

use super::csr::{BATCH, CsrBuffers};
use super::product::Rows;
use super::sliced::SlicedBuffers;
use super::slicing::Plan;
use super::{HostCsr, SparseIndex};

/// The size of slices, over that of compressed rows, up to which they are faster. A GPU gains from
/// their regular accesses even with some padding; a CPU gains only from bands.
const GPU_BREAK_EVEN: f64 = 1.25;
const CPU_BREAK_EVEN: f64 = 0.9;
/// On a GPU, one thread gets through a row of this length as soon as several would.
const SHORT_ROW: usize = 16;
/// The entries that each lane of a compressed row should have, to keep the memory bus busy.
const ENTRIES_PER_LANE: usize = 4;
/// A balanced product pays for its second launch in about the time of this many steps of a lane.
const STEPS_PER_LAUNCH: usize = 8;
/// It is faster once the lanes of a warp wait for its longest row this many times as long as they
/// work.
const IDLE_PER_BUSY: usize = 3;
/// On a CPU it is faster once one row has this part of the entries, and is more than a tile.
const CPU_SHARE: usize = 64;
const CPU_LONG_ROW: usize = 1 << 14;

/// How a matrix is stored on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Compressed rows.
    Csr {
        /// How many lanes of a GPU share a row: a power of two up to 32.
        lanes: usize,
    },
    /// Compressed rows of very uneven lengths, whose entries a [`Product`](super::Product) deals out
    /// evenly.
    Balanced {
        /// As above, for the product inside an iterative method.
        lanes: usize,
    },
    /// Slices of 32 rows, stored across the rows. It needs fewer than 2³² columns.
    Sliced,
}

/// The buffers of one layout.
pub(super) trait Stored<T: Float> {
    /// What a kernel sees of them.
    type View<'a>: Rows<T>
    where
        Self: 'a;

    fn view(&self) -> <Self::View<'_> as Param>::Arg;
}

pub(super) enum Buffers<T> {
    Narrow(CsrBuffers<T, u32>),
    Wide(CsrBuffers<T, u64>),
    Sliced(SlicedBuffers<T>),
}

/// Evaluates `$body` with `$stored` as the [`Stored`] buffers of `$matrix`.
macro_rules! with_buffers {
    ($matrix:expr, $stored:ident => $body:expr) => {
        match &$matrix.buffers {
            $crate::sparse::matrix::Buffers::Narrow($stored) => $body,
            $crate::sparse::matrix::Buffers::Wide($stored) => $body,
            $crate::sparse::matrix::Buffers::Sliced($stored) => $body,
        }
    };
}
pub(super) use with_buffers;

/// A sparse matrix in a device's memory.
pub struct Matrix<T> {
    pub(super) buffers: Buffers<T>,
    layout: Layout,
    shape: (usize, usize),
    entries: usize,
}

impl<T: Float> Matrix<T> {
    /// Copies `source` to the device, in the layout whose product should be fastest there.
    pub fn new<I: SparseIndex>(stream: &Stream, source: &HostCsr<T, I>) -> Result<Self> {
        let (rows, entries) = (source.rows(), source.values().len());
        let team_lanes = stream.limits().team_lanes();

        if let Some(plan) = Plan::new(source)? {
            let compressed = entries * size_of::<T>() + (entries + rows) * size_of::<I>();
            let size = plan.bytes::<T>() as f64 / compressed as f64;
            // No thread should be busy with one row for longer than the others are with their share.
            let is_balanced = plan.widest() <= SHORT_ROW.max(2 * entries / team_lanes);
            let is_faster = match stream.device() {
                DeviceId::Cpu => size <= CPU_BREAK_EVEN,
                _ => size <= GPU_BREAK_EVEN && is_balanced,
            };
            if is_faster {
                return Self::sliced(stream, source, &plan);
            }
        }
        // A small matrix leaves lanes idle, which may as well shorten the rows.
        let mean = entries / rows.max(1);
        let lanes = (mean / ENTRIES_PER_LANE).max(mean.min(team_lanes / rows.max(1)));
        let lanes = 1 << lanes.clamp(1, WARP_SIZE).ilog2();
        let is_uneven = is_uneven(stream, source, lanes);
        let layout = if is_uneven { Layout::Balanced { lanes } } else { Layout::Csr { lanes } };
        Self::with_layout(stream, source, layout)
    }

    /// Copies `source` to the device in the given layout.
    pub fn with_layout<I: SparseIndex>(
        stream: &Stream,
        source: &HostCsr<T, I>,
        layout: Layout,
    ) -> Result<Self> {
        let impossible =
            || Error::InvalidArgument(format!("csr: this matrix cannot be laid out as {layout:?}"));
        let rows = match layout {
            Layout::Sliced => {
                return Self::sliced(stream, source, &Plan::new(source)?.ok_or_else(impossible)?);
            }
            Layout::Csr { lanes } => (lanes, false),
            Layout::Balanced { lanes } => (lanes, true),
        };
        if !rows.0.is_power_of_two() || rows.0 > WARP_SIZE {
            return Err(impossible());
        }
        let buffers = match I::TYPE {
            ScalarType::U32 => Buffers::Narrow(CsrBuffers::new(stream, source, rows)?),
            _ => Buffers::Wide(CsrBuffers::new(stream, source, rows)?),
        };
        Ok(Self::of(source, buffers, layout))
    }

    fn sliced<I: SparseIndex>(
        stream: &Stream,
        source: &HostCsr<T, I>,
        plan: &Plan,
    ) -> Result<Self> {
        Ok(Self::of(source, Buffers::Sliced(plan.build(stream, source)?), Layout::Sliced))
    }

    fn of<I: SparseIndex>(source: &HostCsr<T, I>, buffers: Buffers<T>, layout: Layout) -> Self {
        Self {
            buffers,
            layout,
            shape: (source.rows(), source.cols()),
            entries: source.values().len(),
        }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// How it is stored.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The size of a product.
    pub fn work(&self) -> Work {
        let lanes = match self.layout {
            Layout::Csr { lanes } | Layout::Balanced { lanes } => lanes,
            Layout::Sliced => 1,
        };
        Work { lanes: self.shape.0 * lanes, steps: self.shape.0 + self.entries }
    }
}

/// Whether giving each row to `lanes` lanes, or to a CPU's thread, would leave much of a device idle.
fn is_uneven<T: Float, I: SparseIndex>(stream: &Stream, a: &HostCsr<T, I>, lanes: usize) -> bool {
    let (rows, entries, per_warp) = (a.rows(), a.values().len(), WARP_SIZE / lanes);
    let longest_from = |first: usize| {
        (first..rows.min(first + per_warp)).map(|row| a.row(row).0.len()).max().unwrap_or(0)
    };
    let (longest, all_longest) = (0..rows)
        .step_by(per_warp)
        .map(longest_from)
        .fold((0, 0), |(most, sum), len| (len.max(most), sum + len));
    if stream.device() == DeviceId::Cpu {
        return longest > CPU_LONG_ROW.max(entries / CPU_SHARE);
    }
    let share = entries / stream.limits().team_lanes();
    let has_straggler = longest / lanes > share / 2 + STEPS_PER_LAUNCH * BATCH;
    let idles = all_longest * per_warp > IDLE_PER_BUSY * (entries + rows);
    has_straggler || (idles && share > STEPS_PER_LAUNCH * BATCH)
}
