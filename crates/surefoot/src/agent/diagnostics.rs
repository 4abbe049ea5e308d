//! The record of a round.

use std::collections::BTreeMap;

use surefoot_nn::Team;

use super::round::Round;
use super::{Agent, Batch};
use crate::error::Result;
use crate::policy::{Actor, Policy};
use crate::run::Record;
use crate::update::{Report, probe_rows};

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then_some(sum / count).and_then(finite)
}

/// JSON has no NaN, so a figure that overflowed is left out.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Agent {
    pub(super) fn diagnose(&mut self, round: &Round) -> Result<Record> {
        let (policy, ledger, samples) = (&self.learner.policy, &self.learner.ledger, &self.batch.samples);
        let Report { kl, gradient_norm, accepted, line_search_steps, expected_gain, gain, kl_coef } =
            round.report;
        let rows = probe_rows(&(0..samples.targets.len() as u32).collect::<Vec<_>>());
        let kl = kl.unwrap_or_else(|| self.updater.probe_kl(&mut self.pool.team(), policy, samples));
        self.learner.check_passes()?;
        let entropies =
            rows.iter().map(|&row| samples.old.row(&policy.family, row as usize).entropy().into());
        let errors = samples
            .values
            .iter()
            .zip(&samples.targets)
            .map(|(value, target)| f64::from(value - target).powi(2));
        let gaussians =
            || rows.iter().flat_map(|&row| samples.old.row(&policy.family, row as usize).moments());
        let mut info = BTreeMap::<&str, Vec<f64>>::new();
        for (key, &value) in ledger.recent.iter().flat_map(|episode| &episode.info) {
            info.entry(key).or_default().push(value);
        }
        Ok(Record {
            iteration: ledger.iteration,
            steps: ledger.steps,
            seconds: ledger.seconds,
            episodes: ledger.episodes,
            episode_return: mean(ledger.recent.iter().map(|episode| episode.total_reward)),
            episode_length: mean(ledger.recent.iter().map(|episode| episode.length as f64)),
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
            learning_rate: self.settings.learning_rate
                * self
                    .settings
                    .lr_schedule
                    .factor(ledger.progress_at(&self.settings, ledger.steps - self.batch.rollout.steps())),
            accepted,
            line_search_steps,
            expected_gain,
            gain,
            kl_coef,
            collect_seconds: round.collect_seconds,
            restarts: ledger.restarts,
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
    let (family, width) = (&before.family, before.encoder.stored_width());
    let rows: Vec<u32> = rows.iter().copied().step_by(4).collect();
    let observations: Vec<f32> = rows
        .iter()
        .flat_map(|&row| &batch.rollout.observations[row as usize * width..][..width])
        .copied()
        .collect();
    let (mut actor, observations) = (Actor::default(), before.encoder.raw(&observations));
    let [old, new] = [before, after].map(|policy| {
        actor.compute(team, policy, &observations)?;
        actor.distributions.set_masked_like(family, &actor.outputs, &batch.samples.old, &rows);
        Ok::<_, crate::Error>(actor.distributions.clone())
    });
    let (old, new) = (old?, new?);
    Ok(mean((0..rows.len()).map(|row| new.row(family, row).kl_from(old.row(family, row)).into())))
}
