//! The host's services, as the library's copy of the runtime asks for them.

use std::ffi::c_void;
use std::ops::Range;

use gridstride_runtime::Geometry;
use gridstride_runtime::guest::{Export, Host};

use super::export::leaked;
use crate::{Error, Result, sys};

/// The host of a call that this thread is in.
pub struct Services<'a>(pub &'a sys::Call);

/// The host keeps the real error, and gives that to its caller.
pub fn succeeded(status: sys::Status) -> Result<()> {
    match status {
        sys::OK => Ok(()),
        _ => Err(Error::Operator("the host has failed a request".to_owned())),
    }
}

fn described(kernel: &'static Export) -> &'static sys::Kernel {
    let describe = || {
        let checks = Vec::from_iter(kernel.checks.iter().map(|it| leaked(it))).leak();
        Box::new(sys::Kernel {
            size: size_of::<sys::Kernel>(),
            name: leaked(&kernel.symbol),
            source: leaked(&kernel.text),
            flags: if kernel.fast_math { sys::FAST_MATH } else { 0 },
            checks: checks.as_ptr(),
            check_count: checks.len(),
        }) as _
    };
    kernel.cache.get_or_init(describe).downcast_ref().expect("only this fills the cache")
}

/// Calls a service.
macro_rules! ask {
    ($own:ident.$service:ident($($argument:expr),*)) => {
        // SAFETY: this thread is in the call, and the arguments are as the trait's caller promises.
        succeeded(unsafe { ((*$own.0.host).$service)($own.0, $($argument),*) })
    };
}

impl Host for Services<'_> {
    fn scratch(&self, bytes: usize, is_zero: bool) -> Result<u64> {
        let mut address = 0;
        ask!(self.scratch(bytes, is_zero.into(), &mut address)).map(|()| address)
    }

    fn release(&self, address: u64) {
        _ = ask!(self.release(address));
    }

    unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Result<()> {
        ask!(self.upload(to, from, bytes))
    }

    unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        ask!(self.download(to, from, bytes))
    }

    fn for_each(
        &self,
        jobs: usize,
        weight: usize,
        mut work: &(dyn Fn(Range<usize>) + Sync),
    ) -> Result<()> {
        unsafe extern "C" fn body(work: *mut c_void, begin: usize, end: usize) {
            // SAFETY: it is the reference below, which outlasts the service.
            unsafe { (*work.cast::<&(dyn Fn(Range<usize>) + Sync)>())(begin..end) }
        }
        ask!(self.parallel_for(jobs, weight, body, (&raw mut work).cast()))
    }

    fn compile(&self, kernel: &'static Export) -> Result<()> {
        ask!(self.compile(described(kernel)))
    }

    unsafe fn launch(
        &self,
        kernel: &'static Export,
        Geometry { blocks, threads, scratch_bytes, .. }: Geometry,
        words: &[u64],
    ) -> Result<()> {
        let kernel = described(kernel);
        ask!(self.launch(kernel, blocks, threads, scratch_bytes, words.as_ptr(), words.len()))
    }
}
