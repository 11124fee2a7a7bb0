//! The `gridstride` command, which its executable and the Python package both run.

mod ctc;
mod devices;
mod info;
mod input;
mod library;
mod output;
mod plot;
mod progress;
mod solve;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const DONE: u8 = 0;
/// A solve has not converged, or a check has failed.
const FELL_SHORT: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Solves sparse linear systems, and aligns and decodes speech, on NVIDIA GPUs and on CPUs.
#[derive(Parser)]
#[command(name = "gridstride", version)]
#[command(
    after_help = "Exit status: 0 done, 1 did not converge or failed a check, 2 bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object, not a summary
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Solve a sparse system A x = b
    Solve(solve::Args),
    /// Describe a matrix
    Info(info::Args),
    /// Score, decode or align the output of a CTC model
    #[command(subcommand)]
    Ctc(ctc::Command),
    /// Start, describe or test a library of operators
    #[command(subcommand)]
    Library(library::Command),
    /// List the devices that kernels can run on
    Devices,
}

fn run(Cli { command, json }: Cli) -> Result<u8> {
    let (report, status) = match command {
        Command::Solve(args) => {
            let (report, converged) = solve::run(&args)?;
            (report, if converged { DONE } else { FELL_SHORT })
        }
        Command::Info(args) => (info::run(&args)?, DONE),
        Command::Ctc(command) => (ctc::run(&command)?, DONE),
        Command::Library(command) => {
            let (report, has_passed) = library::run(&command)?;
            (report, if has_passed { DONE } else { FELL_SHORT })
        }
        Command::Devices => (devices::run(), DONE),
    };
    report.print(json)?;
    Ok(status)
}

/// Runs the command with these arguments, of which the first is its name, and returns its exit
/// status. After a mistake in them, or after showing help, it ends the process.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    run(Cli::parse_from(args)).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        BAD_INPUT
    })
}
