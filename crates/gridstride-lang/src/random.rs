//! Random numbers for kernels.

use gridstride_macros::device;

/// A counter-based generator: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
///
/// It has no state that changes. A number depends only on the seed, the stream and its index, so
/// threads draw in any order, and every device draws the same.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Philox {
    seed: u64,
    stream: u64,
}

#[device]
impl Philox {
    /// Stream 0 of `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, stream: 0 }
    }

    /// An independent sequence from the same seed.
    pub fn stream(self, stream: u64) -> Self {
        Self { seed: self.seed, stream }
    }

    /// The 128 bits at `index`.
    pub fn bits(self, index: usize) -> [u32; 4] {
        let split = |word: u64| (word as u32, (word >> 32) as u32);
        let ((mut a, mut b), (mut c, mut d)) = (split(index as u64), split(self.stream));
        let mut key = split(self.seed);
        for _ in 0..10 {
            let (first, second) = (split(0xd251_1f53 * a as u64), split(0xcd9e_8d57 * c as u64));
            (a, b, c, d) = (second.1 ^ b ^ key.0, second.0, first.1 ^ d ^ key.1, first.0);
            key = (key.0 + 0x9e37_79b9, key.1 + 0xbb67_ae85);
        }
        [a, b, c, d]
    }

    /// The first 64 of those bits.
    #[doc(hidden)]
    pub fn word(self, index: usize) -> u64 {
        let bits = self.bits(index);
        (bits[0] as u64) << 32 | bits[1] as u64
    }

    /// The first 24 of those bits, as a number from 0 up to, but not including, 1.
    pub fn uniform_f32(self, index: usize) -> f32 {
        (self.bits(index)[0] >> 8) as f32 / const { (1 << 24) as f32 }
    }

    /// The first 53 of those bits, as a number from 0 up to, but not including, 1.
    pub fn uniform_f64(self, index: usize) -> f64 {
        (self.word(index) >> 11) as f64 / const { (1_u64 << 53) as f64 }
    }
}
