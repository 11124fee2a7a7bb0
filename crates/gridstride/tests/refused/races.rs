use gridstride::{Buffer, Device, View, kernel};

#[kernel]
fn shift(i: usize, from: &[f32], to: &mut f32) {
    *to = from[i + 1];
}

#[kernel]
fn writes_its_input(i: usize, x: &[f32]) {
    x[i] = 0.0;
}

#[kernel]
fn both(_: usize, a: &mut f32, b: &mut f32) {
    *a = *b;
}

#[kernel]
fn transpose([i, j]: [usize; 2], from: View<f32, 2>, to: &mut f32) {
    *to = from[[j, i]];
}

fn main() {
    let device = Device::cpu();
    let mut x = Buffer::<f32>::zeros(&device, 8).unwrap();
    let _ = shift::launch(&device, 8, (&x, &mut x));
    let _ = both::launch(&device, 8, (&mut x, &mut x));

    let from = x.view([2, 4]).unwrap();
    let mut to = x.view_mut([4, 2]).unwrap();
    let _ = transpose::launch(&device, [4, 2], (from, &mut to));
}
