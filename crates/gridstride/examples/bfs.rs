//! Breadth-first search over the graph of a sparse matrix: entry (i, j) is an edge from i to j.
//!
//! Usage: `bfs [MATRIX.mtx [SOURCE]]`, with vertices counted from 0. With no file it searches a grid.
//!
//! Each level's edges are dealt out evenly by a load-balancing search, so a vertex with a million
//! neighbours costs no more than a million vertices with one.

use std::error::Error;
use std::process::ExitCode;

use gridstride::primitives::{Item, PerItem, Predicate, map_items, select};
use gridstride::sparse::{CsrMatrix, models};
use gridstride::{Atomics, Buffer, Device, Offsets, Order, device, io, kernel};

/// The level of a vertex that has not been reached, and the vertex of an edge that found nothing new.
const NONE: usize = usize::MAX;

#[kernel]
fn degree(i: usize, frontier: &[usize], rows: &[usize], degree: &mut usize) {
    *degree = rows[frontier[i] + 1] - rows[frontier[i]];
}

/// Follows the edges of the frontier. A segment is a vertex, and its items are its edges.
#[device]
struct Follow<'a> {
    frontier: &'a [usize],
    rows: &'a [usize],
    neighbours: &'a [usize],
    level: usize,
    levels: Atomics<'a, usize>,
}

#[device]
impl PerItem for Follow<'_> {
    type Output = usize;

    /// Of all edges that lead to a new vertex, one claims it.
    fn visit(&self, edge: Item) -> usize {
        let vertex = self.neighbours[self.rows[self.frontier[edge.segment]] + edge.rank];
        let (_, is_new) = self.levels[vertex].compare_exchange(NONE, self.level, Order::RELAXED);
        if is_new { vertex } else { NONE }
    }
}

#[device]
#[derive(Clone, Copy)]
struct IsVertex;

#[device]
impl Predicate<usize> for IsVertex {
    fn holds(self, found: usize) -> bool {
        found != NONE
    }
}

/// The least number of edges from `source` to each vertex, or `NONE`.
fn search(device: &Device, graph: &CsrMatrix, source: usize) -> gridstride::Result<Vec<usize>> {
    let vertices = graph.shape().0;
    let degrees = Vec::from_iter((0..vertices).map(|vertex| graph.row(vertex).len()));
    let rows = Offsets::from_lengths(device, &Buffer::from_slice(device, &degrees)?)?;
    let neighbours = Buffer::from_slice(device, &Vec::from_iter(graph.entries().map(|it| it.1)))?;
    let levels =
        Vec::from_iter((0..vertices).map(|vertex| if vertex == source { 0 } else { NONE }));
    let mut levels = Buffer::from_slice(device, &levels)?;

    let (mut frontier, mut level) = (Buffer::from_slice(device, &[source])?, 0);
    while !frontier.is_empty() {
        level += 1;
        let mut degrees = Buffer::zeros(device, frontier.len())?;
        degree::launch(device, frontier.len(), (&frontier, &rows, &mut degrees))?;
        let edges = Offsets::from_lengths(device, &degrees)?;

        let mut found = Buffer::zeros(device, edges.end())?;
        let follow = FollowArg {
            frontier: &frontier,
            rows: &rows,
            neighbours: &neighbours,
            level,
            levels: &mut levels,
        };
        map_items::<Follow>(device, &edges, follow, &mut found)?;

        frontier = Buffer::zeros(device, found.len())?;
        let count = select(device, &found, IsVertex, &mut frontier)?.read()?;
        frontier.truncate(count);
    }
    levels.to_vec()
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let graph = match args.next() {
        Some(path) => io::read_matrix(path)?,
        None => models::poisson3d(16)?,
    };
    let (vertices, columns) = graph.shape();
    if vertices != columns {
        return Err(format!("a graph's matrix is square, not {vertices} by {columns}").into());
    }
    let source = args.next().map_or(Some(0), |text| text.parse().ok()).filter(|it| *it < vertices);
    let source = source.ok_or(format!("the source must be a number below {vertices}"))?;

    let mut levels = search(&Device::from_env()?, &graph, source)?;
    levels.retain(|level| *level != NONE);
    levels.sort_unstable();
    for vertices in levels.chunk_by(|a, b| a == b) {
        println!("level {:4}: {} vertices", vertices[0], vertices.len());
    }
    println!("reached {} of {vertices} vertices from {source}", levels.len());
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("bfs: {error}"))
        .map_or(ExitCode::from(2), |()| ExitCode::SUCCESS)
}

/// Compares with a search by a queue.
#[cfg(test)]
pub fn check(device: &Device, graph: &CsrMatrix) -> gridstride::Result<()> {
    let (mut levels, mut queue) =
        (vec![NONE; graph.shape().0], std::collections::VecDeque::from([1]));
    levels[1] = 0;
    while let Some(vertex) = queue.pop_front() {
        for (neighbour, _) in graph.row(vertex) {
            if levels[neighbour] == NONE {
                levels[neighbour] = levels[vertex] + 1;
                queue.push_back(neighbour);
            }
        }
    }
    assert_eq!(search(device, graph, 1)?, levels);
    Ok(())
}
