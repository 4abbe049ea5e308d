//! The MDP itself: how it is built and stored.

use std::ops::Range;
use std::sync::Arc;

use surefoot_base::{Result, cores, refuse};
use surefoot_nn::{Team, ThreadPool};

use crate::validate::{self, Axis, MAX_TRANSITIONS};

const SHARED_OUTCOMES: usize = 50_000;

/// One thing that can happen when an action is taken in a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// Where the action is taken.
    pub state: usize,
    /// The action.
    pub action: usize,
    /// The state that follows. After a terminal transition it is only the final observation.
    pub next: usize,
    /// The chance of this transition, given the state and action.
    pub probability: f64,
    /// What it pays.
    pub reward: f64,
    /// Whether it ends the episode, by leading to an absorbing state that pays nothing.
    pub terminal: bool,
}

/// A [`Transition`] in half the space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pair: u32,
    next_and_terminal: u32,
    pub probability: f64,
    pub reward: f64,
}

impl Outcome {
    pub fn next(&self) -> usize {
        (self.next_and_terminal >> 1) as usize
    }

    pub fn terminal(&self) -> bool {
        self.next_and_terminal & 1 == 1
    }
}

/// Everything but the discount and the horizon. A pair is `state * n_actions + action`.
#[derive(Debug)]
pub(crate) struct Dynamics {
    pub states: Axis,
    pub actions: Axis,
    /// Sorted by pair.
    pub outcomes: Vec<Outcome>,
    offsets: Vec<u32>,
    /// The expected reward of each pair.
    pub rewards: Vec<f64>,
    pub start: Vec<f64>,
}

impl Dynamics {
    pub fn label(&self, pair: usize) -> String {
        let width = self.actions.count;
        format!("{}, {}", self.states.label(pair / width), self.actions.label(pair % width))
    }

    /// Where a pair's outcomes are.
    pub fn span(&self, pair: usize) -> Range<usize> {
        self.offsets[pair] as usize..self.offsets[pair + 1] as usize
    }

    /// The outcomes of a pair after which the episode goes on.
    pub fn continuations(&self, pair: usize) -> impl Iterator<Item = &Outcome> {
        self.outcomes[self.span(pair)].iter().filter(|outcome| !outcome.terminal())
    }

    fn add(&mut self, transition: Transition) -> Result<()> {
        let Transition { state, action, next, probability, reward, terminal } = transition;
        let place = || format!("{}, {}", self.states.label(state), self.actions.label(action));
        self.states.check_index(state, place)?;
        self.actions.check_index(action, place)?;
        self.states.check_index(next, place)?;
        validate::probability(probability, || format!("{}, next {}", place(), self.states.label(next)))?;
        validate::reward(reward, place)?;
        if self.outcomes.len() == MAX_TRANSITIONS {
            refuse!("an MDP can have at most {MAX_TRANSITIONS} transitions");
        }
        if probability > 0.0 {
            let pair = (state * self.actions.count + action) as u32;
            let next_and_terminal = (next as u32) << 1 | u32::from(terminal);
            self.outcomes.push(Outcome { pair, next_and_terminal, probability, reward });
        }
        Ok(())
    }

    /// Groups the outcomes by pair, and makes each group sum to exactly 1.
    fn index(&mut self) -> Result<()> {
        self.outcomes.shrink_to_fit();
        if !self.outcomes.is_sorted_by_key(|outcome| outcome.pair) {
            self.outcomes.sort_by_key(|outcome| outcome.pair);
        }
        for pair in 0..self.states.count * self.actions.count {
            let first = self.offsets[pair] as usize;
            let count = self.outcomes[first..].iter().take_while(|row| row.pair as usize == pair).count();
            if count == 0 {
                refuse!("{}: there is no transition; the probabilities must sum to 1", self.label(pair));
            }
            let group = &mut self.outcomes[first..][..count];
            let total: f64 = group.iter().map(|outcome| outcome.probability).sum();
            group.iter_mut().for_each(|outcome| outcome.probability /= total);
            self.rewards.push(group.iter().map(|outcome| outcome.probability * outcome.reward).sum());
            self.offsets.push((first + count) as u32);
            validate::total(total, || self.label(pair))?;
        }
        Ok(())
    }
}

/// A Markov decision process with S states and A actions, stored sparsely. Clones share their storage.
#[derive(Clone, Debug)]
pub struct FiniteMdp {
    pub(crate) dynamics: Arc<Dynamics>,
    gamma: f64,
    horizon: Option<usize>,
}

impl FiniteMdp {
    /// From `transitions` `[S, A, S]`, `rewards` `[S, A]` and the `start` distribution `[S]`.
    pub fn from_dense(
        n_states: usize,
        n_actions: usize,
        transitions: &[f64],
        rewards: &[f64],
        start: &[f64],
        gamma: f64,
        horizon: Option<usize>,
    ) -> Result<Self> {
        let (states, actions) = (Axis::numbered("state", n_states)?, Axis::numbered("action", n_actions)?);
        validate::shape("transitions", transitions, &[&states, &actions, &states])?;
        validate::shape("rewards", rewards, &[&states, &actions])?;
        let listed =
            transitions.chunks(n_states).zip(rewards).enumerate().flat_map(|(pair, (row, &reward))| {
                let (state, action) = (pair / n_actions, pair % n_actions);
                let entries = row.iter().enumerate().filter(|(_, probability)| **probability != 0.0);
                entries.map(move |(next, &probability)| Transition {
                    state,
                    action,
                    next,
                    probability,
                    reward,
                    terminal: false,
                })
            });
        Self::build(states, actions, listed, start, gamma, horizon)
    }

    /// From transitions in any order. The probabilities of duplicates add up, and each keeps its own reward.
    pub fn from_transitions(
        n_states: usize,
        n_actions: usize,
        transitions: impl IntoIterator<Item = Transition>,
        start: &[f64],
        gamma: f64,
        horizon: Option<usize>,
    ) -> Result<Self> {
        let (states, actions) = (Axis::numbered("state", n_states)?, Axis::numbered("action", n_actions)?);
        Self::build(states, actions, transitions, start, gamma, horizon)
    }

    pub(crate) fn build(
        states: Axis,
        actions: Axis,
        transitions: impl IntoIterator<Item = Transition>,
        start: &[f64],
        gamma: f64,
        horizon: Option<usize>,
    ) -> Result<Self> {
        validate::discount(gamma, horizon, states.count)?;
        if states.count.saturating_mul(actions.count) > MAX_TRANSITIONS {
            refuse!("{} states × {} actions is more than {MAX_TRANSITIONS}", states.count, actions.count);
        }
        validate::shape("start", start, &[&states])?;
        let mut start = start.to_vec();
        states.renormalise(&mut start, || "start".into())?;
        let mut dynamics =
            Dynamics { states, actions, outcomes: Vec::new(), offsets: vec![0], rewards: Vec::new(), start };
        transitions.into_iter().try_for_each(|transition| dynamics.add(transition))?;
        dynamics.index()?;
        Ok(Self { dynamics: Arc::new(dynamics), gamma, horizon })
    }

    /// The same MDP with another discount.
    pub fn with_gamma(&self, gamma: f64) -> Result<Self> {
        validate::discount(gamma, self.horizon, self.n_states())?;
        Ok(Self { gamma, ..self.clone() })
    }

    /// The same MDP with another horizon.
    pub fn with_horizon(&self, horizon: Option<usize>) -> Result<Self> {
        validate::discount(self.gamma, horizon, self.n_states())?;
        Ok(Self { horizon, ..self.clone() })
    }

    /// S.
    pub fn n_states(&self) -> usize {
        self.dynamics.states.count
    }

    /// A.
    pub fn n_actions(&self) -> usize {
        self.dynamics.actions.count
    }

    /// The discount.
    pub fn gamma(&self) -> f64 {
        self.gamma
    }

    /// The number of steps after which nothing more is earned.
    pub fn horizon(&self) -> Option<usize> {
        self.horizon
    }

    /// The distribution of the first state, `[S]`.
    pub fn start(&self) -> &[f64] {
        &self.dynamics.start
    }

    /// The states' names, if they have any.
    pub fn state_names(&self) -> Option<&[String]> {
        self.dynamics.states.names.as_deref()
    }

    /// The actions' names, if they have any.
    pub fn action_names(&self) -> Option<&[String]> {
        self.dynamics.actions.names.as_deref()
    }

    /// Every transition that can happen, by state and then action.
    pub fn transitions(&self) -> impl Iterator<Item = Transition> {
        self.dynamics.outcomes.iter().map(|outcome| Transition {
            state: outcome.pair as usize / self.n_actions(),
            action: outcome.pair as usize % self.n_actions(),
            next: outcome.next(),
            probability: outcome.probability,
            reward: outcome.reward,
            terminal: outcome.terminal(),
        })
    }

    /// The policy that takes every action equally often, `[S, A]`.
    pub fn uniform_policy(&self) -> Vec<f64> {
        vec![1.0 / self.n_actions() as f64; self.dynamics.rewards.len()]
    }

    /// A user's policy, checked and renormalised.
    pub(crate) fn checked_policy(&self, policy: &[f64]) -> Result<Vec<f64>> {
        let Dynamics { states, actions, .. } = &*self.dynamics;
        validate::shape("the policy", policy, &[states, actions])?;
        let mut policy = policy.to_vec();
        for (state, row) in policy.chunks_mut(actions.count).enumerate() {
            actions.renormalise(row, || format!("the policy in {}", states.label(state)))?;
        }
        Ok(policy)
    }

    /// Q of one pair, given V of the step after.
    pub(crate) fn action_value(&self, pair: usize, v: &[f64]) -> f64 {
        let onward = self.dynamics.continuations(pair).map(|outcome| outcome.probability * v[outcome.next()]);
        self.dynamics.rewards[pair] + self.gamma * onward.sum::<f64>()
    }

    /// Q of every pair, given V of the step after.
    pub(crate) fn backup(&self, team: &mut Team, v: &[f64]) -> Vec<f64> {
        let mut q = vec![0.0; self.dynamics.rewards.len()];
        team.split(&mut q, 1, |first, q| {
            (first..).zip(q).for_each(|(pair, q)| *q = self.action_value(pair, v))
        });
        q
    }

    /// All the cores if the MDP is large enough to repay starting threads, and else this one.
    pub(crate) fn threads(&self) -> ThreadPool {
        ThreadPool::new(if self.dynamics.outcomes.len() < SHARED_OUTCOMES { 1 } else { cores() })
    }
}
