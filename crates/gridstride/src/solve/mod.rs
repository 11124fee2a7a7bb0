#![doc = include_str!("../../docs/solver.md")]

mod adjoint;
mod arrays;
mod diagnosis;
mod engine;
mod entries;
mod fused;
mod krylov;
mod least_squares;
mod multigrid;
mod operator;
mod options;
mod precondition;
mod report;
mod round;
mod solver;

pub use arrays::solve_batch;
pub use multigrid::{Multigrid, MultigridOptions};
pub use operator::{MatrixFree, Operator};
pub use options::{Method, Options, Params, Precision, Preconditioner};
pub use report::{Control, Info, Progress, Reason};
pub use solver::{Solver, cg};
