//! The product of two sparse matrices.
//!
//! A *group* makes one row at a time: some lanes on a GPU, one thread on a CPU. For each entry of
//! the left row in turn, its members share the entries of the right row that this names. Those are
//! in distinct columns, so no two members add to one sum at once, and the bits are the same in
//! every run. A hash table gives each column its place in the row, in the order that the columns
//! turn up.

use gridstride_kernels::{Kernel, call_kernel};
use gridstride_lang::cell::{Atomics, Order, Volatiles};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Grid, Lanes, WARP_SIZE, has_lanes, prefetch};
use gridstride_runtime::{Buffer, Max, Result, Shape, Stream, Sum};

use super::{Csr, Draft, Entries};

/// The most slots in all tables together, unless one row needs more.
const MOST_SLOTS: usize = 1 << 25;
/// The groups on a CPU: enough to balance any number of threads that one memory bus can feed.
const CPU_GROUPS: usize = 256;
/// A CPU guesses a branch wrong at each collision, so its tables are this many times as large.
const CPU_SPREAD: usize = 8;
/// They are not spread beyond about this many slots, which fit in its cache.
const CACHED_SLOTS: usize = 2000;
const GPU_THREADS: usize = 128;
/// Where the right rows are too short to share, a lane makes a row of up to this length alone.
const LONGEST_ALONE: usize = 128;

impl Csr {
    /// `self * other`, whose columns need not ascend. An entry that cancels is stored.
    pub fn product(&self, other: &Self) -> Result<Self> {
        assert_eq!(self.cols, other.rows(), "the routine checks the shapes");
        let (stream, rows) = (&self.stream, self.rows());
        let (bounds, (longest, _)) = self.row_bounds(other)?;
        let mut draft = Draft::counted(stream, rows, |lengths| {
            let (columns, values) =
                (&mut Buffer::zeros(stream, 0)?, &mut Buffer::zeros(stream, 0)?);
            let out = TargetArg { is_counted: false, sizes: &bounds, lengths, columns, values };
            call_kernel(stream, Pass { a: self, b: other, longest, out })
        })?;
        let Draft { offsets, columns, values } = &mut draft;
        let lengths = &mut Buffer::zeros(stream, 0)?;
        let out = TargetArg { is_counted: true, sizes: offsets, lengths, columns, values };
        call_kernel(stream, Pass { a: self, b: other, longest: offsets.longest(), out })?;
        // SAFETY: the table gave each column of `other` one place in a row.
        Ok(unsafe { draft.finish(stream, other.cols) })
    }

    /// The most entries that `self * other` can have, by the lengths of their rows. It waits.
    pub fn product_bound(&self, other: &Self) -> Result<usize> {
        self.row_bounds(other).map(|(_, (_, sum))| sum)
    }

    /// That for each row, with the largest and the sum.
    fn row_bounds(&self, other: &Self) -> Result<(Buffer<usize>, (usize, usize))> {
        let mut bounds = Buffer::zeros(&self.stream, self.rows())?;
        let totals = count_terms::reduce(
            &self.stream,
            self.rows(),
            (Max, Sum),
            (self.entries(), other.entries(), other.cols, &mut bounds),
        )?;
        Ok((bounds, totals.read()?))
    }
}

#[kernel]
fn count_terms(
    row: usize,
    a: Entries,
    b: Entries,
    cols: usize,
    bound: &mut usize,
) -> (usize, usize) {
    let mut terms = 0;
    a.for_each(row, |middle, _| terms += b.len_of(middle));
    *bound = terms.min(cols);
    (*bound, *bound)
}

/// What a pass writes: first the lengths of the rows, and then their entries.
#[device]
#[derive(Clone, Copy)]
struct Target<'a> {
    is_counted: bool,
    /// At first a bound on each length, and then the offsets.
    sizes: &'a [usize],
    lengths: Volatiles<'a, usize>,
    columns: Volatiles<'a, u32>,
    values: Volatiles<'a, f64>,
}

/// A hash table for each of the groups. A key holds its row too, so a new row finds the table
/// empty.
#[device]
#[derive(Clone, Copy)]
struct Tables<'a> {
    groups: usize,
    /// A table has room for this many times the entries of a short row.
    spread: usize,
    keys: Atomics<'a, u64>,
    places: Volatiles<'a, u32>,
}

/// The slots that a row of `len` entries uses: a power of two.
#[device]
fn slots_for(len: usize, spread: usize) -> usize {
    let wanted = (len + len / 2).max((len * spread).min(CACHED_SLOTS));
    1 << (64 - wanted.leading_zeros())
}

struct Pass<'a> {
    a: &'a Csr,
    b: &'a Csr,
    longest: usize,
    out: TargetArg<'a>,
}

impl Pass<'_> {
    /// Lets `launch` have tables for up to `groups` groups.
    fn with_tables(
        self,
        stream: &Stream,
        (groups, spread): (usize, usize),
        launch: impl FnOnce(Self, TablesArg<'_>) -> Result<()>,
    ) -> Result<()> {
        let slots = slots_for(self.longest, spread);
        let groups = groups.min(self.a.rows()).min(MOST_SLOTS / slots).max(1);
        let keys = &mut Buffer::zeros(stream, groups * slots)?;
        let places =
            &mut Buffer::zeros(stream, if self.out.is_counted { groups * slots } else { 0 })?;
        launch(self, TablesArg { groups, spread, keys, places })
    }
}

impl Kernel for Pass<'_> {
    type Output = ();

    fn portable(self, stream: &Stream) -> Result<()> {
        self.with_tables(stream, (CPU_GROUPS, CPU_SPREAD), |Self { a, b, out, .. }, tables| {
            multiply_alone::launch(stream, tables.groups, (a.entries(), b.entries(), tables, out))
        })
    }

    fn in_lanes(self, stream: &Stream) -> Result<()> {
        let mean = self.b.nnz().div_ceil(self.b.rows().max(1));
        let is_thin = mean <= 2 && self.longest <= LONGEST_ALONE;
        let width = if is_thin { 1 } else { mean.next_power_of_two().clamp(4, WARP_SIZE) };
        let groups = 2 * stream.limits().team_lanes() / width;
        self.with_tables(stream, (groups, 1), |Self { a, b, out, .. }, tables| {
            let shape = Shape::covering(tables.groups * width, GPU_THREADS);
            multiply_in_lanes::launch(stream, shape, (width, a.entries(), b.entries(), tables, out))
        })
    }
}

/// The threads that make a row together.
#[device]
trait Group: Copy {
    fn member(self) -> usize;

    fn members(self) -> usize;

    /// A bit for each member for which `holds` does.
    fn vote(self, holds: bool) -> u32;

    /// Orders the members' accesses to memory.
    fn meet(self);

    /// Sets a slot that held `stale`, unless another member was first.
    fn claim(self, keys: Atomics<u64>, slot: usize, stale: u64, key: u64) -> bool;
}

#[device]
#[derive(Clone, Copy)]
struct Alone;

#[device]
impl Group for Alone {
    fn member(self) -> usize {
        0
    }

    fn members(self) -> usize {
        1
    }

    fn vote(self, holds: bool) -> u32 {
        holds as u32
    }

    fn meet(self) {}

    fn claim(self, keys: Atomics<u64>, slot: usize, _: u64, key: u64) -> bool {
        keys[slot] = key;
        true
    }
}

#[device]
impl Group for Lanes {
    fn member(self) -> usize {
        self.rank()
    }

    fn members(self) -> usize {
        self.len()
    }

    fn vote(self, holds: bool) -> u32 {
        self.ballot(holds)
    }

    fn meet(self) {
        self.sync();
    }

    fn claim(self, keys: Atomics<u64>, slot: usize, stale: u64, key: u64) -> bool {
        keys[slot].compare_exchange(stale, key, Order::RELAXED).1
    }
}

/// The slot of `key` in the table of `len` slots from `first` on, and whether it is new there.
#[device]
fn insert(
    group: impl Group,
    keys: Atomics<u64>,
    (first, len): (usize, usize),
    key: u64,
) -> (usize, bool) {
    let mut probe = ((key as u32 as u64 * 0x9e37_79b9_7f4a_7c15) >> 30) as usize;
    loop {
        let slot = first + (probe & (len - 1));
        let found = keys[slot].load(Order::RELAXED);
        if found == key {
            return (slot, false);
        }
        if found >> 32 != key >> 32 && group.claim(keys, slot, found, key) {
            return (slot, true);
        }
        probe += 1;
    }
}

/// Asks at once for the memory that the steps of a row would wait for one after the other.
#[device]
fn fetch_ahead(group: impl Group, row: usize, (a, b): (Entries, Entries), out: Target) {
    for at in (a.offsets[row] + group.member()..a.offsets[row + 1]).step_by(group.members()) {
        let first = b.offsets[a.columns[at] as usize];
        if first < b.columns.len() {
            prefetch(b.columns, first);
            if out.is_counted {
                prefetch(b.values, first);
            }
        }
    }
    if out.is_counted {
        for at in (out.sizes[row] + group.member()..out.sizes[row + 1]).step_by(group.members()) {
            // Nothing waits for this read.
            out.values[at].load();
        }
    }
}

#[device]
fn multiply_row(
    group: impl Group,
    (index, row): (usize, usize),
    (a, b): (Entries, Entries),
    tables: Tables,
    out: Target,
) {
    let (start, bound) = match out.is_counted {
        true => (out.sizes[row], out.sizes[row + 1] - out.sizes[row]),
        false => (0, out.sizes[row]),
    };
    let table = (index * (tables.keys.len() / tables.groups), slots_for(bound, tables.spread));
    if has_lanes() {
        fetch_ahead(group, row, (a, b), out);
    }
    let mut len = 0_u32;
    a.for_each(row, |middle, factor| {
        let (mut first, end) = (b.offsets[middle], b.offsets[middle + 1]);
        while first < end {
            let at = first + group.member();
            let term = if out.is_counted && at < end { factor * b.values[at] } else { 0.0 };
            let (slot, is_new) = match at < end {
                true => {
                    insert(group, tables.keys, table, (row as u64 + 1) << 32 | b.columns[at] as u64)
                }
                false => (0, false),
            };
            let newcomers = group.vote(is_new);
            if out.is_counted && is_new {
                let place = len + (newcomers & ((1 << group.member() as u32) - 1)).count_ones();
                tables.places[slot] = place;
                out.columns[start + place as usize] = b.columns[at];
                out.values[start + place as usize] = term;
            } else if out.is_counted && at < end {
                out.values[start + tables.places[slot].load() as usize] += term;
            }
            len += newcomers.count_ones();
            first += group.members();
            group.meet();
        }
    });
    if !out.is_counted && group.member() == 0 {
        out.lengths[row] = len as usize;
    }
}

#[kernel]
fn multiply_alone(index: usize, a: Entries, b: Entries, tables: Tables, out: Target) {
    let share = a.rows().div_ceil(tables.groups);
    for row in index * share..a.rows().min((index + 1) * share) {
        multiply_row(Alone, (index, row), (a, b), tables, out);
    }
}

#[kernel]
fn multiply_in_lanes(
    grid: Grid,
    width: usize,
    a: Entries,
    b: Entries,
    tables: Tables,
    out: Target,
) {
    let index = grid.index() / width;
    if index < tables.groups {
        for row in (index..a.rows()).step_by(tables.groups) {
            match width {
                1 => multiply_row(Alone, (index, row), (a, b), tables, out),
                _ => multiply_row(grid.lanes(width), (index, row), (a, b), tables, out),
            }
        }
    }
}
