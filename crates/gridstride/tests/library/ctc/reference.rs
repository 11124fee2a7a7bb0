//! The slow and plain ways.

use std::collections::BTreeMap;

pub type Frames = [Vec<f64>];

const NEVER: f64 = f64::NEG_INFINITY;

pub fn log_sum(a: f64, b: f64) -> f64 {
    if a.max(b) == NEVER { NEVER } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

pub fn log_softmax(frames: &Frames) -> Vec<Vec<f64>> {
    let normalised = |row: &Vec<f64>| {
        let total = row.iter().copied().fold(NEVER, log_sum);
        row.iter().map(|it| it - total).collect()
    };
    frames.iter().map(normalised).collect()
}

pub fn spelling(path: &[usize], blank: usize) -> Vec<usize> {
    path.chunk_by(|a, b| a == b).map(|run| run[0]).filter(|class| *class != blank).collect()
}

/// Every path, with its log-weight.
pub fn paths(frames: &Frames) -> Vec<(Vec<usize>, f64)> {
    frames.iter().fold(vec![(Vec::new(), 0.0)], |paths, row| {
        let grown = |(path, weight): (Vec<usize>, f64)| {
            row.iter()
                .enumerate()
                .map(move |(class, it)| ([&path[..], &[class]].concat(), weight + it))
        };
        paths.into_iter().flat_map(grown).collect()
    })
}

/// The log-weight of everything that can be spelled.
pub fn spellings(frames: &Frames, blank: usize) -> BTreeMap<Vec<usize>, f64> {
    let mut totals = BTreeMap::new();
    for (path, weight) in paths(frames) {
        let total = totals.entry(spelling(&path, blank)).or_insert(NEVER);
        *total = log_sum(*total, weight);
    }
    totals
}

/// The loss, and each class's share of the paths in each frame.
pub type Solution = (f64, Vec<Vec<f64>>);

pub fn by_all_paths(frames: &Frames, labels: &[usize], blank: usize) -> Solution {
    let paths =
        Vec::from_iter(paths(frames).into_iter().filter(|it| spelling(&it.0, blank) == labels));
    let total = paths.iter().map(|it| it.1).fold(NEVER, log_sum);
    let mut shares = Vec::from_iter(frames.iter().map(|row| vec![0.0; row.len()]));
    for (path, weight) in paths {
        shares.iter_mut().zip(path).for_each(|(row, class)| row[class] += (weight - total).exp());
    }
    (-total, shares)
}

/// For each frame and state: the paths up to and with it, combined.
pub fn forward(
    frames: &Frames,
    labels: &[usize],
    blank: usize,
    combine: fn(f64, f64) -> f64,
) -> Vec<Vec<f64>> {
    let class = |state: usize| if state % 2 == 1 { labels[state / 2] } else { blank };
    let mut last = vec![NEVER; 2 * labels.len() + 1];
    last[0] = 0.0;
    let step = |row: &Vec<f64>| {
        let reach = |state: usize| {
            let least = state
                .saturating_sub(1 + usize::from(state > 1 && class(state) != class(state - 2)));
            last[least..=state].iter().copied().fold(NEVER, combine) + row[class(state)]
        };
        last = (0..last.len()).map(reach).collect();
        last.clone()
    };
    frames.iter().map(step).collect()
}

/// All paths that end rightly, combined.
pub fn whole(frames: &Frames, labels: &[usize], blank: usize, combine: fn(f64, f64) -> f64) -> f64 {
    match forward(frames, labels, blank, combine).last() {
        Some(states) => states.iter().rev().take(2).copied().fold(NEVER, combine),
        None if labels.is_empty() => 0.0,
        None => NEVER,
    }
}

pub fn by_recursion(frames: &Frames, labels: &[usize], blank: usize) -> Solution {
    fn reversed<T: Clone>(items: &[T]) -> Vec<T> {
        items.iter().rev().cloned().collect()
    }
    let (total, earlier) =
        (whole(frames, labels, blank, log_sum), forward(frames, labels, blank, log_sum));
    let later = reversed(&forward(&reversed(frames), &reversed(labels), blank, log_sum));
    let shares = |((row, earlier), later): ((&Vec<f64>, Vec<f64>), Vec<f64>)| {
        let mut shares = vec![0.0; row.len()];
        for (state, (a, b)) in earlier.iter().zip(later.iter().rev()).enumerate() {
            let class = if state % 2 == 1 { labels[state / 2] } else { blank };
            shares[class] += (a + b - row[class] - total).exp();
        }
        shares
    };
    (-total, frames.iter().zip(earlier).zip(later).map(shares).collect())
}
