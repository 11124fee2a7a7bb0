//! Schedules the blocks that are resident together, and brings their threads to meet.

use std::ops::Range;

use fastrand::Rng;
use gridstride_lang::fault::{Fault, FaultKind, Site};
use gridstride_lang::ir::{Shuffle, WARP_SIZE};

use super::clock::Clock;
use super::code::{Exchange, Instruction, Meeting};
use super::thread::{State, Thread, World};

/// A turn has up to 2 to this power events. Short and long turns are equally likely.
const LONGEST_TURN_LOG2: u32 = 6;

pub struct Wave<'a> {
    instructions: &'a [Instruction],
    threads: Vec<Thread>,
    block_size: usize,
    ready: Vec<usize>,
    /// How many threads can run in each block.
    busy: Vec<usize>,
    /// For each warp, the mask of its lanes that can run.
    running: Vec<u32>,
}

/// The threads for the bits of `mask`, in the warp that starts with thread `first`.
fn lanes(first: usize, mask: u32) -> impl Iterator<Item = usize> + Clone {
    (0..WARP_SIZE).filter(move |lane| mask >> lane & 1 == 1).map(move |lane| first + lane)
}

impl<'a> Wave<'a> {
    pub fn new(instructions: &'a [Instruction], threads: Vec<Thread>, block_size: usize) -> Self {
        let count = threads.len();
        let (busy, running) = (vec![block_size; count / block_size], vec![!0; count / WARP_SIZE]);
        Self { instructions, threads, block_size, ready: (0..count).collect(), busy, running }
    }

    pub fn run(mut self, world: &mut World, rng: &mut Rng) -> Result<(), Fault> {
        while !self.ready.is_empty() {
            let (pick, longest) =
                (rng.usize(..self.ready.len()), 1 << rng.u32(..=LONGEST_TURN_LOG2));
            let id = self.ready[pick];
            self.threads[id].take_turn(self.instructions, world, rng.u32(1..=longest))?;
            let is_hopeless = |id: &usize| self.threads[*id].waiting.is_hopeless(world.progress);
            if self.threads[id].state != State::Ready {
                self.ready.swap_remove(pick);
                self.pause(id)?;
            } else if let Some(site) = self.threads[id].waiting.site()
                && is_hopeless(&id)
                && self.ready.iter().all(is_hopeless)
            {
                return Err(self.threads[id].fault(FaultKind::Deadlock, site, []));
            }
        }
        Ok(())
    }

    /// The instruction at which a thread waits for others.
    fn paused_at(&self, id: usize) -> Option<&'a Instruction> {
        let thread = &self.threads[id];
        (thread.state == State::Paused).then(|| &self.instructions[thread.next - 1])
    }

    /// The warp's operation at which a thread waits, and its mask there.
    fn meeting(&self, id: usize) -> Option<(&'a Meeting, u32)> {
        let Instruction::Warp(meeting) = self.paused_at(id)? else { return None };
        Some((meeting, self.threads[id].registers[meeting.mask] as u32))
    }

    fn blame(
        &self,
        kind: FaultKind,
        site: Site,
        values: impl Into<Vec<u64>>,
        ids: [usize; 2],
    ) -> Fault {
        Fault::new(kind, site, values.into()).by(ids.map(|id| self.threads[id].id()))
    }

    /// Notes that a thread waits or is done. If it was the last one awaited, the others go on.
    fn pause(&mut self, id: usize) -> Result<(), Fault> {
        let (warp, block) = (id / WARP_SIZE, id / self.block_size);
        self.running[warp] &= !(1 << (id % WARP_SIZE));
        self.busy[block] -= 1;

        if let Some((meeting, mask)) = self.meeting(id) {
            if mask >> (id % WARP_SIZE) & 1 == 0 {
                return Err(self.threads[id].fault(
                    FaultKind::WrongMask,
                    meeting.site,
                    [mask.into()],
                ));
            }
            self.try_to_meet(id)?;
        }
        let mut neighbours = lanes(warp * WARP_SIZE, !0);
        if self.threads[id].state == State::Done {
            neighbours.clone().try_for_each(|lane| self.try_to_meet(lane))?;
        }
        // A lane that is awaited may yet come from another meeting, but not if none can run.
        if self.running[warp] == 0
            && let Some((lane, (meeting, mask))) =
                neighbours.find_map(|it| Some((it, self.meeting(it)?)))
        {
            let absent = self.absent(lane, meeting, mask).expect("else they would have met");
            return Err(self.blame(
                FaultKind::WrongMask,
                meeting.site,
                [mask.into()],
                [lane, absent],
            ));
        }
        if self.busy[block] == 0 {
            let members = block * self.block_size..(block + 1) * self.block_size;
            self.try_barrier(members, |it| {
                if let Instruction::Barrier(site) = it { Some(*site) } else { None }
            })?;
        }
        if self.ready.is_empty() {
            let all = 0..self.threads.len();
            self.try_barrier(all, |it| {
                if let Instruction::GridBarrier(site) = it { Some(*site) } else { None }
            })?;
        }
        Ok(())
    }

    fn resume(&mut self, ids: impl Iterator<Item = usize>) {
        for id in ids {
            self.threads[id].state = State::Ready;
            self.ready.push(id);
            self.running[id / WARP_SIZE] |= 1 << (id % WARP_SIZE);
            self.busy[id / self.block_size] += 1;
        }
    }

    /// None of `group` can run. If one waits at a barrier that `site` knows, all must wait there.
    fn try_barrier(
        &mut self,
        group: Range<usize>,
        site: fn(&Instruction) -> Option<Site>,
    ) -> Result<(), Fault> {
        let waiting = group.clone().find_map(|id| Some((id, site(self.paused_at(id)?)?)));
        let Some((first, site)) = waiting else { return Ok(()) };
        if let Some(absent) =
            group.clone().find(|id| self.threads[*id].next != self.threads[first].next)
        {
            return Err(self.blame(FaultKind::MissedBarrier, site, [], [first, absent]));
        }
        Clock::pass_barrier(self.threads[group.clone()].iter_mut().map(|it| &mut it.clock));
        self.resume(group);
        Ok(())
    }

    /// The lanes of `mask` in the warp of thread `id` that have not left the kernel.
    fn members(&self, id: usize, mask: u32) -> impl Iterator<Item = usize> {
        lanes(id - id % WARP_SIZE, mask).filter(|lane| self.threads[*lane].state != State::Done)
    }

    /// One of the lanes that thread `id` still waits for.
    fn absent(&self, id: usize, meeting: &Meeting, mask: u32) -> Option<usize> {
        // Lanes may come to a barrier from different branches.
        let is_barrier = |it: &Meeting| matches!(it.exchange, Exchange::Barrier);
        let is_same = |other: &Meeting| {
            std::ptr::eq(other, meeting) || is_barrier(other) && is_barrier(meeting)
        };
        let has_come =
            |lane| self.meeting(lane).is_some_and(|(it, theirs)| is_same(it) && theirs == mask);
        self.members(id, mask).find(|lane| !has_come(*lane))
    }

    /// If thread `id` waits for lanes of its warp, and they have all come or left, they go on.
    fn try_to_meet(&mut self, id: usize) -> Result<(), Fault> {
        let Some((meeting, mask)) = self.meeting(id) else { return Ok(()) };
        if self.running[id / WARP_SIZE] & mask != 0 || self.absent(id, meeting, mask).is_some() {
            return Ok(());
        }
        self.exchange(meeting, id - id % WARP_SIZE, &Vec::from_iter(self.members(id, mask)))
    }

    fn exchange(
        &mut self,
        meeting: &Meeting,
        first: usize,
        members: &[usize],
    ) -> Result<(), Fault> {
        let word = |id: usize, register: usize| self.threads[id].registers[register];
        let mask_of = |holds: &dyn Fn(usize) -> bool| {
            members.iter().filter(|id| holds(**id)).map(|id| 1 << (id - first)).sum()
        };
        let result = |&id: &usize| match meeting.exchange {
            Exchange::Shuffle { mode, value, lane, width } => {
                let width = word(id, width);
                if !width.is_power_of_two() || width > WARP_SIZE as u64 {
                    return Err(self.threads[id].fault(
                        FaultKind::WrongWidth,
                        meeting.site,
                        [width],
                    ));
                }
                let source = source(mode, id - first, word(id, lane) as usize, width as usize);
                match members.binary_search(&(first + source)) {
                    Ok(_) => Ok(word(first + source, value)),
                    Err(_) => Err(self.blame(
                        FaultKind::AbsentLane,
                        meeting.site,
                        [source as u64],
                        [id, first + source],
                    )),
                }
            }
            Exchange::Ballot(holds) => Ok(mask_of(&|other| word(other, holds) != 0)),
            Exchange::Match(value) => Ok(mask_of(&|other| word(other, value) == word(id, value))),
            Exchange::Barrier => Ok(0),
        };
        let results = members.iter().map(result).collect::<Result<Vec<_>, _>>()?;
        if let Exchange::Barrier = meeting.exchange {
            let warp = self.threads.iter_mut().enumerate().skip(first).take(WARP_SIZE);
            Clock::pass_warp_barrier(
                warp.filter(|it| members.contains(&it.0)).map(|it| &mut it.1.clock),
            );
        } else {
            members
                .iter()
                .zip(results)
                .for_each(|(id, it)| self.threads[*id].registers[meeting.to] = it);
        }
        self.resume(members.iter().copied());
        Ok(())
    }
}

/// The lane that lane `own` reads.
fn source(mode: Shuffle, own: usize, operand: usize, width: usize) -> usize {
    let (operand, start) = (operand % WARP_SIZE, own - own % width);
    let other = match mode {
        Shuffle::Index => Some(start + operand % width),
        Shuffle::Up => own.checked_sub(operand).filter(|other| *other >= start),
        Shuffle::Down => Some(own + operand),
        Shuffle::Xor => Some(own ^ operand),
    };
    other.filter(|other| *other < start + width).unwrap_or(own)
}
