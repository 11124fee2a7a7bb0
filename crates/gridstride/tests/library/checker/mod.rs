//! The simulator's checks, each shown by a planted bug and its mended twin.

mod bugs;

use std::process::Command;
use std::{env, thread};

use gridstride::{Buffer, Device, Error, FaultKind, Result, Shape, SharedSlice, Site, kernel};

use crate::support::{Outcome, cuda, is_child, sim, skip, this_test};

struct Bug {
    name: &'static str,
    launch: bugs::Launch,
    /// What the mended kernel leaves in each cell.
    result: fn(u64) -> u64,
    /// Part of the report, whatever the schedule.
    report: &'static str,
    /// How many threads the report names.
    threads: usize,
    /// The options with which compute-sanitizer 13.0 finds it, if it does. It checks no reads of
    /// unwritten shared memory, and hangs on `two_barriers`.
    sanitizer: &'static [&'static str],
}

const RACES: &[&str] = &["--tool=racecheck"];
const BOUNDS: &[&str] = &["--tool=memcheck"];
const UNWRITTEN: &[&str] = &["--tool=initcheck"];
const BARRIERS: &[&str] = &["--tool=synccheck"];

macro_rules! planted {
    ($($name:ident $(::$launch:ident)?: $result:expr, $report:literal, $threads:literal, $sanitizer:expr;)*) => {
        const BUGS: &[Bug] = &[$(Bug {
            name: stringify!($name),
            launch: bugs::$name $(::$launch)?,
            result: $result,
            report: $report,
            threads: $threads,
            sanitizer: $sanitizer,
        }),*];
    };
}

planted! {
    lockstep::launch: |i| (i % 64) ^ 1, "races with the", 2, RACES;
    eager_reuse::launch: |_| 3, "races with the", 2, RACES;
    handover::launch: |_| 1, "races with the", 2, &[];
    no_acquire::launch: |i| [2, 7, 7, 0][i.min(3) as usize], "races with the write", 2, &[];
    no_fence::launch: |i| (i < 3).into(), "this read of element 1 races with the write", 2, &[];
    narrow_scope::launch: |i| if i < 2 { 64 } else { 0 }, "races with the atomic", 2, &[];
    buffer_overrun::launch: |_| 1, "128 is out of bounds for length 128 (thread 63 of block 1)", 1, BOUNDS;
    shared_overrun::launch: |_| 1, "4096 is out of bounds for length 64 (thread 63", 1, BOUNDS;
    odd_pack::launch: |i| (i < 2).into(), "the pack at element 1 is not aligned", 1, BOUNDS;
    short_fill::launch: |_| 5, "element 63 has not been written (thread 0", 1, &[];
    unfilled_buffer: |_| 5, "element 77 has not been written", 1, UNWRITTEN;
    early_exit::launch: |_| 0, "only some threads reach this barrier", 2, &[];
    two_barriers::launch: |_| 1, "and thread 40 of block", 2, &[];
    missed_grid_sync::launch: |_| 0, "(thread 0 of block 0 and thread 0 of block 1)", 2, &[];
    mask_lacks_self::launch: |_| 2, "the mask 0x7fffffff is not the set of lanes", 1, BARRIERS;
    mask_too_wide::launch: |i| if i % 32 < 16 { 3 } else { 0 }, "the mask 0xffffffff is not", 2, &[];
    absent_lane::launch: |i| if i % 32 < 20 { 9 } else { 0 }, "reads lane 20, which takes no part", 2, &[];
    odd_width::launch: |i| i % 32 / 8 * 8, "the width 6 is not a power of two", 1, &[];
    miscounted::launch: |i| if i == 0 { 2 } else { 0 }, "this wait never ends", 1, &[];
    kept_lock::launch: |i| if i == 1 { 4 } else { 0 }, "this wait never ends", 1, &[];
}

impl Bug {
    fn run(&self, device: &Device, mended: bool) -> Result<Vec<u64>> {
        let mut cells = Buffer::zeros(device, 128)?;
        // SAFETY: the kernels are written for this shape. A broken one runs only under a checker.
        unsafe { (self.launch)(device, Shape::new(2, 64).cooperative(), (mended, &mut cells))? };
        cells.to_vec()
    }
}

fn is_blamed(site: Site) -> bool {
    let line = include_str!("bugs.rs").lines().nth(site.line as usize - 1);
    site.file.ends_with("bugs.rs") && line.is_some_and(|line| line.ends_with("// blamed"))
}

#[test]
fn each_bug_is_reported_with_its_line_and_threads_under_any_schedule() {
    for (bug, seed) in BUGS.iter().flat_map(|bug| (0..6).map(move |seed| (bug, seed))) {
        let outcome = bug.run(&sim(seed), false);
        let Err(error @ Error::Fault { kernel, fault }) = &outcome else {
            panic!("{} with seed {seed}: expected a fault, found {outcome:?}", bug.name)
        };
        assert!(*kernel == bug.name || bug.name == "unfilled_buffer", "{error}");
        assert!(error.to_string().contains(bug.report) && is_blamed(fault.site), "{error}");
        assert_eq!(fault.threads.len(), bug.threads, "{error}");
        if let FaultKind::Race { earlier_site, .. } = fault.kind {
            assert!(is_blamed(earlier_site) && fault.threads[0] != fault.threads[1], "{error}");
        }
    }
}

#[kernel]
unsafe fn wrap_around(i: usize, cells: SharedSlice<u32>) {
    // SAFETY: when there is a cell for each index.
    unsafe { cells.set(i % cells.len(), 1) };
}

#[test]
fn indices_that_share_a_thread_under_one_seed_race_under_the_next() {
    let races = |len: usize, seed| {
        let device = &sim(seed);
        let mut cells = Buffer::zeros(device, len).unwrap();
        // SAFETY: the simulator checks it.
        unsafe { wrap_around::launch(device, len + 1, (&mut cells,)) }.is_err()
    };
    assert!((1..=13).all(|blocks| races(64 * blocks, 0) || races(64 * blocks, 1)));
}

on_every_device!(
    fn each_mended_twin_is_right(device: &Device) {
        for (bug, seed) in BUGS.iter().flat_map(|bug| (0..4).map(move |seed| (bug, seed))) {
            let cells = bug.run(&crate::support::reseeded(device, seed), true)?;
            assert_eq!(cells, Vec::from_iter((0..128).map(bug.result)), "{}", bug.name);
        }
    }
);

#[test]
#[ignore = "starts many processes"]
fn compute_sanitizer_gives_the_same_verdicts() -> Outcome {
    const FOUND: i32 = 86;
    let Some(device) = cuda() else { return Ok(()) };
    if is_child() {
        let name = env::var("GRIDSTRIDE_TEST_BUG")?;
        let bug = BUGS.iter().find(|bug| bug.name == name).unwrap();
        // Some of the bugs make the launch fail. The verdict is the sanitizer's.
        _ = bug.run(&device, env::var("GRIDSTRIDE_TEST_MENDED")?.parse()?);
        return Ok(());
    }
    if Command::new("compute-sanitizer").arg("--version").output().is_err() {
        skip("the comparison with compute-sanitizer, which is not installed");
        return Ok(());
    }
    let test = &this_test();
    let disagreement = |bug: &Bug, mended: bool| {
        // A bug may hang the GPU.
        let mut command = Command::new("timeout");
        command.args(["--kill-after=2", "60", "compute-sanitizer"]);
        command.args(bug.sanitizer).arg(format!("--error-exitcode={FOUND}"));
        command.arg(test.get_program()).args(test.get_args());
        command.env("GRIDSTRIDE_TEST_CHILD", "1").env("GRIDSTRIDE_TEST_BUG", bug.name);
        let output = command.env("GRIDSTRIDE_TEST_MENDED", mended.to_string()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        (output.status.code() != Some(if mended { 0 } else { FOUND }))
            .then(|| format!("{}, mended: {mended}, {}\n{text}", bug.name, output.status))
    };
    let disagreements: String = thread::scope(|scope| {
        let both = |bug| scope.spawn(move || [false, true].map(|mended| disagreement(bug, mended)));
        let runs = Vec::from_iter(BUGS.iter().filter(|bug| !bug.sanitizer.is_empty()).map(both));
        runs.into_iter().flat_map(|run| run.join().unwrap()).flatten().collect()
    });
    assert!(disagreements.is_empty(), "{disagreements}");
    Ok(())
}
