//! `gridstride info`.

use std::path::PathBuf;

use serde_json::json;

use crate::Result;
use crate::input::{MATRIX_HELP, load_matrix};
use crate::output::{Report, count};
use crate::plot::PlotFile;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,

    /// Draw where the entries are, as a .svg or .png file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Report> {
    let plot = args.plot.as_deref().map(PlotFile::new).transpose()?;
    let matrix = load_matrix(&args.matrix)?;
    plot.map_or(Ok(()), |plot| plot.pattern(&args.matrix.display().to_string(), &matrix))?;
    let ((rows, cols), nnz) = (matrix.shape(), matrix.nnz());
    let (sum, norm) = (matrix.sum(), matrix.frobenius_norm());
    let (symmetric, symmetry) = match matrix.asymmetry()? {
        _ if rows != cols => (false, "no: it is not square".to_owned()),
        None if matrix.imaginary().is_some() => (matrix.is_symmetric()?, "Hermitian".to_owned()),
        None => (true, "yes".to_owned()),
        _ if matrix.imaginary().is_some() && matrix.is_symmetric()? => {
            (true, "yes, but not Hermitian".to_owned())
        }
        Some(worst) if worst.is_rounding() => {
            (false, format!("only up to rounding ({:.1e})", worst.size))
        }
        Some(worst) => (
            false,
            format!("no: least so in row {} and column {}", worst.row + 1, worst.column + 1),
        ),
    };
    let longest = (0..rows).map(|row| matrix.row(row).len()).max().unwrap_or(0);

    let json = json!({
        "rows": rows,
        "cols": cols,
        "nnz": nnz,
        "sum": sum,
        "frobenius_norm": norm,
        "symmetric": symmetric,
    });
    let summary = [
        ("matrix", args.matrix.display().to_string()),
        ("shape", format!("{}, {}", count(rows, "row", "rows"), count(cols, "column", "columns"))),
        ("stored", format!("{}, at most {longest} in a row", count(nnz, "entry", "entries"))),
        ("symmetric", symmetry),
        ("sum", format!("{sum:?}")),
        ("Frobenius norm", format!("{norm:?}")),
    ];
    Ok(Report::new(json, summary))
}
