//! Learns to read strings of digits, with CTC and in mixed precision.
//!
//! `cargo run --release --example digits`

mod model;
mod pictures;

use std::time::Instant;

use gridstride::array::Result;
use gridstride::autograd::no_grad;
use gridstride::ctc::{self, DecodeOptions, LossOptions, Scores, Targets};
use gridstride::optim::{AdamW, LossScale, Optimizer, autocast};
use gridstride::{Array, DType, Device, Stream};
use model::{BLANK, Model};
use pictures::{Batch, SIZE, batch};

const ITEMS: usize = 32;
const RATE: f64 = 5e-3;
/// Enough for under 2% of errors.
pub const STEPS: u64 = 3000;
/// No step has the pictures of this seed.
const FRESH: u64 = u64::MAX;

fn logits(model: &Model, stream: &Stream, batch: &Batch) -> Result<Array> {
    let pictures =
        Array::from_slice(stream, &[batch.strings.len(), 1, SIZE[0], SIZE[1]], &batch.pixels)?;
    autocast(DType::F16, || model.logits(&pictures))
}

/// Tells `report` each step's number and loss.
pub fn train(stream: &Stream, steps: u64, mut report: impl FnMut(u64, f32)) -> Result<Model> {
    let model = Model::new(stream)?;
    let mut optimizer = Optimizer::new(model.parameters.clone(), AdamW::new(RATE))?
        .clip(5.0)?
        .loss_scale(LossScale::default())?;
    for step in 0..steps {
        let batch = batch(step, ITEMS);
        let (labels, lengths) =
            (batch.strings.concat(), Vec::from_iter(batch.strings.iter().map(Vec::len)));
        let (logits, targets) =
            (logits(&model, stream, &batch)?, Targets::new(&labels).lengths(&lengths));
        let loss =
            ctc::loss(&Scores::logits(&logits).blank(BLANK), &targets, LossOptions::default())?
                .mean(..)?;

        optimizer.zero_grad();
        optimizer.scaled(&loss)?.backward()?;
        optimizer.set_learning_rate(RATE * (1.0 - step as f64 / steps as f64))?;
        optimizer.step()?;
        report(step, loss.item()?);
    }
    Ok(model)
}

/// The share of so many fresh strings in which it misreads anything.
pub fn errors(model: &Model, stream: &Stream, items: usize) -> Result<f64> {
    let batch = batch(FRESH, items);
    let logits = no_grad(|| logits(model, stream, &batch))?;
    let read = ctc::decode(&Scores::logits(&logits).blank(BLANK), DecodeOptions::default())?;
    let wrong = read.iter().zip(&batch.strings).filter(|(read, digits)| read[0].tokens != **digits);
    Ok(wrong.count() as f64 / items as f64)
}

fn main() -> Result<()> {
    let (device, start) = (Device::from_env()?, Instant::now());
    let model = train(&device, STEPS, |step, loss| {
        if step % 250 == 0 {
            println!("step {step:4}: loss {loss:.3}");
        }
    })?;
    println!("{STEPS} steps on {} took {:.0?}", device.id(), start.elapsed());
    println!("{:.2}% of 5000 fresh strings have an error", 100.0 * errors(&model, &device, 5000)?);
    Ok(())
}
