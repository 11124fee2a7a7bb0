//! Groups the rows of a matrix around roots that are more than two steps apart (Bell, Dalton and
//! Olson, 2012).

use gridstride_macros::{device, kernel};
use gridstride_runtime::{Buffer, Result, Scan, Sum};

use super::priority;
use crate::csr::{Csr, Entries, NONE};

/// The key of a row that is a root, and of one that cannot be. Any other is its priority.
const ROOT: u32 = u32::MAX;
const OUT: u32 = 0;

/// A partition of the rows that have a neighbour.
pub struct Aggregates {
    /// For each row, its aggregate or [`NONE`].
    pub(super) labels: Buffer<u32>,
    /// How many there are.
    pub count: usize,
}

impl Aggregates {
    /// For the graph whose edges are the entries of `graph` off its diagonal. It waits.
    pub fn new(graph: &Csr) -> Result<Self> {
        let (stream, rows, edges) = (graph.stream(), graph.rows(), || graph.entries());
        let (mut keys, mut nearby) = (Buffer::zeros(stream, rows)?, Buffer::zeros(stream, rows)?);
        first_key::launch(stream, rows, (edges(), &mut keys, &mut nearby))?;
        // The open row with the greatest key is decided in each round, so this ends.
        loop {
            greatest_nearby::launch(stream, rows, (edges(), &keys, &mut nearby))?;
            if decide::reduce(stream, rows, Sum, (edges(), &nearby, &mut keys))?.read()? == 0 {
                break;
            }
        }
        let count = is_root::scan(stream, Scan::exclusive(Sum), (&keys,), &mut nearby)?.read()?;
        let mut labels = nearby;
        keep_roots::launch(stream, rows, (&keys, &mut labels))?;
        join_strongest::launch(stream, rows, (edges(), &labels, &mut keys))?;
        join_strongest::launch(stream, rows, (edges(), &keys, &mut labels))?;
        Ok(Self { labels, count: count as usize })
    }
}

#[kernel]
fn first_key(row: usize, graph: Entries, key: &mut u32, nearby: &mut u32) {
    let mut has_neighbour = false;
    graph.for_each(row, |column, _| has_neighbour |= column != row);
    *key = if has_neighbour { priority(row) } else { OUT };
    *nearby = 1;
}

#[device]
fn greatest(graph: Entries, row: usize, keys: &[u32]) -> u32 {
    let mut most = keys[row];
    for at in graph.offsets[row]..graph.offsets[row + 1] {
        most = most.max(keys[graph.columns[at] as usize]);
    }
    most
}

#[kernel]
fn greatest_nearby(row: usize, graph: Entries, keys: &[u32], nearby: &mut u32) {
    // Either of these is final.
    if *nearby != ROOT && *nearby != OUT {
        *nearby = greatest(graph, row, keys);
    }
}

/// Returns whether the row is still open.
#[kernel]
fn decide(row: usize, graph: Entries, nearby: &[u32], key: &mut u32) -> u32 {
    if *key != ROOT && *key != OUT {
        let most = greatest(graph, row, nearby);
        if most == *key {
            *key = ROOT;
        } else if most == ROOT {
            *key = OUT;
        }
    }
    (*key != ROOT && *key != OUT) as u32
}

#[kernel]
fn is_root(row: usize, keys: &[u32]) -> u32 {
    (keys[row] == ROOT) as u32
}

#[kernel]
fn keep_roots(row: usize, keys: &[u32], label: &mut u32) {
    if keys[row] != ROOT {
        *label = NONE;
    }
}

/// A row with no aggregate joins that of the neighbour to which it is most strongly tied.
#[kernel]
fn join_strongest(row: usize, graph: Entries, labels: &[u32], label: &mut u32) {
    let (mut chosen, mut strongest) = (labels[row], -1.0);
    if chosen == NONE {
        graph.for_each(row, |column, value| {
            if labels[column] != NONE && value.abs() > strongest {
                chosen = labels[column];
                strongest = value.abs();
            }
        });
    }
    *label = chosen;
}
