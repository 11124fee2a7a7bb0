use gridstride::array::stack;
use gridstride::ctc::{AlignOptions, Alignment, Scores, Targets, align};
use gridstride::{Array, Device, DeviceId, s};

use super::{Batch, assert_close, logarithms, q, reference};
use crate::support::{assert_fails, size};

/// Frames that each favour one of three classes.
fn favouring(device: &Device, classes: &[usize]) -> Array {
    let logit = |k: usize| if classes[k / 3] == k % 3 { 4.0_f32 } else { 0.0 };
    let logits = Vec::from_iter((0..3 * classes.len()).map(logit));
    Array::from_slice(device, &[classes.len(), 3], &logits).unwrap()
}

fn aligned(scores: &Array, labels: &[usize], options: AlignOptions) -> Alignment {
    align(&Scores::logits(scores), &Targets::new(labels), options).unwrap().remove(0).unwrap()
}

on_every_device!(
    fn paths_are_the_best_that_spell_their_targets(device: &Device) {
        let sizes =
            size(device, &[(5, 3), (70, 40)][..], &[(5, 3), (176, 60), (512, 300), (1500, 700)]);
        for (seed, &(frames, longest)) in (0..).zip(sizes) {
            let batch = Batch::new(seed, [frames, 4, 6], longest);
            let (array, padded) = (batch.array(device), batch.padded(device));
            let (frames, lengths) = (batch.frames(), batch.lengths());
            let scores = Scores::logits(&array).blank(batch.blank).lengths(&frames);
            let run = |options| align(&scores, &Targets::new(&padded).lengths(&lengths), options);
            let (found, frugal) =
                (run(AlignOptions::default())?, run(AlignOptions::default().memory(0))?);
            for (item, (found, frugal)) in found.into_iter().zip(frugal).enumerate() {
                let (frames, labels) =
                    (reference::log_softmax(&batch.scores[item]), &batch.labels[item]);
                let best = reference::whole(&frames, labels, batch.blank, f64::max);
                if best == f64::NEG_INFINITY {
                    assert_fails(found, &format!("item {item}: its target needs"));
                    continue;
                }
                let found = found?;
                let along =
                    Vec::from_iter(frames.iter().zip(&found.path).map(|(row, class)| row[*class]));
                assert_eq!(&reference::spelling(&found.path, batch.blank), labels);
                assert_eq!(&Vec::from_iter(found.spans.iter().map(|it| it.token)), labels);
                assert_close(&found.frame_scores, &along, 1e-13);
                assert_close(&[found.score], &[best], 1e-12);
                assert_eq!(found, frugal?);
            }
        }
    }

    fn a_tie_takes_one_of_its_paths(device: &Device) {
        let scores = logarithms(device, &[[0.1, 0.8, 0.1], [0.45, 0.45, 0.1], [0.1, 0.1, 0.8]]);
        let found = aligned(&scores, &[1, 2], AlignOptions::default());
        assert!(found.path == [1, 1, 2] || found.path == [1, 0, 2]);
        assert_close(&[found.score], &[-1.244794799], 1e-9);
    }

    #[ignore = "it takes a billion steps"]
    fn a_long_recording_is_exact(device: &Device) {
        let labels = [1, 2].repeat(if device.id() == DeviceId::Sim { 30 } else { 8250 });
        let path = Vec::from_iter((0..4 * labels.len()).map(|frame| labels[frame / 4]));
        assert!(aligned(&favouring(device, &path), &labels, AlignOptions::default()).path == path);
    }

    fn spans_and_words_have_their_frames_and_mean_probabilities(device: &Device) {
        let frames = [
            [0.1, 0.8, 0.1],
            [0.2, 0.6, 0.2],
            [0.9, 0.05, 0.05],
            [0.1, 0.7, 0.2],
            [0.1, 0.0, 0.9],
            [0.0, 1.0, 0.0],
        ];
        let found = aligned(&logarithms(device, &frames), &[1, 1, 2, 1], AlignOptions::default());
        assert_eq!(
            Vec::from_iter(found.spans.iter().map(|it| it.start..it.end)),
            [0..2, 3..4, 4..5, 5..6]
        );
        assert_close(
            &Vec::from_iter(found.spans.iter().map(|it| it.score)),
            &[0.7, 0.7, 0.9, 1.0],
            1e-12,
        );
        let words = found.words(2);
        assert_eq!(
            Vec::from_iter(words.iter().map(|it| (it.tokens.len(), it.start..it.end))),
            [(2, 0..4), (1, 5..6)]
        );
        assert_close(&[words[0].score], &[0.7], 1e-12);
    }

    fn a_wildcard_takes_what_the_target_leaves_out(device: &Device) {
        let scores = favouring(device, &[1, 1, 0, 2, 1, 2, 0, 1, 0, 2, 2, 0]);
        let found = aligned(&scores, &[1, 77, 2], AlignOptions::default().wildcard(77));
        assert_eq!(found.path, [1, 1, 0, 77, 77, 77, 77, 77, 0, 2, 2, 0]);
    }

    fn an_item_without_a_path_fails_alone(device: &Device) {
        let batch = stack(&[q(device), q(device), q(device), q(device)], 1)?;
        batch.set(s![.., 1, 1], f64::NEG_INFINITY)?;
        batch.set(s![1, 2, 2], f64::NAN)?;
        let scores = Scores::log_weights(&batch).lengths(&[2, 3, 3, 3]);
        let targets = Targets::new(&[1; 8]).lengths(&[2; 4]);
        let [short, masked, nan, good] =
            align(&scores, &targets, AlignOptions::default())?.try_into().unwrap();
        assert_fails(short, "item 0: its target needs 3 frames, but it has 2");
        assert_fails(masked, "item 1: every path");
        assert_fails(nan, "item 2: frame 1");
        assert_eq!(good?.path, [1, 0, 1]);
        let foreign = Targets::new(&[1, 1, 3, 1]).lengths(&[1; 4]);
        assert_fails(align(&scores, &foreign, AlignOptions::default()), "item 2: label 0 is 3");
    }
);
