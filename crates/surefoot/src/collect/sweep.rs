//! Holding continuous actions at one size for a few steps, to see what that size earns.

use serde::{Deserialize, Serialize};
use surefoot_base::{Result, Watch};
use surefoot_env::random::{self, RngExt};
use surefoot_env::{Rng, Status};
use surefoot_nn::Team;

use super::worker::RolloutWorker;
use crate::policy::Policy;
use crate::streams::env_seed;

pub(crate) const SWEEP_STEPS: usize = 16;

/// One short episode in each environment. Equal seeds give equal starts, signs and other actions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    pub seed: u64,
    /// The elements of the action whose sample is held at zero, and those held at the size, each with a random sign.
    pub resting: Vec<usize>,
    pub moving: Vec<usize>,
    /// Each episode takes between half of this and all of it, so that sizes a factor of 2 apart leave no gap.
    pub size: f32,
}

/// One episode of a [`Sweep`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepEpisode {
    pub size: f32,
    /// Zero after its end, and minus infinity where the simulation broke down.
    pub rewards: [f64; SWEEP_STEPS],
}

impl RolloutWorker {
    /// Runs `sweep`. The next collection starts new episodes, as it would have without it.
    pub(super) fn sweep(
        &mut self,
        policy: &Policy,
        sweep: &Sweep,
        watch: &dyn Watch,
    ) -> Result<Vec<SweepEpisode>> {
        self.last_observations = None;
        let stepper = &mut self.stepper;
        let stream = |env: usize| random::stream(random::derive(sweep.seed, (stepper.first + env) as u64));
        let mut rngs: Vec<Rng> = (0..self.rngs.len()).map(stream).collect();
        let seeds: Vec<u64> = rngs.iter_mut().map(|rng| env_seed(rng.random())).collect();
        let sizes: Vec<f32> = rngs.iter_mut().map(|rng| sweep.size * 0.5_f32.powf(rng.random())).collect();
        let signs: Vec<Vec<bool>> =
            rngs.iter_mut().map(|rng| sweep.moving.iter().map(|_| rng.random()).collect()).collect();
        let mut episodes: Vec<_> =
            sizes.iter().map(|size| SweepEpisode { size: size.abs(), rewards: [0.0; SWEEP_STEPS] }).collect();
        stepper.start_all(policy, &seeds)?;
        let mut step = 0;
        while step < SWEEP_STEPS && !stepper.active.is_empty() {
            watch.check()?;
            stepper.choose(&mut Team::default(), policy, |_, env, distribution, sample| {
                distribution.sample(&mut rngs[env], sample);
                sweep.resting.iter().for_each(|&slot| sample[slot] = 0.0);
                for (&slot, &is_positive) in sweep.moving.iter().zip(&signs[env]) {
                    sample[slot] = if is_positive { sizes[env] } else { -sizes[env] };
                }
            })?;
            stepper.step_unchecked(policy)?;
            stepper.deactivate(|stepper, row| {
                let outcome = stepper.outcomes[row];
                let is_sound = outcome.reward.is_finite()
                    && outcome.status != Status::Restarted
                    && policy.encoder.find_fault(stepper.observation(row)).is_none();
                episodes[stepper.active[row]].rewards[step] =
                    if is_sound { outcome.reward } else { f64::NEG_INFINITY };
                Ok(!is_sound || !outcome.status.goes_on())
            })?;
            step += 1;
        }
        Ok(episodes)
    }
}
