//! Words of the host's memory that a GPU writes, and that the host can look at without waiting.

use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys;

use super::driver::{call, query};
use super::{Gpu, Stream};
use crate::{Complaint, Result, lock};

pub struct Mailbox {
    gpu: &'static Gpu,
    complaint: &'static Complaint,
    /// The same on both sides, since addresses are unified.
    address: u64,
}

impl Mailbox {
    fn new(gpu: &'static Gpu, complaint: &'static Complaint) -> Result<Self> {
        let _entered = gpu.enter()?;
        // SAFETY: the context is current.
        let address =
            unsafe { query!(cuMemHostAlloc(size_of::<u64>(), sys::CU_MEMHOSTALLOC_DEVICEMAP))? };
        let mailbox = Self { gpu, complaint, address: address as u64 };
        mailbox.word().store(0, Ordering::Relaxed);
        Ok(mailbox)
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the memory is ours and aligned, and a kernel stores whole words.
        unsafe { AtomicU64::from_ptr(self.address as *mut u64) }
    }

    fn empty(&self) -> Result<()> {
        self.complaint.check(self.word().swap(0, Ordering::Relaxed))
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        // SAFETY: the memory is ours, and the stream that wrote it has finished.
        _ = unsafe { call!(cuMemFreeHost(self.address as *mut _)) };
    }
}

impl Stream {
    /// Fails if such a complaint has arrived. Else returns where to write one, for as long as the
    /// stream lasts.
    pub fn mailbox(&self, complaint: &'static Complaint) -> Result<u64> {
        super::check_not_forked()?;
        let mut mailboxes = lock(&self.mailboxes);
        if let Some(known) = mailboxes.iter().find(|it| std::ptr::eq(it.complaint, complaint)) {
            return known.empty().map(|()| known.address);
        }
        Ok(mailboxes.push_mut(Mailbox::new(self.gpu(), complaint)?).address)
    }

    /// Queues a copy of the fault cell. If an earlier copy has a fault, it first waits, to report that.
    pub fn glance_at_faults(&self) -> Result<()> {
        static UNUSED: Complaint = Complaint(|_| unreachable!("this mailbox is never emptied"));
        let (_entered, mut glimpse) = (self.gpu().enter()?, lock(&self.glimpse));
        let mailbox = match &mut *glimpse {
            Some(mailbox) => mailbox,
            empty => empty.insert(Mailbox::new(self.gpu(), &UNUSED)?),
        };
        if mailbox.word().load(Ordering::Relaxed) != 0 {
            let outcome = self.wait();
            mailbox.word().store(0, Ordering::Relaxed);
            outcome?;
        }
        let (to, from) = (mailbox.address as *mut _, self.fault_cell.address);
        // SAFETY: both are one word, which lasts as long as the stream.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to, from, size_of::<u64>(), self.handle)) }
    }

    /// Fails if any complaint has arrived.
    pub(super) fn empty_mailboxes(&self) -> Result<()> {
        lock(&self.mailboxes).iter().try_for_each(Mailbox::empty)
    }
}
