//! The levels at which a kernel's threads work together, written in the kernel language.

mod block;
mod cache;
mod chain;
mod columns;
mod device_team;
mod grid;
mod lanes;
mod reduce;
mod runs;
mod scan;
mod scratch;
mod team;
mod tile;

pub use cache::{prefetch, prepare_read, prepare_write, read_once, start_loads};
pub(crate) use chain::tree_words;
pub use columns::{Columns, ColumnsMut, Indices};
pub use device_team::DeviceTeam;
pub use grid::{Grid, has_lanes};
pub use gridstride_lang::ir::WARP_SIZE;
pub use lanes::{Lanes, warp_reduce};
pub(crate) use reduce::{Members, fold, fold_short, gather_totals};
pub use runs::{Runs, read_run, write_run};
pub(crate) use scan::scan_launch;
pub use scan::scan_runs;
pub use scratch::{DynamicShared, InBuffer, InScratch, Scratch, TeamSlice};
pub use team::Team;
pub use tile::{Tile, TileArray};
