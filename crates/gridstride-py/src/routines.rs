//! The routines, with positional arguments and no defaults.

use gridstride::array::{self, Axes, Bins, Indexing, Number, Padding, Side, SortOrder, raw};
use gridstride::fft::{self, Along, Norm};
use gridstride::linalg::{self, MatrixNorm, QrMode};
use gridstride::{Array, DType, Device};
use pyo3::prelude::*;

use crate::arguments::{Bytes, Callback, Either, Take, bindings, choices};
use crate::errors::exception;
use crate::indexing::saturated;

/// A border that is made of the array's own elements.
struct Border(Padding);
struct NamedNorm(MatrixNorm);
struct Transform(fn(&Array, &[Along], Norm) -> array::Result<Array>);

choices! {
    Indexing: "xy" => Indexing::Cartesian, "ij" => Indexing::Matrix;
    Side: "left" => Side::Left, "right" => Side::Right;
    QrMode: "reduced" => QrMode::Reduced, "complete" => QrMode::Complete;
    Norm: "backward" => Norm::Backward, "ortho" => Norm::Ortho, "forward" => Norm::Forward;
    NamedNorm: "fro" => NamedNorm(MatrixNorm::Frobenius), "nuc" => NamedNorm(MatrixNorm::Nuclear);
    Border: "edge" => Border(Padding::Edge), "reflect" => Border(Padding::Reflect),
        "symmetric" => Border(Padding::Symmetric), "wrap" => Border(Padding::Wrap);
    Transform: "fft" => Transform(fft::fft), "ifft" => Transform(fft::ifft), "rfft" => Transform(fft::rfft),
        "irfft" => Transform(fft::irfft), "hfft" => Transform(fft::hfft), "ihfft" => Transform(fft::ihfft);
}

/// From `descending`.
impl Take for SortOrder {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(if object.is_truthy()? { Self::Descending } else { Self::Ascending })
    }
}

/// How many places a diagonal is above the main one, which may be any integer.
struct Diagonal(isize);

impl Take for Diagonal {
    fn take(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        saturated(object).map(Self)
    }
}

fn pairs(widths: Vec<(usize, usize)>) -> Vec<[usize; 2]> {
    widths.into_iter().map(Into::into).collect()
}

bindings! {
    exception;
    as_dtype(dtype: DType) -> DType = Ok(dtype);
    can_cast(source: DType, target: DType) -> bool = Ok(array::can_cast(source, target));
    result_type(dtypes: Vec<DType>, numbers: Vec<Number>) -> DType =
        array::result_type(&dtypes, &numbers).ok_or(array::Error::Value("result_type: there are no arguments".to_owned()));
    broadcast_shapes(shapes: Vec<Vec<usize>>) -> Vec<usize> = array::broadcast_shapes(&Vec::from_iter(shapes.iter().map(Vec::as_slice)));

    zeros(device: Device, shape: Vec<usize>, dtype: DType) -> Array = Array::zeros(&device, &shape, dtype);
    full(device: Device, shape: Vec<usize>, value: Number, dtype: Option<DType>) -> Array =
        Array::full(&device, &shape, value, dtype.unwrap_or(value.default_dtype()));
    arange(device: Device, start: Number, stop: Number, step: Number, dtype: DType) -> Array = Array::arange(&device, start, stop, step, dtype);
    linspace(device: Device, start: Number, stop: Number, len: usize, has_endpoint: bool, dtype: DType) -> Array =
        Array::linspace(&device, start, stop, len, has_endpoint, dtype);
    eye(device: Device, shape: (usize, usize), k: Diagonal, dtype: DType) -> Array = Array::eye(&device, shape.into(), k.0, dtype);
    from_bytes(device: Device, shape: Vec<usize>, dtype: DType, data: Bytes) -> Array = raw::from_bytes(&device, &shape, dtype, &data.0);
    meshgrid(vectors: Vec<Array>, indexing: Indexing) -> Vec<Array> = array::meshgrid(&vectors, indexing);
    tril(x: Array, k: Diagonal) -> Array = x.tril(k.0);
    triu(x: Array, k: Diagonal) -> Array = x.triu(k.0);
    astype(x: Array, dtype: DType) -> Array = x.astype(dtype);
    copy(x: Array) -> Array = x.copy();
    clip(x: Array, low: Option<Either>, high: Option<Either>) -> Array = x.clip(low.as_ref().map(Either::operand), high.as_ref().map(Either::operand));

    reshape(x: Array, shape: Vec<isize>) -> Array = x.reshape(&shape);
    reshape_view(x: Array, shape: Vec<isize>) -> Array = x.reshape_view(&shape);
    permute_dims(x: Array, axes: Vec<isize>) -> Array = x.permute_dims(&axes);
    matrix_transpose(x: Array) -> Array = x.matrix_transpose();
    moveaxis(x: Array, source: Vec<isize>, destination: Vec<isize>) -> Array = x.moveaxis(&source, &destination);
    expand_dims(x: Array, axes: Vec<isize>) -> Array = x.expand_dims(&axes);
    squeeze(x: Array, axes: Vec<isize>) -> Array = x.squeeze(&axes);
    flip(x: Array, axes: Axes) -> Array = x.flip(axes);
    broadcast_to(x: Array, shape: Vec<usize>) -> Array = x.broadcast_to(&shape);
    broadcast_arrays(arrays: Vec<Array>) -> Vec<Array> = array::broadcast_arrays(&arrays);
    diagonal(x: Array, offset: Diagonal) -> Array = x.diagonal(offset.0);
    unstack(x: Array, axis: isize) -> Vec<Array> = x.unstack(axis);
    concat(arrays: Vec<Array>, axis: isize) -> Array = array::concat(&arrays, axis);
    stack(arrays: Vec<Array>, axis: isize) -> Array = array::stack(&arrays, axis);
    tile(x: Array, repetitions: Vec<usize>) -> Array = x.tile(&repetitions);
    repeat(x: Array, count: usize, axis: isize) -> Array = x.repeat(count, axis);
    repeat_each(x: Array, counts: Array, axis: isize) -> Array = x.repeat_each(&counts, axis);
    roll(x: Array, shift: isize, axis: isize) -> Array = x.roll(shift, axis);
    pad_with(x: Array, widths: Vec<(usize, usize)>, value: Number) -> Array = x.pad(&pairs(widths), Padding::Constant(value));
    pad(x: Array, widths: Vec<(usize, usize)>, border: Border) -> Array = x.pad(&pairs(widths), border.0);
    take(x: Array, indices: Array, axis: isize) -> Array = x.take(&indices, axis);
    take_along_axis(x: Array, indices: Array, axis: isize) -> Array = x.take_along_axis(&indices, axis);
    nonzero(x: Array) -> Vec<Array> = x.nonzero();

    sum(x: Array, axes: Axes, dtype: Option<DType>) -> Array = dtype.map_or_else(|| x.sum(axes.clone()), |it| x.sum_as(axes.clone(), it));
    prod(x: Array, axes: Axes, dtype: Option<DType>) -> Array = dtype.map_or_else(|| x.prod(axes.clone()), |it| x.prod_as(axes.clone(), it));
    min(x: Array, axes: Axes) -> Array = x.min(axes);
    max(x: Array, axes: Axes) -> Array = x.max(axes);
    argmin(x: Array, axes: Axes) -> Array = x.argmin(axes);
    argmax(x: Array, axes: Axes) -> Array = x.argmax(axes);
    all(x: Array, axes: Axes) -> Array = x.all(axes);
    any(x: Array, axes: Axes) -> Array = x.any(axes);
    count_nonzero(x: Array, axes: Axes) -> Array = x.count_nonzero(axes);
    mean(x: Array, axes: Axes) -> Array = x.mean(axes);
    var(x: Array, axes: Axes, correction: f64) -> Array = x.var(axes, correction);
    deviation(x: Array, axes: Axes, correction: f64) -> Array = x.std(axes, correction);
    logsumexp(x: Array, axes: Axes) -> Array = x.logsumexp(axes);
    nansum(x: Array, axes: Axes) -> Array = x.nansum(axes);
    nanprod(x: Array, axes: Axes) -> Array = x.nanprod(axes);
    nanmin(x: Array, axes: Axes) -> Array = x.nanmin(axes);
    nanmax(x: Array, axes: Axes) -> Array = x.nanmax(axes);
    nanargmin(x: Array, axes: Axes) -> Array = x.nanargmin(axes);
    nanargmax(x: Array, axes: Axes) -> Array = x.nanargmax(axes);
    nanmean(x: Array, axes: Axes) -> Array = x.nanmean(axes);
    nanvar(x: Array, axes: Axes, correction: f64) -> Array = x.nanvar(axes, correction);
    nanstd(x: Array, axes: Axes, correction: f64) -> Array = x.nanstd(axes, correction);
    cumulative_sum(x: Array, axis: isize, has_initial: bool) -> Array = x.cumulative_sum(axis, has_initial);
    cumulative_prod(x: Array, axis: isize, has_initial: bool) -> Array = x.cumulative_prod(axis, has_initial);
    diff(x: Array, n: usize, axis: isize) -> Array = x.diff(n, axis);
    associative_scan(operator: Callback, arrays: Vec<Array>, axis: isize) -> Vec<Array> =
        array::associative_scan(&arrays, axis, |earlier, later| operator.call(&[earlier, later]));
    bincount(x: Array, weights: Option<Array>, min_len: usize) -> Array = x.bincount(weights.as_ref(), min_len);
    histogram(x: Array, bins: usize, range: Option<(f64, f64)>, weights: Option<Array>) -> (Array, Array) =
        x.histogram(Bins::Even(bins, range.map(Into::into)), weights.as_ref());
    histogram_with_edges(x: Array, edges: Array, weights: Option<Array>) -> (Array, Array) = x.histogram(Bins::Edges(&edges), weights.as_ref());

    sort(x: Array, axis: isize, descending: SortOrder) -> Array = x.sort(axis, descending);
    argsort(x: Array, axis: isize, descending: SortOrder) -> Array = x.argsort(axis, descending);
    top_k(x: Array, k: usize, axis: isize, descending: SortOrder) -> (Array, Array) = x.top_k(k, axis, descending);
    searchsorted(x: Array, values: Array, side: Side) -> Array = x.searchsorted(&values, side);
    unique_values(x: Array) -> Array = x.unique_values();
    unique_counts(x: Array) -> (Array, Array) = x.unique_counts();
    unique_all(x: Array) -> Vec<Array> = x.unique_all().map(|it| vec![it.values, it.indices, it.inverse_indices, it.counts]);
    isin(x: Array, members: Array) -> Array = array::isin(&x, &members);

    matmul(a: Array, b: Array) -> Array = array::matmul(&a, &b);
    vecdot(a: Array, b: Array, axis: isize) -> Array = array::vecdot(&a, &b, axis);
    tensordot(a: Array, b: Array, own: Vec<isize>, its: Vec<isize>) -> Array = array::tensordot(&a, &b, [&own, &its]);
    einsum(subscripts: String, operands: Vec<Array>) -> Array = array::einsum(&subscripts, &operands);
    outer(a: Array, b: Array) -> Array = linalg::outer(&a, &b);
    cross(a: Array, b: Array, axis: isize) -> Array = linalg::cross(&a, &b, axis);
    cholesky(x: Array, is_upper: bool) -> Array = linalg::cholesky(&x, is_upper);
    qr(x: Array, mode: QrMode) -> (Array, Array) = linalg::qr(&x, mode);
    solve(a: Array, b: Array) -> Array = linalg::solve(&a, &b);
    inv(x: Array) -> Array = linalg::inv(&x);
    matrix_power(x: Array, n: i64) -> Array = linalg::matrix_power(&x, n);
    det(x: Array) -> Array = linalg::det(&x);
    slogdet(x: Array) -> (Array, Array) = linalg::slogdet(&x);
    eigh(x: Array) -> (Array, Array) = linalg::eigh(&x);
    eigvalsh(x: Array) -> Array = linalg::eigvalsh(&x);
    eig(x: Array) -> (Array, Array) = linalg::eig(&x);
    eigvals(x: Array) -> Array = linalg::eigvals(&x);
    svd(x: Array, is_full: bool) -> Vec<Array> = linalg::svd(&x, is_full).map(|(u, values, vh)| vec![u, values, vh]);
    svdvals(x: Array) -> Array = linalg::svdvals(&x);
    matrix_rank(x: Array, rtol: Option<Either>) -> Array = linalg::matrix_rank(&x, rtol.as_ref().map(Either::operand));
    pinv(x: Array, rtol: Option<Either>) -> Array = linalg::pinv(&x, rtol.as_ref().map(Either::operand));
    vector_norm(x: Array, axes: Axes, order: f64) -> Array = linalg::vector_norm(&x, axes, order);
    matrix_norm(x: Array, order: f64) -> Array = linalg::matrix_norm(&x, MatrixNorm::Order(order));
    named_matrix_norm(x: Array, name: NamedNorm) -> Array = linalg::matrix_norm(&x, name.0);

    fourier(name: Transform, x: Array, axes: Vec<(isize, Option<usize>)>, norm: Norm) -> Array =
        name.0(&x, &Vec::from_iter(axes.into_iter().map(|(axis, len)| Along { axis, len })), norm);
    fftfreq(device: Device, len: usize, spacing: f64, dtype: DType) -> Array = fft::fftfreq(&device, len, spacing, dtype);
    rfftfreq(device: Device, len: usize, spacing: f64, dtype: DType) -> Array = fft::rfftfreq(&device, len, spacing, dtype);
    fftshift(x: Array, axes: Axes) -> Array = fft::fftshift(&x, axes);
    ifftshift(x: Array, axes: Axes) -> Array = fft::ifftshift(&x, axes);

    traced(x: Array) -> Array = Ok(raw::traced(&x));
    is_traced(x: Array) -> bool = Ok(raw::is_traced(&x));
    evaluate(arrays: Vec<Array>) -> Vec<Array> = raw::evaluate(arrays);
}
