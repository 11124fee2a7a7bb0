//! `gridstride solve`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gridstride::dist::Group;
use gridstride::io::DenseFile;
use gridstride::solve::{
    Control, Info, Method, Options, Params, Precision, Preconditioner, Solver,
};
use gridstride::{Device, DeviceId};
use serde_json::json;
use signal_hook::consts::SIGINT;

use crate::input::{DeviceArg, MATRIX_HELP};
use crate::output::{Report, count, duration};
use crate::plot::{History, PlotFile};
use crate::progress::Bar;
use crate::system::{Loaded, System};
use crate::{Failure, Result};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[arg(default_value = "poisson3d:64", help = MATRIX_HELP)]
    matrix: PathBuf,

    /// b: a .mtx, .npy or text file, with a column for each system; `ones-solution` for A times
    /// ones; or `random` (seeded, in -1 to 1)
    #[arg(long, value_name = "FILE|ones-solution|random", default_value = "ones-solution")]
    rhs: PathBuf,

    /// The starting point, as such a file [default: zero]
    #[arg(long, value_name = "FILE")]
    x0: Option<PathBuf>,

    /// The iteration: cg for a definite matrix, minres for a symmetric one, the others for any
    #[arg(long, default_value = "cg", value_parser = named::<Method>(Method::NAMES))]
    method: Method,

    /// After how many iterations gmres restarts
    #[arg(long, value_name = "N", default_value = "30")]
    restart: usize,

    /// The type that the matrix and the vectors are stored in; x is as accurate in each
    #[arg(long, default_value = "f64", value_parser = named::<Precision>(Precision::NAMES))]
    precision: Precision,

    /// The preconditioner
    #[arg(long, default_value = "jacobi", value_parser = PossibleValuesParser::new(Preconditioner::NAMES))]
    precond: String,

    /// Converged means |b - A x| <= max(rtol |b|, atol)
    #[arg(long, default_value = "1e-8", value_parser = tolerance)]
    rtol: f64,

    /// The absolute tolerance
    #[arg(long, default_value = "0", value_parser = tolerance)]
    atol: f64,

    /// The most iterations [default: 10 for each row, and at least 1000]
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,

    /// Write x, also after a failure or Ctrl-C, as a .mtx or .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Draw how the residual fell, as a .svg or .png file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    /// Split the rows over the ranks of an MPI job: mpiexec -n 4 gridstride solve --distributed
    #[arg(long)]
    pub distributed: bool,

    #[command(flatten)]
    device: DeviceArg,
}

fn named<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = gridstride::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    value.ok_or("a tolerance is a number, at least 0")
}

/// How long each stage took.
struct Seconds {
    read: f64,
    setup: f64,
    solve: f64,
}

/// What was solved, and where.
struct Job<'a> {
    rows: usize,
    nnz: usize,
    device: DeviceId,
    group: &'a Group,
    seconds: Seconds,
}

/// Returns the report, and whether the solve converged. Of the `group`, only rank 0 writes files.
pub fn run(args: &Args, group: &Group) -> Result<(Report, bool)> {
    let leads = group.rank() == 0;
    let [out, plot] = [&args.out, &args.plot].map(|it| it.as_deref().filter(|_| leads));
    let out = group.agree(out.map(DenseFile::new).transpose().map_err(Failure::from))?;
    let plot = group.agree(plot.map(PlotFile::new).transpose())?;
    let start = Instant::now();
    let device = group.agree(args.device.open_among(group))?;
    let opened = Instant::now();

    let bar = Bar::new(leads);
    bar.announce("reading");
    let loaded = Loaded::read(group, &args.matrix, &args.rhs, args.x0.as_deref())?;
    let read = Instant::now();

    bar.announce("setting up");
    let System { a, rows, nnz, b, x0 } =
        loaded.into_device(&device, Some(group).filter(|_| args.distributed))?;
    let options =
        Options::default().method(args.method).precision(args.precision).restart(args.restart);
    let mut solver = Solver::new(&*a, options.preconditioner(args.precond.parse()?))?;
    solver.warm_up()?;
    group.agree(device.wait())?;
    let ready = Instant::now();

    bar.announce("solving");
    let (params, is_interrupted) =
        (Params::default().rtol(args.rtol).atol(args.atol), catch_interrupt()?);
    let params = args.max_iter.map_or(params, |limit| params.max_iterations(limit));
    let mut history = History::default();
    let (x, infos) = solver.solve_array(&b, x0.as_ref(), &params, |progress| {
        bar.show(progress);
        match plot {
            _ if is_interrupted.load(Ordering::Relaxed) => Control::Stop,
            Some(_) => Control::Within(history.note(progress)),
            None => Control::Continue,
        }
    })?;
    device.wait()?;
    let seconds = Seconds {
        solve: ready.elapsed().as_secs_f64(),
        read: (read - opened).as_secs_f64(),
        setup: (opened - start + (ready - read)).as_secs_f64(),
    };

    drop((solver, b));
    drop(a);
    bar.announce("writing");
    let x = match args.out {
        Some(_) if group.size() > 1 => group.gather(&x.to_device(&Device::cpu())?, 0)?,
        _ => Some(x),
    };
    let finish = || {
        out.zip(x).map_or(Ok(()), |(out, x)| out.write(&x))?;
        plot.map_or(Ok(()), |plot| {
            plot.history(&format!("{}: {}", args.matrix.display(), setting(args)), &history)
        })?;
        let worst = infos.iter().max_by(|a, b| {
            let by_residual = a.relative_residual.total_cmp(&b.relative_residual);
            b.converged().cmp(&a.converged()).then(by_residual)
        });
        let worst = worst
            .ok_or_else(|| format!("{}: there is no right-hand side in it", args.rhs.display()))?;
        let job = Job { rows, nnz, device: device.id(), group, seconds };
        Ok((report(args, &job, (worst, &infos)), worst.converged()))
    };
    group.agree(finish())
}

/// A flag that the first Ctrl-C sets. The second ends the process.
fn catch_interrupt() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, flag.clone())?;
    signal_hook::flag::register(SIGINT, flag.clone())?;
    Ok(flag)
}

fn setting(Args { method, precision, precond, .. }: &Args) -> String {
    format!("{method} in {precision}, preconditioner {precond}")
}

/// `info` is that of the system that went worst, among `all`.
fn report(args: &Args, job: &Job<'_>, (info, all): (&Info, &[Info])) -> Report {
    let Job { rows, nnz, device, group, ref seconds } = *job;
    let iterations = all.iter().map(|it| it.iterations).sum::<usize>();
    let final_precision = all.last().unwrap_or(info).final_precision;
    let mut json = json!({
        "converged": info.converged(),
        "reason": info.reason.to_string(),
        "detail": info.detail,
        "iterations": iterations,
        "relative_residual": info.relative_residual,
        "rows": rows,
        "nnz": nnz,
        "right_hand_sides": all.len(),
        "device": device.to_string(),
        "method": args.method.to_string(),
        "precision": args.precision.to_string(),
        "final_precision": final_precision.to_string(),
        "preconditioner": args.precond,
        "read_seconds": seconds.read,
        "setup_seconds": seconds.setup,
        "solve_seconds": seconds.solve,
    });
    if args.distributed {
        (json["ranks"], json["nccl"]) = (group.size().into(), group.uses_nccl().into());
    }

    let mut effort = count(iterations, "iteration", "iterations");
    if all.len() > 1 {
        effort += &format!(" for {} right-hand sides", all.len());
    }
    let result = match info.converged() {
        true => format!("converged in {effort}"),
        false => format!("did not converge after {effort}: {}", info.reason),
    };
    let stepped_up = format!(
        "stepped up to {final_precision}, since {} made too little progress",
        args.precision
    );
    let [read, setup, solve] = [seconds.read, seconds.setup, seconds.solve].map(duration);
    let each = match iterations {
        0 => String::new(),
        iterations => format!(" ({} an iteration)", duration(seconds.solve / iterations as f64)),
    };
    let size = format!("{}, {}", count(rows, "row", "rows"), count(nnz, "entry", "entries"));
    let engine = if group.uses_nccl() { "MPI and NCCL" } else { "MPI" };
    let summary = [
        ("matrix", Some(format!("{}: {size}", args.matrix.display()))),
        ("solver", Some(format!("{}, on {device}", setting(args)))),
        ("ranks", args.distributed.then(|| format!("{}, which talk by {engine}", group.size()))),
        ("precision", (final_precision != args.precision).then_some(stepped_up)),
        ("result", Some(result)),
        ("cause", info.detail.clone()),
        (
            "residual",
            Some(format!("{:.2e} relative to b, recomputed from x", info.relative_residual)),
        ),
        ("time", Some(format!("{read} to read, {setup} to set up, {solve} to solve{each}"))),
        ("plot", args.plot.as_ref().map(|path| format!("written to {}", path.display()))),
        ("x", args.out.as_ref().map(|path| format!("written to {}", path.display()))),
    ];
    Report::new(json, summary.into_iter().filter_map(|(label, text)| Some((label, text?))))
}
