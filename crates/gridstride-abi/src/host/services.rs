//! What a host does for an operator: the functions of `gs_host`.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::PoisonError;

use gridstride_runtime::{Geometry, Loan, Source, cpu};
use smallvec::SmallVec;

use super::call::{Allocate, Outline, Outlines};
use super::describe::{self, Entry};
use super::{MOST, shape_text};
use crate::error::{Error, Result};
use crate::signature::Argument;
use crate::sys::{self, Status};
use crate::{ensure, value};

/// A GPU takes 4 KiB of arguments, two of which may be ours.
const MOST_ARGUMENTS: usize = 500;

pub static SERVICES: sys::Host = sys::Host {
    size: size_of::<sys::Host>(),
    abi_version: sys::ABI_VERSION,
    fail,
    declare_output,
    allocate_output,
    scratch,
    release,
    upload,
    download,
    parallel_for,
    compile,
    launch,
};

/// What a call's `context` points to.
pub struct Frame<'a> {
    pub entry: &'static Entry,
    pub stage: Stage<'a>,
    pub failure: RefCell<Option<Error>>,
}

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Infer(&'a RefCell<(u64, Outlines)>),
    Run(&'a Loan<'a>, Allocate<'a>),
}

impl Frame<'_> {
    fn loan(&self) -> Result<&Loan<'_>> {
        match self.stage {
            Stage::Run(loan, _) => Ok(loan),
            Stage::Infer(_) => {
                Err(Error::Failed("its `infer` can only declare or fail".to_owned()))
            }
        }
    }

    fn output(&self, position: usize) -> Result<&Argument> {
        let output = self.entry.signature.outputs.get(position);
        output.ok_or_else(|| Error::Failed(format!("it has no output {position}")))
    }

    /// # Safety
    ///
    /// It is a kernel's description, as the ABI wants it.
    unsafe fn source(&self, kernel: *const sys::Kernel) -> Result<&'static Source> {
        let (kernels, key) = (&self.entry.kernels, kernel.addr());
        if let Some(known) = kernels.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(known);
        }
        // SAFETY: the caller's promise.
        let source = unsafe {
            let (raw, _) = describe::sized(kernel, "a kernel").map_err(Error::Failed)?;
            let name = describe::name(raw.name).map_err(Error::Failed)?;
            let text = value::text(raw.source);
            ensure!(
                text.contains(name),
                Failed,
                "the source of its kernel `{name}` lacks that name"
            );
            ensure!(
                raw.flags & !sys::FAST_MATH == 0,
                Failed,
                "its kernel `{name}` has an unknown flag"
            );
            let operator = self.entry.signature.name;
            let error =
                |it: &_| crate::Error::Operator(format!("{operator}: {}", value::text(*it)));
            let checks = sys::items(raw.checks, raw.check_count).iter().map(error).collect();
            Source::new(name, with_header(&text), raw.flags & sys::FAST_MATH != 0, checks)
        };
        let mut kernels = kernels.write().unwrap_or_else(PoisonError::into_inner);
        Ok(kernels.entry(key).or_insert_with(|| Box::leak(Box::new(source))))
    }
}

/// The source with our header in place of its `#include`, so that the cache's key covers that too.
fn with_header(source: &str) -> String {
    let expanded = |(index, line): (usize, &str)| {
        let included = line.trim_start().strip_prefix("#include").map(str::trim_start);
        match included
            .is_some_and(|it| it.get(1..).is_some_and(|it| it.starts_with("gridstride.h")))
        {
            true => format!("{}#line {}\n", sys::HEADER, index + 2),
            false => format!("{line}\n"),
        }
    };
    source.lines().enumerate().map(expanded).collect()
}

/// Runs a service, and keeps its failure for the caller of the operator.
///
/// # Safety
///
/// `call` is one that this thread is in.
unsafe fn serve(call: *const sys::Call, work: impl FnOnce(&Frame<'_>) -> Result<()>) -> Status {
    // SAFETY: the caller's promise.
    let frame = unsafe { &*(*call).context.cast::<Frame<'_>>() };
    let error = match panic::catch_unwind(AssertUnwindSafe(|| work(frame))) {
        Ok(Ok(())) => return sys::OK,
        Ok(Err(error)) => error,
        Err(_) => Error::Failed("the host has panicked".to_owned()),
    };
    let status = error.status();
    frame.failure.borrow_mut().get_or_insert(error);
    status
}

/// Defines functions for C, whose bodies have the frame and are `unsafe`.
macro_rules! services {
    ($(fn $name:ident($call:ident, $frame:pat_param $(, $param:ident: $ty:ty)*) $body:block)*) => {$(
        unsafe extern "C" fn $name($call: *const sys::Call, $($param: $ty),*) -> Status {
            // SAFETY: the library keeps to the ABI, which says what each pointer leads to.
            unsafe { serve($call, |$frame| $body) }
        }
    )*};
}

services! {
    fn fail(call, _, status: Status, message: *const c_char) {
        Err(Error::from_status(status, value::text(message)))
    }

    fn declare_output(call, frame, position: usize, dtype: u32, ndim: i32, shape: *const usize) {
        let (output, ndim) = (frame.output(position)?, ndim as usize);
        let Stage::Infer(declared) = frame.stage else {
            return Err(Error::Failed("only its `infer` can declare an output".to_owned()));
        };
        let name = output.name;
        let Some(dtype) = sys::only_dtype(dtype) else {
            return Err(Error::Failed(format!("it declares `{name}` with {dtype}, which is no dtype")));
        };
        ensure!(ndim <= MOST, Shape, "`{name}` cannot have {} axes", ndim.cast_signed());
        let shape = sys::items(shape, ndim);
        let is_extent = |it: &usize| {
            isize::try_from(*it).is_ok() || *it == sys::UNKNOWN && output.is_sized_at_run_time()
        };
        let is_shape = shape.len() == ndim && shape.iter().all(is_extent);
        ensure!(is_shape, Shape, "`{name}` cannot have shape {}", shape_text(shape));
        let (is_declared, outlines) = &mut *declared.borrow_mut();
        *is_declared |= 1 << position;
        outlines[position] = Outline { dtype, shape: SmallVec::from_slice(shape) };
        Ok(())
    }

    fn allocate_output(call, frame, position: usize, shape: *const usize, data: *mut u64) {
        let (output, _) = (frame.output(position)?, frame.loan()?);
        let (name, Stage::Run(_, allocate)) = (output.name, frame.stage) else { unreachable!() };
        ensure!(output.is_sized_at_run_time(), Failed, "`{name}` is not sized at run time");
        let declared = &**(*call).tensors[1].add(position);
        let [declared, shape] = [declared.shape, shape].map(|it| sys::items(it, declared.ndim as usize));
        let fits = |(declared, given): (&usize, &usize)| {
            isize::try_from(*given).is_ok() && [*given, sys::UNKNOWN].contains(declared)
        };
        ensure!(
            shape.len() == declared.len() && declared.iter().zip(shape).all(fits),
            Failed,
            "it declares `{name}` with shape {}, but allocates {}",
            shape_text(declared),
            shape_text(shape)
        );
        *data = allocate(position, shape)?;
        Ok(())
    }

    fn scratch(call, frame, bytes: usize, is_zero: i32, data: *mut u64) {
        *data = frame.loan()?.scratch(bytes, is_zero != 0)?;
        Ok(())
    }

    fn release(call, frame, data: u64) {
        ensure!(frame.loan()?.release(data), Failed, "it releases what is not its scratch");
        Ok(())
    }

    fn upload(call, frame, to: u64, from: *const u8, bytes: usize) {
        Ok(frame.loan()?.upload(from, to, bytes)?)
    }

    fn download(call, frame, to: *mut u8, from: u64, bytes: usize) {
        Ok(frame.loan()?.download(from, to, bytes)?)
    }

    fn parallel_for(call, frame, count: usize, weight: usize, body: sys::Body, context: *mut c_void) {
        let (name, context) = (frame.entry.signature.name, context.expose_provenance());
        Ok(cpu::for_each_job(name, count, weight, &|range| {
            if !range.is_empty() {
                body(std::ptr::with_exposed_provenance_mut(context), range.start, range.end);
            }
        })?)
    }

    fn compile(call, frame, kernel: *const sys::Kernel) {
        Ok(frame.loan()?.compile(frame.source(kernel)?)?)
    }

    fn launch(
        call, frame, kernel: *const sys::Kernel, blocks: usize, threads: usize, scratch_bytes: usize,
        words: *const u64, count: usize
    ) {
        ensure!(count <= MOST_ARGUMENTS, Failed, "a kernel takes {MOST_ARGUMENTS} arguments at most");
        let geometry = Geometry { blocks, threads, scratch_bytes, is_cooperative: false };
        Ok(frame.loan()?.launch(frame.source(kernel)?, geometry, sys::items(words, count))?)
    }
}
