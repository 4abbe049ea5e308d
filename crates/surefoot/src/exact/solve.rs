//! The optimum.

use super::FiniteMdp;
use super::linear::{Side, Solver};
use super::table::{dot, expect, greedy, max, max_abs};
use crate::Result;
use crate::Watch;

/// Value-iteration sweeps between two evaluations. They cost about as much as one, and save many.
const SWEEPS: usize = 16;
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
        let Some(horizon) = self.horizon() else { return self.policy_iteration(watch) };
        let mut solution = self.act_greedily(&vec![0.0; self.n_states()]);
        for _ in 1..horizon {
            watch.check()?;
            solution = self.act_greedily(&solution.v);
        }
        Ok(solution)
    }

    fn act_greedily(&self, next_v: &[f64]) -> Solution {
        let q = self.backup(next_v);
        let policy = greedy(&q, self.n_actions());
        let v = expect(&policy, &q, self.n_actions());
        Solution { value: dot(self.start(), &v), v, q, policy }
    }

    fn policy_iteration(&self, watch: &dyn Watch) -> Result<Solution> {
        let (mut policy, mut previous_total) = (self.uniform_policy(), f64::NEG_INFINITY);
        loop {
            watch.check()?;
            let rewards = expect(&policy, &self.dynamics.rewards, self.n_actions());
            let mut v = Solver::new(&self.discounted_chain(&policy)).solve(Side::Plain, &rewards)?;
            let best = self.act_greedily(&v);
            let gain = max(best.v.iter().zip(&v).map(|(best, v)| best - v));
            // Rounding could make tied actions take turns for ever, but it cannot make the total rise for ever.
            let total = v.iter().sum();
            if gain <= NEGLIGIBLE * max_abs(&v) || total <= previous_total {
                return Ok(best);
            }
            previous_total = total;
            self.sweep(&mut v);
            policy = self.act_greedily(&v).policy;
        }
    }

    /// Value iteration in place, in alternating directions so that news travels both ways.
    fn sweep(&self, v: &mut [f64]) {
        let (states, width) = (0..self.n_states(), self.n_actions());
        for _ in 0..SWEEPS / 2 {
            for state in states.clone().rev().chain(states.clone()) {
                v[state] = max((0..width).map(|action| self.action_value(state * width + action, v)));
            }
        }
    }
}
