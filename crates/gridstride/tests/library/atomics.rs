//! Atomic and volatile cells of every scalar type, in buffers and in shared memory.

use gridstride::{
    Atomics, Buffer, Device, Float, Grid, Int, Num, Order, Scalar, Shape, SharedSlice, Sum,
    Volatiles, bf16, f16, kernel,
};

use crate::support::{Outcome, assert_fails, buffer, size};

/// All threads work on the same few cells, which are neighbours in one word if they are small.
#[kernel]
fn contend<T: Num>(i: usize, cells: Atomics<T>) -> u32 {
    let (own, two) = ((i % 100) as T, T::ONE + T::ONE);
    if i < 100 {
        cells[0].fetch_add(T::ONE, Order::RELAXED);
        cells[1].fetch_sub(T::ONE, Order::ACQ_REL);
    }
    if i % 61 == 0 && i < 300 {
        cells[2].fetch_mul(two, Order::SEQ_CST);
        cells[3].fetch_div(two, Order::RELEASE.in_system());
    }
    cells[4].fetch_min(own + two, Order::RELAXED);
    cells[5].fetch_max(own, Order::ACQUIRE);
    let was_first_swap = cells[6].swap(T::ONE, Order::RELAXED) == T::ZERO;
    let (old, has_won) = cells[7].compare_exchange(T::ZERO, two, Order::ACQ_REL);
    assert!(old == if has_won { T::ZERO } else { two });
    cells[8].store(two, Order::RELEASE);
    assert!(cells[8].load(Order::ACQUIRE) == two);
    was_first_swap as u32 + 10 * has_won as u32
}

fn check_contention<T: Num>(device: &Device) -> Outcome {
    let mut cells = buffer(device, [7, 120, 3, 96, 50, 50, 0, 0, 0].map(|it| it.cast::<T>()));
    assert_eq!(
        contend::reduce(device, size(device, 300, 200_000), Sum, (&mut cells,))?.read()?,
        11
    );
    assert_eq!(
        cells.to_vec()?,
        [107, 20, 96, 3, 2, 99, 1, 2, 2].map(|it| it.cast::<T>()),
        "{}",
        T::TYPE
    );
    Ok(())
}

#[kernel]
fn bit_operations<T: Int>(i: usize, cells: Atomics<T>, flags: Atomics<bool>) {
    cells[0].fetch_or(T::ONE << (i % 3), Order::RELAXED);
    cells[1].fetch_and(!(T::ONE << (i % 3)), Order::RELAXED);
    cells[2].fetch_xor(i as T, Order::RELAXED);
    cells[3] ^= i as T;
    flags[0].fetch_or(i == 77, Order::RELAXED);
    flags[1] &= i != 77;
    flags[2] ^= true;
}

fn check_bits<T: Int>(device: &Device) -> Outcome {
    let (mut cells, mut flags) = (
        buffer(device, [8, 127, 0, 1].map(|it| it.cast::<T>())),
        buffer(device, [false, true, false]),
    );
    bit_operations::launch(device, 101, (&mut cells, &mut flags))?;
    assert_eq!(cells.to_vec()?, [15, 120, 100, 101].map(|it| it.cast::<T>()), "{}", T::TYPE);
    assert_eq!(flags.to_vec()?, [true, false, true]);
    Ok(())
}

/// Applies `= y`, `+= y`, `-= y`, `*= y` and `/= y` to `x` in each of five kinds of memory.
#[kernel]
unsafe fn assign<T: Float>(
    grid: Grid,
    pairs: &[(T, T)],
    atomics: Atomics<T>,
    volatiles: Volatiles<T>,
    out: SharedSlice<[T; 5]>,
) {
    let ((x, y), own, k) = (pairs[grid.index() / 5], grid.index(), grid.thread());
    let (tile, more) = (grid.shared::<T, 32>(), grid.shared::<T, 64>());
    let (shared_atomics, shared_volatiles) = (more.atomics(), more.volatiles());
    // SAFETY: the launcher's promise of blocks of 32 threads, each with an element of `out`.
    unsafe {
        let plain = tile.at(k);
        *plain = x;
        atomics[own] = x;
        volatiles[own] = x;
        shared_atomics[k] = x;
        shared_volatiles[32 + k] = x;
        match own % 5 {
            0 => {
                *plain = y;
                atomics[own] = y;
                volatiles[own] = y;
                shared_atomics[k] = y;
                shared_volatiles[32 + k] = y;
            }
            1 => {
                *plain += y;
                atomics[own] += y;
                volatiles[own] += y;
                shared_atomics[k] += y;
                shared_volatiles[32 + k] += y;
            }
            2 => {
                *plain -= y;
                atomics[own] -= y;
                volatiles[own] -= y;
                shared_atomics[k] -= y;
                shared_volatiles[32 + k] -= y;
            }
            3 => {
                *plain *= y;
                atomics[own] *= y;
                volatiles[own] *= y;
                shared_atomics[k] *= y;
                shared_volatiles[32 + k] *= y;
            }
            _ => {
                *plain /= y;
                atomics[own] /= y;
                volatiles[own] /= y;
                shared_atomics[k] /= y;
                shared_volatiles[32 + k] /= y;
            }
        }
        let (global, shared) =
            (atomics[own].load(Order::RELAXED), shared_atomics[k].load(Order::RELAXED));
        out.set(
            own,
            [*plain, global, volatiles[own].load(), shared, shared_volatiles[32 + k].load()],
        );
    }
}

macro_rules! check_assignments {
    ($device:expr, $($ty:ty),*) => {$(
        // Subnormals, a tie with 1 and with its successor, the ends of the range, and NaN.
        let (one, tiny) = (1.cast::<$ty>(), <$ty>::from_bits(3));
        let (odd, tie) = (one + <$ty>::EPSILON, <$ty>::EPSILON / (one + one));
        let values = [tiny, -<$ty>::MIN_POSITIVE, one, odd, tie, <$ty>::MAX, <$ty>::INFINITY, <$ty>::NAN];
        let pairs = Vec::from_iter(values.iter().flat_map(|x| values.map(|y| (*x, y))));
        let zeros = || Buffer::zeros($device, 320);
        let (mut atomics, mut volatiles, mut out) = (zeros()?, zeros()?, Buffer::zeros($device, 320)?);
        let (x, shape) = (buffer($device, pairs.clone()), Shape::new(10, 32));
        // SAFETY: the shape is as the kernel needs it.
        unsafe { assign::launch($device, shape, (&x, &mut atomics, &mut volatiles, &mut out))? };
        let expected = pairs.iter().flat_map(|&(x, y)| [y, x + y, x - y, x * y, x / y]);
        for (found, expected) in out.to_vec()?.into_iter().zip(expected) {
            assert_eq!(format!("{found:?}"), format!("{:?}", [expected; 5]));
        }
    )*};
}

#[kernel]
fn divide(i: usize, cells: Atomics<u32>) {
    cells[0] /= i as u32;
}

#[kernel]
fn undecided(i: usize, cells: Atomics<u32>) {
    cells[0].store(1, if i == 0 { Order::RELEASE } else { Order::RELAXED });
}

on_every_device!(
    fn every_number_has_every_update(device: &Device) {
        let integers = [
            check_contention::<i8>,
            check_contention::<u8>,
            check_contention::<i16>,
            check_contention::<u16>,
            check_contention::<i32>,
            check_contention::<u32>,
            check_contention::<i64>,
            check_contention::<u64>,
        ];
        let floats = [
            check_contention::<f16>,
            check_contention::<bf16>,
            check_contention::<f32>,
            check_contention::<f64>,
        ];
        integers.into_iter().chain(floats).try_for_each(|check| check(device))?;
    }

    fn integers_and_flags_have_the_bit_operations(device: &Device) {
        [check_bits::<i8>, check_bits::<u16>, check_bits::<i32>, check_bits::<u64>]
            .into_iter()
            .try_for_each(|check| check(device))?;
    }

    fn floats_take_compound_assignments_wherever_other_threads_see_them(device: &Device) {
        check_assignments!(device, f16, bf16, f32, f64);
    }

    fn an_atomic_division_by_zero_is_a_fault(device: &Device) {
        let mut cells = buffer(device, [1]);
        assert_fails(
            divide::launch(device, 2, (&mut cells,)).and_then(|()| device.wait()),
            "division by zero",
        );
    }
);

#[test]
fn an_order_is_a_constant() {
    let device = Device::sim();
    assert_fails(undecided::launch(&device, 2, (&mut buffer(&device, [1]),)), "use a constant");
}
