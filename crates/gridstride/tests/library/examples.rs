//! The examples' own checks. Cargo also builds each example alone.
#![expect(dead_code, reason = "each has a `main`")]

#[path = "../../examples/bfs.rs"]
mod bfs;
#[path = "../../examples/conductivity.rs"]
mod conductivity;
#[path = "../../examples/digits/main.rs"]
mod digits;
#[path = "../../examples/finite_elements.rs"]
mod finite_elements;
#[path = "../../examples/half_cg.rs"]
mod half_cg;
#[path = "../../examples/nbody/main.rs"]
mod nbody;
#[path = "../../examples/red_black.rs"]
mod red_black;

use gridstride::dist::Group;
use gridstride::sparse::CsrMatrix;
use gridstride::{Device, io};

use crate::dist::on_ranks;
use crate::support::{data, size};

on_every_device!(
    fn a_search_in_breadth_finds_the_shortest_paths(device: &Device) {
        // A few vertices have most of the edges, and some cannot be reached.
        let (vertices, mut rng) = (size(device, 300, 50_000), fastrand::Rng::with_seed(1));
        let edge = |_| (rng.usize(..vertices) >> rng.u32(..12), rng.usize(..vertices), 1.0);
        let edges = Vec::from_iter((0..4 * vertices).map(edge));
        bfs::check(device, &CsrMatrix::from_entries((vertices, vertices), edges)?)?;
        if let Some((folder, _)) = data("matrices") {
            bfs::check(device, &io::read_matrix(folder.join("1138_bus.mtx"))?)?;
        }
    }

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

#[test]
fn a_conductivity_is_recovered_through_the_solve() -> gridstride::array::Result<()> {
    let [before, after] = conductivity::recover(&Device::cpu(), 6, 150)?;
    assert!(before > 0.5 && after < 0.02, "{before} and {after}");
    Ok(())
}

#[test]
fn the_loss_of_reading_digits_falls_on_two_ranks_that_stay_the_same() {
    let weights = on_ranks(2, |group| {
        let mut losses = Vec::new();
        let model = digits::train(group, &Device::cpu(), 8, |_, loss| losses.push(loss))?;
        assert!(losses[7] < 0.8 * losses[0], "{losses:?}");
        Ok(model.parameters.iter().map(|it| it.1.to_vec::<f32>()).collect::<Result<Vec<_>, _>>()?)
    });
    assert_eq!(weights[0], weights[1]);
}

#[test]
#[ignore = "it takes minutes"]
fn digits_are_learned() -> gridstride::array::Result<()> {
    let device = Device::auto();
    let model = digits::train(&Group::alone(), &device, digits::STEPS, |_, _| ())?;
    let errors = digits::errors(&model, &device, 2000)?;
    assert!(errors < 0.02, "{errors}");
    Ok(())
}
