//! Errors in a kernel's input that only the kernel can see.

use crate::buffer::Allocation;
use crate::{Buffer, Error, Lender, Result, Stream};

/// A kind of error that a kernel reports by writing a word other than zero. Unlike a fault, it carries
/// a value, ends no thread, and is noticed without a wait. The function turns the word into the error.
pub struct Complaint(pub fn(u64) -> Error);

impl Complaint {
    /// Gives `launch` the word. On `cpu` and `sim` this call returns the error. On a GPU the stream's
    /// next wait does, or the first such call after the kernel has run.
    pub fn listen(
        &'static self,
        stream: &Stream,
        launch: impl FnOnce(&mut Buffer<u64>) -> Result<()>,
    ) -> Result<()> {
        if let Some(cuda) = stream.as_cuda() {
            let lender = Lender { keeper: Box::new(()), shares_stream: true };
            let word = Allocation::foreign(stream, cuda.mailbox(self)?, size_of::<u64>(), lender);
            return launch(&mut Buffer::over(word, 1));
        }
        let mut word = Buffer::zeros(stream, 1)?;
        launch(&mut word)?;
        self.check(word.to_vec()?[0])
    }

    pub(crate) fn check(&self, word: u64) -> Result<()> {
        if word == 0 { Ok(()) } else { Err(self.0(word)) }
    }
}
