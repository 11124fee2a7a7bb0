//! Operations of all ranks on arrays.

use super::link::{Block, Link, words_of};
use super::{Group, Message, Pattern, Reduction};
use crate::array::{self, Array, Result, Shape, ensure, stack, where_};
use crate::autograd::{Step, no_grad};
use crate::{DType, Stream, s};

/// Collectives. Each returns a new array on the device of its argument, which has no gradient.
impl Group {
    /// Combines the ranks' arrays, element by element. Half types are summed in `f32`, and a NaN
    /// wins every comparison.
    pub fn all_reduce(&self, x: &Array, reduction: Reduction) -> Result<Array> {
        let name = "all_reduce";
        let terms = check_reducible(name, x, reduction);
        self.collective(
            name,
            x,
            terms.map(|()| format!("{}, by {reduction:?}", whole(x))),
            |link| {
                let block = link.agree(encode(link, x, reduction))?;
                let pattern = Pattern::AllReduce { count: words(block.array()), reduction };
                // SAFETY: the block has that many words, as on every rank.
                let (_, block) = unsafe { link.start(pattern, (None, block))? }.wait()?;
                decode(link, block, x.dtype(), reduction)
            },
        )
    }

    /// The same, of which this rank gets its part. The first axis is cut into equal ones.
    pub fn reduce_scatter(&self, x: &Array, reduction: Reduction) -> Result<Array> {
        let name = "reduce_scatter";
        let describe = || {
            check_reducible(name, x, reduction)?;
            let size = self.size();
            ensure!(
                rows(name, x)?.is_multiple_of(size),
                Shape,
                "{name}: the first axis of shape {} cannot be cut into {size} equal parts",
                Shape(x.shape())
            );
            Ok(format!("{}, by {reduction:?}", whole(x)))
        };
        self.collective(name, x, describe(), |link| {
            let blocks = encode(link, x, reduction).and_then(|all| {
                let (shape, dtype) = (all.array().shape(), all.array().dtype());
                let own = link.block(&with_rows(shape, shape[0] / self.size()), dtype)?;
                Ok((Some(all), own))
            });
            let blocks = link.agree(blocks)?;
            let pattern = Pattern::ReduceScatter { count: words(blocks.1.array()), reduction };
            // SAFETY: the first block has that many words for each rank, as on every rank.
            decode(link, unsafe { link.start(pattern, blocks)? }.wait()?.1, x.dtype(), reduction)
        })
    }

    /// The array of the rank `root`. That of the others gives only its shape and its dtype.
    pub fn broadcast(&self, x: &Array, root: usize) -> Result<Array> {
        let name = "broadcast";
        let description =
            self.check_root(name, root).map(|()| format!("{}, from {root}", whole(x)));
        self.collective(name, x, description, |link| {
            let block = link.agree(match self.rank() == root {
                true => link.block_of(x, x.dtype()),
                false => link.block(x.shape(), x.dtype()),
            })?;
            let pattern = Pattern::Broadcast { count: words(x), root };
            // SAFETY: the block has that many words, as on every rank.
            link.unpack(unsafe { link.start(pattern, (None, block))? }.wait()?.1, x.dtype())
        })
    }

    /// The ranks' arrays, joined along the first axis, whose extents may differ. Arrays with no axis
    /// are stacked.
    pub fn all_gather(&self, x: &Array) -> Result<Array> {
        let (name, x) = ("all_gather", &with_an_axis(x)?);
        self.collective(name, x, Ok(by_rows(x)), |link| {
            let lengths = self.gather_slice(&[x.shape()[0] as u64])?;
            let (count, each) = (words(x), row_words(x));
            let sends = (0..self.size()).map(|peer| Message { peer, start: 0, count });
            let sends = Vec::from_iter(sends.filter(|_| count > 0));
            let receives = Message::packed(lengths.iter().map(|it| *it as usize * each));
            let pattern = match lengths.iter().all(|it| *it == lengths[0]) {
                true => Pattern::AllGather { count },
                false => Pattern::Exchange { sends: &sends, receives: &receives },
            };
            // SAFETY: each rank sends all of its rows to each.
            unsafe { self.move_rows(link, x, pattern, lengths.iter().sum::<u64>() as usize) }
        })
    }

    /// Sends the first `lengths[0]` rows of `x` to rank 0, the next `lengths[1]` to rank 1, and so on.
    /// Returns the rows that come here in the order of their ranks, and how many each has sent.
    pub fn all_to_all(&self, x: &Array, lengths: &[usize]) -> Result<(Array, Vec<usize>)> {
        let (name, size) = ("all_to_all", self.size());
        let describe = || {
            let total = lengths.iter().fold(0_usize, |sum, it| sum.saturating_add(*it));
            ensure!(
                (lengths.len(), total) == (size, rows(name, x)?),
                Shape,
                "{name}: there must be {size} lengths that add up to the first axis of shape {}, \
                 but they are {lengths:?}",
                Shape(x.shape())
            );
            Ok(by_rows(x))
        };
        let mut coming = Vec::new();
        let received = self.collective(name, x, describe(), |link| {
            let table = self.gather_slice(&Vec::from_iter(lengths.iter().map(|it| *it as u64)))?;
            coming.extend(table.chunks(size).map(|sender| sender[self.rank()] as usize));
            let [sends, receives] =
                [lengths, &coming].map(|it| Message::packed(it.iter().map(|it| it * row_words(x))));
            let pattern = Pattern::Exchange { sends: &sends, receives: &receives };
            // SAFETY: all ranks have taken their messages from one table.
            unsafe { self.move_rows(link, x, pattern, coming.iter().sum()) }
        })?;
        Ok((received, coming))
    }

    /// As [`all_gather`](Self::all_gather), for the rank `root` alone.
    pub fn gather(&self, x: &Array, root: usize) -> Result<Option<Array>> {
        self.concur("gather", self.check_root("gather", root).map(|()| ((), format!("{root}"))))?;
        let (x, mut lengths) = (with_an_axis(x)?, vec![0; self.size()]);
        lengths[root] = x.shape()[0];
        Ok(Some(self.all_to_all(&x, &lengths)?.0).filter(|_| self.rank() == root))
    }

    /// Deals out the rows of the array that one rank gives. Each takes as many as it says.
    pub fn scatter(&self, stream: &Stream, x: Option<&Array>, rows: usize) -> Result<Array> {
        let name = "scatter";
        let dtype = |x: &Array| DType::ALL.iter().position(|it| *it == x.dtype()).unwrap_or(0);
        let own = x.map_or([0, 0, 0], |x| [1, dtype(x), x.ndim()]);
        let all = self.gather_words([own[0], own[1], own[2], rows].map(|it| it as u64))?;
        let roots = Vec::from_iter((0..self.size()).filter(|rank| all[*rank][0] != 0));
        let one_root = || {
            ensure!(roots.len() == 1, Value, "{name}: one rank gives the array, not {roots:?}");
            Ok(roots[0])
        };
        let root = self.agree(one_root())?;
        let extents = x.map_or(vec![0; all[root][2] as usize], |x| x.shape().to_vec());
        let bytes = Vec::from_iter(extents.iter().flat_map(|it| (*it as u64).to_le_bytes()));
        let bytes = self.broadcast_bytes(bytes, root)?;
        let shape =
            Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it) as usize));
        let given = x.map_or_else(
            || Array::zeros(stream, &with_rows(&shape, 0), DType::ALL[all[root][1] as usize]),
            |x| x.to_device(stream),
        );
        let lengths =
            Vec::from_iter(all.iter().map(|it| if x.is_some() { it[3] as usize } else { 0 }));
        Ok(self.all_to_all(&self.agree(given)?, &lengths)?.0)
    }

    /// Runs `work` if the arguments are sound and alike on all ranks.
    fn collective(
        &self,
        name: &'static str,
        x: &Array,
        description: Result<String>,
        work: impl FnOnce(&Link) -> Result<Array>,
    ) -> Result<Array> {
        let describe = || {
            x.storage(name)?;
            Result::<_>::Ok(((), format!("{} on {}", description?, self.describe(x.stream())?)))
        };
        self.concur(name, describe())?;
        let (step, link) = (Step::new(name, &[x]), self.link(x.stream())?);
        Ok(step.end_refusing(&no_grad(|| work(&link))?, "has no gradient: `detach` its argument"))
    }

    /// # Safety
    ///
    /// The pattern sends from `x`, and receives so many rows like its own. That of every other rank
    /// matches it.
    unsafe fn move_rows(
        &self,
        link: &Link,
        x: &Array,
        pattern: Pattern<'_>,
        rows: usize,
    ) -> Result<Array> {
        let blocks = link
            .block_of(x, x.dtype())
            .and_then(|sent| Ok((Some(sent), link.block(&with_rows(x.shape(), rows), x.dtype())?)));
        // SAFETY: the caller's promise.
        link.unpack(unsafe { link.start(pattern, link.agree(blocks)?)? }.wait()?.1, x.dtype())
    }

    fn check_root(&self, name: &str, root: usize) -> Result<()> {
        ensure!(root < self.size(), Value, "{name}: there is no rank {root} among {}", self.size());
        Ok(())
    }
}

fn whole(x: &Array) -> String {
    format!("{} of shape {}", x.dtype(), Shape(x.shape()))
}

fn by_rows(x: &Array) -> String {
    format!("{} in rows of shape {}", x.dtype(), Shape(&x.shape()[1..]))
}

fn rows(name: &str, x: &Array) -> Result<usize> {
    ensure!(x.ndim() > 0, Shape, "{name}: the array has no axis to cut");
    Ok(x.shape()[0])
}

fn with_an_axis(x: &Array) -> Result<Array> {
    if x.ndim() == 0 { x.expand_dims(&[0]) } else { Ok(x.clone()) }
}

fn with_rows(shape: &[usize], rows: usize) -> Vec<usize> {
    [&[rows], shape.get(1..).unwrap_or_default()].concat()
}

fn words(x: &Array) -> usize {
    x.size() * words_of(x.dtype()).1
}

fn row_words(x: &Array) -> usize {
    x.shape()[1..].iter().product::<usize>() * words_of(x.dtype()).1
}

fn check_reducible(name: &str, x: &Array, reduction: Reduction) -> Result<()> {
    let (dtype, is_sum) = (x.dtype(), reduction == Reduction::Sum);
    ensure!(!is_sum || dtype != DType::Bool, DType, "{name}: bool has no sum: convert it first");
    ensure!(is_sum || !dtype.is_complex(), DType, "{name}: {dtype} has no order");
    Ok(())
}

/// Engines do as they please when they compare a NaN. So each float goes with a flag, which is
/// this where it is one: the value that wins.
fn flag_of_nan(dtype: DType, reduction: Reduction) -> Option<f64> {
    match reduction {
        Reduction::Min if dtype.is_float() => Some(-1.0),
        Reduction::Max if dtype.is_float() => Some(1.0),
        _ => None,
    }
}

/// `x` as something that an engine combines rightly.
fn encode(link: &Link, x: &Array, reduction: Reduction) -> Result<Block> {
    let dtype = match x.dtype() {
        narrow if narrow.size() < 4 && !narrow.is_float() => DType::I32,
        other => other.wide(),
    };
    let Some(flag) = flag_of_nan(dtype, reduction) else { return link.block_of(x, dtype) };
    let is_nan = x.isnan()?;
    let pairs = [where_(&is_nan, 0, x)?, (is_nan.astype(x.dtype())? * flag)?];
    link.block_of(&stack(&pairs, -1)?, dtype)
}

fn decode(link: &Link, block: Block, dtype: DType, reduction: Reduction) -> Result<Array> {
    let combined = link.unpack(block, dtype)?;
    let Some(flag) = flag_of_nan(dtype, reduction) else { return Ok(combined) };
    let (values, flags) = (combined.index(s![..., 0])?, combined.index(s![..., 1])?);
    where_(&array::equal(&flags, flag)?, f64::NAN, &values)
}
