//! Values that threads can hand to each other.

/// A fixed number of scalars, each of which travels in one 64-bit word.
pub trait Words: Copy + Send + Sync + 'static {
    /// How many scalars the value holds.
    const COUNT: usize;
}

impl Words for () {
    const COUNT: usize = 0;
}

impl<A: Words, B: Words> Words for (A, B) {
    const COUNT: usize = A::COUNT + B::COUNT;
}
