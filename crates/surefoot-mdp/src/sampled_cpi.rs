//! Conservative policy iteration from samples alone (Kakade and Langford 2002).
//!
//! The largest of several noisy estimates is too large, so the greedy policy looks good on the samples that
//! chose it even when nothing can be gained. One batch therefore chooses it, and another measures its gain.

use surefoot_base::{Result, Watch};
use surefoot_env::Rng;
use surefoot_env::random::{RngExt, stream};

use crate::FiniteMdp;
use crate::bounds::best_alpha;
use crate::sampler::{Sampler, cumulative, draw};
use crate::table::{add_scaled, dot, greedy, max, mix};

/// A gain within this many standard errors of zero ends the run.
const STANDARD_ERRORS: f64 = 2.0;
const STEPS_PER_POLL: u64 = 1 << 14;

pub(crate) struct SampledCpi<'a> {
    sampler: Sampler,
    samples: usize,
    rng: Rng,
    watch: &'a dyn Watch,
    /// The running sums of each state's policy.
    policy_sums: Vec<f64>,
    pub steps: u64,
}

impl<'a> SampledCpi<'a> {
    pub fn new(mdp: &FiniteMdp, samples: usize, seed: u64, watch: &'a dyn Watch) -> Self {
        let (sampler, rng) = (Sampler::new(mdp), stream(seed));
        Self { sampler, samples, rng, watch, policy_sums: Vec::new(), steps: 0 }
    }

    /// The next policy, or `None` if the estimated gain is within its error.
    pub fn step(&mut self, policy: &[f64]) -> Result<Option<Vec<f64>>> {
        let mdp = self.sampler.mdp.clone();
        let width = mdp.n_actions();
        self.policy_sums = policy.chunks(width).flat_map(|row| cumulative(row.iter().copied())).collect();
        let change = self.choose_change(policy)?;

        let (mut sum, mut squares) = (0.0, 0.0);
        let mut by_state = vec![(0.0, 0.0); mdp.n_states()];
        self.batch(|state, q| {
            let gain = dot(&change[state * width..][..width], q);
            (sum, squares) = (sum + gain, squares + gain * gain);
            by_state[state] = (by_state[state].0 + gain, by_state[state].1 + 1.0);
        })?;
        let count = self.samples as f64;
        let mean = sum / count;
        let error = ((squares / count - mean * mean).max(0.0) / (count - 1.0)).sqrt();
        if mean <= STANDARD_ERRORS * error {
            return Ok(None);
        }
        // Noise inflates this maximum too, but that only shortens the step.
        let epsilon = max(by_state.iter().map(|&(sum, count)| sum.abs() / f64::max(count, 1.0)));
        let alpha = best_alpha(mean * discounted_length(&mdp), 2.0 * mdp.drift() * epsilon);
        let mut target = policy.to_vec();
        add_scaled(&mut target, 1.0, &change);
        Ok(Some(mix(policy, &target, alpha)))
    }

    /// The greedy policy minus `policy`; zero in states whose samples favour no action.
    fn choose_change(&mut self, policy: &[f64]) -> Result<Vec<f64>> {
        let width = self.sampler.mdp.n_actions();
        let mut totals = vec![0.0; policy.len()];
        self.batch(|state, q| add_scaled(&mut totals[state * width..][..width], 1.0, q))?;
        let mut change = greedy(&totals, width);
        add_scaled(&mut change, -1.0, policy);
        for (change, totals) in change.chunks_mut(width).zip(totals.chunks(width)) {
            if totals.iter().all(|&total| total == totals[0]) {
                change.fill(0.0);
            }
        }
        Ok(change)
    }

    /// Draws states from the occupancy, and passes each to `record` with an estimate of every action's Q less
    /// the first action's. A draw that falls after the end of its episode has nothing to gain and is left out.
    fn batch(&mut self, mut record: impl FnMut(usize, &[f64])) -> Result<()> {
        let horizon = self.sampler.mdp.horizon();
        let mut q = vec![0.0; self.sampler.mdp.n_actions()];
        for _ in 0..self.samples {
            let time = self.draw_time(horizon);
            let mut rng = stream(self.rng.random());
            let start = self.sampler.start(&mut rng);
            let (Some(state), _) = self.walk(start, None, time, &mut rng)? else { continue };
            // Stopping with chance 1 − γ at each step discounts without bias.
            let left = horizon.map_or(usize::MAX, |horizon| horizon - time);
            let length = self.draw_time(None).saturating_add(1).min(left);
            for (action, q) in q.iter_mut().enumerate() {
                *q = self.walk(state, Some(action), length, &mut rng.clone())?.1;
            }
            let first = q[0];
            q.iter_mut().for_each(|q| *q -= first);
            record(state, &q);
        }
        Ok(())
    }

    /// A step t before `limit`, with chance proportional to γᵗ.
    fn draw_time(&mut self, limit: Option<usize>) -> usize {
        let gamma = self.sampler.mdp.gamma();
        if gamma == 1.0 {
            return limit.map_or(usize::MAX, |limit| self.rng.random_range(0..limit));
        }
        let mass = 1.0 - limit.map_or(0.0, |limit| gamma.powi(limit as i32));
        let time = ((-mass * self.rng.random::<f64>()).ln_1p() / gamma.ln()) as usize;
        time.min(limit.unwrap_or(usize::MAX) - 1)
    }

    /// Follows the policy for `length` steps. Returns the state reached, if the episode goes on, and the sum of
    /// the rewards.
    fn walk(
        &mut self,
        mut state: usize,
        mut first_action: Option<usize>,
        length: usize,
        rng: &mut Rng,
    ) -> Result<(Option<usize>, f64)> {
        let (width, mut total) = (self.sampler.mdp.n_actions(), 0.0);
        for _ in 0..length {
            if self.steps.is_multiple_of(STEPS_PER_POLL) {
                self.watch.check()?;
            }
            self.steps += 1;
            let sums = &self.policy_sums[state * width..][..width];
            let action = first_action.take().unwrap_or_else(|| draw(sums, rng));
            let outcome = self.sampler.step(state, action, rng);
            total += outcome.reward;
            if outcome.terminal() {
                return Ok((None, total));
            }
            state = outcome.next();
        }
        Ok((Some(state), total))
    }
}

/// Σ γᵗ over the horizon.
fn discounted_length(mdp: &FiniteMdp) -> f64 {
    match mdp.horizon() {
        Some(horizon) => (0..horizon as i32).map(|step| mdp.gamma().powi(step)).sum(),
        None => 1.0 / (1.0 - mdp.gamma()),
    }
}
