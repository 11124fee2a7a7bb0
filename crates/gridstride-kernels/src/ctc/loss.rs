//! The loss, and what its gradient needs.

use gridstride_lang::Float;
use gridstride_lang::param::Parts;
use gridstride_lang::reducer::Sum;
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{Team, TeamSlice};
use gridstride_runtime::{Buffer, Result, Stream};

use super::emissions::Emitted;
use super::frames::teams;
use super::softmax::Softmax;
use super::sweep::{Checkpoints, sweep};
use super::targets::{Item, Prepared};
use super::{Scores, Targets};
use crate::by_dtype::Run;
use crate::with_float;

/// What becomes of the items' losses.
#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// There is one for each item.
    #[default]
    None,
    /// They are added.
    Sum,
    /// Each is divided by its number of labels, or by 1 if it has none, and their mean is taken.
    Mean,
}

#[device]
impl Reduction {
    /// The derivative of the result by the loss of an item with these labels.
    pub(super) fn share(self, labels: usize, items: usize) -> f64 {
        match self {
            Self::Mean => 1.0 / (labels.max(1) * items) as f64,
            _ => 1.0,
        }
    }
}

/// How the items' losses make the result.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// What becomes of the items' losses.
    pub reduction: Reduction,
    /// Whether an infinite loss counts as zero.
    pub zero_infinity: bool,
}

/// What the gradient of a loss is made from, beside the scores.
pub trait Lattice: Send + Sync {
    /// Writes the gradient for the `scores` that the loss had, each item's times its `factors`. Those
    /// have the loss's dtype, and there is one for each item or one for all.
    unsafe fn gradient(
        &self,
        stream: &Stream,
        scores: Scores<'_>,
        factors: Run<'_>,
        out: Scores<'_>,
    ) -> Result<()>;
}

#[device]
#[derive(Clone, Copy)]
pub struct Outcome {
    /// The item's part of the result.
    term: f64,
    /// The derivative of that by the item's loss: zero if that is infinite, and NaN if it is NaN.
    pub slope: f64,
}

pub struct Swept<T: Float> {
    pub targets: Prepared,
    pub longest: usize,
    pub emitted: Emitted<T::Wide>,
    pub checkpoints: Checkpoints,
    pub states: Buffer<T::Wide>,
    pub outcomes: Buffer<Outcome>,
}

/// Writes the loss, in the wide type of the scores. It returns the lattice if that is to be kept.
pub unsafe fn loss(
    stream: &Stream,
    (scores, targets): (Scores<'_>, Targets<'_>),
    (wanted, keeps_lattice): (Wanted, bool),
    out: Run<'_>,
) -> Result<Option<Box<dyn Lattice>>> {
    // SAFETY: the caller's promise.
    let lattice: Box<dyn Lattice> = with_float!(scores.dtype, unsafe {
        Box::new(Swept::<T>::new(stream, (scores, targets), (wanted, keeps_lattice), (out, None))?)
    });
    Ok(keeps_lattice.then_some(lattice))
}

/// Writes the loss and the gradient of its sum, with one pass over the scores.
pub unsafe fn loss_and_gradient(
    stream: &Stream,
    (scores, targets): (Scores<'_>, Targets<'_>),
    wanted: Wanted,
    (out, gradient): (Run<'_>, Scores<'_>),
) -> Result<()> {
    let early = scores.are_logits.then_some(gradient);
    // SAFETY: the caller's promise.
    with_float!(scores.dtype, unsafe {
        let lattice = Swept::<T>::new(stream, (scores, targets), (wanted, true), (out, early))?;
        lattice.write_gradient(stream, (scores, None), gradient, early.is_some())
    })
}

impl<T: Float> Swept<T> {
    unsafe fn new(
        stream: &Stream,
        (scores, targets): (Scores<'_>, Targets<'_>),
        (Wanted { reduction, zero_infinity }, keeps_all): (Wanted, bool),
        (out, early): (Run<'_>, Option<Scores<'_>>),
    ) -> Result<Self> {
        let (rows, longest) = (scores.rows, targets.longest);
        // SAFETY: the caller's promise, and each team writes its outcome.
        unsafe {
            let targets = Prepared::new(stream, rows, targets)?;
            let emitted =
                Emitted::new::<T>(stream, scores, (&targets, longest), (early, reduction))?;
            let (checkpoints, states) = sweep(stream, (&targets, longest), &emitted, keeps_all)?;
            let mut outcomes = Buffer::uninit(stream, rows.items)?;
            finish::launch::<T::Wide>(
                stream,
                teams(rows.items, 8 * rows.frames),
                (
                    targets.items(),
                    (&emitted.scales, emitted.frames),
                    (checkpoints, &states),
                    (reduction, zero_infinity, scores.are_logits),
                    outcomes.rows(1),
                ),
            )?;
            let (mut out, len) = (out.write()?, out.len);
            let (teams, out) = (teams(1, 8 * rows.items), Parts::rows(&mut out, len));
            publish::launch::<T::Wide>(stream, teams, (&outcomes, reduction, out))?;
            Ok(Self { targets, longest, emitted, checkpoints, states, outcomes })
        }
    }
}

#[kernel]
fn finish<W: Float<Wide = W>>(
    mut team: Team,
    items: &[Item],
    (scales, frames): (&[Softmax<W>], usize),
    (checkpoints, states): (Checkpoints, &[W]),
    (reduction, zero_infinity, are_logits): (Reduction, bool, bool),
    mut out: TeamSlice<Outcome>,
) {
    let (index, item) = (team.index(), items[team.index()]);
    let taken_out = team.reduce(0..item.frames, Sum, |frame| {
        let Softmax { peak, log_total } = scales[index * frames + frame];
        (if are_logits { 0.0 } else { peak as f64 }) - log_total as f64
    });
    let whole = checkpoints.whole(states, index, item.frames, item.labels);
    let mut loss = if item.is_valid { 0.0 - (whole.ln() + taken_out) } else { f64::NAN };
    // Rounding must not make a probability of more than 1.
    if are_logits && loss < 0.0 {
        loss = 0.0;
    }
    let share = reduction.share(item.labels, items.len());
    let outcome = if loss as W == W::HIGHEST {
        Outcome { term: if zero_infinity { 0.0 } else { f64::INFINITY }, slope: 0.0 }
    } else {
        Outcome { term: loss * share, slope: if loss.is_nan() { loss } else { share } }
    };
    team.set(&mut out, 0, outcome);
}

#[kernel]
fn publish<W: Float<Wide = W>>(
    mut team: Team,
    outcomes: &[Outcome],
    reduction: Reduction,
    mut out: TeamSlice<W>,
) {
    let total = team.reduce(0..outcomes.len(), Sum, |item| outcomes[item].term);
    team.map(&mut out, |item| match reduction {
        Reduction::None => outcomes[item].term as W,
        Reduction::Mean if outcomes.is_empty() => f64::NAN as W,
        _ => total as W,
    });
}
