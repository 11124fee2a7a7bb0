//! Work on consecutive segments, dealt out evenly however uneven they are.
//!
//! The segments' offsets start at 0, and end at the number of items.

mod bulk;
mod intervals;
mod items;
#[doc(hidden)]
pub mod path;
#[doc(hidden)]
pub mod reduce;
mod scan;
mod scatter;

pub use bulk::{bulk_insert, bulk_remove};
pub use intervals::{interval_expand, interval_gather, interval_move, interval_scatter};
pub use items::{Item, PerItem, for_each_item, map_items};
pub use reduce::segmented_reduce;
pub use scan::segmented_scan;
pub use scatter::scatter_add;
