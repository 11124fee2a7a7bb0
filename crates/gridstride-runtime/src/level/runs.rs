//! Runs: neighbouring items that one thread holds, and moves in one access where it can.

use gridstride_lang::ir::Expr;
use gridstride_lang::lower::Value;
use gridstride_lang::{Element, SharedSlice};
use gridstride_macros::device;

use super::has_lanes;

/// The runs of one lane. Those of the lanes of a group lie side by side, so that their accesses
/// coalesce, and then come the lanes' next runs.
#[derive(Clone, Copy)]
pub struct Runs {
    /// The first item of the lane's first run, and the distance to the next. It wraps if reversed.
    first: usize,
    step: usize,
    /// Items from here on do not exist.
    end: usize,
    /// Whether none is missing.
    is_whole: bool,
    width: usize,
}

#[device]
impl Runs {
    /// For the lane of this `rank` among `lanes`, which share the `lanes * items` items from `start`
    /// on, as far as they are below `end`. If `is_reversed`, the first lane starts with the last.
    pub fn new(
        (start, end): (usize, usize),
        (rank, lanes): (usize, usize),
        (items, width): (usize, usize),
        is_reversed: bool,
    ) -> Self {
        let (len, step) = (lanes * items, lanes * width);
        let (ahead, is_whole) = (rank * width, start + len <= end);
        if is_reversed {
            Self { first: start + len - width - ahead, step: -step, end, is_whole, width }
        } else {
            Self { first: start + ahead, step, end, is_whole, width }
        }
    }

    /// Calls `visit(first, run)` for each run of `values`. Where one lacks items, each item that it
    /// has is a run of its own.
    pub fn for_each<V: Element>(self, values: &mut [V], mut visit: impl FnMut(usize, &mut [V])) {
        let width = self.width;
        // With no branch between them, the accesses overlap.
        if self.is_whole {
            #[unroll]
            for run in 0..values.len() / width {
                visit(self.first + run * self.step, &mut values[run * width..(run + 1) * width]);
            }
            return;
        }
        #[unroll]
        for run in 0..values.len() / width {
            let (first, slot) = (self.first + run * self.step, run * width);
            if first + width <= self.end {
                visit(first, &mut values[slot..slot + width]);
            } else {
                #[unroll]
                for k in 0..width - 1 {
                    if first + k < self.end {
                        visit(first + k, &mut values[slot + k..slot + k + 1]);
                    }
                }
            }
        }
    }
}

/// Sets each `run[k]` to `convert(k, x[first + k * step])`. The arithmetic wraps.
///
/// # Safety
///
/// Those elements exist. If the run is of several scalars in lanes, then the step is 1, and the
/// address of the first is a multiple of their size, which is a power of two up to 16 bytes.
#[device]
pub unsafe fn read_run<T: Element, V: Element>(
    x: &[T],
    (first, step): (usize, usize),
    run: &mut [V],
    convert: impl Fn(usize, T) -> V,
) {
    let len = run.len();
    // SAFETY: the caller's promise, and `k` is below the length.
    unsafe {
        let mut put = |k: usize, item: T| *run.get_unchecked_mut(k) = convert(k, item);
        if is_pack::<T>(step, len) {
            return read_pack(x, first, len, put);
        }
        #[unroll]
        for k in 0..len {
            put(k, *x.get_unchecked(first + k * step));
        }
    }
}

/// Sets each `out[first + k * step]` to `convert(k, run[k])`.
///
/// # Safety
///
/// As for [`read_run()`], and nothing else uses those elements.
#[device]
pub unsafe fn write_run<T: Element, V: Element>(
    out: SharedSlice<T>,
    (first, step): (usize, usize),
    run: &[V],
    convert: impl Fn(usize, V) -> T,
) {
    // SAFETY: the caller's promise, and `k` is below the length.
    unsafe {
        let get = |k: usize| convert(k, *run.get_unchecked(k));
        if is_pack::<T>(step, run.len()) {
            return write_pack(out, first, run.len(), get);
        }
        #[unroll]
        for k in 0..run.len() {
            out.set(first + k * step, get(k));
        }
    }
}

/// Whether a run moves as a whole. A CPU's vectors need no alignment.
#[device]
fn is_pack<T: Element>(step: usize, len: usize) -> bool {
    if has_lanes() { len > 1 && const { T::ELEMENT.as_scalar().is_some() } } else { step == 1 }
}

fn known(len: &Value) -> usize {
    len.scalar().as_const().expect("a run's length is a constant") as usize
}

#[device]
#[lower(|builder, args| {
    let pack = builder.load_pack(&args[0].slice(), args[1].scalar(), known(&args[2]));
    for (k, item) in builder.items(&pack).into_iter().enumerate() {
        builder.apply(&args[3], &[Expr::constant(k).into(), item])?;
    }
    Ok(Value::UNIT)
})]
unsafe fn read_pack<T: Element>(x: &[T], first: usize, len: usize, mut put: impl FnMut(usize, T)) {
    for k in 0..len {
        // SAFETY: as for `read_run`.
        put(k, unsafe { *x.get_unchecked(first + k) });
    }
}

#[device]
#[lower(|builder, args| {
    let mut values = Vec::new();
    for k in 0..known(&args[2]) {
        let item = builder.apply(&args[3], &[Expr::constant(k).into()])?.scalar();
        values.push(builder.pin("item", &item));
    }
    Ok(builder.store_pack(&args[0].slice(), args[1].scalar(), values))
})]
unsafe fn write_pack<T: Element>(
    out: SharedSlice<T>,
    first: usize,
    len: usize,
    get: impl Fn(usize) -> T,
) {
    for k in 0..len {
        // SAFETY: as for `write_run`.
        unsafe { out.set(first + k, get(k)) };
    }
}
