//! From a rollout to samples.

use std::borrow::Cow;

use surefoot_base::Result;
use surefoot_env::Rng;
use surefoot_nn::Team;

use super::baseline::Baseline;
use super::critic::{Critic, CriticForm};
use super::reward_scale::RewardScale;
use super::samples::{SampledAction, Samples};
use super::target::{Discount, Steps, Target};
use super::values::Values;
use crate::collect::{End, Rollout, Segment, VinePlan};
use crate::policy::{ActionLayout, Policy};
use crate::spacing::{make_room, resize};

pub(crate) struct Estimator {
    pub discount: Discount,
    pub target: Target,
    pub baseline: Baseline,
    pub vine: Option<VinePlan>,
    /// Whether step t of an episode has the weight γᵗ.
    pub discounts_gradient: bool,
    /// Whether rollouts are whole episodes.
    pub has_whole_episodes: bool,
}

/// What has been learned so far, and after how many steps.
#[derive(Clone, Copy)]
pub(crate) struct Models<'a> {
    pub policy: &'a Policy,
    pub values: &'a Values,
    pub steps: u64,
}

impl Estimator {
    /// Fills `samples`. Nothing is fitted here, so no batch is judged by a baseline that has seen it.
    pub fn estimate(
        &self,
        team: &mut Team,
        models: Models,
        rollout: &Rollout,
        rng: &mut Rng,
        samples: &mut Samples,
    ) -> Result<()> {
        let (Models { policy, values, .. }, gamma) = (models, self.discount.at(models.steps));
        policy.encoder.encode(team, rollout.observations.view(), &mut samples.inputs)?;
        samples.old.set_many(team, &policy.layout, &rollout.outputs);
        let (state_values, last_values) = match &values.critic {
            Some(critic) => critic_values(team, policy, critic, rollout, rng, samples)?,
            None => Default::default(),
        };
        self.set_targets(rollout, values.statistics.rewards, [&state_values, &last_values], gamma, samples);

        let steps = || rollout.segments.iter().map(|segment| segment.rows.clone());
        samples
            .critic_sequences
            .cut(steps(), values.critic_model().unwrap_or(&*policy.model).sequence_length());
        if let Some(plan) = self.vine {
            let final_values = match &values.critic {
                Some(critic) => critic.values_of(team, policy, rollout.vines.finals.view(), |_| (), rng)?,
                None => Vec::new(),
            };
            super::vine::set_actions(plan, &policy.layout, rollout, &final_values, samples);
            samples.sequences.cut(samples.states.iter().map(|&row| row as usize..row as usize + 1), 1);
        } else {
            let baseline = self.baseline.of(team, policy, values, rollout, state_values)?;
            self.set_actions(&policy.layout, rollout, &baseline, samples);
            samples.sequences.cut(steps(), policy.model.sequence_length());
        }
        self.set_weights(rollout, gamma, samples);
        Ok(())
    }

    /// `last_values` has V of each segment's final observation. Without a critic, both are empty.
    fn set_targets(
        &self,
        rollout: &Rollout,
        reward_scale: RewardScale,
        [state_values, last_values]: [&[f32]; 2],
        gamma: f64,
        samples: &mut Samples,
    ) {
        resize(&mut samples.targets, rollout.rows());
        samples.value_offset = reward_scale.value_offset(gamma);
        let rewards = match reward_scale.offset {
            0.0 => Cow::from(&rollout.rewards),
            offset => rollout.rewards.iter().map(|reward| reward - offset).collect(),
        };
        for (index, Segment { rows, end, .. }) in rollout.segments.iter().enumerate() {
            let last = last_values.get(index).filter(|_| *end != End::Terminated);
            let steps = Steps {
                rewards: &rewards[rows.clone()],
                values: state_values.get(rows.clone()).unwrap_or_default(),
                taken: samples.values.get(rows.clone()).unwrap_or_default(),
                last: last.copied().unwrap_or(-samples.value_offset as f32),
            };
            self.target.write(steps, gamma, &mut samples.targets[rows.clone()]);
        }
    }

    /// Single path: each state has the one action that was taken in it.
    fn set_actions(&self, layout: &ActionLayout, rollout: &Rollout, baseline: &[f32], samples: &mut Samples) {
        (samples.actions_per_state, samples.self_normalized) = (1, false);
        samples.states.clear();
        samples.states.extend(0..rollout.rows() as u32);
        resize(&mut samples.actions, rollout.actions.len());
        samples.actions.copy_from_slice(&rollout.actions);
        let q = if matches!(self.target, Target::Q { .. }) { &samples.values } else { &samples.targets };
        samples.sampled.clear();
        make_room(&mut samples.sampled, rollout.rows());
        samples.sampled.extend(rollout.actions.chunks_exact(layout.action_width).enumerate().map(
            |(row, action)| SampledAction {
                log_prob: samples.old.row(layout, row).log_prob(action),
                importance: 1.0,
                advantage: q[row] - baseline[row],
            },
        ));
    }

    fn set_weights(&self, rollout: &Rollout, gamma: f64, samples: &mut Samples) {
        let mut total = samples.states.len() as f64;
        samples.weights.clear();
        samples.weights.resize(rollout.rows(), 1.0);
        if self.discounts_gradient {
            let discounts: Vec<f64> = rollout.episode_steps().map(|step| gamma.powf(step as f64)).collect();
            total = samples.states.iter().map(|&row| discounts[row as usize]).sum();
            let factor = samples.states.len() as f64 / total.max(1e-300);
            for &row in &samples.states {
                samples.weights[row as usize] = (factor * discounts[row as usize]) as f32;
            }
        }
        let per_episode = total / self.vine.map_or(1.0, |plan| plan.fraction) / rollout.episodes.len() as f64;
        samples.gradient_scale = if self.has_whole_episodes { per_episode as f32 } else { 1.0 };
    }
}

/// Sets what the critic says of each step, and returns V of each step's state and of each final observation.
fn critic_values(
    team: &mut Team,
    policy: &Policy,
    critic: &Critic,
    rollout: &Rollout,
    rng: &mut Rng,
    samples: &mut Samples,
) -> Result<(Vec<f32>, Vec<f32>)> {
    let layout = &*policy.layout;
    samples.own_critic_inputs = critic.encode(rollout.observations.view())?;
    let state_values = match critic.shared_values(policy, &rollout.outputs) {
        Some(values) => values,
        None => critic.values(team, policy, samples.critic_inputs(), &samples.old, rng)?,
    };
    match critic.form {
        CriticForm::State => samples.values.clone_from(&state_values),
        CriticForm::PerAction => {
            samples.columns = rollout.actions.iter().map(|&action| action as u32).collect();
            let all = critic.outputs(team, policy, samples.critic_inputs())?;
            samples.values = all
                .chunks(layout.logits)
                .zip(&samples.columns)
                .map(|(q, &action)| q[action as usize])
                .collect();
        }
        CriticForm::OfAction => {
            samples.own_critic_inputs =
                Some(critic.with_actions(policy, samples.critic_inputs(), &rollout.actions));
            samples.values = critic.outputs(team, policy, samples.critic_inputs())?;
        }
    }
    let mask_finals = |outputs: &mut [f32]| {
        for (segment, outputs) in rollout.segments.iter().zip(outputs.chunks_mut(layout.width)) {
            // Only masks that can be applied were kept.
            let _ = segment.final_mask.as_ref().map(|mask| layout.apply_mask(mask, outputs));
        }
    };
    Ok((state_values, critic.values_of(team, policy, rollout.finals.view(), mask_finals, rng)?))
}
