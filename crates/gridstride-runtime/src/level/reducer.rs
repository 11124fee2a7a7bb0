//! Ways to combine values.

use gridstride_lang::Num;
use gridstride_macros::device;

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Sum {}
    impl Sealed for super::Min {}
    impl Sealed for super::Max {}
    impl Sealed for () {}
    impl<A: Sealed, B: Sealed> Sealed for (A, B) {}
}

/// An operation that combines values of type `V` in any order: [`Sum`], [`Min`] or [`Max`].
///
/// The grouping is the same in every run on one kind of device.
#[device]
#[diagnostic::on_unimplemented(message = "`{Self}` cannot reduce values of type `{V}`")]
pub trait Reducer<V>: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The result for no values.
    fn identity(self) -> V;
    /// The result for two.
    fn combine(self, a: V, b: V) -> V;
}

/// Adds. Integers wrap.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Sum;

/// Takes the least value, or a NaN if there is one.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// Takes the greatest value, or a NaN if there is one.
#[device]
#[derive(Clone, Copy, Debug)]
pub struct Max;

// `Compute = T` leaves out the half types, whose sums would stall.
#[device]
impl<T: Num<Compute = T>> Reducer<T> for Sum {
    fn identity(self) -> T {
        T::ZERO
    }

    fn combine(self, a: T, b: T) -> T {
        a + b
    }
}

#[device]
impl<T: Num<Compute = T>> Reducer<T> for Min {
    fn identity(self) -> T {
        T::HIGHEST
    }

    fn combine(self, a: T, b: T) -> T {
        if (a < b) | (a != a) { a } else { b }
    }
}

#[device]
impl<T: Num<Compute = T>> Reducer<T> for Max {
    fn identity(self) -> T {
        T::LOWEST
    }

    fn combine(self, a: T, b: T) -> T {
        if (a > b) | (a != a) { a } else { b }
    }
}

/// Reduces nothing, for a collective that only writes.
#[device]
impl Reducer<()> for () {
    fn identity(self) {}

    fn combine(self, _: (), _: ()) {}
}

/// Two reductions at once.
#[device]
impl<A, B, First: Reducer<A>, Second: Reducer<B>> Reducer<(A, B)> for (First, Second) {
    fn identity(self) -> (A, B) {
        (self.0.identity(), self.1.identity())
    }

    fn combine(self, a: (A, B), b: (A, B)) -> (A, B) {
        (self.0.combine(a.0, b.0), self.1.combine(a.1, b.1))
    }
}
