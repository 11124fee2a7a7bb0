//! `gridstride library check`.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;

use gridstride::library::{Finding, Verdict};
use gridstride::{Device, DeviceId, SimOptions};
use serde_json::json;

use crate::Result;
use crate::output::{Report, count};

#[derive(clap::Args)]
pub struct Args {
    /// The shared library
    path: PathBuf,

    /// Test on the CPU and on this device alone [default: cpu, sim, and a GPU if there is one]
    #[arg(long)]
    device: Option<String>,

    /// On sim, also compile the kernels of a Rust library for sm_N, which needs NVRTC but no GPU
    #[arg(long, value_name = "N")]
    compile_for: Vec<u32>,
}

fn devices(args: &Args) -> Result<Vec<Device>> {
    let sim = Device::sim_with(SimOptions::default().compile_for(args.compile_for.iter().copied()));
    let others = match args.device.as_deref() {
        Some("sim") => vec![sim],
        Some(name) => vec![Device::open(name)?],
        None => vec![sim, Device::from_env_or(Device::auto)?],
    };
    let mut all = vec![Device::cpu()];
    all.extend(others.into_iter().filter(|it| it.id() != DeviceId::Cpu));
    all.dedup_by_key(|it| it.id());
    Ok(all)
}

/// Also returns whether nothing has failed.
pub fn run(args: &Args) -> Result<(Report, bool)> {
    let (library, devices) = (super::load(&args.path)?, devices(args)?);
    let (mut all, mut summary, mut failures) = (Vec::new(), Vec::new(), 0);
    let (start, end) = if stderr().is_terminal() { ("\r\x1b[K", "") } else { ("", "\n") };
    for operator in library.operators() {
        let name = operator.signature().name;
        // If the operator crashes, the last of these lines says where.
        let findings = operator.check(&devices, |test, device| {
            eprint!("{start}checking {name} on {device}: {test}{end}")
        });
        eprint!("{start}");
        for on_device in findings.chunk_by(|a, b| a.device == b.device) {
            let label = format!("{name} on {}", on_device[0].device);
            let passed = on_device.iter().filter(|it| it.verdict == Verdict::Passed);
            let passed = Vec::from_iter(passed.map(|it| it.test)).join(", ");
            summary
                .extend((!passed.is_empty()).then(|| (label.clone(), format!("passed: {passed}"))));
            for Finding { test, device, verdict, .. } in on_device {
                let (word, detail) = match verdict {
                    Verdict::Failed(problem) => ("failed", Some(problem)),
                    Verdict::Skipped(reason) => ("skipped", Some(reason)),
                    _ => ("passed", None),
                };
                failures += usize::from(word == "failed");
                summary.extend(detail.map(|it| (label.clone(), format!("{word} {test}: {it}"))));
                all.push(json!({
                    "operator": name,
                    "device": device.to_string(),
                    "test": test,
                    "verdict": word,
                    "detail": detail,
                }));
            }
        }
    }
    let verdict = if failures == 0 {
        "no failure".to_owned()
    } else {
        count(failures, "failure", "failures")
    };
    summary.push((library.name().to_owned(), verdict));
    let json = json!({ "name": library.name(), "passed": failures == 0, "findings": all });
    Ok((Report { json, summary }, failures == 0))
}
