use gridstride::{Buffer, Device, kernel};

#[kernel]
fn shift(i: usize, from: &[f32], to: &mut f32) {
    *to = from[i + 1];
}

#[kernel]
fn writes_its_input(i: usize, x: &[f32]) {
    x[i] = 0.0;
}

fn main() {
    let device = Device::cpu();
    let mut x = Buffer::<f32>::zeros(&device, 8).unwrap();
    let _ = shift::launch(&device, 8, (&x, &mut x));
}
