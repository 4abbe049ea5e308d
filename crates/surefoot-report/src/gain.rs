//! Whether a run has ended no better than its untrained policy.
//!
//! That takes evidence on both sides: episodes that were played before the policy had changed much, and enough
//! episodes that a real gain would have shown. Without it, nothing is said.

use crate::finding::{Finding, short};
use crate::record::{RECENT_EPISODES, Record};
use crate::statistics::mean;

/// The episodes that a run starts with.
pub(crate) const START_EPISODES: usize = 16;
const MIN_EPISODES: usize = 4;
/// How far an untrained policy may have moved, as the sum of √KL over its updates.
const MAX_MOVEMENT: f64 = 0.5;
/// An untrained policy has at least ln 2 nats over its choices, so one that has less, and has not moved, came trained.
const MIN_ENTROPY: f64 = 0.5;
/// A gain of more standard errors than this is more than luck.
const SIGNIFICANT: f64 = 2.5;
/// The episodes have to rule out a gain of this many standard deviations of the untrained returns.
const SMALL_GAIN: f64 = 0.5;
/// What one periodic evaluation is counted as.
const EVALUATION_EPISODES: f64 = 10.0;

/// The returns of some episodes.
pub(crate) struct Sample {
    pub count: f64,
    pub mean: f64,
    deviation: f64,
}

impl Sample {
    pub fn of(returns: &[f64]) -> Self {
        let (count, mean) = (returns.len() as f64, mean(returns));
        let squares: f64 = returns.iter().map(|value| (value - mean).powi(2)).sum();
        Self { count, mean, deviation: (squares / (count - 1.0)).sqrt() }
    }

    /// The standard error of the difference between this mean and that of `count` more such episodes.
    pub fn error_against(&self, count: f64) -> f64 {
        self.deviation * (self.count.recip() + count.recip()).sqrt()
    }

    fn is_beaten_by(&self, score: f64, count: f64) -> bool {
        score - self.mean > SIGNIFICANT * self.error_against(count) + 1e-9 * self.mean.abs()
    }
}

/// `returns` are those of the run's first episodes, or of all.
pub(crate) fn no_gain(records: &[Record], returns: &[f64]) -> Option<Finding> {
    let (last, untrained) = (records.last()?, untrained(records, returns)?);
    let (start, (late, count)) =
        (Sample::of(untrained), late_scores(records, returns, last.episodes as usize));
    let score = mean(&late);
    let evaluations: Vec<f64> =
        records[records.len() * 3 / 4..].iter().filter_map(|record| record.eval_return).collect();
    // A few huge penalties, at the start or at the end, would hide any gain in the other episodes.
    let floor = quantile(untrained, 0.1);
    let ordinary = Sample::of(&untrained.iter().map(|value| value.max(floor)).collect::<Vec<_>>());
    let late_floor = quantile(&late, if late.len() as f64 == count { 0.1 } else { 0.5 });
    let ordinary_score = mean(&late.iter().map(|value| value.max(late_floor)).collect::<Vec<_>>());
    // An easy task may be learned within the first record.
    let earliest = Sample::of(&untrained[..untrained.len().min(START_EPISODES)]);
    let has_gained = start.is_beaten_by(score, count)
        || earliest.deviation > 0.0 && earliest.is_beaten_by(score, count)
        || start.is_beaten_by(last.episode_return?, last.episodes.min(RECENT_EPISODES as u64) as f64)
        || start.is_beaten_by(mean(&evaluations), EVALUATION_EPISODES)
        || ordinary.is_beaten_by(ordinary_score, count.min(RECENT_EPISODES as f64));
    let error = start.error_against(count);
    let is_small = score - start.mean + error <= SMALL_GAIN * start.deviation + 1e-9 * start.mean.abs();
    (is_small && !has_gained).then(|| {
        Finding::fault(
            "no_better_than_random",
            "No better than a random policy",
            format!(
                "The last episodes averaged {}, and the first {}, untrained ones {} ± {}.",
                short(score),
                untrained.len(),
                short(start.mean),
                short(SIGNIFICANT * error)
            ),
            "Run surefoot check on the environment, and train for more steps. If rewards come late, raise gamma; if one \
             observation does not tell the state, set frame_stack.",
        )
    })
}

/// Those of the `returns` that stand for the untrained policy, which are at most a third of the run's.
fn untrained<'a>(records: &[Record], returns: &'a [f64]) -> Option<&'a [f64]> {
    let (mut record, mut updates, mut movement) = (records.first()?, records[0].iteration, 0.0);
    if record.action_std.is_none() && record.entropy < MIN_ENTROPY && record.kl.sqrt() < MAX_MOVEMENT {
        return None;
    }
    for next in &records[1..] {
        // A record of many tiny iterations has the KL of the last one.
        movement += updates as f64 * record.kl.max(0.0).sqrt();
        if movement > MAX_MOVEMENT {
            break;
        }
        (updates, record) = (next.iteration.saturating_sub(record.iteration), next);
    }
    // While most steps belong to episodes that are still running, those that have ended are the short ones.
    let is_typical = record.episodes as f64 * record.episode_length? >= 0.5 * record.steps as f64;
    let count = (record.episodes.min(records.last()?.episodes / 3) as usize).min(returns.len());
    (is_typical && count >= MIN_EPISODES).then(|| &returns[..count])
}

/// The last quarter of the run's `total` episodes, or else of its records' means, and the episodes behind them.
fn late_scores(records: &[Record], returns: &[f64], total: usize) -> (Vec<f64>, f64) {
    if let Some(late) = returns.get(total - total.div_ceil(4)..total) {
        return (late.into(), late.len() as f64);
    }
    let late = &records[(records.len() * 3 / 4).saturating_sub(1)..];
    let fresh =
        late.array_windows().map(|[a, b]| b.episodes.saturating_sub(a.episodes).min(RECENT_EPISODES as u64));
    let count = fresh.sum::<u64>().max(RECENT_EPISODES as u64);
    (late[1..].iter().filter_map(|record| record.episode_return).collect(), count as f64)
}

fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((share * sorted.len() as f64).ceil() as usize).or(sorted.last()).copied().unwrap_or(f64::NAN)
}
