//! The user's own structs in buffers and as arguments, and the rest of the portable syntax.

use gridstride::{Buffer, Complex, Device, Float, Num, Sum, device, f16, kernel};

use crate::support::buffer;

/// rustc reorders these fields, and pads them.
#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Particle {
    is_alive: bool,
    position: [f64; 3],
    tag: (u8, f16),
    charge: Complex<f32>,
    history: [Step<i16>; 12],
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(8))]
struct Step<T: Num>(T, u8);

#[device]
impl Particle {
    fn advance(&mut self, by: &Self, time: usize) {
        for axis in 0..3 {
            self.position[axis] += by.position[2 - axis];
        }
        self.is_alive = !by.is_alive;
        self.tag.1 *= by.tag.1;
        self.charge += by.charge.conj();
        self.history[time % 12] = Step(by.history[11].0 - 1, self.tag.0);
    }
}

fn particle(i: usize) -> Particle {
    Particle {
        is_alive: i.is_multiple_of(3),
        position: [i as f64, 0.5, -1.0],
        tag: (i as u8, f16::from_f32(i as f32)),
        charge: Complex::new(1.0, i as f32),
        history: std::array::from_fn(|k| Step((i * k) as i16, k as u8)),
    }
}

#[kernel]
fn interact(i: usize, wind: Particle, old: &[Particle], new: &mut Particle) -> f64 {
    let mut copy = old[i];
    copy.advance(&old[(i + 1) % old.len()], i);
    *new = copy;
    new.advance(&wind, i + 5);
    old[i].position[i % 3]
}

const WEIGHTS: [i32; 5] = [1, -4, 6, -4, 1];

#[kernel]
fn unrolled<const N: usize>(i: usize, x: &[i32]) -> i32 {
    let mut sum = 0;
    #[unroll]
    for k in 0..N {
        if x[i + k] == 9 {
            continue;
        } else if x[i + k] == 25 {
            break;
        }
        sum += WEIGHTS[k] * x[i + k] * const { N as i32 };
    }
    #[unroll(4)]
    for k in (0..=i as i32).rev().step_by(3) {
        sum = sum * 3 + k;
    }
    sum
}

#[kernel]
fn horner<T: Float>(_: usize, coefficients: [T; 3], x: &mut T) {
    let [a, b, c] = coefficients;
    *x = (a * *x + b) * *x + c;
}

on_every_device!(
    fn buffers_and_arguments_hold_structs(device: &Device) {
        let (old, wind) = (Vec::from_iter((0..100).map(particle)), particle(7));
        let mut new = Buffer::zeros(device, 100)?;
        let total =
            interact::reduce(device, 100, Sum, (wind, &buffer(device, old.clone()), &mut new))?;
        assert_eq!(total.read()?, 1683.0 + 33.0 * 0.5 - 33.0);
        let expected = (0..100).map(|i| {
            let (own, next) = (old[i], old[(i + 1) % 100]);
            let mut history = own.history;
            history[i % 12] = Step(next.history[11].0 - 1, i as u8);
            history[(i + 5) % 12] = Step(76, i as u8);
            Particle {
                is_alive: true,
                position: [i as f64 - 2.0, 1.5, next.position[0] + 6.0],
                tag: (i as u8, own.tag.1 * next.tag.1 * wind.tag.1),
                charge: Complex::new(3.0, own.charge.im - next.charge.im - 7.0),
                history,
            }
        });
        assert_eq!(new.to_vec()?, Vec::from_iter(expected));
    }

    fn unrolled_loops_keep_their_jumps(device: &Device) {
        let x = Vec::from_iter((0..12).map(|it| it * it));
        let expected = (0..8).map(|i| {
            let window = x[i..].iter().zip(WEIGHTS).take_while(|it| *it.0 != 25);
            let sum = window.filter(|it| *it.0 != 9).map(|(x, weight)| 5 * weight * x).sum();
            (0..=i as i32).rev().step_by(3).fold(sum, |sum: i32, k| sum * 3 + k)
        });
        let found = unrolled::reduce::<5>(device, 8, Sum, (&buffer(device, x.clone()),))?;
        assert_eq!(found.read()?, expected.sum::<i32>());
    }

    fn an_array_is_an_argument(device: &Device) {
        let mut x = buffer(device, [1.0, 2.0]);
        horner::launch(device, 2, ([1.0, -3.0, 0.5], &mut x))?;
        assert_eq!(x.to_vec()?, [-1.5, -1.5]);
    }
);
