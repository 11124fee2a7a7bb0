//! Operators for gridstride. `cargo build --release` builds them, and `cargo test` needs no GPU.

use gridstride::library::{Backward, Forward, Operator, Result, Signature};
use gridstride::{Float, HasDType, Scalar, kernel};

gridstride::export!(Scale);

/// Runs on CPUs and GPUs. The launch widens `f16` and `bf16` to `f32`.
#[kernel]
fn times<T: Float>(factor: T, x: T) -> T {
    factor * x
}

#[derive(Default)]
struct Scale;

impl Operator for Scale {
    fn signature() -> Signature {
        Signature::new("scale", "x times factor.")
            .input("x")
            .attribute("factor", 2.0)
            .output("y")
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let factor = call.float("factor")?.cast::<T::Wide>();
        let (x, mut y) = (call.input::<T>("x")?, call.output::<T>("y")?);
        Ok(times::map(call.stream(), (factor, &x), &mut y)?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let factor = call.float("factor")?.cast::<T::Wide>();
        let dy = call.output_gradient::<T>("y")?;
        if let Some(mut dx) = call.input_gradient::<T>("x")? {
            times::map(call.stream(), (factor, &dy), &mut dx)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gridstride::Device;
    use gridstride::library::Trial;

    use super::*;

    #[test]
    fn scale_and_its_gradient_on_the_simulated_gpu() -> Result<()> {
        let mut trial = Trial::new::<Scale>(&Device::sim())?;
        trial
            .input("x", &[3], &[1.0_f32, -2.0, 0.5])?
            .attribute("factor", 3)
            .forward()?;
        assert_eq!(trial.read::<f32>("y")?, [3.0, -6.0, 1.5]);

        trial.backward(&[("y", &[1.0_f32, 0.0, 2.0])])?;
        assert_eq!(trial.gradient::<f32>("x")?, [3.0, 0.0, 6.0]);
        Ok(())
    }
}
