//! Products of vectors, matrices and tensors.

use gridstride_dense as dense;
use gridstride_kernels::by_dtype::{Matrices, Product};

use crate::DType;
use crate::array::axes::{broadcast, resolve_all};
use crate::array::storage::{locked, same_device};
use crate::array::trace::fused;
use crate::array::{Array, PerAxis, Result, Shape, ensure, fail, promote_types};
use crate::autograd::Step;
use crate::optim::autocast;

/// The products of two stacks of matrices, which broadcast. A vector is a row on the left and a column
/// on the right, and loses that axis again.
///
/// Half types are summed in `f32`, and `f32` is never computed as TF32.
pub fn matmul(a: &Array, b: &Array) -> Result<Array> {
    if autocast::current().is_some() {
        let scope = autocast::Scope::off();
        let is_narrow = promote_types(a.dtype, b.dtype).wide() == DType::F32;
        return if is_narrow { matmul(&scope.factor(a)?, &scope.factor(b)?) } else { matmul(a, b) };
    }
    let step = Step::new("matmul", &[a, b]);
    let product = multiply(a, b)?;
    if !step.is_recorded() {
        return Ok(product);
    }
    let saved = [&step.needed_by(1, a), &step.needed_by(0, b)];
    Ok(step.end(&product, saved, gradient_of_factor))
}

fn gradient_of_factor(gradient: &Array, [a, b]: [&Array; 2], factor: usize) -> Result<Array> {
    let (left, right) = as_matrices(a, b)?;
    let lost = [(a.ndim() == 1).then_some(-2), (b.ndim() == 1).then_some(-1)];
    let gradient = gradient.expand_dims(&PerAxis::from_iter(lost.into_iter().flatten()))?;
    let (own, first, second) = match factor {
        0 => (left, gradient, right.adjoint()?),
        // One matrix on the right gets the sum over the stack from a single product.
        _ if right.ndim() == 2 => (right, left.as_rows()?.adjoint()?, gradient.as_rows()?),
        _ => (right, left.adjoint()?, gradient),
    };
    // That of a transposed factor is transposed too, and so lies like the array behind that.
    let product = match own.strides[..] {
        [.., 1, across] if across != 1 => {
            matmul(&second.matrix_transpose()?, &first.matrix_transpose()?)?.matrix_transpose()?
        }
        _ => matmul(&first, &second)?,
    };
    if factor == 1 && b.ndim() == 1 { product.squeeze(&[-1]) } else { Ok(product) }
}

/// A vector is a row on the left, and a column on the right.
fn as_matrices(a: &Array, b: &Array) -> Result<(Array, Array)> {
    let matrix =
        |x: &Array, axis| if x.ndim() == 1 { x.expand_dims(&[axis]) } else { Ok(x.clone()) };
    Ok((matrix(a, 0)?, matrix(b, 1)?))
}

fn multiply(a: &Array, b: &Array) -> Result<Array> {
    let refuse = |reason| {
        fail!(
            Shape,
            "matmul: cannot multiply shapes {} and {}: {reason}",
            Shape(&a.shape),
            Shape(&b.shape)
        )
    };
    if a.ndim() == 0 || b.ndim() == 0 {
        return refuse("a factor has no axes");
    }
    same_device("matmul", [a, b].into_iter())?;
    a.storage("matmul").and(b.storage("matmul"))?;
    let (left, right) = as_matrices(a, b)?;
    let ([rows, terms], [inner, columns]) =
        (left.matrix_shape("matmul")?, right.matrix_shape("matmul")?);
    if terms != inner {
        return refuse("the inner sizes differ");
    }
    let Ok(stack) = broadcast("matmul", [left.stack_shape(), right.stack_shape()].into_iter())
    else {
        return refuse("their stacks do not broadcast");
    };
    let own = [(a.ndim() > 1).then_some(rows), (b.ndim() > 1).then_some(columns)];
    let shape = PerAxis::from_iter(stack.iter().copied().chain(own.into_iter().flatten()));
    let dtype = promote_types(a.dtype, b.dtype);
    if terms == 0 || shape.contains(&0) {
        return Array::zeros(a.stream(), &shape, dtype);
    }

    // SAFETY: the product writes each element.
    let out =
        unsafe { Array::uninit(a.stream(), &shape, dense::product_dtype(a.stream(), dtype))? };
    let count = stack.iter().product::<usize>();
    // With one matrix on the right, those on the left are one tall matrix.
    let (count, rows, left, right) = match right.size() == terms * columns {
        true => (1, count * rows, left, right),
        false => (count, rows, left.broadcast_stack(&stack)?, right.broadcast_stack(&stack)?),
    };
    let (left, right) = (
        factor(&left, [count, rows, terms], out.dtype)?,
        factor(&right, [count, terms, columns], out.dtype)?,
    );
    let mut uses = [(left.storage("matmul")?, false), (right.storage("matmul")?, false)];
    let factors = [(&left, uses[0].0), (&right, uses[1].0)].map(|(it, storage)| Matrices {
        memory: &storage.memory,
        origin: it.origin as usize,
        strides: std::array::from_fn(|k| if it.shape[k] == 1 { 0 } else { it.strides[k] }),
    });
    let product = Product { count, sizes: [rows, terms, columns], factors, out: out.run() };
    // SAFETY: the factors are locked, and nothing else has the result.
    locked("matmul", &mut uses, || unsafe { Ok(dense::multiply(a.stream(), product)?) })?;
    out.astype(dtype)
}

/// The matrices in one stack, as the device takes them.
fn factor(x: &Array, shape @ [count, rows, columns]: [usize; 3], dtype: DType) -> Result<Array> {
    let x = x.astype(dtype)?.reshaped(&shape)?;
    let strides = [if count == 1 { 0 } else { x.strides[0] }, x.strides[1], x.strides[2]];
    if dense::takes_strides(x.stream(), [rows, columns], strides) { Ok(x) } else { x.copy() }
}

impl Array {
    /// The extents of all axes but the last two.
    pub(crate) fn stack_shape(&self) -> &[usize] {
        &self.shape[..self.ndim().saturating_sub(2)]
    }

    /// The conjugate transpose of each matrix.
    pub(crate) fn adjoint(&self) -> Result<Self> {
        self.conjugated()?.matrix_transpose()
    }

    /// The lines along the last axis, as the rows of one matrix.
    pub(crate) fn as_rows(&self) -> Result<Self> {
        let (len, others) = self.shape.split_last().expect("it has an axis");
        self.reshaped(&[others.iter().product(), *len])
    }

    pub(crate) fn broadcast_stack(&self, stack: &[usize]) -> Result<Self> {
        self.broadcast_to(&[stack, &self.shape[self.stack_shape().len()..]].concat())
    }
}

/// The sums of `conj(a) * b` along `axis`, which counts from the end. The other axes broadcast.
pub fn vecdot(a: &Array, b: &Array, axis: isize) -> Result<Array> {
    let (own, its) = (a.axis("vecdot", axis)?, b.axis("vecdot", axis)?);
    ensure!(
        a.shape[own] == b.shape[its] && a.ndim() - own == b.ndim() - its,
        Shape,
        "vecdot: shapes {} and {} differ along axis {axis}",
        Shape(&a.shape),
        Shape(&b.shape)
    );
    fused("vecdot", [a, b], |[a, b]| {
        let terms = (a.conjugated()? * b)?;
        terms.sum_as(own as isize - a.ndim() as isize, terms.dtype)
    })
}

/// The sums of products over pairs of axes: those of `a` in `axes[0]`, and those of `b` in `axes[1]`.
/// The result has the other axes of `a`, and then those of `b`.
pub fn tensordot(a: &Array, b: &Array, axes: [&[isize]; 2]) -> Result<Array> {
    let (own, its) = (
        resolve_all("tensordot", axes[0], a.ndim())?,
        resolve_all("tensordot", axes[1], b.ndim())?,
    );
    ensure!(
        own.iter().map(|k| a.shape[*k]).eq(its.iter().map(|k| b.shape[*k])),
        Shape,
        "tensordot: axes {} of shape {} differ from axes {} of shape {}",
        Shape(axes[0]),
        Shape(&a.shape),
        Shape(axes[1]),
        Shape(&b.shape)
    );
    let others =
        |x: &Array, summed: &[usize]| Vec::from_iter((0..x.ndim()).filter(|k| !summed.contains(k)));
    contract((a, [&[], &others(a, &own), &own]), (b, [&[], &its, &others(b, &its)]))
}

/// A matrix product, for which each factor's axes are named in three groups: those of the stack, of
/// the rows and of the columns. The result has each axis of the stack, the rows and the columns.
pub fn contract(a: (&Array, [&[usize]; 3]), b: (&Array, [&[usize]; 3])) -> Result<Array> {
    let extents = |x: &Array, axes: &[usize]| Vec::from_iter(axes.iter().map(|k| x.shape[*k]));
    let matrices = |(x, groups): (&Array, [&[usize]; 3])| {
        x.permuted("tensordot", groups.concat())?
            .reshaped(&groups.map(|axes| extents(x, axes).iter().product()))
    };
    let shape = [extents(a.0, a.1[0]), extents(a.0, a.1[1]), extents(b.0, b.1[2])].concat();
    matmul(&matrices(a)?, &matrices(b)?)?.reshaped(&shape)
}
