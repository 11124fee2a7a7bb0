//! Gradients from Rust. The table of all routines is with the Python tests.

use std::thread;

use gridstride::array::{Result, fuse};
use gridstride::autograd::{self, Check, Keep, checkpoint, custom, grad, no_grad};
use gridstride::nn::{self, ClassOptions};
use gridstride::random::Generator;
use gridstride::{Array, DType, Device, f16, kernel, s};

use crate::support::{Outcome, assert_fails, size};

#[kernel]
fn cubed(i: usize, x: &[f64], y: &mut f64) {
    *y = x[i] * x[i] * x[i];
}

#[kernel]
fn slope_of_cube(i: usize, g: &[f64], x: &[f64], out: &mut f64) {
    *out = 3.0 * x[i] * x[i] * g[i];
}

/// A kernel in each direction.
fn cube(x: &Array) -> Result<Array> {
    let new = |x: &Array| Array::zeros(x.stream(), x.shape(), DType::F64);
    let y = new(x)?;
    cubed::launch(x.stream(), x.size(), (&x.read()?.slice()?, &mut y.write()?))?;
    let mut results = custom("cube", &[x], &[&y], &[x], move |from| {
        let (g, x) = (from.grad_or_zeros(0)?.contiguous()?, &from.saved()[0]);
        let (g, values, out) = (g.read()?, x.read()?, new(x)?);
        slope_of_cube::launch(
            x.stream(),
            x.size(),
            (&g.slice()?, &values.slice()?, &mut out.write()?),
        )?;
        Ok(vec![Some(out)])
    })?;
    Ok(results.remove(0))
}

on_every_device!(
    fn the_gradient_of_a_number_has_no_axes(device: &Device) {
        let x = Array::from_slice(device, &[], &[2.5])?.with_grad()?;
        (&x * &x)?.sum(..)?.backward()?;
        assert_eq!((x.grad().unwrap().shape(), x.grad().unwrap().item::<f64>()?), (&[][..], 5.0));
    }

    fn the_gradient_of_a_half_norm_does_not_overflow(device: &Device) {
        let x = Array::from_slice(device, &[2], &[300.0, 400.0].map(f16::from_f32))?;
        let [slopes] = grad([&x], |[x]| gridstride::linalg::vector_norm(x, .., 2.0))?;
        assert_eq!(slopes.to_vec::<f16>()?, [0.6, 0.8].map(f16::from_f32));
    }

    fn a_kernel_gets_a_gradient_but_no_wrong_second_one(device: &Device) {
        let x = Array::from_slice(device, &[2], &[1.0, -2.0])?;
        let slopes = |x: &Array| grad([x], |[x]| cube(x)?.sum(..)).map(|[it]| it);
        assert_eq!(slopes(&x)?.to_vec::<f64>()?, [3.0, 12.0]);
        assert_fails(grad([&x], |[x]| slopes(x)?.sum(..)), "`cube` has no second derivative");
        assert_fails(x.with_grad()?.write::<f64>(), "would miss what a kernel writes");
    }

    fn a_kernels_write_to_what_was_saved_is_an_error(device: &Device) {
        let (x, factor) = (
            Array::ones(device, &[2], DType::F64)?.with_grad()?,
            Array::ones(device, &[2], DType::F64)?,
        );
        let total = (&x * &factor)?.sum(..)?;
        total.backward_with(None, Keep::Graph)?;
        cubed::launch(device, 2, (&x.read()?.slice()?, &mut factor.write()?))?;
        assert_fails(total.backward(), "that `multiply` saved has been changed in place");
    }

    fn fused_functions_and_checkpoints_have_gradients_of_each_order(device: &Device) {
        let x = Generator::new(1).normal(device, &[2, 3], 0.0, 1.0, DType::F64)?;
        Check::default().order(size(device, 1, 3)).probes(2).run(&[x], |x| {
            let [y, totals] =
                fuse([&x[0]], |[x]| Ok([(x.tanh()? * x.index(s![0]))?, x.square()?.mean(1)?]))?;
            checkpoint(&[y], move |y| Ok(vec![(y[0].matrix_transpose()?.sin()? * &totals)?]))
        })?;
    }

    // On the simulator, this also compiles each kernel for a GPU.
    fn rows_have_the_gradients_of_double_precision_in_each_dtype(device: &Device) {
        let loss = |x: &Array| {
            let (len, row) = (x.shape()[1], x.index(s![0])?);
            let y = nn::layer_norm(&nn::softmax(x, -1)?, &[len], Some(&row), Some(&row), 1.0)?;
            let y = nn::log_softmax(&nn::rms_norm(&y, &[len], None, 1.0)?, -1)?;
            nn::cross_entropy(
                &y,
                &Array::from_slice(device, &[3], &[1_i64, 0, 2])?,
                ClassOptions::default(),
            )
        };
        for (dtype, len, slack) in
            [(DType::F16, 4096, 2e-2), (DType::BF16, 24, 1e-1), (DType::F32, 101, 1e-5)]
        {
            let x = Generator::new(2).normal(device, &[3, len], 0.0, 1.0, dtype)?;
            let [found] = grad([&x], |[x]| loss(x))?;
            let [expected] = grad([&x.astype(DType::F64)?.to_device(&Device::cpu())?], |[x]| {
                loss(&x.to_device(device)?)
            })?;
            let gap =
                (found.to_device(&Device::cpu())? - &expected)?.abs()?.max(..)?.item::<f64>()?;
            assert!(gap <= slack * expected.abs()?.max(..)?.item::<f64>()?, "{dtype}: {gap}");
        }
    }
);

fn on_a_small_stack(work: fn() -> Result<()>) -> Outcome {
    Ok(thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(work)?
        .join()
        .expect("it does not panic")?)
}

#[test]
fn a_graph_a_million_deep_is_differentiated_and_dropped() -> Outcome {
    on_a_small_stack(|| {
        let x = Array::ones(&Device::cpu(), &[], DType::F64)?.with_grad()?;
        (0..1_000_000).try_fold(x.clone(), |y, _| y + &x)?.backward()?;
        assert_eq!(x.grad().unwrap().item::<f64>()?, 1_000_001.0);
        Ok(())
    })
}

#[test]
fn chains_through_saved_arrays_and_closures_are_dropped() -> Outcome {
    on_a_small_stack(|| {
        let mut y = Array::ones(&Device::cpu(), &[], DType::F64)?.with_grad()?;
        for _ in 0..20_000 {
            let held = y.sin()?;
            y = checkpoint(&[], move |_| Ok(vec![held.exp()?]))?.remove(0);
        }
        assert!(y.requires_grad());
        Ok(())
    })
}

#[test]
fn a_failure_leaves_the_thread_recording() -> Outcome {
    let x = Array::ones(&Device::cpu(), &[2], DType::F64)?.with_grad()?;
    assert_fails(gridstride::array::matmul(&x, &x.index(s![..1])?), "the inner sizes differ");
    assert!(
        std::panic::catch_unwind(|| no_grad(|| std::panic::resume_unwind(Box::new(())))).is_err()
    );
    assert!(autograd::is_recording() && x.sin()?.requires_grad());
    Ok(())
}

#[test]
fn a_schedule_keeps_the_ratios_of_groups_also_through_zero() -> gridstride::array::Result<()> {
    use gridstride::optim::{Optimizer, Sgd};
    let zero = || Array::zeros(&Device::cpu(), &[], DType::F64)?.with_grad();
    let (a, b) = (zero()?, zero()?);
    let mut optimizer = Optimizer::new([("a", a.clone())], Sgd::new(4.0))?
        .with_group([("b", b.clone())], Sgd::new(1.0))?;
    optimizer.set_learning_rate(0.0)?;
    optimizer.set_learning_rate(8.0)?;
    (&a + &b)?.backward()?;
    assert!(optimizer.step()?);
    assert_eq!([a.item::<f64>()?, b.item()?], [-8.0, -2.0]);
    Ok(())
}
