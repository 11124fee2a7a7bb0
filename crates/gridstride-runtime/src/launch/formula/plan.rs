//! Shares a reduction among a GPU's threads.
//!
//! A *job* is one index of the kept axes, or a pack of them if the leading axis is a kept one. Some
//! *lanes* of a block share each job, and where jobs are few, so do several blocks: the *splits*.

use gridstride_lang::ir::Expr;
use gridstride_lang::lower::Builder;
use gridstride_lang::param::Binder;

use super::packs::Packs;
use super::{Axis, Space};
use crate::launch::Limits;
use crate::launch::body::size_param;

/// A thread has this many packs in flight.
pub const BATCH: usize = 4;
/// A thread takes at least this many packs before more threads join, and never more than so many,
/// lest a sum drift.
const PACKS: (usize, usize) = (16, 4096);
/// So many neighbouring threads read neighbours: enough for a line of the cache, and a whole warp.
const RUNS: (usize, usize) = (8, 32);

/// Declares the sizes once for the host, which picks them, and once for the program.
macro_rules! plan {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        pub struct Plan<T> { $($(#[$doc])* pub $field: T,)* }

        impl Plan<usize> {
            pub fn bind(&self, binder: &mut dyn Binder) {
                $(binder.scalar(self.$field as u64);)*
            }
        }

        impl Plan<Expr> {
            pub fn declare(builder: &mut Builder) -> Self {
                Self { $($field: size_param(builder, stringify!($field)),)* }
            }
        }
    };
}

plan! {
    /// 1 if the leading axis is a reduced one, else 0.
    along,
    jobs,
    /// The number of blocks that have different jobs.
    groups,
    /// The logarithm of the number of lanes.
    lane_bits,
    /// The logarithm of the distance between neighbouring lanes of a job.
    unit_bits,
    /// The logarithm of the number of lanes along the first reduced axis.
    inner_lane_bits,
    /// The number of splits along the first reduced axis, and along the others.
    inner_splits,
    outer_splits,
    /// The number of indices along the first reduced axis that a split takes.
    chunk,
    /// The number of indices of the other reduced axes.
    outer,
}

impl Plan<usize> {
    pub fn new(space: &Space, packs: Packs, limits: Limits) -> Self {
        let rest = |axes: &[Axis]| axes[1..].iter().map(|axis| axis.extent).product::<usize>();
        let (inner, jobs) = match space.is_along {
            true => (packs.count, space.kept[0].extent * rest(&space.kept)),
            false => (space.reduced[0].extent, packs.count * rest(&space.kept)),
        };
        let (outer, threads) = (rest(&space.reduced), limits.usual_threads);
        // The fewest lanes of a job, and the fewest jobs of a block: either read neighbours together.
        let (run, row) = match (space.is_along, packs.are_neighbours) {
            (true, true) => (inner.div_ceil(BATCH).min(RUNS.0).next_power_of_two(), 1),
            (true, false) => (inner.div_ceil(BATCH).min(RUNS.1).next_power_of_two(), 1),
            (false, true) if jobs < RUNS.1 * RUNS.1 => (1, RUNS.0),
            (false, _) => (1, RUNS.1),
        };
        // Across the jobs, the last split has a total to read for each item, so splits are fewer.
        let (work, waves) =
            (inner * outer, if !space.is_along && packs.are_neighbours { 1 } else { 2 });
        let lanes = (work / PACKS.0)
            .next_power_of_two()
            .max(run)
            .min(threads / row.min(jobs.next_power_of_two()));
        let groups = jobs.div_ceil(threads / lanes);
        let wanted = (waves * limits.reducing_blocks / groups).min(work / (lanes * PACKS.0));
        let splits = wanted.max(work.div_ceil(lanes * PACKS.1));

        let inner_lanes = (inner / PACKS.0)
            .next_power_of_two()
            .max(run)
            .max(lanes / outer.next_power_of_two())
            .min(lanes);
        let outer_splits = splits.min(outer.div_ceil(lanes / inner_lanes)).max(1);
        let chunk = inner.div_ceil(splits.div_ceil(outer_splits).max(1));
        let chunk = chunk.max(1).next_multiple_of(inner_lanes * BATCH);
        Self {
            along: space.is_along.into(),
            jobs,
            groups,
            lane_bits: lanes.ilog2() as usize,
            unit_bits: if space.is_along { 0 } else { (threads / lanes).ilog2() as usize },
            inner_lane_bits: inner_lanes.ilog2() as usize,
            inner_splits: inner.div_ceil(chunk).max(1),
            outer_splits,
            chunk,
            outer,
        }
    }
}
