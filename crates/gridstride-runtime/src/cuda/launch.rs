//! Queues kernels, alone or as a graph.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;
use smallvec::SmallVec;

use super::driver::{call, query};
use super::{Code, Gpu, Stream};
use crate::Result;
use crate::launch::Geometry;

/// One piece of work for a GPU.
pub enum Command<'a> {
    /// The words are arguments for the code's parameters.
    Launch(&'static Code, Geometry, &'a [u64]),
    Zero {
        address: u64,
        bytes: usize,
    },
    /// Only in a graph.
    Lent(&'a Lent),
}

/// A library's code. For a GPU it gets a `CUstream`, on which it queues its work.
pub type Lent = dyn Fn(Option<usize>) -> Result<()> + Send + Sync;

impl Stream {
    /// # Safety
    ///
    /// The command's words suit its code, and this stream may use its memory.
    pub unsafe fn submit(&self, command: &Command<'_>) -> Result<()> {
        let _entered = self.gpu().enter()?;
        let _queueing = self.guard_for(command);
        // SAFETY: the caller's promise.
        let queue = || unsafe { self.queue_on(self.handle, command) };
        match *command {
            Command::Launch(code, geometry, _) => {
                // Compiling is not part of the time.
                code.function(self.gpu())?;
                self.timed("kernel", code.name, || geometry.details(), queue)?;
                self.expect(code.fault_tag.is_some(), code.line_tag.is_some());
                Ok(())
            }
            Command::Zero { bytes, .. } => {
                self.timed("copy", "zero", || crate::profile::size(bytes), queue)
            }
            Command::Lent(_) => queue(),
        }
    }

    /// Lets a library's `work` queue what it likes, with the GPU's context current.
    pub fn lend(&self, name: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _entered = self.gpu().enter()?;
        self.timed("operator", name, String::new, work)
    }

    /// A kernel with a grid barrier is two commands, and one that prints must not come between
    /// reading the log and emptying it.
    fn guard_for(&self, command: &Command<'_>) -> Option<impl Sized> {
        let Command::Launch(code, ..) = command else { return None };
        (code.has_grid_barrier || code.line_tag.is_some()).then(|| self.hold())
    }

    /// Queues `command` on `handle`, with this stream's fault cell and log.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and the GPU's context is current.
    pub unsafe fn queue_on(&self, handle: sys::CUstream, command: &Command<'_>) -> Result<()> {
        let (code, geometry, words) = match *command {
            Command::Launch(code, geometry, words) => (code, geometry, words),
            Command::Zero { address, bytes } => {
                // SAFETY: the caller's promise.
                return unsafe { call!(cuMemsetD8Async(address, 0, bytes, handle)) };
            }
            Command::Lent(work) => return work(Some(handle as usize)),
        };
        let function = code.function(self.gpu())?;
        let mut extras = SmallVec::<[u64; 5]>::new();
        if let Some(tag) = code.fault_tag {
            extras.extend([self.fault_cell.address, tag]);
        }
        if code.has_grid_barrier {
            extras.push(self.fault_cell.arrivals());
            // SAFETY: the counter is one word, which only this stream's kernels use.
            unsafe {
                call!(cuMemsetD8Async(self.fault_cell.arrivals(), 0, size_of::<u64>(), handle))?
            };
        }
        if let Some(tag) = code.line_tag {
            extras.extend([self.log()?, tag]);
        }
        // The driver reads as many bytes as each parameter has, and they come first in a word.
        const { assert!(cfg!(target_endian = "little")) };
        let pointers =
            words.iter().chain(&extras).map(|word| ptr::from_ref(word).cast_mut().cast());
        let mut params: SmallVec<[*mut c_void; 64]> = pointers.collect();
        let [blocks, threads, bytes] =
            [geometry.blocks, geometry.threads, geometry.scratch_bytes].map(|it| it as u32);
        let (params, none) = (params.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise.
        unsafe {
            if geometry.is_cooperative {
                call!(cuLaunchCooperativeKernel(
                    function, blocks, 1, 1, threads, 1, 1, bytes, handle, params
                ))
            } else {
                call!(cuLaunchKernel(
                    function, blocks, 1, 1, threads, 1, 1, bytes, handle, params, none
                ))
            }
        }
    }

    /// Turns `commands` into one graph for [`replay`](Self::replay) on this stream.
    ///
    /// # Safety
    ///
    /// The commands' words suit their code.
    pub unsafe fn instantiate(&self, commands: &[Command<'_>]) -> Result<Graph> {
        let _entered = self.gpu().enter()?;
        let (mut can_fault, mut prints) = (false, false);
        // Loading and allocating are not allowed during a capture.
        for command in commands {
            if let Command::Launch(code, ..) = command {
                code.function(self.gpu())?;
                code.line_tag.map(|_| self.log()).transpose()?;
                can_fault |= code.fault_tag.is_some();
                prints |= code.line_tag.is_some();
            }
        }
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // A library asks for both as it goes, and they touch nothing that is being captured.
        let mode = match commands.iter().any(|it| matches!(it, Command::Lent(_))) {
            true => {
                can_fault = true;
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
            }
            false => sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        };
        // SAFETY: the caller's promise. A stream of its own keeps other threads' work out.
        let handle = unsafe {
            let capturing = query!(cuStreamCreate(flags))?;
            let graph = call!(cuStreamBeginCapture_v2(capturing, mode)).and_then(|()| {
                let queued = commands.iter().try_for_each(|it| self.queue_on(capturing, it));
                let mut graph = ptr::null_mut();
                let ended = queued.and(call!(cuStreamEndCapture(capturing, &mut graph)));
                let handle = ended.and_then(|()| query!(cuGraphInstantiateWithFlags(graph, 0)));
                _ = call!(cuGraphDestroy(graph));
                handle
            });
            _ = call!(cuStreamDestroy_v2(capturing));
            graph?
        };
        Ok(Graph { gpu: self.gpu(), handle, can_fault, prints })
    }

    /// # Safety
    ///
    /// This stream made `graph`, and may use its memory.
    pub unsafe fn replay(&self, graph: &mut Graph) -> Result<()> {
        let (_entered, _queueing) = (self.gpu().enter()?, self.hold());
        // SAFETY: the caller's promise.
        let queue = || unsafe { call!(cuGraphLaunch(graph.handle, self.handle)) };
        self.timed("kernel", "graph", String::new, queue)?;
        self.expect(graph.can_fault, graph.prints);
        Ok(())
    }
}

/// An instantiated CUDA graph.
pub struct Graph {
    gpu: &'static Gpu,
    handle: sys::CUgraphExec,
    can_fault: bool,
    prints: bool,
}

// SAFETY: the driver's handles may be used from any thread, and this one only through `&mut`.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        // SAFETY: the handle is ours. The driver frees it after its last launch has ended.
        _ = unsafe { call!(cuGraphExecDestroy(self.handle)) };
    }
}
