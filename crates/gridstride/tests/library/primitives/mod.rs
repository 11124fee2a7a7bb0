//! The parallel primitives, each against a plain sequential version.

mod histogram;
mod large;
mod merge;
mod reduce;
mod scan;
mod scratch;
mod segmented;
mod select;
mod sort;

use std::fmt::Debug;

use fastrand::Rng;
use gridstride::primitives::Map;
use gridstride::{
    Buffer, BufferView, Device, DeviceId, Element, Reduced, Reducer, Scalar, Strided, device,
};

use crate::reductions::{Affine, Compose};
use crate::support::{Outcome, buffer, reseeded, size};

/// Lengths around the ends of the first tile, whatever its size on this device, and a few of
/// several tiles.
fn lengths(device: &Device) -> Vec<usize> {
    let (ends, long): (Vec<usize>, _) = match (device.id(), size(device, true, false)) {
        (DeviceId::Sim, _) => (vec![64, 192, 256, 512], vec![1025, 1700]),
        (DeviceId::Cpu, _) => {
            ((10..=16).flat_map(|bits| [1 << bits, (1 << bits) / 3]).collect(), vec![200_003])
        }
        (_, true) => (vec![4352], vec![40_001]),
        (_, false) => ((1..=128).map(|count| 128 * count).collect(), vec![70_001, 1_300_003]),
    };
    let around = ends.into_iter().flat_map(|end| end - 1..=end + 1);
    [0, 1, 2, 31, 33].into_iter().chain(around).chain(long).collect()
}

/// Checks `property` at each of the [`lengths`], with its own seed for the data and for the schedule.
fn at_every_length(
    device: &Device,
    property: impl Fn(&Device, usize, &mut Rng) -> Outcome,
) -> Outcome {
    for (seed, len) in (0..).zip(lengths(device)) {
        property(&reseeded(device, seed), len, &mut Rng::with_seed(seed))
            .map_err(|error| format!("at length {len}: {error}"))?;
    }
    Ok(())
}

/// Numbers below a bound that is drawn too, so that sometimes most are equal and sometimes few.
fn numbers(rng: &mut Rng, len: usize) -> Vec<u32> {
    let most = [1, 7, len as u32 / 3, u32::MAX][rng.usize(..4)];
    (0..len).map(|_| rng.u32(..=most)).collect()
}

fn sorted_numbers(rng: &mut Rng, len: usize) -> Vec<u32> {
    let mut numbers = numbers(rng, len);
    numbers.sort_unstable();
    numbers
}

/// Any bits, with many of the values at which an order goes wrong.
fn any_scalars<T: Scalar>(rng: &mut Rng, len: usize) -> Vec<T> {
    let special = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -f32::NAN];
    let draw = |_| match rng.usize(..3 * special.len()) {
        pick if pick < special.len() => special[pick].cast(),
        _ => T::from_word(rng.u64(..)),
    };
    (0..len).map(draw).collect()
}

/// Offsets up to `len`, with stretches of empty, short and very long segments.
fn any_offsets(rng: &mut Rng, len: usize) -> Vec<usize> {
    let (mut offsets, mut end) = (vec![0], 0);
    while end < len || rng.bool() {
        let (count, longest) =
            [(len / 4 + 3, 0), (len / 9 + 1, 3), (len / 99 + 1, 60), (2, len)][rng.usize(..4)];
        for _ in 0..rng.usize(1..=count) {
            end = len.min(end + rng.usize(..=longest));
            offsets.push(end);
        }
    }
    offsets
}

/// Fails at the first difference.
#[track_caller]
fn assert_same<T: PartialEq + Debug>(found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len(), "the lengths differ");
    if let Some(at) = found.iter().zip(expected).position(|(a, b)| a != b) {
        panic!("element {at} of {} is {:?}, not {:?}", found.len(), found[at], expected[at]);
    }
}

fn words<T: Scalar>(values: &[T]) -> Vec<u64> {
    values.iter().map(|value| value.to_word()).collect()
}

/// An output, of which `sim` reports a read before a write.
fn output<T: Element>(device: &Device, len: usize) -> Buffer<T> {
    match device.id() {
        // SAFETY: memory that is not written holds zeros there.
        DeviceId::Sim => unsafe { Buffer::uninit(device, len).unwrap() },
        _ => Buffer::zeros(device, len).unwrap(),
    }
}

/// The first `count` elements.
fn first<T: Element>(out: &Buffer<T>, count: &Reduced<usize>) -> Vec<T> {
    out.to_vec().unwrap()[..count.read().unwrap()].to_vec()
}

#[device]
#[derive(Clone, Copy)]
struct ToAffine;

#[device]
impl Map<u32> for ToAffine {
    type Output = Affine;

    fn apply(self, item: u32, index: usize) -> Affine {
        (item | 1, item ^ index as u32)
    }
}

fn affines(rng: &mut Rng, len: usize) -> Vec<Affine> {
    (0..len).map(|_| (rng.u32(..) | 1, rng.u32(..))).collect()
}

fn total(functions: impl IntoIterator<Item = Affine>) -> Affine {
    functions.into_iter().fold(Compose.identity(), |a, b| Compose.combine(a, b))
}

/// Numbers with three axes, which may be permuted, reversed, broadcast or have gaps.
struct Cube {
    numbers: Vec<u32>,
    buffer: Buffer<u32>,
    origin: usize,
    shape: [usize; 3],
    strides: [isize; 3],
}

impl Cube {
    /// About `most` items at most. Half of all cubes are dense, so that runs are aligned.
    fn new(device: &Device, rng: &mut Rng, most: usize) -> Self {
        let (is_dense, mut left, mut axes) = (rng.bool(), most, [0, 1, 2]);
        let mut shape = [(); 3].map(|()| {
            let extent = (left as f64).powf(rng.f64().sqrt()) as usize;
            let extent = if is_dense && extent > 8 { extent / 8 * 8 } else { extent };
            left /= extent;
            extent
        });
        rng.shuffle(&mut shape);
        rng.shuffle(&mut axes);
        let (mut origin, mut strides, mut len) = (0, [0; 3], 1);
        for axis in axes {
            let step: isize = if is_dense { 1 } else { [1, 1, -1, 2, 0][rng.usize(..5)] };
            strides[axis] = step * len as isize;
            origin += if step < 0 { (shape[axis] - 1) * len } else { 0 };
            len *= (shape[axis] * step.unsigned_abs()).max(1);
        }
        let numbers = Vec::from_iter((0..len).map(|_| rng.u32(..)));
        Self { buffer: buffer(device, numbers.clone()), numbers, origin, shape, strides }
    }

    fn view(&self) -> BufferView<'_, u32, 3, Strided> {
        BufferView::with_strides(&self.buffer, self.origin, self.shape, self.strides).unwrap()
    }

    /// The indices of each line along `axis`, with the last of the other axes running fastest.
    fn lines(&self, axis: usize) -> impl Iterator<Item = Vec<[usize; 3]>> {
        let (shape, [outer, inner]) = (self.shape, [[1, 2], [0, 2], [0, 1]][axis]);
        (0..shape[outer] * shape[inner]).map(move |line| {
            let index = |along| {
                let mut index = [along; 3];
                (index[outer], index[inner]) = (line / shape[inner], line % shape[inner]);
                index
            };
            (0..shape[axis]).map(index).collect()
        })
    }

    fn get(&self, index: [usize; 3]) -> u32 {
        let offset: isize = (0..3).map(|axis| index[axis] as isize * self.strides[axis]).sum();
        self.numbers[self.origin.wrapping_add_signed(offset)]
    }
}

/// Checks `property` on cubes, along each axis.
fn on_cubes(device: &Device, property: impl Fn(&Device, &Cube, usize) -> Outcome) -> Outcome {
    let (cases, most) = size(device, (18, 3000), (40, 400_000));
    for seed in 0..cases {
        let device = reseeded(device, seed);
        let cube = Cube::new(&device, &mut Rng::with_seed(seed), most >> (seed % 3 * 3));
        (0..3).try_for_each(|axis| property(&device, &cube, axis))?;
    }
    Ok(())
}
