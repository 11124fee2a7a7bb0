//! Lowered kernels, made once for each instance and kept for the life of the process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use gridstride_lang::ir;
use gridstride_lang::lower::{Builder, Lowered};

use super::arguments::Arguments;
use super::operand::Layout;
use super::{Shape, Signature};
use crate::stream::Queue;
use crate::{Error, Result, SimOptions, cuda, sim};

/// Writes down a whole program. Each instance of a generic kernel has its own such function.
pub type Build = fn(&mut Builder, &Signature, &[Layout]) -> Lowered;

/// Everything that a program's code depends on, beside the kernel's signature.
pub struct Recipe {
    pub build: Build,
    /// For an element-wise kernel: how each operand is stored.
    pub layouts: Vec<Layout>,
    /// The most threads in a block, which bounds the registers of each.
    pub max_threads: usize,
    /// Whether blocks wait for each other, so that all must be resident at once.
    pub cooperative: bool,
}

/// Two functions at one address have the same code, so they build the same program.
type Key = (usize, usize, Vec<Layout>, usize);

pub struct Program {
    kernel: ir::Kernel,
    simulated: OnceLock<sim::Code>,
    cuda: OnceLock<cuda::Code>,
}

impl Recipe {
    /// For blocks of the usual size that do not wait for each other.
    pub fn new(build: Build) -> Self {
        Self { build, layouts: Vec::new(), max_threads: Shape::USUAL_THREADS, cooperative: false }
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
            outcome.map_err(|fault| Error::Fault { kernel: program.kernel.name, fault })
        };
        match stream.queue() {
            Queue::Cpu => simulate(0),
            Queue::Sim(SimOptions { seed, compile_for }) => {
                compile_for.iter().try_for_each(|&arch| for_cuda().check_compiles(arch))?;
                simulate(*seed)
            }
            Queue::Cuda(queue) => {
                foreign.iter().try_for_each(|home| stream.follow(home))?;
                // SAFETY: the words are those of this program's parameters. Each buffer's own
                // stream, which frees it, is ordered before and after the launch.
                unsafe { queue.launch(for_cuda(), shape, cooperative, words)? };
                foreign.iter().try_for_each(|home| home.follow(stream))
            }
        }
    }

    fn program(self, signature: &'static Signature) -> Result<Arc<Program>> {
        static PROGRAMS: LazyLock<RwLock<HashMap<Key, Arc<Program>>>> =
            LazyLock::new(RwLock::default);
        let Self { build, layouts, max_threads, .. } = self;
        let key = (build as usize, std::ptr::from_ref(signature).addr(), layouts, max_threads);
        if let Some(known) = PROGRAMS.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(known.clone());
        }
        let kernel =
            Builder::kernel(signature.name, |builder| build(builder, signature, &key.2)).map_err(
                |error| Error::Compile { kernel: signature.name, message: error.to_string() },
            )?;
        let program = Program { kernel, simulated: OnceLock::new(), cuda: OnceLock::new() };
        let mut programs = PROGRAMS.write().unwrap_or_else(PoisonError::into_inner);
        Ok(programs.entry(key).or_insert_with(|| Arc::new(program)).clone())
    }
}
