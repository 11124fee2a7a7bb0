//! Compiled kernels on disk.
//!
//! A file is a cubin followed by its SHA-256, and appears by an atomic rename. The cache only saves
//! time: a file that is missing, damaged or cannot be written is no error.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

use super::nvrtc::Target;

const CHECKSUM_BYTES: usize = 32;

/// The place of one kernel for one target.
pub struct Entry(Option<PathBuf>);

fn directory() -> Option<PathBuf> {
    let chosen = env::var_os("GRIDSTRIDE_CACHE_DIR").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("gridstride")))
}

impl Entry {
    /// NVRTC's exact version is not in the name: asking for it would mean loading NVRTC.
    pub fn new(symbol: &str, source: &str, target: Target) -> Self {
        let key = Sha256::new()
            .chain_update(format!("{:?} {}\n", target.options(), target.newest_major))
            .chain_update(source)
            .finalize();
        let key: String = key[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!("{symbol:.64}-sm_{}-{key}.cubin", target.architecture);
        Self(directory().map(|directory| directory.join(name)))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let mut cubin = fs::read(self.0.as_ref()?).ok()?;
        let checksum = cubin.split_off(cubin.len().checked_sub(CHECKSUM_BYTES)?);
        (Sha256::digest(&cubin)[..] == checksum).then_some(cubin)
    }

    pub fn write(&self, cubin: &[u8]) {
        _ = self.0.as_deref().map(|path| write_atomically(path, cubin));
    }
}

fn write_atomically(path: &Path, cubin: &[u8]) -> io::Result<()> {
    let directory = path.parent().expect("an entry is in a directory");
    fs::create_dir_all(directory)?;
    let mut file =
        tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    file.write_all(cubin)?;
    file.write_all(&Sha256::digest(cubin))?;
    file.persist(path)?;
    Ok(())
}
