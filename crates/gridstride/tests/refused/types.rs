use gridstride::kernel;

#[kernel]
fn mixes(x: f32, y: f64) -> f32 {
    x + y
}

#[kernel]
fn unchecked(i: usize, x: &[f32]) -> f32 {
    *x.get_unchecked(i)
}

fn main() {}
