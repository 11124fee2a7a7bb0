//! The inputs and the check, which the peers compute in the same way.

use gridstride::{Buffer, Device, Offsets, Result, Scalar, Storage, Sum, device, kernel};

/// 32 well-mixed bits (SplitMix64).
#[device]
fn hash(i: usize) -> u32 {
    let z = (i as u64 + 1) * 0x9e37_79b9_7f4a_7c15;
    let z = (z ^ z >> 30) * 0xbf58_476d_1ce4_e5b9;
    ((z ^ z >> 27) * 0x94d0_49bb_1331_11eb >> 32) as u32
}

#[kernel]
fn draw<T: Scalar>(i: usize, first: usize, scale: f64, out: &mut T) {
    *out = (hash(first + i) as f64 * scale) as T;
}

/// `hash(first + i)`, scaled to lie below `limit`.
pub fn uniform<T: Scalar>(
    device: &Device,
    first: usize,
    len: usize,
    limit: f64,
) -> Result<Buffer<T>> {
    let mut out = Buffer::zeros(device, len)?;
    draw::launch::<T>(device, len, (first, limit / ALL_BITS, &mut out)).map(|()| out)
}

/// The limit that leaves the hashes as they are.
pub const ALL_BITS: f64 = (1_u64 << 32) as f64;

/// Segments of 0 to twice the `mean` length. For a mean of 0, their lengths follow a power law.
pub fn segments(device: &Device, len: usize, mean: usize) -> Result<Offsets> {
    let mut offsets = vec![0];
    while let Some(&end) = offsets.last().filter(|end| **end < len) {
        let draw = hash(offsets.len()) as usize;
        let length =
            if mean > 0 { draw % (2 * mean + 1) } else { (1 << 20) / (draw % (1 << 20) + 1) };
        offsets.push(len.min(end + length));
    }
    Offsets::new(device, &offsets)
}

#[kernel]
fn weighted<T: Scalar>(i: usize, x: &[T]) -> f64 {
    x[i] as f64 * (i % 251 + 1) as f64
}

/// A sum of the first `len` elements, which depends on their order.
pub fn check<T: Scalar>(device: &Device, x: &dyn Storage<T>, len: usize) -> Result<f64> {
    weighted::reduce(device, len, Sum, (x,))?.read()
}
