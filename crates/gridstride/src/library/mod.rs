//! Operators from shared libraries, which are built apart from gridstride, in Rust, C or CUDA.
//!
//! ```no_run
//! use gridstride::{Array, Device, library};
//!
//! // SAFETY: we trust this file.
//! let mine = unsafe { library::load("mine/target/release/libmine.so")? };
//! let device = Device::from_env()?;
//! let x = Array::from_slice(&device, &[2], &[1.0_f32, 2.0])?;
//! let y = mine.operator("scale")?.call(&[&x]).attribute("factor", 3).run()?;
//! assert_eq!(y[0].to_vec::<f32>()?, [3.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The manual's page on operator libraries says how to write one.

mod call;
mod check;
mod gradient;
#[doc(hidden)]
pub mod passes;

use std::fmt;
use std::path::Path;

pub use call::Call;
pub use check::{Finding, Verdict};
use gridstride_abi::host::{self, Description, Pass};
pub use gridstride_abi::host::{ABI_VERSION, HEADER, LoadError};
pub use gridstride_abi::library::{Argument, Attribute, Signature, Value};

use crate::DeviceId;
use crate::array::{Array, Error, Result};

/// Loads the library in this file, and no other. It stays loaded for the rest of the process.
///
/// Each call gives operators with new state. If the file has been built again since, it also gives
/// the new code, while the earlier operators keep the old.
///
/// # Safety
///
/// The file's code runs in this process. It must keep to the ABI, as safe Rust on the kit does.
pub unsafe fn load(path: impl AsRef<Path>) -> Result<Library, LoadError> {
    // SAFETY: the caller's promise.
    let description = unsafe { host::open(path.as_ref())? };
    let operators =
        description.entries.iter().map(|it| Operator(host::Operator::new(it))).collect();
    Ok(Library { description, operators })
}

/// The operators of one file. Those of another may have the same names.
#[derive(Clone)]
pub struct Library {
    description: &'static Description,
    operators: Vec<Operator>,
}

impl Library {
    /// What it calls itself.
    pub fn name(&self) -> &'static str {
        self.description.name
    }

    /// What it is for.
    pub fn doc(&self) -> &'static str {
        self.description.doc
    }

    /// The version of the ABI that it was made for.
    pub fn abi_version(&self) -> u32 {
        self.description.abi_version
    }

    /// All that it offers.
    pub fn operators(&self) -> &[Operator] {
        &self.operators
    }

    /// The one with this name.
    pub fn operator(&self, name: &str) -> Result<&Operator> {
        self.operators.iter().find(|it| it.signature().name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.operators.iter().map(|it| it.signature().name));
            Error::Value(format!("{}: there is no operator `{name}` among {names:?}", self.name()))
        })
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.operators).finish()
    }
}

/// A function of arrays, from a [`Library`], which it may outlast. Its clones share its state.
#[derive(Clone)]
pub struct Operator(host::Operator);

impl Operator {
    /// What it takes and gives, and what it does.
    #[inline]
    pub fn signature(&self) -> &'static Signature {
        self.0.signature()
    }

    /// The name of its library.
    pub fn library(&self) -> &'static str {
        self.0.library()
    }

    /// Whether it has code for this kind of device.
    pub fn runs_on(&self, device: DeviceId) -> bool {
        self.0.runs(Pass::Forward, device)
    }

    /// Whether it has a gradient there.
    pub fn has_gradient_on(&self, device: DeviceId) -> bool {
        self.signature().is_differentiable() && self.0.runs(Pass::Backward, device)
    }

    /// Whether it keeps anything between calls.
    pub fn has_state(&self) -> bool {
        self.0.has_state()
    }

    /// The same operator with a new state.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self(self.0.fresh())
    }

    /// Starts a call with these inputs, after which optional ones may be missing.
    #[inline]
    pub fn call<'a>(&'a self, inputs: &[&'a Array]) -> Call<'a> {
        Call::new(self, inputs)
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.library(), self.signature())
    }
}

impl From<gridstride_abi::library::Error> for Error {
    fn from(error: gridstride_abi::library::Error) -> Self {
        use gridstride_abi::library::Error as Own;
        match error {
            Own::Shape(text) => Self::Shape(text),
            Own::Type(text) => Self::DType(text),
            Own::Value(text) => Self::Value(text),
            Own::Device(error) => Self::Device(error),
            other => Self::Device(crate::Error::Operator(other.to_string())),
        }
    }
}
