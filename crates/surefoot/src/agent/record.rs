//! The figures in a round's [`Record`].

use std::collections::BTreeMap;

use surefoot_base::Result;
use surefoot_nn::Team;

use super::round_summary::RoundSummary;
use super::{Agent, Batch};
use crate::policy::{Actor, Policy};
use crate::run::Record;
use crate::update::{Surrogate, UpdateStats, probe_rows};

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then_some(sum / count).and_then(finite)
}

/// JSON has no NaN, so a figure that overflowed is left out.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Agent {
    pub(super) fn record(&mut self, round: &RoundSummary) -> Result<Record> {
        let (policy, progress, samples) = (&self.learner.policy, &self.learner.progress, &self.batch.samples);
        let UpdateStats { kl, gradient_norm, accepted, line_search_steps, expected_gain, gain, kl_coef } =
            round.stats;
        let rows = probe_rows(&(0..samples.targets.len() as u32).collect::<Vec<_>>());
        let kl = kl.unwrap_or_else(|| {
            Surrogate::plain(samples).probe_kl(&mut self.pool.team(), &mut self.buffers.policy, policy)
        });
        self.learner.check_passes()?;
        let entropies =
            rows.iter().map(|&row| samples.old.row(&policy.layout, row as usize).entropy().into());
        let errors = samples
            .values
            .iter()
            .zip(&samples.targets)
            .map(|(value, target)| f64::from(value - target).powi(2));
        let gaussians =
            || rows.iter().flat_map(|&row| samples.old.row(&policy.layout, row as usize).moments());
        let mut info = BTreeMap::<&str, Vec<f64>>::new();
        for (key, &value) in progress.recent.iter().flat_map(|episode| &episode.info) {
            info.entry(key).or_default().push(value);
        }
        Ok(Record {
            iteration: progress.iteration,
            steps: progress.steps,
            seconds: progress.seconds,
            episodes: progress.episodes,
            episode_return: mean(progress.recent.iter().map(|episode| episode.total_reward)),
            episode_length: mean(progress.recent.iter().map(|episode| episode.length as f64)),
            kl: finite(kl).unwrap_or(f64::MAX),
            entropy: mean(entropies).unwrap_or_default(),
            action_std: mean(gaussians().map(|(_, _, log_std)| log_std.into()))
                .map(f64::exp)
                .and_then(finite),
            saturation: mean(
                gaussians().map(|(slot, mean, _)| f64::from(policy.bounds.effective(slot, mean) != mean)),
            ),
            reward_min: round.reward_range.map(|[low, _]| low),
            reward_max: round.reward_range.map(|[_, high]| high),
            normalizer_kl: self
                .refresh
                .take()
                .map(|change| normalizer_kl(&mut self.pool.team(), &change, &self.batch, &rows))
                .transpose()?
                .flatten(),
            explained_variance: samples.explained_variance().and_then(finite),
            value_loss: mean(errors),
            gradient_norm: gradient_norm.and_then(finite),
            learning_rate: self
                .parts
                .updater
                .steps
                .learning_rate
                .at(self.parts.pacing.progress(progress.span, progress.steps - self.batch.rollout.steps())),
            accepted,
            line_search_steps,
            expected_gain,
            gain,
            kl_coef,
            collect_seconds: round.collect_seconds,
            restarts: progress.restarts,
            eval_return: None,
            info: info.into_iter().filter_map(|(key, values)| Some((key.into(), mean(values)?))).collect(),
        })
    }
}

/// The mean KL between the same weights with the old normaliser and with the new one.
fn normalizer_kl(
    team: &mut Team,
    (before, after): &(Policy, Policy),
    batch: &Batch,
    rows: &[u32],
) -> Result<Option<f64>> {
    let layout = &before.layout;
    let rows: Vec<u32> = rows.iter().copied().step_by(4).collect();
    let observations = batch.rollout.observations.view().gather(rows.iter().map(|&row| row as usize));
    let (mut actor, observations) = (Actor::default(), before.encoder.raw(observations.view()));
    let [old, new] = [before, after].map(|policy| {
        actor.compute(team, policy, &observations)?;
        actor.distributions.set_masked_like(layout, &actor.outputs, &batch.samples.old, &rows);
        Ok::<_, crate::Error>(actor.distributions.clone())
    });
    let (old, new) = (old?, new?);
    Ok(mean((0..rows.len()).map(|row| new.row(layout, row).kl_from(old.row(layout, row)).into())))
}
