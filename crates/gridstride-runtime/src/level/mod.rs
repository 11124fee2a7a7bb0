//! The levels at which a kernel's threads work together, written in the kernel language.

mod block;
mod columns;
mod device_team;
mod grid;
mod lanes;
mod reduce;
mod scan;
mod scratch;
mod team;

pub use columns::{Columns, ColumnsMut, Indices};
pub use device_team::DeviceTeam;
pub use grid::{Grid, has_lanes};
pub use gridstride_lang::ir::WARP_SIZE;
pub use lanes::{Lanes, warp_reduce};
pub(crate) use reduce::{Members, fold, fold_short, gather_totals};
pub(crate) use scan::{scan_tile, tile_len, tree_len};
pub use scratch::{DynamicShared, InBuffer, InScratch, Scratch, TeamSlice};
pub use team::Team;
