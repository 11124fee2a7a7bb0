use std::sync::{Arc, Mutex};

use gridstride::array::{Error, Result, matmul};
use gridstride::autograd::custom;
use gridstride::dist::DataParallel;
use gridstride::random::Generator;
use gridstride::{Array, DType, Device, s};

use super::{assert_all_fail, on_ranks, take_log};

/// The weights of three layers, of which one is in half precision.
fn model(device: &Device, seed: u64) -> Result<Vec<Array>> {
    let random = Generator::new(seed);
    let layer = |dtype| random.uniform(device, &[4, 4], -1.0, 1.0, dtype)?.with_grad();
    [DType::F64, DType::F16, DType::F32].into_iter().map(layer).collect()
}

fn loss(weights: &[Array], x: &Array) -> Result<Array> {
    weights
        .iter()
        .try_fold(x.clone(), |x, it| matmul(&x, &it.astype(DType::F64)?)?.tanh())?
        .mean(..)
}

fn values(array: &Array) -> Result<Vec<f64>> {
    array.astype(DType::F64)?.to_vec()
}

on_every_device!(
    fn the_mean_of_the_ranks_gradients_is_that_of_the_whole_batch(device: &Device) {
        let x = Generator::new(9).uniform(device, &[6, 4], -1.0, 1.0, DType::F64)?;
        let whole = model(device, 0)?;
        loss(&whole, &x)?.backward()?;
        for bytes in [0, 1 << 20] {
            let ranks = on_ranks(3, |group| {
                let (rank, own) = (group.rank(), model(device, group.rank() as u64)?);
                let replicas = DataParallel::with_buckets(group, own.clone(), bytes)?;
                replicas.backward(&loss(&own, &x.index(s![2 * rank..2 * rank + 2])?)?)?;
                Ok(own.iter().map(|it| values(&it.grad().unwrap())).collect::<Result<Vec<_>>>()?)
            });
            assert!(ranks.iter().all(|it| *it == ranks[0]));
            for ((found, weight), bound) in ranks[0].iter().zip(&whole).zip([1e-15, 3e-4, 1e-7]) {
                let expected = values(&weight.grad().unwrap())?;
                assert!(
                    found.iter().zip(expected).all(|(a, b)| (a - b).abs() < bound),
                    "{found:?}"
                );
            }
        }
    }
);

#[test]
fn a_bucket_sets_out_while_the_pass_goes_on() {
    on_ranks(2, |group| {
        let (weights, before) = (model(&Device::cpu(), 0)?, Arc::new(Mutex::new(Vec::new())));
        let (replicas, noted) =
            (DataParallel::with_buckets(group, weights.clone(), 0)?, before.clone());
        let first = custom("first", &[&weights[0]], &[&weights[0]], &[], move |it| {
            *noted.lock().unwrap() = take_log();
            Ok(vec![Some(it.grad_or_zeros(0)?)])
        })?;
        replicas.backward(&loss(&weights[1..], &first[0])?)?;
        let count = |log: &[&str]| log.iter().filter(|it| **it == "all_reduce").count();
        assert_eq!([count(&before.lock().unwrap()), count(&take_log())], [2, 1]);
        Ok(())
    });
}

#[test]
fn a_rank_without_a_gradient_counts_as_zero_unless_none_has_one() {
    on_ranks(2, |group| {
        let weights = model(&Device::cpu(), 0)?;
        let replicas = DataParallel::new(group, weights.clone())?;
        replicas.backward(&(weights[2 * group.rank()].sum(..)? * (group.rank() as f64 + 1.0))?)?;
        assert_eq!(values(&weights[0].grad().unwrap())?, [0.5; 16]);
        assert_eq!(values(&weights[2].grad().unwrap())?, [1.0; 16]);
        assert!(weights[1].grad().is_none());
        Ok(())
    });
}

#[test]
fn a_failure_on_one_rank_is_the_error_of_all() {
    let weights = || model(&Device::cpu(), 0);
    assert_all_fail(2, "rank 1 at data_parallel of 2 parameters", |it| {
        DataParallel::new(it, weights()?.split_off(it.rank()))
    });
    assert_all_fail(
        2,
        "rank 1: data_parallel: parameter 0, of shape (4, 4), is not a leaf",
        |it| {
            DataParallel::new(
                it,
                weights()?
                    .iter()
                    .map(|own| if it.rank() == 1 { (own * 2.0).unwrap() } else { own.clone() }),
            )
        },
    );
    assert_all_fail(2, "rank 1: halfway", |it| {
        let (weights, fails) = (weights()?, it.rank() == 1);
        let first = custom("first", &[&weights[0]], &[&weights[0]], &[], move |it| match fails {
            true => Err(Error::Value("halfway".to_owned())),
            false => Ok(vec![Some(it.grad_or_zeros(0)?)]),
        })?;
        DataParallel::with_buckets(it, weights.clone(), 0)?
            .backward(&loss(&weights[1..], &first[0])?)
    });
}
