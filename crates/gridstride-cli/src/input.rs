//! The arguments that several commands have.

use std::path::Path;

use gridstride::Device;
use gridstride::dist::Group;
use gridstride::io::read_matrix_share;
use gridstride::sparse::models::Model;
use gridstride::sparse::{CsrMatrix, Share};

use crate::Result;

#[derive(clap::Args)]
pub struct DeviceArg {
    /// auto, cpu, cuda, cuda:N or sim [default: GRIDSTRIDE_DEVICE, else auto]
    #[arg(long)]
    device: Option<String>,
}

impl DeviceArg {
    pub fn open(&self) -> gridstride::Result<Device> {
        self.open_among(&Group::alone())
    }

    pub fn open_among(&self, group: &Group) -> gridstride::Result<Device> {
        self.device.as_deref().map_or_else(|| group.device_from_env("auto"), |it| group.device(it))
    }
}

pub const MATRIX_HELP: &str = "A Matrix Market file, gzipped or not; SciPy's .npz; a SuiteSparse .tar.gz; \
    or a model: poisson2d:N, poisson3d:N or diffusion3d:N";

/// Builds the model that `name` names, or reads the file.
pub fn load_matrix(name: &Path) -> Result<CsrMatrix> {
    load_share(name, Share::WHOLE)
}

/// The same for one share of the rows.
pub fn load_share(name: &Path, share: Share) -> Result<CsrMatrix> {
    if name.exists() {
        return Ok(read_matrix_share(name, share)?);
    }
    let text = name.to_string_lossy();
    let (model, side) = text.split_once(':').unwrap_or((&text, ""));
    let chosen = match model {
        "poisson2d" => Model::Poisson2d,
        "poisson3d" => Model::Poisson3d,
        "diffusion3d" => Model::Diffusion3d,
        _ if side.parse::<usize>().is_ok() => {
            return Err(format!(
                "{text}: no such file or model; the models are poisson2d, poisson3d and diffusion3d"
            )
            .into());
        }
        _ => return Ok(read_matrix_share(name, share)?),
    };
    match side.parse() {
        Ok(side @ 1..) => {
            Ok(chosen.rows(side, share).map_err(|error| format!("{text}: {error}"))?)
        }
        _ => Err(format!(
            "{text}: a model needs the number of points along its side, as in {model}:64"
        )
        .into()),
    }
}
