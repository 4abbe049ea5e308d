//! From samples to new parameters.

mod conjugate_gradient;
mod descent;
mod regression;
mod surrogate;
#[cfg(test)]
mod tests;
mod trust_region;

pub(crate) use conjugate_gradient::conjugate_gradient;
use rand::seq::SliceRandom;
use surefoot_env::Rng;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{Passes, Team};
pub(crate) use surrogate::{Scratch, Surrogate};

use crate::error::Result;
use crate::estimate::{Critic, Samples};
use crate::learner::Learner;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::watch::Watch;

/// The states on which a diagnostic is measured where the update itself has no need of it: an eighth of the
/// batch, within this range.
const PROBE_ROWS: [usize; 2] = [32, 256];

/// What an update works from.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub samples: &'a Samples,
    /// States in a minibatch.
    pub batch_size: usize,
    pub watch: &'a dyn Watch,
}

/// What an update says about itself. [`Record`](crate::Record) explains the fields.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Report {
    pub kl: Option<f64>,
    pub gradient_norm: Option<f64>,
    pub accepted: Option<bool>,
    pub line_search_steps: Option<usize>,
    pub expected_gain: Option<f64>,
    pub gain: Option<f64>,
    pub kl_coef: Option<f64>,
}

/// The memory that updates reuse.
#[derive(Default)]
pub(crate) struct Updater {
    policy: Passes<Scratch>,
    critic: Passes,
}

impl Updater {
    /// Improves the policy and the critic.
    pub fn update(&mut self, team: &mut Team, learner: &mut Learner, context: Context) -> Result<Report> {
        let hold = |learner: &Learner, samples: Option<&Samples>| {
            learner.policy.model.hold(samples.map(|samples| &samples.inputs[..]));
            learner.critic_model().inspect(|model| model.hold(samples.map(Samples::critic_inputs)));
        };
        hold(learner, Some(context.samples));
        let report = self.improve(team, learner, context);
        hold(learner, None);
        learner.check_passes().and(report)
    }

    fn improve(&mut self, team: &mut Team, learner: &mut Learner, context: Context) -> Result<Report> {
        let Context { settings, samples, .. } = context;
        let (rate, mut rng) = (learner.rates(settings).1, random::stream(learner.ledger.rng.random()));
        let mut fit = |team: &mut Team, passes: &mut Passes, critic: &mut Option<Critic>| {
            critic
                .iter_mut()
                .try_for_each(|critic| regression::fit(team, passes, critic, rate, &mut rng, context))
        };
        // Short whole episodes can leave a vine without a single branch.
        if samples.states.is_empty() {
            return fit(team, &mut self.critic, &mut learner.critic)
                .map(|()| Report { kl: Some(0.0), ..Report::default() });
        }
        if settings.is_first_order() {
            let report = self.descend(team, learner, context)?;
            return fit(team, &mut self.critic, &mut learner.critic).map(|()| report);
        }
        let Learner { policy, critic, ledger, .. } = learner;
        // A small minibatch keeps only one thread busy, so the critic is then fitted beside the step.
        let is_serial = critic
            .as_ref()
            .and_then(Critic::model)
            .is_some_and(|model| Passes::is_serial(model, context.batch_size));
        let mut step = |team: &mut Team| trust_region::step(team, &mut self.policy, policy, ledger, context);
        let mut fit = |team: &mut Team| fit(team, &mut self.critic, critic);
        let (report, fitted) = if is_serial { team.join(step, fit) } else { (step(team), fit(team)) };
        fitted.and(report)
    }

    /// The mean KL from the policy that collected `samples` to `policy`, on evenly spaced states.
    pub fn probe_kl(&mut self, team: &mut Team, policy: &Policy, samples: &Samples) -> f64 {
        let surrogate = Surrogate { kl_coef: Some(0.0), ..Surrogate::plain(samples, &policy.family) };
        surrogate.measure(team, &mut self.policy, &*policy.model, &probe_rows(&samples.states)).kl
    }
}

/// Some of `rows`, evenly spaced.
pub(crate) fn probe_rows(rows: &[u32]) -> Vec<u32> {
    let count = (rows.len() / 8).clamp(PROBE_ROWS[0], PROBE_ROWS[1]).min(rows.len());
    (0..count).map(|index| rows[index * rows.len() / count]).collect()
}

/// Shuffles `order` and cuts it into the fewest equal parts of at most `size`, so that none is a noisy remnant.
fn minibatches<'a>(
    order: &'a mut [u32],
    size: usize,
    rng: &mut Rng,
) -> impl Iterator<Item = &'a [u32]> + use<'a> {
    let (rows, count) = (order.len(), order.len().div_ceil(size));
    if count > 1 {
        order.shuffle(rng);
    }
    let order = &*order;
    (0..count).map(move |index| &order[index * rows / count..(index + 1) * rows / count])
}
