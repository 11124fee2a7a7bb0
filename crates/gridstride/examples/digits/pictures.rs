//! Draws strings of digits, each with its own size, slant, spacing and noise.

/// The rows and the columns of a picture.
pub const SIZE: [usize; 2] = [12, 64];
pub const MOST_DIGITS: usize = 6;

/// Seven rows of five dots for each digit.
const FONT: [[u8; 7]; 10] = [
    [0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e],
    [0x04, 0x0c, 0x04, 0x04, 0x04, 0x04, 0x0e],
    [0x0e, 0x11, 0x01, 0x02, 0x04, 0x08, 0x1f],
    [0x1e, 0x01, 0x01, 0x0e, 0x01, 0x01, 0x1e],
    [0x02, 0x06, 0x0a, 0x12, 0x1f, 0x02, 0x02],
    [0x1f, 0x10, 0x1e, 0x01, 0x01, 0x11, 0x0e],
    [0x06, 0x08, 0x10, 0x1e, 0x11, 0x11, 0x0e],
    [0x1f, 0x01, 0x02, 0x04, 0x08, 0x08, 0x08],
    [0x0e, 0x11, 0x11, 0x0e, 0x11, 0x11, 0x0e],
    [0x0e, 0x11, 0x11, 0x0f, 0x01, 0x02, 0x0c],
];

/// Pictures one after the other, and the digits in each.
pub struct Batch {
    pub pixels: Vec<f32>,
    pub strings: Vec<Vec<usize>>,
}

/// The same pictures for the same seed.
pub fn batch(seed: u64, items: usize) -> Batch {
    let (mut random, [rows, columns]) = (fastrand::Rng::with_seed(seed), SIZE);
    let mut between = |low: f32, high: f32| low + (high - low) * random.f32();
    let (mut pixels, mut strings) = (vec![0.0; items * rows * columns], Vec::new());
    for picture in pixels.chunks_mut(rows * columns) {
        let count = between(1.0, 1.0 + MOST_DIGITS as f32) as usize;
        let digits = Vec::from_iter((0..count).map(|_| between(0.0, 10.0) as usize % 10));
        let mut left = between(1.0, 4.0 + 9.0 * MOST_DIGITS.saturating_sub(count) as f32);
        for &digit in &digits {
            let (height, width) = (between(1.0, 1.5), between(1.0, 1.5));
            let (top, slant, ink) =
                (between(0.0, 11.5 - 7.0 * height), between(-0.25, 0.25), between(0.6, 1.0));
            for (place, pixel) in picture.iter_mut().enumerate() {
                let y = ((place / columns) as f32 - top) / height;
                let x = ((place % columns) as f32 - left) / width + slant * (y - 3.0);
                *pixel += ink * darkness(digit, y, x);
            }
            left += 5.0 * width + between(0.5, 2.5);
        }
        picture.iter_mut().for_each(|pixel| *pixel += between(-0.25, 0.25));
        strings.push(digits);
    }
    Batch { pixels, strings }
}

/// Between the font's dots, it is a blend of the four nearest.
fn darkness(digit: usize, y: f32, x: f32) -> f32 {
    if !(-1.0..5.0).contains(&x) {
        return 0.0;
    }
    let dot = |row: f32, column: f32| {
        let is_inside = (0.0..7.0).contains(&row) && (0.0..5.0).contains(&column);
        let is_dark = is_inside && FONT[digit][row as usize] << column as u32 & 0x10 != 0;
        f32::from(is_dark) * (1.0 - (y - row).abs()) * (1.0 - (x - column).abs())
    };
    let (row, column) = (y.floor(), x.floor());
    dot(row, column)
        + dot(row, column + 1.0)
        + dot(row + 1.0, column)
        + dot(row + 1.0, column + 1.0)
}
