//! The memory that views share, and the locks that keep a write apart from all other access.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use gridstride_kernels::by_dtype::Run;
use gridstride_runtime::{Memory, PerProcess};
use smallvec::SmallVec;

use super::{Array, Data, Result, ensure, fail};

pub struct Storage {
    pub memory: Memory,
    /// An operation holds the lock while it runs, or on a GPU while it is queued, and others wait.
    loans: PerProcess<RwLock<Loans>>,
    /// How often it has been locked for writing.
    writes: AtomicUsize,
    /// Whether another library has lent it.
    pub is_foreign: bool,
}

/// The borrows that users hold. Nothing waits for those, since it might be in their own thread.
#[derive(Default)]
pub struct Loans {
    pub readers: usize,
    pub has_writer: bool,
}

#[allow(dead_code, reason = "they are held until they are dropped")]
pub enum Guard<'a> {
    Read(RwLockReadGuard<'a, Loans>),
    Write(RwLockWriteGuard<'a, Loans>),
}

impl Storage {
    #[inline]
    pub fn new(memory: Memory) -> Self {
        Self {
            memory,
            loans: PerProcess::default(),
            writes: AtomicUsize::new(0),
            is_foreign: false,
        }
    }

    pub fn foreign(memory: Memory) -> Self {
        Self { is_foreign: true, ..Self::new(memory) }
    }

    pub fn note_write(&self) {
        self.writes.fetch_add(1, Ordering::Relaxed);
    }

    /// Waits for the operations in progress.
    pub fn loans(&self) -> RwLockWriteGuard<'_, Loans> {
        self.loans.get().write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells whether a storage has been written, and does not keep it alive.
pub struct Watch(Weak<Storage>, usize);

impl Watch {
    /// For writes to the array's storage, if it has one, since it had this version.
    pub fn new(array: &Array, version: usize) -> Option<Self> {
        let Data::Stored(storage) = &array.data else { return None };
        Some(Self(Arc::downgrade(storage), version))
    }

    /// Whether both watch one storage.
    pub fn is_like(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    /// `None` once the storage is gone.
    pub fn has_changed(&self) -> Option<bool> {
        self.0.upgrade().map(|storage| storage.writes.load(Ordering::Relaxed) != self.1)
    }
}

impl Loans {
    #[inline]
    pub fn allow(&self, name: &str, writes: bool) -> Result<()> {
        ensure!(
            !self.has_writer && (!writes || self.readers == 0),
            Borrowed,
            "{name}: the array's storage is borrowed for {}",
            if self.has_writer { "writing" } else { "reading" }
        );
        Ok(())
    }
}

/// Runs `work` with each storage locked, for writing if any of its `uses` says so. They are locked in
/// the order of their addresses, so no two operations wait for each other.
#[inline]
pub fn locked<T>(
    name: &str,
    uses: &mut [(&Storage, bool)],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    uses.sort_unstable_by_key(|(storage, writes)| (std::ptr::from_ref(*storage), !writes));
    let mut guards = SmallVec::<[Guard<'_>; 4]>::new();
    for same in uses.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        guards.push(match same[0] {
            (storage, true) => {
                let loans = storage.loans();
                storage.note_write();
                loans.allow(name, true).map(|()| Guard::Write(loans))?
            }
            (storage, false) => {
                let loans = storage.loans.get().read().unwrap_or_else(PoisonError::into_inner);
                loans.allow(name, false).map(|()| Guard::Read(loans))?
            }
        });
    }
    work()
}

/// Runs `work` on the elements of each array in a row, for which one that has gaps is copied.
pub fn reading<T, const N: usize>(
    name: &str,
    arrays: [&Array; N],
    work: impl FnOnce([Run<'_>; N]) -> crate::Result<T>,
) -> Result<T> {
    same_device(name, arrays.into_iter())?;
    let arrays = arrays.iter().map(|array| array.storage(name).and_then(|_| array.contiguous()));
    let arrays = arrays.collect::<Result<SmallVec<[_; N]>>>()?;
    let mut uses = arrays
        .iter()
        .map(|it| Ok((it.storage(name)?, false)))
        .collect::<Result<SmallVec<[_; N]>>>()?;
    locked(name, &mut uses, || Ok(work(std::array::from_fn(|k| arrays[k].run()))?))
}

#[inline]
pub fn same_device<'a>(name: &str, mut arrays: impl Iterator<Item = &'a Array>) -> Result<()> {
    let first = arrays.next().map(Array::device);
    match arrays.map(Array::device).find(|it| Some(*it) != first).zip(first) {
        Some((other, first)) => fail!(
            Value,
            "{name}: the arrays are on {first} and on {other}: move one with `to_device`"
        ),
        None => Ok(()),
    }
}

impl Array {
    /// The storage, which a function that is being fused cannot reach.
    #[inline]
    pub(crate) fn storage(&self, name: &str) -> Result<&Storage> {
        match &self.data {
            Data::Stored(storage) => Ok(storage),
            _ => fail!(
                Fusion,
                "{name}: cannot be fused, nor used on a value from inside a fused function: that may take \
                 views of its arguments, compute element by element, and close with reductions of one pass"
            ),
        }
    }

    pub(crate) fn shares_storage(&self, other: &Self) -> bool {
        matches!((&self.data, &other.data), (Data::Stored(a), Data::Stored(b)) if Arc::ptr_eq(a, b))
    }

    /// A number that changes with each write to the storage.
    pub(crate) fn version(&self) -> usize {
        match &self.data {
            Data::Stored(storage) | Data::Argument(storage) => {
                storage.writes.load(Ordering::Relaxed)
            }
            _ => 0,
        }
    }

    /// The elements of a contiguous array, which the caller has locked or has just made.
    pub(crate) fn run(&self) -> Run<'_> {
        let (Data::Stored(storage), true) = (&self.data, self.is_contiguous()) else {
            unreachable!("the array is stored without gaps")
        };
        Run {
            memory: &storage.memory,
            dtype: self.dtype,
            first: self.origin as usize,
            len: self.size(),
        }
    }
}
