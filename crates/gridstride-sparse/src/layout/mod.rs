//! A sparse matrix on a device, in the layout that suits its rows.

mod balanced;
mod compressed;
mod operator;
mod product;
mod sliced;
mod slicing;

use gridstride_lang::Float;
use gridstride_lang::param::Param;
use gridstride_macros::kernel;
use gridstride_runtime::level::WARP_SIZE;
use gridstride_runtime::{Buffer, DeviceId, Error, Result, Stream, Sum, Work};

use crate::csr::{Csr, Entries};
use compressed::{BATCH, CompressedBuffers};
pub use operator::{Blend, Multiply, Real};
pub(crate) use product::{Product, Rows, multiply};
use sliced::SlicedBuffers;
use slicing::Plan;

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
    /// Compressed rows of very uneven lengths, whose entries a plain product deals out evenly.
    Balanced {
        /// As above, for the product inside an iterative method.
        lanes: usize,
    },
    /// Slices of 32 rows, stored across the rows.
    Sliced,
}

/// The buffers of one layout.
pub(crate) trait Stored<T: Float> {
    /// What a kernel sees of them.
    type View<'a>: Rows<T>
    where
        Self: 'a;

    fn view(&self) -> <Self::View<'_> as Param>::Arg;
}

pub(crate) enum Buffers<T> {
    Compressed(CompressedBuffers<T>),
    Sliced(SlicedBuffers<T>),
}

/// Evaluates `$body` with `$stored` as the [`Stored`] buffers of `$matrix`.
macro_rules! with_buffers {
    ($matrix:expr, $stored:ident => $body:expr) => {
        match &$matrix.buffers {
            $crate::layout::Buffers::Compressed($stored) => $body,
            $crate::layout::Buffers::Sliced($stored) => $body,
        }
    };
}
pub(crate) use with_buffers;

/// A sparse matrix of `T`, laid out for products.
pub struct Matrix<T: Float> {
    pub(crate) stream: Stream,
    pub(crate) buffers: Buffers<T>,
    /// An empty vector, for the terms that a product leaves out.
    nothing: Buffer<T::Wide>,
    layout: Layout,
    shape: (usize, usize),
    entries: usize,
}

impl<T: Float> Matrix<T> {
    /// Rounds `source` to `T`, in the layout whose product should be fastest on its device.
    pub fn new(source: &Csr) -> Result<Self> {
        let plan = Plan::new(source)?;
        Self::planned(source, choose(source, &plan, size_of::<T>())?, plan)
    }

    /// The same in the given layout.
    pub fn with_layout(source: &Csr, layout: Layout) -> Result<Self> {
        Self::planned(source, layout, Plan::new(source)?)
    }

    fn planned(source: &Csr, layout: Layout, plan: Plan) -> Result<Self> {
        let buffers = match layout {
            Layout::Sliced => Buffers::Sliced(plan.build(source)?),
            Layout::Csr { lanes } | Layout::Balanced { lanes } => {
                if !lanes.is_power_of_two() || lanes > WARP_SIZE {
                    return Err(Error::InvalidArgument(format!(
                        "csr: there is no layout {layout:?}"
                    )));
                }
                Buffers::Compressed(CompressedBuffers::new(
                    source,
                    lanes,
                    layout != Layout::Csr { lanes },
                )?)
            }
        };
        let (stream, nothing) = (source.stream().clone(), Buffer::zeros(source.stream(), 0)?);
        Ok(Self { stream, buffers, nothing, layout, shape: source.shape(), entries: source.nnz() })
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
            Layout::Csr { lanes } | Layout::Balanced { lanes } => self.shape.0 * lanes,
            Layout::Sliced => self.shape.0.div_ceil(sliced::depth_for::<T>()),
        };
        Work { lanes, steps: self.shape.0 + self.entries }
    }
}

/// The fastest layout for values of this size.
fn choose(source: &Csr, plan: &Plan, value_size: usize) -> Result<Layout> {
    let (stream, rows, entries) = (source.stream(), source.rows(), source.nnz());
    let team_lanes = stream.limits().team_lanes();
    let compressed = entries * value_size + (entries + rows) * size_of::<u32>();
    let size = plan.bytes(value_size) as f64 / compressed as f64;
    // No thread should be busy with one row for longer than the others are with their share.
    let is_balanced = plan.widest() <= SHORT_ROW.max(2 * entries / team_lanes);
    let is_faster = match stream.device() {
        DeviceId::Cpu => size <= CPU_BREAK_EVEN,
        _ => size <= GPU_BREAK_EVEN && is_balanced,
    };
    if is_faster {
        return Ok(Layout::Sliced);
    }
    // A small matrix leaves lanes idle, which may as well shorten the rows.
    let mean = entries / rows.max(1);
    let lanes = (mean / ENTRIES_PER_LANE).max(mean.min(team_lanes / rows.max(1)));
    let lanes = 1 << lanes.clamp(1, WARP_SIZE).ilog2();
    Ok(if is_uneven(source, lanes)? { Layout::Balanced { lanes } } else { Layout::Csr { lanes } })
}

/// Whether giving each row to `lanes` lanes, or to a CPU's thread, would leave much of a device
/// idle.
fn is_uneven(a: &Csr, lanes: usize) -> Result<bool> {
    let (stream, rows, entries, longest) = (a.stream(), a.rows(), a.nnz(), a.offsets().longest());
    if stream.device() == DeviceId::Cpu {
        return Ok(longest > CPU_LONG_ROW.max(entries / CPU_SHARE));
    }
    let (per_warp, share) = (WARP_SIZE / lanes, entries / stream.limits().team_lanes());
    if longest / lanes > share / 2 + STEPS_PER_LAUNCH * BATCH {
        return Ok(true);
    }
    let all_longest =
        longest_in_warp::reduce(stream, rows.div_ceil(per_warp), Sum, (a.entries(), per_warp))?
            .read()?;
    Ok(all_longest * per_warp > IDLE_PER_BUSY * (entries + rows)
        && share > STEPS_PER_LAUNCH * BATCH)
}

#[kernel]
fn longest_in_warp(warp: usize, a: Entries, per_warp: usize) -> usize {
    let mut longest = 0;
    for row in warp * per_warp..a.rows().min((warp + 1) * per_warp) {
        longest = a.len_of(row).max(longest);
    }
    longest
}
