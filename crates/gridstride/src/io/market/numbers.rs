//! Numbers as Matrix Market files spell them.

use super::lines::quoted;

/// The digits at the start of `text` as a number, and how many they are.
#[inline(always)]
pub fn leading_index(text: &[u8]) -> Option<(usize, usize)> {
    if let Some(short) = text.first_chunk().and_then(short_index) {
        return Some(short);
    }
    // No more can overflow.
    let digits = text.iter().take(18).take_while(|it| it.is_ascii_digit());
    let (number, len) = digits
        .fold((0, 0), |(number, len), digit| (10 * number + usize::from(digit - b'0'), len + 1));
    (len > 0).then_some((number, len))
}

/// The same for one to seven digits, all at once.
#[inline(always)]
fn short_index(text: &[u8; 8]) -> Option<(usize, usize)> {
    const EACH: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(*text) ^ (EACH * u64::from(b'0'));
    // A byte above 9 gets its top bit. What it carries reaches only those after it.
    let others = (digits.wrapping_add(EACH * (0x7f - 9)) | digits) & (EACH * 0x80);
    let len = Some(others.trailing_zeros() as usize / 8).filter(|len| (1..8).contains(len))?;
    let digits = digits << (64 - 8 * len);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours as u32 * 10_000 + (fours >> 32) as u32) as usize, len))
}

/// The same for a finite value.
#[inline(always)]
pub fn leading_value(text: &[u8]) -> Option<(f64, usize)> {
    // A closure for the rest would keep this case out of the caller's loop too.
    if let found @ Some(_) = short_integer(text) {
        return found;
    }
    fast_float2::parse_partial(text).ok().filter(|(value, _): &(f64, _)| value.is_finite())
}

/// The same for a word of one to seven digits, as in the files of graphs, counts and stencils.
#[inline(always)]
fn short_integer(text: &[u8]) -> Option<(f64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let digits = text[sign..].first_chunk()?;
    let (number, len) =
        short_index(digits).filter(|(_, len)| digits[*len].is_ascii_whitespace())?;
    Some((f64::from(number as u32) * [1.0, -1.0][sign], sign + len))
}

/// A size or an index. `what` names it in the message.
pub fn whole_number(word: &[u8], what: &str) -> Result<usize, String> {
    let text = str::from_utf8(word).unwrap_or_default();
    // Tools that keep a table of floats, such as `numpy.savetxt`, write `3.000000e+00`.
    let from_float = || {
        let value: f64 = text.parse().ok()?;
        (value.fract() == 0.0 && (0.0..2_f64.powi(53)).contains(&value)).then_some(value as usize)
    };
    let number = text.parse().ok().or_else(|| text.contains(['e', 'E']).then(from_float)?);
    let number = number.or_else(|| text.strip_suffix(".0")?.parse().ok());
    number
        .ok_or_else(|| format!("{what} is a whole number from 0 to 2^64 - 1, not {}", quoted(word)))
}

/// A value, with its exponent in C's or Fortran's style.
pub fn value(word: &[u8]) -> Result<f64, String> {
    let text = str::from_utf8(word).unwrap_or_default();
    let number: Option<f64> = text.parse().or_else(|_| in_c_style(text).parse()).ok();
    match number {
        Some(number) if number.is_infinite() && word.iter().any(u8::is_ascii_digit) => {
            Err(format!("{} is beyond the range of f64", quoted(word)))
        }
        Some(number) => Ok(number),
        None if word.contains(&b',') => Err(format!(
            "{} has a comma: write numbers with a decimal point and no separators",
            quoted(word)
        )),
        None => Err(format!("{} is not a number", quoted(word))),
    }
}

/// Fortran marks an exponent with `D`, and one of three digits with its sign alone.
fn in_c_style(text: &str) -> String {
    match text.rfind(['+', '-']).map(|at| text.split_at(at)) {
        Some((digits, exponent))
            if exponent.len() == 4 && digits.contains('.') && !digits.ends_with(['D', 'd']) =>
        {
            format!("{digits}e{exponent}")
        }
        _ => text.replacen(['D', 'd'], "e", 1),
    }
}
