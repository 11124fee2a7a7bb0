//! Sorting, searching and selecting. Indices are `I64`.

use gridstride_lang::Scalar;
use gridstride_macros::kernel;
use gridstride_runtime::{Result, Stream};

use super::Run;
use crate::functions::{Ascending, Compare, Descending, NonZero};
use crate::merge::partition_point;
use crate::{DType, select, sort, with_dtype};

/// The dtype in which keys of a real one are sorted and searched.
pub fn key_dtype(dtype: DType) -> DType {
    if dtype.size() < size_of::<i32>() && !dtype.is_float() { DType::I32 } else { dtype.wide() }
}

macro_rules! with_key {
    ($dtype:expr, $body:expr) => {
        with_dtype!($dtype, K in [I32 i32, I64 i64, U32 u32, U64 u64, F32 f32, F64 f64] => $body)
    };
    ($dtype:expr, $descends:expr, |$direction:ident| $body:expr) => {
        with_key!($dtype, match $descends {
            true => { let $direction = Descending; $body }
            false => { let $direction = Ascending; $body }
        })
    };
}

/// As [`sort::sort_rows`].
pub unsafe fn sort_rows(
    stream: &Stream,
    keys: Run<'_>,
    shape: [usize; 2],
    descends: bool,
    out: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    with_key!(keys.dtype, descends, |direction| unsafe {
        sort::sort_rows::<K>(stream, &keys.read()?, shape, direction, &mut out.write()?)
    })
}

/// As [`sort::argsort_rows`].
pub unsafe fn argsort_rows(
    stream: &Stream,
    keys: Run<'_>,
    shape: [usize; 2],
    descends: bool,
    out: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    with_key!(keys.dtype, descends, |direction| unsafe {
        sort::argsort_rows::<K, usize>(stream, &keys.read()?, shape, direction, &mut out.write()?)
    })
}

/// As [`sort::top_k`].
pub unsafe fn top_k(
    stream: &Stream,
    keys: Run<'_>,
    (shape, k): ([usize; 2], usize),
    descends: bool,
    [values, indices]: [Run<'_>; 2],
) -> Result<()> {
    // SAFETY: the caller's promise.
    with_key!(keys.dtype, descends, |direction| unsafe {
        let (mut values, mut indices) = (values.write()?, indices.write()?);
        sort::top_k::<K, i64>(
            stream,
            &keys.read()?,
            shape,
            k,
            direction,
            (&mut values, &mut indices),
        )
    })
}

#[kernel]
fn bound<K: Scalar>(i: usize, keys: &[K], needles: &[K], is_upper: bool, out: &mut i64) {
    let needle = needles[i];
    let comes_first = |k: usize| {
        if is_upper {
            !Ascending.precedes(needle, keys[k])
        } else {
            Ascending.precedes(keys[k], needle)
        }
    };
    *out = partition_point(0, keys.len(), comes_first) as i64;
}

/// For each of the `needles`, in any order: the number of the sorted `keys` that precede it, or that
/// do not follow it if `is_upper`.
pub unsafe fn search(
    stream: &Stream,
    keys: Run<'_>,
    needles: Run<'_>,
    is_upper: bool,
    out: Run<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    with_key!(keys.dtype, unsafe {
        bound::launch::<K>(
            stream,
            needles.len,
            (&keys.read()?, &needles.read()?, is_upper, &mut out.write()?),
        )
    })
}

/// Writes the indices of the `flags` that are not zero to `out`, which has room for all. It waits, and
/// returns their number.
pub unsafe fn true_indices(stream: &Stream, flags: Run<'_>, out: Run<'_>) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        select::select_indices::<u8, i64, _>(stream, &flags.read()?, NonZero, &mut out.write()?)?
            .read()
    }
}

/// Copies the elements of `x` whose flag is set to `out`, which has room for all. It waits, and returns
/// their number. They have at most 8 bytes.
pub unsafe fn flagged(stream: &Stream, [x, flags, out]: [Run<'_>; 3]) -> Result<usize> {
    unsafe fn of_words<W: Scalar>(stream: &Stream, [x, flags, out]: [Run<'_>; 3]) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe {
            select::select_by_bytes::<W, u8>(stream, &x.read()?, &flags.read()?, &mut out.write()?)?
                .read()
        }
    }
    let select = match x.dtype.size() {
        1 => of_words::<u8>,
        2 => of_words::<u16>,
        4 => of_words::<u32>,
        _ => of_words::<u64>,
    };
    // SAFETY: the caller's promise.
    unsafe { select(stream, [x, flags, out]) }
}
