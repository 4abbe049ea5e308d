//! The update that the settings name.

use std::sync::Arc;

use surefoot_base::Result;
use surefoot_settings::{Settings, Update};

use crate::schedule::Scheduled;
use crate::update::{
    Bonuses, Clipped, CriticTraining, KlPenalty, Natural, PolicyGradient, StepOptions, TrustRegion,
    UpdateRule, Updater,
};
use crate::user_code::UserCode;

pub(super) fn updater(settings: &Settings, code: &UserCode) -> Result<Updater> {
    let rate = |start| Scheduled { start, schedule: settings.lr_schedule };
    let critic_rate = settings.critic_learning_rate.filter(|_| settings.is_first_order());
    Ok(Updater {
        rule: rule(settings, code)?,
        steps: StepOptions {
            learning_rate: rate(settings.learning_rate),
            critic_learning_rate: rate(critic_rate.unwrap_or(settings.learning_rate)),
            max_grad_norm: settings.max_grad_norm,
            bonuses: Bonuses {
                entropy: settings.ent_coef,
                noise: settings.noise_bonus,
                choice: settings.choice_bonus,
            },
        },
        batch_size: settings.batch_size,
        critic: match settings.fits_critic_apart() {
            true => CriticTraining::Apart { epochs: settings.n_critic_updates },
            false => CriticTraining::Joint { weight: settings.vf_coef as f32 },
        },
    })
}

fn rule(settings: &Settings, code: &UserCode) -> Result<Arc<dyn UpdateRule>> {
    let Settings { n_epochs: epochs, target_kl, .. } = *settings;
    let scheduled = |start| Scheduled { start, schedule: settings.kl_schedule };
    let natural = Natural {
        target_kl: scheduled(target_kl.unwrap_or_default()),
        fisher_fraction: settings.fisher_fraction,
        cg_steps: settings.cg_max_steps,
        cg_damping: settings.cg_damping as f32,
        max_log_ratio: settings.max_log_ratio,
    };
    Ok(match settings.update {
        Update::Gradient => Arc::new(PolicyGradient),
        Update::Natural => Arc::new(natural),
        Update::TrustRegion => Arc::new(TrustRegion {
            natural,
            max_attempts: settings.line_search_max_iter,
            shrinking_factor: settings.line_search_shrinking_factor,
        }),
        Update::KlPenalty => {
            Arc::new(KlPenalty { epochs, first_beta: settings.kl_coef, target_kl: target_kl.map(scheduled) })
        }
        Update::Clipped => Arc::new(Clipped { clip_range: settings.clip_range as f32, epochs, target_kl }),
        Update::User => code.update_rule()?,
    })
}
