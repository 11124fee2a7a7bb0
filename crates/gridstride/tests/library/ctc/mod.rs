//! CTC, against a sum over all paths and against the textbook's recursion.

mod align;
mod decode;
mod loss;
mod reference;
mod speech;
mod text;

use gridstride::{Array, DType, Device};

/// The logarithms of three frames of three classes.
fn q(device: &Device) -> Array {
    logarithms(device, &[[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.1, 0.2, 0.7]])
}

fn logarithms<const C: usize>(device: &Device, frames: &[[f64; C]]) -> Array {
    let values = Vec::from_iter(frames.as_flattened().iter().map(|it| it.ln()));
    Array::from_slice(device, &[frames.len(), C], &values).unwrap()
}

fn integers(device: &Device, shape: &[usize], values: &[i64]) -> Array {
    Array::from_slice(device, shape, values).unwrap()
}

fn values(array: &Array) -> Vec<f64> {
    array.astype(DType::F64).and_then(|it| it.to_vec()).unwrap()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (k, (a, b)) in found.iter().zip(expected).enumerate() {
        assert!(
            a == b || (a - b).abs() <= tolerance * b.abs().clamp(1.0, 1e300),
            "{k}: {a}, not {b}"
        );
    }
}

/// A seeded batch whose items have different lengths. Its padding would spoil whatever read it.
struct Batch {
    /// For each item, frame and class. Any float type holds them exactly.
    scores: Vec<Vec<Vec<f64>>>,
    labels: Vec<Vec<usize>>,
    shape: [usize; 3],
    blank: usize,
}

impl Batch {
    /// The first item is as long as can be.
    fn new(seed: u64, shape @ [frames, items, classes]: [usize; 3], longest: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (blank, mut scores, mut labels) = (rng.usize(..classes), Vec::new(), Vec::new());
        for item in 0..items {
            let [frames, len] =
                [frames, longest].map(|most| if item == 0 { most } else { rng.usize(..=most) });
            let mut row = |_| Vec::from_iter((0..classes).map(|_| f64::from(rng.i8(..)) / 32.0));
            scores.push((0..frames).map(&mut row).collect());
            labels.push((0..len).map(|_| (blank + rng.usize(1..classes)) % classes).collect());
        }
        Self { scores, labels, shape, blank }
    }

    fn array(&self, device: &Device) -> Array {
        let [frames, items, classes] = self.shape;
        let score = |k: usize| {
            let row = self.scores[k / classes % items].get(k / classes / items);
            row.map_or(f64::NAN, |row| row[k % classes])
        };
        let values = Vec::from_iter((0..frames * items * classes).map(score));
        Array::from_slice(device, &self.shape, &values).unwrap()
    }

    fn padded(&self, device: &Device) -> Array {
        let width = self.labels[0].len() + 1;
        let label = |k: usize| self.labels[k / width].get(k % width).map_or(-1, |it| *it as i64);
        let values = Vec::from_iter((0..self.labels.len() * width).map(label));
        integers(device, &[self.labels.len(), width], &values)
    }

    fn frames(&self) -> Vec<usize> {
        self.scores.iter().map(Vec::len).collect()
    }

    fn lengths(&self) -> Vec<usize> {
        self.labels.iter().map(Vec::len).collect()
    }
}
