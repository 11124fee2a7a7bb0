//! The exchange of the elements that a rank's border needs, and the products that use it.

use std::sync::Arc;

use gridstride_sparse::krylov::passes::{Gather, Peers};
use gridstride_sparse::{Blend, Multiply, Real, vectors};

use super::link::{Blocks, Link};
use super::totals::Totals;
use super::{Message, Pattern};
use crate::array::{self, Array};
use crate::{Buffer, Device, Error, HasDType, Offsets, Result, Storage};

/// Which elements go where. [`Pieces`](super::pieces::Pieces) explains the names.
pub struct Halo {
    link: Link,
    pub totals: Totals,
    sends: Vec<Message>,
    receives: Vec<Message>,
    /// The elements that are sent, rank after rank.
    sent: Buffer<u32>,
    /// The own part of the rim.
    pub rim: Buffer<u32>,
    ghosts: usize,
    /// A segment starts at each row of the border.
    pub rows: Offsets,
}

/// The blocks' errors are the device's, since their shapes have been checked.
fn of_device(error: array::Error) -> Error {
    match error {
        array::Error::Device(error) => error,
        other => Error::InvalidArgument(other.to_string()),
    }
}

impl Halo {
    /// Tells each rank which of its elements are `ghosts` here. The first `border` elements of the
    /// `rim` are its rows. `starts` has each rank's first row, and then the end.
    pub fn new(
        link: Link,
        starts: &[usize],
        (rim, border): (&[usize], usize),
        ghosts: &[usize],
    ) -> array::Result<Self> {
        let (group, stream) = (&link.group, &link.stream);
        let before = |row: &usize| ghosts.partition_point(|it| it < row);
        let wanted = Vec::from_iter(starts.windows(2).map(|it| before(&it[1]) - before(&it[0])));
        let indices = Vec::from_iter(ghosts.iter().map(|it| *it as u64));
        let indices = group.agree(Array::from_slice(&Device::cpu(), &[ghosts.len()], &indices))?;
        let (asked, lengths) = group.all_to_all(&indices, &wanted)?;

        let (first, end) = (starts[group.rank()], starts[group.rank() + 1]);
        let upload = |places: &mut dyn Iterator<Item = usize>| {
            Buffer::from_slice(stream, &Vec::from_iter(places.map(|it| it as u32)))
        };
        let make = || {
            array::Result::<_>::Ok(Self {
                totals: Totals::new(group.clone()),
                sends: Message::packed(lengths),
                receives: Message::packed(wanted),
                sent: upload(
                    &mut asked.to_vec::<u64>()?.into_iter().map(|it| it as usize - first),
                )?,
                rim: upload(&mut rim.iter().copied())?,
                ghosts: ghosts.len(),
                rows: Offsets::new(stream, &[&rim[..border], &[end - first]].concat())?,
                link: link.clone(),
            })
        };
        group.agree(make())
    }

    /// How many elements this rank gets for each product.
    pub fn ghosts(&self) -> usize {
        self.ghosts
    }

    /// The rim of the vector that `x` gathers from. `meanwhile` runs while the ghosts travel.
    pub fn exchange<W: Real + HasDType>(
        &self,
        x: Gather<'_, W>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Buffer<W>> {
        self.send(self.pack(x)?, x, meanwhile)
    }

    /// All memory of an exchange: the blocks, and the rim.
    fn pack<W: Real + HasDType>(&self, x: Gather<'_, W>) -> Result<(Blocks, Buffer<W>)> {
        let block = |len: usize| self.link.block(&[len], W::DTYPE).map_err(of_device);
        let (sent, received) = (block(self.sent.len())?, block(self.ghosts)?);
        let rim = Buffer::zeros(&self.link.stream, self.rim.len() + self.ghosts)?;
        x(&self.sent, &rim, &mut sent.array().write::<W>().map_err(of_device)?)?;
        Ok(((Some(sent), received), rim))
    }

    fn send<W: Real + HasDType>(
        &self,
        (blocks, mut rim): (Blocks, Buffer<W>),
        x: Gather<'_, W>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Buffer<W>> {
        let pattern = Pattern::Exchange { sends: &self.sends, receives: &self.receives };
        // SAFETY: each rank sends what it has been asked for, and the blocks are that long.
        let pending = unsafe { self.link.start(pattern, blocks)? };
        let outcome = meanwhile();
        let (_, received) = pending.wait()?;
        outcome?;
        let ghosts = received.array().read::<W>().map_err(of_device)?;
        x(&self.rim, &ghosts.slice().map_err(of_device)?, &mut rim).map(|()| rim)
    }

    /// The same for a vector of `W`.
    pub fn rim_of<W: Real + HasDType>(
        &self,
        x: &dyn Storage<W>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Buffer<W>> {
        let stream = &self.link.stream;
        self.exchange(
            &|places, rest, out| vectors::gather(stream, (x, places), rest, out),
            meanwhile,
        )
    }

    /// The same during a set-up, where a failure on one rank is that of all.
    pub fn agreed_rim_of(&self, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        let Link { group, stream, .. } = &self.link;
        let x: Gather<'_, f64> =
            &|places, rest, out| vectors::gather(stream, (x, places), rest, out);
        group.agree(self.send(group.agree(self.pack(x))?, x, &mut || Ok(())))
    }

    /// The elements of `x` in the border's rows.
    pub fn at_border(&self, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        let mut picked = Buffer::zeros(&self.link.stream, self.rows.segments())?;
        vectors::gather(&self.link.stream, (x, &self.rim), x, &mut picked).map(|()| picked)
    }

    /// Overwrites those elements.
    pub fn set_border(&self, values: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        vectors::scatter(&self.link.stream, (1.0, values), &self.rows, (false, y))
    }
}

/// The border's rows, laid out for products with vectors of `W`.
pub struct Border<W> {
    pub halo: Arc<Halo>,
    pub rows: Box<dyn Multiply<W>>,
}

impl<W: Real + HasDType> Border<W> {
    fn times(&self, rim: &Buffer<W>) -> Result<Buffer<W>> {
        let mut products = Buffer::zeros(&self.halo.link.stream, self.halo.rows.segments())?;
        self.rows.multiply(Blend::PLAIN, rim, &mut products).map(|()| products)
    }

    /// The product of all rows, of which the others are `inner`.
    pub fn multiply(
        &self,
        inner: &dyn Multiply<W>,
        blend: Blend<'_, W>,
        x: &dyn Storage<W>,
        y: &mut Buffer<W>,
    ) -> Result<()> {
        let (halo, stream) = (&self.halo, &self.halo.link.stream);
        let products = self.times(&halo.rim_of(x, &mut || inner.multiply(blend, x, y))?)?;
        vectors::scatter(stream, (blend.of_product, &products), &halo.rows, (true, y))
    }
}

/// The inner rows and the border, as one matrix.
pub struct Joined<W>(pub Box<dyn Multiply<W>>, pub Border<W>);

impl<W: Real + HasDType> Multiply<W> for Joined<W> {
    fn multiply(&self, blend: Blend<'_, W>, x: &dyn Storage<W>, y: &mut Buffer<W>) -> Result<()> {
        self.1.multiply(&*self.0, blend, x, y)
    }
}

impl<W: Real + HasDType> Peers<W> for Border<W> {
    fn border(&self) -> &Offsets {
        &self.halo.rows
    }

    fn multiply_border(
        &self,
        x: Gather<'_, W>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Buffer<W>> {
        self.times(&self.halo.exchange(x, meanwhile)?)
    }

    fn add_up(&self, values: &mut [f64]) -> Result<()> {
        self.halo.totals.add_up(values)
    }

    fn greatest(&self, value: f64) -> Result<f64> {
        self.halo.totals.greatest(value)
    }
}
