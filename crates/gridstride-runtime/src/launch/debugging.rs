//! The environment's switches for debugging launches.

use std::env;

use crate::Lazy;

/// `GRIDSTRIDE_SYNC`: whether each launch waits, so that it returns its own fault.
pub fn waits_after_launch() -> bool {
    static IS_SET: Lazy<bool> =
        Lazy::new(|| env::var_os("GRIDSTRIDE_SYNC").is_some_and(|it| !it.is_empty() && it != "0"));
    *IS_SET
}

/// `GRIDSTRIDE_PRINT`: whether to print the CUDA C of the kernel with this name.
pub fn prints(kernel: &str) -> bool {
    env::var("GRIDSTRIDE_PRINT").is_ok_and(|names| names.split(',').any(|name| name == kernel))
}
