//! Feeds an element-wise kernel, so that one loop over its compute types serves every storage type.
//!
//! An operand that is stored as the kernel wants it is read in place. Any other is first put into a
//! tile that stays in the nearest cache.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use gridstride_lang::{ScalarType, bf16, f16};
use half::slice::HalfFloatSliceExt;

/// The number of elements in a tile.
pub const TILE: usize = 512;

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
    /// The output's old values. They are copied, or the loop would have to assume any overlap.
    Output(Array),
}

#[repr(align(64))]
struct Tile([MaybeUninit<u64>; TILE]);

impl Tile {
    const EMPTY: Self = Self([MaybeUninit::uninit(); TILE]);

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    /// The first `count` elements, set to `value`.
    fn filled<T: Copy>(&mut self, count: usize, value: T) -> &mut [T] {
        // SAFETY: callers use scalars, which are no larger than a `u64`; `[..count]` is checked.
        let all = unsafe { slice::from_raw_parts_mut(self.start().cast::<MaybeUninit<T>>(), TILE) };
        all[..count].fill(MaybeUninit::new(value));
        // SAFETY: they were just written.
        unsafe { all[..count].assume_init_mut() }
    }

    /// Writes the first `count` elements, as values of `ty`.
    fn prepare(&mut self, count: usize, ty: ScalarType, bits: u64) {
        match ty.size() {
            1 => _ = self.filled(count, bits as u8),
            2 => _ = self.filled(count, bits as u16),
            4 => _ = self.filled(count, bits as u32),
            _ => _ = self.filled(count, bits),
        }
    }
}

impl Array {
    fn at(self, index: usize) -> *mut u8 {
        (self.address as usize + index * self.stored.size()) as *mut u8
    }

    /// Copies the elements in `range` to `tile`, in their compute type.
    unsafe fn widen(self, range: Range<usize>, tile: *mut u8) {
        let (from, count) = (self.at(range.start), range.len());
        // SAFETY: the caller's promise; a tile for a half type has been prepared.
        unsafe {
            let wide = || slice::from_raw_parts_mut(tile.cast::<f32>(), count);
            match self.stored {
                ScalarType::F16 => {
                    slice::from_raw_parts(from.cast::<f16>(), count).convert_to_f32_slice(wide())
                }
                ScalarType::BF16 => {
                    slice::from_raw_parts(from.cast::<bf16>(), count).convert_to_f32_slice(wide())
                }
                other => tile.copy_from_nonoverlapping(from, count * other.size()),
            }
        }
    }

    /// Rounds `tile` into the elements in `range`, which are of a half type.
    unsafe fn narrow(self, range: Range<usize>, tile: *const u8) {
        let (to, count) = (self.at(range.start), range.len());
        // SAFETY: the caller's promise.
        unsafe {
            let wide = slice::from_raw_parts(tile.cast::<f32>(), count);
            match self.stored {
                ScalarType::F16 => {
                    slice::from_raw_parts_mut(to.cast::<f16>(), count).convert_from_f32_slice(wide)
                }
                _ => {
                    slice::from_raw_parts_mut(to.cast::<bf16>(), count).convert_from_f32_slice(wide)
                }
            }
        }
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
                Input::Array(array) | Input::Output(array) if array.stored.is_half() => {
                    tile.prepare(len.min(TILE), ScalarType::F32, 0);
                }
                Input::Array(_) | Input::Output(_) => {}
            }
        }
    }

    /// Each parameter's values for `range`, in its compute type.
    ///
    /// # Safety
    ///
    /// `range` is within every array, and no longer than a tile or than what was prepared.
    pub unsafe fn load(&mut self, range: Range<usize>) -> [*const u8; N] {
        std::array::from_fn(|position| {
            let tile = self.tiles[position].start();
            match self.inputs[position] {
                Input::Uniform(..) | Input::First(_) => {}
                Input::Array(array) if !array.stored.is_half() => {
                    return array.at(range.start).cast_const();
                }
                // SAFETY: the caller's promise.
                Input::Array(array) | Input::Output(array) => unsafe {
                    array.widen(range.clone(), tile)
                },
            }
            tile.cast_const()
        })
    }

    /// Where to write the results from `index` on, in their compute type.
    pub fn destination(&mut self, output: Array, index: usize) -> *mut u8 {
        if output.stored.is_half() { self.results.start() } else { output.at(index) }
    }

    /// Completes the results for `range`.
    ///
    /// # Safety
    ///
    /// They have been written to their destination, and this thread owns that part of `output`.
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
