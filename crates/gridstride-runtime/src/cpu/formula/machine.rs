//! Runs a formula's steps on one tile.

use std::cell::Cell;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::super::{ALIGNMENT, Line};
use crate::launch::formula::{Axis, Formula, NOWHERE, Operand, Step, Typed};

thread_local! {
    /// The memory of the thread's last machine.
    static SPARE: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// A rectangle of indices. Each pair is for its rows and its columns.
pub struct Tile<'a> {
    pub shape: [usize; 2],
    pub axes: [&'a Axis; 2],
    /// For each operand, the place of the first element.
    pub places: &'a [isize],
    /// Whether each row has a total, and not each column.
    pub is_along: bool,
}

/// One thread's registers.
pub struct Machine<'a> {
    formula: &'a Formula,
    operands: &'a [Operand<'a>],
    is_in_place: bool,
    memory: Vec<Line>,
    /// Where each step's values are: in its register, or in an array that has them in a row.
    values: SmallVec<[*const u8; 16]>,
}

/// Elements in memory, with their strides from row to row and from column to column.
#[derive(Clone, Copy)]
struct Grid(*mut u8, [isize; 2]);

/// Evaluates `$body` with `$word` as a type of this size that needs no alignment.
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        with_word!($size, $word => $body; 1 2 4 8 16)
    };
    ($size:expr, $word:ident => $body:expr; $($bytes:literal)*) => {
        match $size {
            $($bytes => { type $word = [u8; $bytes]; $body })*
            size => unreachable!("no element in memory has {size} bytes"),
        }
    };
}

impl<'a> Machine<'a> {
    /// A machine for tiles of up to `tile_len` indices, which the registers have room for.
    ///
    /// # Safety
    ///
    /// As for [`Formula::launch`], with operands in host memory.
    #[inline]
    pub unsafe fn new(
        formula: &'a Formula,
        operands: &'a [Operand<'a>],
        tile_len: usize,
        is_in_place: bool,
    ) -> Self {
        let mut memory = SPARE.take();
        memory.reserve(formula.registers.bytes / ALIGNMENT);
        let values = smallvec![std::ptr::null(); formula.steps.len()];
        let mut machine = Self { formula, operands, is_in_place, memory, values };
        for (position, &Typed { step, ty, operand }) in formula.steps.iter().enumerate() {
            let (register, mut value) = (machine.register(position), [0_u64; 2]);
            machine.values[position] = register;
            // SAFETY: the caller's promise, and a scalar's parts fit into its words.
            unsafe {
                let from = match step {
                    Step::Scalar(_) => {
                        let (start, grain) = (value.as_mut_ptr().cast::<u8>(), ty.grain());
                        for (k, word) in operands[operand].value[..ty.count()].iter().enumerate() {
                            start.add(k * grain).copy_from(word.to_le_bytes().as_ptr(), grain);
                        }
                        start
                    }
                    Step::Single(_) => machine.element(operand, operands[operand].origin, ty.size),
                    _ => continue,
                };
                copy(ty.size, [1, tile_len], Grid(from, [0, 0]), Grid(register, [0, 1]));
            }
        }
        machine
    }

    /// The memory of a step's own.
    #[inline]
    pub fn register(&mut self, position: usize) -> *mut u8 {
        self.memory.as_mut_ptr().cast::<u8>().wrapping_add(self.formula.registers.offsets[position])
    }

    #[inline]
    fn element(&self, operand: usize, place: isize, size: usize) -> *mut u8 {
        let start = self.operands[operand].memory.map_or(0, |memory| memory.address());
        (start as *mut u8).wrapping_offset(place * size as isize)
    }

    #[inline]
    fn array(&self, &Typed { ty, operand, .. }: &Typed, tile: &Tile<'_>) -> Grid {
        let start = self.element(operand, tile.places[operand], ty.size);
        Grid(start, [tile.axes[0].strides[operand], tile.axes[1].strides[operand]])
    }

    /// # Safety
    ///
    /// The tile is one of the launch's, and no other thread has it.
    pub unsafe fn run(&mut self, steps: Range<usize>, tile: &Tile<'_>) {
        let (all, shape @ [rows, columns]) = (&self.formula.steps, tile.shape);
        let dense = |start: *const u8| Grid(start.cast_mut(), [columns as isize, 1]);
        let is_dense = |Grid(_, [row, column]): Grid| {
            (column == 1 || columns == 1) && (row == columns as isize || rows == 1)
        };
        for position in steps {
            let (typed, mut to) = (&all[position], self.register(position));
            let size = typed.ty.size;
            // SAFETY: the caller's promise. A register has room for a tile, and is not that of a
            // value which its step uses.
            unsafe {
                match typed.step {
                    Step::Scalar(_) | Step::Single(_) => {}
                    Step::Load(_) => match self.array(typed, tile) {
                        array if is_dense(array) => to = array.0,
                        array => copy(size, shape, array, dense(to)),
                    },
                    Step::Place => {
                        let (first, Grid(_, strides)) =
                            (tile.places[typed.operand], self.array(typed, tile));
                        each(shape, strides, |k, place| {
                            to.cast::<isize>().add(k).write(first + place)
                        });
                    }
                    Step::Gather(_, offsets) => {
                        let (Grid(from, strides), offsets) =
                            (self.array(typed, tile), self.values[offsets]);
                        with_word!(size, Word => each(shape, strides, |k, place| {
                            let place = place + offsets.cast::<isize>().add(k).read();
                            to.cast::<Word>().add(k).write(from.cast::<Word>().wrapping_offset(place).read());
                        }));
                    }
                    Step::Call(function, args) => {
                        // A value that is stored next goes straight to its array.
                        if let Some(next) = all.get(position + 1)
                            && next.step == Step::Store(position)
                            && !self.is_in_place
                            && let array = self.array(next, tile)
                            && is_dense(array)
                        {
                            to = array.0;
                        }
                        (function.0.run)(args.map(|arg| self.values[arg]), to, rows * columns);
                    }
                    Step::Reduce(reduction, values) => {
                        let add = if tile.is_along {
                            reduction.0.add_rows
                        } else {
                            reduction.0.add_columns
                        };
                        add(to, self.values[values], shape);
                    }
                    Step::Store(values) => match (self.values[values], self.array(typed, tile)) {
                        (from, array) if is_dense(array) && from == array.0 => {}
                        (from, array) if is_dense(array) => {
                            array.0.copy_from(from, rows * columns * size)
                        }
                        (from, array) => copy(size, shape, dense(from), array),
                    },
                    Step::Scatter(values, offsets) => {
                        let (from, offsets) =
                            (self.values[values], self.values[offsets].cast::<i64>());
                        let Grid(to, strides) = self.array(typed, tile);
                        with_word!(size, Word => each(shape, strides, |k, place| {
                            if let offset = offsets.add(k).read() && offset != NOWHERE {
                                let to = to.cast::<Word>().wrapping_offset(place + offset as isize);
                                to.write(from.cast::<Word>().add(k).read());
                            }
                        }));
                    }
                }
            }
            self.values[position] = to;
        }
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.memory));
    }
}

/// Calls `visit` with the number of each index of a tile, and its distance from the first.
#[inline(always)]
fn each([rows, columns]: [usize; 2], strides: [isize; 2], mut visit: impl FnMut(usize, isize)) {
    for row in 0..rows {
        for column in 0..columns {
            visit(row * columns + column, row as isize * strides[0] + column as isize * strides[1]);
        }
    }
}

/// # Safety
///
/// Both grids have elements of this `size` in this shape, and do not overlap.
unsafe fn copy(size: usize, shape: [usize; 2], from: Grid, to: Grid) {
    // SAFETY: the caller's promise.
    with_word!(size, Word => unsafe { copy_words::<Word>(shape, from, to) })
}

unsafe fn copy_words<W: Copy>(mut shape: [usize; 2], mut from: Grid, mut to: Grid) {
    /// A shorter row is not worth a call.
    const LONG: usize = 8;
    // The inner loop follows memory, since lines whose distance is a power of two evict each other.
    let is_across =
        |Grid(_, [row, column]): Grid| row != 0 && row.unsigned_abs() < column.unsigned_abs();
    if shape[0] > 1 && (is_across(from) || is_across(to)) {
        shape.reverse();
        from.1.reverse();
        to.1.reverse();
    }
    let [rows, columns] = shape;
    for row in 0..rows as isize {
        // SAFETY: as for `copy`.
        unsafe {
            let source = from.0.cast::<W>().offset(row * from.1[0]);
            let target = to.0.cast::<W>().offset(row * to.1[0]);
            match (from.1[1], to.1[1]) {
                (1, 1) if columns >= LONG => target.copy_from_nonoverlapping(source, columns),
                (0, 1) => {
                    let value = source.read();
                    (0..columns).for_each(|k| target.add(k).write(value));
                }
                (step, distance) => (0..columns as isize).for_each(|k| {
                    target.offset(k * distance).write(source.offset(k * step).read())
                }),
            }
        }
    }
}
