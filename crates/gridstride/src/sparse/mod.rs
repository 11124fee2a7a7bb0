//! Sparse matrices of `f64`.
//!
//! ```
//! use gridstride::sparse::CsrMatrix;
//! use gridstride::{Buffer, Device};
//!
//! let device = Device::from_env()?;
//! let a = CsrMatrix::from_entries((2, 3), [(0, 0, 1.0), (0, 2, 2.0), (1, 1, 3.0)])?;
//! let x = Buffer::from_slice(&device, &[1.0, 10.0, 100.0])?;
//! let mut y = Buffer::zeros(&device, 2)?;
//! a.to_device(&device)?.multiply(&x, &mut y)?;
//! assert_eq!(y.to_vec()?, [201.0, 30.0]);
//! # Ok::<(), gridstride::Error>(())
//! ```

mod csr;
mod device;
pub mod models;
mod properties;

pub use csr::CsrMatrix;
pub use device::DeviceMatrix;
pub use gridstride_kernels::sparse::SparseIndex;
pub use properties::Asymmetry;
