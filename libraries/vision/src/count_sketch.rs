//! Count sketch (Charikar, Chen and Farach-Colton, 2002).
//!
//! Each bucket gets a list of its features in order, so its sum has the same bits in every run.

use gridstride::library::{
    Argument, Backward, Call, Error, Forward, Infer, Operator, Result, Signature,
};
use gridstride::{
    Buffer, DType, DeviceId, Float, HasDType, Num, Stream, View, Volatiles, ensure, kernel,
};

/// On a GPU, so many indices make the lists. It is a power of two.
const LINKERS: usize = 256;

#[derive(Default)]
pub struct CountSketch;

/// The number of rows, of features and of buckets.
fn sizes(call: &Call) -> Result<[usize; 3]> {
    let shape = call.extents("x")?;
    let (&features, rows) = shape.split_last().ok_or(Error::Shape("`x` has no axis".to_owned()))?;
    for name in ["h", "s"] {
        let [len] = call.shape(name)?;
        ensure!(len == features, Shape, "`x` has {features} features, but `{name}` has {len}");
    }
    Ok([rows.iter().product(), features, call.size("out_dim", 1)?])
}

#[kernel]
fn checked_bucket<I: Num>(bucket: I, buckets: usize) -> usize {
    assert!((bucket as usize) < buckets, "a value of `h` is not from 0 to `out_dim` - 1");
    bucket as usize
}

/// The bucket of each feature, from `h` in whichever dtype it has.
fn buckets(
    call: &Call,
    stream: &Stream,
    narrow: impl Fn() -> Result<Buffer<i32>>,
    wide: impl Fn() -> Result<Buffer<i64>>,
) -> Result<Buffer<usize>> {
    let [_, features, count] = sizes(call)?;
    let mut buckets = Buffer::zeros(stream, features)?;
    match call.dtype("h")? {
        DType::I32 => checked_bucket::map(stream, (&narrow()?, count), &mut buckets)?,
        _ => checked_bucket::map(stream, (&wide()?, count), &mut buckets)?,
    }
    Ok(buckets)
}

/// Each index links the buckets whose low bits are its own. A link is 1 more than a feature, or 0.
#[kernel]
fn link(
    index: usize,
    mask: usize,
    buckets: &[usize],
    first: Volatiles<usize>,
    next: Volatiles<usize>,
) {
    for feature in (0..buckets.len()).rev() {
        if buckets[feature] & mask == index {
            next[feature] = first[buckets[feature]].load();
            first[buckets[feature]] = feature + 1;
        }
    }
}

#[kernel]
fn count_sketch<T: Float>(
    [row, bucket]: [usize; 2],
    x: View<T, 2>,
    signs: &[T],
    first: &[usize],
    next: &[usize],
    output: &mut T,
) {
    let (mut sum, mut link) = (T::Wide::ZERO, first[bucket]);
    while link > 0 {
        sum += signs[link - 1].wide() * x[[row, link - 1]].wide();
        link = next[link - 1];
    }
    *output = T::narrow(sum);
}

#[kernel]
fn count_sketch_gradient<T: Float>(
    [row, feature]: [usize; 2],
    gradient: View<T, 2>,
    signs: &[T],
    buckets: &[usize],
    result: &mut T,
) {
    *result = signs[feature] * gradient[[row, buckets[feature]]];
}

impl Operator for CountSketch {
    fn signature() -> Signature {
        let doc = "Adds s[i] * x[..., i] to output[..., h[i]], which has out_dim buckets, as MXNet's count_sketch.";
        let h = Argument::new("h").dtypes(&[DType::I32, DType::I64]);
        Signature::new("count_sketch", doc)
            .input("x")
            .input(h.saved().example_with(&[5], &[2.0, 0.0, 2.0, 3.0, 2.0]))
            .input(
                Argument::new("s")
                    .constant()
                    .saved()
                    .example_with(&[5], &[1.0, -1.0, -1.0, 1.0, 1.0]),
            )
            .required("out_dim", 4)
            .output("output")
    }

    fn infer(call: &Infer) -> Result<()> {
        let ([.., count], shape) = (sizes(call)?, call.extents("x")?);
        call.declare("output", call.dtype("x")?, &[&shape[..shape.len() - 1], &[count]].concat())
    }

    fn forward<T: Float + HasDType>(&mut self, call: &Forward) -> Result<()> {
        let ([rows, features, count], stream) = (sizes(call)?, call.stream());
        let buckets = buckets(call, stream, || call.input("h"), || call.input("h"))?;
        let (mut first, mut next) =
            (Buffer::zeros(stream, count)?, Buffer::zeros(stream, features)?);
        let linkers = if stream.device() == DeviceId::Cpu { 1 } else { LINKERS };
        link::launch(stream, linkers.min(count), (linkers - 1, &buckets, &mut first, &mut next))?;
        let (x, signs, mut output) =
            (call.input::<T>("x")?, call.input("s")?, call.output("output")?);
        Ok(count_sketch::launch(
            stream,
            [rows, count],
            (x.view([rows, features])?, &signs, &first, &next, &mut output),
        )?)
    }

    fn backward<T: Float + HasDType>(&mut self, call: &Backward) -> Result<()> {
        let ([rows, features, count], stream) = (sizes(call)?, call.stream());
        let Some(mut result) = call.input_gradient::<T>("x")? else { return Ok(()) };
        let buckets = buckets(call, stream, || call.saved("h"), || call.saved("h"))?;
        let (gradient, signs) = (call.output_gradient::<T>("output")?, call.saved("s")?);
        Ok(count_sketch_gradient::launch(
            stream,
            [rows, features],
            (gradient.view([rows, count])?, &signs, &buckets, &mut result),
        )?)
    }
}
