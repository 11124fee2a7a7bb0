//! Prints arrays as NumPy does with its default options.

use std::fmt;

use super::{Array, Index, Number, Result, Shape, concat};
use crate::{DType, DeviceId};

/// An array with more elements than the first shows only so many at each end of an axis.
const SUMMARY: (usize, usize) = (1000, 3);
const LINE_WIDTH: usize = 75;
/// The most digits after the point.
const PRECISION: usize = 8;

/// As NumPy's `str`. It waits for the elements. If that fails, it shows the error in their place.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Text::new(self) {
            Ok(text) if self.ndim() == 0 => f.write_str(&scalar(text.numbers[0], self.dtype)),
            Ok(text) => f.write_str(&text.lay_out(" ", 0, 0)),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// As NumPy's `repr`, with the device unless that is the CPU.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPENING: &str = "Array(";
        let mut text = OPENING.to_owned();
        text += &match Text::new(self) {
            _ if self.is_traced() => "<being fused>".to_owned(),
            Ok(text) => text.lay_out(", ", OPENING.len(), 1),
            Err(error) => format!("<{error}>"),
        };
        let is_hidden =
            self.is_traced() || self.size() > SUMMARY.0 || (self.size() == 0 && self.ndim() > 1);
        let is_default = matches!(self.dtype, DType::Bool | DType::I64 | DType::F64 | DType::C128);
        let extras = [
            is_hidden.then(|| format!("shape={}", Shape(&self.shape))),
            (!is_default || self.size() == 0).then(|| format!("dtype={}", self.dtype)),
            (self.device() != DeviceId::Cpu).then(|| format!("device='{}'", self.device())),
            self.requires_grad().then(|| "requires_grad=True".to_owned()),
        ];
        let extras = Vec::from_iter(extras.into_iter().flatten()).join(", ");
        let last_line = text.rsplit('\n').next().map_or(0, str::len);
        match extras.len() {
            0 => write!(f, "{text})"),
            len if last_line + len + ", )".len() > LINE_WIDTH => {
                write!(f, "{text},\n{:1$}{extras})", "", OPENING.len())
            }
            _ => write!(f, "{text}, {extras})"),
        }
    }
}

/// The elements that are shown.
struct Text {
    numbers: Vec<Number>,
    words: Vec<String>,
    /// The extent of each axis, and whether its middle is left out.
    axes: Vec<(usize, bool)>,
}

impl Text {
    fn new(array: &Array) -> Result<Self> {
        let (mut shown, mut axes, edge) = (array.clone(), Vec::new(), SUMMARY.1 as isize);
        for (axis, &extent) in array.shape.iter().enumerate() {
            let is_cut = array.size() > SUMMARY.0 && extent > 2 * SUMMARY.1;
            if is_cut {
                let ends = [
                    shown.index_axis(axis, Index::from(..edge))?,
                    shown.index_axis(axis, Index::from(-edge..))?,
                ];
                shown = concat(&ends, axis as isize)?;
            }
            axes.push((shown.shape[axis], is_cut));
        }
        let (numbers, dtype) = (shown.numbers("print")?, array.dtype);
        let parts = |part: fn(crate::Complex<f64>) -> f64, has_sign| {
            floats(
                &Vec::from_iter(numbers.iter().map(|it| part(it.to_complex()))),
                dtype.real(),
                has_sign,
            )
        };
        let words = if dtype.is_complex() {
            let join = |(re, im): (String, String)| {
                format!("{re}{:1$}", format!("{}j", im.trim_end()), im.len() + 1)
            };
            parts(|z| z.re, false).into_iter().zip(parts(|z| z.im, true)).map(join).collect()
        } else if dtype.is_float() {
            parts(|z| z.re, false)
        } else {
            let words = Vec::from_iter(numbers.iter().map(|it| scalar(*it, dtype)));
            let least = if dtype == DType::Bool && array.ndim() > 0 { "False".len() } else { 0 };
            let width = words.iter().map(String::len).fold(least, usize::max);
            words.iter().map(|word| format!("{word:>width$}")).collect()
        };
        Ok(Self { numbers, words, axes })
    }

    /// The nested brackets, with `before` columns taken on each line and `after` on the last.
    fn lay_out(&self, separator: &str, before: usize, after: usize) -> String {
        if self.words.is_empty() {
            "[]".to_owned()
        } else {
            self.block(&self.words, 0, separator, before + 1, LINE_WIDTH - after)
        }
    }

    fn block(
        &self,
        words: &[String],
        axis: usize,
        separator: &str,
        indent: usize,
        width: usize,
    ) -> String {
        let Some(&(extent, is_cut)) = self.axes.get(axis) else { return words[0].clone() };
        let inner =
            |words| self.block(words, axis + 1, separator, indent + 1, width.saturating_sub(1));
        let mut items = Vec::from_iter(words.chunks(words.len() / extent).map(inner));
        if is_cut {
            items.insert(SUMMARY.1, "...".to_owned());
        }
        let (margin, depth) = (" ".repeat(indent), self.axes.len() - axis - 1);
        if depth > 0 {
            return format!(
                "[{}]",
                items.join(&format!("{}{}{margin}", separator.trim_end(), "\n".repeat(depth)))
            );
        }
        let (mut text, mut line) = (String::new(), margin.clone());
        for (position, item) in items.iter().enumerate() {
            if line.len() + item.len() >= width && line.len() > indent {
                text += std::mem::replace(&mut line, margin.clone()).trim_end();
                text += "\n";
            }
            line += item;
            line += if position + 1 < items.len() { separator } else { "" };
        }
        format!("[{}]", &(text + &line)[indent..])
    }
}

/// The number with the fewest digits that rounds to `value` in its dtype.
fn shortest(value: f64, dtype: DType) -> f64 {
    let candidates =
        (0..f64::DIGITS as usize).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
    let is_same = |it: &f64| Number::Float(*it).rounded(dtype) == Number::Float(value);
    candidates.take_while(|_| dtype != DType::F64).find(is_same).unwrap_or(value)
}

/// From this magnitude on, digits before the point would mean nothing.
fn most_plain(dtype: DType, of_doubles: f64) -> f64 {
    match dtype {
        DType::F64 => of_doubles,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

/// Floats in one notation and width, with their points in line.
fn floats(values: &[f64], dtype: DType, has_sign: bool) -> Vec<String> {
    let magnitudes = || values.iter().map(|it| it.abs()).filter(|it| it.is_finite() && *it != 0.0);
    let (least, most) =
        (magnitudes().fold(f64::INFINITY, f64::min), magnitudes().fold(0.0, f64::max));
    let is_scientific = most >= most_plain(dtype, 1e8) || least < 1e-4 || most / least > 1e3;
    let sign = |value: f64| {
        if has_sign && (value.is_sign_positive() || value.is_nan()) { "+" } else { "" }
    };
    let split = |value: f64, digits: Option<usize>| {
        let text = match (is_scientific, digits) {
            (true, Some(digits)) => format!("{value:.digits$e}"),
            (true, None) => format!("{:e}", shortest(value, dtype)),
            (false, Some(digits)) => format!("{value:.digits$}"),
            (false, None) => shortest(value, dtype).to_string(),
        };
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        (
            format!("{}{whole}", sign(value)),
            fraction.to_owned(),
            exponent.parse::<i32>().unwrap_or(0),
        )
    };
    let trimmed = |value: f64| match split(value, None) {
        (_, fraction, _) if fraction.len() > PRECISION => {
            let (whole, fraction, exponent) = split(value, Some(PRECISION));
            (whole, fraction.trim_end_matches('0').to_owned(), exponent)
        }
        parts => parts,
    };
    let parts = Vec::from_iter(values.iter().filter(|it| it.is_finite()).map(|it| trimmed(*it)));
    let widest =
        |len: fn(&(String, String, i32)) -> usize| parts.iter().map(len).max().unwrap_or(0);
    let (digits, places) =
        (widest(|it| it.1.len()), widest(|it| it.2.abs().to_string().len()).max(2) + 1);
    let words = Vec::from_iter(values.iter().map(|&value| match value.is_finite() {
        true if is_scientific => {
            let (whole, fraction, exponent) = split(value, Some(digits));
            format!("{whole}.{fraction}e{exponent:+0places$}")
        }
        true => {
            let (whole, fraction, _) = trimmed(value);
            format!("{whole}.{fraction:digits$}")
        }
        false => format!("{}{value}", sign(value)).to_lowercase(),
    }));
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// As Python prints one number.
fn scalar(number: Number, dtype: DType) -> String {
    let float = |value: f64, point: &str| {
        let (value, magnitude) = (shortest(value, dtype.real()), value.abs());
        if !value.is_finite() {
            return value.to_string().to_lowercase();
        }
        if magnitude == 0.0 || (1e-4..most_plain(dtype.real(), 1e16)).contains(&magnitude) {
            return format!("{value}{}", if value.fract() == 0.0 { point } else { "" });
        }
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e').expect("it has an exponent");
        format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
    };
    match number {
        Number::Bool(value) => (if value { "True" } else { "False" }).to_owned(),
        Number::Int(value) => value.to_string(),
        Number::Float(value) => float(value, ".0"),
        Number::Complex(z) if z.re.to_bits() == 0 => format!("{}j", float(z.im, "")),
        Number::Complex(z) => {
            let sign = if z.im.is_sign_negative() && !z.im.is_nan() { "" } else { "+" };
            format!("({}{sign}{}j)", float(z.re, ""), float(z.im, ""))
        }
    }
}
