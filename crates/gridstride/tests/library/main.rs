//! The library's tests. They are one executable, so that it can be carried to a machine with a GPU.

#[macro_use]
mod support;

mod checker;
mod faults;
mod lanes;
mod language;
mod launches;
mod market;
mod processes;
mod random;
mod runtime;
mod scalars;
mod solver;
mod sparse;
