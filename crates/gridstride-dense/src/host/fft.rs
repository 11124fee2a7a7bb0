//! Fourier transforms, by `rustfft`.

use std::any::Any;
use std::cell::RefCell;
use std::slice;
use std::sync::Arc;

use gridstride_kernels::by_dtype::Run;
use gridstride_kernels::with_dtype;
use gridstride_runtime::Result;
use gridstride_runtime::cpu::for_each_job;
use realfft::RealFftPlanner;
use rustfft::num_complex::Complex;
use rustfft::num_traits::Zero;
use rustfft::{FftDirection, FftNum, FftPlanner};

use crate::Transform;

/// The number of plans that a thread keeps.
const PLANS: usize = 16;

pub unsafe fn transform(kind: Transform, len: usize, x: Run<'_>, out: Run<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    with_dtype!(x.dtype.real(), T in [F32 f32, F64 f64] => unsafe { transform_rows::<T>(kind, len, x, out) })
}

/// The plan that `make` gave lately for this transform, or else gives now.
fn plan<P: ?Sized + 'static>(key: (Transform, usize), make: impl FnOnce() -> Arc<P>) -> Arc<P> {
    type Entry = ((Transform, usize), Box<dyn Any>);
    thread_local!(static RECENT: RefCell<Vec<Entry>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        let known =
            recent.iter().filter(|it| it.0 == key).find_map(|it| it.1.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let plan = make();
            recent.truncate(PLANS - 1);
            recent.insert(0, (key, Box::new(plan.clone())));
            plan
        })
    })
}

unsafe fn row<'a, T>(run: Run<'a>, number: usize, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(run.address(number * len) as *mut T, len) }
}

unsafe fn transform_rows<T: FftNum>(
    kind: Transform,
    len: usize,
    x: Run<'_>,
    out: Run<'_>,
) -> Result<()> {
    let (rows, half) = (if kind == Transform::ToReal { out.len } else { x.len } / len, len / 2 + 1);
    // SAFETY: the caller's promise.
    let input = |number| unsafe {
        slice::from_raw_parts(x.address(number * len) as *const Complex<T>, len)
    };
    let for_rows =
        |work: &(dyn Fn(std::ops::Range<usize>) + Sync)| for_each_job("fft", rows, 4 * len, work);
    match kind {
        Transform::Forward | Transform::Inverse => {
            let direction = if kind == Transform::Forward {
                FftDirection::Forward
            } else {
                FftDirection::Inverse
            };
            let plan = plan((kind, len), || FftPlanner::<T>::new().plan_fft(len, direction));
            for_rows(&|numbers| {
                let mut scratch = vec![Complex::zero(); plan.get_inplace_scratch_len()];
                for number in numbers {
                    // SAFETY: the caller's promise, and each number comes once.
                    let values = unsafe { row(out, number, len) };
                    values.copy_from_slice(input(number));
                    plan.process_with_scratch(values, &mut scratch);
                }
            })
        }
        Transform::FromReal => {
            let plan = plan((kind, len), || RealFftPlanner::<T>::new().plan_fft_forward(len));
            for_rows(&|numbers| {
                let (mut copy, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
                // SAFETY: as above.
                numbers.for_each(|number| unsafe {
                    copy.copy_from_slice(slice::from_raw_parts(
                        x.address(number * len) as *const T,
                        len,
                    ));
                    let done =
                        plan.process_with_scratch(&mut copy, row(out, number, half), &mut scratch);
                    done.expect("the lengths are the plan's");
                });
            })
        }
        Transform::ToReal => {
            let plan = plan((kind, len), || RealFftPlanner::<T>::new().plan_fft_inverse(len));
            for_rows(&|numbers| {
                let mut scratch = plan.make_scratch_vec();
                // SAFETY: as above.
                numbers.for_each(|number| unsafe {
                    let done = plan.process_with_scratch(
                        row(x, number, half),
                        row(out, number, len),
                        &mut scratch,
                    );
                    done.expect("the lengths are the plan's, and the parts that must be zero are");
                });
            })
        }
    }
}
