//! A model's output for a batch, and its checks.

use gridstride_kernels::ctc::{self as kernels, Frame, MAX_LEN, Rows};

use crate::array::storage::locked;
use crate::array::{Array, Result, Shape, ensure, fail};
use crate::{Buffer, DType, DeviceId};

/// The order of the axes of [`Scores`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Frames, items, classes.
    #[default]
    Tnc,
    /// Items, frames, classes.
    Ntc,
}

/// Lengths or labels: a slice of `usize`, or an array of integers on any device.
#[derive(Clone, Copy)]
pub struct Integers<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Slice(&'a [usize]),
    Array(&'a Array),
}

impl<'a> From<&'a Array> for Integers<'a> {
    fn from(array: &'a Array) -> Self {
        Self(Source::Array(array))
    }
}

impl<'a, T: AsRef<[usize]> + ?Sized> From<&'a T> for Integers<'a> {
    fn from(values: &'a T) -> Self {
        Self(Source::Slice(values.as_ref()))
    }
}

/// Integers, where they are.
pub(super) enum Held {
    Host(Vec<i64>),
    /// Contiguous `I64`s, which only a kernel can check without a wait.
    Device(Array),
}

impl Integers<'_> {
    pub(super) fn shape(self) -> Vec<usize> {
        match self.0 {
            Source::Slice(values) => vec![values.len()],
            Source::Array(array) => array.shape().to_vec(),
        }
    }

    /// They stay on their device if that is the one to `keep` them on, and is not the CPU.
    pub(super) fn hold(self, name: &str, what: &str, keep: Option<DeviceId>) -> Result<Held> {
        let array = match self.0 {
            Source::Slice(values) => {
                let signed = values.iter().map(|&it| i64::try_from(it).unwrap_or(i64::MAX));
                return Ok(Held::Host(signed.collect()));
            }
            Source::Array(array) if array.size() == 0 => return Ok(Held::Host(Vec::new())),
            Source::Array(array) => array,
        };
        let dtype = array.dtype();
        ensure!(dtype.is_integer(), DType, "{name}: the {what} are {dtype}, not integers");
        array.storage(name)?;
        Ok(match array.device() {
            device if keep == Some(device) && device != DeviceId::Cpu => {
                Held::Device(array.contiguous_as(DType::I64)?)
            }
            _ if dtype == DType::I32 => {
                Held::Host(array.to_vec::<i32>()?.into_iter().map(i64::from).collect())
            }
            _ => Held::Host(array.astype(DType::I64)?.to_vec()?),
        })
    }

    /// As [`hold`](Self::hold), for one length for each of `items`, each of which is at most `most`.
    pub(super) fn lengths(
        self,
        (name, what): (&str, &str),
        items: usize,
        (most, of): (usize, &str),
        keep: Option<DeviceId>,
    ) -> Result<Held> {
        let (shape, held) = (self.shape(), self.hold(name, &format!("{what}s"), keep)?);
        ensure!(
            shape.iter().product::<usize>() == items,
            Shape,
            "{name}: the {what}s have shape {}, but the batch has size {items}",
            Shape(&shape)
        );
        if let Held::Host(lengths) = &held
            && let Some(item) = lengths.iter().position(|&it| it as usize > most)
        {
            let length = lengths[item];
            fail!(Value, "{name}: item {item}: its {what} is {length}, not from 0 to {most}, {of}");
        }
        Ok(held)
    }
}

impl Held {
    /// Lengths or labels that were checked on the host.
    pub fn into_sizes(self) -> Vec<usize> {
        let Self::Host(values) = self else { unreachable!("they were held on the host") };
        values.into_iter().map(|it| it as usize).collect()
    }
}

/// A score for each frame, item and class, in any float dtype and with any strides.
///
/// An array with two axes, frames and classes, is a batch of one.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    pub(super) array: &'a Array,
    are_logits: bool,
    pub(super) layout: Layout,
    blank: usize,
    lengths: Option<Integers<'a>>,
}

impl<'a> Scores<'a> {
    /// Scores whose softmax is each frame's probabilities. Log-probabilities are such, too.
    pub fn logits(array: &'a Array) -> Self {
        Self { array, are_logits: true, layout: Layout::Tnc, blank: 0, lengths: None }
    }

    /// Logarithms of weights that are taken as they are, and need not add up to 1.
    pub fn log_weights(array: &'a Array) -> Self {
        Self { are_logits: false, ..Self::logits(array) }
    }

    /// The order of the axes. By default the frames come first.
    #[must_use]
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// The class of the blank, which is 0 by default.
    #[must_use]
    pub fn blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// The number of each item's frames. By default each has all.
    #[must_use]
    pub fn lengths(self, lengths: impl Into<Integers<'a>>) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }

    /// Checks them for the operation `name`. If it `waits` anyway, the lengths come to the host.
    pub(super) fn checked(&self, name: &'static str, waits: bool) -> Result<(Batch, Held)> {
        let (&Self { array, are_logits, blank, .. }, dtype) = (self, self.array.dtype());
        ensure!(dtype.is_float(), DType, "{name}: the scores are {dtype}, not floats");
        array.storage(name)?;
        let array = self.layout.frames_first(name, array)?;
        let &[frames, items, classes] = array.shape() else { unreachable!("it has three axes") };
        ensure!(
            frames.max(items).max(classes) <= MAX_LEN,
            Shape,
            "{name}: the scores have shape {}, but an axis has at most 2^30 indices",
            Shape(self.array.shape())
        );
        ensure!(
            blank < classes,
            Value,
            "{name}: the blank is {blank}, but there are {classes} classes"
        );
        let (keep, most) = ((!waits).then(|| array.device()), (frames, "the number of frames"));
        let lengths = match self.lengths {
            Some(lengths) => lengths.lengths((name, "input length"), items, most, keep)?,
            None => Held::Host(vec![frames as i64; items]),
        };
        let array = if has_rows(&array) { array } else { array.copy()? };
        Ok((Batch { name, array, are_logits, blank }, lengths))
    }
}

impl Layout {
    /// A view with the axes of frames, items and classes.
    pub(super) fn frames_first(self, name: &str, array: &Array) -> Result<Array> {
        match (array.ndim(), self) {
            (2, _) => array.expand_dims(&[1]),
            (3, Self::Tnc) => Ok(array.clone()),
            (3, Self::Ntc) => array.permute_dims(&[1, 0, 2]),
            _ => fail!(
                Shape,
                "{name}: the scores have shape {}, but need axes for frames, items and classes, or \
                 for frames and classes",
                Shape(array.shape())
            ),
        }
    }
}

/// Whether each frame's classes are neighbours.
pub(super) fn has_rows(array: &Array) -> bool {
    array.strides()[2] == 1 || array.shape()[2] == 1
}

/// Scores that have been checked.
pub(super) struct Batch {
    /// The operation.
    pub name: &'static str,
    /// Frames, items and classes, which [`has_rows`].
    pub array: Array,
    pub are_logits: bool,
    pub blank: usize,
}

impl Batch {
    pub fn rows(&self) -> Rows {
        let Array { shape, strides, origin, .. } = &self.array;
        let step = |axis: usize| if shape[axis] > 1 { strides[axis] as usize } else { 0 };
        let (frames, items, classes, origin) = (shape[0], shape[1], shape[2], *origin as usize);
        Rows { frames, items, classes, origin, frame_step: step(0), item_step: step(1) }
    }

    /// The scores for a kernel. The caller locks them.
    pub fn for_kernel(&self) -> Result<kernels::Scores<'_>> {
        let (memory, dtype) = (&self.array.storage(self.name)?.memory, self.array.dtype());
        Ok(kernels::Scores { memory, dtype, rows: self.rows(), are_logits: self.are_logits })
    }

    /// Runs `work` on the scores and on what each of the items' frames has, while nothing writes them.
    pub fn surveyed<T>(
        &self,
        lengths: &[usize],
        work: impl FnOnce((kernels::Scores<'_>, &Buffer<Frame>), &Buffer<usize>) -> Result<T>,
    ) -> Result<T> {
        let (scores, stream) = (self.for_kernel()?, self.array.stream());
        let lengths = Buffer::from_slice(stream, lengths)?;
        locked(self.name, &mut [(self.array.storage(self.name)?, false)], || {
            // SAFETY: the scores are locked.
            work((scores, &unsafe { kernels::survey(stream, scores, &lengths)? }), &lengths)
        })
    }
}

/// The error for a frame whose peak is NaN.
pub(super) fn meaningless(name: &str, item: usize, frame: usize) -> crate::array::Error {
    crate::array::Error::Value(format!(
        "{name}: item {item}: frame {frame} has a score that is NaN or +inf, or has no finite logit"
    ))
}
