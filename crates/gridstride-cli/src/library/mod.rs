//! `gridstride library`.

mod check;
mod inspect;
mod new;

use std::path::{Path, PathBuf};

use gridstride::library::{self, Library};
use serde_json::json;

use crate::Result;
use crate::output::Report;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a crate with a first operator, in Rust
    New(new::Args),
    /// Print gridstride.h, for a library in C, C++ or CUDA
    Header,
    /// List what a library offers. This runs its code
    Inspect {
        /// The shared library
        path: PathBuf,
    },
    /// Test each operator of a library on its example. This runs its code
    Check(check::Args),
}

fn load(path: &Path) -> Result<Library> {
    // SAFETY: the user has named the file.
    Ok(unsafe { library::load(path)? })
}

/// Also returns whether all was well.
pub fn run(command: &Command) -> Result<(Report, bool)> {
    let report = match command {
        Command::New(args) => new::run(args)?,
        Command::Header => Report::text(json!({ "header": library::HEADER }), library::HEADER),
        Command::Inspect { path } => inspect::run(&load(path)?),
        Command::Check(args) => return check::run(args),
    };
    Ok((report, true))
}
