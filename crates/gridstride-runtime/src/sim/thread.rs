//! One simulated thread.

use std::rc::Rc;

use gridstride_lang::fault::{Fault, FaultKind, Site, ThreadId};

use super::clock::Clock;
use super::code::{Address, Instruction};
use super::memory::{self, Array, Storage};
use super::races::{Access, Shadow};
use super::waiting::{Progress, Waiting};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    /// It has run a barrier or a warp's operation, and waits for the others.
    Paused,
    Done,
}

/// What all threads of a launch change.
#[derive(Default)]
pub struct World {
    pub shadows: Vec<Shadow>,
    pub progress: Progress,
}

pub struct Thread {
    /// The instruction that it runs next.
    pub next: usize,
    pub state: State,
    pub registers: Vec<u64>,
    /// The launch's buffers, then the arrays that the kernel declares.
    pub arrays: Rc<[Array]>,
    /// Where its own arrays lie.
    pub local: Storage,
    pub clock: Clock,
    pub waiting: Waiting,
}

impl Thread {
    pub fn id(&self) -> ThreadId {
        self.clock.now.thread
    }

    pub fn fault(&self, kind: FaultKind, site: Site, values: impl Into<Vec<u64>>) -> Fault {
        Fault::new(kind, site, values.into()).by([self.id()])
    }

    /// Runs until it has to wait, or for `events` accesses to memory and steps of loops.
    pub fn take_turn(
        &mut self,
        instructions: &[Instruction],
        world: &mut World,
        mut events: u32,
    ) -> Result<(), Fault> {
        while self.state == State::Ready {
            let instruction = &instructions[self.next];
            if let Instruction::Load { .. }
            | Instruction::Store { completes: false, .. }
            | Instruction::Repeat { .. } = instruction
            {
                let Some(left) = events.checked_sub(1) else { break };
                events = left;
            }
            self.next += 1;
            let registers = &mut self.registers;
            match *instruction {
                Instruction::Copy { to, from } => registers[to] = registers[from],
                Instruction::Compute { to, evaluate, operands: [a, b, c] } => {
                    registers[to] = evaluate(registers[a], registers[b], registers[c]);
                }
                Instruction::Advance { to, pointer, count, size } => {
                    registers[to] = memory::advance(registers[pointer], registers[count], size);
                }
                Instruction::Misalignment { to, pointer } => {
                    let (array, distance) = memory::resolve(registers[pointer], 0, 0);
                    registers[to] =
                        (self.arrays[array].start as i128 + distance).rem_euclid(16) as u64;
                }
                Instruction::Load { to, ref from, order } => {
                    let access = Access { writes: false, order, completes: false };
                    let address = self.access(from, access, world)?;
                    // SAFETY: it lies in a buffer that the launch lent, or in the machine's memory.
                    self.registers[to] = unsafe { from.ty.read(address as *const u8) };
                    if order.is_some() {
                        self.waiting.catch_up(world.progress);
                        self.waiting.read_cell(address, from.site);
                    }
                }
                Instruction::Store { ref to, from, order, completes } => {
                    let (word, access) =
                        (registers[from], Access { writes: true, order, completes });
                    let is_shared = self.locate(to).0.shadow.is_some();
                    let scalar = self.access(to, access, world)? as *mut u8;
                    // SAFETY: as above; and rustc lets a kernel write only what was lent uniquely.
                    unsafe {
                        world.progress += u64::from(is_shared && to.ty.read(scalar) != word);
                        to.ty.write(scalar, word);
                    }
                }
                Instruction::Fence(order) => self.clock.fence(order),
                Instruction::Check { holds, kind, ref values, site } => {
                    if registers[holds] == 0 {
                        return Err(self.fault(kind, site, self.words(values)));
                    }
                }
                Instruction::CheckAligned { ref at, bytes } => {
                    let (array, distance) = self.locate(at);
                    if (array.start as i128 + distance) % bytes as i128 != 0 {
                        return Err(self.fault(
                            FaultKind::Misaligned,
                            at.site,
                            [array.element_at(distance)],
                        ));
                    }
                }
                Instruction::Print { printer, ref values } => {
                    println!("{}", printer(&self.words(values)))
                }
                Instruction::Jump(target) => self.next = target,
                Instruction::JumpUnless { condition, target } => {
                    if registers[condition] == 0 {
                        self.next = target;
                    }
                }
                Instruction::Repeat { top, may_wait } => {
                    self.next = top;
                    self.waiting.catch_up(world.progress);
                    if may_wait && self.waiting.lap() {
                        break;
                    }
                }
                Instruction::Barrier(_) | Instruction::GridBarrier(_) | Instruction::Warp(_) => {
                    self.waiting.meet();
                    self.state = State::Paused;
                }
                Instruction::Exit => {
                    world.progress += 1;
                    self.state = State::Done;
                }
            }
        }
        Ok(())
    }

    fn words(&self, registers: &[usize]) -> Vec<u64> {
        registers.iter().map(|register| self.registers[*register]).collect()
    }

    /// The array that `address` belongs to, and its distance from the start.
    fn locate(&self, address: &Address) -> (&Array, i128) {
        let index = self.registers[address.index].wrapping_add(address.offset);
        let (array, distance) =
            memory::resolve(self.registers[address.pointer], index, address.ty.size());
        (&self.arrays[array], distance)
    }

    /// Where the scalar is, if it lies in its array and this access is not at fault.
    fn access(
        &mut self,
        address: &Address,
        access: Access,
        world: &mut World,
    ) -> Result<usize, Fault> {
        let ((array, distance), site) = (self.locate(address), address.site);
        let element = || array.element_at(distance);
        if distance < 0 || distance + address.ty.size() as i128 > array.bytes() as i128 {
            return Err(self.fault(FaultKind::Index, site, [element(), array.len as u64]));
        }
        let place = array.start + distance as usize;
        if array.watch.as_ref().is_some_and(|watch| !watch.access(place, access.writes)) {
            return Err(self.fault(FaultKind::Unwritten, site, [element()]));
        }
        if array.is_local {
            return Ok(self.local.address() + place);
        }
        if let Some(shadow) = array.shadow
            && let Err((race, other)) =
                world.shadows[shadow].access(distance as usize, access, &mut self.clock, site)
        {
            let element = self.locate(address).0.element_at(distance);
            return Err(self.fault(race, site, [element]).by([self.id(), other]));
        }
        Ok(place)
    }
}
