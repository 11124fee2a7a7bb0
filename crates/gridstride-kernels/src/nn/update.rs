//! The optimisers' updates, each one pass over a parameter and its state.
#![allow(clippy::too_many_arguments, reason = "a kernel takes each array that it owns")]

use gridstride_lang::{Float, bf16, f16};
use gridstride_macros::{device, kernel};
use gridstride_runtime::{Result, Stream};

use crate::by_dtype::Run;
use crate::with_dtype;

/// One step of gradient descent.
#[device]
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Descent {
    pub rate: f64,
    pub decay: f64,
    /// What stays of the velocity, and the share of the gradient that it gains.
    pub momentum: f64,
    pub gain: f64,
    pub is_nesterov: bool,
}

/// One step of AdamW (Loshchilov and Hutter, 2019).
#[device]
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Adam {
    /// What the decay leaves of a weight.
    pub kept: f64,
    /// The share of the new value in each moving average.
    pub gains: [f64; 2],
    /// The learning rate over the mean's correction, and 1 over the root of the square's.
    pub rate: f64,
    pub correction: f64,
    pub epsilon: f64,
}

/// A step, with the number of arrays that it keeps for a parameter.
#[derive(Clone, Copy)]
pub enum Update {
    /// None.
    Plain(Descent),
    /// One.
    Momentum(Descent),
    /// Two.
    Adam(Adam),
}

#[device]
impl Descent {
    fn plain<W: Float>(self, weight: W, gradient: W) -> W {
        weight - self.rate as W * (gradient + self.decay as W * weight)
    }

    fn with_momentum<W: Float>(self, weight: W, gradient: W, velocity: &mut W) -> W {
        let (gradient, momentum) = (gradient + self.decay as W * weight, self.momentum as W);
        *velocity = momentum * *velocity + self.gain as W * gradient;
        let ahead = gradient + momentum * *velocity;
        weight - self.rate as W * if self.is_nesterov { ahead } else { *velocity }
    }
}

#[device]
impl Adam {
    fn next<W: Float>(self, weight: W, gradient: W, mean: &mut W, square: &mut W) -> W {
        *mean += self.gains[0] as W * (gradient - *mean);
        // In this order, nothing overflows before the mean square itself does.
        *square = (1.0 - self.gains[1]) as W * *square + self.gains[1] as W * gradient * gradient;
        let size = (*square).sqrt() * self.correction as W + self.epsilon as W;
        self.kept as W * weight - self.rate as W * *mean / size
    }
}

/// The value that a half type's weight stands for. If another has written the weight, it is that.
#[device]
fn precise<T: Float>(weight: T, master: T::Wide) -> T::Wide {
    if T::narrow(master) == weight { master } else { weight.wide() }
}

/// Defines a kernel for wide weights, one for half ones, and a function that launches either.
macro_rules! updates {
    ($($launch:ident $wide:ident $half:ident: $rule:ident.$method:ident($($state:ident),*);)*) => {$(
        #[kernel]
        fn $wide<W: Float>(i: usize, rule: $rule, factor: &[f64], gradient: &[W], weight: &mut W $(, $state: &mut W)*) {
            *weight = rule.$method(*weight, gradient[i] * factor[0] as W $(, $state)*);
        }

        #[kernel]
        fn $half<T: Float>(
            i: usize, rule: $rule, factor: &[f64], gradient: &[T], weight: &mut T, master: &mut T::Wide
            $(, $state: &mut T::Wide)*
        ) {
            let gradient = gradient[i].wide() * factor[0] as T::Wide;
            *master = rule.$method(precise(*weight, *master), gradient $(, $state)*);
            *weight = T::narrow(*master);
        }

        unsafe fn $launch(
            stream: &Stream,
            rule: $rule,
            [factor, gradient, weight]: [Run<'_>; 3],
            state: &[Run<'_>],
        ) -> Result<()> {
            let (master, state) = state.split_at(usize::from(weight.dtype != weight.dtype.wide()));
            let &[$($state),*] = state else { unreachable!("the update has its arrays") };
            // SAFETY: the caller's promise.
            unsafe {
                let (factor, len) = (&factor.read::<f64>()?, weight.len);
                if let [master] = master {
                    return with_dtype!(weight.dtype, T in [F16 f16, BF16 bf16] => $half::launch::<T>(
                        stream,
                        len,
                        (rule, factor, &gradient.read()?, &mut weight.write()?, &mut master.write()? $(, &mut $state.write()?)*),
                    ));
                }
                with_dtype!(weight.dtype, T in [F32 f32, F64 f64] => $wide::launch::<T>(
                    stream,
                    len,
                    (rule, factor, &gradient.read()?, &mut weight.write()? $(, &mut $state.write()?)*),
                ))
            }
        }
    )*};
}

updates! {
    launch_plain sgd sgd_half: Descent.plain();
    launch_momentum momentum momentum_half: Descent.with_momentum(velocity);
    launch_adam adamw adamw_half: Adam.next(mean, square);
}

/// Moves `weight` by `gradient` times `factor`, which is one `f64`. The `state` is in the wide dtype: the
/// master weight, if the weight is a half type, and then the update's arrays. It needs no alignment.
pub unsafe fn update(
    stream: &Stream,
    update: Update,
    runs: [Run<'_>; 3],
    state: &[Run<'_>],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match update {
            Update::Plain(rule) => launch_plain(stream, rule, runs, state),
            Update::Momentum(rule) => launch_momentum(stream, rule, runs, state),
            Update::Adam(rule) => launch_adam(stream, rule, runs, state),
        }
    }
}
