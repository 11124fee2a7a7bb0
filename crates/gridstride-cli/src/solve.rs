//! `gridstride solve`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueEnum;
use gridstride::io::{VectorFile, read_vector};
use gridstride::solve::{Cg, Info, Params, Preconditioner};
use gridstride::sparse::CsrMatrix;
use gridstride::{Buffer, Device};
use serde_json::json;

use crate::Result;
use crate::input::{DeviceArg, MATRIX_HELP, load_matrix};
use crate::output::{Report, count, duration};
use crate::progress::Bar;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[arg(default_value = "poisson3d:64", help = MATRIX_HELP)]
    matrix: PathBuf,

    /// b: a .mtx or .npy file, `ones-solution` for A times ones, or `random` (seeded, in -1 to 1)
    #[arg(long, value_name = "FILE|ones-solution|random", default_value = "ones-solution")]
    rhs: PathBuf,

    /// The starting point, as a .mtx or .npy file [default: zero]
    #[arg(long, value_name = "FILE")]
    x0: Option<PathBuf>,

    /// The iteration
    #[arg(long, default_value = "cg")]
    method: Method,

    /// The type that the matrix and the vectors are stored in
    #[arg(long, default_value = "f64")]
    precision: Precision,

    /// The preconditioner
    #[arg(long, default_value = "jacobi")]
    precond: Precond,

    /// Converged means |b - A x| <= max(rtol |b|, atol)
    #[arg(long, default_value = "1e-8", value_parser = tolerance)]
    rtol: f64,

    /// The absolute tolerance
    #[arg(long, default_value = "0", value_parser = tolerance)]
    atol: f64,

    /// The most iterations [default: 10 for each row, and at least 1000]
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,

    /// Write x, also after a failure, as a .mtx or .npy file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    #[command(flatten)]
    device: DeviceArg,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    Cg,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precond {
    None,
    Jacobi,
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    value.ok_or("a tolerance is a number, at least 0")
}

/// A choice as the option spells it.
fn spelling(choice: impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is hidden").get_name().to_owned()
}

/// How long each stage took.
struct Seconds {
    read: f64,
    setup: f64,
    solve: f64,
}

/// Returns the report, and whether the solve converged.
pub fn run(args: &Args) -> Result<(Report, bool)> {
    let out = args.out.as_ref().map(VectorFile::new).transpose()?;
    let start = Instant::now();
    let device = args.device.open()?;
    let opened = Instant::now();

    let bar = Bar::new();
    bar.announce("reading");
    let matrix = load_matrix(&args.matrix)?;
    let rows = matrix.shape().0;
    let rhs = Rhs::read(&args.rhs, rows)?;
    let x0 = args.x0.as_ref().map(|path| read_fitting(path, rows)).transpose()?;
    let read = Instant::now();

    bar.announce("setting up");
    let preconditioner = match args.precond {
        Precond::None => Preconditioner::None,
        Precond::Jacobi => Preconditioner::Jacobi,
    };
    let mut solver = Cg::new(&device, &matrix, preconditioner)?;
    let b = rhs.upload(&device, &matrix)?;
    let mut x =
        x0.map_or_else(|| Buffer::zeros(&device, rows), |x0| Buffer::from_slice(&device, &x0))?;
    device.wait()?;
    let ready = Instant::now();

    bar.announce("solving");
    let params = Params::default().rtol(args.rtol).atol(args.atol);
    let params = args.max_iter.map_or(params, |limit| params.max_iterations(limit));
    let info = solver.solve_with_progress(&b, &mut x, &params, |progress| bar.show(progress))?;
    let seconds = Seconds {
        solve: ready.elapsed().as_secs_f64(),
        read: (read - opened).as_secs_f64(),
        setup: (opened - start + (ready - read)).as_secs_f64(),
    };

    drop((solver, b));
    if let Some(out) = out {
        bar.announce("writing");
        out.write(&x.to_vec()?)?;
    }
    Ok((report(args, &device, &matrix, &info, &seconds), info.converged()))
}

enum Rhs {
    OnesSolution,
    Random,
    Given(Vec<f64>),
}

impl Rhs {
    fn read(name: &Path, rows: usize) -> Result<Self> {
        Ok(match name.to_str() {
            Some("ones-solution") => Self::OnesSolution,
            Some("random") => Self::Random,
            _ => Self::Given(read_fitting(name, rows)?),
        })
    }

    fn upload(self, device: &Device, matrix: &CsrMatrix) -> Result<Buffer<f64>> {
        let mut b = Buffer::stage(device, matrix.shape().0)?;
        let mut rng = fastrand::Rng::with_seed(0);
        for (row, element) in b.iter_mut().enumerate() {
            *element = match &self {
                Self::OnesSolution => matrix.row(row).map(|(_, value)| value).sum(),
                Self::Random => 2.0 * rng.f64() - 1.0,
                Self::Given(values) => values[row],
            };
        }
        Ok(b.finish()?)
    }
}

fn read_fitting(path: &Path, rows: usize) -> Result<Vec<f64>> {
    let vector = read_vector(path)?;
    if vector.len() != rows {
        let (found, rows) =
            (count(vector.len(), "element", "elements"), count(rows, "row", "rows"));
        return Err(format!(
            "{}: the vector has {found}, but the matrix has {rows}",
            path.display()
        )
        .into());
    }
    Ok(vector)
}

fn report(
    args: &Args,
    device: &Device,
    matrix: &CsrMatrix,
    info: &Info,
    seconds: &Seconds,
) -> Report {
    let (rows, nnz) = (matrix.shape().0, matrix.nnz());
    let (method, precision, precond) =
        (spelling(args.method), spelling(args.precision), spelling(args.precond));
    let json = json!({
        "converged": info.converged(),
        "reason": info.reason.to_string(),
        "detail": info.detail,
        "iterations": info.iterations,
        "relative_residual": info.relative_residual,
        "rows": rows,
        "nnz": nnz,
        "device": device.id().to_string(),
        "method": method,
        "precision": precision,
        "final_precision": precision,
        "preconditioner": precond,
        "read_seconds": seconds.read,
        "setup_seconds": seconds.setup,
        "solve_seconds": seconds.solve,
    });

    let iterations = count(info.iterations, "iteration", "iterations");
    let result = match info.converged() {
        true => format!("converged in {iterations}"),
        false => format!("did not converge after {iterations}: {}", info.reason),
    };
    let [read, setup, solve] = [seconds.read, seconds.setup, seconds.solve].map(duration);
    let each = match info.iterations {
        0 => String::new(),
        iterations => format!(" ({} an iteration)", duration(seconds.solve / iterations as f64)),
    };
    let size = format!("{}, {}", count(rows, "row", "rows"), count(nnz, "entry", "entries"));
    let summary = [
        ("matrix", Some(format!("{}: {size}", args.matrix.display()))),
        (
            "solver",
            Some(format!("{method} in {precision}, preconditioner {precond}, on {}", device.id())),
        ),
        ("result", Some(result)),
        ("cause", info.detail.clone()),
        (
            "residual",
            Some(format!("{:.2e} relative to b, recomputed from x", info.relative_residual)),
        ),
        ("time", Some(format!("{read} to read, {setup} to set up, {solve} to solve{each}"))),
        ("x", args.out.as_ref().map(|path| format!("written to {}", path.display()))),
    ];
    Report::new(json, summary.into_iter().filter_map(|(label, text)| Some((label, text?))))
}
