//! Host allocations that fail with an error.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::MmapMut;

use crate::{DeviceId, Error, Result};

/// A cache line, on which every buffer starts.
pub const ALIGNMENT: usize = align_of::<Line>();
const PAGE: usize = 4096;
/// From this size on, huge pages pay.
const LARGE: usize = 4 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

impl Line {
    pub const ZERO: Self = Self([0; 64]);
}

/// The size of the machine's memory in bytes.
pub fn memory_size() -> u64 {
    #[cfg(unix)]
    // SAFETY: `sysconf` only reads.
    let ask = || unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    #[cfg(not(unix))]
    let ask = || i64::MAX;
    static SIZE: OnceLock<u64> = OnceLock::new();
    *SIZE.get_or_init(|| u64::try_from(ask()).unwrap_or(u64::MAX))
}

/// Refuses more than the machine has. The system might grant it, and kill the process later.
pub fn check_memory(bytes: u128) -> Result<()> {
    match bytes <= memory_size().into() {
        true => Ok(()),
        false => Err(Error::OutOfMemory { device: DeviceId::Cpu, bytes }),
    }
}

/// `Vec::with_capacity(len)`, with an error where that would abort.
pub fn reserved_vec<T>(len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    check_memory(bytes)?;
    let mut values = Vec::new();
    values
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfMemory { device: DeviceId::Cpu, bytes })?;
    Ok(values)
}

/// `vec![value; len]`, with an error where that would abort.
pub fn filled_vec<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserved_vec(len)?;
    values.resize(len, value);
    Ok(values)
}

/// Bytes that start on a cache line.
pub struct HostMemory {
    start: NonNull<u8>,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    Mapping { _unmapped_on_drop: MmapMut },
}

// SAFETY: it owns its bytes, and hands out only their address.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn zeroed(bytes: usize) -> Option<Self> {
        check_memory(bytes as u128).ok()?;
        if bytes < LARGE {
            let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
            // SAFETY: the layout is not empty.
            let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
            return Some(Self { start, owner: Owner::Heap(layout) });
        }
        // Arrays that all start on a page boundary compete for the same cache sets, and loads from
        // one wait for stores to another. So each starts a few lines after the last.
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Ordering::Relaxed) * 9 * ALIGNMENT % PAGE;
        let mut mapping = MmapMut::map_anon(bytes + stagger).ok()?;
        // Without huge pages it is only slower.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let start = NonNull::new(mapping[stagger..].as_mut_ptr())?;
        Some(Self { start, owner: Owner::Mapping { _unmapped_on_drop: mapping } })
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `start` was allocated with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) };
        }
    }
}
