//! Gives each value of a formula a tile of memory, which values share in turn.

use super::super::ALIGNMENT;
use crate::launch::formula::{ScalarFunction, Step, Typed};

/// The bytes in a tile: for a formula with few registers, and with more than so many.
const TILE_BYTES: [usize; 2] = [4096, 2048];
const FEW: usize = 5;

pub struct Registers {
    /// Where each step's tile starts.
    pub(super) offsets: Vec<usize>,
    pub(super) bytes: usize,
    /// The most indices in a tile.
    pub(super) tile_len: usize,
    /// If the formula only applies this to arrays, in their order, and stores the values.
    pub(super) sole_function: Option<&'static ScalarFunction>,
}

impl Registers {
    pub fn new(steps: &[Typed]) -> Self {
        let mut last_use = Vec::from_iter(0..steps.len());
        for (position, typed) in steps.iter().enumerate() {
            typed.step.uses().for_each(|step| last_use[step] = position);
        }
        let (mut numbers, mut free, mut count) = (Vec::<usize>::new(), Vec::new(), 0);
        // These keep their values from one tile to the next.
        let lasts = |step| matches!(step, Step::Scalar(_) | Step::Single(_) | Step::Reduce(..));
        for (position, &Typed { step, .. }) in steps.iter().enumerate() {
            let mut fresh = || (count, count += 1).0;
            numbers.push(match step {
                Step::Store(_) | Step::Scatter(..) => 0,
                _ if lasts(step) => fresh(),
                _ => free.pop().unwrap_or_else(fresh),
            });
            for used in step.uses() {
                if last_use[used] == position
                    && !lasts(steps[used].step)
                    && !free.contains(&numbers[used])
                {
                    free.push(numbers[used]);
                }
            }
        }
        let tile_bytes = TILE_BYTES[usize::from(count > FEW)];
        let size = steps.iter().map(|it| it.ty.size).max().unwrap_or(1);
        // Tiles whose distance is a multiple of a page would compete for the cache's sets.
        let distance = tile_bytes + 3 * ALIGNMENT;
        let offsets = numbers.iter().map(|number| number * distance).collect();
        Self {
            offsets,
            bytes: count * distance,
            tile_len: tile_bytes / size,
            sole_function: sole_function(steps),
        }
    }
}

fn sole_function(steps: &[Typed]) -> Option<&'static ScalarFunction> {
    let [loads @ .., Typed { step: call @ Step::Call(function, _), .. }, store] = steps else {
        return None;
    };
    let are_loads = loads.iter().all(|it| matches!(it.step, Step::Load(_) | Step::Single(_)));
    (are_loads && call.uses().eq(0..loads.len()) && store.step == Step::Store(loads.len()))
        .then_some(function.0)
}
