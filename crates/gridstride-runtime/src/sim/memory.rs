//! Pointers that know their array, so that unchecked accesses are checked too.

use std::sync::Arc;

use super::unwritten::Watch;

/// A pointer is the number of its array, and below that a signed distance in bytes with this many
/// bits. It may stray outside the array, as long as nothing is accessed there.
const DISTANCE_BITS: u32 = 48;
const NUMBER_BITS: u32 = u64::BITS - DISTANCE_BITS;
const FARTHEST: i128 = (1 << (DISTANCE_BITS - 1)) - 1;

/// A pointer to the start of the array with this number.
pub fn pointer_to(array: usize) -> u64 {
    (array as u64) << DISTANCE_BITS
}

/// The number of the array, and the distance from its start to `count` times `size` bytes further.
pub fn resolve(pointer: u64, count: u64, size: usize) -> (usize, i128) {
    let distance = (pointer << NUMBER_BITS) as i64 >> NUMBER_BITS;
    (
        (pointer >> DISTANCE_BITS) as usize,
        i128::from(distance) + count as i64 as i128 * size as i128,
    )
}

/// `pointer`, moved by `count` times `size` bytes. It stops far outside before it would wrap.
pub fn advance(pointer: u64, count: u64, size: usize) -> u64 {
    let (array, distance) = resolve(pointer, count, size);
    pointer_to(array) | (distance.clamp(-FARTHEST, FARTHEST) as u64) << NUMBER_BITS >> NUMBER_BITS
}

/// What a pointer points into.
#[derive(Clone)]
pub struct Array {
    /// Its address; or, if each thread has its own, its place in the thread's memory.
    pub start: usize,
    pub is_local: bool,
    pub len: usize,
    pub element_size: usize,
    /// Its place among the shadows, if several threads can write it.
    pub shadow: Option<usize>,
    /// Which of its bytes have been written, unless all have.
    pub watch: Option<Arc<Watch>>,
}

impl Array {
    pub fn bytes(&self) -> usize {
        self.len * self.element_size
    }

    /// The number of the element that has the byte at this distance.
    pub fn element_at(&self, distance: i128) -> u64 {
        distance.div_euclid(self.element_size.max(1) as i128) as u64
    }
}

/// Zeroed bytes, as aligned as any pack.
pub struct Storage(Vec<Pack>);

#[derive(Clone)]
#[repr(align(16))]
struct Pack(#[expect(dead_code, reason = "it is reached by its address")] [u8; 16]);

impl Storage {
    pub const ALIGNMENT: usize = align_of::<Pack>();

    pub fn new(bytes: usize) -> Self {
        Self(vec![Pack([0; _]); bytes.div_ceil(size_of::<Pack>())])
    }

    pub fn address(&mut self) -> usize {
        self.0.as_mut_ptr() as usize
    }
}
