//! The `gridstride` command, which its executable and the Python package both run.

mod bench;
mod ctc;
mod devices;
mod info;
mod input;
mod library;
mod output;
mod plot;
mod progress;
mod ranks;
mod solve;
mod system;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use gridstride::dist::Group;

pub use ranks::{Connect, mpi};

type Failure = Box<dyn std::error::Error>;
type Result<T> = std::result::Result<T, Failure>;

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
    /// Time the main kernels on this machine, beside a plain copy
    Bench(bench::Args),
}

fn run(Cli { command, json }: Cli, group: &Group) -> Result<u8> {
    let (report, status) = match command {
        Command::Solve(args) => {
            let (report, converged) = solve::run(&args, group)?;
            (report, if converged { DONE } else { FELL_SHORT })
        }
        Command::Info(args) => (info::run(&args)?, DONE),
        Command::Ctc(command) => (ctc::run(&command)?, DONE),
        Command::Library(command) => {
            let (report, has_passed) = library::run(&command)?;
            (report, if has_passed { DONE } else { FELL_SHORT })
        }
        Command::Bench(args) => (bench::run(&args)?, DONE),
        Command::Devices => (devices::run(), DONE),
    };
    if group.rank() == 0 {
        report.print(json)?;
    }
    Ok(status)
}

/// Runs the command with these arguments, of which the first is its name, and returns its exit
/// status. If one rank of a job fails alone, it ends the process, so that the launcher ends the job.
pub fn main(args: impl IntoIterator<Item = OsString>, connect: Connect<'_>) -> u8 {
    let args = Vec::from_iter(args);
    let cli = Cli::try_parse_from(&args);
    let group = match &cli {
        Ok(Cli { command: Command::Solve(args), .. }) if args.distributed => ranks::join(connect),
        Err(_) if args.iter().any(|it| it == "--distributed") => {
            Ok(connect().unwrap_or_else(|_| Group::alone()))
        }
        _ => Ok(Group::alone()),
    };
    let complain = |error: Failure| {
        eprintln!("error: {error}");
        BAD_INPUT
    };
    let group = match group {
        Ok(group) => group,
        Err(error) => return complain(error),
    };
    let usage = cli.as_ref().map_err(|it| gridstride::Error::InvalidArgument(it.to_string()));
    match (group.agree(usage.map(drop)), cli) {
        (Err(gridstride::Error::Rank { rank, message }), _) if group.rank() == 0 => {
            complain(format!("rank {rank}: {}", message.trim_start_matches("error: ")).into())
        }
        (Err(gridstride::Error::Rank { .. }), _) => BAD_INPUT,
        (_, Err(usage)) => {
            if group.rank() == 0 {
                _ = usage.print();
            }
            if usage.use_stderr() { BAD_INPUT } else { DONE }
        }
        (_, Ok(cli)) => run(cli, &group).unwrap_or_else(|error| match group.rank() {
            rank if group.size() > 1 && !group.has_failed_as_one() => {
                std::process::exit(complain(format!("rank {rank}: {error}").into()).into())
            }
            0 => complain(error),
            _ => BAD_INPUT,
        }),
    }
}
