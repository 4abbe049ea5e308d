//! The exact values and visits of a policy.

use surefoot_base::Result;
use surefoot_nn::Team;

use crate::FiniteMdp;
use crate::linear::{self, Matrix, Problem, Side};
use crate::table::{add_scaled, dot, expect, normalise};

/// Everything about one policy. With a horizon, `v`, `q` and `advantage` are those of the first step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The policy, `[S, A]`.
    pub policy: Vec<f64>,
    /// J = E[Σ γᵗ rₜ] from the start distribution.
    pub value: f64,
    /// V, `[S]`.
    pub v: Vec<f64>,
    /// Q, `[S, A]`.
    pub q: Vec<f64>,
    /// Q − V, `[S, A]`.
    pub advantage: Vec<f64>,
    /// Σₜ γᵗ P(sₜ = s, the episode has not ended), `[S]`. These are the weights in every identity. They equal
    /// `occupancy` / (1 − γ) only where episodes never end.
    pub visits: Vec<f64>,
    /// `visits` scaled to sum to 1, `[S]`.
    pub occupancy: Vec<f64>,
    /// Vₜ for each step t of a horizon H, `[H, S]`; empty without a horizon.
    pub v_by_step: Vec<f64>,
    pub(crate) mdp: FiniteMdp,
}

impl FiniteMdp {
    /// Evaluates `policy`, `[S, A]` probabilities that are the same at every step.
    pub fn evaluate(&self, policy: &[f64]) -> Result<Evaluation> {
        let policy = self.checked_policy(policy)?;
        let (n_states, n_actions) = (self.n_states(), self.n_actions());
        let (chain, mut pool) = (self.discounted_chain(&policy), self.threads());
        let rewards = expect(&policy, &self.dynamics.rewards, n_actions);
        let (mut v_by_step, mut visits) = (Vec::new(), vec![0.0; n_states]);
        let next_v = if let Some(horizon) = self.horizon() {
            v_by_step.resize((horizon + 1) * n_states, 0.0);
            for step in (0..horizon).rev() {
                let (v, later) = v_by_step[step * n_states..].split_at_mut(n_states);
                chain.multiply(&mut pool.team(), Side::Plain, later, v);
                add_scaled(v, 1.0, &rewards);
            }
            self.for_each_step(&chain, |_, reached| add_scaled(&mut visits, 1.0, reached));
            let second = v_by_step[n_states..][..n_states].to_vec();
            v_by_step.truncate(horizon * n_states);
            second
        } else {
            let problems = [(Side::Plain, &rewards[..]), (Side::Transposed, self.start())];
            let problems = problems.map(|(side, b)| Problem { side, b, guess: None });
            let [v, reached] = linear::solve(&mut pool.team(), &chain, problems)?;
            // Iteration can leave a state that is never reached a rounding error below zero.
            visits = reached.iter().map(|x| x.max(0.0)).collect();
            v
        };
        let q = self.backup(&mut pool.team(), &next_v);
        let v = expect(&policy, &q, n_actions);
        let mut occupancy = visits.clone();
        normalise(&mut occupancy);
        let (value, advantage) = (dot(self.start(), &v), advantage(&q, &v));
        Ok(Evaluation { policy, value, v, q, advantage, visits, occupancy, v_by_step, mdp: self.clone() })
    }

    /// γP(s'|s) under `policy`, without the terminal transitions.
    pub(crate) fn discounted_chain(&self, policy: &[f64]) -> Matrix {
        let width = self.n_actions();
        Matrix::from_rows(self.n_states(), |state| {
            (state * width..(state + 1) * width).filter(|&pair| policy[pair] > 0.0).flat_map(|pair| {
                let weight = self.gamma() * policy[pair];
                let outcomes = self.dynamics.continuations(pair);
                outcomes.map(move |outcome| (outcome.next(), weight * outcome.probability))
            })
        })
    }

    /// Calls `visit` with t and γᵗ P(sₜ = ·) for each step of the horizon.
    fn for_each_step(&self, chain: &Matrix, mut visit: impl FnMut(usize, &[f64])) {
        let (mut reached, mut next) = (self.start().to_vec(), self.start().to_vec());
        for step in 0..self.horizon().unwrap_or(0) {
            visit(step, &reached);
            chain.multiply(&mut Team::default(), Side::Transposed, &reached, &mut next);
            std::mem::swap(&mut reached, &mut next);
        }
    }
}

fn advantage(q: &[f64], v: &[f64]) -> Vec<f64> {
    q.chunks(q.len() / v.len()).zip(v).flat_map(|(row, v)| row.iter().map(move |q| q - v)).collect()
}

impl Evaluation {
    /// Aₜ. Without a horizon it is the same at every step.
    fn advantage_at(&self, step: usize) -> Vec<f64> {
        if self.v_by_step.is_empty() {
            return self.advantage.clone();
        }
        let after_the_end = vec![0.0; self.v.len()];
        let q = self.mdp.backup(
            &mut Team::default(),
            self.v_by_step.chunks(self.v.len()).nth(step + 1).unwrap_or(&after_the_end),
        );
        advantage(&q, &expect(&self.policy, &q, self.mdp.n_actions()))
    }

    /// Every distinct Aₜ.
    pub(crate) fn advantages(&self) -> impl Iterator<Item = Vec<f64>> {
        (0..self.mdp.horizon().unwrap_or(1)).map(|step| self.advantage_at(step))
    }

    /// This policy's Aₜ(s, a), averaged over the times at which `visitor` is in s. Multiplied by the visitor's
    /// visits, it makes the identities of an endless MDP hold with a horizon too.
    pub(crate) fn mean_advantage(&self, visitor: &Evaluation) -> Vec<f64> {
        let mut mean = self.advantage.clone();
        if self.mdp.horizon().is_some() {
            let width = self.mdp.n_actions();
            let reachable = || (0..self.v.len()).filter(|&state| visitor.visits[state] > 0.0);
            reachable().for_each(|state| mean[state * width..][..width].fill(0.0));
            self.mdp.for_each_step(&self.mdp.discounted_chain(&visitor.policy), |step, reached| {
                let advantage = self.advantage_at(step);
                for state in reachable() {
                    let share = reached[state] / visitor.visits[state];
                    add_scaled(&mut mean[state * width..][..width], share, &advantage[state * width..]);
                }
            });
        }
        mean
    }
}
