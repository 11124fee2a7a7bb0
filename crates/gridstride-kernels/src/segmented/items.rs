//! Runs the caller's function for each item of each segment.

use gridstride_lang::param::{Param, StorageMut};
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Tile, TileArray};
use gridstride_runtime::{Offsets, Result, Stream, Tuning};

use super::path::{Path, Stretch};
use crate::arguments::Operation;
use crate::merge::Cut;

const TUNING: Tuning = Tuning { threads: 256, items: 11, is_staged: true, cpu_bytes: 32 << 10 };

/// An item of a segment.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its number among all items.
    pub index: usize,
    /// The number of its segment.
    pub segment: usize,
    /// Its number in that segment.
    pub rank: usize,
}

/// What [`for_each_item`] and [`map_items`] run.
///
/// It is a struct of whatever a `Grid` kernel can take, such as slices and atomic cells, with
/// `#[device]` on it and on its `impl`. They take its argument: `NameArg`, if it has a lifetime.
#[device]
pub trait PerItem: Param {
    /// What each item gives.
    type Output: Element;

    /// Runs once for each item, in any order and on many threads at once.
    fn visit(&self, item: Item) -> Self::Output;
}

/// Runs `function` for each item of each segment. Name its type, as in `for_each_item::<Name>(..)`.
pub fn for_each_item<F: PerItem<Output = ()>>(
    stream: &Stream,
    offsets: &Offsets,
    function: F::Arg,
) -> Result<()> {
    Operation("for_each_item").is_cut_by(offsets.end(), offsets)?;
    let mut out = crate::arguments::nothing(stream, offsets.end())?;
    map_items::<F>(stream, offsets, function, &mut out)
}

/// As [`for_each_item`], and sets each item's element of `out` to its value.
pub fn map_items<F: PerItem>(
    stream: &Stream,
    offsets: &Offsets,
    function: F::Arg,
    out: &mut dyn StorageMut<F::Output>,
) -> Result<()> {
    Operation("map_items").is_cut_by(out.region().len, offsets)?;
    let path = path(stream, offsets)?;
    // SAFETY: the path is that of the offsets, and `out` has an element for each item.
    unsafe { visit_items::launch::<F>(stream, path.tiles(), (&path.cuts, offsets, function, out)) }
}

/// The offsets start at 0.
pub(super) fn path(stream: &Stream, offsets: &Offsets) -> Result<Path> {
    Path::new(stream, (TUNING, size_of::<u32>()), offsets, offsets.end())
}

#[kernel]
unsafe fn visit_items<F: PerItem>(
    tile: Tile,
    cuts: &[Cut],
    offsets: &[usize],
    function: F,
    out: SharedSlice<F::Output>,
) {
    // SAFETY: the caller's promise, and each item comes once.
    unsafe {
        let items = Items::new(tile, cuts, offsets);
        tile.for_each(items.len(), |place| {
            let item = items.get(place);
            out.set(item.index, function.visit(item));
        });
    }
}

/// The items of a tile, with their segments.
#[derive(Clone, Copy)]
pub(super) struct Items<'a> {
    stretch: Stretch,
    offsets: &'a [usize],
    segments: TileArray<u16>,
}

#[device]
impl<'a> Items<'a> {
    /// # Safety
    ///
    /// The cuts and the tiles are of the [`path`] of the offsets. Every thread gets here once.
    pub unsafe fn new(tile: Tile, cuts: &[Cut], offsets: &'a [usize]) -> Self {
        let segments = tile.shared::<u16>(tile.len());
        // SAFETY: the caller's promise. Each item has one step, before the barrier.
        unsafe {
            let stretch = Stretch::new(tile, cuts);
            stretch.walk(tile, offsets, |is_end, segment, item| {
                if !is_end {
                    segments.set(item, segment as u16);
                }
            });
            tile.barrier();
            Self { stretch, offsets, segments }
        }
    }

    pub fn len(self) -> u32 {
        self.stretch.items
    }

    /// # Safety
    ///
    /// `place` is below the length.
    pub unsafe fn get(self, place: u32) -> Item {
        // SAFETY: the caller's promise, and an item's segment exists.
        unsafe {
            let index = self.stretch.first.b + place as usize;
            let segment = self.stretch.first.a + self.segments.get(place) as usize;
            Item { index, segment, rank: index - *self.offsets.get_unchecked(segment) }
        }
    }
}
