//! Loaded operators from Rust. The Python tests have the ABI and the kit in full.

use std::env;
use std::path::PathBuf;

use gridstride::array::Error;
use gridstride::autograd::{Check, no_grad};
use gridstride::library::{self, Library, LoadError};
use gridstride::{Array, DType, Device, kernel, s};

use crate::support::skip;

fn load(name: &str) -> Option<Library> {
    let Some(folder) = env::var_os("GRIDSTRIDE_TEST_LIBRARIES") else {
        skip("the tests of operator libraries, since GRIDSTRIDE_TEST_LIBRARIES is not set");
        return None;
    };
    // SAFETY: it is one of ours.
    Some(unsafe { library::load(PathBuf::from(folder).join(format!("lib{name}.so"))) }.unwrap())
}

#[kernel]
fn double(_: usize, x: &mut f64) {
    *x *= 2.0;
}

on_every_device!(
    fn an_operator_outlasts_its_library_and_has_a_gradient(device: &Device) {
        let Some(vision) = load("vision") else { return Ok(()) };
        let sketch = vision.operator("count_sketch")?.clone();
        drop(vision);
        let x = Array::from_slice(device, &[3], &[1.0, 2.0, 4.0])?;
        let h = Array::from_slice(device, &[3], &[1, 0, 1])?;
        let s = Array::from_slice(device, &[3], &[1.0, 1.0, -1.0])?;
        let run = |x: &Array| {
            sketch.call(&[x]).input("s", &s).input("h", &h).attribute("out_dim", 2).run()
        };
        assert_eq!(run(&x)?[0].to_vec::<f64>()?, [2.0, -3.0]);
        Check::default().run(std::slice::from_ref(&x), |x| run(&x[0]))?;
    }

    fn a_graph_replays_operators_with_their_scratch_and_zeros(device: &Device) {
        let Some((vision, awkward)) = load("vision").zip(load("awkward")) else { return Ok(()) };
        let (sketch, tally) = (vision.operator("count_sketch")?, awkward.operator("tally")?);
        let x = Array::from_slice(device, &[3], &[1.0, 2.0, 4.0])?;
        let h = Array::from_slice(device, &[3], &[1, 0, 1])?;
        let (s, total) =
            (Array::ones(device, &[3], DType::F64)?, Array::zeros(device, &[2], DType::F64)?);
        let (mut graph, y) = device.capture(|stream| {
            double::launch(stream, 3, (&mut x.write::<f64>().unwrap(),))?;
            let y = sketch.call(&[&x, &h, &s]).attribute("out_dim", 2).on(stream).run().unwrap();
            tally.call(&[&y[0], &total]).on(stream).run().unwrap();
            Ok(y)
        })?;
        drop((h, s, vision, awkward));
        assert_eq!(total.to_vec::<f64>()?, [0.0, 0.0]);
        graph.replay()?;
        graph.replay()?;
        assert_eq!(y[0].to_vec::<f64>()?, [8.0, 20.0]);
        assert_eq!(total.to_vec::<f64>()?, [12.0, 30.0]);
    }

    fn what_a_graph_cannot_repeat_is_refused(device: &Device) {
        let Some(awkward) = load("awkward") else { return Ok(()) };
        let x = Array::ones(device, &[4], DType::F64)?;
        let (gaps, leaf) = (x.index(s![..;2])?, x.with_grad()?);
        let refusal = |name, x: &Array| {
            let operator = awkward.operator(name).unwrap();
            match device.capture(|stream| Ok(operator.call(&[x]).on(stream).run())) {
                Ok((_, Err(error))) => error.to_string(),
                Ok((mut graph, _)) => {
                    graph.replay().err().map(|it| it.to_string()).unwrap_or_default()
                }
                Err(error) => error.to_string(),
            }
        };
        assert!(refusal("positives", &x).contains("sized at run time"));
        assert!(refusal("echo", &x).contains("cannot copy to or from the host"));
        assert!(refusal("tally", &gaps).contains("a capture cannot copy `x`"));
        assert!(refusal("tally", &leaf).contains("cannot record gradients"));
        assert_eq!(no_grad(|| refusal("tally", &leaf)), "");
    }

    fn another_stream_is_ordered_with_the_inputs(device: &Device) {
        let Some(awkward) = load("awkward") else { return Ok(()) };
        let (tally, other) = (awkward.operator("tally")?, device.new_stream()?);
        let x = Array::ones(device, &[crate::support::size(device, 9, 1 << 20)], DType::F64)?;
        for _ in 0..10 {
            tally.call(&[&(&x * 1)?, &x]).on(&other).run()?;
        }
        assert!(x.to_vec::<f64>()?.iter().all(|it| *it == 1024.0));
    }
);

#[test]
fn mistakes_are_typed_errors() {
    // SAFETY: there is no such file.
    assert!(matches!(unsafe { library::load("absent.so") }, Err(LoadError::Io { .. })));
    let Some(awkward) = load("awkward") else { return };
    let (dropout, x) = (
        awkward.operator("dropout").unwrap(),
        Array::ones(&Device::cpu(), &[2], DType::F32).unwrap(),
    );
    let sim = Device::sim();
    let seeded = || dropout.call(&[&x]).attribute("seed", 1);
    assert!(matches!(awkward.operator("other"), Err(Error::Value(_))));
    for (call, message) in [
        (dropout.call(&[&x]), "the attribute `seed` is required"),
        (dropout.call(&[&x, &x]).attribute("seed", 1), "2 inputs are too many"),
        (seeded().attribute("kept", 1), "there is no attribute `kept`"),
        (seeded().input("z", &x), "the input `z`"),
    ] {
        assert!(
            matches!(call.run(), Err(Error::DType(text)) if text.contains(message)),
            "{message}"
        );
    }
    assert!(matches!(seeded().on(&sim).run(), Err(Error::Value(_))));
    let _writing = x.write::<f32>().unwrap();
    assert!(matches!(seeded().run(), Err(Error::Borrowed(_))));
}
