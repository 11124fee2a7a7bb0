//! Runs the threads of a launch, a few blocks at a time.

use std::ops::Range;

use fastrand::Rng;
use gridstride_lang::fault::{Fault, FaultKind, ThreadId};
use gridstride_lang::ir::{Access, Param, Position, Space, WARP_SIZE};

use super::code::{Code, Instruction, OFFSET_BITS};
use super::races::{Observer, Shadow};
use super::thread::{Array, State, Thread};
use crate::Shape;

/// How many blocks run at the same time. A team must not have more.
const RESIDENT_BLOCKS: usize = 4;
/// The most instructions in one turn of a thread.
const LONGEST_TURN: u32 = 400;
/// When every thread that can run has polled this often, and no atomic has changed, none ever will.
const PATIENCE: u32 = 1000;

/// Runs a launch to its end, or to its first fault.
///
/// # Safety
///
/// `words` are arguments for `code`'s parameters. Their buffers are in host memory, and nothing
/// else uses them in a way that conflicts.
pub unsafe fn run(code: &Code, shape: Shape, words: &[u64], seed: u64) -> Result<(), Fault> {
    let mut launch = Launch::new(code, shape, words, seed);
    for first in (0..shape.blocks).step_by(RESIDENT_BLOCKS) {
        let buffer_shadows = launch.shadows.len();
        Wave::new(&mut launch, first..shape.blocks.min(first + RESIDENT_BLOCKS)).run()?;
        launch.shadows.truncate(buffer_shadows);
    }
    Ok(())
}

/// What lasts for a whole launch.
struct Launch<'a> {
    code: &'a Code,
    shape: Shape,
    /// What each thread's registers start with.
    registers: Vec<u64>,
    buffers: Vec<Array>,
    shadows: Vec<Shadow>,
    rng: Rng,
}

impl<'a> Launch<'a> {
    fn new(code: &'a Code, shape: Shape, words: &[u64], seed: u64) -> Self {
        let (registers, rng) = (code.registers.clone(), Rng::with_seed(seed));
        let mut launch = Self { code, shape, registers, buffers: vec![], shadows: vec![], rng };
        let mut words = words.iter().copied();
        let mut next = || words.next().expect("an argument for each parameter");
        for param in &code.params {
            match *param {
                Param::Scalar(var) => launch.registers[var.id] = next(),
                Param::Buffer { pointer, len, access } => {
                    // The other kinds of access cannot race, by their construction.
                    let shadow = (access == Access::Shared).then(|| launch.shadow(false));
                    let element = pointer.ty.scalar();
                    let array = Array { start: next() as *mut u8, len: next(), element, shadow };
                    launch.registers[pointer.id] = (launch.buffers.len() as u64) << OFFSET_BITS;
                    launch.registers[len.id] = array.len;
                    launch.buffers.push(array);
                }
            }
        }
        for (number, array) in (launch.buffers.len() as u64..).zip(&code.arrays) {
            launch.registers[array.pointer] = number << OFFSET_BITS;
        }
        launch
    }

    fn shadow(&mut self, starts_unwritten: bool) -> usize {
        self.shadows.push(Shadow::new(starts_unwritten));
        self.shadows.len() - 1
    }

    /// A thread at its start. It shares its block's arrays with `neighbour`, if it has one yet.
    fn spawn(
        &mut self,
        id: ThreadId,
        neighbour: Option<&Thread>,
        memory: &mut Vec<Vec<u64>>,
    ) -> Thread {
        let mut registers = self.registers.clone();
        for &(position, register) in &self.code.positions {
            registers[register] = match position {
                Position::Thread => id.thread,
                Position::Threads => self.shape.threads,
                Position::Block => id.block,
                Position::Blocks => self.shape.blocks,
            } as u64;
        }
        let mut arrays = self.buffers.clone();
        for declared in &self.code.arrays {
            let is_shared = declared.space == Space::Block;
            arrays.push(match neighbour {
                Some(neighbour) if is_shared => neighbour.arrays[arrays.len()],
                _ => Array {
                    start: memory.push_mut(vec![0; declared.len]).as_mut_ptr().cast(),
                    len: declared.len as u64,
                    element: declared.element,
                    shadow: is_shared.then(|| self.shadow(true)),
                },
            });
        }
        Thread { next: 0, state: State::Ready, registers, arrays, observer: Observer::new(id) }
    }
}

/// The blocks that are resident together.
struct Wave<'a, 'l> {
    launch: &'l mut Launch<'a>,
    threads: Vec<Thread>,
    ready: Vec<usize>,
    /// How many threads can run in each block, and in each warp.
    busy_in_block: Vec<usize>,
    busy_in_warp: Vec<usize>,
    /// How often each thread has polled since an atomic last changed.
    polls: Vec<u32>,
    /// What the declared arrays point into.
    _memory: Vec<Vec<u64>>,
}

impl<'a, 'l> Wave<'a, 'l> {
    fn new(launch: &'l mut Launch<'a>, blocks: Range<usize>) -> Self {
        let (mut threads, mut memory, size) = (Vec::new(), Vec::new(), launch.shape.threads);
        for block in blocks.clone() {
            for thread in 0..size {
                let neighbour = threads.last().filter(|_| thread > 0);
                threads.push(launch.spawn(ThreadId { block, thread }, neighbour, &mut memory));
            }
        }
        Self {
            launch,
            ready: (0..threads.len()).collect(),
            busy_in_block: vec![size; blocks.len()],
            busy_in_warp: vec![WARP_SIZE; threads.len() / WARP_SIZE],
            polls: vec![0; threads.len()],
            threads,
            _memory: memory,
        }
    }

    fn run(mut self) -> Result<(), Fault> {
        while !self.ready.is_empty() {
            let Launch { code, shadows, rng, .. } = self.launch;
            let (pick, steps) = (rng.usize(..self.ready.len()), rng.u32(1..=LONGEST_TURN));
            let id = self.ready[pick];
            if self.threads[id].take_turn(&code.instructions, shadows, steps)? {
                self.polls.fill(0);
            }
            match self.threads[id].state {
                State::Ready => {}
                State::Polling(site) => {
                    self.polls[id] += 1;
                    if self.ready.iter().all(|id| self.polls[*id] >= PATIENCE) {
                        return Err(
                            Fault::new(FaultKind::Deadlock, site, vec![]).by(self.ids([id]))
                        );
                    }
                }
                State::AtBarrier(_) | State::AtShuffle(_) | State::Done => {
                    self.ready.swap_remove(pick);
                    self.pause(id)?;
                }
            }
        }
        Ok(())
    }

    fn ids<const N: usize>(&self, threads: [usize; N]) -> [ThreadId; N] {
        threads.map(|id| self.threads[id].observer.id())
    }

    /// Notes that a thread waits or is done. If it was the last one awaited, the others go on.
    fn pause(&mut self, id: usize) -> Result<(), Fault> {
        let size = self.launch.shape.threads;
        let (warp, block) = (id / WARP_SIZE, id / size);
        self.busy_in_warp[warp] -= 1;
        self.busy_in_block[block] -= 1;

        let lanes = warp * WARP_SIZE..(warp + 1) * WARP_SIZE;
        if self.busy_in_warp[warp] == 0 && self.have_met(&lanes, FaultKind::AbsentLane)? {
            self.shuffle(lanes.clone());
            self.resume(lanes);
        }
        let members = block * size..(block + 1) * size;
        if self.busy_in_block[block] == 0 && self.have_met(&members, FaultKind::MissedBarrier)? {
            Observer::pass_barrier(
                self.threads[members.clone()].iter_mut().map(|it| &mut it.observer),
            );
            self.resume(members);
        }
        Ok(())
    }

    /// Whether these threads, none of which can run, wait at one shuffle or at one barrier, as
    /// `failure` says. If only some do, that is the failure.
    fn have_met(&self, group: &Range<usize>, failure: FaultKind) -> Result<bool, Fault> {
        let waiting = group.clone().find_map(|id| match (self.threads[id].state, failure) {
            (State::AtShuffle(site), FaultKind::AbsentLane)
            | (State::AtBarrier(site), FaultKind::MissedBarrier) => Some((id, site)),
            _ => None,
        });
        let Some((first, site)) = waiting else { return Ok(false) };
        match group.clone().find(|id| self.threads[*id].next != self.threads[first].next) {
            Some(absent) => Err(Fault::new(failure, site, vec![]).by(self.ids([first, absent]))),
            None => Ok(true),
        }
    }

    fn resume(&mut self, ids: Range<usize>) {
        for id in ids {
            self.threads[id].state = State::Ready;
            self.ready.push(id);
            self.busy_in_warp[id / WARP_SIZE] += 1;
            self.busy_in_block[id / self.launch.shape.threads] += 1;
        }
    }

    fn shuffle(&mut self, lanes: Range<usize>) {
        let lanes = &mut self.threads[lanes];
        let instruction = &self.launch.code.instructions[lanes[0].next - 1];
        let Instruction::ShuffleXor { to, value, bits, .. } = *instruction else {
            unreachable!("the lanes wait at a shuffle")
        };
        let offers: [u64; WARP_SIZE] = std::array::from_fn(|lane| lanes[lane].registers[value]);
        for (lane, Thread { registers, .. }) in lanes.iter_mut().enumerate() {
            registers[to] = offers[(lane ^ registers[bits] as usize) % WARP_SIZE];
        }
    }
}
