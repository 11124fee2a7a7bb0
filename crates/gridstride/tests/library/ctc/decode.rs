use std::sync::Arc;

use gridstride::array::Result;
use gridstride::ctc::{DecodeOptions, Decoder, HotWords, Hypothesis, Scorer, Scores, decode};
use gridstride::{Array, DType, Device, s};

use super::{Batch, assert_close, logarithms, q, reference};
use crate::support::{Outcome, assert_fails, size};

fn beam(width: usize) -> DecodeOptions {
    DecodeOptions::default().beam(width)
}

fn decoded(batch: &Batch, device: &Device, options: DecodeOptions) -> Vec<Vec<Hypothesis>> {
    let (array, frames) = (batch.array(device), batch.frames());
    decode(&Scores::logits(&array).blank(batch.blank).lengths(&frames), options).unwrap()
}

/// Gives each token a score that depends on how many came before.
struct Counting {
    weight: f64,
    len: usize,
}

impl Scorer for Counting {
    fn after(&self, token: usize) -> Result<(f64, Arc<dyn Scorer>)> {
        Ok((
            self.weight * ((token + self.len) % 3) as f64,
            Arc::new(Self { len: self.len + 1, ..*self }),
        ))
    }

    fn end(&self) -> Result<f64> {
        Ok(-self.weight * self.len as f64)
    }
}

/// Checks that the hypotheses are all that can be spelled, in order, each with its `bonus`.
fn check_exhaustive(batch: &Batch, found: &[Vec<Hypothesis>], bonus: impl Fn(&[usize]) -> f64) {
    for (frames, found) in batch.scores.iter().zip(found) {
        let expected = reference::spellings(&reference::log_softmax(frames), batch.blank);
        assert_eq!(found.len(), expected.len());
        assert!(found.is_sorted_by(|a, b| a.score >= b.score));
        for Hypothesis { tokens, frames, score, .. } in found {
            assert_close(&[*score], &[expected[tokens] + bonus(tokens)], 1e-12);
            assert!(frames.len() == tokens.len() && frames.is_sorted_by(|a, b| a < b));
        }
    }
}

on_every_device!(
    fn repeats_merge_unless_a_blank_parts_them(device: &Device) {
        let frame = |best: usize| [0, 1, 2].map(|class| if class == best { 0.98 } else { 0.01 });
        let scores = logarithms(device, &[2, 2, 0, 2, 1, 1].map(frame));
        for width in [1, 4] {
            let best = decode(&Scores::logits(&scores), beam(width))?.remove(0).remove(0);
            assert_eq!((best.tokens, best.frames), (vec![2, 2, 1], vec![0, 3, 4]));
        }
    }

    fn a_beam_adds_up_the_paths_that_greed_does_not(device: &Device) {
        let scores = logarithms(device, &[[0.55, 0.45]; 2]);
        for (width, tokens, probability) in
            [(1, vec![], 0.55 * 0.55), (2, vec![1], 1.0 - 0.55 * 0.55)]
        {
            let best = decode(&Scores::logits(&scores), beam(width))?.remove(0).remove(0);
            assert_eq!(best.tokens, tokens);
            assert_close(&[best.score.exp()], &[probability], 1e-14);
        }
    }

    fn a_wide_beam_finds_every_spelling(device: &Device) {
        let batch = Batch::new(1, [size(device, 3, 6), 3, 3], 0);
        check_exhaustive(&batch, &decoded(&batch, device, beam(size(device, 16, 128))), |_| 0.0);
    }

    fn a_narrow_beam_keeps_what_a_search_of_all_classes_keeps(device: &Device) {
        let mut batch = Batch::new(2, [size(device, 8, 80), 3, 20], 0);
        // Ties may fall either way.
        let mut rng = fastrand::Rng::with_seed(2);
        batch.scores.iter_mut().flatten().flatten().for_each(|score| *score += rng.f64() / 64.0);
        for width in size(device, vec![3], vec![2, 7, 40]) {
            let neutral = Arc::new(Counting { weight: 0.0, len: 0 });
            let expected = decoded(&batch, &Device::cpu(), beam(width).scorer(neutral)).concat();
            let found = decoded(&batch, device, beam(width)).concat();
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.iter().zip(expected) {
                assert_eq!((&found.tokens, &found.frames), (&expected.tokens, &expected.frames));
                assert_close(&[found.score], &[expected.score], 1e-12);
            }
        }
    }

    fn chunks_give_what_the_whole_gives(device: &Device) {
        let batch = Batch::new(4, [size(device, 8, 50), 2, 4], 0);
        let array = batch.array(device);
        for options in [beam(1), beam(3)] {
            let mut decoder = Decoder::new(options.clone())?;
            for start in (0..batch.shape[0]).step_by(3) {
                let chunk = array.index(s![start as isize..start as isize + 3])?;
                let frames =
                    Vec::from_iter(batch.frames().iter().map(|it| it.saturating_sub(start).min(3)));
                decoder.feed(&Scores::logits(&chunk).blank(batch.blank).lengths(&frames))?;
                let spoilt = Array::full(device, &[1, 2, 4], f64::NAN, DType::F64)?;
                assert_fails(
                    decoder.feed(&Scores::logits(&spoilt).blank(batch.blank)),
                    "item 0: frame 0",
                );
                assert_fails(decoder.feed(&Scores::logits(&q(device))), "of the first");
            }
            assert_eq!(decoder.hypotheses(3)?, decoded(&batch, device, options));
        }
    }
);

#[test]
fn scorers_and_hot_words_add_to_each_spelling() -> Outcome {
    let batch = Batch { blank: 0, ..Batch::new(1, [6, 3, 4], 0) };
    let options = beam(2000).scorer(Arc::new(Counting { weight: 0.3, len: 0 }));
    check_exhaustive(&batch, &decoded(&batch, &Device::cpu(), options), |tokens| {
        tokens.iter().enumerate().map(|(len, token)| 0.3 * ((token + len) % 3) as f64 - 0.3).sum()
    });

    let phrases = [(vec![1, 2], 2.0), (vec![1, 2, 1], 0.5), (vec![2], -1.0)];
    for delimiter in [None, Some(3)] {
        let options = beam(2000).scorer(Arc::new(HotWords::new(phrases.clone(), delimiter)?));
        check_exhaustive(&batch, &decoded(&batch, &Device::cpu(), options), |tokens| {
            let count = |phrase: &[usize]| match delimiter {
                Some(delimiter) => {
                    tokens.split(|it| *it == delimiter).filter(|it| *it == phrase).count()
                }
                None => tokens.windows(phrase.len()).filter(|it| *it == phrase).count(),
            };
            phrases.iter().map(|(phrase, boost)| boost * count(phrase) as f64).sum()
        });
    }
    Ok(())
}

#[test]
fn a_long_hypothesis_is_dropped_without_recursion() -> Outcome {
    let scores = logarithms(&Device::cpu(), &[[0.1, 0.8, 0.1], [0.1, 0.1, 0.8]].repeat(100_000));
    assert_eq!(decode(&Scores::logits(&scores), beam(1))?[0][0].tokens.len(), 200_000);
    Ok(())
}

#[test]
fn options_that_cannot_work_are_refused() {
    assert_fails(Decoder::new(beam(0)), "not from 1 to 4096");
    assert_fails(HotWords::new([(vec![1], f64::NAN)], None), "boost is NaN");
    let options = beam(2).scorer(Arc::new(Counting { weight: f64::NAN, len: 0 }));
    assert_fails(
        decode(&Scores::logits(&q(&Device::sim())), options.clone()),
        "need scores on cpu",
    );
    assert_fails(decode(&Scores::logits(&q(&Device::cpu())), options), "a scorer gave NaN");
}
