//! A policy acting in a batch of environments: the steps that training, vine and evaluation share.

use serde::{Deserialize, Serialize};
use surefoot_env::{Envs, Outcome, Status};

use crate::error::{Error, Result};
use crate::policy::{Actor, Distribution, Policy, check_spaces};
use crate::spacing::{resize, spaced};

/// How far an episode has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub steps: u64,
    pub reward: f64,
}

/// Environments, with one row of each buffer for every one of them that is `active`.
pub(crate) struct Stage {
    pub envs: Box<dyn Envs>,
    /// The index in the whole run of the first environment.
    pub first: usize,
    time_limit: u64,
    masking: bool,
    width: usize,
    /// One per environment, active or not.
    pub tallies: Vec<Tally>,
    pub active: Vec<usize>,
    observations: Vec<f32>,
    /// The observations before the last step.
    previous: Vec<f32>,
    actor: Actor,
    samples: Vec<f32>,
    actions: Vec<f32>,
    pub outcomes: Vec<Outcome>,
}

impl Stage {
    /// `time_limit` takes the place of the environments' own.
    pub fn new(envs: Box<dyn Envs>, first: usize, time_limit: Option<u64>, masking: bool) -> Result<Self> {
        let spec = envs.spec();
        check_spaces(&spec.observation_space, &spec.action_space)?;
        Ok(Self {
            first,
            time_limit: time_limit.or(spec.max_episode_steps).unwrap_or(u64::MAX),
            masking,
            width: spec.observation_space.width(),
            tallies: spaced(vec![Tally::default(); envs.count()]),
            active: Vec::new(),
            observations: Vec::new(),
            previous: Vec::new(),
            actor: Actor::default(),
            samples: Vec::new(),
            actions: Vec::new(),
            outcomes: Vec::new(),
            envs,
        })
    }

    /// Makes every environment active, in a new episode with a new random stream.
    pub fn start_all(&mut self, policy: &Policy, seeds: &[u64]) -> Result<()> {
        self.active = spaced(0..self.envs.count());
        resize(&mut self.observations, self.active.len() * self.width);
        self.tallies.fill(Tally::default());
        self.envs.reset(&self.active, Some(seeds), &mut self.observations)?;
        self.check_observations(policy)
    }

    /// Makes `env`, which must come after the active ones, active where it stands.
    pub fn activate(&mut self, env: usize, observation: &[f32]) {
        self.active.push(env);
        self.observations.extend_from_slice(observation);
    }

    /// Makes inactive each row for which `is_done`. The rows keep their numbers until all have been asked.
    pub fn retire(&mut self, mut is_done: impl FnMut(&mut Self, usize) -> Result<bool>) -> Result<()> {
        let mut kept = 0;
        for row in 0..self.active.len() {
            if !is_done(self, row)? {
                self.active[kept] = self.active[row];
                self.observations.copy_within(row * self.width..(row + 1) * self.width, kept * self.width);
                kept += 1;
            }
        }
        self.active.truncate(kept);
        self.observations.truncate(kept * self.width);
        Ok(())
    }

    pub fn retire_all(&mut self) {
        self.active.clear();
        self.observations.clear();
    }

    /// Starts a new episode in `row`.
    pub fn reset(&mut self, policy: &Policy, row: usize, seed: Option<u64>) -> Result<()> {
        let (env, observation) = (self.active[row], &mut self.observations[row * self.width..][..self.width]);
        self.tallies[env] = Tally::default();
        self.envs.reset(&[env], seed.as_ref().map(std::slice::from_ref), observation)?;
        match policy.encoder.find_fault(observation) {
            Some((_, fault)) => Err(self.fault(row, &format!("observation {fault}"))),
            None => Ok(()),
        }
    }

    /// Lets `choose(row, env, distribution, sample)` pick each active environment's next action.
    #[inline]
    pub fn choose(
        &mut self,
        policy: &Policy,
        mut choose: impl FnMut(usize, usize, Distribution, &mut [f32]),
    ) -> Result<()> {
        let family = &*policy.family;
        let mut bad_mask = None;
        self.actor.decide(policy, &self.observations, |outputs| {
            if self.masking && family.logits > 0 {
                for (row, &env) in self.active.iter().enumerate() {
                    if let Some(mask) = self.envs.mask(env)?
                        && let Err(fault) = family.apply_mask(mask, &mut outputs[row * family.width..])
                    {
                        bad_mask = Some((row, fault));
                    }
                }
            }
            Ok(())
        })?;
        if let Some((row, fault)) = bad_mask {
            return Err(self.fault(row, &fault));
        }
        resize(&mut self.samples, self.active.len() * family.action_width);
        family.specialize(
            #[inline(always)]
            |layout| {
                let width = layout.action_width();
                for (row, &env) in self.active.iter().enumerate() {
                    choose(
                        row,
                        env,
                        self.actor.distributions.row_in(layout, row),
                        &mut self.samples[row * width..][..width],
                    );
                }
            },
        );
        Ok(())
    }

    /// Takes the chosen actions, applies the time limit, and checks what comes back.
    #[inline]
    pub fn step(&mut self, policy: &Policy) -> Result<()> {
        resize(&mut self.actions, self.samples.len());
        policy.bounds.ready(&self.samples, &mut self.actions);
        resize(&mut self.previous, self.observations.len());
        std::mem::swap(&mut self.previous, &mut self.observations);
        resize(&mut self.outcomes, self.active.len());
        self.envs.step(&self.active, &self.actions, &mut self.observations, &mut self.outcomes)?;
        for (row, &env) in self.active.iter().enumerate() {
            let (outcome, tally) = (&mut self.outcomes[row], &mut self.tallies[env]);
            if matches!(outcome.status, Status::Started | Status::Restarted) {
                continue;
            }
            *tally = Tally { steps: tally.steps + 1, reward: tally.reward + outcome.reward };
            if outcome.status == Status::Running && tally.steps >= self.time_limit {
                outcome.status = Status::Truncated;
            }
            if !(outcome.reward as f32).is_finite() {
                let fault = format!("the reward is {:?}, and must be finite in float32", outcome.reward);
                return Err(self.fault(row, &fault));
            }
        }
        self.check_observations(policy)
    }

    #[inline]
    fn check_observations(&self, policy: &Policy) -> Result<()> {
        match policy.encoder.find_fault(&self.observations) {
            Some((row, fault)) => Err(self.fault(row, &format!("observation {fault}"))),
            None => Ok(()),
        }
    }

    /// An error that says where `row` is.
    #[cold]
    pub fn fault(&self, row: usize, what: &str) -> Error {
        let env = self.active[row];
        Error::Env(
            format!(
                "environment {}, step {} of its episode: {what}",
                self.first + env,
                self.tallies[env].steps
            )
            .into(),
        )
    }

    #[inline]
    pub fn observation(&self, row: usize) -> &[f32] {
        &self.observations[row * self.width..][..self.width]
    }

    /// What `row` saw, computed and sampled before the last step.
    #[inline]
    pub fn last_decision(&self, policy: &Policy, row: usize) -> [&[f32]; 3] {
        let (outputs, action) = (policy.family.width, policy.family.action_width);
        [
            &self.previous[row * self.width..][..self.width],
            &self.actor.outputs[row * outputs..][..outputs],
            &self.samples[row * action..][..action],
        ]
    }

    /// The actions that `row` allows now, unless it allows all or, as at the end of an episode it may, none.
    pub fn mask(&mut self, policy: &Policy, row: usize) -> Result<Option<Vec<bool>>> {
        let mask =
            if self.masking && policy.family.logits > 0 { self.envs.mask(self.active[row])? } else { None };
        Ok(mask.filter(|mask| policy.family.apply_mask(mask, &mut []).is_ok()).map(<[bool]>::to_vec))
    }
}
