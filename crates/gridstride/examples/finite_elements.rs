//! Assembles the stiffness matrix of linear triangles into compressed rows, and solves −Δu = f.
//!
//! The unit square has a distorted mesh, and u = sin(πx) sin(πy). Halving the triangles quarters
//! the error. `cargo run --release --example finite_elements`.

use std::f64::consts::PI;

use gridstride::solve::{Params, Preconditioner, cg};
use gridstride::sparse::CsrMatrix;
use gridstride::{Atomics, Buffer, Device, Max, Offsets, Result, device, kernel};

#[device]
#[derive(Clone, Copy)]
struct Node {
    x: f64,
    y: f64,
    is_fixed: bool,
}

#[device]
impl Node {
    fn solution(self) -> f64 {
        (PI * self.x).sin() * (PI * self.y).sin()
    }
}

/// Which entries a sparse matrix has. Each row's columns ascend.
#[device]
struct Pattern<'a> {
    offsets: &'a [usize],
    columns: &'a [u32],
}

#[device]
impl Pattern<'_> {
    fn place(&self, row: usize, column: u32) -> usize {
        let (mut low, mut high) = (self.offsets[row], self.offsets[row + 1]);
        while high - low > 1 {
            let middle = (low + high) / 2;
            if self.columns[middle] <= column { low = middle } else { high = middle }
        }
        assert!(self.columns[low] == column, "the pattern lacks an entry");
        low
    }
}

/// Triangles that share a node add to the same entries, so those are atomic.
#[kernel]
fn assemble(
    triangle: usize,
    nodes: &[Node],
    corners: &[[u32; 3]],
    pattern: Pattern,
    values: Atomics<f64>,
    load: Atomics<f64>,
) {
    let corners = corners[triangle];
    let node = |k: usize| nodes[corners[k % 3] as usize];
    // The gradient of a corner's hat function is its opposite edge, turned, over twice the area.
    let edge = |k: usize| (node(k + 2).x - node(k + 1).x, node(k + 2).y - node(k + 1).y);
    let area = 0.5 * (edge(0).0 * edge(1).1 - edge(0).1 * edge(1).0).abs();
    #[unroll]
    for i in 0..3 {
        if node(i).is_fixed {
            continue;
        }
        load[corners[i] as usize] += 2.0 * PI * PI * node(i).solution() * area / 3.0;
        #[unroll]
        for j in 0..3 {
            let place = pattern.place(corners[i] as usize, corners[j]);
            values[place] += (edge(i).0 * edge(j).0 + edge(i).1 * edge(j).1) / (4.0 * area);
        }
    }
}

/// Makes the equation of a node on the boundary say that it is zero. A thread owns a row.
#[kernel]
fn constrain(row: usize, nodes: &[Node], pattern: Pattern, values: &mut [f64]) {
    for k in 0..values.len() {
        let column = pattern.columns[pattern.offsets[row] + k] as usize;
        if nodes[column].is_fixed {
            values[k] = (column == row) as u8 as f64;
        }
    }
}

#[kernel]
fn error(i: usize, nodes: &[Node], u: &[f64]) -> f64 {
    (u[i] - nodes[i].solution()).abs()
}

fn mesh(cells: u32) -> (Vec<Node>, Vec<[u32; 3]>) {
    let (side, grid) = (cells + 1, |side: u32| (0..side * side).map(move |k| (k % side, k / side)));
    let node = |(i, j)| {
        let (x, y) = (f64::from(i) / f64::from(cells), f64::from(j) / f64::from(cells));
        let shift = 0.05 * (2.0 * PI * x).sin() * (2.0 * PI * y).sin();
        Node { x: x + shift, y: y + shift, is_fixed: i % cells == 0 || j % cells == 0 }
    };
    let halves =
        |first| [[first, first + 1, first + side], [first + 1, first + side + 1, first + side]];
    (grid(side).map(node).collect(), grid(cells).flat_map(|(i, j)| halves(j * side + i)).collect())
}

/// The greatest error at a node, with this many cells along each side.
fn solve(device: &Device, cells: u32) -> Result<f64> {
    let (nodes, triangles) = mesh(cells);
    let pairs = triangles.iter().flat_map(|it| it.map(|i| it.map(|j| (i as usize, j))));
    let mut entries = Vec::from_iter(pairs.flatten());
    entries.sort_unstable();
    entries.dedup();
    let rows = nodes.len();
    let offsets = Vec::from_iter((0..=rows).map(|row| entries.partition_point(|it| it.0 < row)));

    let offsets = Offsets::new(device, &offsets)?;
    let columns = Buffer::from_slice(device, &Vec::from_iter(entries.iter().map(|it| it.1)))?;
    let pattern = || PatternArg { offsets: &offsets, columns: &columns };
    let (nodes, corners) =
        (Buffer::from_slice(device, &nodes)?, Buffer::from_slice(device, &triangles)?);
    let (mut values, mut load) =
        (Buffer::zeros(device, entries.len())?, Buffer::zeros(device, rows)?);
    assemble::launch(
        device,
        triangles.len(),
        (&nodes, &corners, pattern(), &mut values, &mut load),
    )?;
    constrain::launch(device, rows, (&nodes, pattern(), values.segments(&offsets)))?;

    let entries =
        entries.into_iter().zip(values.to_vec()?).map(|((i, j), value)| (i, j as usize, value));
    let a = CsrMatrix::from_entries((rows, rows), entries)?;
    let (u, _) = cg(device, &a, &load.to_vec()?, Preconditioner::Jacobi, &Params::default())?;
    error::reduce(device, rows, Max, (&nodes, &Buffer::from_slice(device, &u)?))?.read()
}

fn main() -> Result<()> {
    let device = Device::from_env()?;
    for cells in [16, 32, 64, 128, 256] {
        println!("{:6} triangles: error {:.2e}", 2 * cells * cells, solve(&device, cells)?);
    }
    Ok(())
}

#[cfg(test)]
pub fn check(device: &Device) -> Result<()> {
    let [coarse, fine] = [solve(device, 12)?, solve(device, 24)?];
    assert!(fine < 5e-3 && (3.4..4.6).contains(&(coarse / fine)), "{coarse} and {fine}");
    Ok(())
}
