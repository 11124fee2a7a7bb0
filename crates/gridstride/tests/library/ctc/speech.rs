//! A real model's output, against what PyTorch and torchaudio make of it.

use gridstride::ctc::{
    AlignOptions, DecodeOptions, LossOptions, Scores, Targets, Transcript, Vocabulary, align,
    decode, loss_and_grad,
};
use gridstride::{DType, Device, io};
use serde_json::{Value, from_value};

use super::{assert_close, values};
use crate::support::{Outcome, cuda, data};

fn check(device: &Device) -> Outcome {
    let Some((folder, clips)) = data("speech") else { return Ok(()) };
    let vocabulary = Vocabulary::load(folder.join("vocab.json"))?;
    let number = |value: &Value| value.as_f64().unwrap();
    for (name, clip) in clips {
        let logits = io::load_npy(device, folder.join(format!("{name}.logits.npy")))?;
        let (scores, closed) = (Scores::logits(&logits), &clip["with_trailing_delimiter"]);
        for expected in [&clip, closed] {
            let labels: Vec<usize> = from_value(expected["target_ids"].clone())?;
            for (dtype, tolerance) in [(DType::F64, 1e-11), (DType::F32, 1e-5)] {
                let logits = logits.astype(dtype)?;
                let found = loss_and_grad(
                    &Scores::logits(&logits),
                    &Targets::new(&labels),
                    LossOptions::default(),
                )?;
                let norm = values(&found.1).iter().map(|it| it * it).sum::<f64>().sqrt();
                let expected =
                    ["ctc_loss", "grad_frobenius_norm"].map(|key| number(&expected[key]));
                assert_close(&[values(&found.0)[0], norm], &expected, tolerance);
            }
            let found =
                align(&scores, &Targets::new(&labels), AlignOptions::default())?.remove(0)?;
            assert_eq!(found.path, from_value::<Vec<usize>>(expected["alignment_path"].clone())?);
            assert_close(&[found.score], &[number(&expected["alignment_log_prob"])], 1e-5);
        }

        let best = decode(&scores, DecodeOptions::default())?.remove(0).remove(0);
        assert_eq!(vocabulary.text(&best.tokens), clip["greedy_transcript"]);
        let transcript =
            Transcript::new(&io::read_text(folder.join(format!("{name}.txt")))?, &vocabulary);
        let words = transcript.align(&scores, 0.02)?.words.into_iter().map(|it| {
            serde_json::json!({ "word": it.word, "start_frame": it.start_frame, "end_frame": it.end_frame })
        });
        assert_eq!(Value::from_iter(words), closed["words"]);
    }
    Ok(())
}

#[test]
fn on_the_cpu() -> Outcome {
    check(&Device::cpu())
}

#[test]
fn on_a_gpu() -> Outcome {
    cuda().map_or(Ok(()), |device| check(&device))
}
