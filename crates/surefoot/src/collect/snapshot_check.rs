//! Checking that snapshots really hold an environment's whole state.

use surefoot_base::{Error, Result, Watch};
use surefoot_env::{NoSnapshot, Outcome, random};
use surefoot_nn::Team;

use super::worker::RolloutWorker;
use crate::policy::Policy;

const STEPS: usize = 64;

impl RolloutWorker {
    /// Plays on from a snapshot twice and compares. Returns the reason if snapshots cannot be trusted.
    ///
    /// If they can, the next collection goes exactly as it would have gone without the check.
    pub(super) fn check_snapshots(&mut self, policy: &Policy, watch: &dyn Watch) -> Result<Option<String>> {
        let rngs = self.rngs.clone();
        let last_observations = self.resume_episodes(policy)?;
        let snapshots: Result<Vec<_>, _> =
            (0..last_observations.len()).map(|env| self.stepper.envs.snapshot(env)).collect();
        let mut undisturbed = true;
        let fault = match snapshots {
            Err(reason) if reason.is::<NoSnapshot>() => Some(reason.to_string()),
            Err(failure) => return Err(failure.into()),
            Ok(snapshots) => {
                let so_far = self.stepper.episodes_so_far[0];
                let mut play = || {
                    let trace = self.trace(policy, &last_observations[0], watch)?;
                    self.stepper.episodes_so_far[0] = so_far;
                    self.stepper.envs.restore(0, &snapshots[0], None)?;
                    Ok::<_, Error>(trace)
                };
                let parting = play()?.into_iter().zip(play()?).position(|(first, second)| first != second);
                undisturbed = parting.is_none();
                parting.map(|step| {
                    format!(
                        "a replay from a snapshot differs at step {}, so the snapshot misses some state",
                        step + 1
                    )
                })
            }
        };
        if undisturbed {
            self.last_observations = Some(last_observations);
        } else {
            self.rngs.clone_from_slice(&rngs);
        }
        self.trusts_snapshots = fault.is_none();
        Ok(fault)
    }

    /// What the first environment does from `observation` on, under a fixed stream of actions.
    fn trace(
        &mut self,
        policy: &Policy,
        observation: &[f32],
        watch: &dyn Watch,
    ) -> Result<Vec<(Outcome, Vec<f32>)>> {
        let (stepper, mut rng) = (&mut self.stepper, random::stream(0));
        stepper.deactivate_all();
        stepper.activate(0, observation);
        let step = |_| {
            watch.check()?;
            stepper.choose(&mut Team::default(), policy, |_, _, distribution, action| {
                distribution.sample(&mut rng, action)
            })?;
            stepper.step(policy)?;
            let result = (stepper.outcomes[0], stepper.observation(0).into());
            if !result.0.status.goes_on() {
                stepper.reset(policy, 0, None)?;
            }
            Ok(result)
        };
        (0..STEPS).map(step).collect()
    }
}
