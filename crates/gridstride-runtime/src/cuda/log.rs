//! How `println!` gets from a GPU thread to the host.
//!
//! Every `println!` of every kernel has a number. A thread appends that and its values to its
//! stream's log, and the next wait formats them.

use std::sync::Mutex;

use gridstride_lang::ir::Printer;

use crate::lock;

/// How many words a log holds between waits.
pub const CAPACITY: usize = 1 << 20;
/// Before them stand the capacity, and the number of words that threads have asked for.
pub const HEADER: usize = 2;

/// For each number, what formats the line and how many values it has.
static LINES: Mutex<Vec<(Printer, usize)>> = Mutex::new(Vec::new());

/// Numbers a kernel's lines. Returns what the kernel adds to its own numbers, which start at 0.
pub fn register(lines: Vec<(Printer, usize)>) -> u64 {
    let mut all = lock(&LINES);
    let tag = all.len() as u64;
    all.extend(lines);
    tag
}

/// Prints the whole lines among `words`, which are the first of `wanted`.
pub fn print(mut words: &[u64], wanted: usize) {
    let lines = lock(&LINES).clone();
    while let Some((&number, rest)) = words.split_first()
        && let (printer, count) = lines[number as usize]
        && let Some((values, rest)) = rest.split_at_checked(count)
    {
        println!("{}", printer(values));
        words = rest;
    }
    if wanted > CAPACITY {
        eprintln!("gridstride: dropped the lines after {CAPACITY} printed values: wait more often");
    }
}
