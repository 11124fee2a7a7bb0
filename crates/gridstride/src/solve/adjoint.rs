//! The gradient of a solve, by a solve with the conjugate transpose.

use super::{Control, Info, Options, Params, Preconditioner, Solver};
use crate::array::{Array, Result, fail};
use crate::autograd::Step;
use crate::sparse::CsrArray;

const LEAST_RTOL: f64 = 1e-14;
const MOST_RTOL: f64 = 1e-2;

type Solved = Result<(Array, Vec<Info>)>;

/// Solves with a matrix, for a right-hand side and from zero.
pub trait Solve: Fn(&CsrArray, &Array, &Params) -> Solved + Send + Sync + 'static {}

impl<F: Fn(&CsrArray, &Array, &Params) -> Solved + Send + Sync + 'static> Solve for F {}

/// The solution of `a x = b` that `forward` finds, with its history. `adjoint` solves likewise.
pub fn recorded(
    a: Option<&CsrArray>,
    (b, params): (&Array, &Params),
    forward: impl FnOnce() -> Solved,
    adjoint: impl Solve,
) -> Solved {
    let constant = b.outline();
    let step = Step::new("solve", &[a.map_or(&constant, |a| a.as_input(&constant)), b]);
    let (x, infos) = forward()?;
    let x = match a.cloned() {
        _ if !step.is_recorded() => x,
        None => {
            step.end_refusing(&x, "has a gradient only for a matrix with entries, in one process")
        }
        _ if !infos.iter().all(Info::converged) => {
            step.end_refusing(&x, "did not converge, so its result has no gradient")
        }
        Some(a) => {
            // An absolute tolerance means nothing for a gradient, so the one that was met stands in.
            let reached = infos.iter().map(|it| it.relative_residual).fold(params.rtol, f64::max);
            let params = Params::default().rtol(reached.clamp(LEAST_RTOL, MOST_RTOL));
            let saved = step.needed_by(0, &x);
            let [x] = step.holding().end_jointly([&x], &[&saved], move |it| {
                let (of_b, infos) = adjoint(&a.adjoint()?, it.only(), &params)?;
                if let Some(Info { reason, .. }) = infos.iter().find(|it| !it.converged()) {
                    fail!(Gradient, "backward: the adjoint system of `solve` failed: {reason}");
                }
                it.each(|input| match input {
                    0 => a.sampled_product(&of_b, &it.saved()[0])?.negative(),
                    _ => Ok(of_b.clone()),
                })
            });
            x
        }
    };
    Ok((x, infos))
}

/// Solves with these options, and with a built-in preconditioner in place of one that is borrowed.
pub fn solver(options: Options<'_>) -> impl Solve + use<> {
    let Options { method, precision, preconditioner, restart } = options;
    // By its name, since the type could borrow an operator.
    let preconditioner = match preconditioner {
        Preconditioner::Custom(m) => m.stand_in().to_string(),
        built_in => built_in.to_string(),
    };
    move |a: &CsrArray, b: &Array, params: &Params| {
        let solve = |method| {
            let preconditioner = preconditioner.parse()?;
            let options = Options { method, precision, preconditioner, restart };
            Solver::new(a, options)?.solve_array(b, None, params, |_| Control::Continue)
        };
        // Conjugate gradients may take a matrix with boundary rows, but not its transpose.
        let (x, infos) = solve(method)?;
        infos.iter().find_map(|it| it.alternative).map_or(Ok((x, infos)), solve)
    }
}
