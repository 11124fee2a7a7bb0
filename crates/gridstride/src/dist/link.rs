//! The way from one device to those of the other ranks, and the transfers that are on it.

use std::mem::ManuallyDrop;
use std::{ptr, thread};

use gridstride_runtime::Memory;

use super::{Communicator, Group, Pattern, Request, Transfer, Word};
use crate::array::{Array, Result, Shape, ensure};
use crate::{DType, Stream};

/// MPI counts in a C `int`.
const MOST_WORDS: usize = i32::MAX as usize;

/// A transfer that is under way, with the owner of its memory. Unless the transfer is seen to end,
/// that is never dropped.
pub struct Pending<'a, K> {
    request: Option<Request<'a>>,
    kept: ManuallyDrop<K>,
    /// Whether it ends by the order of a GPU's queues, so that asking would hold back that GPU.
    is_queued: bool,
}

impl<'a, K> Pending<'a, K> {
    /// # Safety
    ///
    /// The transfer's memory fits its pattern, belongs to `kept` alone, and does not move with it.
    pub unsafe fn start(
        engine: &'a dyn Communicator,
        transfer: &Transfer<'_>,
        kept: K,
    ) -> crate::Result<Self> {
        let (kept, is_queued) = (ManuallyDrop::new(kept), transfer.stream.is_some());
        // SAFETY: the caller's promise, and `kept` comes back only when the request is done.
        Ok(Self { request: Some(unsafe { engine.start(transfer)? }), kept, is_queued })
    }

    fn is_done(&mut self) -> crate::Result<bool> {
        if self.request.as_mut().map(|request| request()).transpose()? == Some(true) {
            self.request = None;
        }
        Ok(self.request.is_none())
    }

    /// Most MPIs move data only while they are called.
    pub fn nudge(&mut self) -> crate::Result<()> {
        if self.is_queued { Ok(()) } else { self.is_done().map(drop) }
    }

    pub fn wait(mut self) -> crate::Result<K> {
        while !self.is_done()? {
            // The rank that is waited for may need this core.
            thread::yield_now();
        }
        Ok(ManuallyDrop::into_inner(self.kept))
    }
}

/// An array that both the device's kernels and the engine reach. Nothing else has a view of it.
pub struct Block(Array);

impl Block {
    /// No view of this may outlive the call that it is given to.
    pub fn array(&self) -> &Array {
        &self.0
    }

    fn bytes(&self) -> *mut [u8] {
        let len = self.0.size() * self.0.dtype().size();
        let start =
            if len == 0 { ptr::dangling_mut::<u64>() } else { self.0.run().address(0) as _ };
        ptr::slice_from_raw_parts_mut(start.cast(), len)
    }
}

/// What a dtype travels as, and how many of those an element is.
pub fn words_of(dtype: DType) -> (Word, usize) {
    let word = match dtype.real() {
        DType::I32 => Word::I32,
        DType::U32 => Word::U32,
        DType::I64 => Word::I64,
        DType::U64 => Word::U64,
        DType::F32 => Word::F32,
        DType::F64 => Word::F64,
        _ => Word::U8,
    };
    (word, dtype.size() / word.size())
}

/// The memory of a transfer: what is sent, unless it works in place, and what is received.
pub type Blocks = (Option<Block>, Block);

#[derive(Clone)]
pub struct Link {
    pub group: Group,
    pub stream: Stream,
    /// Whether NCCL takes the device's own memory. If not, kernels use the host's.
    pub is_direct: bool,
}

impl Link {
    pub fn block(&self, shape: &[usize], dtype: DType) -> Result<Block> {
        let words = shape.iter().fold(words_of(dtype).1, |all, it| all.saturating_mul(*it));
        ensure!(
            words <= MOST_WORDS,
            Shape,
            "dist: {dtype} of shape {} is {words} words, but a transfer takes at most 2^31 - 1: \
             send it in parts",
            Shape(shape)
        );
        let allocate = |stream: &Stream, bytes: u128| match self.is_direct {
            true => Memory::zeros(stream, bytes),
            false => Memory::on_host(stream, bytes as usize),
        };
        Array::allocated(&self.stream, shape, dtype, allocate).map(Block)
    }

    /// A copy of `x`, as `dtype`.
    pub fn block_of(&self, x: &Array, dtype: DType) -> Result<Block> {
        let block = self.block(x.shape(), dtype)?;
        block.0.assign(x.detach()).map(|()| block)
    }

    /// The elements of a block, as `dtype` and in the device's own memory.
    pub fn unpack(&self, Block(array): Block, dtype: DType) -> Result<Array> {
        let is_pinned = !self.is_direct && self.stream.cuda_handle().is_some();
        if is_pinned { array.copy_as(dtype) } else { array.astype(dtype) }
    }

    /// Waits for the earlier kernels and reports their faults, unless the engine follows their queue.
    pub fn settle(&self) -> crate::Result<()> {
        if self.is_direct { Ok(()) } else { self.stream.wait() }
    }

    /// As [`Group::agree`], before a transfer of these blocks.
    pub fn agree<B>(&self, blocks: Result<B>) -> Result<B> {
        self.group.agree(blocks.and_then(|it| Ok(self.settle().map(|()| it)?)))
    }

    /// # Safety
    ///
    /// The blocks have one dtype, and fit the pattern. That of every other rank matches it.
    pub unsafe fn start(
        &self,
        pattern: Pattern<'_>,
        blocks: Blocks,
    ) -> crate::Result<Pending<'_, Blocks>> {
        self.settle()?;
        let engine: &dyn Communicator = match self.group.nccl().filter(|_| self.is_direct) {
            Some(nccl) => nccl,
            None => self.group.engine(),
        };
        let transfer = Transfer {
            pattern,
            word: words_of(blocks.1.0.dtype()).0,
            sent: blocks.0.as_ref().map_or(&[][..] as *const [u8], |it| it.bytes()),
            received: blocks.1.bytes(),
            stream: self.is_direct.then_some(&self.stream),
        };
        // SAFETY: the caller's promise.
        unsafe { Pending::start(engine, &transfer, blocks) }
    }
}
