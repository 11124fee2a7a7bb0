//! Scaled dot-product attention (Vaswani and others, 2017).

use std::ops::Range;

use super::dropout::{check_probability, dropout};
use super::{common_float, softmax};
use crate::array::axes::{broadcast, broadcasts_to};
use crate::array::trace::fused;
use crate::array::{self, Array, Axes, Result, Shape, concat, ensure, matmul, where_};
use crate::optim::autocast::Scope;
use crate::random::Generator;
use crate::{DType, s};

const NAME: &str = "attention";
/// Queries go in parts that have about this many scores, so that without gradients the memory is bounded.
/// It is the same for every device, so that dropout is.
const SCORES: usize = 1 << 24;
const LEAST_QUERIES: usize = 64;

/// Which keys a query sees, and how much.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    mask: Option<&'a Array>,
    is_causal: bool,
    scale: Option<f64>,
    dropout: Option<(f64, &'a Generator)>,
}

impl<'a> AttentionOptions<'a> {
    /// It broadcasts to (…, queries, keys). Of `bool`, it says which keys count. Of floats, it is added to
    /// the scores.
    #[must_use]
    pub fn mask(self, mask: impl Into<Option<&'a Array>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// Hides from each query the keys whose index is above its own.
    #[must_use]
    pub fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// The factor of the scores, by default 1 over the root of a key's features.
    #[must_use]
    pub fn scale(self, scale: impl Into<Option<f64>>) -> Self {
        Self { scale: scale.into(), ..self }
    }

    /// Drops each of the softmax's weights with this probability.
    #[must_use]
    pub fn dropout(self, probability: f64, generator: &'a Generator) -> Self {
        Self { dropout: Some((probability, generator)), ..self }
    }
}

/// `softmax(query keyᵀ scale) value`. The three are (…, queries or keys, features), and broadcast along
/// their other axes. A query that sees no key gives zeros. Half types are computed in `f32` throughout.
pub fn attention(
    query: &Array,
    key: &Array,
    value: &Array,
    options: AttentionOptions<'_>,
) -> Result<Array> {
    let (scope, given) = (Scope::off(), [query, key, value]);
    let dtype = scope.dtype_for(common_float(NAME, given)?);
    let [q, k, v] = given.map(|it| Shape(&it.shape));
    let stack = broadcast(NAME, given.iter().map(|it| it.stack_shape())).ok();
    let fits = given.iter().all(|it| it.ndim() >= 2)
        && q.0.last() == k.0.last()
        && k.0[k.0.len() - 2] == v.0[v.0.len() - 2];
    let Some(stack) = stack.filter(|_| fits) else {
        array::fail!(
            Shape,
            "{NAME}: a query of shape {q} does not fit keys of shape {k} and values of shape {v}: they are \
             (…, queries, features), (…, keys, features) and (…, keys, outputs)"
        )
    };
    let ([queries, features], [keys, _]) = (query.matrix_shape(NAME)?, key.matrix_shape(NAME)?);
    let scores = [&stack[..], &[queries, keys]].concat();
    if let Some(mask) = options.mask {
        common_float(NAME, [query, mask])?;
        ensure!(
            mask.dtype == DType::Bool || mask.dtype.is_float(),
            DType,
            "{NAME}: the mask is {}, not bool or floats",
            mask.dtype
        );
        let (found, wanted) = (Shape(&mask.shape), Shape(&scores));
        ensure!(
            broadcasts_to(found.0, wanted.0),
            Shape,
            "{NAME}: a mask of shape {found} does not fit scores of shape {wanted}"
        );
    }
    options.dropout.map_or(Ok(()), |it| check_probability(NAME, it.0))?;

    let scale = options.scale.unwrap_or_else(|| (features.max(1) as f64).sqrt().recip());
    let wide = |it: &Array| fused(NAME, [it], |[it]| it.astype(dtype)?.astype(dtype.wide()));
    let query = fused(NAME, [query], |[it]| wide(it)? * scale)?;
    let (key, value) = (wide(key)?.matrix_transpose()?, wide(value)?);
    let most = (SCORES / (stack.iter().product::<usize>() * keys).max(1)).max(LEAST_QUERIES);
    let part = |start: usize| {
        let rows = start..queries.min(start + most);
        let scores = matmul(&query.index(s![..., rows.clone(), ..])?, &key)?;
        options.weigh(&scores, rows, &value)?.astype(dtype)
    };
    let mut parts = (0..queries.max(1)).step_by(most).map(part).collect::<Result<Vec<_>>>()?;
    if parts.len() == 1 { Ok(parts.remove(0)) } else { concat(&parts, -2) }
}

impl AttentionOptions<'_> {
    /// The outputs of the queries in these `rows`.
    fn weigh(self, scores: &Array, rows: Range<usize>, value: &Array) -> Result<Array> {
        let (stream, keys) = (scores.stream(), scores.shape[scores.ndim() - 1]);
        let mask = self.mask.map(|it| match it.shape[..] {
            [.., queries, _] if queries > 1 => it.index(s![..., rows.clone(), ..]),
            _ => Ok(it.clone()),
        });
        let mask = mask.transpose()?.map(|it| it.traced());
        let in_order = || {
            let own = (Array::places(stream, &[rows.len(), 1])? + rows.start as i64)?;
            array::less_equal(Array::places(stream, &[keys])?, own)
        };
        let is_given = |it: &Array| {
            if it.dtype == DType::Bool {
                Ok(it.clone())
            } else {
                array::not_equal(it, f64::NEG_INFINITY)
            }
        };
        let conditions =
            self.is_causal.then(in_order).into_iter().chain(mask.as_ref().map(is_given));
        let is_seen = conditions.reduce(|a, b| a? & b?).transpose()?;
        // Only a mask can hide every key, whose softmax would be NaN.
        let sees_any = is_seen.as_ref().filter(|_| mask.is_some()).map(|it| {
            (it & array::less(Array::places(stream, &[keys])?, keys)?)?
                .any(Axes::kept(-1))?
                .evaluated(NAME)
        });
        let sees_any = sees_any.transpose()?;
        let scores = match &is_seen {
            None => scores.clone(),
            Some(is_seen) => fused(NAME, [scores], |[scores]| {
                let mut added = mask.iter().filter(|it| it.dtype != DType::Bool);
                let scores =
                    added.try_fold(scores.clone(), |sum, it| sum + it.astype(scores.dtype)?)?;
                let scores = where_(is_seen, scores, f64::NEG_INFINITY)?;
                sees_any.iter().try_fold(scores, |scores, it| where_(it, scores, 0))
            })?,
        };
        let weights = softmax(&scores, -1)?;
        drop(scores);
        let weights = self
            .dropout
            .iter()
            .try_fold(weights, |it, (share, generator)| dropout(&it, *share, generator))?;
        sees_any.iter().try_fold(matmul(&weights, value)?, |outputs, it| where_(it, outputs, 0))
    }
}
