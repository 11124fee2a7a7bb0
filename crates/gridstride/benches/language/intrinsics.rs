//! The peer on a CPU: rayon, and the widest vectors that the processor has. It checks no bounds.

use gridstride::{Scalar, f16};
use rayon::prelude::*;

use crate::gravity::SOFTENING;
use crate::{Job, Result, input};

/// The functions that each set of instructions has. All lengths are multiples of 64.
struct Loops {
    axpy_f32: unsafe fn(&[f32], &mut [f32]),
    axpy_f16: unsafe fn(&[f16], &mut [f16]),
    sum_f32: unsafe fn(&[f32]) -> f32,
    sum_f16: unsafe fn(&[f16]) -> f32,
    stencil_row: unsafe fn(*const f32, &mut [f32]),
    pull: unsafe fn(&[f32], usize) -> [f32; 3],
}

macro_rules! loops {
    ($module:ident, $features:literal, $lanes:literal, $($intrinsic:ident as $alias:ident),*) => {
        #[allow(unsafe_op_in_unsafe_fn)]
        mod $module {
            use std::arch::x86_64::{$($intrinsic as $alias),*};
            use super::*;

            pub const LOOPS: Loops = Loops { axpy_f32, axpy_f16, sum_f32, sum_f16, stencil_row, pull };

            #[target_feature(enable = $features)]
            unsafe fn total(vector: Vector) -> f32 {
                std::mem::transmute::<Vector, [f32; $lanes]>(vector).iter().sum()
            }

            #[target_feature(enable = $features)]
            unsafe fn load_f16(from: *const f16) -> Vector {
                widen(load_bits(from.cast()))
            }

            #[target_feature(enable = $features)]
            unsafe fn axpy_f32(x: &[f32], y: &mut [f32]) {
                for (x, y) in x.chunks_exact($lanes).zip(y.chunks_exact_mut($lanes)) {
                    store(y.as_mut_ptr(), fma(splat(0.125), load(x.as_ptr()), load(y.as_ptr())));
                }
            }

            #[target_feature(enable = $features)]
            unsafe fn axpy_f16(x: &[f16], y: &mut [f16]) {
                for (x, y) in x.chunks_exact($lanes).zip(y.chunks_exact_mut($lanes)) {
                    let sum = fma(splat(0.125), load_f16(x.as_ptr()), load_f16(y.as_ptr()));
                    store_bits(y.as_mut_ptr().cast(), narrow::<0>(sum));
                }
            }

            #[target_feature(enable = $features)]
            unsafe fn sum<T>(row: &[T], load: impl Fn(*const T) -> Vector) -> f32 {
                let mut sums = [splat(0.0); 4];
                for chunk in row.chunks_exact(4 * $lanes) {
                    for (k, sum) in sums.iter_mut().enumerate() {
                        *sum = add(*sum, load(chunk.as_ptr().add(k * $lanes)));
                    }
                }
                total(add(add(sums[0], sums[1]), add(sums[2], sums[3])))
            }

            #[target_feature(enable = $features)]
            unsafe fn sum_f32(row: &[f32]) -> f32 {
                sum(row, |from| load(from))
            }

            #[target_feature(enable = $features)]
            unsafe fn sum_f16(row: &[f16]) -> f32 {
                sum(row, |from| load_f16(from))
            }

            /// The last vector overlaps the one before it.
            #[target_feature(enable = $features)]
            unsafe fn stencil_row(u: *const f32, out: &mut [f32]) {
                let (side, last) = (out.len() as isize, out.len() - 1 - $lanes);
                for k in (1..last + $lanes).step_by($lanes).map(|k| k.min(last)) {
                    let at = |distance| load(u.add(k).offset(distance));
                    let around = add(add(at(-side * side), at(side * side)), at(-side));
                    let around = add(add(add(around, at(side)), at(-1)), at(1));
                    store(out.as_mut_ptr().add(k), fms(at(0), splat(6.0), around));
                }
            }

            #[target_feature(enable = $features)]
            unsafe fn pull(columns: &[f32], own: usize) -> [f32; 3] {
                let (count, mut sums) = (columns.len() / 4, [splat(0.0); 3]);
                let point = [0, 1, 2].map(|axis| splat(columns[axis * count + own]));
                for k in (0..count).step_by($lanes) {
                    let column = |number: usize| load(columns.as_ptr().add(number * count + k));
                    let (x, y, z) = (sub(column(0), point[0]), sub(column(1), point[1]), sub(column(2), point[2]));
                    let inverse = div(splat(1.0), sqrt(fma(x, x, fma(y, y, fma(z, z, splat(SOFTENING))))));
                    let scale = mul(mul(column(3), inverse), mul(inverse, inverse));
                    sums = [fma(x, scale, sums[0]), fma(y, scale, sums[1]), fma(z, scale, sums[2])];
                }
                sums.map(|sum| total(sum))
            }
        }
    };
}

loops!(
    avx2,
    "avx2,fma,f16c",
    8,
    __m256 as Vector,
    _mm256_set1_ps as splat,
    _mm256_loadu_ps as load,
    _mm256_storeu_ps as store,
    _mm256_add_ps as add,
    _mm256_sub_ps as sub,
    _mm256_mul_ps as mul,
    _mm256_div_ps as div,
    _mm256_sqrt_ps as sqrt,
    _mm256_fmadd_ps as fma,
    _mm256_fmsub_ps as fms,
    _mm256_cvtph_ps as widen,
    _mm256_cvtps_ph as narrow,
    _mm_loadu_si128 as load_bits,
    _mm_storeu_si128 as store_bits
);
loops!(
    avx512,
    "avx512f",
    16,
    __m512 as Vector,
    _mm512_set1_ps as splat,
    _mm512_loadu_ps as load,
    _mm512_storeu_ps as store,
    _mm512_add_ps as add,
    _mm512_sub_ps as sub,
    _mm512_mul_ps as mul,
    _mm512_div_ps as div,
    _mm512_sqrt_ps as sqrt,
    _mm512_fmadd_ps as fma,
    _mm512_fmsub_ps as fms,
    _mm512_cvtph_ps as widen,
    _mm512_cvtps_ph as narrow,
    _mm256_loadu_si256 as load_bits,
    _mm256_storeu_si256 as store_bits
);

struct Pass<T, F>(Vec<T>, F);

impl<T: Scalar, F: Fn(&mut [T])> Job for Pass<T, F> {
    fn run(&mut self, count: usize) -> Result<()> {
        (0..count).for_each(|_| self.1(&mut self.0));
        Ok(())
    }

    fn check(&self) -> Result<f64> {
        Ok(self.0.iter().map(|it| it.cast::<f64>().abs()).sum())
    }
}

fn pass<T: Scalar>(out: Vec<T>, run: impl Fn(&mut [T]) + 'static) -> Box<dyn Job> {
    Box::new(Pass(out, run))
}

fn inputs<T: Scalar>(len: usize) -> Vec<T> {
    (0..len).map(|i| input(i).cast()).collect()
}

fn axpy_job<T: Scalar>(len: usize, axpy: unsafe fn(&[T], &mut [T])) -> Box<dyn Job> {
    const CHUNK: usize = 1 << 15;
    let x = inputs(len);
    pass(inputs(len), move |y| {
        // SAFETY: the processor has the instructions.
        y.par_chunks_mut(CHUNK).zip(x.par_chunks(CHUNK)).for_each(|(y, x)| unsafe { axpy(x, y) })
    })
}

fn rows_job<T: Scalar>(columns: usize, sum: unsafe fn(&[T]) -> f32) -> Box<dyn Job> {
    let x = inputs((1 << 25) / columns * columns);
    pass(vec![0.0; x.len() / columns], move |sums| {
        let rows = sums.par_iter_mut().zip(x.par_chunks(columns));
        // SAFETY: as above.
        rows.for_each(|(out, row)| *out = unsafe { sum(row) });
    })
}

pub fn job(task: &str, size: usize) -> Result<Box<dyn Job>> {
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    if !has_avx2 || !size.is_multiple_of(64) {
        return Err("the CPU's peer needs AVX2, and a size that is a multiple of 64".into());
    }
    let loops = if is_x86_feature_detected!("avx512f") { avx512::LOOPS } else { avx2::LOOPS };
    Ok(match task {
        "axpy_f32" => axpy_job(size, loops.axpy_f32),
        "axpy_f16" => axpy_job(size, loops.axpy_f16),
        "rows_f32" => rows_job(size, loops.sum_f32),
        "rows_f16" => rows_job(size, loops.sum_f16),
        "nbody" => {
            let columns = inputs(4 * size);
            pass(vec![0.0; 3 * size], move |out| {
                // SAFETY: as above.
                let pull = |(own, out): (_, &mut _)| *out = unsafe { (loops.pull)(&columns, own) };
                out.as_chunks_mut::<3>().0.par_iter_mut().enumerate().for_each(pull);
            })
        }
        "stencil" => {
            let u = inputs::<f32>(size.pow(3));
            pass(vec![0.0; u.len()], move |out| {
                let is_inside = |at| (1..size - 1).contains(&at);
                let rows = out.par_chunks_mut(size).enumerate();
                rows.filter(|(row, _)| is_inside(row / size) && is_inside(row % size))
                    // SAFETY: as above, and the row has all its neighbours.
                    .for_each(|(row, out)| unsafe {
                        (loops.stencil_row)(u.as_ptr().add(row * size), out)
                    });
            })
        }
        _ => return Err(format!("the CPU's peer has no task `{task}`").into()),
    })
}
