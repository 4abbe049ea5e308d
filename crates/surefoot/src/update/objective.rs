//! What a rule maximises for each sampled action.

/// A function of an action's probability ratio ρ = π(a|s)/π_old(a|s) and its advantage Â.
///
/// The surrogate is its mean over the samples, with the run's entropy bonuses added.
pub trait Objective: Copy + Sync {
    /// The function.
    fn value(&self, ratio: f32, advantage: f32) -> f32;

    /// Its derivative in `ratio`.
    fn derivative(&self, ratio: f32, advantage: f32) -> f32;

    /// The multiple of KL(π_old‖π) that is taken away in each state.
    fn kl_penalty(&self) -> f32 {
        0.0
    }

    /// Whether each gradient should come with the mean KL.
    fn needs_kl(&self) -> bool {
        self.kl_penalty() != 0.0
    }
}

/// ρÂ (Schulman et al. 2015, eq. 14). At ρ = 1 its gradient is the policy gradient.
#[derive(Clone, Copy)]
pub struct Unclipped;

impl Objective for Unclipped {
    #[inline(always)]
    fn value(&self, ratio: f32, advantage: f32) -> f32 {
        ratio * advantage
    }

    #[inline(always)]
    fn derivative(&self, _ratio: f32, advantage: f32) -> f32 {
        advantage
    }
}
