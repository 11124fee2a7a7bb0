//! Each construct of the kernel language means on every device what it means in Rust.

use gridstride::{Buffer, Device, Float, Num, Scalar, Sum, device, kernel};

use crate::support::{Outcome, assert_fails, buffer, sim};

/// Each body is compiled twice, as a kernel and as plain Rust, and the two must agree for each `n`.
macro_rules! agree_with_rust {
    ($($name:ident |$n:ident| $body:block)*) => {$(
        #[allow(clippy::mut_range_bound, clippy::cast_abs_to_unsigned, clippy::unnecessary_cast)]
        mod $name {
            use super::*;

            #[device]
            fn in_kernel($n: u64) -> u64 $body

            fn in_rust($n: u64) -> u64 $body

            #[kernel]
            fn subject(index: usize, out: &mut u64) {
                *out = in_kernel(index as u64);
            }

            on_every_device!(
                fn on(device: &Device) {
                    let mut out = Buffer::zeros(device, 40)?;
                    subject::launch(device, 40, (&mut out,))?;
                    assert_eq!(out.to_vec()?, Vec::from_iter((0..40).map(in_rust)));
                }
            );
        }
    )*};
}

#[derive(Clone, Copy)]
struct Pair {
    low: u64,
    high: u64,
}

#[device]
impl Pair {
    fn new(n: u64) -> Self {
        Self { high: n / 4, low: n % 4 }
    }

    #[allow(clippy::needless_arbitrary_self_type)]
    fn swap(self: &mut Self) {
        *self = Pair { low: self.high, high: self.low };
    }

    fn joined(mut self) -> u64 {
        self.high *= 1000;
        self.high + self.low
    }
}

struct Metres(u64);

impl std::ops::Deref for Metres {
    type Target = u64;

    fn deref(&self) -> &u64 {
        &self.0
    }
}

#[device]
trait Shape {
    fn side(&self) -> u64;

    fn area(&self) -> u64 {
        self.side() * self.side()
    }
}

#[device]
impl Shape for Metres {
    fn side(&self) -> u64 {
        self.0
    }
}

#[device]
fn add_to<T: Num>(total: &mut T, amount: &T) {
    *total += *amount;
}

#[device]
fn twice(mut action: impl FnMut(u64)) {
    action(1);
    action(2);
}

#[device]
fn total(values: &[u64]) -> u64 {
    let mut sum = 0;
    for k in 0..values.len() {
        sum += values[k];
    }
    sum
}

#[device]
fn power<const EXPONENT: usize>(base: u64) -> u64 {
    let mut product = 1;
    for _ in 0..EXPONENT {
        product *= base;
    }
    product
}

#[device]
fn skip_first(values: &mut &[u64]) {
    *values = &values[1..];
}

#[device]
fn skip_two(values: &mut &[u64]) {
    skip_first(&mut *values);
    skip_first(values);
}

#[device]
fn walk(mut values: &[u64]) -> u64 {
    let mut sum = 0;
    while !values.is_empty() {
        sum += values[0];
        values = &values[1..];
    }
    sum
}

#[device]
fn second_result(mut next: impl FnMut() -> u64) -> u64 {
    next();
    next()
}

#[device]
#[derive(Clone, Copy)]
enum Turn {
    Left = 5,
    Right = 2,
    Back,
}

#[device]
impl Turn {
    fn next(self) -> Self {
        match self {
            Self::Right => Self::Back,
            _ => Self::Left,
        }
    }

    fn degrees(&self) -> u64 {
        match *self {
            Self::Left => 270,
            Self::Right => 90,
            Self::Back => 180,
        }
    }
}

#[kernel]
fn degrees(_: usize, turn: Turn) -> u64 {
    turn.degrees()
}

const LUCKY: i8 = 7;
const PRIMES: [u64; 4] = [2, 3, 5, 7];
const NOTHING: [u64; 0] = [];

agree_with_rust! {
    branches |n| {
        let size = if n < 5 { 1 } else if n < 20 && n % 2 == 1 { 2 } else { 3 };
        let mut flags = 0;
        if n == 0 || 100 / n > 7 {
            flags |= 8;
        }
        if !(n > 3 && PRIMES[(n % 4) as usize] > 2) {
            flags ^= 16;
        }
        size + flags
    }

    early_returns |n| {
        if n == 3 {
            return 333;
        }
        for k in 2..n {
            if k * k > n {
                return k;
            }
        }
        let small = if n < 2 { n } else { return 7 };
        small + 100
    }

    loops |n| {
        let (mut steps, mut value) = (0, n + 1);
        while value != 1 {
            steps += 1;
            if value & 1 == 0 {
                value >>= 1;
                continue;
            }
            value = 3 * value + 1;
        }
        let mut k = 0;
        let root = loop {
            k += 1;
            if k * k >= n {
                break k;
            }
        };
        steps * 100 + root
    }

    labelled_jumps |n| {
        let mut count = 0;
        'rows: for row in 0..n {
            for column in 0..9 {
                if column > row {
                    continue 'rows;
                }
                if row * column == 56 {
                    break 'rows;
                }
                count += 1;
            }
            let bonus = row * 1000;
            count += bonus;
        }
        count
    }

    loop_bounds_are_evaluated_once |n| {
        let (mut end, mut count) = (n, 0);
        for _ in 0..end {
            let shrink = &mut end;
            *shrink /= 2;
            count += 1;
        }
        for k in -3..(n as i8 - 5) {
            count += k.abs() as u64 * 100;
        }
        count + end
    }

    order_of_evaluation |n| {
        let mut a = n;
        let sum = a + { a += 10; a } * 100;
        let mut b = 1;
        b += { b *= n; 2 };
        let before = b;
        b *= 3;
        sum + before * 100_000 + b * 10_000_000
    }

    tuples_and_structs |n| {
        let mut pair = Pair::new(n);
        let copy = pair;
        pair.swap();
        let mut both = (pair.joined(), (copy.low, true));
        both = (both.1.0, (both.0, !both.1.1));
        let (mut a, (mut b, flag)) = both;
        (a, b) = (b + 1, a);
        a * 7 + b + flag as u64 + pair.high + Metres(n).area()
    }

    references_and_closures |n| {
        let mut sum = n;
        for k in 0..3 {
            let local = k * n;
            add_to(&mut sum, &local);
        }
        twice(|k| add_to(&mut sum, &(k * 7)));
        let mut factor = 2;
        let scaled = move |value: u64| value * factor;
        factor += n;
        let clipped = |value: u64| {
            if value > 90 {
                return 90;
            }
            value
        };
        clipped(scaled(sum)) + clipped(factor) + power::<3>(n)
    }

    arrays_and_slices |n| {
        let mut counts = [0; 5];
        for k in 0..n {
            counts[(k * k % 5) as usize] += k;
        }
        let before = counts;
        counts[0] = 99;
        let chosen = if n < 9 { [n, 1] } else { [2, n] };
        let part = total(if n < 20 { &counts[..2] } else { &before[1..4] });
        let mut rest = &before[..];
        skip_first(&mut rest);
        let inner = &mut counts[2..];
        inner[1] += 5;
        before[0] + chosen[1] * 3 + total(rest) * 5 + total(&PRIMES) + rest.len() as u64
            + counts[3] + part * 11
    }

    references_to_arrays_serve_as_slices |n| {
        let (mut short, long) = ([n, 2], [3, 4, n]);
        let mut rest: &[u64] = if n < 9 { &PRIMES } else if n < 20 { &long } else { &NOTHING[..] };
        if !rest.is_empty() {
            skip_two(&mut rest);
        }
        short[short.len() - 1] += 5;
        short[(short[1] % 2) as usize] = 9;
        (short[0], short[1]) = (short[1], short[0]);
        total(rest) + 100 * walk(&short) + walk(&NOTHING) + 10_000 * short[0]
    }

    a_copied_closure_has_its_own_state |n| {
        let mut count = n;
        let next = move || {
            count += 1;
            count
        };
        second_result(next) * 1000 + second_result(next) + count
    }

    a_loops_condition_can_jump |n| {
        let mut count = 0;
        'outer: for _ in 0..3 {
            while if count > n { break 'outer } else { count % 4 < 3 } {
                count += 1;
            }
            count += 5;
        }
        count.wrapping_mul(u64::MAX).wrapping_add(3).wrapping_sub(n)
    }

    deep_constant_loops |n| {
        let mut sum = n;
        for a in 0..16 {
            for b in 0..16 {
                for c in 0..8 {
                    sum = (sum * 31 + a * b + c) % 1009;
                }
            }
        }
        sum
    }

    matches |n| {
        let mut guards = 0;
        let size = match n as i8 - 5 {
            ..-3 => 1,
            -1 | 1 | LUCKY => 2,
            small @ 2..=6 if { guards += 1; small % 2 == 0 } => small as u64 * 10,
            20..25 => return 99,
            other if other > 30 => 4,
            mut other => {
                other *= 2;
                other as u64 % 1000
            }
        };
        let mut turn = match n.min(3) == 3 { true => Turn::Left, false => Turn::Back };
        for _ in 0..n {
            match turn {
                Turn::Left => turn = Turn::Right,
                Turn::Right if n == 11 => break,
                Turn::Right | Turn::Back => turn = turn.next(),
            }
        }
        size + 10_000 * guards + 100_000 * turn.degrees()
    }

    inclusive_ranges |n| {
        let mut sum = 0;
        for k in 250..=(216 + n as u8) {
            sum += k as u64;
        }
        for k in i8::MIN..=(n as i8 + 88) {
            if k == -3 {
                continue;
            }
            sum = (sum * 3 + k as u8 as u64) % 100_003;
        }
        for k in n..=u64::MAX {
            if k > 20 {
                break;
            }
            sum += k;
        }
        sum
    }

    literals |n| {
        let big = 5_000_000_000 as u64;
        let inferred = 1 << 40;
        big + inferred + n + (-1_i32 as u32) as u64 + u8::MAX as u64 + (0.75 * n as f32) as u64
    }

    names_that_c_reserves |n| {
        let (int, float, r#return, _, fault) = (n, 2, 3, 4, 5);
        let (__global__, größe) = (int * float, r#return + fault);
        __global__ + größe
    }
}

/// The two `t`s are different variables.
macro_rules! shadowing_kernel {
    ($t:ident, $value:expr) => {
        #[kernel]
        fn hygiene($t: usize) -> usize {
            let t = 1000;
            t + $value
        }
    };
}
shadowing_kernel!(t, t * 2);

#[device]
#[derive(Clone, Copy)]
struct Csr<'a, T: Float> {
    offsets: &'a [u32],
    columns: &'a [u32],
    values: &'a [T],
}

#[device]
impl<T: Float> Csr<'_, T> {
    fn row_dot(&self, row: usize, x: &[T]) -> T::Wide {
        let (start, end) = (self.offsets[row] as usize, self.offsets[row + 1] as usize);
        let (columns, values) = (&self.columns[start..end], &self.values[start..end]);
        let mut sum = T::Wide::ZERO;
        for k in 0..columns.len() {
            sum += values[k].wide() * x[columns[k] as usize].wide();
        }
        sum
    }
}

#[device]
#[derive(Clone, Copy)]
struct Affine {
    scale: f32,
    shift: f32,
}

const DOUBLE: Affine = Affine { scale: 2.0, shift: 0.0 };

#[kernel]
fn residual<T: Float>(row: usize, a: Csr<T>, x: &[T], b: &[T], r: &mut T) -> T::Wide {
    let gap = b[row].wide() - a.row_dot(row, x);
    *r = T::narrow(gap);
    gap * gap
}

#[kernel]
fn transform(i: usize, by: Affine, flip: (bool, i8), out: &mut f32) {
    let value = (by.scale * i as f32 + by.shift) * DOUBLE.scale;
    *out = if flip.0 { flip.1 as f32 * value } else { value };
}

fn check_residual<T: Float>(device: &Device) -> Outcome {
    let floats = |values: &[f32]| buffer(device, values.iter().map(|it| it.cast::<T>()));
    let (offsets, columns) = (buffer(device, [0, 2, 2, 3]), buffer(device, [0, 2, 1]));
    let (values, x, b) =
        (floats(&[1.0, 2.0, 3.0]), floats(&[1.0, 2.0, 3.0]), floats(&[8.0, 2.0, 9.0]));
    let a = CsrArg { offsets: &offsets, columns: &columns, values: &values };
    let mut r = Buffer::zeros(device, 3)?;
    let squares = residual::reduce(device, 3, Sum, (a, &x, &b, &mut r))?;
    assert_eq!(squares.read()?.cast::<f64>(), 14.0);
    assert_eq!(r.to_vec()?, floats(&[1.0, 2.0, 3.0]).to_vec()?);
    Ok(())
}

on_every_device!(
    fn variables_keep_their_macro_hygiene(device: &Device) {
        assert_eq!(hygiene::reduce(device, 3, Sum, ())?.read()?, 3006);
    }

    fn an_enum_is_an_argument(device: &Device) {
        for (turn, expected) in [(Turn::Left, 270), (Turn::Right, 90), (Turn::Back, 180)] {
            assert_eq!(degrees::reduce(device, 1, Sum, (turn,))?.read()?, expected);
        }
    }

    fn a_generic_struct_of_views_is_an_argument(device: &Device) {
        check_residual::<f64>(device)?;
        check_residual::<gridstride::f16>(device)?;
    }

    fn structs_and_tuples_of_scalars_are_arguments(device: &Device) {
        let mut out = Buffer::zeros(device, 3)?;
        transform::launch(device, 3, (Affine { scale: 3.0, shift: 0.5 }, (true, -2), &mut out))?;
        assert_eq!(out.to_vec()?, [-2.0, -14.0, -26.0]);
    }
);

#[test]
fn a_kernel_is_a_plain_function_too() {
    let a = Csr { offsets: &[0, 1], columns: &[1], values: &[2.0_f32] };
    let mut r = 0.0;
    assert_eq!(residual(0, a, &[0.0, 3.0], &[10.0], &mut r), 16.0);
    assert_eq!(r, 4.0);
}

#[test]
fn what_only_lowering_can_see_is_an_error() {
    #[kernel]
    fn either(i: usize, out: &mut u32) {
        let (mut a, mut b) = (1, 2);
        let chosen = if i == 0 { &mut a } else { &mut b };
        *chosen += 1;
        *out = a + b;
    }

    #[kernel]
    fn hidden_call(i: usize) -> u64 {
        *Metres(i as u64) + 1
    }

    let device = sim(0);
    assert_fails(hidden_call::launch(&device, 1, ()), "a `Deref` of your own");
    let launched = either::launch(&device, 1, (&mut buffer(&device, [0]),));
    assert_fails(launched, "cannot be chosen at run time");
}
