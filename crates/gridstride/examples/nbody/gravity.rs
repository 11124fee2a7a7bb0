//! The pull of all bodies on each other.

use gridstride::{Scratch, Team, TeamSlice, device, kernel};

/// The number of bodies that a team works on, and of those that it holds in scratch memory.
pub const TILE: usize = 256;
/// Added to each squared distance, so that close encounters stay finite.
pub const SOFTENING: f32 = 0.01;

/// It is aligned so that a GPU reads it in one access.
#[device]
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct Body {
    pub position: [f32; 3],
    pub mass: f32,
}

#[device]
impl Body {
    /// Adds this body's pull on one at `point` to `sum`.
    pub fn add_pull(self, point: [f32; 3], sum: [f32; 3]) -> [f32; 3] {
        let [x, y, z] =
            [self.position[0] - point[0], self.position[1] - point[1], self.position[2] - point[2]];
        let inverse = x.mul_add(x, y.mul_add(y, z.mul_add(z, SOFTENING))).rsqrt();
        let scale = self.mass * inverse * (inverse * inverse);
        [x.mul_add(scale, sum[0]), y.mul_add(scale, sum[1]), z.mul_add(scale, sum[2])]
    }
}

/// Each team owns the accelerations of one tile of bodies, and passes all tiles through scratch
/// memory. So it reads each body from the buffer once, and not once for each of its own.
#[kernel(fast_math)]
pub fn accelerate(
    mut team: Team,
    bodies: &[Body],
    mut tile: Scratch<Body>,
    mut accelerations: TeamSlice<[f32; 3]>,
) {
    let own = &bodies[team.index() * TILE..];
    team.map(&mut accelerations, |_| [0.0; 3]);
    for first in (0..bodies.len()).step_by(TILE) {
        team.map(&mut tile, |k| bodies[first + k]);
        let sources = &tile.as_slice()[..TILE];
        team.update(&mut accelerations, |i, acceleration| {
            let (point, mut sum) = (own[i].position, *acceleration);
            #[unroll(64)]
            for k in 0..TILE {
                sum = sources[k].add_pull(point, sum);
            }
            *acceleration = sum;
        });
    }
}
