//! Cuts segments into the pieces that the tiles of a merge sort take.
//!
//! A piece is several whole segments, or a tile's worth of a long one, counted from its start.

use gridstride_lang::param::Fixed;
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Offsets, Result, Stream};

use crate::merge::gallop;

/// How keys are cut into segments, on the host.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    /// Rows of this length.
    Rows(usize),
    /// The offsets run from 0 to the number of keys.
    Offsets(&'a Offsets),
}

/// The same, in a kernel.
#[device]
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    offsets: &'a [usize],
    has_offsets: Fixed<bool>,
    /// Whether a piece can have several.
    pub can_share: Fixed<bool>,
    row_len: usize,
}

#[device]
impl Segments<'_> {
    /// The segment that holds `index`, which is not before `segment`, with its start and its end.
    pub fn around(self, index: usize, segment: usize) -> (usize, usize, usize) {
        if !self.has_offsets.0 {
            let row = index / self.row_len.max(1);
            return (row, row * self.row_len, (row + 1) * self.row_len);
        }
        // SAFETY: the search stays below the last segment, and the offsets have one.
        let offset = |segment: usize| unsafe { *self.offsets.get_unchecked(segment) };
        let later = self.offsets.len().saturating_sub(2 + segment);
        let found = segment + gallop(later, |step| offset(segment + step + 1) <= index);
        (found, offset(found), offset(found + 1))
    }
}

#[device]
#[derive(Clone, Copy)]
pub struct Piece {
    pub first: usize,
    /// The number of keys, which may be zero.
    pub len: u32,
    /// How many merges its segment needs.
    pub merges: u32,
    /// The segment of its first key, with its start and its end.
    pub segment: usize,
    pub start: usize,
    pub end: usize,
}

/// The pieces of some keys, of which there is at least one.
pub struct Pieces<'a> {
    parts: Parts<'a>,
    no_offsets: Buffer<usize>,
    can_share: bool,
    pub all: Buffer<Piece>,
    /// Only this many of the first can need a merge.
    pub long: usize,
    /// How many merges the longest segment needs.
    pub merges: u32,
}

impl<'a> Pieces<'a> {
    pub fn new(stream: &Stream, parts: Parts<'a>, len: usize, tile_len: usize) -> Result<Self> {
        let (count, long, longest, can_share) = match parts {
            Parts::Rows(row) if row <= tile_len => {
                ((len / row).div_ceil(tile_len / row), 0, row, 2 * row <= tile_len.min(len))
            }
            Parts::Rows(row) => {
                let count = len / row * row.div_ceil(tile_len);
                (count, count, row, false)
            }
            Parts::Offsets(offsets) => {
                let windows = len.div_ceil(tile_len);
                (3 * windows, 2 * windows, offsets.longest(), true)
            }
        };
        let (no_offsets, none) = (Buffer::zeros(stream, 0)?, Buffer::zeros(stream, 0)?);
        let merges = merges(longest, tile_len);
        let pieces = Self { parts, no_offsets, can_share, all: none, long, merges };
        // SAFETY: the launch writes each.
        let mut all = unsafe { Buffer::uninit(stream, count)? };
        cut_pieces::launch(stream, count, (pieces.segments(), len, tile_len, &mut all))?;
        Ok(Self { all, ..pieces })
    }

    pub fn segments(&self) -> SegmentsArg<'_> {
        let can_share = Fixed(self.can_share);
        match self.parts {
            Parts::Rows(row_len) => SegmentsArg {
                offsets: &self.no_offsets,
                has_offsets: Fixed(false),
                can_share,
                row_len,
            },
            Parts::Offsets(offsets) => {
                SegmentsArg { offsets, has_offsets: Fixed(true), can_share, row_len: 0 }
            }
        }
    }
}

/// How often runs of `tile_len` must be doubled to span `len` keys.
#[device]
fn merges(len: usize, tile_len: usize) -> u32 {
    usize::BITS - (len.saturating_sub(1) / tile_len).leading_zeros()
}

#[kernel]
fn cut_pieces(number: usize, segments: Segments, len: usize, tile_len: usize, piece: &mut Piece) {
    let (first, last) = match segments.has_offsets.0 {
        true => piece_of_window(number, segments, len, tile_len),
        false => piece_of_rows(number, segments.row_len, len, tile_len),
    };
    let (segment, start, end) = segments.around(first.min(len - 1), 0);
    let merges = if first < last { merges(end - start, tile_len) } else { 0 };
    *piece = Piece { first, len: last.saturating_sub(first) as u32, merges, segment, start, end };
}

#[device]
fn piece_of_rows(number: usize, row_len: usize, len: usize, tile_len: usize) -> (usize, usize) {
    if row_len <= tile_len {
        let step = tile_len / row_len * row_len;
        return (number * step, len.min((number + 1) * step));
    }
    let per_row = row_len.div_ceil(tile_len);
    let (start, ahead) = (number / per_row * row_len, number % per_row * tile_len);
    (start + ahead, start + row_len.min(ahead + tile_len))
}

/// Three pieces can start in a window of a tile's length, so no list of them needs to be counted.
#[device]
fn piece_of_window(
    number: usize,
    segments: Segments,
    len: usize,
    tile_len: usize,
) -> (usize, usize) {
    let windows = len.div_ceil(tile_len);
    let low = number % windows * tile_len;
    let high = len.min(low + tile_len);
    let (segment, low_start, low_end) = segments.around(low, 0);
    let (_, high_start, high_end) = segments.around(high - 1, segment);
    match number / windows {
        // The next piece of a segment that began earlier.
        0 if low_start < low => {
            let first = low_start + (low - low_start).next_multiple_of(tile_len);
            (first, low_end.min(first + tile_len))
        }
        // The first piece of one that ends later.
        1 if high_start >= low && high_end > high => {
            (high_start, high_end.min(high_start + tile_len))
        }
        // All that lie within the window.
        2 => (
            if low_start == low { low } else { low_end },
            if high_end == high { high } else { high_start },
        ),
        _ => (0, 0),
    }
}
