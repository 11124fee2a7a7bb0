//! The bounds of segments.

use std::fmt;

use gridstride_lang::Int;
use gridstride_lang::param::{Region, Storage};
use gridstride_lang::reducer::{Max, Min, Reducer, Scan};
use gridstride_macros::{device, kernel};

use super::Buffer;
use crate::{Error, Result, Stream};

/// The bounds of consecutive segments, on a device and known to ascend. A segment may be empty.
///
/// They cut a buffer into [`segments`](Buffer::segments), and a kernel can read them as `&[usize]`.
pub struct Offsets {
    buffer: Buffer<usize>,
    start: usize,
    end: usize,
    longest: usize,
}

/// No offset is greater, so that adding a length to one does not wrap.
const MAX: usize = isize::MAX as usize;

impl Offsets {
    /// Segment `i` is `offsets[i]..offsets[i + 1]`.
    pub fn new<I: Int>(stream: &Stream, offsets: &[I]) -> Result<Self> {
        let longest = check("new", offsets)?;
        let mut staged = Buffer::<usize>::stage(stream, offsets.len())?;
        staged.iter_mut().zip(offsets).for_each(|(wide, offset)| *wide = offset.cast());
        let (start, end) = (staged[0], staged[offsets.len() - 1]);
        Ok(Self { buffer: staged.finish()?, start, end, longest })
    }

    /// As [`new`](Self::new), for offsets that are on the device. It waits.
    pub fn from_buffer<I: Int>(stream: &Stream, offsets: &dyn Storage<I>) -> Result<Self> {
        stream.check_not_capturing("make offsets")?;
        let len = offsets.region().len;
        let mut buffer = Buffer::zeros(stream, len)?;
        let summary = widen_offset::reduce(stream, len, (Min, Max, Max), (offsets, &mut buffer))?;
        let (start, end, longest) = summary.read()?;
        if len == 0 || end.max(longest) > MAX {
            let mut copy = Buffer::zeros(stream, len)?;
            copy_offset::launch(stream, len, (offsets, &mut copy))?;
            check("from_buffer", &copy.to_vec()?)?;
        }
        Ok(Self { buffer, start, end, longest })
    }

    /// Segments of these lengths, the first of which starts at 0. It waits.
    pub fn from_lengths<I: Int>(stream: &Stream, lengths: &dyn Storage<I>) -> Result<Self> {
        stream.check_not_capturing("make offsets")?;
        let count = lengths.region().len;
        let mut buffer = Buffer::zeros(stream, count + 1)?;
        let end = length::scan(stream, Scan::exclusive(Saturating), (lengths,), &mut buffer)?;
        let (longest, end) = (length::reduce(stream, count, Max, (lengths,))?.read()?, end.read()?);
        if end > MAX {
            let problem = "a length is negative, or they add up to 2^63 or more";
            return Err(Error::InvalidArgument(format!("Offsets::from_lengths: {problem}")));
        }
        Ok(Self { buffer, start: 0, end, longest })
    }

    /// The number of segments.
    pub fn segments(&self) -> usize {
        self.buffer.len() - 1
    }

    /// Where the first segment starts.
    pub fn start(&self) -> usize {
        self.start
    }

    /// Where the last segment ends.
    pub fn end(&self) -> usize {
        self.end
    }

    /// The length of the longest segment, or 0 if there is none.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// Waits, and returns the offsets: one more than there are segments.
    pub fn to_vec(&self) -> Result<Vec<usize>> {
        self.buffer.to_vec()
    }
}

/// The length of the longest segment, if the offsets are valid.
fn check<I: Int>(constructor: &str, offsets: &[I]) -> Result<usize> {
    let invalid =
        |problem: String| Err(Error::InvalidArgument(format!("Offsets::{constructor}: {problem}")));
    let (Some(first), Some(last)) = (offsets.first(), offsets.last()) else {
        return invalid("there are none, but no segments still have one offset".to_owned());
    };
    if *first < I::ZERO {
        return invalid(format!("the first is {first:?}, which is negative"));
    }
    if let Some(at) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
        let (start, end) = (offsets[at], offsets[at + 1]);
        return invalid(format!("they do not ascend: segment {at} is {start:?}..{end:?}"));
    }
    if last.cast::<usize>() > MAX {
        return invalid(format!("the last is {last:?}, but the limit is 2^63 - 1"));
    }
    let lengths = offsets.windows(2).map(|pair| pair[1].cast::<usize>() - pair[0].cast::<usize>());
    Ok(lengths.max().unwrap_or(0))
}

/// Returns the offset twice, and the length of the segment that it ends. What is negative wraps.
#[kernel]
fn widen_offset<I: Int>(i: usize, offsets: &[I], wide: &mut usize) -> (usize, usize, usize) {
    *wide = offsets[i] as usize;
    (*wide, *wide, *wide - offsets[i.saturating_sub(1)] as usize)
}

#[kernel]
fn copy_offset<I: Int>(i: usize, offsets: &[I], copy: &mut I) {
    *copy = offsets[i];
}

#[kernel]
fn length<I: Int>(i: usize, lengths: &[I]) -> usize {
    if i < lengths.len() { lengths[i] as usize } else { 0 }
}

/// A sum that stays at the greatest value.
#[device]
#[derive(Clone, Copy)]
struct Saturating;

#[device]
impl Reducer<usize> for Saturating {
    fn identity(self) -> usize {
        0
    }

    fn combine(self, a: usize, b: usize) -> usize {
        a.saturating_add(b)
    }
}

impl fmt::Debug for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Offsets({} segments on {})", self.segments(), self.buffer.device())
    }
}

// SAFETY: as for the buffer inside.
unsafe impl Storage<usize> for Offsets {
    fn region(&self) -> Region<'_> {
        self.buffer.region()
    }
}
