//! Lowered kernels, made once for each instance and kept for the life of the process.

use std::any::TypeId;
use std::sync::{Once, OnceLock, PoisonError, RwLock};

use gridstride_lang::ir::{self, Claim, Space, Stmt};
use gridstride_lang::lower::{Builder, Lowered};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arguments::{Arguments, FixedWords, MAX_SCRATCH};
use super::operand::Layout;
use super::{Geometry, Shape, Signature, debugging};
use crate::guest::{self, Export};
use crate::stream::Queue;
use crate::{DeviceId, Error, Lazy, PerProcess, Result, cuda, profile, sim};

/// The most shared memory that a kernel can declare for itself.
const MAX_STATIC_SHARED: usize = 48 << 10;

pub type Layouts = SmallVec<[Layout; 8]>;

/// Everything that a program's code depends on.
pub struct Recipe<'a> {
    key: Key,
    build: &'a dyn Fn(&mut Builder, &[Layout]) -> Lowered,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// The type of `build`. A closure has its own type in each instance of the launch around it,
    /// so this tells kernels and their generics apart, and is the same from every crate.
    instance: TypeId,
    /// For an element-wise kernel: how each operand is stored.
    layouts: Layouts,
    /// The most threads in a block, which bounds the registers of each.
    max_threads: usize,
    /// Whether a block may have fewer.
    threads_vary: bool,
    /// How many blocks must fit on a multiprocessor, if the launch says so.
    min_blocks: Option<usize>,
    /// Whatever else the launch has `build` depend on.
    variant: u32,
    /// The arguments that are constants of the program.
    fixed: FixedWords,
    /// A bit for each of the program's claims that holds, and so needs no check.
    proven: u64,
}

pub struct Program {
    kernel: ir::Kernel,
    signature: &'static Signature,
    bounds: cuda::Bounds,
    shared_bytes: usize,
    has_grid_barrier: bool,
    claims: Vec<Claim>,
    printed: Once,
    simulated: OnceLock<sim::Code>,
    cuda: OnceLock<cuda::Code>,
    /// In an operator library, unless it needs more than a host gives a kernel.
    export: OnceLock<Option<Export>>,
}

impl<'a> Recipe<'a> {
    /// The program that `build` writes down, for each size of block that it is launched with. What
    /// it writes may depend on its type, the layouts and the variant, and on nothing else.
    pub fn new<F: Fn(&mut Builder, &[Layout]) -> Lowered>(build: &'a F) -> Self {
        let key = Key {
            instance: typeid::of::<F>(),
            layouts: Layouts::new(),
            max_threads: 0,
            threads_vary: false,
            min_blocks: None,
            variant: 0,
            fixed: FixedWords::new(),
            proven: 0,
        };
        Self { key, build }
    }

    pub fn with_layouts(self, layouts: Layouts) -> Self {
        Self { key: Key { layouts, ..self.key }, ..self }
    }

    pub fn with_variant(self, variant: u32) -> Self {
        Self { key: Key { variant, ..self.key }, ..self }
    }

    pub fn with_min_blocks(self, min_blocks: Option<usize>) -> Self {
        Self { key: Key { min_blocks, ..self.key }, ..self }
    }

    /// One program for blocks of any size up to this.
    pub fn with_threads_up_to(self, max_threads: usize) -> Self {
        Self { key: Key { max_threads, threads_vary: true, ..self.key }, ..self }
    }

    /// Runs the program, and builds it first if this is its first launch.
    ///
    /// # Safety
    ///
    /// The arguments are those for its parameters, and it is right on a grid of this shape.
    pub unsafe fn launch(mut self, shape: Shape, mut arguments: Arguments<'_>) -> Result<()> {
        if arguments.stream.as_cuda().is_some() {
            // Before any lock, which may have been held when the process was forked.
            cuda::check_not_forked()?;
        }
        self.key.max_threads = self.key.max_threads.max(shape.threads);
        self.key.fixed = std::mem::take(&mut arguments.fixed);
        let mut program = self.program(arguments.signature)?;
        for (bit, claim) in program.claims.iter().enumerate() {
            self.key.proven |= u64::from(claim.holds(arguments.words())) << bit;
        }
        if self.key.proven != 0 {
            program = self.program(arguments.signature)?;
        }
        program.printed.call_once(|| {
            if debugging::prints(program.kernel.name) {
                eprintln!("{}", cuda::source(&program.kernel, program.bounds).text);
            }
        });
        let geometry = program.fit(shape, &arguments)?;
        // SAFETY: the caller's promise.
        unsafe { arguments.run(program, geometry) }
    }

    fn program(&self, signature: &'static Signature) -> Result<&'static Program> {
        static PROGRAMS: Lazy<PerProcess<RwLock<FxHashMap<Key, &'static Program>>>> =
            Lazy::new(PerProcess::default);
        let programs = PROGRAMS.get();
        if let Some(known) = programs.read().unwrap_or_else(PoisonError::into_inner).get(&self.key)
        {
            return Ok(known);
        }
        let program = self.build(signature)?;
        let mut programs = programs.write().unwrap_or_else(PoisonError::into_inner);
        Ok(programs.entry(self.key.clone()).or_insert_with(|| Box::leak(Box::new(program))))
    }

    fn build(&self, signature: &'static Signature) -> Result<Program> {
        let Key { ref layouts, ref fixed, max_threads, threads_vary, proven, .. } = self.key;
        let refuse = |message| Error::Compile { kernel: signature.name, message };
        let threads = (!threads_vary).then_some(max_threads as u32);
        let mut kernel = Builder::kernel(signature.name, threads, fixed, |builder| {
            (self.build)(builder, layouts)
        })
        .map_err(|error| refuse(error.to_string()))?;
        let mut claims = Vec::new();
        ir::remove_checks(&mut kernel, &mut |claim| {
            if !claims.contains(&claim) && claims.len() < u64::BITS as usize {
                claims.push(claim);
            }
            claims.iter().position(|it| *it == claim).is_some_and(|bit| proven >> bit & 1 != 0)
        });
        let shared_bytes = kernel.body.iter().map(shared_bytes).sum();
        if shared_bytes > MAX_STATIC_SHARED {
            return Err(refuse(format!(
                "it declares {shared_bytes} bytes of shared memory, but the limit is \
                 {MAX_STATIC_SHARED}: take the large arrays as `DynamicShared`"
            )));
        }
        let max_threads = signature.max_threads.unwrap_or(max_threads);
        let bounds =
            cuda::Bounds { max_threads, min_blocks: signature.min_blocks.or(self.key.min_blocks) };
        let has_grid_barrier = Stmt::any(&kernel.body, &|it| matches!(it, Stmt::GridBarrier(_)));
        let (simulated, cuda, export) = Default::default();
        Ok(Program {
            kernel,
            signature,
            bounds,
            shared_bytes,
            has_grid_barrier,
            claims,
            printed: Once::new(),
            simulated,
            cuda,
            export,
        })
    }
}

fn shared_bytes(statement: &Stmt) -> usize {
    match *statement {
        Stmt::Array { pointer, len, space: Space::Block } => len
            .saturating_mul(pointer.ty.element().size)
            .min(u32::MAX as usize)
            .next_multiple_of(16),
        _ => statement.children().map(shared_bytes).sum(),
    }
}

impl Program {
    pub fn for_cuda(&self) -> &cuda::Code {
        self.cuda
            .get_or_init(|| cuda::Code::new(&self.kernel, self.bounds, self.signature.fast_math))
    }

    /// The program as the host of an operator library takes it.
    pub fn for_host(&self) -> Option<&Export> {
        let export = || {
            let source = cuda::source(&self.kernel, self.bounds);
            let describe = |fault| Error::fault(self.kernel.name, fault).to_string();
            (!source.has_grid_barrier && source.lines.is_empty()).then(|| Export {
                symbol: source.symbol,
                text: source.text,
                fast_math: self.signature.fast_math,
                checks: source.checks.into_iter().map(describe).collect(),
                cache: OnceLock::new(),
            })
        };
        self.export.get_or_init(export).as_ref()
    }

    /// # Safety
    ///
    /// As for [`sim::run`].
    pub unsafe fn simulate(&self, geometry: Geometry, words: &[u64], seed: u64) -> Result<()> {
        let (name, code) =
            (self.kernel.name, self.simulated.get_or_init(|| sim::Code::new(&self.kernel)));
        // SAFETY: the caller's promise.
        let run = || unsafe { sim::run(code, geometry, words, seed) };
        profile::on_host("kernel", name, || geometry.details(), run)
            .map_err(|fault| Error::fault(name, fault))
    }

    /// The grid for `shape` on the launch's device, if that has room for it.
    fn fit(&'static self, shape: Shape, arguments: &Arguments<'_>) -> Result<Geometry> {
        let (Shape { blocks, threads, .. }, scratch_bytes) = (shape, arguments.scratch_bytes);
        let (device, gpu) =
            (arguments.stream.device(), arguments.stream.as_cuda().map(cuda::Stream::gpu));
        if let Queue::Sim(options) = arguments.stream.queue() {
            options.compile_for.iter().try_for_each(|&it| self.for_cuda().check_compiles(it))?;
        }
        let is_cooperative = shape.is_cooperative || self.has_grid_barrier;
        let call = guest::Call::on(arguments.stream)?.filter(|_| device != DeviceId::Cpu);
        if let Some(call) = call {
            match (self.for_host().filter(|_| !is_cooperative), device) {
                (Some(export), DeviceId::Sim) => call.ask(|host| host.compile(export))?,
                (None, _) if is_cooperative || device != DeviceId::Sim => {
                    return Err(self.signature.invalid(
                        "an operator's kernel cannot be cooperative, nor print on a GPU",
                    ));
                }
                _ => {}
            }
        }
        let room = match gpu {
            Some(gpu) if scratch_bytes > 0 => self.for_cuda().most_scratch(gpu)?,
            _ => MAX_SCRATCH - self.shared_bytes,
        };
        if scratch_bytes > room {
            return Err(self.signature.invalid(format!(
                "a block asks for {scratch_bytes} bytes of shared memory, but {device} has room for {room}"
            )));
        }
        let resident = |on_host| {
            gpu.map_or(Ok(on_host), |gpu| {
                self.for_cuda().resident_blocks(gpu, threads, scratch_bytes)
            })
        };
        let usual = match arguments.stream.is_lent_gpu() {
            true => arguments.stream.limits().team_lanes().div_ceil(threads),
            false => sim::RESIDENT_BLOCKS,
        };
        let blocks = blocks.map_or_else(|| resident(usual), Ok)?;
        if is_cooperative
            && let most = resident(sim::MAX_RESIDENT_THREADS / threads)?
            && blocks > most
        {
            return Err(self.signature.invalid(format!(
                "a cooperative launch runs all {blocks} blocks at once, but {device} holds {most}: \
                 use `Shape::resident`"
            )));
        }
        Ok(Geometry { blocks, threads, scratch_bytes, is_cooperative })
    }
}
