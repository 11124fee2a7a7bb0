//! On a CPU, the convolution whose outputs each see one channel. As a product of matrices it would have
//! a single row, and spend its time on gathering windows.

use std::ops::{Add, AddAssign, Mul};
use std::slice;

use gridstride_lang::Float;
use gridstride_runtime::cpu::{for_each_job, vectorised};
use gridstride_runtime::{Memory, Result};

use crate::by_dtype::Run;
use crate::with_dtype;

const NAME: &str = "depthwise";
/// The sums of a dot product that are kept apart, and so the multiplications of one step.
const LANES: usize = 8;

trait Wide: Float + Add<Output = Self> + AddAssign + Mul<Output = Self> {}
impl Wide for f32 {}
impl Wide for f64 {}

/// Which of a convolution's arrays is computed from the other two: the output, or a gradient.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unknown {
    Input,
    Weight,
    Output,
}

/// Where the windows lie in a *plane*: one channel of one item of the padded input.
pub struct Depthwise<'a> {
    /// The channels of the input.
    pub channels: usize,
    /// The outputs that each has.
    pub multiplier: usize,
    /// The elements of a plane.
    pub plane: usize,
    /// Where each line of windows starts.
    pub lines: &'a [usize],
    /// The windows of a line, and the step between them.
    pub line: (usize, usize),
    /// The place of each weight within a window.
    pub taps: &'a [usize],
}

impl Depthwise<'_> {
    /// Sets one of the padded input, the weight and the output from the other two. They are
    /// the host's, have a wide dtype, and are not empty.
    pub unsafe fn solve(&self, unknown: Unknown, runs: [Run<'_>; 3]) -> Result<()> {
        // SAFETY: the caller's promise.
        with_dtype!(runs[0].dtype, W in [F32 f32, F64 f64] => unsafe {
            Memory::use_on_host(NAME, runs.map(|it| it.memory), || self.solve_as::<W>(unknown, runs))
        })
    }

    unsafe fn solve_as<W: Wide>(&self, unknown: Unknown, runs: [Run<'_>; 3]) -> Result<()> {
        let (outputs, windows) = (self.channels * self.multiplier, self.lines.len() * self.line.0);
        let (own, sizes) = (unknown as usize, [self.plane, self.taps.len(), windows]);
        let (starts, counts) =
            (runs.map(|it| it.address(0)), [0, 1, 2].map(|k| runs[k].len / sizes[k]));
        // Each plane of the output meets one of the input and one filter.
        let (each, step) =
            (counts[2] / counts[own], if unknown == Unknown::Weight { outputs } else { 1 });
        let weight = (each * windows * self.taps.len()).div_ceil(LANES);
        for_each_job(NAME, counts[own], weight, &|jobs| {
            for job in jobs {
                // SAFETY: the caller's promise, and only this job has that part of the unknown.
                unsafe { (starts[own] as *mut W).add(job * sizes[own]).write_bytes(0, sizes[own]) };
                let first = if unknown == Unknown::Weight { job } else { job * each };
                for plane in (0..each).map(|k| first + k * step) {
                    let numbers = [plane / self.multiplier, plane % outputs, plane];
                    let start =
                        |k: usize| (starts[k] as *mut W).wrapping_add(numbers[k] * sizes[k]);
                    // SAFETY: as above.
                    let (given, out) = unsafe {
                        let read = |k: usize| slice::from_raw_parts(start(k), sizes[k]);
                        let given = [0, 1].map(|k| read(k + usize::from(k >= own)));
                        (given, slice::from_raw_parts_mut(start(own), sizes[own]))
                    };
                    vectorised(
                        #[inline(always)]
                        || match self.line.1 {
                            1 => self.add_plane::<W, true>(unknown, given, out),
                            _ => self.add_plane::<W, false>(unknown, given, out),
                        },
                    );
                }
            }
        })
    }

    /// If the windows are known to be neighbours, its loops use vectors.
    #[inline(always)]
    fn add_plane<W: Wide, const ARE_NEIGHBOURS: bool>(
        &self,
        unknown: Unknown,
        [a, b]: [&[W]; 2],
        out: &mut [W],
    ) {
        let (len, step) = (self.line.0, if ARE_NEIGHBOURS { 1 } else { self.line.1 });
        let span = (len - 1) * step + 1;
        for (tap, &offset) in self.taps.iter().enumerate() {
            let mut sums = [W::ZERO; LANES];
            for (line, &start) in self.lines.iter().enumerate() {
                let (of_input, of_output) =
                    (start + offset..start + offset + span, line * len..(line + 1) * len);
                match unknown {
                    Unknown::Input => {
                        axpy(a[tap], (&b[of_output], 1), (&mut out[of_input], step), len)
                    }
                    Unknown::Weight => {
                        out[tap] += dot((&a[of_input], step), &b[of_output], &mut sums)
                    }
                    Unknown::Output => {
                        axpy(b[tap], (&a[of_input], step), (&mut out[of_output], 1), len)
                    }
                }
            }
            if unknown == Unknown::Weight {
                out[tap] = sums.into_iter().fold(out[tap], |total, it| total + it);
            }
        }
    }
}

/// Each slice comes with its step.
#[inline(always)]
fn axpy<W: Wide>(a: W, (x, from): (&[W], usize), (y, to): (&mut [W], usize), len: usize) {
    assert!((len - 1) * from < x.len() && (len - 1) * to < y.len());
    let whole = len / LANES * LANES;
    // SAFETY: the last elements were just checked.
    unsafe {
        for first in (0..whole).step_by(LANES) {
            let terms: [W; LANES] =
                std::array::from_fn(|k| a * *x.get_unchecked((first + k) * from));
            for (k, term) in terms.into_iter().enumerate() {
                *y.get_unchecked_mut((first + k) * to) += term;
            }
        }
        for k in whole..len {
            *y.get_unchecked_mut(k * to) += a * *x.get_unchecked(k * from);
        }
    }
}

/// Adds whole groups of terms to the `sums`, and returns the sum of the rest.
#[inline(always)]
fn dot<W: Wide>((x, step): (&[W], usize), y: &[W], sums: &mut [W; LANES]) -> W {
    assert!((y.len() - 1) * step < x.len());
    // SAFETY: the last element was just checked.
    let term = |k: usize| unsafe { *x.get_unchecked(k * step) * *y.get_unchecked(k) };
    let (whole, mut own) = (y.len() / LANES * LANES, [W::ZERO; LANES]);
    for first in (0..whole).step_by(LANES) {
        for (k, sum) in own.iter_mut().enumerate() {
            *sum += term(first + k);
        }
    }
    for (sum, own) in sums.iter_mut().zip(own) {
        *sum += own;
    }
    (whole..y.len()).fold(W::ZERO, |rest, k| rest + term(k))
}
