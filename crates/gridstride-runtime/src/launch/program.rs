//! Lowered kernels, made once for each instance and kept for the life of the process.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use gridstride_lang::ir;
use gridstride_lang::lower::{Builder, Lowered};

use super::arguments::Arguments;
use super::operand::Layout;
use super::{Shape, Signature, debugging};
use crate::stream::Queue;
use crate::{Error, Result, SimOptions, cuda, sim};

/// Everything that a program's code depends on.
pub struct Recipe<'a> {
    /// The type of `build`. A closure has its own type in each instance of the launch around it,
    /// so this tells kernels and their generics apart, and is the same from every crate.
    instance: TypeId,
    build: &'a Build<'a>,
    /// For an element-wise kernel: how each operand is stored.
    layouts: Vec<Layout>,
    /// The most threads in a block, which bounds the registers of each.
    max_threads: usize,
    /// Whether blocks wait for each other, so that all must be resident at once.
    cooperative: bool,
}

type Build<'a> = dyn Fn(&mut Builder, &[Layout]) -> Lowered + 'a;
type Key = (TypeId, Vec<Layout>, usize);

pub struct Program {
    kernel: ir::Kernel,
    simulated: OnceLock<sim::Code>,
    cuda: OnceLock<cuda::Code>,
}

impl<'a> Recipe<'a> {
    /// The program that `build` writes down, for blocks of the usual size that do not wait for each
    /// other. What it writes may depend on its type and on the layouts, and on nothing else.
    pub fn new<F: Fn(&mut Builder, &[Layout]) -> Lowered>(build: &'a F) -> Self {
        let (instance, max_threads) = (typeid::of::<F>(), Shape::USUAL_THREADS);
        Self { instance, build, layouts: Vec::new(), max_threads, cooperative: false }
    }

    pub fn with_layouts(self, layouts: Vec<Layout>) -> Self {
        Self { layouts, ..self }
    }

    pub fn with_max_threads(self, max_threads: usize) -> Self {
        Self { max_threads, ..self }
    }

    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// Runs the program, and builds it first if this is its first launch.
    pub fn launch(self, shape: Shape, arguments: &Arguments<'_>) -> Result<()> {
        let Arguments { stream, words, foreign, .. } = arguments;
        if stream.as_cuda().is_some() {
            // Before any lock, which may have been held when the process was forked.
            cuda::check_not_forked()?;
        }
        let (max_threads, cooperative) = (self.max_threads, self.cooperative);
        let program = self.program(arguments.signature)?;
        let for_cuda =
            || program.cuda.get_or_init(|| cuda::Code::new(&program.kernel, max_threads));
        let simulate = |seed| {
            let code = program.simulated.get_or_init(|| sim::Code::new(&program.kernel));
            // SAFETY: the words are those of this program's parameters, in host memory and borrowed.
            let outcome = unsafe { sim::run(code, shape, words, seed) };
            outcome.map_err(|fault| Error::fault(program.kernel.name, fault))
        };
        match stream.queue() {
            Queue::Cpu => simulate(0),
            Queue::Sim(SimOptions { seed, compile_for }) => {
                compile_for.iter().try_for_each(|&arch| for_cuda().check_compiles(arch))?;
                simulate(*seed)
            }
            Queue::Cuda(queue) => {
                let homes = || foreign.iter().filter_map(|(home, it)| Some((home.as_cuda()?, *it)));
                homes().try_for_each(|(home, _)| queue.follow(home, true))?;
                // SAFETY: the words are those of this program's parameters. Each buffer's own
                // stream, which frees it, is ordered before and after the launch.
                unsafe { queue.launch(for_cuda(), shape, cooperative, words)? };
                homes().try_for_each(|(home, is_written)| home.follow(queue, is_written))?;
                if debugging::waits_after_launch() { queue.wait() } else { Ok(()) }
            }
        }
    }

    fn program(self, signature: &'static Signature) -> Result<Arc<Program>> {
        static PROGRAMS: LazyLock<RwLock<HashMap<Key, Arc<Program>>>> =
            LazyLock::new(RwLock::default);
        let Self { instance, build, layouts, max_threads, .. } = self;
        let key = (instance, layouts, max_threads);
        if let Some(known) = PROGRAMS.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(known.clone());
        }
        let kernel =
            Builder::kernel(signature.name, |builder| build(builder, &key.1)).map_err(|error| {
                Error::Compile { kernel: signature.name, message: error.to_string() }
            })?;
        if debugging::prints(kernel.name) {
            eprintln!("{}", cuda::source(&kernel, max_threads).text);
        }
        let program = Program { kernel, simulated: OnceLock::new(), cuda: OnceLock::new() };
        let mut programs = PROGRAMS.write().unwrap_or_else(PoisonError::into_inner);
        Ok(programs.entry(key).or_insert_with(|| Arc::new(program)).clone())
    }
}
