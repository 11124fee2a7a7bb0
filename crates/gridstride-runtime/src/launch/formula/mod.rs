//! Launches of *formulas*: element-wise computations over strided memory, which may close with
//! reductions, and which are put together at run time from [`ScalarFunction`]s.
//!
//! On a GPU a formula is one kernel, which takes every size and stride as an argument, so a new
//! shape compiles nothing. A CPU runs it step by step on tiles that stay in its nearest cache.

mod body;
mod function;
mod group;
mod map;
mod packs;
mod plan;
mod reduce;
mod space;

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use gridstride_lang::element::ElementType;
use gridstride_lang::ir::Access;
use gridstride_lang::param::{Binder, Form};
use rustc_hash::FxHashMap;

pub use function::{MAX_ARITY, Reduction, ScalarFunction};
pub(crate) use space::{Axis, Space};

use super::Signature;
use super::arguments::Arguments;
use crate::{DeviceId, Lazy, Memory, PerProcess, Result, Stream, cpu, lock};

/// The offset at which a [`Step::Scatter`] stores nothing.
pub const NOWHERE: i64 = i64::MIN;

/// A constant that is the same as another if it has the same address.
pub struct Static<T: 'static>(pub &'static T);

impl<T> Clone for Static<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Static<T> {}

impl<T> PartialEq for Static<T> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Static<T> {}

impl<T> Hash for Static<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        ptr::hash(self.0, state);
    }
}

/// One step of a formula. A `usize` in it is the position of an earlier step, and stands for that
/// one's value. What is in memory is a scalar or a complex number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    /// A value from the host.
    Scalar(Static<ElementType>),
    /// The one element of an array without axes.
    Single(Static<ElementType>),
    /// An array's element.
    Load(Static<ElementType>),
    /// The place of an element that is not loaded, as an `i64`.
    Place,
    /// The element that lies this `i64` beyond an array's.
    Gather(Static<ElementType>, usize),
    /// A function's value. Arguments beyond its parameters are 0.
    Call(Static<ScalarFunction>, [usize; MAX_ARITY]),
    /// A total over the reduced axes, which only the closing steps can use.
    Reduce(Static<Reduction>, usize),
    /// Writes a value to an array's element.
    Store(usize),
    /// Writes a value to the element that lies the second value, an `i64`, beyond an array's.
    Scatter(usize, usize),
}

impl Step {
    /// Whether a launch has an [`Operand`] for it.
    pub fn has_operand(self) -> bool {
        !matches!(self, Self::Call(..) | Self::Reduce(..))
    }

    /// The steps whose values it uses.
    pub(crate) fn uses(self) -> impl Iterator<Item = usize> {
        let (steps, count) = match self {
            Self::Scalar(_) | Self::Single(_) | Self::Load(_) | Self::Place => ([0; MAX_ARITY], 0),
            Self::Gather(_, step) | Self::Reduce(_, step) | Self::Store(step) => ([step, 0, 0], 1),
            Self::Scatter(value, offset) => ([value, offset, 0], 2),
            Self::Call(function, args) => (args, function.0.params.len()),
        };
        steps.into_iter().take(count)
    }

    fn access(self) -> Option<Access> {
        match self {
            Self::Single(_) | Self::Load(_) | Self::Gather(..) => Some(Access::Read),
            Self::Store(_) | Self::Scatter(..) => Some(Access::Own),
            _ => None,
        }
    }
}

/// A step, and what follows from those before it.
pub(crate) struct Typed {
    pub step: Step,
    /// The type of its value, or of what it writes.
    pub ty: &'static ElementType,
    /// The position of its operand, if it has one.
    pub operand: usize,
}

/// Steps for each index of a shape, and then closing steps for each index of the axes that are not
/// reduced. There is one for each such list, which lasts as long as the process.
pub struct Formula {
    signature: Signature,
    number: u32,
    pub(crate) steps: Vec<Typed>,
    /// The position of the first closing step, or the number of steps.
    closing: usize,
    pub(crate) registers: cpu::formula::Registers,
}

/// What a step reads or writes. The default is right for whatever the step has no use for.
#[derive(Clone, Copy, Default)]
pub struct Operand<'a> {
    /// The array's memory.
    pub memory: Option<&'a Memory>,
    /// The place in it of the element whose indices are zero.
    pub origin: isize,
    /// Its shape, which broadcasts to the launch's.
    pub shape: &'a [usize],
    /// Its step in elements along each axis.
    pub strides: &'a [isize],
    /// The bits of each part of a scalar.
    pub value: [u64; 2],
}

/// What a formula is launched over.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    /// The number of indices along each axis.
    pub shape: &'a [usize],
    /// A bit for each axis that is reduced.
    pub reduced: u64,
    /// Whether an element that is written is also read, at the same index.
    pub is_in_place: bool,
}

impl Formula {
    /// The formula with these steps, of which those from `closing` on are the closing ones.
    ///
    /// # Panics
    ///
    /// If a step uses a value of the wrong type, or one from the wrong side of `closing`.
    pub fn new(name: &'static str, steps: Vec<Step>, closing: usize) -> &'static Self {
        type Key = (&'static str, Vec<Step>, usize);
        static FORMULAS: Lazy<PerProcess<Mutex<FxHashMap<Key, &Formula>>>> =
            Lazy::new(PerProcess::default);
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut formulas = lock(FORMULAS.get());
        formulas.entry((name, steps, closing)).or_insert_with_key(|(_, steps, _)| {
            let (steps, number) = (typed(steps, closing), COUNT.fetch_add(1, Ordering::Relaxed));
            let (max_threads, min_blocks) = (None, None);
            let signature =
                Signature { name, params: &[], fast_math: false, max_threads, min_blocks };
            let registers = cpu::formula::Registers::new(&steps);
            Box::leak(Box::new(Self { signature, number, steps, closing, registers }))
        })
    }

    #[inline]
    pub(crate) fn name(&self) -> &'static str {
        self.signature.name
    }

    /// The steps for each index, and the closing ones.
    pub(crate) fn phases(&self) -> [Range<usize>; 2] {
        [0..self.closing, self.closing..self.steps.len()]
    }

    /// The position and the reduction of each step that has one.
    pub(crate) fn reductions(&self) -> impl Iterator<Item = (usize, &'static Reduction)> {
        self.steps.iter().enumerate().filter_map(|(position, it)| match it.step {
            Step::Reduce(reduction, _) => Some((position, reduction.0)),
            _ => None,
        })
    }

    pub(crate) fn reduces(&self) -> bool {
        self.closing < self.steps.len()
    }

    /// The steps that have operands, in the order of those.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Typed> {
        self.steps.iter().filter(|it| it.step.has_operand())
    }

    /// Runs the formula, with an operand for each step that has one.
    ///
    /// # Safety
    ///
    /// Each place that a step reaches holds an element of its type, or has room for one that it
    /// writes. Closing steps do not move along reduced axes. Nothing else writes those elements, nor
    /// reads the written ones, and no two indices share one of those.
    pub unsafe fn launch(
        &'static self,
        stream: &Stream,
        indices: Indices<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        if stream.device() != DeviceId::Cpu {
            let Some(space) = Space::new(self, indices, operands) else { return Ok(()) };
            let launch = if self.reduces() { reduce::launch } else { map::launch };
            // SAFETY: the caller's promise.
            return space.in_parts(self, operands, &mut |space, operands| unsafe {
                launch(self, stream, space, operands)
            });
        }
        stream.check_not_capturing("compute with arrays")?;
        let memories = operands.iter().filter_map(|it| it.memory);
        // SAFETY: the caller's promise.
        Memory::use_on_host(self.name(), memories, || unsafe {
            cpu::formula::run(self, indices, operands)
        })
    }

    fn arguments<'a>(&'static self, stream: &'a Stream) -> Arguments<'a> {
        Arguments::new(stream, &self.signature, Form::Grid)
    }
}

impl Typed {
    /// Binds the memory of its operand, as scalars.
    fn bind_memory(&self, operand: &Operand<'_>, arguments: &mut Arguments<'_>) {
        if let Some(access) = self.step.access() {
            let memory = operand.memory.expect("the step has memory");
            arguments.buffer(memory.region(self.ty.grain()), access);
        }
    }
}

fn typed(steps: &[Step], closing: usize) -> Vec<Typed> {
    let (mut typed, mut operands) = (Vec::<Typed>::new(), 0);
    let offset = <i64 as gridstride_lang::Element>::ELEMENT;
    for (position, &step) in steps.iter().enumerate() {
        let of = |earlier: usize| {
            let is_closing = earlier >= closing || matches!(steps[earlier], Step::Reduce(..));
            assert_eq!(is_closing, position >= closing, "only totals reach the closing steps");
            typed[earlier].ty
        };
        let (ty, takes): (_, &[_]) = match step {
            Step::Scalar(ty) | Step::Single(ty) | Step::Load(ty) => (ty.0, &[]),
            Step::Place => (offset, &[]),
            Step::Gather(ty, _) => (ty.0, &[offset]),
            Step::Call(function, _) => (function.0.result, function.0.params),
            Step::Reduce(reduction, _) => (reduction.0.value, &[reduction.0.value]),
            Step::Store(value) => (of(value), &[of(value)]),
            Step::Scatter(value, _) => (of(value), &[of(value), offset]),
        };
        assert!(step.uses().map(of).eq(takes.iter().copied()), "step {position} is well typed");
        typed.push(Typed { step, ty, operand: operands });
        operands += usize::from(step.has_operand());
    }
    typed
}
