//! Times a stream's work for the profile, with an event before and after each piece.

use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};

use super::Stream;
use super::driver::{call, check, query};
use crate::Result;
use crate::lock;
use crate::profile::{self, Event, Track};

/// With this many pieces unread, the stream waits and reads them.
const MOST_PENDING: usize = 4096;

/// A piece of work whose time is not yet known.
pub struct Timing {
    category: &'static str,
    name: &'static str,
    details: String,
    ends: [Marker; 2],
}

/// An event, which is dropped while its context is current.
struct Marker(sys::CUevent);

impl Marker {
    fn record(stream: sys::CUstream) -> Result<Self> {
        // SAFETY: the context is current.
        unsafe {
            let marker = Self(query!(cuEventCreate(0))?);
            call!(cuEventRecord(marker.0, stream)).map(|()| marker)
        }
    }

    fn until(&self, later: &Self) -> Result<Duration> {
        // `cudarc` knows only the successor of this function, which drivers before 12.8 lack.
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: the function was probed and has this type, and both events have happened.
        let status = unsafe {
            let elapsed =
                sys::culib().get::<Elapsed>(b"cuEventElapsedTime").expect("it was probed");
            elapsed(&mut milliseconds, self.0, later.0)
        };
        check("cuEventElapsedTime", status)?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        _ = unsafe { call!(cuEventDestroy_v2(self.0)) };
    }
}

impl Stream {
    /// Runs `queue`, and times what it queues if there is a profile. The context is current.
    #[inline]
    pub(super) fn timed<T>(
        &self,
        category: &'static str,
        name: &'static str,
        details: impl FnOnce() -> String,
        queue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !profile::is_on() {
            return queue();
        }
        let (start, outcome) = (Marker::record(self.handle)?, queue()?);
        let ends = [start, Marker::record(self.handle)?];
        let mut pending = lock(&self.timings);
        pending.push(Timing { category, name, details: details(), ends });
        if pending.len() >= MOST_PENDING {
            drop(pending);
            self.report_timings()?;
        }
        Ok(outcome)
    }

    /// Waits for the timed work, and puts it into the profile. The context is current.
    pub(super) fn report_timings(&self) -> Result<()> {
        let pending = std::mem::take(&mut *lock(&self.timings));
        if pending.is_empty() {
            return Ok(());
        }
        // The GPU's clock is tied to the host's anew each time, since the driver's times are `f32`.
        let present = Marker::record(self.handle)?;
        // SAFETY: the event is ours.
        unsafe { call!(cuEventSynchronize(present.0))? };
        let (now, track) =
            (Instant::now(), Track::Stream { gpu: self.gpu().ordinal, number: self.number });
        for Timing { category, name, details, ends: [start, end] } in pending {
            let (start, duration) = (now - start.until(&present)?, start.until(&end)?);
            profile::add(&Event { category, name, details: &details, track, start, duration });
        }
        Ok(())
    }
}
