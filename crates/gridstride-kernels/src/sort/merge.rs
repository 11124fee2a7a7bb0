//! A stable sort of each segment: tiles sort pieces, and passes merge those in pairs.
//!
//! A segment takes part only in as many of the last passes as it needs, so that short ones cost
//! nothing more when one is long.

use gridstride_lang::Element;
use gridstride_lang::reducer::check_size;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, Result, Stream};

use super::block::sort_pieces;
use super::pairs::{Out, Pairs, Source, Target, spare};
use super::pieces::{Parts, Piece, Pieces};
use crate::functions::Compare;
use crate::merge::Cut;
use crate::merge::cuts::find_cut;
use crate::merge::tile::{WITH_STEPS, merge_tile};

/// The source and the target are equally long, and `parts` cut that length.
pub fn sort<K: Element, V: Element, C: Compare<K>>(
    stream: &Stream,
    source: Source<'_, K, V>,
    parts: Parts<'_>,
    order: C,
    out: &mut Target<'_, K, V>,
) -> Result<()> {
    let len = source.len();
    if len == 0 {
        return Ok(());
    }
    const { check_size::<K>() };
    let tiling = WITH_STEPS.tiling(stream, len, size_of::<K>());
    let (pieces, no_values) =
        (Pieces::new(stream, parts, len, tiling.len())?, Buffer::zeros(stream, 0)?);
    // SAFETY: each pass reads what the one before it wrote, and the pieces are those of the keys.
    unsafe {
        let (mut keys, mut values) = spare(stream, if pieces.merges > 0 { len } else { 0 })?;
        let mut spare = Target::new(&mut keys, &mut values)?;
        let (tiles, from) = (tiling.tiles(pieces.all.len()), source.arg(&no_values));
        sort_pieces::launch::<K, V, C>(
            stream,
            tiles,
            (&pieces.all, pieces.segments(), from, order, out.arg(), spare.arg()),
        )?;

        let (tiles, mut cuts) =
            (tiling.tiles(pieces.long), Buffer::uninit(stream, 2 * pieces.long)?);
        for left in (1..=pieces.merges).rev() {
            let (from, to) = match left % 2 {
                1 => (spare.source()?, &mut out.part(0..len)?),
                _ => (out.source()?, &mut spare.part(0..len)?),
            };
            let pass = Pass { left, tile_len: tiling.len() };
            sort_cuts::launch::<K, C>(
                stream,
                cuts.len(),
                (&pieces.all, pass, &from.keys, order, &mut cuts),
            )?;
            let from = from.arg(&no_values);
            merge_pieces::launch::<K, V, C>(
                stream,
                tiles,
                (&pieces.all, pass, &cuts, from, order, to.arg()),
            )?;
        }
    }
    Ok(())
}

#[device]
#[derive(Clone, Copy)]
struct Pass {
    /// How many passes are left, this one included.
    left: u32,
    tile_len: usize,
}

#[device]
impl Pass {
    fn has(self, piece: Piece) -> bool {
        piece.merges >= self.left
    }

    /// The start, the middle and the end of the two sorted runs of whose merge the piece is a part.
    fn runs(self, piece: Piece) -> (usize, usize, usize) {
        let level = piece.merges - self.left;
        let (number, run) = ((piece.first - piece.start) / self.tile_len, self.tile_len << level);
        let start = piece.start + (number >> (level + 1)) * 2 * run;
        (start, piece.end.min(start + run), piece.end.min(start + 2 * run))
    }
}

/// The cuts before and after each piece, as indices of `keys`.
#[kernel]
fn sort_cuts<K: Element, C: Compare<K>>(
    number: usize,
    pieces: &[Piece],
    pass: Pass,
    keys: &[K],
    order: C,
    cut: &mut Cut,
) {
    let piece = pieces[number / 2];
    if pass.has(piece) {
        let (start, middle, end) = pass.runs(piece);
        let steps = piece.first - start + number % 2 * piece.len as usize;
        let found = find_cut(&keys[start..middle], &keys[middle..end], order, steps);
        *cut = Cut { a: start + found.a, b: middle + found.b };
    } else {
        *cut = Cut { a: 0, b: 0 };
    }
}

#[kernel]
unsafe fn merge_pieces<K: Element, V: Element, C: Compare<K>>(
    tile: Tile,
    pieces: &[Piece],
    pass: Pass,
    cuts: &[Cut],
    from: Pairs<K, V>,
    order: C,
    out: Out<K, V>,
) {
    // SAFETY: the caller's promise, and pieces do not overlap.
    unsafe {
        let piece = *pieces.get_unchecked(tile.index());
        let cuts =
            (*cuts.get_unchecked(2 * tile.index()), *cuts.get_unchecked(2 * tile.index() + 1));
        if pass.has(piece) {
            let merged = merge_tile(
                tile,
                (from.keys, from.keys),
                cuts,
                piece.len,
                order,
                const { size_of::<V>() > 0 },
            );
            merged.write(tile, (from.values, from.values), piece.first, out);
        }
    }
}
