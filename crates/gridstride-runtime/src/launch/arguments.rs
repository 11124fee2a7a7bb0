//! Checks a launch's arguments, flattens them into words, and hands the work to its stream.

use std::sync::Arc;

use gridstride_lang::Element;
use gridstride_lang::element::ElementType;
use gridstride_lang::ir::Access;
use gridstride_lang::param::{Binder, Form, Params, RawSlice, Region, Storage};
use smallvec::SmallVec;

use super::program::Program;
use super::step::Native;
use super::{Geometry, Signature, Step};
use crate::buffer::Allocation;
use crate::{Buffer, Error, Reduced, Result, Stream, cpu, graph, guest};

/// The most shared memory that a block has on any GPU.
pub const MAX_SCRATCH: usize = 227 << 10;
/// A GPU takes 4 KiB of arguments, a few of which the back end adds.
const MAX_WORDS: usize = 500;

pub type Words = SmallVec<[u64; 40]>;
pub type FixedWords = SmallVec<[u64; 8]>;

/// The arguments of one launch, in the order of its program's parameters.
pub struct Arguments<'a> {
    pub stream: &'a Stream,
    pub signature: &'static Signature,
    pub scratch_bytes: usize,
    form: Form<'a>,
    /// One for a scalar; an address and a length for a buffer.
    words: Words,
    /// The scalars that are compiled into the program.
    pub fixed: FixedWords,
    is_fixing: bool,
    /// Each other stream that a buffer was made on, and whether the kernel writes such a buffer.
    foreign: Vec<(Stream, bool)>,
    /// During a capture: each buffer's memory, and whether the kernel writes it.
    uses: Vec<(Arc<Allocation>, bool)>,
    may_be_replayed: bool,
    /// The name of what is being bound.
    name: &'static str,
    refusal: Option<Error>,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn new(stream: &'a Stream, signature: &'static Signature, form: Form<'a>) -> Self {
        let (fixed, is_fixing) = Default::default();
        let (scratch_bytes, words, foreign, uses, may_be_replayed, name, refusal) =
            Default::default();
        Self {
            stream,
            signature,
            scratch_bytes,
            form,
            words,
            fixed,
            is_fixing,
            foreign,
            uses,
            may_be_replayed,
            name,
            refusal,
        }
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Appends one of the launch's own sizes.
    pub fn size(&mut self, size: usize) {
        self.words.push(size as u64);
    }

    /// Appends the kernel's arguments, and returns their native form.
    pub fn bind<P: Params>(&mut self, args: &P::Arg) -> Result<P::Raw> {
        let raw = P::bind_all(args, self);
        self.check().map(|()| raw)
    }

    /// Appends the launch's own output.
    pub fn output(&mut self, region: Region<'_>, access: Access) -> Result<()> {
        self.name = "out";
        self.buffer(region, access);
        self.check()
    }

    /// Appends two buffers of zeros: a result that `values` more follow, and `counters` words.
    pub fn workspace<V: Element>(&mut self, values: usize, counters: usize) -> Result<Reduced<V>> {
        let offset = ((1 + values) * size_of::<V>()).next_multiple_of(cpu::ALIGNMENT);
        let memory =
            Allocation::zeroed(self.stream, (offset + counters * size_of::<u32>()) as u128)?;
        self.buffer(memory.region(0, 1 + values), Access::Shared);
        self.buffer(memory.region(offset, counters), Access::Shared);
        Ok(Reduced(Buffer::over(memory, 1)))
    }

    /// Appends a result.
    pub fn result<V: Element>(&mut self) -> Result<(Reduced<V>, RawSlice<V>)> {
        let result = Buffer::zeros(self.stream, 1)?;
        let raw = RawSlice::bind(result.region(), Access::Shared, self);
        Ok((Reduced(result), raw))
    }

    /// The first refusal so far.
    pub fn check(&mut self) -> Result<()> {
        if self.words.len() > MAX_WORDS {
            let count = self.words.len();
            return Err(self.signature.invalid(format!(
                "the arguments have {count} scalars, but the limit is {MAX_WORDS}: pass arrays as buffers"
            )));
        }
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Runs `work` on `cpu`: now, or in each replay if the stream is capturing.
    ///
    /// # Safety
    ///
    /// `work` holds no borrow, whatever its type says, and touches no memory but these arguments'.
    pub unsafe fn run_natively(self, work: impl Fn() -> Result<()> + Send + Sync) -> Result<()> {
        let name = self.signature.name;
        if self.stream.recorder().is_none() {
            let _alone = self.may_be_replayed.then(Allocation::exclude_replays);
            return Step::run_native(name, &work);
        }
        // SAFETY: the caller's promise, and the graph keeps the memory.
        let work =
            unsafe { std::mem::transmute::<Box<Native<'_>>, Box<Native<'static>>>(Box::new(work)) };
        self.submit(|_| Step::Native(name, work))
    }

    /// Runs or records `program`.
    ///
    /// # Safety
    ///
    /// These are arguments for its parameters, and it is right on a grid of this geometry.
    pub unsafe fn run(self, program: &'static Program, geometry: Geometry) -> Result<()> {
        if self.stream.is_lent_gpu() {
            let (mut arguments, export) = (self, program.for_host().expect("it fits its device"));
            arguments.check()?;
            let call = guest::Call::on(arguments.stream)?.expect("the stream is lent");
            // SAFETY: the caller's promise.
            return call.ask(|host| unsafe { host.launch(export, geometry, &arguments.words) });
        }
        self.submit(|words| Step::Program { program, geometry, words })
    }

    fn submit(mut self, step: impl FnOnce(Words) -> Step) -> Result<()> {
        self.check()?;
        let (stream, step) = (self.stream, step(self.words));
        if let Some(recorder) = stream.recorder() {
            graph::record(recorder, step, &self.uses)
        } else if stream.as_cuda().is_some() {
            // SAFETY: each buffer's own stream, which frees it, is ordered before and after this.
            stream.ordered_with(&self.foreign, |queue| unsafe { queue.submit(&step.command()) })
        } else {
            let _alone = self.may_be_replayed.then(Allocation::exclude_replays);
            step.run_on_host(stream)
        }
    }
}

impl Binder for Arguments<'_> {
    fn form(&self) -> Form<'_> {
        self.form
    }

    fn start(&mut self, position: usize) {
        self.name = self.signature.params[position];
    }

    fn scalar(&mut self, word: u64) {
        if self.is_fixing { self.fixed.push(word) } else { self.words.push(word) }
    }

    fn set_fixing(&mut self, is_fixing: bool) -> bool {
        std::mem::replace(&mut self.is_fixing, is_fixing)
    }

    fn buffer(&mut self, region: Region<'_>, access: Access) {
        self.words.push(region.address);
        self.words.push(region.len as u64);
        let Some(memory) = region.owner.downcast_ref::<Arc<Allocation>>() else {
            return self.refuse("is not one of gridstride's buffers".to_owned());
        };
        let (here, there, writes) =
            (self.stream.device(), memory.home.device(), access != Access::Read);
        if here != there {
            return self.refuse(format!("is on {there}, but the launch is on {here}"));
        }
        if let Some(problem) = memory.misuse_on(self.stream, writes) {
            return self.refuse(problem.to_owned());
        }
        memory.note_if_foreign(self.stream, writes, &mut self.foreign);
        self.may_be_replayed |= memory.may_be_replayed();
        if self.stream.recorder().is_some() {
            self.uses.push((memory.clone(), writes));
        }
    }

    fn scratch(&mut self, element: &ElementType, len: usize) -> usize {
        let offset = self.scratch_bytes;
        let end = offset as u128 + len as u128 * element.size as u128;
        if end > MAX_SCRATCH as u128 {
            self.refuse(format!(
                "brings the shared memory to {end} bytes, but no GPU has more than {MAX_SCRATCH}"
            ));
        } else if element.align > cpu::ALIGNMENT {
            self.refuse(format!(
                "has elements that are aligned to more than {} bytes",
                cpu::ALIGNMENT
            ));
        } else {
            self.scratch_bytes = (end as usize).next_multiple_of(cpu::ALIGNMENT);
        }
        self.words.extend([offset as u64, len as u64]);
        offset
    }

    fn refuse(&mut self, problem: String) {
        let Self { refusal, signature, name, .. } = self;
        refusal.get_or_insert_with(|| signature.invalid(format!("`{name}` {problem}")));
    }
}
