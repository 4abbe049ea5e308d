//! The optimum.

use surefoot_base::{Result, Watch};
use surefoot_nn::Team;

use crate::FiniteMdp;
use crate::linear::{self, Problem, Side};
use crate::table::{dot, expect, greedy, max, max_abs};

/// Value-iteration sweeps between two evaluations. They cost about as much as one, and save many.
const SWEEPS: usize = 16;
/// Where the chain mixes fast, a few backups carry a change to every state.
const BACKUPS: usize = 6;
/// What they leave of the differences between the states' gains, if it does.
const MIXED: f64 = 0.1;
/// A relative gain that is no more than rounding error.
const NEGLIGIBLE: f64 = 1e-15;

/// The best that can be done. With a horizon the best policy depends on the step: `value` is what it earns,
/// and `v`, `q` and `policy` are those of its first step.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The optimal J.
    pub value: f64,
    /// V*, `[S]`.
    pub v: Vec<f64>,
    /// Q*, `[S, A]`.
    pub q: Vec<f64>,
    /// A deterministic optimal policy, `[S, A]`.
    pub policy: Vec<f64>,
}

impl FiniteMdp {
    /// Finds the optimum by policy iteration, or by backward induction if there is a horizon.
    pub fn solve(&self, watch: &dyn Watch) -> Result<Solution> {
        let mut pool = self.threads();
        let team = &mut pool.team();
        let Some(horizon) = self.horizon() else { return self.policy_iteration(team, watch) };
        let mut v = vec![0.0; self.n_states()];
        for _ in 1..horizon {
            watch.check()?;
            v = self.best_values(team, &v);
        }
        Ok(self.act_greedily(team, &v))
    }

    fn best_value(&self, state: usize, next_v: &[f64]) -> f64 {
        let width = self.n_actions();
        max((0..width).map(|action| self.action_value(state * width + action, next_v)))
    }

    fn best_values(&self, team: &mut Team, next_v: &[f64]) -> Vec<f64> {
        let mut v = vec![0.0; next_v.len()];
        team.split(&mut v, 1, |first, v| {
            (first..).zip(v).for_each(|(state, v)| *v = self.best_value(state, next_v))
        });
        v
    }

    fn act_greedily(&self, team: &mut Team, next_v: &[f64]) -> Solution {
        let q = self.backup(team, next_v);
        let policy = greedy(&q, self.n_actions());
        let v = expect(&policy, &q, self.n_actions());
        Solution { value: dot(self.start(), &v), v, q, policy }
    }

    fn policy_iteration(&self, team: &mut Team, watch: &dyn Watch) -> Result<Solution> {
        let (mut policy, mut previous_total, mut guess) = (self.uniform_policy(), f64::NEG_INFINITY, None);
        loop {
            watch.check()?;
            let rewards = expect(&policy, &self.dynamics.rewards, self.n_actions());
            let problem = Problem { side: Side::Plain, b: &rewards, guess: guess.as_deref() };
            let [v] = linear::solve(team, &self.discounted_chain(&policy), [problem])?;
            let mut best = self.best_values(team, &v);
            let gain = max(best.iter().zip(&v).map(|(best, v)| best - v));
            // Rounding could make tied actions take turns for ever, but it cannot make the total rise for ever.
            let total = v.iter().sum();
            if gain <= NEGLIGIBLE * max_abs(&v) || total <= previous_total {
                return Ok(self.act_greedily(team, &v));
            }
            previous_total = total;
            let (first_spread, mut before) = (spread(&v, &best), v);
            for _ in 0..BACKUPS {
                before = best;
                best = self.best_values(team, &before);
            }
            if spread(&before, &best) > MIXED * first_spread {
                self.sweep(&mut best);
            }
            policy = self.act_greedily(team, &best).policy;
            guess = Some(best);
        }
    }

    /// Value iteration in place, in alternating directions so that a change spreads both ways.
    fn sweep(&self, v: &mut [f64]) {
        let states = 0..self.n_states();
        for _ in 0..SWEEPS / 2 {
            for state in states.clone().rev().chain(states.clone()) {
                v[state] = self.best_value(state, v);
            }
        }
    }
}

/// How much more some values rose than others.
fn spread(before: &[f64], after: &[f64]) -> f64 {
    let gains = || after.iter().zip(before).map(|(after, before)| after - before);
    max(gains()) + max(gains().map(|gain| -gain))
}
