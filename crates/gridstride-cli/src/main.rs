//! The `gridstride` command.

mod devices;
mod info;
mod input;
mod output;
mod progress;
mod solve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NOT_CONVERGED: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Solves sparse linear systems on NVIDIA GPUs and on CPUs.
#[derive(Parser)]
#[command(name = "gridstride", version)]
#[command(after_help = "Exit status: 0 done, 1 did not converge, 2 bad usage or input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object, not a summary
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Solve A x = b by conjugate gradients
    Solve(solve::Args),
    /// Describe a matrix
    Info(info::Args),
    /// List the devices that kernels can run on
    Devices,
}

fn run(Cli { command, json }: Cli) -> Result<ExitCode> {
    let (report, status) = match command {
        Command::Solve(args) => {
            let (report, converged) = solve::run(&args)?;
            (report, if converged { ExitCode::SUCCESS } else { NOT_CONVERGED.into() })
        }
        Command::Info(args) => (info::run(&args)?, ExitCode::SUCCESS),
        Command::Devices => (devices::run(), ExitCode::SUCCESS),
    };
    report.print(json)?;
    Ok(status)
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        BAD_INPUT.into()
    })
}
