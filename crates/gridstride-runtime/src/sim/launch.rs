//! Sets up the memory and the threads of a launch, a few blocks at a time.

use std::rc::Rc;

use fastrand::Rng;
use gridstride_lang::fault::{Fault, ThreadId};
use gridstride_lang::ir::{Access, Param, Position, Space};

use super::clock::Clock;
use super::code::{Code, Register};
use super::memory::{self, Array, Storage};
use super::races::Shadow;
use super::thread::{State, Thread, World};
use super::unwritten::{self, Watch};
use super::waiting::Waiting;
use super::wave::Wave;
use crate::launch::Geometry;

/// How many blocks run at the same time, unless the launch is cooperative.
pub const RESIDENT_BLOCKS: usize = 4;
/// The most threads in a cooperative launch: about what a large GPU holds.
pub const MAX_RESIDENT_THREADS: usize = 1 << 18;

/// Runs a launch to its end, or to its first fault.
///
/// # Safety
///
/// `words` are arguments for `code`'s parameters. Their buffers are in host memory, and nothing
/// else uses them in a way that conflicts.
pub unsafe fn run(code: &Code, geometry: Geometry, words: &[u64], seed: u64) -> Result<(), Fault> {
    let (mut launch, mut rng) = (Launch::new(code, geometry, words), Rng::with_seed(seed));
    let resident = if geometry.is_cooperative { geometry.blocks } else { RESIDENT_BLOCKS };
    let buffer_shadows = launch.world.shadows.len();
    for first in (0..geometry.blocks).step_by(resident) {
        let (mut threads, mut shared) = (Vec::new(), Vec::new());
        for block in first..geometry.blocks.min(first + resident) {
            let arrays = launch.arrays_of_new_block(&mut shared);
            let spawn = |thread| launch.spawn(ThreadId { block, thread }, arrays.clone());
            threads.extend((0..geometry.threads).map(spawn));
        }
        Wave::new(&code.instructions, threads, geometry.threads)
            .run(&mut launch.world, &mut rng)?;
        launch.world.shadows.truncate(buffer_shadows);
    }
    Ok(())
}

/// What lasts for a whole launch.
struct Launch<'a> {
    code: &'a Code,
    geometry: Geometry,
    /// What each thread's registers start with.
    registers: Vec<u64>,
    /// Each array, and whether every block needs one of its own.
    arrays: Vec<(Array, bool)>,
    local_bytes: usize,
    world: World,
}

impl<'a> Launch<'a> {
    fn new(code: &'a Code, geometry: Geometry, words: &[u64]) -> Self {
        let (registers, world) = (code.registers.clone(), World::default());
        let mut launch =
            Self { code, geometry, registers, arrays: Vec::new(), local_bytes: 0, world };
        let mut words = words.iter().copied();
        let mut next = || words.next().expect("an argument for each parameter");
        for param in &code.params {
            let (pointer, len, access) = match *param {
                Param::Scalar(var) => {
                    launch.registers[var.id] = next();
                    continue;
                }
                Param::Buffer { pointer, len, access } => (pointer, len, Some(access)),
                Param::Scratch { pointer, len } => (pointer, len, None),
            };
            let (start, count) = (next() as usize, next());
            launch.registers[len.id] = count;
            // The other kinds of access cannot race, by their construction.
            let shadow = (access == Some(Access::Shared)).then(|| launch.shadow());
            let array =
                launch.add(pointer.id, count as usize, pointer.ty.element().size, access.is_none());
            (array.start, array.shadow, array.watch) = (start, shadow, unwritten::find(start));
        }
        for declared in &code.arrays {
            let (start, is_local) = (launch.local_bytes, declared.space == Space::Thread);
            let array =
                launch.add(declared.pointer, declared.len, declared.element.size, !is_local);
            if is_local {
                (array.start, array.is_local) = (start, true);
                launch.local_bytes += array.bytes().next_multiple_of(Storage::ALIGNMENT);
            }
        }
        launch
    }

    fn add(
        &mut self,
        pointer: Register,
        len: usize,
        element_size: usize,
        is_per_block: bool,
    ) -> &mut Array {
        self.registers[pointer] = memory::pointer_to(self.arrays.len());
        let array =
            Array { start: 0, is_local: false, len, element_size, shadow: None, watch: None };
        &mut self.arrays.push_mut((array, is_per_block)).0
    }

    fn shadow(&mut self) -> usize {
        self.world.shadows.push(Shadow::default());
        self.world.shadows.len() - 1
    }

    /// The block's own arrays point into what is added to `shared`.
    fn arrays_of_new_block(&mut self, shared: &mut Vec<Storage>) -> Rc<[Array]> {
        let arrays = self.arrays.clone();
        let for_block = |(array, is_per_block): (Array, bool)| {
            if !is_per_block {
                return array;
            }
            let start = shared.push_mut(Storage::new(array.bytes())).address();
            let watch = Some(Watch::new(start, array.bytes()));
            Array { start, shadow: Some(self.shadow()), watch, ..array }
        };
        arrays.into_iter().map(for_block).collect()
    }

    fn spawn(&self, id: ThreadId, arrays: Rc<[Array]>) -> Thread {
        let mut registers = self.registers.clone();
        for &(position, register) in &self.code.positions {
            registers[register] = match position {
                Position::Thread => id.thread,
                Position::Threads => self.geometry.threads,
                Position::Block => id.block,
                Position::Blocks => self.geometry.blocks,
            } as u64;
        }
        let (local, clock) = (Storage::new(self.local_bytes), Clock::new(id));
        Thread {
            next: 0,
            state: State::Ready,
            registers,
            arrays,
            local,
            clock,
            waiting: Waiting::default(),
        }
    }
}
