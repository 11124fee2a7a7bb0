//! Counter-based random numbers.

use std::f64::consts::PI;

use gridstride::{Buffer, Device, Philox, Sum, kernel};

use crate::support::size;

#[kernel]
fn words(i: usize, rng: Philox, index: usize, out: &mut u32) {
    *out = rng.bits(index)[i];
}

/// Whether a random point of the unit square is within 1 of its corner.
#[kernel]
fn is_hit(i: usize, rng: Philox) -> u32 {
    let (x, y) = (rng.uniform_f64(i), rng.stream(1).uniform_f32(i) as f64);
    assert!(x >= 0.0 && x < 1.0 && y >= 0.0 && y < 1.0);
    (x * x + y * y < 1.0) as u32
}

on_every_device!(
    fn philox_gives_its_published_values(device: &Device) {
        let cases = [
            (0, 0, 0, [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
            (!0, !0, !0, [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
            (
                0x299f_31d0_a409_3822,
                0x0370_7344_1319_8a2e,
                0x85a3_08d3_243f_6a88,
                [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
            ),
        ];
        for (seed, stream, index, expected) in cases {
            let mut out = Buffer::zeros(device, 4)?;
            words::launch(device, 4, (Philox::new(seed).stream(stream), index, &mut out))?;
            assert_eq!(out.to_vec()?, expected);
        }
    }

    fn uniform_numbers_estimate_pi_alike_on_every_device(device: &Device) {
        let (rng, points) = (Philox::new(7), size(device, 4000, 1 << 20));
        let hits = is_hit::reduce(device, points, Sum, (rng,))?.read()?;
        assert_eq!(hits, (0..points).map(|i| is_hit(i, rng)).sum::<u32>());
        let error = 4.0 * f64::from(hits) / points as f64 - PI;
        let deviation = (PI * (4.0 - PI) / points as f64).sqrt();
        assert!(error.abs() < 4.0 * deviation, "{error}");
    }
);
