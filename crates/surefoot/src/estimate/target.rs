//! Targets: estimates of an action's return, as pure functions of one run of steps.
//!
//! Step t takes action aₜ in state sₜ and earns `rewards[t]`. `last` is the value after the final step: zero
//! after a termination or without a critic, and else V(final observation).

/// γ, whose horizon 1/(1 − γ) may double in the course of a run.
#[derive(Clone, Copy)]
pub(crate) struct Discount {
    pub gamma: f64,
    /// The horizon grows linearly from half of these steps to all of them.
    pub horizon_doubles_at: Option<u64>,
}

impl Discount {
    /// γ after `steps`.
    pub fn at(self, steps: u64) -> f64 {
        let growth =
            self.horizon_doubles_at.map_or(1.0, |at| (2.0 * steps as f64 / at as f64).clamp(1.0, 2.0));
        self.gamma + (1.0 - self.gamma) * (1.0 - growth.recip())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// The return of the whole episode, for each of its steps.
    Trajectory,
    RewardToGo,
    NStep {
        n: usize,
    },
    Gae {
        lambda: f64,
    },
    /// Expected SARSA(λ), which trains a Q critic. The policy then follows that critic, and not the targets.
    Q {
        lambda: f64,
    },
}

/// One run of steps. Without a critic, `values` and `taken` are empty.
#[derive(Clone, Copy)]
pub(super) struct Steps<'a> {
    pub rewards: &'a [f64],
    /// V(sₜ)
    pub values: &'a [f32],
    /// Q(sₜ, aₜ) with a Q critic, and else V(sₜ).
    pub taken: &'a [f32],
    pub last: f32,
}

impl Target {
    pub(super) fn write(
        self,
        Steps { rewards, values, taken, last }: Steps,
        gamma: f64,
        targets: &mut [f32],
    ) {
        match self {
            Self::Trajectory => {
                reward_to_go(rewards, last, gamma, targets);
                targets.fill(targets[0]);
            }
            Self::RewardToGo => reward_to_go(rewards, last, gamma, targets),
            Self::NStep { n } => n_step(rewards, values, last, gamma, n, targets),
            Self::Gae { lambda } | Self::Q { lambda } => {
                lambda_return(rewards, values, taken, last, gamma, lambda, targets)
            }
        }
    }
}

/// Gₜ = Σ_{k≥t} γ^(k−t) r_k (Sutton and Barto 2018, eq. 3.8), with `last` in place of the rewards after the run
fn reward_to_go(rewards: &[f64], last: f32, gamma: f64, targets: &mut [f32]) {
    let mut sum = f64::from(last);
    for (target, reward) in targets.iter_mut().zip(rewards).rev() {
        sum = reward + gamma * sum;
        *target = sum as f32;
    }
}

/// Gₜ = Σ_{k<n} γᵏ r_{t+k} + γⁿ V(s_{t+n}), with fewer rewards where the run ends first
/// (Sutton and Barto 2018, eq. 7.1)
fn n_step(rewards: &[f64], values: &[f32], last: f32, gamma: f64, n: usize, targets: &mut [f32]) {
    // Each target is the full return less the part that lies beyond n steps.
    let mut full = vec![f64::from(last); rewards.len() + 1];
    let beyond = gamma.powf(n as f64);
    for t in (0..rewards.len()).rev() {
        full[t] = rewards[t] + gamma * full[t + 1];
        let later = t.saturating_add(n);
        let correction = values.get(later).map_or(0.0, |&value| beyond * (f64::from(value) - full[later]));
        targets[t] = (full[t] + correction) as f32;
    }
}

/// Gₜ = rₜ + γ(V(sₜ₊₁) + λ(Gₜ₊₁ − Q(sₜ₊₁, aₜ₊₁))), where `taken[t]` is Q(sₜ, aₜ)
///
/// With V = Σ π·Q this is expected SARSA(λ) (Sutton and Barto 2018, eq. 12.26).
/// With `taken` equal to `values`, Gₜ − V(sₜ) is the generalised
/// advantage estimate Σ (γλ)ᵏ δₜ₊ₖ (Schulman et al. 2016, eq. 16).
fn lambda_return(
    rewards: &[f64],
    values: &[f32],
    taken: &[f32],
    last: f32,
    gamma: f64,
    lambda: f64,
    targets: &mut [f32],
) {
    let mut next = f64::from(last);
    for t in (0..rewards.len()).rev() {
        let target = rewards[t] + gamma * next;
        targets[t] = target as f32;
        next = (f64::from(values[t]) - lambda * f64::from(taken[t])) + lambda * target;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REWARDS: [f64; 5] = [1.0, -2.0, 0.5, 3.0, 0.25];
    const VALUES: [f32; 5] = [0.3, 1.7, -0.9, 2.2, 0.6];
    const LAST: f32 = 4.0;
    const GAMMA: f64 = 0.9;

    fn value(t: usize) -> f64 {
        VALUES.get(t).copied().unwrap_or(LAST).into()
    }

    fn assert_matches(targets: [f32; 5], definition: impl Fn(usize) -> f64) {
        for (t, &target) in targets.iter().enumerate() {
            assert!(
                (f64::from(target) - definition(t)).abs() < 1e-6,
                "step {t}: {target} is not {}",
                definition(t)
            );
        }
    }

    fn discounted(t: usize, end: usize) -> f64 {
        (t..end).map(|k| GAMMA.powi((k - t) as i32) * REWARDS[k]).sum()
    }

    #[test]
    fn reward_to_go_is_the_discounted_sum() {
        let mut targets = [0.0; 5];
        reward_to_go(&REWARDS, 0.0, GAMMA, &mut targets);
        assert_matches(targets, |t| discounted(t, 5));
    }

    #[test]
    fn n_step_bootstraps_after_n_rewards_or_at_the_end() {
        for n in 1..8 {
            let mut targets = [0.0; 5];
            n_step(&REWARDS, &VALUES, LAST, GAMMA, n, &mut targets);
            let end = |t: usize| (t + n).min(5);
            assert_matches(targets, |t| {
                discounted(t, end(t)) + GAMMA.powi((end(t) - t) as i32) * value(end(t))
            });
        }
    }

    #[test]
    fn lambda_return_less_the_value_is_the_sum_of_weighted_residuals() {
        for lambda in [0.0, 0.7, 1.0] {
            let mut targets = [0.0; 5];
            lambda_return(&REWARDS, &VALUES, &VALUES, LAST, GAMMA, lambda, &mut targets);
            let residual = |k: usize| REWARDS[k] + GAMMA * value(k + 1) - value(k);
            assert_matches(targets, |t| {
                value(t) + (t..5).map(|k| (GAMMA * lambda).powi((k - t) as i32) * residual(k)).sum::<f64>()
            });
        }
    }
}
