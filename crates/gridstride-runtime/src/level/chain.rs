//! What comes before a tile, in one pass, and grouped the same way whatever the timing.
//!
//! On a GPU the tiles of a chain are the leaves of a tree with 32 children to a node, and the last
//! child of a node publishes the node's total. What comes before a tile is then its earlier
//! siblings on each level, so a wait leads through at most one tile on each. Like CUB's scan, this
//! relies on a GPU starting its blocks in the order of their numbers.
//!
//! On a CPU the tiles take turns.

use gridstride_lang::cell::Order;
use gridstride_lang::ir::{Expr, Op};
use gridstride_lang::lower::Value;
use gridstride_lang::reducer::Reducer;
use gridstride_lang::{Element, ScalarType};
use gridstride_macros::device;

use super::grid::lanes_only;
use super::lanes::STEPS;
use super::{Tile, WARP_SIZE, has_lanes};

/// The levels of a tree over as many tiles as a grid can have.
const MAX_LEVELS: usize = 31_usize.div_ceil(STEPS);
/// Each word of a node has 32 bits of its value and this flag, so that it needs no fence.
const IS_PUBLISHED: u64 = 1 << 32;

/// The number of words in the tree over `tiles` values of type `V`.
pub fn tree_words<V: Element>(tiles: usize) -> usize {
    if tiles <= 1 { 0 } else { (tiles + tiles / (WARP_SIZE - 1)) * V::ELEMENT.words() }
}

#[device]
impl Tile {
    /// The number of this tile's chain, and this tile's number in it.
    pub fn link(self) -> (usize, usize) {
        let (index, len) = (self.index() as u32, (self.chain_len as u32).max(1));
        ((index / len) as usize, (index % len) as usize)
    }

    /// The number of tiles in a chain.
    pub fn chain_len(self) -> usize {
        self.chain_len
    }

    /// The totals of the earlier tiles of this one's chain, combined. It has a barrier.
    ///
    /// # Safety
    ///
    /// The tiles are chains for `V`. Every thread of each gets here once, with its tile's `total`.
    pub unsafe fn before<V: Element>(self, reducer: impl Reducer<V>, total: V) -> V {
        let (chain, link) = self.link();
        if !has_lanes() {
            return self.pass_baton(reducer, link, total);
        }
        let grid = self.grid();
        let tree = Tree { tile: self, start: chain * self.chain_words, link: link as u32 };
        let (parts, mut before) = (self.shared::<V>(MAX_LEVELS as u32), reducer.identity());
        // The levels on which the tile has an ancestor that is not the first.
        let levels = (32 - tree.link.leading_zeros()).div_ceil(STEPS as u32);
        // SAFETY: the caller's promise. Each part has one writer, before the barrier.
        unsafe {
            if grid.warp() == 0 && link + 1 < self.chain_len {
                tree.publish(reducer, total);
            }
            // The warps wait for different levels, and the first takes one only if it must.
            let mut level = (grid.warps() - 1 - grid.warp()) as u32;
            while level < levels {
                let siblings = tree.siblings(reducer, level);
                if grid.lane() == 0 {
                    parts.set(level, siblings);
                }
                level += grid.warps() as u32;
            }
            grid.barrier();
            for level in 0..levels {
                before = reducer.combine(parts.get(level), before);
            }
        }
        before
    }

    #[lower(|builder, _| builder.fail("this runs only natively"))]
    fn pass_baton<V: Element>(self, reducer: impl Reducer<V>, link: usize, total: V) -> V {
        self.worker().in_turn(self.index(), |baton| {
            // SAFETY: the baton has room for a value, and the tile before left one there.
            unsafe {
                let before = if link == 0 { reducer.identity() } else { baton.cast::<V>().read() };
                baton.cast::<V>().write(reducer.combine(before, total));
                before
            }
        })
    }
}

/// A chain's tree, as one of its tiles sees it. It has only the nodes that have all their children.
#[derive(Clone, Copy)]
struct Tree {
    tile: Tile,
    start: usize,
    link: u32,
}

/// A whole warp calls each of these, on a tree for `V`.
#[device]
impl Tree {
    /// The first word of a node.
    fn place<V: Element>(self, level: u32, node: u32) -> usize {
        let mut before = node;
        for lower in 0..level {
            before += self.tile.chain_len as u32 >> (lower * STEPS as u32);
        }
        self.start + before as usize * const { V::ELEMENT.words() }
    }

    /// Publishes the tile's total, and those of the nodes that it completes.
    unsafe fn publish<V: Element>(self, reducer: impl Reducer<V>, mut total: V) {
        let (mut level, mut node) = (0, self.link);
        loop {
            // SAFETY: the node is in the tree.
            unsafe {
                if self.tile.grid().lane() == 0 {
                    let place = self.place::<V>(level, node);
                    split(total, |k, bits| {
                        self.tile
                            .trees
                            .cell(place + k)
                            .store(IS_PUBLISHED | bits as u64, Order::RELAXED);
                    });
                }
                if node % WARP_SIZE as u32 != WARP_SIZE as u32 - 1 {
                    return;
                }
                total = reducer.combine(self.siblings(reducer, level), total);
            }
            (level, node) = (level + 1, node / WARP_SIZE as u32);
        }
    }

    /// Waits for the earlier siblings of the tile's ancestor on `level`, and combines them.
    unsafe fn siblings<V: Element>(self, reducer: impl Reducer<V>, level: u32) -> V {
        let (warp, node) = (self.tile.grid().lanes(WARP_SIZE), self.link >> (level * STEPS as u32));
        let (rank, mut sibling) = (node % WARP_SIZE as u32, reducer.identity());
        if (warp.rank() as u32) < rank {
            let place = self.place::<V>(level, node - rank + warp.rank() as u32);
            loop {
                let mut flags = IS_PUBLISHED;
                sibling = join(|k| {
                    // SAFETY: the node is in the tree.
                    let word = unsafe { self.tile.trees.cell(place + k).load(Order::RELAXED) };
                    flags &= word;
                    word as u32
                });
                if flags != 0 {
                    break;
                }
            }
        }
        warp.reduce(reducer, sibling)
    }
}

/// Calls `put(k, bits)` for each 32 bits of `value`. A smaller scalar is padded.
#[device]
#[lower(|builder, args| {
    let mut halves = Vec::new();
    for scalar in builder.flatten(V::ELEMENT, &args[0]) {
        let ty = scalar.ty().scalar();
        let bits = scalar.bitcast(ty.bits());
        halves.push(bits.clone().cast(ScalarType::U32));
        if ty.size() == 8 {
            halves.push(Expr::op(Op::Shr, [bits, Expr::constant(32_u32)]).cast(ScalarType::U32));
        }
    }
    for (k, bits) in halves.into_iter().enumerate() {
        builder.apply(&args[1], &[Expr::constant(k).into(), bits.into()])?;
    }
    Ok(Value::UNIT)
})]
fn split<V: Element>(_value: V, _put: impl Fn(usize, u32)) {
    lanes_only()
}

/// The inverse of [`split()`].
#[device]
#[lower(|builder, args| {
    let (mut scalars, mut numbers) = (Vec::new(), 0_usize..);
    for (_, ty) in V::ELEMENT.scalars() {
        let mut bits = Expr::constant(0_u64);
        for (shift, k) in [0_u32, 32].into_iter().take(ty.size().div_ceil(4)).zip(&mut numbers) {
            let half = builder.apply(&args[0], &[Expr::constant(k).into()])?.scalar();
            let half = builder.pin("half", &half.cast(ScalarType::U64));
            bits = Expr::op(Op::Or, [bits, Expr::op(Op::Shl, [half, Expr::constant(shift)])]);
        }
        scalars.push(if ty.is_float() { bits.cast(ty.bits()).bitcast(ty) } else { bits.cast(ty) });
    }
    Ok(Value::assemble(V::ELEMENT, &mut scalars.into_iter()))
})]
fn join<V: Element>(_get: impl FnMut(usize) -> u32) -> V {
    lanes_only()
}
