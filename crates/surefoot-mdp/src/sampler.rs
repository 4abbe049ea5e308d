//! Draws from an MDP, which makes it an environment.

use std::sync::Arc;

use surefoot_env::builtin::{Factory, factory};
use surefoot_env::random::RngExt;
use surefoot_env::{Action, Canvas, Env, Frame, Rng, Space, Step};

use crate::FiniteMdp;
use crate::mdp::Outcome;

/// Running sums of a distribution.
pub(crate) fn cumulative(probabilities: impl IntoIterator<Item = f64>) -> impl Iterator<Item = f64> {
    probabilities.into_iter().scan(0.0, |sum, probability| {
        *sum += probability;
        Some(*sum)
    })
}

/// An index drawn from running sums. It always takes one random number, which keeps shared streams in step.
pub(crate) fn draw(sums: &[f64], rng: &mut Rng) -> usize {
    let point = rng.random::<f64>() * sums[sums.len() - 1];
    sums[..sums.len() - 1].partition_point(|&sum| sum <= point)
}

pub(crate) struct Sampler {
    pub mdp: FiniteMdp,
    start_sums: Vec<f64>,
    outcome_sums: Vec<f64>,
}

impl Sampler {
    pub fn new(mdp: &FiniteMdp) -> Self {
        let dynamics = &mdp.dynamics;
        let groups = (0..dynamics.rewards.len()).map(|pair| &dynamics.outcomes[dynamics.span(pair)]);
        let sums = groups.flat_map(|group| cumulative(group.iter().map(|outcome| outcome.probability)));
        let start_sums = cumulative(mdp.start().iter().copied()).collect();
        Self { mdp: mdp.clone(), start_sums, outcome_sums: sums.collect() }
    }

    pub fn start(&self, rng: &mut Rng) -> usize {
        draw(&self.start_sums, rng)
    }

    pub fn step(&self, state: usize, action: usize, rng: &mut Rng) -> &Outcome {
        let span = self.mdp.dynamics.span(state * self.mdp.n_actions() + action);
        &self.mdp.dynamics.outcomes[span.start + draw(&self.outcome_sums[span], rng)]
    }
}

impl FiniteMdp {
    /// The MDP as an environment. The observation is the state's index, and the horizon is the time limit.
    pub fn factory(&self) -> Factory {
        let sampler = Arc::new(Sampler::new(self));
        factory(move || MdpEnv { sampler: sampler.clone(), state: 0 })
    }
}

struct MdpEnv {
    sampler: Arc<Sampler>,
    state: usize,
}

impl Env for MdpEnv {
    fn observation_space(&self) -> Space {
        Space::discrete(self.sampler.mdp.n_states())
    }

    fn action_space(&self) -> Space {
        Space::discrete(self.sampler.mdp.n_actions())
    }

    fn max_episode_steps(&self) -> Option<u64> {
        self.sampler.mdp.horizon().map(|steps| steps as u64)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.state = self.sampler.start(rng);
        observation[0] = self.state as f32;
    }

    fn step(&mut self, action: Action, rng: &mut Rng, observation: &mut [f32]) -> Step {
        let outcome = self.sampler.step(self.state, action.index(), rng);
        self.state = outcome.next();
        observation[0] = self.state as f32;
        Step { reward: outcome.reward, terminated: outcome.terminal(), truncated: false }
    }

    /// The states as a square of dots, row by row.
    fn render(&self) -> Option<Frame> {
        let states = self.sampler.mdp.n_states();
        let side = (states as f64).sqrt().ceil() as usize;
        let mut canvas =
            Canvas::new([0.5 * (side - 1) as f64, -0.5 * ((states - 1) / side) as f64], 1.6 * side as f64);
        let place = |state: usize| [[(state % side) as f64, -((state / side) as f64)]];
        (0..if side <= 64 { states } else { 0 })
            .for_each(|state| canvas.line(&place(state), 0.2, Canvas::GREY));
        canvas.line(&place(self.state), (0.01 * side as f64).max(0.4), Canvas::BLUE);
        Some(canvas.frame(5.0))
    }

    fn snapshot(&self) -> Option<Vec<f64>> {
        Some(vec![self.state as f64])
    }

    fn restore(&mut self, snapshot: &[f64]) -> Option<()> {
        let &[number] = snapshot else { return None };
        let state = number as usize;
        (state as f64 == number && state < self.sampler.mdp.n_states()).then(|| self.state = state)
    }
}
