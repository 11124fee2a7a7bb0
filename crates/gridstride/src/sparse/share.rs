//! Which rows of a matrix fall to one of several processes.

use std::ops::Range;

use crate::{Error, Result};

/// One of some consecutive blocks of rows, which have about as many entries each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    index: usize,
    count: usize,
}

impl Share {
    /// All rows.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The block `index` of `count`, from 0.
    pub fn new(index: usize, count: usize) -> Result<Self> {
        match index < count {
            true => Ok(Self { index, count }),
            false => {
                Err(Error::InvalidArgument(format!("there is no share {index} among {count}")))
            }
        }
    }

    /// How many blocks there are.
    pub fn count(self) -> usize {
        self.count
    }

    /// Its part of `len` items, given the weight `before` each, and before their end.
    pub(crate) fn of(self, len: usize, before: impl Fn(usize) -> u128) -> Range<usize> {
        let cut = |index: usize| {
            let (wanted, mut within) = (before(len) * index as u128 / self.count as u128, 0..len);
            while !within.is_empty() {
                match within.start.midpoint(within.end) {
                    middle if before(middle) < wanted => within.start = middle + 1,
                    middle => within.end = middle,
                }
            }
            if index == self.count { len } else { within.start }
        };
        cut(self.index)..cut(self.index + 1)
    }
}
