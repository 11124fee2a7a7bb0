//! Untyped device memory, for owners whose element type is a run-time matter.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gridstride_lang::Element;
use gridstride_lang::param::Region;
use gridstride_lang::view::{BufferView, RowMajor};

use super::{Allocation, Buffer};
use crate::{Result, Stream, cpu, cuda, profile};

/// Another library, whose memory we use.
pub struct Lender {
    /// The memory lasts as long as this.
    pub keeper: Box<dyn Send + Sync>,
    /// Whether it reuses the memory only in the order of our stream. If not, we wait for our work
    /// before we give the memory back.
    pub shares_stream: bool,
}

/// Bytes on a device. Whoever shares them keeps a write apart from every other access.
pub struct Memory(pub(crate) Arc<Allocation>);

impl Memory {
    /// Zeros.
    pub fn zeros(stream: &Stream, bytes: u128) -> Result<Self> {
        Allocation::zeroed(stream, bytes).map(Self)
    }

    /// Bytes that must be written before they are read.
    #[inline]
    pub fn uninit(stream: &Stream, bytes: u128) -> Result<Self> {
        Allocation::uninit(stream, bytes).map(Self)
    }

    /// Bytes of the host that the stream's kernels can use too. They have some value.
    pub fn on_host(stream: &Stream, bytes: usize) -> Result<Self> {
        let Some(cuda) = stream.as_cuda() else { return Self::zeros(stream, bytes as u128) };
        cpu::check_memory(bytes as u128)?;
        let pinned = cuda::Pinned::new(cuda.gpu(), bytes)?;
        let (address, keeper) = (pinned.address, Box::new(pinned));
        Ok(Self(Allocation::foreign(
            stream,
            address,
            bytes,
            Lender { keeper, shares_stream: false },
        )))
    }

    /// Another library's memory.
    ///
    /// # Safety
    ///
    /// These bytes are on the stream's device and ready for its work, and `lender` is right.
    pub unsafe fn foreign(stream: &Stream, address: u64, bytes: usize, lender: Lender) -> Self {
        Self(Allocation::foreign(stream, address, bytes, lender))
    }

    /// Makes the work so far come before the later work of another library on its CUDA stream
    /// `consumer`. Without one, that library sees to the order itself.
    ///
    /// # Safety
    ///
    /// `consumer` is a stream of this GPU.
    pub unsafe fn lend(&self, consumer: Option<usize>) -> Result<()> {
        let Some(cuda) = self.stream().as_cuda() else { return Ok(()) };
        if consumer == Some(cuda.address()) {
            return cuda::check_not_forked();
        }
        self.0.is_lent.store(true, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        consumer.map_or(Ok(()), |consumer| unsafe { cuda.precede(consumer) })
    }

    /// Runs `work`, which reaches the host's `memories` by their addresses, while no graph does.
    #[inline]
    pub fn use_on_host<'a, T>(
        name: &str,
        memories: impl IntoIterator<Item = &'a Self>,
        work: impl FnOnce() -> T,
    ) -> T {
        let mut is_replayed = false;
        for memory in memories {
            assert!(memory.stream().as_cuda().is_none(), "the memory is the host's");
            is_replayed |= memory.0.may_be_replayed();
        }
        let _alone = is_replayed.then(Allocation::exclude_replays);
        profile::on_host("kernel", name, String::new, work)
    }

    /// The stream that it was made on.
    #[inline]
    pub fn stream(&self) -> &Stream {
        &self.0.home
    }

    /// The address of the first byte, on its device.
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// All of it, as elements of this size.
    #[inline]
    pub fn region(&self, size: usize) -> Region<'_> {
        self.0.region(0, self.0.bytes / size)
    }

    /// `len` elements from element `first` on, for a launch to take as a slice.
    ///
    /// # Safety
    ///
    /// They are values of `T`. While the view lives nothing else writes them, nor reads them if the
    /// `Access` is `Writable`.
    pub unsafe fn span<T: Element, Access>(
        &self,
        first: usize,
        len: usize,
    ) -> Result<BufferView<'_, T, 1, RowMajor, Access>> {
        let first = if len == 0 { 0 } else { first };
        assert!((first + len) * size_of::<T>() <= self.0.bytes, "the span is within the memory");
        // SAFETY: the caller's promise.
        Ok(unsafe { BufferView::dense(self.0.region(first * size_of::<T>(), len), [len]) }?)
    }

    /// Overwrites the first bytes.
    ///
    /// # Safety
    ///
    /// Nothing else uses the memory.
    pub unsafe fn upload(&self, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= self.0.bytes, "the bytes fit");
        // SAFETY: the caller's promise, and the check above.
        unsafe { self.0.upload(bytes.as_ptr(), bytes.len()) }
    }

    /// Waits for the work on it, and copies `bytes` bytes from `offset` on.
    ///
    /// # Safety
    ///
    /// `to` has room for them, they have been written, and nothing writes them now.
    pub unsafe fn download(&self, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        let offset = if bytes == 0 { 0 } else { offset };
        assert!(offset + bytes <= self.0.bytes, "the bytes are within the memory");
        // SAFETY: the caller's promise, and the check above.
        unsafe { self.0.download(offset, to, bytes) }
    }
}

impl<T: Element> From<Buffer<T>> for Memory {
    fn from(buffer: Buffer<T>) -> Self {
        Self(buffer.memory)
    }
}
