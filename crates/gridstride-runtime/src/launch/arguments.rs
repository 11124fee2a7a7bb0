//! Checks a launch's arguments and flattens them into words.

use gridstride_lang::ir::Access;
use gridstride_lang::param::{Binding, Param};

use super::Signature;
use crate::{Error, Result, Stream};

/// The arguments of one launch, in the order of its program's parameters.
pub struct Arguments<'a> {
    pub stream: &'a Stream,
    pub signature: &'static Signature,
    /// One for a scalar; an address and a length for a buffer.
    pub words: Vec<u64>,
    /// Each other stream that a buffer was made on, and whether the kernel writes such a buffer.
    pub foreign: Vec<(Stream, bool)>,
    /// The number of indices, in a launch whose threads can own elements.
    len: Option<usize>,
}

impl<'a> Arguments<'a> {
    pub fn new(stream: &'a Stream, signature: &'static Signature, len: Option<usize>) -> Self {
        Self { stream, signature, words: Vec::with_capacity(16), foreign: Vec::new(), len }
    }

    /// Appends the argument for a parameter of type `P`, and returns its native form.
    pub fn bind<P: Param>(&mut self, arg: &P::Arg) -> Result<P::Raw> {
        let mut outcome = Ok(());
        let raw = P::bind(arg, &mut |binding| {
            if outcome.is_ok() {
                outcome = self.push(binding);
            }
        });
        outcome.map(|()| raw)
    }

    pub fn push(&mut self, binding: Binding<'_>) -> Result<()> {
        let (region, access) = match binding {
            Binding::Scalar(word) => {
                self.words.push(word);
                return Ok(());
            }
            Binding::Buffer(region, access) => (region, access),
        };
        let Some(home) = region.owner.downcast_ref::<Stream>() else {
            return Err(self.invalid("an argument is not one of gridstride's buffers"));
        };
        let (here, there) = (self.stream.device(), home.device());
        if here != there {
            return Err(self.invalid(format!("cannot launch on {here} with a buffer on {there}")));
        }
        match (access, self.len) {
            (Access::Own, None) => return Err(self.invalid("only an indexed kernel owns elements")),
            (Access::Own, Some(len)) if len != region.len => {
                let found = region.len;
                return Err(self.invalid(format!(
                    "cannot launch over {len} indices with an output of {found} elements"
                )));
            }
            _ => {}
        }
        let writes = access != Access::Read;
        match self.foreign.iter_mut().find(|(known, _)| known.is(home)) {
            Some((_, is_written)) => *is_written |= writes,
            None if home.is(self.stream) => {}
            None => self.foreign.push((home.clone(), writes)),
        }
        self.words.extend([region.address, region.len as u64]);
        Ok(())
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        self.signature.invalid(problem)
    }
}
