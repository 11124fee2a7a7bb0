//! Devices, streams, buffers and launches, over the back ends `cpu`, `cuda` and `sim`.
//!
//! This crate knows no particular algorithm. Depend on `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate self as gridstride;

mod buffer;
pub mod cpu;
mod cuda;
mod device;
mod error;
mod fork;
mod launch;
pub mod level;
mod sim;
mod stream;

pub use buffer::{Buffer, Reduced, Staged};
pub use device::{Device, DeviceId, DeviceInfo};
pub use error::{Error, Result};
pub use launch::{InPlace, Limits, Operand, Shape, Stores, Work};
pub use level::{Max, Min, Reducer, Sum};
pub use sim::SimOptions;
pub use stream::Stream;

/// What the macros' expansions refer to.
#[doc(hidden)]
pub mod __private {
    pub use gridstride_lang::__private::*;

    pub use crate::launch::Signature;
    pub use crate::{Buffer, Operand, Reduced, Reducer, Result, Shape, Stores, Stream, Work};

    pub mod launch {
        pub use crate::launch::{for_each, lanes, map, map_reduce, reduce, team};
    }
}
