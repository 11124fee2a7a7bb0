//! Learns to read strings of digits, with CTC and in mixed precision.
//!
//! `cargo run --release --example digits`
//!
//! Built with `--features mpi`, it shares each batch among the ranks that `mpiexec` starts.

mod model;
mod pictures;

use std::time::Instant;

use gridstride::array::Result;
use gridstride::autograd::no_grad;
use gridstride::ctc::{self, DecodeOptions, LossOptions, Scores, Targets};
use gridstride::dist::{DataParallel, Group};
use gridstride::optim::{AdamW, LossScale, Optimizer, autocast};
use gridstride::{Array, DType, Stream};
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

/// Tells `report` each step's number, and this rank's loss.
pub fn train(
    group: &Group,
    stream: &Stream,
    steps: u64,
    mut report: impl FnMut(u64, f32),
) -> Result<Model> {
    let model = Model::new(stream)?;
    let replicas = DataParallel::new(group, model.parameters.iter().map(|it| it.1.clone()))?;
    let mut optimizer = Optimizer::new(model.parameters.clone(), AdamW::new(RATE))?
        .clip(5.0)?
        .loss_scale(LossScale::default())?;
    for step in 0..steps {
        let seed = step * group.size() as u64 + group.rank() as u64;
        let batch = batch(seed, ITEMS.div_ceil(group.size()));
        let (labels, lengths) =
            (batch.strings.concat(), Vec::from_iter(batch.strings.iter().map(Vec::len)));
        let (logits, targets) =
            (logits(&model, stream, &batch)?, Targets::new(&labels).lengths(&lengths));
        let loss =
            ctc::loss(&Scores::logits(&logits).blank(BLANK), &targets, LossOptions::default())?
                .mean(..)?;

        optimizer.zero_grad();
        replicas.backward(&optimizer.scaled(&loss)?)?;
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
    #[cfg(feature = "mpi")]
    let group = Group::new(gridstride::dist::Mpi::world()?);
    #[cfg(not(feature = "mpi"))]
    let group = Group::alone();
    let (device, start) = (group.device_from_env("cpu")?, Instant::now());
    let model = train(&group, &device, STEPS, |step, loss| {
        if step % 250 == 0 && group.rank() == 0 {
            println!("step {step:4}: loss {loss:.3}");
        }
    })?;
    if group.rank() > 0 {
        return Ok(());
    }
    println!("{STEPS} steps on {} × {} took {:.0?}", group.size(), device.id(), start.elapsed());
    println!("{:.2}% of 5000 fresh strings have an error", 100.0 * errors(&model, &device, 5000)?);
    Ok(())
}
