//! `GRIDSTRIDE_PROFILE`: a trace of kernels, copies and allocations, in the JSON that Perfetto and
//! Chrome open. The file is complete after every event, so a crash loses nothing.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::{Lazy, fork, guest, lock};

/// A row of the trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    /// The host's thread with this number.
    Thread(usize),
    Stream {
        gpu: usize,
        number: usize,
    },
}

pub struct Event<'a> {
    pub category: &'static str,
    /// An identifier or plain words, which need no escapes.
    pub name: &'a str,
    /// The members of a JSON object.
    pub details: &'a str,
    pub track: Track,
    pub start: Instant,
    pub duration: Duration,
}

struct Trace {
    file: File,
    origin: Instant,
    named: HashSet<Track>,
}

const END: &str = "\n]\n";

/// The trace's path, and the `fork` generation that it belongs to. No other touches [`TRACE`].
static WANTED: Lazy<Option<(OsString, usize)>> = Lazy::new(|| {
    let path = env::var_os("GRIDSTRIDE_PROFILE")?;
    (!path.is_empty() && !guest::is_guest()).then(|| (path, fork::generation()))
});

static TRACE: LazyLock<Option<Mutex<Trace>>> = LazyLock::new(|| {
    let (path, _) = WANTED.as_ref()?;
    let first = r#"{"ph":"M","name":"process_name","pid":0,"args":{"name":"host"}}"#;
    let created =
        File::create(path).and_then(|mut file| write!(file, "[\n{first}{END}").map(|()| file));
    let file = created
        .inspect_err(|error| eprintln!("gridstride: cannot write the profile {path:?}: {error}"))
        .ok()?;
    Some(Mutex::new(Trace { file, origin: Instant::now(), named: HashSet::new() }))
});

#[inline]
pub fn is_on() -> bool {
    WANTED
        .as_ref()
        .is_some_and(|(_, generation)| *generation == fork::generation() && TRACE.is_some())
}

/// The details of something that has a size.
pub fn size(bytes: usize) -> String {
    format!(r#""bytes":{bytes}"#)
}

/// Runs `work`, and adds it to this thread's row.
#[inline]
pub fn on_host<T>(
    category: &'static str,
    name: &str,
    details: impl FnOnce() -> String,
    work: impl FnOnce() -> T,
) -> T {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Ordering::Relaxed));
    let start = is_on().then(Instant::now);
    let outcome = work();
    if let Some(start) = start {
        let (duration, track) = (start.elapsed(), Track::Thread(NUMBER.with(|it| *it)));
        add(&Event { category, name, details: &details(), track, start, duration });
    }
    outcome
}

pub fn add(event: &Event<'_>) {
    if is_on()
        && let Some(trace) = &*TRACE
    {
        // A full disk spoils the profile, not the work.
        _ = lock(trace).add(event);
    }
}

impl Trace {
    fn add(&mut self, event: &Event<'_>) -> io::Result<()> {
        let Event { category, name, details, track, start, duration } = *event;
        let (process, thread, group, row) = match track {
            Track::Thread(number) => (0, number, "host".to_owned(), "thread"),
            Track::Stream { gpu, number } => (gpu + 1, number, format!("cuda:{gpu}"), "stream"),
        };
        let (place, mut text) = (format!(r#""pid":{process},"tid":{}"#, thread + 1), String::new());
        if self.named.insert(track) {
            for (what, label) in [("process", group), ("thread", format!("{row} {thread}"))] {
                text += &format!(
                    r#",{}{{"ph":"M","name":"{what}_name",{place},"args":{{"name":"{label}"}}}}"#,
                    '\n'
                );
            }
        }
        let [start, duration] = [start - self.origin, duration].map(|it| it.as_secs_f64() * 1e6);
        let (what, when) = (
            format!(r#""cat":"{category}","name":"{name}""#),
            format!(r#""ts":{start:.3},"dur":{duration:.3}"#),
        );
        text += &format!(",\n{{\"ph\":\"X\",{what},{place},{when},\"args\":{{{details}}}}}{END}");
        self.file.seek_relative(-(END.len() as i64))?;
        self.file.write_all(text.as_bytes())
    }
}
