//! Feeds an element-wise kernel, so that one loop over its compute types serves every storage type.
//!
//! An operand that is stored as the kernel wants it is read in place. Any other is first put into a
//! tile that stays in the nearest cache.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use super::halves::convert;
use super::simd::prefetch;
use gridstride_lang::{Scalar, ScalarType, bf16, f16};

/// The number of elements in a tile.
pub const TILE: usize = 256;

/// An array in host memory.
#[derive(Clone, Copy)]
pub struct Array {
    pub address: u64,
    pub stored: ScalarType,
}

/// Where the values of one parameter come from.
#[derive(Clone, Copy)]
pub enum Input {
    /// These bits, for every element.
    Uniform(ScalarType, u64),
    /// The array's first element, for every element.
    First(Array),
    Array(Array),
}

#[repr(align(64))]
struct Tile([MaybeUninit<u64>; TILE]);

impl Tile {
    const EMPTY: Self = Self([MaybeUninit::uninit(); TILE]);

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    fn fill<T: Scalar>(&mut self, count: usize, value: T) {
        // SAFETY: a scalar is no larger than a `u64`.
        let all = unsafe { slice::from_raw_parts_mut(self.start().cast::<MaybeUninit<T>>(), TILE) };
        all[..count].fill(MaybeUninit::new(value));
    }

    /// Writes the first `count` elements, as values of `ty`.
    fn prepare(&mut self, count: usize, ty: ScalarType, bits: u64) {
        match ty.size() {
            1 => self.fill(count, bits as u8),
            2 => self.fill(count, bits as u16),
            4 => self.fill(count, bits as u32),
            _ => self.fill(count, bits),
        }
    }
}

impl Array {
    pub(super) fn at(self, index: usize) -> *mut u8 {
        (self.address as usize + index * self.stored.size()) as *mut u8
    }

    /// Widens the elements in `range`, which are of a half type, into `tile`.
    unsafe fn widen(self, range: Range<usize>, tile: *mut u8) {
        let (from, count) = (self.at(range.start), range.len());
        // Arrays are read in turns, and memory should not rest between those.
        prefetch(self.at(range.start + 2 * TILE), TILE * size_of::<f16>());
        // SAFETY: the caller's promise.
        unsafe {
            match self.stored {
                ScalarType::F16 => convert_at::<f16, f32>(from, tile, count),
                _ => convert_at::<bf16, f32>(from, tile, count),
            }
        }
    }

    /// Rounds `tile` into the elements in `range`, which are of a half type.
    unsafe fn narrow(self, range: Range<usize>, tile: *const u8) {
        let (to, count) = (self.at(range.start), range.len());
        // SAFETY: the caller's promise.
        unsafe {
            match self.stored {
                ScalarType::F16 => convert_at::<f32, f16>(tile, to, count),
                _ => convert_at::<f32, bf16>(tile, to, count),
            }
        }
    }
}

unsafe fn convert_at<From: Scalar, To: Scalar>(from: *const u8, to: *mut u8, count: usize) {
    // SAFETY: the caller's promise of two separate runs of `count` elements.
    unsafe {
        convert::<From, To>(
            slice::from_raw_parts(from.cast(), count),
            slice::from_raw_parts_mut(to.cast(), count),
        )
    }
}

/// The tiles of one thread, for a kernel with `N` parameters.
pub struct Tiles<'a, const N: usize> {
    inputs: &'a [Input; N],
    tiles: [Tile; N],
    results: Tile,
}

impl<'a, const N: usize> Tiles<'a, N> {
    #[inline(always)]
    pub fn new(inputs: &'a [Input; N]) -> Self {
        Self { inputs, tiles: [Tile::EMPTY; N], results: Tile::EMPTY }
    }

    /// Gets ready for `len` elements. Call it once, first.
    ///
    /// # Safety
    ///
    /// Every [`Input::First`] has an element.
    pub unsafe fn prepare(&mut self, len: usize) {
        for (input, tile) in self.inputs.iter().zip(&mut self.tiles) {
            match *input {
                Input::Uniform(ty, bits) => tile.prepare(len.min(TILE), ty, bits),
                Input::First(array) => {
                    // SAFETY: the caller's promise.
                    tile.prepare(len.min(TILE), array.stored, unsafe {
                        array.stored.read(array.at(0))
                    });
                }
                Input::Array(_) => {}
            }
        }
    }

    /// Each parameter's values for `range`, in its compute type.
    ///
    /// # Safety
    ///
    /// `range` is within every array, and no longer than a tile or than what was prepared.
    #[inline(always)]
    pub unsafe fn load(&mut self, range: Range<usize>) -> [*const u8; N] {
        let mut starts = [std::ptr::null(); N];
        for ((start, input), tile) in starts.iter_mut().zip(self.inputs).zip(&mut self.tiles) {
            *start = match *input {
                Input::Uniform(..) | Input::First(_) => tile.start(),
                Input::Array(array) if !array.stored.is_half() => array.at(range.start),
                // SAFETY: the caller's promise.
                Input::Array(array) => unsafe {
                    array.widen(range.clone(), tile.start());
                    tile.start()
                },
            };
        }
        starts
    }

    /// Where to write the results from `index` on, in their compute type.
    #[inline(always)]
    pub fn destination(&mut self, output: Array, index: usize) -> *mut u8 {
        if output.stored.is_half() { self.results.start() } else { output.at(index) }
    }

    /// Completes the results for `range`.
    ///
    /// # Safety
    ///
    /// They have been written to their destination, and this thread owns that part of `output`.
    #[inline(always)]
    pub unsafe fn store(&mut self, output: Array, range: Range<usize>) {
        if output.stored.is_half() {
            // SAFETY: the caller's promise.
            unsafe { output.narrow(range, self.results.start()) };
        }
    }
}

/// The tiles that make up `range`.
#[inline(always)]
pub fn split(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(TILE).map(move |start| start..end.min(start + TILE))
}

/// Sets `len` elements from `to` on to `item(their index)`, which may read the old element.
///
/// # Safety
///
/// This thread owns those elements.
#[inline(always)]
pub unsafe fn write_each<T>(to: *mut T, len: usize, item: impl Fn(usize) -> T) {
    // A batch is read before it is written, so that no overlap keeps it from being vectorised.
    const BATCH: usize = 64;
    let whole = len - len % BATCH;
    // SAFETY: the caller's promise, and each batch is filled before it is copied.
    unsafe {
        for first in (0..whole).step_by(BATCH) {
            let mut batch = [const { MaybeUninit::uninit() }; BATCH];
            for (k, value) in batch.iter_mut().enumerate() {
                value.write(item(first + k));
            }
            to.add(first).copy_from_nonoverlapping(batch.as_ptr().cast(), BATCH);
        }
        for index in whole..len {
            to.add(index).write(item(index));
        }
    }
}
