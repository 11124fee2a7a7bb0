//! Runs the threads of a launch, a few blocks at a time.

use std::ops::Range;

use fastrand::Rng;
use gridstride_lang::ScalarType;
use gridstride_lang::fault::{Fault, FaultKind, Site};
use gridstride_lang::ir::{Param, Position, Space, WARP_SIZE};

use super::code::{Address, Code, Instruction, OFFSET_BITS};
use crate::Shape;
use crate::cpu::{read_word, write_word};

/// How many blocks run at the same time. A team must not have more.
const RESIDENT_BLOCKS: usize = 4;
/// The most instructions in one turn of a thread.
const LONGEST_TURN: u32 = 400;

/// Runs a launch to its end, or to its first fault.
///
/// # Safety
///
/// `words` are arguments for `code`'s parameters. Their buffers are in host memory, and nothing
/// else uses them in a way that conflicts.
pub unsafe fn run(code: &Code, shape: Shape, words: &[u64], seed: u64) -> Result<(), Fault> {
    let (mut registers, mut buffers) = (code.registers.clone(), Vec::new());
    let mut words = words.iter().copied();
    let mut next = || words.next().expect("an argument for each parameter");
    for param in &code.params {
        match *param {
            Param::Scalar(var) => registers[var.id] = next(),
            Param::Buffer { pointer, len, .. } => {
                let array =
                    Array { start: next() as *mut u8, len: next(), element: pointer.ty.scalar() };
                registers[pointer.id] = (buffers.len() as u64) << OFFSET_BITS;
                registers[len.id] = array.len;
                buffers.push(array);
            }
        }
    }
    for (number, array) in code.arrays.iter().enumerate() {
        registers[array.pointer] = ((buffers.len() + number) as u64) << OFFSET_BITS;
    }

    let mut rng = Rng::with_seed(seed);
    for first in (0..shape.blocks).step_by(RESIDENT_BLOCKS) {
        let blocks = first..shape.blocks.min(first + RESIDENT_BLOCKS);
        Machine::new(code, shape, blocks, &registers, &buffers).run(&mut rng)?;
    }
    Ok(())
}

/// What a pointer points into.
#[derive(Clone, Copy)]
struct Array {
    start: *mut u8,
    len: u64,
    element: ScalarType,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    AtBarrier(Site),
    AtShuffle(Site),
    Done,
}

struct Thread {
    next: usize,
    state: State,
    registers: Vec<u64>,
    /// The launch's buffers, then the arrays that the kernel declares.
    arrays: Vec<Array>,
}

struct Machine<'a> {
    code: &'a Code,
    block_size: usize,
    threads: Vec<Thread>,
    ready: Vec<usize>,
    /// How many threads are ready in each block, and in each warp.
    busy_in_block: Vec<usize>,
    busy_in_warp: Vec<usize>,
    /// What the declared arrays point into.
    _memory: Vec<Vec<u64>>,
}

impl<'a> Machine<'a> {
    fn new(
        code: &'a Code,
        shape: Shape,
        blocks: Range<usize>,
        registers: &[u64],
        buffers: &[Array],
    ) -> Self {
        let (mut threads, mut memory) = (Vec::<Thread>::new(), Vec::new());
        for (block, thread) in
            blocks.clone().flat_map(|it| (0..shape.threads).map(move |thread| (it, thread)))
        {
            let mut registers = registers.to_vec();
            for &(position, register) in &code.positions {
                registers[register] = match position {
                    Position::Thread => thread,
                    Position::Threads => shape.threads,
                    Position::Block => block,
                    Position::Blocks => shape.blocks,
                } as u64;
            }
            let mut arrays = buffers.to_vec();
            for declared in &code.arrays {
                arrays.push(match threads.last() {
                    Some(neighbour) if declared.space == Space::Block && thread > 0 => {
                        neighbour.arrays[arrays.len()]
                    }
                    _ => {
                        let words = memory.push_mut(vec![0_u64; declared.len]);
                        Array {
                            start: words.as_mut_ptr().cast(),
                            len: declared.len as u64,
                            element: declared.element,
                        }
                    }
                });
            }
            threads.push(Thread { next: 0, state: State::Ready, registers, arrays });
        }
        Self {
            code,
            block_size: shape.threads,
            ready: (0..threads.len()).collect(),
            busy_in_block: vec![shape.threads; blocks.len()],
            busy_in_warp: vec![WARP_SIZE; threads.len() / WARP_SIZE],
            threads,
            _memory: memory,
        }
    }

    fn run(mut self, rng: &mut Rng) -> Result<(), Fault> {
        while !self.ready.is_empty() {
            let pick = rng.usize(..self.ready.len());
            let id = self.ready[pick];
            self.threads[id].take_turn(&self.code.instructions, rng.u32(1..=LONGEST_TURN))?;
            if self.threads[id].state != State::Ready {
                self.ready.swap_remove(pick);
                self.pause(id);
            }
        }
        self.threads.iter().try_for_each(|thread| match thread.state {
            State::AtBarrier(site) | State::AtShuffle(site) => {
                Err(Fault::new(FaultKind::Deadlock, site, Vec::new()))
            }
            State::Ready | State::Done => Ok(()),
        })
    }

    /// Notes that a thread waits or is done. If it was the last one awaited, the others go on.
    fn pause(&mut self, id: usize) {
        let (warp, block) = (id / WARP_SIZE, id / self.block_size);
        self.busy_in_warp[warp] -= 1;
        self.busy_in_block[block] -= 1;
        let lanes = warp * WARP_SIZE..(warp + 1) * WARP_SIZE;
        if self.busy_in_warp[warp] == 0
            && self.all_wait(&lanes, |it| matches!(it, State::AtShuffle(_)))
        {
            self.shuffle(lanes.clone());
            self.resume(lanes);
        }
        let members = block * self.block_size..(block + 1) * self.block_size;
        if self.busy_in_block[block] == 0
            && self.all_wait(&members, |it| matches!(it, State::AtBarrier(_)))
        {
            self.resume(members);
        }
    }

    /// As on a GPU, nobody waits for a thread that is done.
    fn all_wait(&self, ids: &Range<usize>, waits: impl Fn(State) -> bool) -> bool {
        self.threads[ids.clone()].iter().all(|it| it.state == State::Done || waits(it.state))
    }

    fn resume(&mut self, ids: Range<usize>) {
        for id in ids {
            if self.threads[id].state != State::Done {
                self.threads[id].state = State::Ready;
                self.ready.push(id);
                self.busy_in_warp[id / WARP_SIZE] += 1;
                self.busy_in_block[id / self.block_size] += 1;
            }
        }
    }

    fn shuffle(&mut self, lanes: Range<usize>) {
        let lanes = &mut self.threads[lanes];
        let offers: [_; WARP_SIZE] = std::array::from_fn(|lane| {
            let Thread { next, registers, .. } = &lanes[lane];
            match self.code.instructions[next - 1] {
                Instruction::ShuffleXor { to, value, bits, .. } => {
                    Some((to, registers[value], registers[bits]))
                }
                _ => None,
            }
        });
        for (lane, offer) in offers.iter().enumerate() {
            if let Some((to, own, bits)) = *offer {
                let partner = offers[(lane ^ bits as usize) % WARP_SIZE];
                lanes[lane].registers[to] = partner.map_or(own, |(_, value, _)| value);
            }
        }
    }
}

impl Thread {
    /// Runs up to `steps` instructions.
    fn take_turn(&mut self, instructions: &[Instruction], steps: u32) -> Result<(), Fault> {
        for _ in 0..steps {
            let instruction = &instructions[self.next];
            self.next += 1;
            let registers = &mut self.registers;
            match *instruction {
                Instruction::Copy { to, from } => registers[to] = registers[from],
                Instruction::Compute { to, evaluate, operands: [a, b, c] } => {
                    registers[to] = evaluate(registers[a], registers[b], registers[c]);
                }
                Instruction::Jump(target) => self.next = target,
                Instruction::JumpUnless { condition, target } => {
                    if registers[condition] == 0 {
                        self.next = target;
                    }
                }
                Instruction::Check { holds, kind, ref values, site } => {
                    if registers[holds] == 0 {
                        return Err(Fault::new(
                            kind,
                            site,
                            values.iter().map(|it| registers[*it]).collect(),
                        ));
                    }
                }
                Instruction::Load { to, ref from } => self.registers[to] = self.load(from)?,
                Instruction::Store { ref to, from } => self.store(to, self.registers[from])?,
                Instruction::Atomic { to, ref at, addend } => {
                    self.registers[to] = self.load(at)?;
                    let Some(addend) = addend else { break };
                    self.store(at, self.registers[to].wrapping_add(self.registers[addend]))?;
                }
                Instruction::Barrier(site) => self.state = State::AtBarrier(site),
                Instruction::ShuffleXor { site, .. } => self.state = State::AtShuffle(site),
                Instruction::Exit => self.state = State::Done,
            }
            if !matches!(self.state, State::Ready) {
                break;
            }
        }
        Ok(())
    }

    /// The element at `address`, if that lies in its array.
    fn locate(&self, address: &Address) -> Result<(*mut u8, ScalarType), Fault> {
        let pointer = self.registers[address.pointer];
        let array = self.arrays[(pointer >> OFFSET_BITS) as usize];
        let first = pointer % (1 << OFFSET_BITS) + address.offset;
        let index = first.saturating_add(self.registers[address.index]);
        if index >= array.len {
            return Err(Fault::new(FaultKind::Index, address.site, vec![index, array.len]));
        }
        Ok((array.start.wrapping_add(index as usize * array.element.size()), array.element))
    }

    fn load(&self, address: &Address) -> Result<u64, Fault> {
        // SAFETY: the element lies in a buffer that the launch lent, or in the machine's memory.
        self.locate(address).map(|(pointer, ty)| unsafe { read_word(pointer, ty) })
    }

    fn store(&self, address: &Address, word: u64) -> Result<(), Fault> {
        // SAFETY: as above; and rustc lets a kernel write only to what was lent uniquely.
        self.locate(address).map(|(pointer, ty)| unsafe { write_word(pointer, ty, word) })
    }
}
