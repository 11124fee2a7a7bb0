//! The examples' own checks. Cargo also builds each example alone.
#![expect(dead_code, reason = "each has a `main`")]

#[path = "../../examples/finite_elements.rs"]
mod finite_elements;
#[path = "../../examples/half_cg.rs"]
mod half_cg;
#[path = "../../examples/nbody/main.rs"]
mod nbody;
#[path = "../../examples/red_black.rs"]
mod red_black;

use gridstride::Device;

on_every_device!(
    fn bodies_keep_their_energy(device: &Device) {
        nbody::check(device)?;
    }

    fn finite_elements_converge_in_second_order(device: &Device) {
        finite_elements::check(device)?;
    }

    fn gauss_seidel_converges(device: &Device) {
        red_black::check(device)?;
    }

    fn conjugate_gradients_in_half_need_no_more_iterations(device: &Device) {
        half_cg::check(device)?;
    }
);
