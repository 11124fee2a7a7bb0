use gridstride::array::stack;
use gridstride::ctc::{Layout, LossOptions, Reduction, Scores, Targets, loss, loss_and_grad};
use gridstride::{Array, DType, Device, DeviceId, s};

use super::reference::{self, Frames, Solution};
use super::{Batch, assert_close, integers, logarithms, q, values};
use crate::support::{Outcome, assert_fails, size};

const INFINITY: f64 = f64::INFINITY;

fn solved(scores: Scores<'_>, targets: Targets<'_>) -> (Vec<f64>, Vec<f64>) {
    let (loss, gradient) = loss_and_grad(&scores, &targets, LossOptions::default()).unwrap();
    (values(&loss), values(&gradient))
}

/// Checks the batch's losses and gradients in this dtype.
fn check(
    device: &Device,
    batch: &Batch,
    (dtype, are_logits, tolerance): (DType, bool, f64),
    solve: fn(&Frames, &[usize], usize) -> Solution,
) -> Outcome {
    let ([frames, items, classes], array) = (batch.shape, batch.array(device).astype(dtype)?);
    let (mut losses, mut gradient) = (Vec::new(), vec![0.0; frames * items * classes]);
    for (item, (scores, labels)) in batch.scores.iter().zip(&batch.labels).enumerate() {
        let scores = if are_logits { reference::log_softmax(scores) } else { scores.clone() };
        let (loss, shares) = solve(&scores, labels, batch.blank);
        losses.push(loss);
        for k in (0..scores.len() * classes).filter(|_| loss < INFINITY) {
            let (frame, class) = (k / classes, k % classes);
            let expected = if are_logits { scores[frame][class].exp() } else { 0.0 };
            gradient[(frame * items + item) * classes + class] = expected - shares[frame][class];
        }
    }
    let (frames, lengths, padded) = (batch.frames(), batch.lengths(), batch.padded(device));
    let scores = if are_logits { Scores::logits(&array) } else { Scores::log_weights(&array) };
    let (scores, targets) =
        (scores.blank(batch.blank).lengths(&frames), Targets::new(&padded).lengths(&lengths));
    let found = loss_and_grad(&scores, &targets, LossOptions::default())?;
    assert_eq!((found.0.dtype(), found.1.dtype()), (dtype.wide(), dtype));
    assert_close(&values(&found.0), &losses, tolerance.min(1e-5));
    assert_close(&values(&found.1), &gradient, tolerance);
    assert_eq!(values(&loss(&scores, &targets, LossOptions::default())?), values(&found.0));
    Ok(())
}

on_every_device!(
    fn small_batches_match_the_sum_over_all_paths(device: &Device) {
        for seed in 0..size(device, 4, 40) {
            let batch = Batch::new(seed, [seed as usize % 7, 4, 3], 3);
            check(device, &batch, (DType::F64, seed % 2 == 0, 1e-13), reference::by_all_paths)?;
        }
    }

    fn targets_of_many_windows_match_the_recursion(device: &Device) {
        let sizes = size(device, &[(41, 30)][..], &[(64, 23), (63, 56), (300, 130), (1100, 800)]);
        for (seed, &(frames, labels)) in (0..).zip(sizes) {
            let batch = Batch::new(seed, [frames, 3, 12], labels);
            check(device, &batch, (DType::F64, true, 1e-10), reference::by_recursion)?;
            check(device, &batch, (DType::F32, seed % 2 == 0, 5e-6), reference::by_recursion)?;
        }
    }

    fn targets_that_just_fit_a_window_match_the_recursion(device: &Device) {
        for &labels in size(device, &[24][..], &[24, 31, 32, 47, 48, 63, 64]) {
            let batch = Batch::new(labels as u64, [labels * 3 / 2, size(device, 1, 4), 30], labels);
            check(device, &batch, (DType::F32, true, 5e-6), reference::by_recursion)?;
        }
    }

    fn the_room_for_labels_changes_no_bit(device: &Device) {
        let scores =
            Batch::new(2, [size(device, 7, 40), 1, 9], 0).array(device).astype(DType::F32)?;
        let with_room = |room: usize| {
            let labels = Vec::from_iter((0..room as i64).map(|k| 1 + k % 8));
            let (labels, lengths) = (integers(device, &[1, room], &labels), [size(device, 4, 20)]);
            solved(Scores::logits(&scores), Targets::new(&labels).lengths(&lengths))
        };
        assert_eq!([40, 100].map(with_room), [20, 20].map(with_room));
    }

    fn half_types_are_rounded_once(device: &Device) {
        let batch = Batch::new(5, [size(device, 9, 90), 2, size(device, 8, 600)], 5);
        check(device, &batch, (DType::F16, true, 2.6e-4), reference::by_recursion)?;
        check(device, &batch, (DType::BF16, true, 2.1e-3), reference::by_recursion)?;
    }

    fn log_weights_have_the_true_derivative(device: &Device) {
        let weights = logarithms(device, &[[1.0, 2.0, 5.0], [3.0, 4.0, 6.0]]);
        let (loss, gradient) = solved(Scores::log_weights(&weights), Targets::new(&[1]));
        assert_close(&loss, &[-2.890371758], 1e-9);
        assert_close(&gradient, &[-2.0, -7.0, 0.0, -3.0, -6.0, 0.0].map(|it| it / 9.0), 1e-14);

        let (loss, gradient) = solved(Scores::log_weights(&q(device)), Targets::new(&[]));
        assert_close(&loss, &[4.605170186], 1e-9);
        assert_close(&gradient, &[-1.0, 0.0, 0.0].repeat(3), 1e-15);
    }

    fn an_impossible_target_leaves_the_others_alone(device: &Device) {
        let twice = stack(&[q(device), q(device)], 1)?;
        let scores = Scores::log_weights(&twice).lengths(&[3, 2]);
        let targets = Targets::new(&[1, 1, 1, 1]).lengths(&[2, 2]);
        for (zero_infinity, second) in [(false, INFINITY), (true, 0.0)] {
            let options = LossOptions::default().zero_infinity(zero_infinity);
            let (found, gradient) = loss_and_grad(&scores, &targets, options)?;
            assert_close(&values(&found), &[4.422848629, second], 1e-9);
            assert_eq!(values(&gradient.index(s![.., 1])?), [0.0; 9]);
            assert_close(&values(&gradient.index(s![.., 0, 1])?), &[-1.0, 0.0, -1.0], 1e-15);
        }
        let masked = logarithms(device, &[[0.5, 0.0, 0.5], [0.0, 0.0, 1.0]]);
        assert_eq!(
            solved(Scores::logits(&masked), Targets::new(&[1])),
            (vec![INFINITY], vec![0.0; 6])
        );
        assert_close(&solved(Scores::logits(&masked), Targets::new(&[2])).0, &[0.0], 1e-15);
    }

    fn padding_is_not_read_but_a_nan_within_an_item_shows(device: &Device) {
        let (scores, labels) = (q(device), integers(device, &[2], &[1, -1]));
        scores.set(s![2], f64::NAN)?;
        let targets = Targets::new(&labels).lengths(&[1]);
        let (loss, gradient) = solved(Scores::log_weights(&scores).lengths(&[2]), targets);
        assert_close(&loss, &[0.616186139], 1e-9);
        let expected = [-5.0, -4.0, 0.0, -1.0, -8.0, 0.0, 0.0, 0.0, 0.0];
        assert_close(&gradient, &expected.map(|it| it / 9.0), 1e-14);
        for scores in [Scores::log_weights(&scores), Scores::logits(&scores)] {
            let (loss, gradient) = solved(scores, targets);
            assert!(loss[0].is_nan() && gradient[0].is_nan());
        }
    }

    fn neither_long_nor_unlikely_paths_underflow(device: &Device) {
        let quarters = Array::full(device, &[1000, 4], -1.38671875, DType::F16)?;
        let found = loss(
            &Scores::log_weights(&quarters),
            &Targets::new(&[1, 2, 3]),
            LossOptions::default(),
        )?;
        assert_close(&[found.item::<f32>()?.into()], &[1351.848479], 1e-7);

        for (logit, expected) in [(-200.0, 200.693147), (-1e9, 1e9), (-1e30, 1e30)] {
            let logits = Array::from_slice(device, &[1, 3], &[0.0_f32, logit, 0.0])?;
            let (loss, gradient) = solved(Scores::logits(&logits), Targets::new(&[1]));
            assert_close(&loss, &[expected], 1e-7);
            assert_close(&gradient, &[0.5, -1.0, 0.5], 1e-6);
        }
    }

    fn any_class_can_be_the_blank_and_losses_are_reduced(device: &Device) {
        let equal = Array::ones(device, &[20, 2, 4], DType::F32)?;
        let (scores, targets) =
            (Scores::logits(&equal).blank(3), Targets::new(&[1, 0, 2, 1, 1]).lengths(&[2, 3]));
        let (losses, gradient) = solved(scores, targets);
        assert_close(&losses, &[18.828205, 16.505817], 1e-6);
        for (reduction, factors) in
            [(Reduction::Sum, [1.0, 1.0]), (Reduction::Mean, [1.0 / 4.0, 1.0 / 6.0])]
        {
            let found =
                loss_and_grad(&scores, &targets, LossOptions::default().reduction(reduction))?;
            assert_eq!(found.0.ndim(), 0);
            assert_close(
                &values(&found.0),
                &[factors[0] * losses[0] + factors[1] * losses[1]],
                1e-6,
            );
            let scaled = gradient.iter().enumerate().map(|(k, it)| it * factors[k / 4 % 2]);
            assert_close(&values(&found.1), &Vec::from_iter(scaled), 1e-7);
        }
    }

    fn layouts_and_homes_of_the_arguments_change_no_bit(device: &Device) {
        let batch = Batch::new(3, [size(device, 9, 70), 3, 24], 4);
        let (array, padded) = (batch.array(device).astype(DType::F32)?, batch.padded(device));
        let (frames, lengths, flat) = (batch.frames(), batch.lengths(), batch.labels.concat());
        let scores = |array| Scores::logits(array).blank(batch.blank).lengths(&frames);
        let expected = solved(scores(&array), Targets::new(&flat).lengths(&lengths));

        let there = |values: &[usize]| {
            Array::from_slice(device, &[3], &Vec::from_iter(values.iter().map(|it| *it as i32)))
        };
        let (frames, lengths) = (there(&frames)?, there(&lengths)?);
        let targets = Targets::new(&padded).lengths(&lengths);
        assert_eq!(solved(scores(&array).lengths(&frames), targets), expected);
        assert_eq!(solved(scores(&array), Targets::new(&flat).lengths(&lengths)), expected);

        let batch_first = array.permute_dims(&[1, 0, 2])?.copy()?;
        let (_, gradient) = loss_and_grad(
            &scores(&batch_first).layout(Layout::Ntc),
            &targets,
            LossOptions::default(),
        )?;
        assert_eq!(values(&gradient.permute_dims(&[1, 0, 2])?), expected.1);
        let reversed = array.flip([0, 1])?.copy()?.flip([0, 1])?;
        let classes_first = array.permute_dims(&[2, 0, 1])?.copy()?.permute_dims(&[1, 2, 0])?;
        let shifted = gridstride::array::concat(&[array.index(s![..., ..1])?, array.clone()], 2)?
            .index(s![..., 1..])?;
        for view in [&batch_first.permute_dims(&[1, 0, 2])?, &reversed, &classes_first, &shifted] {
            assert_eq!(solved(scores(view), targets), expected);
        }
    }

    fn a_bad_item_is_named_and_the_next_call_works(device: &Device) {
        let twice = stack(&[q(device), q(device)], 1)?;
        let bad = [
            ([3, 1], 1, 3, "label"),
            ([-1, 1], 1, 3, "label"),
            ([1, 0], 2, 3, "blank"),
            ([1, 2], 3, 3, "target length"),
            ([1, 2], -1, 3, "target length"),
            ([1, 2], 2, 4, "input length"),
        ];
        for home in [&Device::cpu(), device] {
            for ([first, second], length, frames, problem) in bad {
                let labels = integers(home, &[2, 2], &[1, 2, first, second]);
                let (lengths, frames) =
                    (integers(home, &[2], &[2, length]), integers(home, &[2], &[3, frames]));
                let targets = Targets::new(&labels).lengths(&lengths);
                let outcome = loss(
                    &Scores::log_weights(&twice).lengths(&frames),
                    &targets,
                    LossOptions::default(),
                );
                let error = match (outcome, home.id()) {
                    (Ok(loss), DeviceId::Cuda(_)) => {
                        let error = device.wait().unwrap_err().to_string();
                        assert!(values(&loss)[0].is_finite() && values(&loss)[1].is_nan());
                        error
                    }
                    (outcome, _) => outcome.unwrap_err().to_string(),
                };
                assert!(error.contains("item 1: ") && error.contains(problem), "{error}");
            }
        }
        assert_close(
            &solved(Scores::log_weights(&q(device)), Targets::new(&[1, 1])).0,
            &[4.422848629],
            1e-9,
        );
    }

    fn empty_batches_have_a_loss(device: &Device) {
        let none = Array::zeros(device, &[5, 0, 3], DType::F32)?;
        assert_eq!(solved(Scores::logits(&none), Targets::new(&[]).lengths(&[])), (vec![], vec![]));
        let silent = Array::zeros(device, &[0, 2, 3], DType::F32)?;
        assert_eq!(
            solved(Scores::logits(&silent), Targets::new(&[1]).lengths(&[0, 1])).0,
            [0.0, INFINITY]
        );
    }
);

#[test]
fn arguments_that_do_not_fit_are_refused() -> Outcome {
    let device = Device::cpu();
    let (pair, flat) =
        (Array::zeros(&device, &[3, 2, 4], DType::F32)?, Array::zeros(&device, &[2], DType::F32)?);
    let (scores, targets) = (Scores::logits(&pair), Targets::new(&[1, 2]).lengths(&[1, 1]));
    let refuses = |scores: Scores<'_>, targets: Targets<'_>, expected| {
        assert_fails(loss(&scores, &targets, LossOptions::default()), expected);
    };
    refuses(scores.blank(4), targets, "the blank is 4, but there are 4 classes");
    refuses(scores.lengths(&[3]), targets, "the batch has size 2");
    refuses(Scores::logits(&flat), targets, "shape (2,)");
    refuses(Scores::logits(&pair.astype(DType::I32)?), targets, "not floats");
    refuses(scores, targets.lengths(&[1, 2]), "item 1: the target lengths add up to 3");
    refuses(scores, targets.lengths(&[1, 0]), "add up to 1, but there are 2");
    refuses(scores, Targets::new(&[1, 2]), "need their lengths");
    refuses(scores, Targets::new(&flat).lengths(&[1, 1]), "not integers");
    Ok(())
}
