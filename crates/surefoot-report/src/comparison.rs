//! Which of two groups of seeds is better.

use serde::Serialize;

use crate::Seeds;
use crate::statistics::{Estimate, MIN_SEEDS, probability_of_improvement};

/// With more groups than this on one environment, each is compared only with the best.
const MAX_ALL_PAIRS: usize = 5;

/// Two groups of seeds on one environment. `a` has the higher interquartile mean.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// A group's name.
    pub a: String,
    /// The other's.
    pub b: String,
    /// The chance that a seed of `a` beats a seed of `b`.
    pub probability: Estimate,
    /// The better one, if there are enough seeds and the interval leaves no doubt.
    pub winner: Option<String>,
}

pub(crate) fn compare(groups: &[Seeds]) -> Vec<Comparison> {
    let scored: Vec<_> = groups.iter().filter(|group| group.iqm.is_some()).collect();
    let leaders = if scored.len() <= MAX_ALL_PAIRS { scored.len() } else { 1 };
    let pairs = (0..leaders).flat_map(|a| (a + 1..scored.len()).map(move |b| (a, b)));
    let comparison = |(a, b): (&Seeds, &Seeds)| {
        let probability = probability_of_improvement(&a.scores, &b.scores);
        let winner = probability
            .interval
            .and_then(|[low, high]| (low > 0.5).then_some(a).or((high < 0.5).then_some(b)));
        Comparison {
            a: a.name.clone(),
            b: b.name.clone(),
            probability,
            winner: winner.map(|winner| winner.name.clone()),
        }
    };
    pairs.map(|(a, b)| comparison((scored[a], scored[b]))).collect()
}

impl Comparison {
    /// The outcome in a sentence.
    pub fn verdict(&self) -> String {
        let Self { a, b, probability: Estimate { value, interval }, winner } = self;
        let Some([low, high]) = interval else {
            return format!("{a} against {b}: too few seeds for a verdict, which takes {MIN_SEEDS} of each.");
        };
        let outcome = winner
            .as_ref()
            .map_or("These seeds show no clear difference".into(), |winner| format!("{winner} is better"));
        format!("{a} beats {b} with probability {value:.2} ({low:.2} to {high:.2}). {outcome}.")
    }
}
