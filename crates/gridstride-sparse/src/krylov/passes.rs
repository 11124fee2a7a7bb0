//! Conjugate gradients on one rank's rows of a matrix, with one sum across the ranks for each
//! iteration.
//!
//! The textbook sums twice, since its turn needs the new residual. Here the turn is that of Polak
//! and Ribière, expanded in terms of the old residual and the product. Nothing is carried by a
//! recurrence, since each step's own sums go with the next product's (compare Chen and Carson, 2020).
//! So there are two passes, and no more vectors than the textbook has.

use std::sync::Arc;

use gridstride_lang::element::choose;
use gridstride_lang::param::{Output, Storage};
use gridstride_lang::{Float, Num, Scalar, ScalarType, SharedSlice};
use gridstride_macros::{device, kernel};
use gridstride_runtime::level::{DeviceTeam, Indices};
use gridstride_runtime::{Buffer, Offsets, Result, Stream, Sum, Work};

use super::{REPORT_LEN, read_report};
use crate::layout::{Matrix, Rows, Stored, multiply, with_buffers};
use crate::vectors;

/// [`vectors::gather`] for some vector: takes the places, the rest and the output.
pub type Gather<'a, W> =
    &'a dyn Fn(&Buffer<u32>, &dyn Storage<W>, &mut dyn Output<W>) -> Result<()>;

/// The other ranks. All call the same methods in the same order.
pub trait Peers<W>: Send + Sync {
    /// A segment starts at each row that needs their elements. The local matrix leaves those empty.
    fn border(&self) -> &Offsets;

    /// Those rows times a vector. `meanwhile` runs while their elements travel.
    fn multiply_border(
        &self,
        x: Gather<'_, W>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Buffer<W>>;

    /// Replaces each value by the sum of all ranks'.
    fn add_up(&self, values: &mut [f64]) -> Result<()>;

    /// The greatest of all ranks' values.
    fn greatest(&self, value: f64) -> Result<f64>;
}

/// A rank's rows, and its parts of the vectors.
pub struct System<'a, T: Float> {
    /// The rows that need no other rank.
    pub a: &'a Matrix<T>,
    /// In `f64` the preconditioner. A narrow matrix is scaled instead, and has its diagonal here.
    pub diagonal: &'a Buffer<T::Wide>,
    /// The residual, the search direction, and the matrix times that.
    pub vectors: [&'a mut Buffer<T>; 3],
    /// The sum of the steps.
    pub x: &'a mut Buffer<T::Wide>,
}

/// Products over all ranks, where `z` is the preconditioned residual.
#[derive(Clone, Copy, Debug)]
pub struct Sums {
    /// `r · r`.
    pub rr: f64,
    rz: f64,
    rp: f64,
    /// `p · q`.
    pub pq: f64,
    /// `p · p`.
    pub pp: f64,
    qz: f64,
    /// `q` times its preconditioned self.
    qq: f64,
}

impl Sums {
    /// The length of the step along `p`, by an exact line search.
    pub fn alpha(&self) -> f64 {
        self.rp / self.pq
    }

    /// The weight of `p` in the next direction. In a narrow type only rounding makes it negative;
    /// in `f64`, so do weights of both signs.
    fn beta<T: Float>(&self) -> f64 {
        let alpha = self.alpha();
        let beta = alpha * (alpha * self.qq - self.qz) / self.rz;
        if is_scaled::<T>() { beta.max(0.0) } else { beta }
    }
}

/// What the passes need beside a [`System`].
pub struct Passes<W> {
    /// The other ranks.
    pub peers: Arc<dyn Peers<W>>,
    report: Buffer<f64>,
}

impl<W: Float> Passes<W> {
    /// On this stream.
    pub fn new(stream: &Stream, peers: Arc<dyn Peers<W>>) -> Result<Self> {
        Ok(Self { peers, report: Buffer::zeros(stream, REPORT_LEN)? })
    }

    /// Takes the step that the `last` sums give, if there are any, and multiplies the new direction.
    /// It waits.
    pub fn advance<T: Float<Wide = W>>(
        &mut self,
        System { a, diagonal, vectors: [r, p, q], x }: System<'_, T>,
        last: Option<Sums>,
    ) -> Result<Sums> {
        fn inner<T: Float, S: Stored<T>>(
            (a, stored): (&Matrix<T>, &S),
            known: KnownArg<'_, T>,
            (q, report): (&mut Buffer<T>, &mut Buffer<f64>),
        ) -> Result<()> {
            inner_rows::launch::<T, S::View<'_>>(
                &a.stream,
                a.work(),
                (stored.view(), known, q, report),
            )
        }
        let (stream, Self { peers, report }) = (&a.stream, self);
        let (alpha, beta) = last.map_or((0.0, 0.0), |it| (it.alpha(), it.beta::<T>()));
        let work = Work { lanes: r.len(), steps: r.len() };
        let lengths = (last.is_some(), alpha.cast(), beta.cast());
        step::launch::<T>(
            stream,
            work,
            (lengths, (diagonal, &*q), (&mut *r, &mut *p, x), &mut *report),
        )?;

        let known = || KnownArg { diagonal, r: &*r, p: &*p };
        let products = peers.multiply_border(
            &|places, rest, out| vectors::gather::<T, W>(stream, (&*p, places), rest, out),
            &mut || with_buffers!(a, stored => inner((a, stored), known(), (q, report))),
        )?;
        let rows = peers.border();
        let border = border_row::reduce::<T>(
            stream,
            products.len(),
            (Sum, Sum, Sum),
            (rows, &products, known(), q.segments(rows)),
        )?;

        let [rr, rz, rp, _, pq, pp, qz, qq] = read_report(report)?;
        let border = border.read()?;
        let border: [f64; 3] = [border.0.cast(), border.1.cast(), border.2.cast()];
        let mut all = [rr, rz, rp, pq + border[0], pp, qz + border[1], qq + border[2]];
        peers.add_up(&mut all)?;
        let [rr, rz, rp, pq, pp, qz, qq] = all;
        Ok(Sums { rr, rz, rp, pq, pp, qz, qq })
    }
}

/// What a product reads.
#[device]
#[derive(Clone, Copy)]
struct Known<'a, T: Float> {
    diagonal: &'a [T::Wide],
    r: &'a [T],
    p: &'a [T],
}

#[device]
fn is_scaled<T: Float>() -> bool {
    const { !matches!(T::TYPE, ScalarType::F64) }
}

/// The preconditioner's part, of a row with this element of [`System::diagonal`].
#[device]
fn weight<T: Float>(diagonal: T::Wide) -> T::Wide {
    if is_scaled::<T>() { T::Wide::ONE } else { diagonal }
}

/// Leaves four sums in one half of the report.
#[device]
fn note(team: &mut DeviceTeam, report: SharedSlice<f64>, half: usize, sums: [f64; 4]) {
    team.update(
        REPORT_LEN,
        report,
        Indices,
        move |old, k| if k / 4 == half { sums[k % 4] } else { old },
    );
}

/// Only measures the vectors, unless it `moves`.
#[kernel]
fn step<T: Float>(
    mut team: DeviceTeam,
    (moves, alpha, beta): (bool, T::Wide, T::Wide),
    inputs: (&[T::Wide], &[T]),
    (r, p, x): (SharedSlice<T>, SharedSlice<T>, SharedSlice<T::Wide>),
    report: SharedSlice<f64>,
) {
    let (rr, rz, rp) = team.update_reduce(
        r.len(),
        ((r, p), x),
        inputs,
        (Sum, Sum, Sum),
        move |((r, p), x): ((T, T), T::Wide), (diagonal, q): (T::Wide, T)| {
            // A choice between halves, after they are narrowed, would keep a CPU from vectorising.
            let r = T::narrow(choose(moves, q.wide().mul_add(-alpha, r.wide()), r.wide()));
            let z = weight::<T>(diagonal) * r.wide();
            let next = T::narrow(choose(moves, beta.mul_add(p.wide(), z), p.wide()));
            let sums = (r.wide() * r.wide(), r.wide() * z, r.wide() * next.wide());
            (((r, next), alpha.mul_add(p.wide(), x)), sums)
        },
    );
    note(&mut team, report, 0, [rr as f64, rz as f64, rp as f64, 0.0]);
}

#[kernel]
fn inner_rows<T: Float, A: Rows<T>>(
    mut team: DeviceTeam,
    a: A,
    known: Known<T>,
    q: SharedSlice<T>,
    report: SharedSlice<f64>,
) {
    let (diagonal, r, p) = (known.diagonal, known.r, known.p);
    assert!(
        diagonal.len() == p.len() && r.len() == p.len() && q.len() == p.len(),
        "the vectors differ"
    );
    // SAFETY: each vector has an element for each row, and a launch's outputs overlap no input.
    let ((pq, pp), (qz, qq)) = unsafe {
        multiply(&mut team, a, p, q, ((Sum, Sum), (Sum, Sum)), move |row, sum: T::Wide| {
            let (own, p) = (*diagonal.get_unchecked(row), p.get_unchecked(row).wide());
            let q = if is_scaled::<T>() { own.mul_add(p, sum) } else { sum };
            let weighted = weight::<T>(own) * q;
            (T::narrow(q), ((p * q, p * p), (weighted * r.get_unchecked(row).wide(), weighted * q)))
        })
    };
    note(&mut team, report, 1, [pq as f64, pp as f64, qz as f64, qq as f64]);
}

/// Stores the product of a row that was empty above, and returns the terms that were zero there.
#[kernel]
fn border_row<T: Float>(
    k: usize,
    rows: &[usize],
    products: &[T::Wide],
    known: Known<T>,
    q: &mut [T],
) -> (T::Wide, T::Wide, T::Wide) {
    let (row, product) = (rows[k], products[k]);
    let weighted = weight::<T>(known.diagonal[row]) * product;
    q[0] = T::narrow(product);
    (known.p[row].wide() * product, weighted * known.r[row].wide(), weighted * product)
}
