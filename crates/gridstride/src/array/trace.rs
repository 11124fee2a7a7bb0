//! Tracing: an operation on a *traced* array is only noted, so that many become one kernel.

use std::sync::Arc;

use gridstride_kernels::elementwise::{Instance, Reduce};

use super::axes::has;
use super::eager::Typing;
use super::evaluate::{USERS, evaluate};
use super::layout::dense_strides;
use super::{Array, Axes, Data, Operand, PerAxis, Result, ensure};
use crate::autograd::{is_recording, no_grad};
use crate::routines::ops::{self, Op};
use crate::{DType, Stream};

/// An operation that has been noted.
pub struct Node {
    pub stream: Stream,
    pub kind: Kind,
    pub args: Vec<Term>,
    /// If it is a reduction, or depends on one.
    pub closes: Option<Closing>,
    /// Whether a gradient flows through it.
    pub is_tracked: bool,
    /// The length of the longest chain of operations that ends here.
    pub depth: usize,
    /// The [`version`] of its arguments, when it was noted.
    version: usize,
}

impl Node {
    pub fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.args.iter().filter_map(Term::array)
    }

    /// Whether one of its arrays has been written since.
    pub fn is_stale(&self) -> bool {
        self.version != version(&self.args)
    }
}

/// A number that changes with each write to one of the arrays.
fn version(args: &[Term]) -> usize {
    args.iter().filter_map(Term::array).map(Array::version).sum()
}

/// In a loop, since recursion down a long chain could overflow a small stack.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(term) = self.args.pop() {
            if let Term::Array(Array { data: Data::Computed(node), .. }) = term
                && let Some(mut node) = Arc::into_inner(node)
            {
                self.args.append(&mut node.args);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Call(&'static Op, Instance),
    /// Rounds to the array's dtype.
    Convert,
    /// The elements that lie the second argument beyond those of the first.
    Gather,
    /// A reduction that finds an index has the indices as a second argument.
    Reduce(Reduce),
}

#[derive(Clone)]
pub enum Term {
    Array(Array),
    Scalar(DType, [u64; 2]),
}

impl Term {
    pub fn array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

/// What a reduction runs over.
#[derive(Clone, PartialEq)]
pub struct Closing {
    pub shape: PerAxis<usize>,
    pub reduced: u64,
    pub keeps: bool,
}

impl Closing {
    pub fn result(&self) -> PerAxis<usize> {
        let extent = |axis| {
            if has(self.reduced, axis) { self.keeps.then_some(1) } else { Some(self.shape[axis]) }
        };
        (0..self.shape.len()).filter_map(extent).collect()
    }
}

/// Runs a function of arrays as one kernel, which allocates only the results.
///
/// `function` may take views of its arguments, compute element by element with them and with any
/// other arrays and numbers, and close with reductions. Half types stay in `f32` until the end. It is
/// traced in each call, and a kernel is compiled for each sequence of operations and dtypes, whatever
/// the shapes and the numbers are. Results with different shapes get a kernel each.
///
/// ```
/// use gridstride::array::{fuse, maximum};
/// use gridstride::{Array, Device};
///
/// let device = Device::from_env()?;
/// let x = Array::from_slice(&device, &[2, 2], &[1.0_f32, -2.0, 3.0, 4.0])?;
/// let bias = Array::from_slice(&device, &[2], &[0.5_f32, 1.0])?;
/// let [y, totals] = fuse([&x, &bias], |[x, bias]| {
///     let y = maximum((x + bias)?, 0.0)?;
///     let totals = y.sum(1)?;
///     Ok([y, totals])
/// })?;
/// assert_eq!(y.to_vec::<f32>()?, [1.5, 0.0, 3.5, 5.0]);
/// assert_eq!(totals.to_vec::<f32>()?, [1.5, 8.5]);
/// # Ok::<(), gridstride::array::Error>(())
/// ```
pub fn fuse<const N: usize, const M: usize>(
    arrays: [&Array; N],
    function: impl FnOnce([&Array; N]) -> Result<[Array; M]>,
) -> Result<[Array; M]> {
    fuse_as(USERS, arrays, function)
}

/// As [`fuse`], with a name for the kernel. Within a function that is being fused, it joins that.
pub fn fuse_as<const N: usize, const M: usize>(
    name: &'static str,
    arrays: [&Array; N],
    function: impl FnOnce([&Array; N]) -> Result<[Array; M]>,
) -> Result<[Array; M]> {
    let mut results = function(arrays.map(Array::traced).each_ref())?;
    if !arrays.iter().any(|array| array.is_traced()) {
        evaluate(name, &mut results)?;
    }
    Ok(results)
}

/// As [`fuse_as`], for one result.
pub fn fused<const N: usize>(
    name: &'static str,
    arrays: [&Array; N],
    function: impl FnOnce([&Array; N]) -> Result<Array>,
) -> Result<Array> {
    fuse_as(name, arrays, |arrays| Ok([function(arrays)?])).map(|[result]| result)
}

pub fn call(op: &'static Op, operands: &[Operand<'_>], shape: &[usize]) -> Result<Array> {
    let typing = Typing::new(op, operands)?;
    let terms = operands.iter().enumerate().map(|(position, operand)| match *operand {
        Operand::Array(array) => Ok(Term::Array(array.clone())),
        Operand::Number(number) => {
            Ok(Term::Scalar(typing.params[position], typing.words(op, position, number)?))
        }
    });
    let stream = operands.iter().find_map(|it| it.array()).expect("there is an array").stream();
    let (kind, result) = (Kind::Call(op, typing.instance), (stream, shape, typing.instance.result));
    note(op.name, kind, terms.collect::<Result<_>>()?, result, None)
}

pub fn note(
    name: &str,
    kind: Kind,
    args: Vec<Term>,
    (stream, shape, dtype): (&Stream, &[usize], DType),
    reduces: Option<Closing>,
) -> Result<Array> {
    let arrays = || args.iter().filter_map(Term::array);
    let nodes = || arrays().filter_map(Array::node);
    let mut closings = nodes().filter_map(|node| node.closes.as_ref());
    let closes = closings.next();
    ensure!(
        closes.is_none_or(|first| reduces.is_none()
            && *first.result() == *shape
            && closings.all(|it| it == first)),
        Fusion,
        "{name}: cannot be fused: a reduction closes a fused function, so its result cannot be \
         broadcast, reduced again or combined with one over other axes"
    );
    let depth = 1 + nodes().map(|node| node.depth).max().unwrap_or(0);
    let passes_on = |(k, term): (usize, &Term)| {
        term.array().is_some_and(Array::requires_grad)
            && match kind {
                Kind::Call(op, _) => op.has_partial(k),
                Kind::Gather => false,
                Kind::Convert | Kind::Reduce(_) => true,
            }
    };
    let is_tracked =
        args.iter().enumerate().any(passes_on) && dtype.part().is_float() && is_recording();
    let (version, stream, closes) = (version(&args), stream.clone(), reduces.or(closes.cloned()));
    let node = Node { version, stream, kind, closes, args, is_tracked, depth };
    let (data, strides) = (Data::Computed(Arc::new(node)), dense_strides(shape)?);
    let shape = shape.into();
    Ok(Array { data, history: None, dtype, shape, strides, origin: 0, is_writable: false })
}

impl Array {
    #[inline]
    pub(crate) fn is_traced(&self) -> bool {
        !matches!(self.data, Data::Stored(_))
    }

    pub(crate) fn traced(&self) -> Self {
        match &self.data {
            Data::Stored(storage) => Self { data: Data::Argument(storage.clone()), ..self.clone() },
            _ => self.clone(),
        }
    }

    /// Undoes [`traced`](Self::traced).
    pub(crate) fn untrace(&mut self) {
        if let Data::Argument(storage) = &self.data {
            self.data = Data::Stored(storage.clone());
        }
    }

    /// A traced array without axes, for a number.
    pub(crate) fn constant(stream: &Stream, scalar: Term) -> Self {
        let Term::Scalar(dtype, _) = scalar else { unreachable!("it is a number") };
        note("constant", Kind::Convert, vec![scalar], (stream, &[], dtype), None)
            .expect("it closes nothing")
    }

    /// The same computed values, through which no gradient flows.
    pub(crate) fn untracked(&self) -> Self {
        let same = [Operand::Array(self)];
        no_grad(|| call(&ops::positive, &same, &self.shape)).expect("it is a float of this shape")
    }

    pub(crate) fn node(&self) -> Option<&Node> {
        if let Data::Computed(node) = &self.data { Some(node) } else { None }
    }

    /// A traced array that counts its elements in order, from 0.
    pub(crate) fn places(stream: &Stream, shape: &[usize]) -> Result<Self> {
        let (data, strides) = (Data::Places(stream.clone()), dense_strides(shape)?);
        Ok(Self {
            data,
            history: None,
            dtype: DType::I64,
            shape: shape.into(),
            strides,
            origin: 0,
            is_writable: false,
        })
    }

    /// The values of a traced array.
    pub(crate) fn evaluated(self, name: &'static str) -> Result<Self> {
        let mut results = [self];
        evaluate(name, &mut results)?;
        let [result] = results;
        Ok(result)
    }

    /// Notes a conversion.
    pub(crate) fn converted(&self, dtype: DType) -> Result<Self> {
        let result = (self.stream(), self.shape(), dtype);
        note("astype", Kind::Convert, vec![Term::Array(self.clone())], result, None)
    }

    /// Notes a read of the elements that lie `offsets` beyond these.
    ///
    /// # Safety
    ///
    /// The offsets broadcast to this shape, and lead to elements of the storage.
    pub(crate) unsafe fn gathered(&self, offsets: &Self) -> Result<Self> {
        let args = vec![Term::Array(self.clone()), Term::Array(offsets.clone())];
        note("index", Kind::Gather, args, (self.stream(), &self.shape, self.dtype), None)
    }

    /// Notes a reduction, whose result has this dtype. One that finds an index counts through the
    /// reduced axes in order.
    pub(crate) fn reduced(
        &self,
        name: &str,
        reduce: Reduce,
        axes: &Axes,
        dtype: DType,
    ) -> Result<Self> {
        let reduced = axes.mask(name, self.ndim())?;
        let mut args = vec![Term::Array(self.clone())];
        if reduce.finds_index() {
            let extents =
                (0..self.ndim()).map(|axis| if has(reduced, axis) { self.shape[axis] } else { 1 });
            args.push(Term::Array(Self::places(self.stream(), &PerAxis::from_iter(extents))?));
        }
        let closing = Closing { shape: self.shape.clone(), reduced, keeps: axes.keeps };
        note(
            name,
            Kind::Reduce(reduce),
            args,
            (self.stream(), &closing.result(), dtype),
            Some(closing),
        )
    }
}
