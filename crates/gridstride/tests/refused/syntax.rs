use gridstride::kernel;

#[kernel]
fn matches(x: u32) -> u32 {
    match (x, x) {
        (0, _) => 1,
        _ => x,
    }
}

#[kernel]
fn debugs(x: u32) -> u32 {
    dbg!(x)
}

#[kernel]
fn endless(x: u32) -> u32 {
    for _ in x.. {}
    x
}

#[kernel]
fn no_index(x: &[f32]) -> f32 {
    x[0]
}

#[kernel]
fn conditional(mut x: u32) -> u32 {
    #[cfg(any())]
    {
        x += 1;
    }
    x
}

#[kernel]
fn swaps(mut a: u32, mut b: u32) -> u32 {
    [a, b] = [b, a];
    a
}

#[gridstride::device]
fn Gamma(x: f32) -> f32 {
    x
}

#[kernel]
fn unwraps(x: u32) -> u32 {
    if let 0 = x { 1 } else { x }
}

#[kernel]
fn propagates(x: u32) -> u32 {
    x.checked_add(1)?
}

#[kernel]
fn unrolls(mut x: u32) -> u32 {
    #[unroll(0)]
    for k in 0..4 {
        x += k;
    }
    x
}

#[kernel(fastmath)]
fn misspelt(x: f32) -> f32 {
    x
}

#[kernel(max_threads = 128)]
fn bounded(i: usize, out: &mut usize) {
    *out = i;
}

#[kernel]
fn grid_owns(_: gridstride::Grid, out: &mut f32) {
    *out = 0.0;
}

#[kernel]
fn team_owns_row(_: gridstride::Team, row: &mut [f32]) {
    row[0] = 0.0;
}

#[kernel]
fn domain_owns_row(_: [usize; 2], row: &mut [f32]) {
    row[0] = 0.0;
}

#[kernel]
fn stale_closure(i: usize, x: &[f32]) -> f32 {
    let mut rest = x;
    let old = |k: usize| rest[k];
    rest = &rest[1..];
    old(i) + rest[i]
}

fn main() {}
