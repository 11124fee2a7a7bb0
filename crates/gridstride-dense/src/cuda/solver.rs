//! Factorisations, by cuSOLVER.

use std::ffi::{c_int, c_void};

use gridstride_kernels::by_dtype::Run;
use gridstride_kernels::{DType, with_dtype};
use gridstride_lang::param::Storage;
use gridstride_lang::{Complex, Element, Float};
use gridstride_macros::kernel;
use gridstride_runtime::libraries::{self, Handle, Library};
use gridstride_runtime::{Buffer, Error, Memory, Result, Stream};

use super::blas::{Blas, CUBLAS};
use super::data_type;
use crate::{Outcome, Stack, Task};

static CUSOLVER: Library =
    Library::new("cuSOLVER", [11, 12], &["nvJitLink", "cublasLt", "cublas", "cusparse"]);

const LOWER: c_int = 0;
const NOT_TRANSPOSED: c_int = 0;
/// Several matrices with up to this many rows are factorised in one call, where there is one.
const SMALL: usize = 128;

struct Solver {
    handle: usize,
    params: usize,
}

impl Handle for Solver {
    fn new(stream: *mut c_void) -> Result<Self> {
        let mut solver = Self { handle: 0, params: 0 };
        // SAFETY: the arguments have the types of cusolverDn.h.
        unsafe {
            call!(CUSOLVER.cusolverDnCreate(&raw mut solver.handle))?;
            call!(CUSOLVER.cusolverDnCreateParams(&raw mut solver.params))?;
            call!(CUSOLVER.cusolverDnSetStream(solver.handle, stream)).map(|()| solver)
        }
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        // SAFETY: these are ours, or null.
        unsafe {
            _ = (self.params != 0).then(|| call!(CUSOLVER.cusolverDnDestroyParams(self.params)));
            _ = (self.handle != 0).then(|| call!(CUSOLVER.cusolverDnDestroy(self.handle)));
        }
    }
}

/// The work on one stack.
struct Job<'a> {
    stream: &'a Stream,
    a: Stack<'a>,
    /// A status for each matrix, and one more that nobody reads.
    statuses: Buffer<c_int>,
    /// The host's workspace, which lasts until the work is done.
    workspace: Vec<u8>,
}

fn address<T: Element>(buffer: &Buffer<T>, index: usize) -> u64 {
    buffer.region().address + (index * size_of::<T>()) as u64
}

/// The letter that LAPACK puts before a function's name.
fn letter(dtype: DType) -> char {
    match dtype {
        DType::F32 => 'S',
        DType::F64 => 'D',
        DType::C64 => 'C',
        _ => 'Z',
    }
}

pub unsafe fn factorise(stream: &Stream, a: Stack<'_>, task: Task<'_>) -> Result<Vec<Outcome>> {
    CUSOLVER.load(stream)?;
    if c_int::try_from(a.count().max(a.rows).max(a.columns)).is_err() {
        return Err(Error::InvalidArgument("cuSOLVER takes sizes up to 2^31 - 1".to_owned()));
    }
    let mut job =
        Job { stream, a, statuses: Buffer::zeros(stream, a.count() + 1)?, workspace: Vec::new() };
    let are_small = a.count() > 1 && a.rows <= SMALL;
    // SAFETY: the caller's promise. The stacks are the routine's own, so they were made on this stream.
    let pivots = unsafe {
        match task {
            Task::Cholesky if are_small => job.cholesky_together().map(|()| Vec::new())?,
            Task::Lu | Task::Solve(_) if are_small => job.lu_together(task)?,
            _ => job.each(task)?,
        }
    };
    let mut outcomes = Vec::from_iter(
        job.statuses
            .to_vec()?
            .iter()
            .take(a.count())
            .map(|status| Outcome { has_failed: *status != 0, is_odd: false }),
    );
    for (outcome, pivots) in outcomes.iter_mut().zip(pivots.chunks(a.rows)) {
        outcome.is_odd =
            pivots.iter().zip(1..).filter(|(pivot, row)| *pivot != row).count() % 2 == 1;
    }
    Ok(outcomes)
}

impl Job<'_> {
    fn addresses(&self, stack: Stack<'_>) -> Result<Buffer<u64>> {
        Buffer::from_slice(
            self.stream,
            &Vec::from_iter((0..stack.count()).map(|it| stack.address(it))),
        )
    }

    unsafe fn cholesky_together(&self) -> Result<()> {
        let (matrices, n) = (self.addresses(self.a)?, self.a.rows as c_int);
        let symbol = format!("cusolverDn{}potrfBatched", letter(self.a.run.dtype));
        // SAFETY: the caller's promise, and the arguments have the types of cusolverDn.h.
        libraries::call(self.stream, "cholesky", &[], |solver: &mut Solver| unsafe {
            call!(CUSOLVER["potrfBatched", &symbol](
                solver.handle, LOWER, n, address(&matrices, 0), n, address(&self.statuses, 0), matrices.len() as c_int,
            ))
        })
    }

    /// Returns the pivots, if the task is [`Task::Lu`].
    unsafe fn lu_together(&self, task: Task<'_>) -> Result<Vec<i64>> {
        CUBLAS.load(self.stream)?;
        let (matrices, n, count) =
            (self.addresses(self.a)?, self.a.rows as c_int, self.a.count() as c_int);
        let pivots = Buffer::<c_int>::zeros(self.stream, self.a.count() * self.a.rows)?;
        let sides = if let Task::Solve(sides) = task {
            Some((self.addresses(sides)?, sides.columns))
        } else {
            None
        };
        let symbol = |name| format!("cublas{}{name}", letter(self.a.run.dtype));
        let (a, mut status) = (address(&matrices, 0), 0 as c_int);
        // SAFETY: the caller's promise, and the arguments have the types of cublas_api.h.
        libraries::call(self.stream, "lu", &[], |blas: &mut Blas| unsafe {
            let (pivots, statuses) = (address(&pivots, 0), address(&self.statuses, 0));
            call!(CUBLAS["getrfBatched", &symbol("getrfBatched")](blas.0, n, a, n, pivots, statuses, count))?;
            let Some((sides, columns)) = &sides else { return Ok(()) };
            call!(CUBLAS["getrsBatched", &symbol("getrsBatched")](
                blas.0, NOT_TRANSPOSED, n, *columns as c_int, a, n, pivots, address(sides, 0), n, &raw mut status, count,
            ))
        })?;
        Ok(if sides.is_some() {
            Vec::new()
        } else {
            pivots.to_vec()?.into_iter().map(i64::from).collect()
        })
    }

    /// Returns the pivots, if the task is [`Task::Lu`].
    unsafe fn each(&mut self, task: Task<'_>) -> Result<Vec<i64>> {
        let (stream, a) = (self.stream, self.a);
        let pivots = Buffer::<i64>::zeros(stream, a.count() * a.rows)?;
        let real_vectors = match task {
            Task::Eig { vectors: Some(_), .. } if !a.run.dtype.is_complex() => {
                Some(Memory::uninit(stream, (a.run.len * a.run.dtype.size()) as u128)?)
            }
            _ => None,
        };
        let packed = real_vectors
            .as_ref()
            .map(|memory| Stack { run: Run { memory, first: 0, ..a.run }, ..a });
        let solved = match task {
            Task::Eig { values, vectors } => Task::Eig { values, vectors: packed.or(vectors) },
            other => other,
        };
        // SAFETY: the caller's promise.
        unsafe {
            libraries::call(stream, "factorise", &[], |solver: &mut Solver| {
                (0..a.count())
                    .try_for_each(|it| self.one(solver, solved, it, address(&pivots, it * a.rows)))
            })?;
            if let (Task::Eig { values, vectors: Some(vectors) }, Some(packed)) = (task, packed) {
                with_dtype!(a.run.dtype, T in [F32 f32, F64 f64] => {
                    let (values, packed) = (values.run.read()?, packed.run.read()?);
                    unpack::launch::<T>(stream, a.run.len, (a.rows, &values, &packed, &mut vectors.run.write()?))?;
                });
            }
        }
        if let Task::Lu = task { pivots.to_vec() } else { Ok(Vec::new()) }
    }

    unsafe fn one(
        &mut self,
        solver: &Solver,
        task: Task<'_>,
        number: usize,
        pivots: u64,
    ) -> Result<()> {
        let (&Solver { handle, params }, dtype) = (solver, self.a.run.dtype);
        let (a, m, n) = (self.a.address(number), self.a.rows as i64, self.a.columns as i64);
        let (ty, real) = (data_type(dtype), data_type(dtype.real()));
        let (status, unread) =
            (address(&self.statuses, number), address(&self.statuses, self.a.count()));

        /// Calls a function after its namesake that asks for the sizes of the workspaces.
        macro_rules! with_workspaces {
            ($function:ident($($arg:expr),* $(,)?)) => {{
                let (mut on_gpu, mut on_host) = (0_usize, 0_usize);
                let sizer = concat!(stringify!($function), "_bufferSize");
                call!(CUSOLVER[sizer, sizer](handle, params, $($arg,)* ty, &raw mut on_gpu, &raw mut on_host))?;
                let work = Memory::uninit(self.stream, on_gpu.max(1) as u128)?;
                self.workspace.resize(on_host, 0);
                let host = self.workspace.as_mut_ptr();
                call!(CUSOLVER.$function(handle, params, $($arg,)* ty, work.address(), on_gpu, host, on_host, status))
            }};
        }
        // SAFETY: the caller's promise, and the arguments have the types of cusolverDn.h.
        unsafe {
            match task {
                Task::Cholesky => with_workspaces!(cusolverDnXpotrf(LOWER, n, ty, a, m)),
                Task::Lu | Task::Solve(_) => {
                    // Only the second call takes the pivots.
                    let (mut on_gpu, mut on_host) = (0_usize, 0_usize);
                    call!(CUSOLVER.cusolverDnXgetrf_bufferSize(
                        handle,
                        params,
                        m,
                        n,
                        ty,
                        a,
                        m,
                        ty,
                        &raw mut on_gpu,
                        &raw mut on_host
                    ))?;
                    let work = Memory::uninit(self.stream, on_gpu.max(1) as u128)?;
                    self.workspace.resize(on_host, 0);
                    call!(CUSOLVER.cusolverDnXgetrf(
                        handle,
                        params,
                        m,
                        n,
                        ty,
                        a,
                        m,
                        pivots,
                        ty,
                        work.address(),
                        on_gpu,
                        self.workspace.as_mut_ptr(),
                        on_host,
                        status,
                    ))?;
                    let Task::Solve(b) = task else { return Ok(()) };
                    call!(CUSOLVER.cusolverDnXgetrs(
                        handle,
                        params,
                        NOT_TRANSPOSED,
                        n,
                        b.columns as i64,
                        ty,
                        a,
                        m,
                        pivots,
                        ty,
                        b.address(number),
                        m,
                        unread,
                    ))
                }
                Task::Qr(q) => {
                    let k = m.min(n);
                    let factors = Memory::uninit(self.stream, k as u128 * dtype.size() as u128)?;
                    with_workspaces!(cusolverDnXgeqrf(m, n, ty, a, m, ty, factors.address()))?;
                    libraries::copy(
                        self.stream,
                        a,
                        q.address(number),
                        (m * k) as usize * dtype.size(),
                    )?;
                    let name = if dtype.is_complex() { "ungqr" } else { "orgqr" };
                    let symbol = format!("cusolverDn{}{name}", letter(dtype));
                    let (m, n, k, q, mut len) =
                        (m as c_int, q.columns as c_int, k as c_int, q.address(number), 0 as c_int);
                    call!(CUSOLVER[name, &format!("{symbol}_bufferSize")](handle, m, n, k, q, m, factors.address(), &raw mut len))?;
                    let work =
                        Memory::uninit(self.stream, len.max(1) as u128 * dtype.size() as u128)?;
                    call!(CUSOLVER[name, &symbol](handle, m, n, k, q, m, factors.address(), work.address(), len, unread))
                }
                Task::Svd { values, vectors } => {
                    let [u, vh] = vectors.map_or([0; 2], |both| both.map(|it| it.address(number)));
                    let job = vectors
                        .map_or(b'N', |[u, _]| if u.columns == u.rows { b'A' } else { b'S' })
                        as i8;
                    with_workspaces!(cusolverDnXgesvd(
                        job,
                        job,
                        m,
                        n,
                        ty,
                        a,
                        m,
                        real,
                        values.address(number),
                        ty,
                        u,
                        m,
                        ty,
                        vh,
                        n
                    ))
                }
                Task::Eigh { values, has_vectors } => {
                    with_workspaces!(cusolverDnXsyevd(
                        c_int::from(has_vectors),
                        LOWER,
                        n,
                        ty,
                        a,
                        m,
                        real,
                        values.address(number)
                    ))
                }
                Task::Eig { values, vectors } => with_workspaces!(cusolverDnXgeev(
                    0 as c_int,
                    c_int::from(vectors.is_some()),
                    n,
                    ty,
                    a,
                    m,
                    data_type(values.run.dtype),
                    values.address(number),
                    ty,
                    0_u64,
                    m,
                    ty,
                    vectors.map_or(0, |it| it.address(number)),
                    m,
                )),
            }
        }
    }
}

/// Of a real matrix's conjugate pair of vectors, LAPACK keeps the two parts of the first.
#[kernel]
fn unpack<T: Float>(
    i: usize,
    rows: usize,
    values: &[Complex<T>],
    packed: &[T],
    out: &mut Complex<T>,
) {
    let side = values[i / rows].im;
    *out = if side > T::ZERO {
        Complex::new(packed[i], packed[i + rows])
    } else if side < T::ZERO {
        Complex::new(packed[i - rows], -packed[i])
    } else {
        Complex::new(packed[i], T::ZERO)
    };
}
