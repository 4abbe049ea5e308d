//! Finding how large useful actions are, where their bounds are missing or may be mere placeholders.
//!
//! Actions are held at sizes a factor of 2 apart, from the same starts. The answer is the largest size that is
//! the best one for any start and horizon. Where sizes tie, as those beyond an environment's own clip do, the smallest counts.

use surefoot_base::Result;

use crate::collect::{SWEEP_STEPS, SweepEpisode};

/// The sizes that are tried, at most.
const LEAST_SIZE: f32 = 1.0 / (1 << 24) as f32;
const GREATEST_SIZE: f32 = (1_u64 << 40) as f32;
/// Without bounds, sizes grow until this many in a row are no better, and this far while none has any effect.
const PATIENCE: usize = 4;
const GREATEST_SIZE_WITHOUT_EFFECT: f32 = 1024.0;
/// Returns count as equal within this share of the largest gain over resting.
const TOLERANCE: f64 = 0.01;
/// The share of a return that may be rounding error.
const ROUNDING: f64 = 1e-6;

/// The episodes at one size.
type Level = Vec<SweepEpisode>;

/// The size that `play` calls for, up to `bound`; `None` if its rewards do not tell.
pub(super) fn find(bound: Option<f32>, mut play: impl FnMut(f32) -> Result<Level>) -> Result<Option<f32>> {
    let mut search = SizeSearch { resting: play(0.0)?, levels: Vec::new() };
    if search.resting != play(0.0)? {
        return find_in_noise(bound, &search.resting, play);
    }
    if bound.is_none() && !search.try_larger(&mut play)? {
        return Ok(None);
    }
    let mut size = bound.unwrap_or(0.5);
    while size >= LEAST_SIZE {
        search.levels.insert(0, play(size)?);
        let (effect, best) = (search.effect(), search.best());
        // A size that beats two smaller ones is no tie, and smaller ones still could not change the answer.
        if best.is_some_and(|best| best > 4.0 * size) || effect == 0.0 && size < 1.0 {
            break;
        }
        size /= 2.0;
    }
    Ok(search.best().filter(|&best| best > 2.0 * LEAST_SIZE))
}

fn total(episode: &SweepEpisode, horizon: usize) -> f64 {
    episode.rewards[..horizon].iter().sum()
}

struct SizeSearch {
    resting: Level,
    /// From the smallest size to the largest.
    levels: Vec<Level>,
}

impl SizeSearch {
    /// What each size gains over resting from one start, unless that is rounding error.
    fn gains(&self, start: usize, horizon: usize) -> impl Iterator<Item = (f32, f64)> + Clone {
        let base = total(&self.resting[start], horizon);
        self.levels.iter().map(move |level| {
            let gain = total(&level[start], horizon) - base;
            (level[start].size, if gain.abs() > ROUNDING * base.abs() { gain } else { 0.0 })
        })
    }

    /// How far the smallest size changes any return.
    fn effect(&self) -> f64 {
        let firsts = (0..self.resting.len()).filter_map(|start| self.gains(start, SWEEP_STEPS).next());
        firsts.map(|(_, gain)| gain.abs()).fold(0.0, f64::max)
    }

    fn best(&self) -> Option<f32> {
        let starts = || 0..self.resting.len();
        let horizons = std::iter::successors(Some(1), |horizon| Some(2 * horizon));
        let sizes = horizons.take_while(|&horizon| horizon <= SWEEP_STEPS).flat_map(|horizon| {
            let most = move |start| self.gains(start, horizon).map(|(_, gain)| gain).fold(0.0, f64::max);
            let tolerance = TOLERANCE * starts().map(most).fold(0.0, f64::max);
            starts().filter(move |&start| most(start) > tolerance).filter_map(move |start| {
                let enough = most(start) - tolerance;
                let mut best = self.gains(start, horizon).skip_while(|&(_, gain)| gain < enough);
                let (size, _) = best.next()?;
                // Where larger sizes tie, the clip lies between this size and the one before.
                Some(if best.next().is_some_and(|(_, gain)| gain >= enough) { size / 2.0 } else { size })
            })
        });
        sizes.reduce(f32::max)
    }

    /// Adds ever larger sizes from 1 on, and says whether they stopped getting better.
    fn try_larger(&mut self, play: &mut impl FnMut(f32) -> Result<Level>) -> Result<bool> {
        let (mut size, mut failures, mut last) = (1.0, 0, f64::MIN);
        while failures < PATIENCE && size <= GREATEST_SIZE {
            let level = play(size)?;
            let sum: f64 = level.iter().map(|episode| total(episode, SWEEP_STEPS)).sum();
            self.levels.push(level);
            failures = match self.best() {
                _ if !sum.is_finite() => PATIENCE,
                Some(best) if best > size / 4.0 => 0,
                None if size >= GREATEST_SIZE_WITHOUT_EFFECT => PATIENCE,
                None if sum >= last - ROUNDING * last.abs() => 0,
                _ => failures + 1,
            };
            (size, last) = (2.0 * size, sum);
        }
        Ok(failures == PATIENCE)
    }
}

/// The same for an environment that does not repeat itself under a seed, where only means over the starts compare.
fn find_in_noise(
    bound: Option<f32>,
    resting: &Level,
    mut play: impl FnMut(f32) -> Result<Level>,
) -> Result<Option<f32>> {
    // A size suits only some states and signs, so it is judged by the best steps of its best episodes.
    let bests = |level: &Level| {
        let best = |episode: &SweepEpisode| {
            episode.rewards.into_iter().filter(|&reward| reward != 0.0).reduce(f64::max).unwrap_or(0.0)
        };
        let mut bests: Vec<f64> = level.iter().map(best).collect();
        bests.sort_unstable_by(|a, b| b.total_cmp(a));
        bests
    };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let score = |level: &Level| mean(&bests(level)[..level.len() / 4]);
    let (base, at_rest) = (score(resting), bests(resting));
    let spread = at_rest[0] - at_rest[at_rest.len() - 1];
    let sizes = std::iter::successors(Some(bound.unwrap_or(64.0)), |size| Some(size / 2.0));
    let gains: Vec<_> = sizes
        .take_while(|&size| size > 0.01)
        .map(|size| Ok((size, score(&play(size)?) - base)))
        .collect::<Result<_>>()?;
    let most = gains.iter().map(|&(_, gain)| gain).fold(0.0, f64::max);
    Ok(gains.iter().find(|&&(_, gain)| most > spread && gain > most / 8.0).map(|&(size, _)| size))
}

#[cfg(test)]
mod tests {
    use surefoot_env::random::{self, RngExt};

    use super::*;

    /// The size for a task that pays `reward(action, goal)`, where each start has one of two `goals`.
    fn size_for(bound: Option<f32>, goals: [f64; 2], noise: f64, reward: fn(f64, f64) -> f64) -> Option<f32> {
        let mut rng = random::stream(0);
        let play = |size: f32| {
            let episode = |start: usize| {
                let size = size * 0.5_f32.powf(start as f32 / 16.0);
                let action = f64::from(if start.is_multiple_of(2) { size } else { -size });
                let pay = |_| reward(action, goals[start / 2 % 2]) + noise * rng.random::<f64>();
                SweepEpisode { size, rewards: std::array::from_fn(pay) }
            };
            Ok((0..16).map(episode).collect())
        };
        find(bound, play).unwrap()
    }

    const BELL: fn(f64, f64) -> f64 = |action, goal| (-(action - goal).powi(2)).exp();
    const SQUARE: fn(f64, f64) -> f64 = |action, goal| -(action - goal).powi(2);
    const CLIPPED: fn(f64, f64) -> f64 = |action, limit| action.clamp(-limit, limit);

    #[test]
    fn the_size_is_that_of_the_best_actions_whatever_the_bound() {
        for bound in [Some(100.0), Some(1e9), None] {
            for (goals, reward) in
                [([-0.5, 0.5], BELL), ([3.0, 8.0], BELL), ([1e-3, 2e-3], SQUARE), ([2.0; 2], CLIPPED)]
            {
                let ratio = f64::from(size_for(bound, goals, 0.0, reward).unwrap()) / goals[1];
                assert!((0.7..2.0).contains(&ratio), "{bound:?}, {goals:?}: {ratio}");
            }
        }
        assert!((500.0..1500.0).contains(&size_for(None, [300.0, 800.0], 0.0, SQUARE).unwrap()));
        assert!(size_for(Some(100.0), [10.0, 70.0], 0.0, SQUARE).unwrap() > 50.0);
    }

    #[test]
    fn rewards_that_tell_nothing_give_no_size() {
        for bound in [Some(100.0), None] {
            assert_eq!(size_for(bound, [0.0; 2], 0.0, SQUARE), None);
            assert_eq!(size_for(bound, [0.0; 2], 0.0, |_, _| 1.0), None);
            assert_eq!(size_for(bound, [0.0; 2], 1.0, |_, _| 1.0), None);
        }
        assert_eq!(size_for(None, [0.0; 2], 0.0, |action, _| action), None);
    }
}
