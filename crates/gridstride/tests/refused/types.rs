use gridstride::{Grid, Sum, Volatiles, f16, kernel};

#[kernel]
fn mixes(x: f32, y: f64) -> f32 {
    x + y
}

#[kernel]
fn unchecked(i: usize, x: &[f32]) -> f32 {
    *x.get_unchecked(i)
}

#[kernel]
fn sums_halves(grid: Grid, x: &[f16], out: Volatiles<f16>) {
    out[0] = grid.block_reduce(Sum, x[grid.thread()]);
}

fn main() {}
