//! Relational joins: a search counts each key's partners, and a load-balancing search lists them.

use gridstride_lang::param::Storage;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Offsets, Result, Stream};

use super::{lower_bounds, upper_bounds};
use crate::arguments::{len, span_mut};
use crate::functions::Compare;
use crate::segmented::{Item, PerItem, for_each_item};

/// Which keys without a partner a [`join`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// None.
    Inner,
    /// Those of the left.
    Left,
    /// Those of the right.
    Right,
    /// Those of both.
    Outer,
}

/// The rows of a [`join`]: the index of a left key, and that of a right one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Join {
    /// For each row, the index among the left keys, or [`NONE`](Self::NONE).
    pub left: Buffer<usize>,
    /// For each row, the index among the right keys, or [`NONE`](Self::NONE).
    pub right: Buffer<usize>,
}

impl Join {
    /// Stands for the partner of a key that has none.
    pub const NONE: usize = usize::MAX;
}

/// Pairs each of the `left` keys with each equal one of the `right`. Both are sorted. It waits.
///
/// The rows come in the order of the left keys, and then of the right. Those with no left key come
/// last.
pub fn join<K: Element>(
    stream: &Stream,
    left: &dyn Storage<K>,
    right: &dyn Storage<K>,
    order: impl Compare<K>,
    kind: JoinKind,
) -> Result<Join> {
    stream.check_not_capturing("count the rows of a join")?;
    let keeps_left = matches!(kind, JoinKind::Left | JoinKind::Outer);
    let keeps_right = matches!(kind, JoinKind::Right | JoinKind::Outer);
    // Each left key is a segment of rows, and then each right key that may be kept.
    let lefts = len(left);
    let segments = lefts + if keeps_right { len(right) } else { 0 };
    let (mut lower, mut upper) =
        (Buffer::zeros(stream, segments)?, Buffer::zeros(stream, segments)?);
    let sides = [(right, left, 0..lefts), (left, right, lefts..segments)];
    for (haystack, needles, part) in sides.into_iter().take(1 + usize::from(keeps_right)) {
        let mut out = span_mut(&mut lower)?.slice(0, part.clone())?;
        lower_bounds::<K, usize>(stream, haystack, needles, order, &mut out)?;
        let mut out = span_mut(&mut upper)?.slice(0, part)?;
        upper_bounds::<K, usize>(stream, haystack, needles, order, &mut out)?;
    }
    list_rows(stream, (&lower, &upper), lefts, keeps_left)
}

fn list_rows(
    stream: &Stream,
    (lower, upper): (&Buffer<usize>, &Buffer<usize>),
    lefts: usize,
    keeps_left: bool,
) -> Result<Join> {
    let mut lengths = Buffer::zeros(stream, lower.len())?;
    count_rows::launch(stream, lower.len(), (lower, upper, lefts, keeps_left, &mut lengths))?;
    let offsets = Offsets::from_lengths(stream, &lengths)?;
    // SAFETY: each row is written.
    let (mut left, mut right) =
        unsafe { (Buffer::uninit(stream, offsets.end())?, Buffer::uninit(stream, offsets.end())?) };
    let rows = RowsArg { lower, upper, lefts, left: &mut left, right: &mut right };
    for_each_item::<Rows>(stream, &offsets, rows)?;
    Ok(Join { left, right })
}

#[kernel]
fn count_rows(
    key: usize,
    lower: &[usize],
    upper: &[usize],
    lefts: usize,
    keeps_left: bool,
    rows: &mut usize,
) {
    let partners = upper[key].saturating_sub(lower[key]);
    *rows = if key < lefts { partners.max(keeps_left as usize) } else { (partners == 0) as usize };
}

#[device]
struct Rows<'a> {
    lower: &'a [usize],
    upper: &'a [usize],
    lefts: usize,
    left: SharedSlice<'a, usize>,
    right: SharedSlice<'a, usize>,
}

#[device]
impl PerItem for Rows<'_> {
    type Output = ();

    fn visit(&self, item: Item) {
        let (key, partner) = (item.segment, self.lower[item.segment] + item.rank);
        let (left, right) = if key < self.lefts {
            (key, if partner < self.upper[key] { partner } else { Join::NONE })
        } else {
            (Join::NONE, key - self.lefts)
        };
        // SAFETY: each row comes once, and the outputs have one element for each.
        unsafe {
            self.left.set(item.index, left);
            self.right.set(item.index, right);
        }
    }
}
