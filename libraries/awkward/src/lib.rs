//! A library for gridstride's tests: an operator for each rarer feature of the kit, and one that makes
//! whichever mistake it is asked to.

use std::sync::Mutex;

use gridstride::library::{
    Argument, Backward, Call, Error, Forward, Infer, Operator, Result, Signature,
};
use gridstride::{
    Buffer, DType, Float, HasDType, InPlace, Num, Philox, Scalar, Scan, Sum, Volatiles, ensure,
    kernel,
};

gridstride::export!(Positives, Dropout, Tally, Echo, Mistake);

#[kernel]
fn is_positive<T: Float>(i: usize, x: &[T]) -> usize {
    (x[i] > T::ZERO) as usize
}

#[kernel]
fn compact<T: Float>(
    i: usize,
    x: &[T],
    ranks: &[usize],
    values: Volatiles<T>,
    places: Volatiles<i64>,
) {
    if x[i] > T::ZERO {
        values[ranks[i]] = x[i];
        places[ranks[i]] = i as i64;
    }
}

#[kernel]
fn scatter<T: Float>(k: usize, values: &[T], places: &[i64], out: Volatiles<T>) {
    out[places[k] as usize] = values[k];
}

/// Several outputs, which are sized at run time.
#[derive(Default)]
struct Positives;

impl Operator for Positives {
    fn signature() -> Signature {
        Signature::new("positives", "The elements above zero, and their places.")
            .input(Argument::new("x").zeroed())
            .output(Argument::new("values").sized_at_run_time())
            .output(Argument::new("places").sized_at_run_time().saved().constant())
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("values", call.dtype("x")?, &[Infer::UNKNOWN])?;
        call.declare("places", DType::I64, &[Infer::UNKNOWN])
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (stream, x) = (call.stream(), call.input::<T>("x")?);
        let mut ranks = Buffer::<usize>::zeros(stream, x.len())?;
        let count = is_positive::scan(stream, Scan::exclusive(Sum), (&x,), &mut ranks)?.read()?;
        let (mut values, mut places) =
            (call.allocate("values", &[count])?, call.allocate("places", &[count])?);
        Ok(compact::launch(stream, x.len(), (&x, &ranks, &mut values, &mut places))?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (gradient, places) = (call.output_gradient::<T>("values")?, call.saved("places")?);
        let Some(mut out) = call.input_gradient("x")? else { return Ok(()) };
        Ok(scatter::launch(call.stream(), gradient.len(), (&gradient, &places, &mut out))?)
    }
}

#[kernel]
fn draw(i: usize, random: Philox, keep: f64, is_kept: &mut bool) {
    *is_kept = random.uniform_f64(i) < keep;
}

#[kernel]
fn masked<T: Float>(x: T, is_kept: bool) -> T {
    if is_kept { x } else { T::ZERO }
}

/// A seed, and a hidden output.
#[derive(Default)]
struct Dropout;

impl Operator for Dropout {
    fn signature() -> Signature {
        let signature = Signature::new("dropout", "Zeros in place of some elements.").random();
        signature
            .input("x")
            .attribute("keep", 0.5)
            .output(Argument::new("mask").hidden())
            .output("y")
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("mask", DType::Bool, call.extents("x")?)?;
        call.declare("y", call.dtype("x")?, call.extents("x")?)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (stream, x, mut mask) = (call.stream(), call.input::<T>("x")?, call.output("mask")?);
        draw::launch(stream, x.len(), (Philox::new(call.seed()), call.float("keep")?, &mut mask))?;
        Ok(masked::map(stream, (&x, &mask), &mut call.output::<T>("y")?)?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (gradient, mask) = (call.output_gradient::<T>("y")?, call.saved::<bool>("mask")?);
        let Some(mut out) = call.input_gradient::<T>("x")? else { return Ok(()) };
        Ok(masked::map(call.stream(), (&gradient, &mask), &mut out)?)
    }
}

#[kernel]
fn axpy<T: Float>(a: T, x: T, y: T) -> T {
    a * x + y
}

/// State, and an input that is mutated.
#[derive(Default)]
struct Tally {
    calls: u32,
}

impl Operator for Tally {
    fn signature() -> Signature {
        Signature::new("tally", "Adds x to total, and gives x times the number of calls so far.")
            .input("x")
            .input(Argument::new("total").mutated().optional())
            .output("y")
    }

    fn infer(call: &Infer) -> Result<()> {
        let shape = call.extents("x")?;
        ensure!(!call.has("total") || call.extents("total")? == shape, Shape, "the shapes differ");
        call.declare("y", call.dtype("x")?, shape)
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let (stream, x, zero) = (call.stream(), call.input::<T>("x")?, T::Wide::ZERO);
        self.calls += 1;
        if call.has("total") {
            axpy::map(stream, (T::Wide::ONE, &x, InPlace), &mut call.input::<T>("total")?)?;
        }
        Ok(axpy::map(
            stream,
            (self.calls.cast::<T::Wide>(), &x, zero),
            &mut call.output::<T>("y")?,
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let (gradient, factor) = (call.output_gradient::<T>("y")?, self.calls.cast::<T::Wide>());
        let Some(mut out) = call.input_gradient::<T>("x")? else { return Ok(()) };
        Ok(axpy::map(call.stream(), (factor, &gradient, T::Wide::ZERO), &mut out)?)
    }
}

#[kernel]
fn widened<T: Float>(i: usize, x: &[T]) -> f64 {
    x[i] as f64
}

/// Each type of attribute, a reduction, and a copy from the host.
#[derive(Default)]
struct Echo;

impl Echo {
    fn numbers(call: &Call) -> Result<Vec<f64>> {
        let mut all =
            vec![f64::from(call.bool("flag")?), call.int("count")? as f64, call.float("lambda")?];
        all.extend(call.text("text")?.chars().map(|it| f64::from(it as u32)));
        all.extend(call.ints("sizes")?.iter().map(|it| *it as f64));
        all.extend(call.floats("weights")?);
        Ok(all)
    }
}

impl Operator for Echo {
    fn signature() -> Signature {
        Signature::new("echo", "The sum of x, and then the attributes as numbers.")
            .input("x")
            .attribute("flag", true)
            .attribute("count", -2)
            .attribute("lambda", f64::INFINITY)
            .attribute("text", "é\"")
            .attribute("sizes", [3, 4])
            .attribute("weights", [0.5])
            .output(Argument::new("numbers").constant())
    }

    fn infer(call: &Infer) -> Result<()> {
        call.declare("numbers", DType::F64, &[1 + Self::numbers(call)?.len()])
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let x = call.input::<T>("x")?;
        let sum = widened::reduce(call.stream(), x.len(), Sum, (&x,))?.read()?;
        Ok(call.output("numbers")?.copy_from_slice(&[vec![sum], Self::numbers(call)?].concat())?)
    }
}

#[kernel]
fn next(i: usize, x: &[f32], y: &mut f32) {
    *y = x[i + 1];
}

#[derive(Default)]
struct Mistake;

impl Operator for Mistake {
    fn signature() -> Signature {
        let x = Argument::new("x").floats(&[DType::F32]);
        Signature::new("mistake", "A copy, unless it is asked for a mistake.")
            .input(x)
            .attribute("kind", "")
            .output("y")
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        static KEPT: Mutex<Option<Buffer<f32>>> = Mutex::new(None);
        let (stream, mut x, mut y) =
            (call.stream(), call.input::<f32>("x")?, call.output::<f32>("y")?);
        match call.text("kind")? {
            "fails" => return Err(Error::Value("it was asked to".to_owned())),
            "panics" => panic!("it was asked to"),
            "faults" => next::launch(stream, x.len(), (&x, &mut y))?,
            "writes its input" => axpy::map(stream, (1.0, &y, 0.0), &mut x)?,
            "takes twice" => drop(call.output::<f32>("y")?),
            "takes another dtype" => drop(call.input::<i32>("x")?),
            "takes another name" => drop(call.input::<f32>("z")?),
            "asks too much" => drop(Buffer::<u8>::zeros(stream, 1 << 46)?),
            "makes scratch" => {
                (0..3).try_for_each(|_| Buffer::<u8>::zeros(stream, 1000).map(drop))?
            }
            "keeps" => *KEPT.lock().unwrap() = Some(call.input("x")?),
            "uses what it kept" => x = KEPT.lock().unwrap().take().unwrap(),
            "reads what it kept" => drop(KEPT.lock().unwrap().take().unwrap().to_vec()?),
            "uses a thread" => {
                drop(std::thread::scope(|it| it.spawn(|| x.to_vec()).join()).unwrap()?)
            }
            _ => {}
        }
        Ok(axpy::map(stream, (1.0, &x, 0.0), &mut y)?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        call.saved::<f32>("x").map(drop)
    }
}
