//! From a rollout to weighted samples: the target, less the baseline.

mod baseline;
mod critic;
mod rewards;
mod running;
mod samples;
mod targets;
mod vine;

use std::borrow::Cow;

pub use baseline::BaselineFunction;
pub(crate) use baseline::LinearBaseline;
pub(crate) use critic::{Critic, Form, ValueNetwork};
pub(crate) use rewards::{RewardScale, with_offset};
pub(crate) use running::{RunningTargets, Unit};
pub(crate) use samples::{Samples, Trial};
use surefoot_env::Rng;
use surefoot_nn::Team;

use crate::collect::{End, Rollout, Segment, VinePlan};
use crate::error::Result;
use crate::learner::Learner;
use crate::settings::{Baseline, Settings, Target};
use crate::spacing::{make_room, resize};

/// What an estimate depends on besides the rollout.
#[derive(Clone, Copy)]
pub(crate) struct Estimator<'a> {
    pub settings: &'a Settings,
    pub learner: &'a Learner,
    pub user_baseline: Option<&'a BaselineFunction>,
    pub vine: Option<VinePlan>,
}

impl Estimator<'_> {
    /// Fills `samples`. Nothing is fitted here, so no batch is judged by a baseline that has seen it.
    pub fn estimate(
        self,
        team: &mut Team,
        rollout: &Rollout,
        rng: &mut Rng,
        samples: &mut Samples,
    ) -> Result<()> {
        let Learner { policy, critic, .. } = self.learner;
        policy.encoder.encode_many(team, &rollout.observations, &mut samples.inputs)?;
        samples.old.set_many(team, &policy.family, &rollout.outputs);
        let (state_values, last_values) = match critic {
            Some(critic) => self.consult(team, critic, rollout, rng, samples)?,
            None => Default::default(),
        };
        resize(&mut samples.targets, rollout.rows());
        samples.value_offset = self.learner.value_offset(self.settings);
        let rewards = match self.learner.ledger.rewards.offset {
            0.0 => Cow::from(&rollout.rewards),
            offset => rollout.rewards.iter().map(|reward| reward - offset).collect(),
        };
        for (index, segment) in rollout.segments.iter().enumerate() {
            let last = last_values.get(index).filter(|_| segment.end != End::Terminated);
            let last = last.copied().unwrap_or(-samples.value_offset as f32);
            self.set_targets(segment, &rewards, &state_values, last, samples);
        }
        if let Some(plan) = self.vine {
            let final_values = match critic {
                Some(critic) => critic.values_of(team, policy, &rollout.vines.finals, |_| (), rng)?,
                None => Vec::new(),
            };
            vine::set_trials(plan, &policy.family, rollout, &final_values, samples);
        } else {
            let baseline = self.baseline(team, rollout, state_values)?;
            self.set_single_trials(rollout, &baseline, samples);
        }
        self.set_weights(rollout, samples);
        Ok(())
    }

    /// Sets what the critic says of each step, and returns V of each step's state and of each final observation.
    fn consult(
        self,
        team: &mut Team,
        critic: &Critic,
        rollout: &Rollout,
        rng: &mut Rng,
        samples: &mut Samples,
    ) -> Result<(Vec<f32>, Vec<f32>)> {
        let (policy, family) = (&self.learner.policy, &self.learner.policy.family);
        samples.own_critic_inputs = critic.encode(&rollout.observations)?;
        let state_values = match critic.shared_values(policy, &rollout.outputs) {
            Some(values) => values,
            None => critic.values(team, policy, samples.critic_inputs(), &samples.old, rng)?,
        };
        match critic.form {
            Form::State => samples.values.clone_from(&state_values),
            Form::PerAction => {
                samples.columns = rollout.actions.iter().map(|&action| action as u32).collect();
                let all = critic.outputs(team, policy, samples.critic_inputs())?;
                samples.values = all
                    .chunks(family.logits)
                    .zip(&samples.columns)
                    .map(|(q, &action)| q[action as usize])
                    .collect();
            }
            Form::OfAction => {
                samples.own_critic_inputs =
                    Some(critic.join(policy, samples.critic_inputs(), &rollout.actions));
                samples.values = critic.outputs(team, policy, samples.critic_inputs())?;
            }
        }
        let mask_finals = |outputs: &mut [f32]| {
            for (segment, outputs) in rollout.segments.iter().zip(outputs.chunks_mut(family.width)) {
                // Only masks that can be applied were kept.
                let _ = segment.final_mask.as_ref().map(|mask| family.apply_mask(mask, outputs));
            }
        };
        Ok((state_values, critic.values_of(team, policy, &rollout.finals, mask_finals, rng)?))
    }

    fn gamma(self) -> f64 {
        self.settings.scheduled_gamma(self.learner.ledger.steps)
    }

    fn set_targets(
        self,
        segment: &Segment,
        rewards: &[f64],
        state_values: &[f32],
        last: f32,
        samples: &mut Samples,
    ) {
        let (Settings { gae_lambda, bootstrap_steps, .. }, gamma) = (self.settings, self.gamma());
        let rows = segment.rows.clone();
        let (rewards, targets) = (&rewards[rows.clone()], &mut samples.targets[rows.clone()]);
        match self.settings.target {
            Target::Trajectory | Target::RewardToGo => targets::reward_to_go(rewards, last, gamma, targets),
            Target::NStep => {
                targets::n_step(rewards, &state_values[rows], last, gamma, *bootstrap_steps, targets)
            }
            Target::Gae | Target::Q => {
                let (values, taken) = (&state_values[rows.clone()], &samples.values[rows]);
                targets::lambda_return(rewards, values, taken, last, gamma, *gae_lambda, targets);
            }
        }
        if self.settings.target == Target::Trajectory {
            targets.fill(targets[0]);
        }
    }

    fn baseline(self, team: &mut Team, rollout: &Rollout, state_values: Vec<f32>) -> Result<Vec<f32>> {
        let Learner { policy, linear_baseline, ledger, .. } = self.learner;
        match (self.settings.baseline, linear_baseline, self.user_baseline) {
            (Baseline::Value, ..) => Ok(state_values),
            (Baseline::Mean, ..) => Ok(vec![ledger.targets.mean as f32; rollout.rows()]),
            (Baseline::Linear, Some(linear), _) => linear.values(team, policy, rollout),
            (Baseline::User, _, Some(function)) => baseline::user_values(function, policy, rollout),
            _ => Ok(vec![0.0; rollout.rows()]),
        }
    }

    fn set_single_trials(self, rollout: &Rollout, baseline: &[f32], samples: &mut Samples) {
        let family = &*self.learner.policy.family;
        (samples.trials_per_state, samples.self_normalized) = (1, false);
        samples.states.clear();
        samples.states.extend(0..rollout.rows() as u32);
        resize(&mut samples.actions, rollout.actions.len());
        samples.actions.copy_from_slice(&rollout.actions);
        // With a Q critic the actor follows the critic itself, and the targets only train the critic.
        let worth = if self.settings.target == Target::Q { &samples.values } else { &samples.targets };
        samples.trials.clear();
        make_room(&mut samples.trials, rollout.rows());
        samples.trials.extend(rollout.actions.chunks_exact(family.action_width).enumerate().map(
            |(row, action)| Trial {
                log_prob: samples.old.row(family, row).log_prob(action),
                share: 1.0,
                advantage: worth[row] - baseline[row],
            },
        ));
    }

    fn set_weights(self, rollout: &Rollout, samples: &mut Samples) {
        let settings = self.settings;
        let mut total = samples.states.len() as f64;
        samples.weights.clear();
        samples.weights.resize(rollout.rows(), 1.0);
        if settings.discount_gradient && settings.target != Target::Trajectory {
            let gamma = self.gamma();
            let discounts: Vec<f64> = rollout.episode_steps().map(|step| gamma.powf(step as f64)).collect();
            total = samples.states.iter().map(|&row| discounts[row as usize]).sum();
            let factor = samples.states.len() as f64 / total.max(1e-300);
            samples
                .states
                .iter()
                .for_each(|&row| samples.weights[row as usize] = (factor * discounts[row as usize]) as f32);
        }
        let per_episode = total / self.vine.map_or(1.0, |plan| plan.fraction) / rollout.episodes.len() as f64;
        samples.gradient_scale = if settings.n_episodes.is_some() { per_episode as f32 } else { 1.0 };
    }
}
