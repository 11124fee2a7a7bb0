//! `gridstride solve`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gridstride::io::{DenseFile, read_dense};
use gridstride::solve::{
    Control, Info, Method, Options, Params, Precision, Preconditioner, Solver,
};
use gridstride::sparse::{CsrArray, CsrMatrix};
use gridstride::{Array, Buffer, DType, Device};
use serde_json::json;
use signal_hook::consts::SIGINT;

use crate::Result;
use crate::input::{DeviceArg, MATRIX_HELP, load_matrix};
use crate::output::{Report, count, duration};
use crate::plot::{History, PlotFile};
use crate::progress::Bar;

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

/// Returns the report, and whether the solve converged.
pub fn run(args: &Args) -> Result<(Report, bool)> {
    let out = args.out.as_ref().map(DenseFile::new).transpose()?;
    let plot = args.plot.as_deref().map(PlotFile::new).transpose()?;
    let start = Instant::now();
    let device = args.device.open()?;
    let opened = Instant::now();

    let bar = Bar::new();
    bar.announce("reading");
    let matrix = load_matrix(&args.matrix)?;
    let b = right_hand_side(&args.rhs, &matrix)?;
    let x0 = args.x0.as_ref().map(|path| read_fitting(path, matrix.shape().0)).transpose()?;
    let read = Instant::now();

    bar.announce("setting up");
    let mut a = matrix.into_device(&device)?;
    if x0.iter().chain([&b]).any(|it| it.dtype().is_complex()) {
        a = a.astype(DType::C128)?;
    }
    let options =
        Options::default().method(args.method).precision(args.precision).restart(args.restart);
    let mut solver = Solver::new(&a, options.preconditioner(args.precond.parse()?))?;
    solver.warm_up()?;
    let (b, x0) = ({ b }.to_device(&device)?, x0.map(|it| it.to_device(&device)).transpose()?);
    device.wait()?;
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
    bar.announce("writing");
    out.map_or(Ok(()), |out| out.write(&x))?;
    plot.map_or(Ok(()), |plot| {
        plot.history(&format!("{}: {}", args.matrix.display(), setting(args)), &history)
    })?;
    let worst = infos.iter().max_by(|a, b| {
        b.converged().cmp(&a.converged()).then(a.relative_residual.total_cmp(&b.relative_residual))
    });
    let worst = worst
        .ok_or_else(|| format!("{}: there is no right-hand side in it", args.rhs.display()))?;
    Ok((report(args, &a, (worst, &infos), &seconds), worst.converged()))
}

/// A flag that the first Ctrl-C sets. The second ends the process.
fn catch_interrupt() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, flag.clone())?;
    signal_hook::flag::register(SIGINT, flag.clone())?;
    Ok(flag)
}

fn right_hand_side(name: &Path, matrix: &CsrMatrix) -> Result<Array> {
    let (rows, mut rng) = (matrix.shape().0, fastrand::Rng::with_seed(0));
    let vector = |element: &mut dyn FnMut(usize) -> f64| -> Result<Array> {
        let mut b = Buffer::stage(&Device::cpu(), rows)?;
        b.iter_mut().enumerate().for_each(|(row, it)| *it = element(row));
        Ok(Array::from_buffer(&[rows], b.finish()?)?)
    };
    let row_sums = |mut values: &[f64]| {
        vector(&mut |row| {
            values.split_off(..matrix.row(row).len()).unwrap_or_default().iter().sum()
        })
    };
    match (name.to_str(), matrix.imaginary()) {
        (Some("ones-solution"), None) => row_sums(matrix.values()),
        (Some("ones-solution"), Some(imaginary)) => {
            Ok(gridstride::array::from_parts(&row_sums(matrix.values())?, &row_sums(imaginary)?)?)
        }
        (Some("random"), _) => vector(&mut |_| 2.0 * rng.f64() - 1.0),
        _ => read_fitting(name, rows),
    }
}

fn read_fitting(path: &Path, rows: usize) -> Result<Array> {
    let vectors = read_dense(path)?;
    let found = match *vectors.shape() {
        [len, ..] if len == rows => return Ok(vectors),
        [len] => format!("the vector has {}", count(len, "element", "elements")),
        ref shape => format!("the vectors have {} each", count(shape[0], "element", "elements")),
    };
    Err(format!("{}: {found}, but the matrix has {}", path.display(), count(rows, "row", "rows"))
        .into())
}

fn setting(Args { method, precision, precond, .. }: &Args) -> String {
    format!("{method} in {precision}, preconditioner {precond}")
}

/// `info` is that of the system that went worst, among `all`.
fn report(args: &Args, a: &CsrArray, (info, all): (&Info, &[Info]), seconds: &Seconds) -> Report {
    let (rows, nnz, iterations) =
        (a.shape().0, a.nnz(), all.iter().map(|it| it.iterations).sum::<usize>());
    let final_precision = all.last().unwrap_or(info).final_precision;
    let json = json!({
        "converged": info.converged(),
        "reason": info.reason.to_string(),
        "detail": info.detail,
        "iterations": iterations,
        "relative_residual": info.relative_residual,
        "rows": rows,
        "nnz": nnz,
        "right_hand_sides": all.len(),
    "device": a.device().to_string(),
        "method": args.method.to_string(),
        "precision": args.precision.to_string(),
        "final_precision": final_precision.to_string(),
        "preconditioner": args.precond,
        "read_seconds": seconds.read,
        "setup_seconds": seconds.setup,
        "solve_seconds": seconds.solve,
    });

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
    let summary = [
        ("matrix", Some(format!("{}: {size}", args.matrix.display()))),
        ("solver", Some(format!("{}, on {}", setting(args), a.device()))),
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
