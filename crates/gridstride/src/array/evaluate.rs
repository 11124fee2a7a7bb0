//! Turns traced arrays into formulas, and runs those.

use gridstride_kernels::elementwise::{Draft, Total, Value};
use gridstride_runtime::formula::{self, Indices};
use rustc_hash::FxHashMap;

use super::axes::has;
use super::storage::locked;
use super::trace::{Closing, Kind, Node, Term};
use super::{Array, Data, PerAxis, Result, ensure};
use crate::autograd::tape::Tape;

/// The name of the kernels of users' functions.
pub const USERS: &str = "fused";
/// The most arrays in a kernel, so that their strides fit into a GPU's arguments.
pub const MAX_ARRAYS: usize = 40;
/// The longest chain of a user's operations. A longer one is a loop that should not be in one kernel.
const MAX_DEPTH: usize = 1000;

/// One kernel under construction.
#[derive(Default)]
struct Kernel {
    draft: Draft,
    operands: Vec<Bound>,
    /// The values so far: of the steps for each index, or once it closes, of the closing steps.
    values: FxHashMap<*const Node, Value>,
    loaded: Vec<(Array, Value)>,
    totals: FxHashMap<*const Node, Total>,
    /// Once it closes, the reduced axes that the arrays lack, counted from the end.
    missing: u64,
    is_stale: bool,
}

enum Bound {
    Scalar([u64; 2]),
    /// With whether it is written.
    Array(Array, bool),
}

/// Replaces each traced array with its values. Those that run over the same indices share a kernel.
/// After an error, the arrays must be dropped.
pub fn evaluate(name: &'static str, arrays: &mut [Array]) -> Result<()> {
    let nodes = || arrays.iter().filter_map(Array::node);
    ensure!(
        name != USERS || nodes().all(|node| node.depth <= MAX_DEPTH),
        Fusion,
        "fused: a fused function chains at most {MAX_DEPTH} operations"
    );
    let tape = nodes().any(|node| node.is_tracked).then(|| Tape::new(arrays));
    compute(name, arrays)?;
    if let Some(tape) = tape {
        tape.record(name, arrays);
    }
    Ok(())
}

fn compute(name: &'static str, arrays: &mut [Array]) -> Result<()> {
    arrays.iter_mut().for_each(Array::untrace);
    let closing = |array: &Array| array.node().and_then(|node| node.closes.clone());
    while let Some(first) =
        arrays.iter().filter(|it| it.is_traced()).min_by_key(|it| closing(it).is_none())
    {
        let (closes, stream) = (closing(first), first.stream().clone());
        let shape = closes.as_ref().map_or(&first.shape, |it| &it.shape).clone();
        let members =
            arrays.iter_mut().filter(|it| it.is_traced() && it.device() == stream.device());
        let (mut stored, mut reduced) = (Vec::new(), Vec::new());
        for array in members {
            match closing(array) {
                None if array.shape == shape => stored.push(array),
                own @ Some(_) if own == closes => reduced.push(array),
                _ => {}
            }
        }
        // The nodes are known by their addresses, so they must outlive the kernel's construction.
        let (mut kernel, mut nodes) = (Kernel::default(), Vec::new());
        reduced.iter().for_each(|array| kernel.reduce(array));
        for array in stored {
            nodes.push(kernel.materialise(array)?);
        }
        if let Some(Closing { reduced: axes, keeps, .. }) = closes {
            kernel.close(if keeps || axes == 0 {
                0
            } else {
                axes.reverse_bits() >> (64 - shape.len())
            });
            for array in reduced {
                nodes.push(kernel.materialise(array)?);
            }
        }
        let indices = Indices {
            shape: &shape,
            reduced: closes.map_or(0, |it| it.reduced),
            is_in_place: false,
        };
        // SAFETY: tracing has matched the shapes, and the results are new.
        unsafe { kernel.launch(name, &stream, indices)? };
    }
    Ok(())
}

impl Array {
    /// Stores `value`, converted: at each index, or at the element that lies `offsets` beyond it.
    ///
    /// # Safety
    ///
    /// `value` closes with no reduction, broadcasts to this shape, and is on this device. It shares
    /// no memory with this array, which can be written. If there are `offsets`, they are like
    /// `value`, and lead to elements of the storage that differ, or nowhere.
    pub(crate) unsafe fn store(
        &self,
        name: &'static str,
        value: &Term,
        offsets: Option<&Self>,
    ) -> Result<()> {
        let mut kernel = Kernel::default();
        let value = kernel.term(value);
        match offsets.map(|offsets| kernel.value(offsets)) {
            Some(offsets) => kernel.draft.scatter(value, self.dtype, offsets),
            None => kernel.draft.store(value, self.dtype),
        }
        kernel.bind(self, true);
        // SAFETY: the caller's promise.
        unsafe {
            kernel.launch(
                name,
                self.stream(),
                Indices { shape: &self.shape, reduced: 0, is_in_place: false },
            )
        }
    }
}

impl Kernel {
    fn bind(&mut self, array: &Array, writes: bool) {
        let mut array = array.clone();
        if self.missing != 0 && array.ndim() > 0 {
            array = with_axes(array, self.missing);
        }
        self.operands.push(Bound::Array(array, writes));
    }

    fn term(&mut self, term: &Term) -> Value {
        match term {
            Term::Array(array) => self.value(array),
            Term::Scalar(dtype, words) => {
                self.operands.push(Bound::Scalar(*words));
                self.draft.scalar(*dtype)
            }
        }
    }

    /// Writes down what `array` needs, in a loop: recursion could overflow a small stack.
    fn value(&mut self, array: &Array) -> Value {
        let Some(root) = array.node() else { return self.load(array) };
        let mut pending = vec![array];
        while let Some(&array) = pending.last() {
            let is_known = |it: &Array| {
                it.node().is_none_or(|node| self.values.contains_key(&std::ptr::from_ref(node)))
            };
            let Some(node) = array.node().filter(|_| !is_known(array)) else { break };
            match node.arrays().find(|it| !is_known(it) && !matches!(node.kind, Kind::Reduce(_))) {
                Some(needed) => pending.push(needed),
                None => {
                    self.compute(node, array);
                    pending.pop();
                }
            }
        }
        self.values[&std::ptr::from_ref(root)]
    }

    /// Writes down the node of `array`, whose arguments are known or are no nodes.
    fn compute(&mut self, node: &Node, array: &Array) {
        self.is_stale |= node.is_stale();
        let value = match (&node.kind, &node.args[..]) {
            (Kind::Call(_, instance), args) => {
                let args = Vec::from_iter(args.iter().map(|term| self.term(term)));
                self.draft.call(*instance, &args)
            }
            (Kind::Reduce(_), _) => {
                self.draft.total(self.totals[&std::ptr::from_ref(node)], array.dtype)
            }
            (Kind::Gather, [Term::Array(table), offsets]) => {
                let offsets = self.term(offsets);
                self.bind(table, false);
                self.draft.gather(table.dtype, offsets)
            }
            (Kind::Convert | Kind::Gather, args) => {
                let value = self.term(&args[0]);
                self.draft.convert(value, array.dtype)
            }
        };
        self.values.insert(node, value);
    }

    fn load(&mut self, array: &Array) -> Value {
        if let Data::Places(_) = array.data {
            self.bind(array, false);
            return self.draft.place();
        }
        if let Some((_, value)) = self.loaded.iter().find(|(known, _)| known.is_same_view(array)) {
            return *value;
        }
        self.bind(array, false);
        let value = self.draft.load(array.dtype, array.ndim() > 0);
        self.loaded.push((array.clone(), value));
        value
    }

    /// Writes down the reductions that `array` depends on.
    fn reduce(&mut self, array: &Array) {
        let (mut pending, mut seen) = (Vec::from_iter(array.node()), Vec::new());
        while let Some(node) = pending.pop() {
            let key = std::ptr::from_ref(node);
            if node.closes.is_none() || seen.contains(&key) || self.totals.contains_key(&key) {
                continue;
            }
            seen.push(key);
            if let Kind::Reduce(reduce) = node.kind {
                let (value, index) =
                    (self.term(&node.args[0]), node.args.get(1).map(|it| self.term(it)));
                self.totals.insert(key, self.draft.reduce(reduce, value, index));
            } else {
                pending.extend(node.arrays().filter_map(Array::node));
            }
        }
    }

    fn close(&mut self, missing: u64) {
        self.draft.close();
        self.values.clear();
        self.loaded.clear();
        self.missing = missing;
    }

    /// Replaces a traced array with a new one that the kernel fills, and returns the old one.
    fn materialise(&mut self, array: &mut Array) -> Result<Array> {
        let value = self.value(array);
        // SAFETY: the kernel writes each element. If it fails, the caller drops the array.
        let mut out = unsafe { Array::uninit(array.stream(), &array.shape, array.dtype)? };
        out.follow(self.loaded.iter().map(|(it, _)| (it.shape(), it.strides())));
        self.draft.store(value, out.dtype);
        self.bind(&out, true);
        Ok(std::mem::replace(array, out))
    }

    unsafe fn launch(
        self,
        name: &'static str,
        stream: &crate::Stream,
        indices: Indices<'_>,
    ) -> Result<()> {
        let (mut operands, mut uses) = (Vec::new(), Vec::new());
        for bound in &self.operands {
            operands.push(match bound {
                Bound::Scalar(value) => formula::Operand { value: *value, ..Default::default() },
                Bound::Array(array, writes) => {
                    if let Data::Stored(storage) | Data::Argument(storage) = &array.data {
                        uses.push((&**storage, *writes));
                    }
                    array.as_operand()
                }
            });
        }
        ensure!(
            uses.len() <= MAX_ARRAYS,
            Fusion,
            "{name}: a kernel reads and writes at most {MAX_ARRAYS} arrays, not {}",
            uses.len()
        );
        // Between the steps of one of our own routines, only another thread can write.
        ensure!(
            !self.is_stale || name != USERS,
            Fusion,
            "fused: an array was written after the function had used it, but before its kernel ran"
        );
        let formula = self.draft.finish(name);
        // SAFETY: the caller's promise, and the locks.
        locked(name, &mut uses, || unsafe { Ok(formula.launch(stream, indices, &operands)?) })
    }
}

/// The same view, with an axis of one index for each bit of `missing`, which counts from the end.
fn with_axes(array: Array, missing: u64) -> Array {
    let (mut shape, mut strides) = (PerAxis::new(), PerAxis::new());
    for (&extent, &stride) in array.shape.iter().zip(&array.strides).rev() {
        while has(missing, shape.len()) {
            shape.push(1);
            strides.push(0);
        }
        shape.push(extent);
        strides.push(stride);
    }
    shape.reverse();
    strides.reverse();
    Array { shape, strides, ..array }
}
