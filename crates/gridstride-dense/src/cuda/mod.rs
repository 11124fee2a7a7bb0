//! NVIDIA's libraries, which are loaded when they are first needed.

use std::ffi::c_int;

use gridstride_kernels::DType;
use gridstride_runtime::{Error, Result};

/// Calls a function of a library, whose parameters have the types of these arguments, and turns its
/// status into a `Result`. An address stands for a pointer.
macro_rules! call {
    ($library:ident.$function:ident($($arg:expr),* $(,)?)) => {
        call!($library[stringify!($function), stringify!($function)]($($arg),*))
    };
    ($library:ident[$name:expr, $symbol:expr]($($arg:expr),* $(,)?)) => {
        $library
            .function::<unsafe extern "C" fn($(call!(@ $arg)),*) -> std::ffi::c_int>($symbol)
            .and_then(|function| $crate::cuda::check($name, function($($arg),*)))
    };
    (@ $arg:expr) => { _ };
}

pub mod blas;
pub mod dnn;
mod dnn_graph;
pub mod fft;
pub mod solver;

fn check(call: &'static str, status: c_int) -> Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(Error::Driver { call, status: format!("status {status}") })
    }
}

/// The status that [`check`] made this error from.
fn status_of(error: &Error) -> Option<c_int> {
    let Error::Driver { status, .. } = error else { return None };
    status.strip_prefix("status ")?.parse().ok()
}

/// The `cudaDataType`.
fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::C64 => 4,
        DType::C128 => 5,
        DType::BF16 => 14,
        _ => unreachable!("no library takes {dtype}"),
    }
}
