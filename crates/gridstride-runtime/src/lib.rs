//! Devices, streams, buffers and launches, over the back ends `cpu`, `cuda` and `sim`.
//!
//! This crate knows no particular algorithm. Depend on `gridstride`, not on this.

// Lets the macros' paths resolve here as they do in a user's crate.
extern crate self as gridstride;

mod buffer;
mod complaint;
pub mod cpu;
mod cuda;
mod device;
mod error;
mod fork;
mod graph;
pub mod guest;
mod launch;
pub mod level;
mod loan;
mod profile;
mod sim;
mod stream;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::{Buffer, Lender, Memory, Offsets, Reduced, Staged};
pub use complaint::Complaint;
pub use cuda::libraries;
pub use device::{Device, DeviceId, DeviceInfo};
pub use error::{Error, Result};
pub use fork::{Lazy, PerProcess};
pub use graph::Graph;
pub use gridstride_lang::reducer::{Max, Min, Reducer, Scan, Sum};
pub use launch::{
    Domain, Geometry, InPlace, IntoDomain, Limits, Operand, Shape, Stores, Teams, Tiles, Tiling,
    Tuning, Work, formula,
};
pub use loan::{Loan, Source};
pub use sim::SimOptions;
pub use stream::Stream;

/// All that kernels are written and launched with, which `gridstride` and the kit for operator
/// libraries both export.
pub mod language {
    pub use gridstride_lang::cell::{
        Atomic, AtomicView, Atomics, Order, Volatile, Volatiles, fence,
    };
    pub use gridstride_lang::fault::{AccessKind, Fault, FaultKind, Site, ThreadId};
    pub use gridstride_lang::param::{Output, Param, Parts, Storage, StorageMut};
    pub use gridstride_lang::reducer::{
        And, Max, MaxAt, Min, MinAt, Or, Prefix, Product, Reducer, Scan, Segmented, Sum,
    };
    pub use gridstride_lang::view::{
        BufferView, BufferViewMut, ColumnMajor, Layout, ReadOnly, RowMajor, Strided, View,
        ViewError, Writable,
    };
    pub use gridstride_lang::{
        Arithmetic, Complex, DType, Element, Float, HasDType, Int, Num, Philox, Scalar, ScalarType,
        SharedSlice, bf16, f16,
    };
    pub use gridstride_macros::device;

    pub use crate::level::{
        DynamicShared, Grid, InBuffer, InScratch, Lanes, Scratch, Team, TeamSlice, WARP_SIZE,
    };
    pub use crate::{
        Buffer, Device, DeviceId, DeviceInfo, Domain, Error, Graph, InPlace, IntoDomain, Offsets,
        Operand, Reduced, Result, Shape, SimOptions, Staged, Stores, Stream, Teams,
    };
}

/// What the macros' expansions refer to.
#[doc(hidden)]
pub mod __private {
    pub use gridstride_lang::__private::*;
    pub use gridstride_lang::param::StorageMut;

    pub use crate::launch::Signature;
    pub use crate::{
        Buffer, IntoDomain, Operand, Reduced, Reducer, Result, Scan, Shape, Stores, Stream, Teams,
        Tiles, Work,
    };

    pub mod launch {
        pub use crate::launch::{device_team, domain, elementwise, indexed, lanes, teams, tiles};
    }
}

/// Nothing behind our locks is left half-changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
