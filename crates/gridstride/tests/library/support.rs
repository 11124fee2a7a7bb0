//! What the tests share.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{env, io, thread};

use gridstride::sparse::CsrMatrix;
use gridstride::{Buffer, Device, DeviceId, Element, Prefix, Reducer, Scan, SimOptions};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Makes three tests of each body: on `cpu`, on `sim` and on `cuda`. A body may use `?`.
///
/// Call it with round brackets, so that rustfmt formats the bodies.
macro_rules! on_every_device {
    ($($(#[$attribute:meta])* fn $name:ident($device:ident: $ty:ty) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn body($device: $ty) -> $crate::support::Outcome {
                $body
                Ok(())
            }

            #[test]
            $(#[$attribute])*
            fn cpu() -> $crate::support::Outcome {
                body(&gridstride::Device::cpu())
            }

            #[test]
            $(#[$attribute])*
            fn sim() -> $crate::support::Outcome {
                body(&$crate::support::sim(0))
            }

            #[test]
            $(#[$attribute])*
            fn cuda() -> $crate::support::Outcome {
                $crate::support::cuda().map_or(Ok(()), |device| body(&device))
            }
        }
    )*};
}

/// Says once, past the harness's capture, that something is left out.
pub fn skip(what: &'static str) {
    static SAID: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut said = SAID.lock().unwrap();
    if !said.contains(&what) {
        said.push(what);
        _ = writeln!(io::stderr(), "skipped: {what}");
    }
}

/// Whether NVRTC is known to be there.
pub fn has_nvrtc() -> bool {
    let is_set = env::var_os("GRIDSTRIDE_NVRTC").is_some();
    if !is_set {
        skip("compiling for GPUs, since GRIDSTRIDE_NVRTC is not set");
    }
    is_set
}

/// The simulator. Each kernel that it runs is also compiled for Hopper, and on request for Turing.
pub fn sim(seed: u64) -> Device {
    let oldest = env::var_os("GRIDSTRIDE_TEST_OLDEST").map(|_| 75);
    let architectures = Vec::from_iter(oldest.into_iter().chain([90]).filter(|_| has_nvrtc()));
    Device::sim_with(SimOptions::default().seed(seed).compile_for(architectures))
}

/// The same device. If it is the simulator, its threads take turns in another order.
pub fn reseeded(device: &Device, seed: u64) -> Device {
    if device.id() == DeviceId::Sim { sim(seed) } else { device.clone() }
}

/// The GPU, if there is one. With `GRIDSTRIDE_TEST_GPU` set there must be.
pub fn cuda() -> Option<Device> {
    let device = Device::cuda(0);
    if let Err(error) = &device {
        assert!(env::var_os("GRIDSTRIDE_TEST_GPU").is_none(), "{error}");
        skip("the tests on cuda, since there is no GPU");
    }
    device.ok()
}

/// `usual`, or `small` where every step is interpreted or watched by a sanitizer.
pub fn size<T>(device: &Device, small: T, usual: T) -> T {
    let is_slow = device.id() == DeviceId::Sim || env::var_os("GRIDSTRIDE_TEST_SMALL").is_some();
    if is_slow { small } else { usual }
}

/// A folder of real inputs, and the `files` or the `clips` of its `reference.json`.
pub fn data(folder: &str) -> Option<(PathBuf, serde_json::Map<String, serde_json::Value>)> {
    let Some(root) = env::var_os("GRIDSTRIDE_TEST_DATA") else {
        skip("the tests on real inputs, since GRIDSTRIDE_TEST_DATA is not set");
        return None;
    };
    let folder = PathBuf::from(root).join(folder);
    let reference = std::fs::read(folder.join("reference.json")).unwrap();
    let reference: serde_json::Value = serde_json::from_slice(&reference).unwrap();
    let entries = reference.get("files").unwrap_or(&reference["clips"]);
    Some((folder, entries.as_object().unwrap().clone()))
}

pub fn buffer<T: Element>(device: &Device, values: impl IntoIterator<Item = T>) -> Buffer<T> {
    Buffer::from_slice(device, &Vec::from_iter(values)).unwrap()
}

/// The scan of `values`, one after the other.
pub fn running<V: Element>(reducer: impl Reducer<V>, values: &[V]) -> Vec<Prefix<V>> {
    let step = |total: &mut V, value: &V| {
        let exclusive = std::mem::replace(total, reducer.combine(*total, *value));
        Some(Prefix { exclusive, inclusive: *total })
    };
    values.iter().scan(reducer.identity(), step).collect()
}

/// One of the four kinds of scan.
#[derive(Clone, Copy)]
pub struct ScanKind(pub usize);

impl ScanKind {
    pub fn is_reversed(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn of<R: Element>(self, reducer: R) -> Scan<R> {
        let scan =
            if self.0 & 1 == 0 { Scan::inclusive(reducer) } else { Scan::exclusive(reducer) };
        if self.is_reversed() { scan.reversed() } else { scan }
    }

    pub fn expected<V: Element>(self, reducer: impl Reducer<V>, values: &[V]) -> Vec<V> {
        let turn = |mut values: Vec<V>| {
            if self.is_reversed() {
                values.reverse();
            }
            values
        };
        let prefixes = running(reducer, &turn(values.to_vec())).into_iter();
        turn(prefixes.map(|it| if self.0 & 1 == 0 { it.inclusive } else { it.exclusive }).collect())
    }
}

/// A matrix with the entries of `rows` that are not zero.
pub fn dense<const N: usize>(rows: &[[f64; N]]) -> CsrMatrix {
    let entries = rows.iter().flatten().enumerate().filter(|(_, value)| **value != 0.0);
    CsrMatrix::from_entries((rows.len(), N), entries.map(|(at, value)| (at / N, at % N, *value)))
        .unwrap()
}

/// Checks `property` on inputs drawn from a fixed seed.
pub fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value) -> Outcome) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |input| {
        property(input).unwrap();
        Ok(())
    };
    TestRunner::new(config).run(&inputs, check).unwrap();
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, impl ToString>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

/// A command that runs the current test again, alone in a process, where [`is_child`] holds.
pub fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        "--exact",
        thread::current().name().unwrap(),
        "--nocapture",
        "--include-ignored",
    ]);
    command.env("GRIDSTRIDE_TEST_CHILD", "1");
    command
}

pub fn is_child() -> bool {
    env::var_os("GRIDSTRIDE_TEST_CHILD").is_some()
}

/// Runs `body` in a process of its own, where no other test holds a lock or takes memory.
pub fn alone(body: impl FnOnce() -> Outcome) -> Outcome {
    if is_child() {
        return body();
    }
    eprint!("{}", succeed(&mut this_test()));
    Ok(())
}

/// Runs a child to its end, which must be a success, and returns its standard error.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (out, errors) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains("1 passed"), "{out}\n{errors}");
    errors.into_owned()
}
