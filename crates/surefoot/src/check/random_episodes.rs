//! Playing one environment at random, and noting what it does.

use std::time::{Duration, Instant};

use rand_distr::StandardNormal;
use surefoot_base::{Result, Watch};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{Element, Envs, Outcome, Rng, Status};

use crate::policy::{ObservedMask, is_bounded};

/// One episode, or as much of it as was played.
#[derive(Default)]
pub(super) struct Played {
    pub first: Vec<f32>,
    pub last: Vec<f32>,
    pub length: u64,
    pub total: f64,
    /// `Running` if it was not played to its end.
    pub end: Status,
}

/// The first environment of a batch, under uniformly random actions.
pub(super) struct RandomEpisodes {
    pub envs: Box<dyn Envs>,
    actions: Vec<Element>,
    action: Vec<f32>,
    observed_mask: Option<ObservedMask>,
    rng: Rng,
    observations: Vec<f32>,
    width: usize,
    /// The time spent inside the environment, and the steps that it took.
    pub busy: Duration,
    pub steps: u64,
}

impl RandomEpisodes {
    pub fn new(envs: Box<dyn Envs>) -> Result<Self> {
        let observed_mask = ObservedMask::find(&envs.spec().observation_space, &envs.spec().action_space)?;
        let (actions, width) = (envs.spec().action_space.elements(), envs.spec().observation_space.width());
        let (action, observations) = (vec![0.0; actions.len()], vec![0.0; width * envs.count()]);
        Ok(Self {
            envs,
            observed_mask,
            actions,
            action,
            rng: random::stream(0),
            observations,
            width,
            busy: Duration::ZERO,
            steps: 0,
        })
    }

    /// Starts an episode. A `seed` starts the environment's random stream anew, and that of the actions.
    pub fn reset(&mut self, seed: Option<u64>) -> Result<&[f32]> {
        match seed {
            Some(seed) => {
                let all: Vec<usize> = (0..self.envs.count()).collect();
                self.rng = random::stream(!seed);
                self.envs.reset(&all, Some(&vec![seed; all.len()]), &mut self.observations)?;
            }
            None => self.envs.reset(&[0], None, &mut self.observations[..self.width])?,
        }
        Ok(&self.observations[..self.width])
    }

    pub fn step(&mut self, watch: &dyn Watch) -> Result<(&[f32], Outcome)> {
        watch.check()?;
        let mut mask = self.envs.mask(0)?.unwrap_or_default().to_vec();
        if let Some(observed) = &self.observed_mask {
            mask.resize(self.actions.iter().filter_map(|element| element.choices()).sum(), true);
            observed.restrict(&self.observations, &mut mask);
        }
        let mut mask = &mask[..];
        for (value, &element) in self.action.iter_mut().zip(&self.actions) {
            *value = match element {
                Element::Choice(count) => {
                    let flags = mask.split_off(..count).unwrap_or_default();
                    let allowed: Vec<usize> = (0..flags.len()).filter(|&index| flags[index]).collect();
                    let draw =
                        self.rng.random_range(0..if allowed.is_empty() { count } else { allowed.len() });
                    allowed.get(draw).copied().unwrap_or(draw) as f32
                }
                Element::Real { low, high, whole } => {
                    let draw = match is_bounded(low, high) {
                        true => low + (high - low) * self.rng.random::<f32>(),
                        false => self.rng.sample::<f32, _>(StandardNormal).clamp(low, high),
                    };
                    if whole { draw.round() } else { draw.min(high) }
                }
            };
        }
        let (start, mut outcome) = (Instant::now(), [Outcome::default()]);
        self.envs.step(&[0], &self.action, &mut self.observations[..self.width], &mut outcome)?;
        (self.busy, self.steps) = (self.busy + start.elapsed(), self.steps + 1);
        Ok((&self.observations[..self.width], outcome[0]))
    }

    /// A checksum of each of the first `steps` observations and rewards after a reset with `seed`.
    pub fn trace(&mut self, seed: u64, steps: u64, watch: &dyn Watch) -> Result<Vec<(u32, u64)>> {
        let sum = |observation: &[f32]| crc32fast::hash(bytemuck::cast_slice(observation));
        let mut trace = vec![(sum(self.reset(Some(seed))?), 0)];
        for _ in 0..steps {
            let (observation, outcome) = self.step(watch)?;
            trace.push((sum(observation), outcome.reward.to_bits()));
            if matches!(outcome.status, Status::Terminated | Status::Truncated) {
                trace.push((sum(self.reset(None)?), 0));
            }
        }
        Ok(trace)
    }
}
