//! A stable sort by one byte after the other, from the lowest (Adinets and Merrill's Onesweep, 2022).
//!
//! One pass over the keys counts the digits of all bytes. Each later pass reads and writes the keys
//! once: a tile sorts its keys by the digit, learns from the tiles before it where each digit goes,
//! and writes them there in runs.

use gridstride_lang::{Element, Int, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::Tile;
use gridstride_runtime::{Buffer, DeviceId, Result, Stream};

use super::encoding::Encoding;
use super::pairs::{Source, Target, spare};
use super::{radix_cpu, radix_gpu};
use crate::arguments::span_mut;
use crate::histogram::count::Plan;

pub const DIGIT_BITS: usize = 8;
pub const DIGITS: usize = 1 << DIGIT_BITS;

/// Which digit a pass sorts by.
#[device]
#[derive(Clone, Copy)]
pub struct Digit<B: Int> {
    pub encoding: Encoding<B>,
    pub pass: u32,
}

#[device]
impl<B: Int> Digit<B> {
    pub fn of(self, bits: B) -> u32 {
        (self.encoding.rank(bits) >> (self.pass * DIGIT_BITS as u32)) as u32 % DIGITS as u32
    }
}

/// Sorts by the lowest `bytes` of each rank, at least one. All four spans are equally long.
pub fn sort<B: Int, V: Element>(
    stream: &Stream,
    source: Source<'_, B, V>,
    (encoding, bytes): (Encoding<B>, usize),
    out: &mut Target<'_, B, V>,
) -> Result<()> {
    let len = source.len();
    // SAFETY: the plan clears the counts, and each pass writes all of its target.
    let (mut counts, (mut keys, mut values)) = unsafe {
        (
            Buffer::uninit(stream, size_of::<B>() * DIGITS)?,
            spare(stream, if bytes > 1 { len } else { 0 })?,
        )
    };
    let (tiles, plan) = Plan::new(stream, &source.keys, &mut counts)?;
    // SAFETY: the plan is for these buffers.
    unsafe { count_digits::launch(stream, tiles, (plan, &source.keys, encoding, &mut counts))? };

    let mut passes = match stream.device() {
        DeviceId::Cpu => None,
        _ => Some(radix_gpu::Passes::new::<B, V>(stream, len)?),
    };
    let (mut spare, no_values) = (Target::new(&mut keys, &mut values)?, Buffer::zeros(stream, 0)?);
    for pass in 0..bytes {
        // The last pass goes to `out`.
        let (from, to) = if (bytes - pass) % 2 == 1 {
            (&spare.source()?, &mut out.part(0..len)?)
        } else {
            (&out.source()?, &mut spare.part(0..len)?)
        };
        let from = if pass == 0 { source.arg(&no_values) } else { from.arg(&no_values) };
        let digit = Digit { encoding, pass: pass as u32 };
        let counts = &mut span_mut(&mut counts)?.slice(0, pass * DIGITS..(pass + 1) * DIGITS)?;
        // SAFETY: the spans are equally long, and these are the counts of the keys' digits.
        unsafe {
            match &mut passes {
                Some(passes) => passes.run(stream, from, digit, counts, to)?,
                None => radix_cpu::pass(stream, from, digit, counts, to)?,
            }
        }
    }
    Ok(())
}

#[kernel]
unsafe fn count_digits<B: Int>(
    tile: Tile,
    plan: Plan,
    keys: &[B],
    encoding: Encoding<B>,
    counts: SharedSlice<usize>,
) {
    // SAFETY: the caller's promise, and there are counts for each byte.
    unsafe {
        plan.count(tile, keys, counts, |bits, bins| {
            let rank = encoding.rank(bits);
            #[unroll]
            for pass in 0..const { size_of::<B>() } {
                bins.add(pass * DIGITS + (rank >> (pass * DIGIT_BITS)) as u8 as usize);
            }
        });
    }
}
