#![doc = include_str!("../docs/primitives.md")]

pub use gridstride_kernels::functions::{
    Ascending, Compare, Descending, Direction, Map, NonZero, Predicate, Unchanged, WithIndex,
};
pub use gridstride_kernels::histogram::{bincount, histogram, histogram_with_edges};
pub use gridstride_kernels::merge::{
    Join, JoinKind, join, lower_bounds, merge, merge_pairs, set_difference, set_intersection,
    set_symmetric_difference, set_union, upper_bounds,
};
pub use gridstride_kernels::reduce::{map_reduce, map_reduce_axis, reduce, reduce_axis};
pub use gridstride_kernels::scan::{map_scan, map_scan_axis, scan, scan_axis};
pub use gridstride_kernels::segmented::{
    Item, PerItem, bulk_insert, bulk_remove, for_each_item, interval_expand, interval_gather,
    interval_move, interval_scatter, map_items, scatter_add, segmented_reduce, segmented_scan,
};
pub use gridstride_kernels::select::{
    partition, reduce_by_key, run_length_encode, select, select_flagged, select_indices, unique,
};
pub use gridstride_kernels::sort::{
    argsort, argsort_rows, merge_sort, merge_sort_pairs, segmented_sort, segmented_sort_pairs,
    sort, sort_pairs, sort_rows, sort_rows_pairs, top_k,
};
