//! A policy acting in a batch of environments: the steps that training, vine and evaluation share.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use surefoot_base::{Error, Result};
use surefoot_env::{Envs, FrameStack, Outcome, Status};
use surefoot_nn::Team;

use crate::policy::{Actor, Distribution, MaskJoiner, Policy, check_spaces};
use crate::spacing::{resize, spaced};

/// How far an episode has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EpisodeProgress {
    pub steps: u64,
    pub reward: f64,
}

/// How environments are presented to a policy.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EnvOptions {
    /// A time limit in place of the environments' own.
    pub max_episode_steps: Option<u64>,
    /// Whether to obey action masks.
    pub action_masking: bool,
    /// The observations that the policy sees at once.
    pub frame_stack: usize,
    /// Whether learning gets rewards cut to [−1, 1].
    pub clip_rewards: bool,
}

/// Environments, with one row of each buffer for every one of them that is `active`.
pub(crate) struct Stepper {
    pub envs: Box<dyn Envs>,
    /// The index in the whole run of the first environment.
    pub first: usize,
    time_limit: u64,
    masking: bool,
    pub masks: MaskJoiner,
    clips_rewards: bool,
    width: usize,
    /// The origin of a frame, if the environments leave it to be taken off here.
    origin: Vec<f64>,
    /// If frames are stacked: how, and the environments' own observations.
    stack: Option<(FrameStack, Vec<f32>)>,
    /// One per environment, active or not.
    pub episodes_so_far: Vec<EpisodeProgress>,
    pub active: Vec<usize>,
    observations: Vec<f32>,
    /// The observations before the last step.
    previous: Vec<f32>,
    actor: Actor,
    samples: Vec<f32>,
    actions: Vec<f32>,
    pub outcomes: Vec<Outcome>,
}

impl Stepper {
    pub fn new(envs: Box<dyn Envs>, first: usize, options: EnvOptions) -> Result<Self> {
        let spec = envs.spec();
        check_spaces(&spec.observation_space, &spec.action_space)?;
        let stack =
            (options.frame_stack > 1).then(|| FrameStack::new(&spec.observation_space, options.frame_stack));
        Ok(Self {
            first,
            time_limit: options.max_episode_steps.or(spec.max_episode_steps).unwrap_or(u64::MAX),
            masking: options.action_masking,
            masks: MaskJoiner::default(),
            clips_rewards: options.clip_rewards,
            stack: stack.transpose().map_err(Error::Invalid)?.map(|stack| (stack, Vec::new())),
            width: spec.observation_space.width() * options.frame_stack,
            episodes_so_far: spaced(vec![EpisodeProgress::default(); envs.count()]),
            origin: Vec::new(),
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

    /// A stepper like the one that `policy` trained on, with raw rewards.
    pub fn for_policy(envs: Box<dyn Envs>, policy: &Policy, max_episode_steps: Option<u64>) -> Result<Self> {
        check_spaces(&envs.spec().observation_space, &envs.spec().action_space)?;
        let (frame_stack, action_masking) =
            (policy.frames_for(envs.spec())?, policy.description.action_masking);
        Self::new(envs, 0, EnvOptions { max_episode_steps, action_masking, frame_stack, clip_rewards: false })
    }

    /// Makes the observations that follow relative to the `policy`'s origin.
    pub fn follow_origin(&mut self, policy: &Policy) {
        // Environments may do their own stacking.
        let origin = if self.stack.is_some() { policy.frame_origin() } else { policy.origin() };
        self.origin = if self.envs.set_origin(origin) { Vec::new() } else { origin.into() };
    }

    /// Makes every environment active, in a new episode with a new random stream.
    pub fn start_all(&mut self, policy: &Policy, seeds: &[u64]) -> Result<()> {
        self.follow_origin(policy);
        self.active = spaced(0..self.envs.count());
        resize(&mut self.observations, self.active.len() * self.width);
        self.episodes_so_far.fill(EpisodeProgress::default());
        self.reset_rows(0..self.active.len(), Some(seeds))?;
        self.check_observations(policy)
    }

    fn reset_rows(&mut self, rows: Range<usize>, seeds: Option<&[u64]>) -> Result<()> {
        let observations = &mut self.observations[rows.start * self.width..rows.end * self.width];
        let Some((stack, frames)) = &mut self.stack else {
            self.envs.reset(&self.active[rows], seeds, observations)?;
            take_off(&self.origin, observations);
            return Ok(());
        };
        resize(frames, rows.len() * stack.frame_width());
        self.envs.reset(&self.active[rows], seeds, frames)?;
        take_off(&self.origin, frames);
        for (frame, observation) in
            frames.chunks(stack.frame_width()).zip(observations.chunks_mut(self.width))
        {
            stack.push(None, frame, observation);
        }
        Ok(())
    }

    #[inline]
    fn step_envs(&mut self) -> Result<()> {
        let Some((stack, frames)) = &mut self.stack else {
            self.envs.step(&self.active, &self.actions, &mut self.observations, &mut self.outcomes)?;
            take_off(&self.origin, &mut self.observations);
            return Ok(());
        };
        resize(frames, self.active.len() * stack.frame_width());
        self.envs.step(&self.active, &self.actions, frames, &mut self.outcomes)?;
        take_off(&self.origin, frames);
        for (row, frame) in frames.chunks(stack.frame_width()).enumerate() {
            let span = row * self.width..(row + 1) * self.width;
            let is_new = matches!(self.outcomes[row].status, Status::Started | Status::Restarted);
            stack.push((!is_new).then(|| &self.previous[span.clone()]), frame, &mut self.observations[span]);
        }
        Ok(())
    }

    /// Makes `env`, which must come after the active ones, active where it stands.
    pub fn activate(&mut self, env: usize, observation: &[f32]) {
        self.active.push(env);
        self.observations.extend_from_slice(observation);
    }

    /// Makes inactive each row for which `is_done`. The rows keep their numbers until all have been asked.
    pub fn deactivate(&mut self, mut is_done: impl FnMut(&mut Self, usize) -> Result<bool>) -> Result<()> {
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

    pub fn deactivate_all(&mut self) {
        self.active.clear();
        self.observations.clear();
    }

    /// Starts a new episode in `row`.
    pub fn reset(&mut self, policy: &Policy, row: usize, seed: Option<u64>) -> Result<()> {
        self.episodes_so_far[self.active[row]] = EpisodeProgress::default();
        self.reset_rows(row..row + 1, seed.as_ref().map(std::slice::from_ref))?;
        match policy.encoder.find_fault(self.observation(row)) {
            Some((_, fault)) => Err(self.fault(row, &format!("observation {fault}"))),
            None => Ok(()),
        }
    }

    /// Lets `choose(row, env, distribution, sample)` pick each active environment's next action.
    #[inline]
    pub fn choose(
        &mut self,
        team: &mut Team,
        policy: &Policy,
        mut choose: impl FnMut(usize, usize, Distribution, &mut [f32]),
    ) -> Result<()> {
        let layout = &*policy.layout;
        self.actor.compute(team, policy, &self.observations)?;
        for row in 0..if self.masking && layout.logits > 0 { self.active.len() } else { 0 } {
            let given = self.envs.mask(self.active[row])?;
            if let Some(mask) = self.masks.join(policy, &self.observations[row * self.width..], given)
                && let Err(fault) = layout.apply_mask(mask, &mut self.actor.outputs[row * layout.width..])
            {
                return Err(self.fault(row, &fault));
            }
        }
        self.actor.distributions.set(layout, &self.actor.outputs);
        resize(&mut self.samples, self.active.len() * layout.action_width);
        layout.specialize(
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
        self.step_unchecked(policy)?;
        for row in 0..self.outcomes.len() {
            let reward = &mut self.outcomes[row].reward;
            if !(*reward as f32).is_finite() {
                let fault = format!("the reward is {reward:?}, and must be finite in float32");
                return Err(self.fault(row, &fault));
            }
            if self.clips_rewards {
                *reward = reward.clamp(-1.0, 1.0);
            }
        }
        self.check_observations(policy)
    }

    /// The same with raw rewards, and without the check.
    #[inline]
    pub fn step_unchecked(&mut self, policy: &Policy) -> Result<()> {
        resize(&mut self.actions, self.samples.len());
        policy.bounds.ready(&self.samples, &mut self.actions);
        resize(&mut self.previous, self.observations.len());
        std::mem::swap(&mut self.previous, &mut self.observations);
        resize(&mut self.outcomes, self.active.len());
        self.step_envs()?;
        for (row, &env) in self.active.iter().enumerate() {
            let (outcome, so_far) = (&mut self.outcomes[row], &mut self.episodes_so_far[env]);
            if matches!(outcome.status, Status::Started | Status::Restarted) {
                outcome.reward = 0.0;
                continue;
            }
            *so_far = EpisodeProgress { steps: so_far.steps + 1, reward: so_far.reward + outcome.reward };
            if outcome.status.goes_on() && so_far.steps >= self.time_limit {
                outcome.status = Status::Truncated;
            }
            if outcome.status == Status::Terminated {
                // Nothing follows, so environments return all sorts of dummies here.
                let span = row * self.width..(row + 1) * self.width;
                self.observations[span.clone()].copy_from_slice(&self.previous[span]);
            }
        }
        Ok(())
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
                self.episodes_so_far[env].steps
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
        let (outputs, action) = (policy.layout.width, policy.layout.action_width);
        [
            &self.previous[row * self.width..][..self.width],
            &self.actor.outputs[row * outputs..][..outputs],
            &self.samples[row * action..][..action],
        ]
    }

    /// The actions that `row` allows now, unless it allows all or, as at the end of an episode it may, none.
    pub fn mask(&mut self, policy: &Policy, row: usize) -> Result<Option<Vec<bool>>> {
        let mask =
            if self.masking && policy.layout.logits > 0 { self.envs.mask(self.active[row])? } else { None };
        let mut masks = MaskJoiner::default();
        let mask = masks.join(policy, &self.observations[row * self.width..], mask);
        Ok(mask.filter(|mask| policy.layout.apply_mask(mask, &mut []).is_ok()).map(<[bool]>::to_vec))
    }
}

#[inline]
fn take_off(origin: &[f64], frames: &mut [f32]) {
    for (origin, value) in origin.iter().cycle().zip(frames) {
        *value = (f64::from(*value) - origin) as f32;
    }
}
