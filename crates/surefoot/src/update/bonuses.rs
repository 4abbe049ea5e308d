//! The bonuses that keep a policy exploring.

use crate::estimate::Samples;
use crate::policy::ActionLayout;

/// The settings `ent_coef` (Schulman et al. 2017, eq. 9), `noise_bonus` and `choice_bonus`.
#[derive(Clone, Copy)]
pub(crate) struct Bonuses {
    pub entropy: f64,
    pub noise: f64,
    pub choice: f64,
}

/// Their weights in one update's surrogate.
#[derive(Clone, Copy, Default)]
pub(crate) struct BonusWeights {
    pub entropy: f32,
    pub noise: f32,
    pub choice: f32,
}

impl Bonuses {
    pub fn weights(self, samples: &Samples, layout: &ActionLayout, progress: f64) -> BonusWeights {
        // In proportion to the advantages, so that a bonus never outweighs them.
        let unit = surefoot_settings::Schedule::Linear.factor(progress) * samples.advantage_std;
        // The actions share it, and beyond three it falls further, as their noise together would make a task fail.
        let per_action = |bonus: f64, actions: usize| match actions as f32 {
            0.0 => 0.0,
            actions => (bonus * unit) as f32 / actions * (3.0 / actions).min(1.0),
        };
        BonusWeights {
            entropy: self.entropy as f32,
            noise: per_action(self.noise, layout.gaussians()),
            choice: per_action(self.choice, layout.action_width - layout.gaussians()),
        }
    }
}
