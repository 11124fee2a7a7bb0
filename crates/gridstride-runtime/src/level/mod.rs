//! The levels at which a kernel's threads work together, written in the kernel language.

mod columns;
mod grid;
mod reduce;
mod reducer;
mod team;

pub use columns::{Columns, ColumnsMut, Indices};
pub use grid::{Grid, has_lanes};
pub use gridstride_lang::ir::WARP_SIZE;
pub use reduce::warp_reduce;
pub(crate) use reduce::{grid_reduce, grid_reduce_scratch};
pub use reducer::{Max, Min, Reducer, Sum};
pub use team::DeviceTeam;
