//! Random arrays.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::array::{self, Array, ArrayLike, Number, Result, SortOrder, eager, ensure};
use crate::autograd::draws;
use crate::routines::ops;
use crate::{DType, Stream};

/// A source of random arrays.
///
/// Each call takes the next streams of [`Philox`](crate::Philox), so a seed and a sequence of calls
/// give the same bits on every device. Normal values differ as the devices' logarithms and cosines do.
///
/// ```
/// use gridstride::random::Generator;
/// use gridstride::{DType, Device};
///
/// let device = Device::from_env()?;
/// let heights = Generator::new(7).normal(&device, &[4000], 170.0, 10.0, DType::F64)?;
/// assert!((heights.mean(..)?.item::<f64>()? - 170.0).abs() < 1.0);
/// # Ok::<(), gridstride::array::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    seed: u64,
    position: AtomicU64,
}

impl Generator {
    /// The start of this seed's sequence.
    pub fn new(seed: u64) -> Self {
        Self::resume([seed, 0])
    }

    /// What [`resume`](Self::resume) needs to go on from here.
    pub fn state(&self) -> [u64; 2] {
        [self.seed, self.position.load(Ordering::Relaxed)]
    }

    /// A generator in that state.
    pub fn resume([seed, position]: [u64; 2]) -> Self {
        Self { seed, position: position.into() }
    }

    /// A new seed, such as a loaded operator takes.
    pub fn next_seed(&self) -> u64 {
        let [seed, position] = self.draw();
        crate::Philox::new(seed).stream(position).word(0)
    }

    fn draw(&self) -> draws::Draw {
        draws::next(|| [self.seed, self.position.fetch_add(1, Ordering::Relaxed)])
    }

    /// Traces 64 new bits for each element.
    pub(crate) fn bits(&self, stream: &Stream, shape: &[usize]) -> Result<Array> {
        let ([seed, position], places) = (self.draw(), Array::places(stream, shape)?);
        eager::apply(
            &ops::random_bits,
            &[seed.operand(), position.operand(), places.astype(DType::U64)?.operand()],
        )
    }

    /// Traces new multiples of 2 to the power of `-digits`, from 0 up to 1, in a wide dtype.
    fn fractions(
        &self,
        stream: &Stream,
        shape: &[usize],
        digits: u32,
        dtype: DType,
    ) -> Result<Array> {
        (self.bits(stream, shape)? >> i64::from(64 - digits))?.astype(dtype)?
            / (1_u64 << digits) as f64
    }

    /// Floats from `low` up to, but not including, `high`.
    pub fn uniform(
        &self,
        stream: &Stream,
        shape: &[usize],
        low: f64,
        high: f64,
        dtype: DType,
    ) -> Result<Array> {
        ensure!(dtype.is_float(), DType, "uniform: {dtype} is not a real floating-point type");
        let is_finite = |it: f64| Number::Float(it).rounded(dtype).to_complex().re.is_finite();
        ensure!(
            low <= high && is_finite(low) && is_finite(high),
            Value,
            "uniform: [{low}, {high}) is no finite range of {dtype}"
        );
        let digits = if dtype == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
        // Halving keeps the range's width from overflowing.
        let halves = ((self.fractions(stream, shape, digits, dtype.wide())?
            * (high / 2.0 - low / 2.0))?
            + low / 2.0)?;
        let values = (halves * 2.0)?.astype(dtype)?;
        let below = array::nextafter(&values, low)?;
        array::where_(&array::less(&values, high)?, &values, below)?.evaluated("uniform")
    }

    /// Floats from the normal distribution with this mean and standard deviation.
    pub fn normal(
        &self,
        stream: &Stream,
        shape: &[usize],
        mean: f64,
        deviation: f64,
        dtype: DType,
    ) -> Result<Array> {
        ensure!(dtype.is_float(), DType, "normal: {dtype} is not a real floating-point type");
        ensure!(
            deviation >= 0.0,
            Value,
            "normal: the standard deviation {deviation} is not at least 0"
        );
        // Box and Muller's method. Near zero a float has room for all the digits, and so for the tails.
        let fraction = || self.fractions(stream, shape, f64::MANTISSA_DIGITS, dtype.wide());
        let radius = ((fraction()? + f64::EPSILON / 2.0)?.log()? * -2.0)?.sqrt()?;
        (((radius * (fraction()? * TAU)?.cos())? * deviation)? + mean)?
            .astype(dtype)?
            .evaluated("normal")
    }

    /// Integers from `range`, each as likely as any other.
    pub fn integers(
        &self,
        stream: &Stream,
        shape: &[usize],
        range: RangeInclusive<i128>,
        dtype: DType,
    ) -> Result<Array> {
        ensure!(dtype.is_integer(), DType, "integers: {dtype} is not an integer type");
        let (&low, &high) = (range.start(), range.end());
        ensure!(low <= high, Value, "integers: there is no integer from {low} to {high}");
        [low, high]
            .into_iter()
            .try_for_each(|end| Number::Int(end).to_words("integers", dtype).map(drop))?;
        let (upper, lower, count) =
            (self.bits(stream, shape)?, self.bits(stream, shape)?, (high - low + 1) as u64);
        let offsets = eager::apply(
            &ops::scale_fraction,
            &[upper.operand(), lower.operand(), count.operand()],
        )?;
        array::add(offsets, low as u64)?.astype(dtype)?.evaluated("integers")
    }

    /// The numbers below `len`, in a random order.
    pub fn permutation(&self, stream: &Stream, len: usize) -> Result<Array> {
        self.bits(stream, &[len])?.evaluated("permutation")?.argsort(0, SortOrder::Ascending)
    }
}
