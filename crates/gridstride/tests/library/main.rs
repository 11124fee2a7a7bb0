//! The library's tests. They are one executable, so that it can be carried to a machine with a GPU.

#[macro_use]
mod support;

mod arrays;
mod atomics;
mod autograd;
mod checker;
mod ctc;
mod device_team;
mod dist;
mod elements;
mod examples;
mod faults;
mod graphs;
mod lanes;
mod language;
mod launches;
mod market;
mod maths;
mod operators;
mod primitives;
mod processes;
mod random;
mod random_ir;
mod reductions;
mod runtime;
mod scalars;
mod solver;
mod sparse;
mod stress;
mod teams;
mod tracing;
mod views;
