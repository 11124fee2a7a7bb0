//! `gridstride library new`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::Result;
use crate::output::Report;

const MANIFEST: &str = include_str!("../../template/Cargo.toml.in");
const SOURCE: &str = include_str!("../../template/src/lib.rs");
/// Names that Cargo refuses, or that the crate's own code needs.
const RESERVED: &str =
    "alloc build core deps examples gridstride gridstride_abi incremental proc_macro std test";

#[derive(clap::Args)]
pub struct Args {
    /// The name of the crate and of its folder
    name: String,

    /// Take the kit from this checkout [default: the one that built this command, else crates.io]
    #[arg(long, value_name = "DIR")]
    gridstride_path: Option<PathBuf>,
}

pub fn run(Args { name, gridstride_path }: &Args) -> Result<Report> {
    let identifier = name.replace('-', "_");
    if !name.starts_with(|it: char| it.is_ascii_alphabetic())
        || !identifier.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    {
        return Err(format!(
            "the name {name:?} is not a letter and then letters, digits, `_` or `-`"
        )
        .into());
    }
    if RESERVED.split(' ').any(|it| it == identifier) {
        return Err(format!("a crate cannot have the name `{name}`: choose another").into());
    }
    if fs::symlink_metadata(name).is_ok() {
        return Err(format!("./{name} exists already: choose another name").into());
    }
    let source = gridstride_path.as_deref().map_or_else(default_source, source_in)?;

    // The folder appears whole, or not at all.
    let draft = tempfile::Builder::new().prefix(".gridstride-").tempdir_in(".")?;
    let folder = draft.path().join(name);
    fs::create_dir_all(folder.join("src"))?;
    fs::write(
        folder.join("Cargo.toml"),
        MANIFEST.replace("{name}", name).replace("{source}", &source),
    )?;
    fs::write(folder.join("src/lib.rs"), SOURCE)?;
    fs::write(folder.join(".gitignore"), "/target/\n")?;
    fs::rename(folder, name)?;

    let library = format!("target/release/lib{identifier}.so");
    let summary = [
        ("wrote", format!("./{name}, with the operator `scale` in src/lib.rs")),
        ("build", format!("cd {name} && cargo build --release")),
        ("test", format!("cargo test && gridstride library check {library}")),
    ];
    Ok(Report::new(json!({ "path": name, "library": format!("{name}/{library}") }), summary))
}

/// The checkout that this command was built from, while that is there, and else the published kit.
fn default_source() -> Result<String> {
    source_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
        .or_else(|_| Ok(format!("version = \"{}\"", env!("CARGO_PKG_VERSION"))))
}

fn source_in(checkout: &Path) -> Result<String> {
    let manifest =
        fs::canonicalize(checkout.join("crates/gridstride-abi/Cargo.toml")).map_err(|_| {
            format!(
                "{} is no checkout of gridstride: it lacks crates/gridstride-abi",
                checkout.display()
            )
        })?;
    let kit = manifest.parent().and_then(Path::to_str).ok_or("Cargo needs a path that is UTF-8")?;
    // A string of JSON's is one of TOML's.
    Ok(format!("path = {}", json!(kit)))
}
