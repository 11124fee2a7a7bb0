//! Fourier transforms, by cuFFT.

use std::ffi::{c_int, c_void};
use std::ptr;

use gridstride_kernels::DType;
use gridstride_kernels::by_dtype::Run;
use gridstride_runtime::libraries::{self, Handle, Library};
use gridstride_runtime::{Memory, Result, Stream};

use crate::Transform;

static CUFFT: Library = Library::new("cuFFT", [11, 12], &["nvJitLink"]);

/// The number of plans that a stream keeps.
const PLANS: usize = 32;

#[derive(PartialEq)]
struct Problem {
    /// The `cufftType`.
    kind: c_int,
    sizes: Vec<i64>,
    count: i64,
}

struct Plan {
    handle: c_int,
    work_bytes: usize,
}

/// The plans that were used last come first.
struct Plans {
    stream: usize,
    recent: Vec<(Problem, Plan)>,
}

impl Handle for Plans {
    fn new(stream: *mut c_void) -> Result<Self> {
        Ok(Self { stream: stream as usize, recent: Vec::new() })
    }
}

impl Plans {
    fn get(&mut self, problem: Problem) -> Result<&Plan> {
        let plan = match self.recent.iter().position(|it| it.0 == problem) {
            Some(position) => self.recent.remove(position).1,
            None => Plan::new(&problem, self.stream)?,
        };
        self.recent.truncate(PLANS - 1);
        Ok(&self.recent.insert_mut(0, (problem, plan)).1)
    }
}

impl Plan {
    /// Its work area comes from our pool for each call, so a plan that is kept takes little memory.
    fn new(Problem { kind, sizes, count }: &Problem, stream: usize) -> Result<Self> {
        let (mut handle, dense) = (0, ptr::null::<i64>());
        // SAFETY: the arguments have the types of cufft.h.
        unsafe {
            call!(CUFFT.cufftCreate(&raw mut handle))?;
            let mut plan = Self { handle, work_bytes: 0 };
            call!(CUFFT.cufftSetAutoAllocation(handle, 0 as c_int))?;
            call!(CUFFT.cufftMakePlanMany64(
                handle,
                sizes.len() as c_int,
                sizes.as_ptr(),
                dense,
                1_i64,
                0_i64,
                dense,
                1_i64,
                0_i64,
                *kind,
                *count,
                &raw mut plan.work_bytes,
            ))?;
            call!(CUFFT.cufftSetStream(handle, stream)).map(|()| plan)
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan is ours.
        _ = unsafe { call!(CUFFT.cufftDestroy(self.handle)) };
    }
}

pub unsafe fn transform(
    stream: &Stream,
    kind: Transform,
    sizes: &[usize],
    x: Run<'_>,
    out: Run<'_>,
) -> Result<()> {
    const DOUBLE: c_int = 0x40;
    CUFFT.load(stream)?;
    let (single, direction, signal): (c_int, c_int, _) = match kind {
        Transform::Forward => (0x29, -1, x),
        Transform::Inverse => (0x29, 1, x),
        Transform::FromReal => (0x2a, -1, x),
        Transform::ToReal => (0x2c, 1, out),
    };
    let problem = Problem {
        kind: if x.dtype.real() == DType::F64 { single | DOUBLE } else { single },
        sizes: sizes.iter().map(|size| *size as i64).collect(),
        count: (signal.len / sizes.iter().product::<usize>()) as i64,
    };
    let uses = [(x.memory, kind == Transform::ToReal), (out.memory, true)];
    libraries::call(stream, "fft", &uses, |plans: &mut Plans| {
        let plan = plans.get(problem)?;
        let work = Memory::uninit(stream, plan.work_bytes.max(1) as u128)?;
        // SAFETY: the caller's promise, and the arguments have the types of cufftXt.h.
        unsafe {
            call!(CUFFT.cufftSetWorkArea(plan.handle, work.address()))?;
            call!(CUFFT.cufftXtExec(plan.handle, x.address(0), out.address(0), direction))
        }
    })
}
