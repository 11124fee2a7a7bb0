//! The libraries of the host. Their work is cut into pieces that depend on the sizes alone, each for
//! one thread, so the bits do not depend on the number of threads.

mod factorise;
mod fft;
mod multiply;

pub use factorise::factorise;
pub use fft::transform;
pub use multiply::multiply;
