//! The estimators that are measured, each as the settings that train with it.

use serde_json::{Value, json};
use surefoot_mdp::FiniteMdp;

pub(super) struct Candidate {
    pub name: &'static str,
    pub settings: Value,
    /// Whether a critic is given the exact V or Q, as a user's baseline always is. Otherwise it says zero, as it does before it has learned.
    pub exact_critic: bool,
    pub unbiased: bool,
}

pub(super) fn all(mdp: &FiniteMdp) -> Vec<Candidate> {
    // Under a horizon values depend on the time, which a critic of the state cannot know.
    let stationary = mdp.horizon().is_none();
    let to_go = |baseline: &str| json!({"target": "reward_to_go", "baseline": baseline});
    let vine = |estimator: &str, common: bool| {
        json!({
            "target": "reward_to_go", "baseline": "none", "sampling": "vine", "vine_estimator": estimator,
            "common_random_numbers": common,
        })
    };
    let candidates = [
        ("whole trajectory", json!({"target": "trajectory", "baseline": "none"}), true, true),
        ("reward-to-go", to_go("none"), true, true),
        ("reward-to-go, running mean baseline", to_go("mean"), true, true),
        ("reward-to-go, linear baseline", to_go("linear"), true, true),
        ("reward-to-go, exact V baseline", to_go("user"), true, true),
        (
            "reward-to-go, no gamma^t",
            json!({"target": "reward_to_go", "baseline": "user", "discount_gradient": false}),
            true,
            mdp.gamma() == 1.0,
        ),
        ("3-step, exact V", json!({"target": "n_step", "bootstrap_steps": 3}), true, stationary),
        ("GAE(0.9), exact V", json!({"target": "gae", "gae_lambda": 0.9}), true, stationary),
        ("GAE(0.5), untrained V", json!({"target": "gae", "gae_lambda": 0.5}), false, false),
        ("exact Q", json!({"target": "q", "baseline": "none"}), true, stationary),
        ("exact Q, less its mean", json!({"target": "q"}), true, stationary),
        ("vine, all actions", vine("all_actions", true), true, true),
        ("vine, all actions, independent branches", vine("all_actions", false), true, true),
        ("vine, self-normalised", vine("self_normalized", true), true, false),
    ];
    candidates
        .map(|(name, settings, exact_critic, unbiased)| Candidate { name, settings, exact_critic, unbiased })
        .into()
}
