//! One simulated thread.

use gridstride_lang::ScalarType;
use gridstride_lang::fault::{AccessKind, Fault, FaultKind, Site};

use super::code::{Address, Instruction, OFFSET_BITS};
use super::races::{Observer, Shadow};
use crate::cpu::{read_word, write_word};

/// What a pointer points into.
#[derive(Clone, Copy)]
pub struct Array {
    pub start: *mut u8,
    pub len: u64,
    pub element: ScalarType,
    /// Its place among the shadows, if several threads can write it.
    pub shadow: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    /// Ready, but it has just looked at an atomic, which is how a thread waits for another.
    Polling(Site),
    AtBarrier(Site),
    AtShuffle(Site),
    Done,
}

pub struct Thread {
    /// The instruction that it runs next.
    pub next: usize,
    pub state: State,
    pub registers: Vec<u64>,
    /// The launch's buffers, then the arrays that the kernel declares.
    pub arrays: Vec<Array>,
    pub observer: Observer,
}

/// An element that a thread may access.
struct Element {
    pointer: *mut u8,
    index: u64,
    array: Array,
}

impl Element {
    fn read(&self) -> u64 {
        // SAFETY: it lies in a buffer that the launch lent, or in the machine's memory.
        unsafe { read_word(self.pointer, self.array.element) }
    }

    fn write(&self, word: u64) {
        // SAFETY: as above; and rustc lets a kernel write only to what was lent uniquely.
        unsafe { write_word(self.pointer, self.array.element, word) }
    }
}

impl Thread {
    /// Runs up to `steps` instructions. Returns whether it changed an atomic.
    pub fn take_turn(
        &mut self,
        instructions: &[Instruction],
        shadows: &mut [Shadow],
        steps: u32,
    ) -> Result<bool, Fault> {
        self.state = State::Ready;
        let mut has_signalled = false;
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
                        let values = values.iter().map(|it| registers[*it]).collect();
                        return Err(Fault::new(kind, site, values).by([self.observer.id()]));
                    }
                }
                Instruction::Load { to, ref from } => {
                    self.registers[to] = self.access(from, AccessKind::Read, shadows)?.read();
                }
                Instruction::Store { ref to, from } => {
                    self.access(to, AccessKind::Write, shadows)?.write(self.registers[from]);
                }
                Instruction::Atomic { to, ref at, acquires, addend } => {
                    let kind = addend.map_or(AccessKind::AtomicRead, |_| AccessKind::AtomicWrite);
                    let element = self.access(at, kind, shadows)?;
                    let shadow = &mut shadows[element.array.shadow.expect("an atomic is shared")];
                    self.registers[to] = element.read();
                    if acquires {
                        shadow.acquire(element.index, &mut self.observer);
                    }
                    if let Some(addend) = addend {
                        element.write(self.registers[to].wrapping_add(self.registers[addend]));
                        shadow.release(element.index, &mut self.observer);
                        has_signalled = true;
                    } else {
                        self.state = State::Polling(at.site);
                    }
                }
                Instruction::Barrier(site) => self.state = State::AtBarrier(site),
                Instruction::ShuffleXor { site, .. } => self.state = State::AtShuffle(site),
                Instruction::Exit => self.state = State::Done,
            }
            if !matches!(self.state, State::Ready) {
                break;
            }
        }
        Ok(has_signalled)
    }

    /// The element at `address`, if it lies in its array and this access races with no other.
    fn access(
        &self,
        address: &Address,
        kind: AccessKind,
        shadows: &mut [Shadow],
    ) -> Result<Element, Fault> {
        let pointer = self.registers[address.pointer];
        let array = self.arrays[(pointer >> OFFSET_BITS) as usize];
        let first = pointer % (1 << OFFSET_BITS) + address.offset;
        let index = first.saturating_add(self.registers[address.index]);
        if index >= array.len {
            let fault = Fault::new(FaultKind::Index, address.site, vec![index, array.len]);
            return Err(fault.by([self.observer.id()]));
        }
        if let Some(shadow) = array.shadow {
            shadows[shadow].access(index, kind, &self.observer, address.site)?;
        }
        let pointer = array.start.wrapping_add(index as usize * array.element.size());
        Ok(Element { pointer, index, array })
    }
}
