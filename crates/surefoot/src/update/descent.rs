//! The first-order updates: one gradient step, or epochs of steps on the clipped or penalised surrogate.

use surefoot_nn::{Team, clip_factor, vector};

use super::surrogate::Surrogate;
use super::{Context, Report, Updater, minibatches, regression};
use crate::error::Result;
use crate::learner::Learner;
use crate::settings::{Settings, Update};

/// How far the KL may stray from its target before the penalty adapts or the epochs stop (Schulman et al. 2017).
const KL_SLACK: f64 = 1.5;

/// What [`Updater::differentiate`] found.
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
            if settings.has_epochs() { (settings.n_epochs, settings.batch_size) } else { (1, usize::MAX) };
        let stop_kl =
            settings.target_kl.filter(|_| settings.update == Update::Clipped).map(|kl| KL_SLACK * kl);
        let (mut order, mut norms, mut steps) = (context.samples.states.clone(), 0.0, 0.0);
        'epochs: for _ in 0..epochs {
            for rows in minibatches(&mut order, size, &mut learner.ledger.rng) {
                context.watch.check()?;
                let slope = self.differentiate(team, learner, context, rows);
                if stop_kl.is_some_and(|stop| slope.kl > stop) {
                    break 'epochs;
                }
                self.apply(team, learner, settings, &slope);
                (norms, steps) = (norms + slope.norm, steps + 1.0);
            }
        }
        let mut report = Report { gradient_norm: Some(norms / steps), ..Report::default() };
        if settings.update == Update::KlPenalty {
            let kl = self.probe_kl(team, &learner.policy, context.samples);
            let coefficient = &mut learner.ledger.kl_coef;
            (report.kl, report.kl_coef) = (Some(kl), Some(*coefficient));
            match settings.scheduled_kl(learner.ledger.steps) {
                Some(target) if kl > target * KL_SLACK => {
                    *coefficient = (*coefficient * 2.0).clamp(1e-4, 1e6)
                }
                Some(target) if kl < target / KL_SLACK => *coefficient = (*coefficient / 2.0).max(1e-4),
                _ => {}
            }
        }
        Ok(report)
    }

    /// Computes the gradients on `rows`, the policy's beside the critic's.
    pub fn differentiate(
        &mut self,
        team: &mut Team,
        learner: &Learner,
        context: Context,
        rows: &[u32],
    ) -> Slope {
        let (Context { settings, samples, .. }, policy) = (context, &learner.policy);
        let mut surrogate = Surrogate::with_bonuses(samples, &policy.family, settings, learner.ledger.steps);
        let mut scale = 1.0;
        match settings.update {
            Update::Clipped => {
                surrogate.clip_range = settings.clip_range as f32;
                surrogate.kl_coef = settings.target_kl.map(|_| 0.0);
            }
            Update::KlPenalty => surrogate.kl_coef = Some(learner.ledger.kl_coef as f32),
            _ => scale = samples.gradient_scale,
        }
        let mut of_policy = |team: &mut Team| {
            let kl = surrogate.differentiate(team, &mut self.policy, &*policy.model, rows, scale).kl;
            (vector::dot(self.policy.gradient(), self.policy.gradient()), kl)
        };
        let ((square, kl), critic_square) =
            match learner.critic.as_ref().filter(|_| !settings.fits_critic_apart()) {
                Some(critic) => team.join(of_policy, |team| {
                    regression::differentiate(
                        team,
                        &mut self.critic,
                        critic,
                        samples,
                        rows,
                        settings.vf_coef as f32,
                    )
                }),
                None => (of_policy(team), 0.0),
            };
        Slope { norm: (square + critic_square).sqrt(), kl }
    }

    /// Steps along the gradients just computed, unless they are not finite.
    pub fn apply(&self, team: &mut Team, learner: &mut Learner, settings: &Settings, slope: &Slope) {
        let Some(factor) = clip_factor(slope.norm, settings.max_grad_norm) else { return };
        let (rate, critic_rate) = learner.rates(settings);
        let (policy_gradient, critic_passes) = (self.policy.gradient(), &self.critic);
        let mut of_policy =
            |_: &mut Team| learner.optimizer.step(&mut *learner.policy.model, policy_gradient, factor, rate);
        match learner.critic.as_mut().filter(|_| !settings.fits_critic_apart()) {
            Some(critic) => {
                team.join(of_policy, |_| {
                    critic.optimizer.step(&mut *critic.model, critic_passes.gradient(), factor, critic_rate)
                });
            }
            None => of_policy(team),
        }
    }
}
