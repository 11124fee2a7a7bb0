//! Host allocations that fail with an error.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::MmapMut;

use super::pool;
use crate::{DeviceId, Error, Lazy, Result};

/// A cache line, on which every buffer starts.
pub const ALIGNMENT: usize = align_of::<Line>();
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// From this size on, huge pages pay.
const LARGE: usize = 2 * HUGE_PAGE;
/// From this size on, the allocator may give a freed block back to the system, so we keep it.
const KEPT: usize = 512 << 10;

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
    static SIZE: Lazy<libc::c_long> = Lazy::new(|| unsafe {
        libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE)
    });
    #[cfg(not(unix))]
    static SIZE: Lazy<i64> = Lazy::new(|| i64::MAX);
    u64::try_from(*SIZE).unwrap_or(u64::MAX)
}

/// Refuses more than the machine has. The system might grant it, and kill the process later.
pub fn check_memory(bytes: u128) -> Result<()> {
    match bytes <= memory_size().into() {
        true => Ok(()),
        false => Err(Error::OutOfMemory { device: DeviceId::Cpu, bytes }),
    }
}

/// The same for what each of so many `ranks` is about to ask for, of which some share this machine.
pub fn check_share_of_memory(bytes: u128, ranks: usize) -> Result<()> {
    check_memory(bytes.saturating_mul(ranks.min(pool::processes()) as u128))
}

/// `Vec::with_capacity(len)`, with an error where that would abort. A large one asks for huge pages.
pub fn reserved_vec<T>(len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    check_memory(bytes)?;
    let mut values = Vec::<T>::new();
    values
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfMemory { device: DeviceId::Cpu, bytes })?;
    #[cfg(target_os = "linux")]
    if bytes >= LARGE as u128 {
        let start = values.as_mut_ptr().cast::<u8>();
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        let len = (bytes as usize - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: these pages are the vector's, and the advice changes nothing in them.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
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
    Heap(NonNull<u8>, Layout),
    Mapping(ManuallyDrop<MmapMut>),
}

// SAFETY: it owns its bytes, and hands out only their address.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

/// Large mappings that were freed, the oldest first. Reusing one saves the system the work of
/// zeroing it, which takes longer than most kernels. Nobody waits for the lock, since a `fork` may
/// have left it held.
static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());
/// They take at most this part of the machine's memory, and are at most this many.
const SPARE_LIMITS: (u64, usize) = (16, 32);

impl HostMemory {
    pub fn new(bytes: usize, is_zeroed: bool) -> Option<Self> {
        if bytes >= if is_zeroed { LARGE } else { KEPT } {
            return Self::mapped(bytes, is_zeroed);
        }
        // The allocator is several times slower when it is asked for the alignment.
        let layout = Layout::array::<u8>(bytes + ALIGNMENT).ok()?;
        // SAFETY: the layout is not empty, and has room for the bytes after the next line's start.
        unsafe {
            let block = if is_zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) };
            let block = NonNull::new(block)?;
            let start = block.add(block.addr().get().wrapping_neg() % ALIGNMENT);
            Some(Self { start, owner: Owner::Heap(block, layout) })
        }
    }

    fn mapped(bytes: usize, is_zeroed: bool) -> Option<Self> {
        check_memory(bytes as u128).ok()?;
        // Arrays that all start on a page boundary compete for the same cache sets, and loads from
        // one wait for stores to another. So each starts a few lines after the last.
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Ordering::Relaxed) * 9 * ALIGNMENT % PAGE;
        let len = bytes + PAGE;
        let spare = SPARE.try_lock().ok().filter(|_| !is_zeroed).and_then(|mut spare| {
            let position = spare.iter().rposition(|it| (len..len + len / 8).contains(&it.len()))?;
            Some(spare.remove(position))
        });
        let mut mapping = spare.or_else(|| {
            let mapping = MmapMut::map_anon(len).ok()?;
            // Without huge pages it is only slower.
            #[cfg(target_os = "linux")]
            let _ = mapping.advise(memmap2::Advice::HugePage);
            Some(mapping)
        })?;
        let start = NonNull::new(mapping[stagger..].as_mut_ptr())?;
        Some(Self { start, owner: Owner::Mapping(ManuallyDrop::new(mapping)) })
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }
}

fn keep(mapping: MmapMut) {
    let room = (memory_size() / SPARE_LIMITS.0) as usize / pool::processes();
    let (Ok(mut spare), true) = (SPARE.try_lock(), mapping.len() <= room) else { return };
    spare.push(mapping);
    while spare.len() > SPARE_LIMITS.1 || spare.iter().map(|it| it.len()).sum::<usize>() > room {
        spare.remove(0);
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this layout, and the mapping is not used again.
        unsafe {
            match &mut self.owner {
                Owner::Heap(block, layout) => alloc::dealloc(block.as_ptr(), *layout),
                Owner::Mapping(mapping) => keep(ManuallyDrop::take(mapping)),
            }
        }
    }
}
