//! The labels that a batch should spell, and their checks.

use super::scores::{Batch, Held, Integers};
use crate::array::{Result, Shape, ensure, fail};
use gridstride_kernels::ctc::MAX_LEN;

/// The labels of each item.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    labels: Integers<'a>,
    lengths: Option<Integers<'a>>,
}

/// Targets that have been checked, as far as they are on the host.
pub(super) struct Labels {
    pub labels: Held,
    pub lengths: Held,
    /// Where each item's labels start. If it is empty, each has `longest` places.
    pub starts: Vec<i64>,
    /// No item has more labels.
    pub longest: usize,
}

impl<'a> Targets<'a> {
    /// With two axes, each item has a row. With one, the items' labels follow each other. Without
    /// [`lengths`](Self::lengths), a row has no padding, and one axis is one item.
    pub fn new(labels: impl Into<Integers<'a>>) -> Self {
        Self { labels: labels.into(), lengths: None }
    }

    /// The number of each item's labels.
    #[must_use]
    pub fn lengths(self, lengths: impl Into<Integers<'a>>) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }

    /// If the operation `waits` anyway, all comes to the host. A `wildcard` need not be a class.
    pub(super) fn checked(
        &self,
        batch: &Batch,
        waits: bool,
        wildcard: Option<usize>,
    ) -> Result<Labels> {
        let (name, items, shape) = (batch.name, batch.rows().items, self.labels.shape());
        let (room, are_rows) = match (&shape[..], self.lengths) {
            (&[rows, width], _) if rows == items => (width, true),
            (&[len], _) if items == 1 => (len, true),
            (&[len], Some(_)) => (len, false),
            (&[_], None) => fail!(Value, "{name}: concatenated targets need their lengths"),
            _ => fail!(
                Shape,
                "{name}: the targets have shape {}, but need one axis, or a row for each of {items} items",
                Shape(&shape)
            ),
        };
        let keep = (!waits).then(|| batch.array.device());
        let labels = self.labels.hold(name, "targets", keep)?;
        let lengths = match self.lengths {
            Some(lengths) => {
                let most = (room, "the number of labels that the targets have room for");
                lengths.lengths((name, "target length"), items, most, keep.filter(|_| are_rows))?
            }
            None => Held::Host(vec![room as i64; items]),
        };
        let (mut starts, mut longest) = (Vec::new(), room);
        if let Held::Host(lengths) = &lengths {
            longest = lengths.iter().max().map_or(0, |it| *it as usize);
            let mut end = 0;
            for (item, &len) in lengths.iter().enumerate() {
                let start = if are_rows { item * room } else { end };
                end = start + len as usize;
                ensure!(
                    are_rows || end <= room,
                    Value,
                    "{name}: item {item}: the target lengths add up to {end}, but there are {room} labels"
                );
                if let Held::Host(labels) = &labels {
                    check_labels(batch, item, &labels[start..end], wildcard)?;
                }
                starts.push(start as i64);
            }
            ensure!(
                are_rows || end == room,
                Value,
                "{name}: the target lengths add up to {end}, but there are {room} labels"
            );
        }
        ensure!(
            longest <= MAX_LEN,
            Value,
            "{name}: a target has at most 2^30 labels, not {longest}"
        );
        Ok(Labels { labels, lengths, starts, longest })
    }
}

fn check_labels(batch: &Batch, item: usize, labels: &[i64], wildcard: Option<usize>) -> Result<()> {
    let (Batch { name, blank, .. }, classes) = (batch, batch.rows().classes);
    for (place, &label) in labels.iter().enumerate() {
        ensure!(
            label as usize != *blank,
            Value,
            "{name}: item {item}: label {place} is {label}, which is the blank"
        );
        ensure!(
            (label as usize) < classes || Some(label as usize) == wildcard,
            Value,
            "{name}: item {item}: label {place} is {label}, but the classes are 0 to {}",
            classes - 1
        );
    }
    Ok(())
}
