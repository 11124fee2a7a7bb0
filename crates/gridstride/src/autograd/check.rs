//! Checks gradients against central differences.

use super::functional::vjp;
use super::mode::{Mode, no_grad};
use crate::array::{self, Array, Result, Shape, ensure, from_parts, vecdot};
use crate::random::Generator;
use crate::{Complex, DType};

const NAME: &str = "check_gradients";

type Function<'a> = &'a dyn Fn(&[Array]) -> Result<Vec<Array>>;

/// Compares a function's gradients with central differences, for a random combination of its results.
///
/// ```
/// use gridstride::autograd::Check;
/// use gridstride::{Array, Device};
///
/// let device = Device::from_env()?;
/// let x = Array::from_slice(&device, &[3], &[0.5, 1.0, 2.0])?;
/// Check::default().order(2).run(&[x.clone()], |x| Ok(vec![(x[0].sin()? * &x[0])?]))?;
/// assert!(Check::default().run(&[x], |x| Ok(vec![(x[0].detach() * &x[0])?])).is_err());
/// # Ok::<(), gridstride::array::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Check {
    order: usize,
    step: f64,
    rtol: f64,
    atol: f64,
    probes: usize,
}

impl Default for Check {
    fn default() -> Self {
        Self { order: 1, step: 1e-6, rtol: 1e-5, atol: 1e-7, probes: 64 }
    }
}

impl Check {
    /// With 2 it also checks the gradients of the gradients, and so on. The default is 1.
    #[must_use]
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// How far an argument moves to each side. The default is 1e-6.
    #[must_use]
    pub fn step(self, step: f64) -> Self {
        Self { step, ..self }
    }

    /// A derivative may miss by `atol` plus `rtol` times its size. The defaults are 1e-5 and 1e-7.
    #[must_use]
    pub fn tolerances(self, rtol: f64, atol: f64) -> Self {
        Self { rtol, atol, ..self }
    }

    /// The most differences for one argument, 64 by default. One that has more elements is moved in
    /// so many random directions, and not an element at a time.
    #[must_use]
    pub fn probes(self, probes: usize) -> Self {
        Self { probes, ..self }
    }

    /// Fails with the first derivative that is wrong. The `arrays` are `F64` or `C128`.
    pub fn run(
        self,
        arrays: &[Array],
        function: impl Fn(&[Array]) -> Result<Vec<Array>>,
    ) -> Result<()> {
        ensure!(
            self.order > 0 && self.probes > 0 && self.step > 0.0 && !arrays.is_empty(),
            Value,
            "{NAME}: the order, the probes, the step and the number of arrays must be above 0"
        );
        for array in arrays {
            ensure!(
                array.dtype.real() == DType::F64,
                DType,
                "{NAME}: differences need float64 or complex128, not {}",
                array.dtype
            );
        }
        let _mode = Mode::new(true);
        self.check_from(1, &Vec::from_iter(arrays.iter().map(Array::detach)), &function)
    }

    fn check_from(self, order: usize, arrays: &[Array], function: Function<'_>) -> Result<()> {
        let random = Generator::new(order as u64);
        let (results, pullback) = vjp(arrays, function)?;
        ensure!(
            results.iter().any(Array::is_inexact),
            DType,
            "{NAME}: the function has no floating-point result"
        );
        let weights = results.iter().map(|it| noise(&random, it)).collect::<Result<Vec<_>>>()?;
        for (position, gradient) in pullback.apply(&weights)?.iter().enumerate() {
            for (direction, what) in self.directions(&random, &arrays[position])? {
                let found = no_grad(|| dot(gradient, &direction))?;
                let expected = self.difference(function, arrays, position, &direction, &weights)?;
                ensure!(
                    (found - expected).abs() <= self.atol + self.rtol * expected.abs(),
                    Gradient,
                    "{NAME}: a derivative of order {order} is {found:?}, but differences give \
                     {expected:?}, for argument {position} {what}"
                );
            }
        }
        if order == self.order {
            return Ok(());
        }
        // The gradients, as a function of the arguments and then of the weights.
        let gradients = |all: &[Array]| {
            let (arguments, weights) = all.split_at(arrays.len());
            vjp(arguments, function)?.1.apply(weights)
        };
        self.check_from(order + 1, &[arrays, &weights].concat(), &gradients)
    }

    /// The directions in which an argument is moved, with words for each.
    fn directions(self, random: &Generator, x: &Array) -> Result<Vec<(Array, String)>> {
        let units = &[Complex::ONE, Complex::<f64>::I][..1 + usize::from(x.dtype.is_complex())];
        if x.size() * units.len() > self.probes {
            let direction = |_| Ok((noise(random, x)?, "in a random direction".to_owned()));
            return (0..self.probes).map(direction).collect();
        }
        let strides = array::dense_strides(&x.shape)?;
        let direction = |(place, unit): (usize, &Complex<f64>)| {
            let along = |(extent, stride): (&usize, &isize)| place / *stride as usize % extent;
            let index = Vec::from_iter(x.shape.iter().zip(&strides).map(along));
            let is_here = array::equal(Array::places(x.stream(), &x.shape)?, place)?;
            let direction = array::where_(&is_here, *unit, 0)?;
            let direction = if x.dtype.is_complex() { direction } else { direction.real()? };
            let part = if unit.re == 0.0 { "the imaginary part of " } else { "" };
            Ok((direction.evaluated(NAME)?, format!("at {part}element {}", Shape(&index))))
        };
        (0..x.size())
            .flat_map(|place| units.iter().map(move |it| (place, it)))
            .map(direction)
            .collect()
    }

    /// The slope of the results' weighted sum, as one argument moves in this direction.
    fn difference(
        self,
        function: Function<'_>,
        arrays: &[Array],
        position: usize,
        direction: &Array,
        weights: &[Array],
    ) -> Result<f64> {
        let at = |step: f64| {
            let mut moved = arrays.to_vec();
            moved[position] = (&arrays[position] + direction * step)?;
            function(&moved)
        };
        no_grad(|| {
            let (after, before) = (at(self.step)?, at(-self.step)?);
            ensure!(
                after.len() == weights.len() && before.len() == weights.len(),
                Value,
                "{NAME}: the function gives another number of arrays when it is not recorded"
            );
            let changes =
                after.iter().zip(&before).zip(weights).filter(|(it, _)| it.0.is_inexact());
            let terms = changes.map(|((after, before), weight)| dot(weight, &(after - before)?));
            Ok(terms.sum::<Result<f64>>()? / (2.0 * self.step))
        })
    }
}

/// Values from −1 to 1 with the shape of `x`, in double precision.
fn noise(random: &Generator, x: &Array) -> Result<Array> {
    let part = || random.uniform(x.stream(), x.shape(), -1.0, 1.0, DType::F64);
    if x.dtype.is_complex() { from_parts(part()?, part()?) } else { part() }
}

/// The inner product in which a complex number is two real ones.
fn dot(a: &Array, b: &Array) -> Result<f64> {
    Ok(vecdot(&a.flattened()?, &b.flattened()?, 0)?.to_number()?.to_complex().re)
}
