//! The first-order updates: one gradient step, or epochs of steps on the clipped or penalised surrogate.

use surefoot_nn::{Model, Passes, Team, clip_factor, vector};

use super::regression::ValueLoss;
use super::surrogate::Surrogate;
use super::{Context, Report, Updater, minibatches};
use crate::error::Result;
use crate::estimate::ValueNetwork;
use crate::learner::Learner;
use crate::policy::Policy;
use crate::settings::Update;

/// How far the KL may stray from its target before the penalty adapts or the epochs stop (Schulman et al. 2017).
const KL_SLACK: f64 = 1.5;
const PENALTY_STOP: f64 = 4.0;
/// A batch of fewer multiplications is done before another thread has heard of it.
const SHARED_WORK: usize = 1 << 16;

/// What [`Updater::step`] found.
#[derive(Clone, Copy)]
pub(crate) struct Slope {
    /// The length of the policy's and the critic's gradients together.
    pub norm: f64,
    kl: f64,
}

impl Updater {
    pub(super) fn descend(
        &mut self,
        team: &mut Team,
        learner: &mut Learner,
        context: Context,
    ) -> Result<Report> {
        let settings = context.settings;
        let (epochs, size) =
            if settings.has_epochs() { (settings.n_epochs, context.batch_size) } else { (1, usize::MAX) };
        // A penalty that has adapted to quiet times can be far too weak for one batch, so it gets a stop too.
        let stop_kl = settings
            .target_kl
            .filter(|_| settings.has_epochs())
            .map(|kl| kl * if settings.update == Update::Clipped { KL_SLACK } else { PENALTY_STOP });
        let (mut order, mut norms, mut steps) = (context.samples.states.clone(), 0.0, 0.0);
        let mut pending = None;
        'epochs: for _ in 0..epochs {
            for rows in minibatches(&mut order, size, &mut learner.ledger.rng) {
                context.watch.check()?;
                let slope = self.step(team, learner, context, pending.take(), Some(rows));
                if stop_kl.is_some_and(|stop| slope.kl > stop) {
                    break 'epochs;
                }
                (pending, norms, steps) = (Some(slope), norms + slope.norm, steps + 1.0);
            }
        }
        self.step(team, learner, context, pending, None);
        let mut report = Report { gradient_norm: Some(norms / steps), ..Report::default() };
        if settings.update == Update::KlPenalty {
            let kl = self.probe_kl(team, &learner.policy, context.samples);
            let target = settings.scheduled_kl(learner.ledger.progress(settings));
            let coefficient = &mut learner.ledger.kl_coef;
            (report.kl, report.kl_coef) = (Some(kl), Some(*coefficient));
            match target {
                Some(target) if kl > target * KL_SLACK => {
                    *coefficient = (*coefficient * 2.0).clamp(1e-4, 1e6)
                }
                Some(target) if kl < target / KL_SLACK => *coefficient = (*coefficient / 2.0).max(1e-4),
                _ => {}
            }
        }
        Ok(report)
    }

    /// Follows the gradients that gave `slope`, unless they are not finite, and then computes those on `rows`.
    ///
    /// Doing both in one call lets the policy's thread and the critic's meet only once per minibatch.
    pub fn step(
        &mut self,
        team: &mut Team,
        learner: &mut Learner,
        context: Context,
        slope: Option<Slope>,
        rows: Option<&[u32]>,
    ) -> Slope {
        let Context { settings, samples, .. } = context;
        let factor = slope.and_then(|slope| clip_factor(slope.norm, settings.max_grad_norm));
        let ((rate, critic_rate), vf_coef) = (learner.rates(settings), settings.vf_coef as f32);
        let Learner { policy: Policy { model, family, .. }, optimizer, critic, ledger, .. } = learner;
        let mut surrogate = Surrogate::with_bonuses(samples, family, settings, ledger.progress(settings));
        let joint = critic.as_mut().filter(|_| !settings.fits_critic_apart());
        let loss = joint.as_ref().map(|critic| ValueLoss { unit: critic.unit, weight: vf_coef });
        let network = joint.and_then(|critic| critic.network.as_mut());
        surrogate.value_loss = loss.filter(|_| network.is_none());
        let mut scale = 1.0;
        match settings.update {
            Update::Clipped => {
                surrogate.clip_range = settings.clip_range as f32;
                surrogate.kl_coef = settings.target_kl.map(|_| 0.0);
            }
            Update::KlPenalty => surrogate.kl_coef = Some(ledger.kl_coef as f32),
            _ => scale = samples.gradient_scale,
        }
        let (passes, critic_passes) = (&mut self.policy, &mut self.critic);
        let is_even =
            network.as_ref().is_some_and(|critic| are_even(&**model, &*critic.model, context.batch_size));
        let is_tiny = (1..SHARED_WORK).contains(&model.grain().row_work.saturating_mul(samples.states.len()));
        let mut of_policy = |team: &mut Team| {
            factor.inspect(|&factor| optimizer.step(team, &mut **model, passes.gradient(), factor, rate));
            let Some(rows) = rows else { return (0.0, 0.0) };
            let kl = surrogate.differentiate(team, passes, &**model, rows, scale).kl;
            (vector::dot(passes.gradient(), passes.gradient()), kl)
        };
        let of_critic = move |team: &mut Team| {
            let Some((ValueNetwork { model, optimizer }, loss)) = network.zip(loss) else { return 0.0 };
            factor.inspect(|&factor| {
                optimizer.step(team, &mut **model, critic_passes.gradient(), factor, critic_rate)
            });
            rows.map_or(0.0, |rows| loss.differentiate(team, critic_passes, &**model, samples, rows))
        };
        let ((square, kl), critic_square) = if is_even && !is_tiny {
            team.join(of_policy, of_critic)
        } else {
            (of_policy(team), of_critic(team))
        };
        Slope { norm: (square + critic_square).sqrt(), kl }
    }
}

/// Whether the two networks do better on half of the threads each than on all of them in turn.
fn are_even(policy: &dyn Model, critic: &dyn Model, rows: usize) -> bool {
    2 * policy.grain().row_work <= 3 * critic.grain().row_work || Passes::is_serial(policy, rows)
}
