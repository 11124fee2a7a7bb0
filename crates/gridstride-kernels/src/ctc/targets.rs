//! Checks the targets of the loss, and groups each one's labels by their class.

use gridstride_lang::cell::Volatiles;
use gridstride_lang::reducer::{Or, Sum};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, TeamSlice, WARP_SIZE};
use gridstride_runtime::{Buffer, Complaint, Error, Result, Stream, Teams};

use super::Rows;
use crate::by_dtype::Run;

/// The targets and the lengths of a batch. All are `I64`, and may hold anything.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    /// The labels of all items.
    pub labels: Run<'a>,
    /// Where each item's labels start. If this is empty, each has `longest` places.
    pub starts: Run<'a>,
    /// The number of each item's labels.
    pub lengths: Run<'a>,
    /// The number of each item's frames.
    pub frames: Run<'a>,
    /// The most labels that an item may have.
    pub longest: usize,
    /// The class of the blank.
    pub blank: usize,
}

/// A frame's weights are kept once for each class that its target has, in *slots*. This is the first.
pub const BLANK: usize = 0;

#[device]
#[derive(Clone, Copy)]
pub struct Item {
    pub frames: usize,
    pub labels: usize,
    pub slots: usize,
    /// If not, it has neither frames nor labels.
    pub is_valid: bool,
}

/// What the kernels of the loss know of the targets. Each table has a row of `pitch` for each item.
#[device]
pub struct Plan<'a> {
    pub items: &'a [Item],
    /// For each label: twice its slot, plus one if the blank before it can be skipped.
    pub links: &'a [u32],
    /// For each slot: its class.
    pub classes: &'a [u32],
    /// The labels, in the order of their slots.
    pub order: &'a [u32],
    /// For each slot: where its labels end in that order.
    pub ends: &'a [u32],
    pub pitch: usize,
}

pub struct Prepared {
    items: Buffer<Item>,
    tables: [Buffer<u32>; 4],
    pitch: usize,
}

const PROBLEMS: [&str; 3] = [
    "its input length is negative, or more than the scores have frames",
    "its target length is negative, or more than the targets have labels",
    "a label is the blank, or is no class of the scores",
];

static BAD_ITEM: Complaint = Complaint(|word| {
    let problem = PROBLEMS[word as usize % 4 - 1];
    Error::InvalidArgument(format!("ctc.loss: item {}: {problem}", word / 4))
});

impl Prepared {
    pub unsafe fn new(stream: &Stream, rows: Rows, targets: Targets<'_>) -> Result<Self> {
        let Targets { labels, starts, lengths, frames, longest, blank } = targets;
        let pitch = longest + BLANK + 1;
        let teams = Teams::new(rows.items).size(pitch.next_power_of_two().clamp(WARP_SIZE, 1024));
        // SAFETY: the caller's promise. An item says how much of its rows has been written.
        unsafe {
            let table = || Buffer::uninit(stream, rows.items.saturating_mul(pitch));
            let mut items = Buffer::uninit(stream, rows.items)?;
            let mut tables = [table()?, table()?, table()?, table()?];
            let [links, classes, order, ends] = tables.each_mut().map(|it| it.rows(pitch));
            BAD_ITEM.listen(stream, |complaint| {
                prepare::launch(
                    stream,
                    teams,
                    (
                        (&labels.read()?, &starts.read()?, &lengths.read()?, &frames.read()?),
                        (rows, longest, blank),
                        items.rows(1),
                        (links, classes, order, ends),
                        complaint,
                    ),
                )
            })?;
            Ok(Self { items, tables, pitch })
        }
    }

    pub fn items(&self) -> &Buffer<Item> {
        &self.items
    }

    pub fn plan(&self) -> PlanArg<'_> {
        let Self { items, tables: [links, classes, order, ends], pitch } = self;
        PlanArg { items, links, classes, order, ends, pitch: *pitch }
    }
}

type Row<'a> = TeamSlice<'a, u32>;

#[kernel]
fn prepare(
    mut team: Team,
    (all, starts, lengths, frames): (&[i64], &[i64], &[i64], &[i64]),
    (rows, longest, blank): (Rows, usize, usize),
    mut item: TeamSlice<Item>,
    (mut links, mut classes, mut order, mut ends): (Row, Row, Row, Row),
    complaint: Volatiles<u64>,
) {
    let index = team.index();
    let (frames, len) = (frames[index] as usize, lengths[index] as usize);
    let start = if starts.is_empty() { index * longest } else { starts[index] as usize };
    let labels = &all[start..start + if len > longest { 0 } else { len }];
    let has_bad_label = team.reduce(0..labels.len(), Or, |k| {
        (labels[k] as usize >= rows.classes) | (labels[k] as usize == blank)
    });
    if frames > rows.frames || len > longest || has_bad_label {
        let problem = if frames > rows.frames { 1 } else { 2 + (len <= longest) as u64 };
        complaint[0] = 4 * index as u64 + problem;
        team.set(&mut classes, BLANK, blank as u32);
        team.set(&mut item, 0, Item { frames: 0, labels: 0, slots: BLANK + 1, is_valid: false });
        return;
    }

    // Counting is quadratic, but so is the lattice, at many times the cost.
    let places = team.volatiles(&mut order);
    team.for_each(0..len, |label| {
        let mut rank = 0_u32;
        for other in 0..labels.len() {
            rank += (labels[other] < labels[label] + (other < label) as i64) as u32;
        }
        places[rank as usize] = label as u32;
    });

    let class = |rank: usize| labels[order[rank] as usize];
    let is_last = |rank: usize| rank + 1 == len || class(rank + 1) != class(rank);
    let (links, classes, ends) =
        (team.volatiles(&mut links), team.volatiles(&mut classes), team.volatiles(&mut ends));
    classes[BLANK] = blank as u32;
    ends[BLANK] = 0;
    let distinct = team.scan(
        0..len,
        Sum,
        |rank| is_last(rank) as u32,
        |rank, earlier| {
            let (label, slot) = (order[rank] as usize, BLANK + 1 + earlier.exclusive as usize);
            let skips = label > 0 && labels[label - 1] != labels[label];
            links[label] = 2 * slot as u32 + skips as u32;
            if is_last(rank) {
                classes[slot] = class(rank) as u32;
                ends[slot] = rank as u32 + 1;
            }
        },
    );
    let slots = BLANK + 1 + distinct as usize;
    team.set(&mut item, 0, Item { frames, labels: len, slots, is_valid: true });
}
