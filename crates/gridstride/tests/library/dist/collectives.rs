use gridstride::array::{Result, concat};
use gridstride::dist::{Group, Reduction};
use gridstride::{Array, DType, Device, s};

use super::{assert_all_fail, on_ranks};
use crate::support::{Outcome, assert_fails};

/// Rows of three small numbers, which differ from rank to rank.
fn rows_of(device: &Device, rank: usize, rows: usize, dtype: DType) -> Result<Array> {
    let values = Vec::from_iter((0..3 * rows).map(|k| ((7 * k + 5 * rank) % 11) as f64));
    Array::from_slice(device, &[3, rows], &values)?.astype(dtype)?.matrix_transpose()
}

#[track_caller]
fn assert_same(found: &Array, expected: &Array) {
    let describe = |it: &Array| (it.dtype(), it.shape().to_vec(), it.device(), it.to_string());
    assert_eq!(describe(found), describe(expected));
}

fn check_all(group: &Group, device: &Device, dtype: DType) -> Outcome {
    let (rank, size) = (group.rank(), group.size());
    let of = |rank: usize, rows: usize| rows_of(device, rank, rows, dtype);
    let joined = |part: &dyn Fn(usize) -> Result<Array>| {
        concat(&(0..size).map(part).collect::<Result<Vec<_>>>()?, 0)
    };
    let even = of(rank, 2 * size)?;
    let stacked = joined(&|rank| of(rank, 2 * size)?.expand_dims(&[0]))?;
    for reduction in [Reduction::Sum, Reduction::Min, Reduction::Max] {
        let expected = match reduction {
            Reduction::Sum if dtype != DType::Bool => stacked.sum(0)?.astype(dtype)?,
            Reduction::Min if !dtype.is_complex() => stacked.min(0)?,
            Reduction::Max if !dtype.is_complex() => stacked.max(0)?,
            _ => continue,
        };
        assert_same(&group.all_reduce(&even, reduction)?, &expected);
        let own = expected.index(s![2 * rank..2 * rank + 2])?;
        assert_same(&group.reduce_scatter(&even, reduction)?, &own);
    }
    assert_same(&group.broadcast(&even, size - 1)?, &of(size - 1, 2 * size)?);
    assert_same(&group.all_gather(&even)?, &joined(&|rank| of(rank, 2 * size))?);

    // Rank 0 has no rows.
    let (own, whole) = (of(rank, rank)?, joined(&|rank| of(rank, rank))?);
    assert_same(&group.all_gather(&own)?, &whole);
    let gathered = group.gather(&own, size - 1)?;
    assert_eq!(gathered.is_some(), rank == size - 1);
    assert_same(&group.scatter(device, gathered.as_ref(), rank)?, &own);

    // Each rank gets as many rows from each as its number.
    let (lengths, all) = (Vec::from_iter(0..size), size * (size - 1) / 2);
    let (received, coming) = group.all_to_all(&of(rank, all)?, &lengths)?;
    let first = lengths[..rank].iter().sum::<usize>();
    assert_same(&received, &joined(&|peer| of(peer, all)?.index(s![first..first + rank]))?);
    assert_eq!(coming, vec![rank; size]);
    Ok(())
}

on_every_device!(
    fn collectives_agree_with_one_process_that_has_all_arrays(device: &Device) {
        let some = [DType::F16, DType::C64];
        let dtypes = crate::support::size(device, &some[..], DType::ALL);
        for size in crate::support::size(device, 3..=3, 1..=4) {
            on_ranks(size, |group| dtypes.iter().try_for_each(|it| check_all(group, device, *it)));
        }
        check_all(&Group::alone(), device, DType::F32)?;
    }

    fn halves_are_summed_wide_and_a_nan_wins(device: &Device) {
        on_ranks(3, |group| {
            let own = [[6e4, 2048.0, 1.0], [6e4, 1.0, f64::NAN], [-6e4, 1.0, 3.0]][group.rank()];
            let own = Array::from_slice(device, &[3], &own)?.astype(DType::F16)?;
            let by = |it| group.all_reduce(&own, it)?.astype(DType::F64)?.to_vec::<f64>();
            assert_eq!(format!("{:?}", by(Reduction::Sum)?), "[60000.0, 2050.0, NaN]");
            assert_eq!(format!("{:?}", by(Reduction::Min)?), "[-60000.0, 1.0, NaN]");
            assert_eq!(format!("{:?}", by(Reduction::Max)?), "[60000.0, 2048.0, NaN]");
            Ok(())
        });
    }
);

#[test]
fn numbers_are_stacked_and_results_refuse_a_gradient() {
    on_ranks(2, |group| {
        let own = Array::full(&Device::cpu(), &[], group.rank() as f64, DType::F64)?.with_grad()?;
        assert_eq!(group.all_gather(&own)?.to_vec::<f64>()?, [0.0, 1.0]);
        let total = group.all_reduce(&own, Reduction::Sum)?;
        assert_eq!((total.shape(), total.item::<f64>()?), (&[][..], 1.0));
        assert_fails(total.backward(), "`all_reduce` has no gradient");
        Ok(())
    });
}

#[test]
fn bad_arguments_on_one_rank_are_the_error_of_all() {
    let odd = |group: &Group| usize::from(group.rank() == 1);
    let zeros = |shape: &[usize], dtype| Array::zeros(&Device::cpu(), shape, dtype).unwrap();
    let floats = |len: usize| zeros(&[len], DType::F32);
    assert_all_fail(
        3,
        "shape (3,), by Sum on cpu, but rank 1 at all_reduce of float32 of shape (4,)",
        |it| it.all_reduce(&floats(3 + odd(it)), Reduction::Sum),
    );
    assert_all_fail(3, "rank 1: all_reduce: bool has no sum", |it| {
        it.all_reduce(&zeros(&[2], [DType::I32, DType::Bool][odd(it)]), Reduction::Sum)
    });
    assert_all_fail(2, "rank 1 at broadcast of", |it| match it.rank() {
        0 => it.all_gather(&floats(1)),
        _ => it.broadcast(&floats(1), 0),
    });
    assert_all_fail(3, "rank 1: broadcast: there is no rank 3", |it| {
        it.broadcast(&floats(1), 3 * odd(it))
    });
    assert_all_fail(3, "cannot be cut into 3", |it| it.reduce_scatter(&floats(4), Reduction::Sum));
    assert_all_fail(2, "rank 1: all_to_all: there must be 2 lengths", |it| {
        it.all_to_all(&floats(2), &[1, 1 + odd(it)])
    });
    assert_all_fail(2, "one rank gives the array", |it| it.scatter(&Device::cpu(), None, 1));
    assert_all_fail(2, "at most 2^31 - 1", |it| {
        it.broadcast(&floats(1).broadcast_to(&[1 << 31])?, 0)
    });
}
