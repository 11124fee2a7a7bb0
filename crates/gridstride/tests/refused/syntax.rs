use gridstride::kernel;

#[kernel]
fn matches(x: u32) -> u32 {
    match (x, x) {
        (0, _) => 1,
        _ => x,
    }
}

#[kernel]
fn prints(x: u32) -> u32 {
    println!("{x}");
    x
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

fn main() {}
