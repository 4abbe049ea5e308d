//! The sampled estimators against exact answers.

use serde_json::{Value, json};
use surefoot::analyze::{Analysis, AnalyzeOptions, Measurement, analyze};
use surefoot::exact::FiniteMdp;
use surefoot::{Algorithm, Environment};

use crate::{trained, try_agent};

fn mdp(name: &str, options: Value) -> FiniteMdp {
    FiniteMdp::builtin(name, options.as_object().unwrap()).unwrap()
}

fn logits(mdp: &FiniteMdp) -> Vec<f64> {
    (0..mdp.n_states() * mdp.n_actions()).map(|index| 0.7 * (2.0 * index as f64).sin()).collect()
}

fn study(mdp: &FiniteMdp, steps: u64) -> Analysis {
    analyze(mdp, &AnalyzeOptions { logits: Some(logits(mdp)), steps, seed: 1 }, &()).unwrap()
}

fn find<'a>(analysis: &'a Analysis, name: &str) -> &'a Measurement {
    analysis.estimators.iter().find(|estimator| estimator.name == name).unwrap()
}

#[test]
fn unbiased_estimators_agree_with_the_exact_gradient_and_controls_do_not() {
    let terminating = mdp(
        "mdp/Random",
        json!({"size": 4, "actions": 3, "termination": 0.3, "gamma": 0.8, "reward_offset": -0.5}),
    );
    let with_horizon = mdp("mdp/Chain", json!({"size": 3, "horizon": 4, "gamma": 0.8}));
    for (mdp, unbiased) in [(terminating, 11), (with_horizon, 7)] {
        let analysis = study(&mdp, 1_000_000);
        let sound: Vec<_> =
            analysis.estimators.iter().filter(|estimator| estimator.unbiased_in_theory).collect();
        assert_eq!(sound.len(), unbiased);
        for Measurement { name, mean, standard_errors, standard_error, .. } in sound {
            assert!(*standard_error < 0.02, "{name} is too noisy to judge: {standard_error}");
            for ((mean, error), exact) in mean.iter().zip(standard_errors).zip(&analysis.gradient) {
                assert!(
                    (mean - exact).abs() <= 4.0 * error + 1e-7,
                    "{name}: {mean} ± {error} is not {exact}"
                );
            }
        }
        for control in ["reward-to-go, no gamma^t", "GAE(0.5), untrained V", "vine, self-normalised"] {
            assert!(find(&analysis, control).biased, "{control}");
        }
        // With four branches the self-normalised gradient is three quarters of the true one.
        let vine = find(&analysis, "vine, self-normalised");
        for ((mean, error), exact) in vine.mean.iter().zip(&vine.standard_errors).zip(&analysis.gradient) {
            assert!((mean - 0.75 * exact).abs() <= 4.0 * error + 1e-7);
        }
    }
}

fn assert_less_noisy(analysis: &Analysis, calm: &str, noisy: &str) {
    let (calm, noisy) = (find(analysis, calm), find(analysis, noisy));
    let (most, least) =
        (calm.variance + 4.0 * calm.variance_error, noisy.variance - 4.0 * noisy.variance_error);
    assert!(most < least, "{} has {most}, and {} has {least}", calm.name, noisy.name);
}

#[test]
fn variance_falls_with_each_refinement() {
    let analysis = analyze(&mdp("mdp/OffsetChain", json!({})), &AnalyzeOptions::default(), &()).unwrap();
    let falls = [
        ("whole trajectory", "reward-to-go"),
        ("reward-to-go", "reward-to-go, exact V baseline"),
        ("reward-to-go", "reward-to-go, running mean baseline"),
        ("reward-to-go", "reward-to-go, linear baseline"),
        ("vine, all actions, independent branches", "vine, all actions"),
    ];
    falls.into_iter().for_each(|(from, to)| assert_less_noisy(&analysis, to, from));
    let curve = &analysis.curve;
    assert!(curve.lower_bound.iter().zip(&curve.value).all(|(bound, value)| *bound <= value + 1e-12));
    assert!(curve.lower_bound[1] > analysis.value && curve.to_svg().unwrap().contains("lower bound"));
}

#[test]
fn expected_sarsa_converges_to_the_exact_q() {
    let mdp = mdp("mdp/Random", json!({"size": 5, "actions": 2, "termination": 0.1, "gamma": 0.8}));
    let overrides =
        json!({"policy": "tabular", "learning_rate": 0, "critic_learning_rate": 0.02, "gae_lambda": 0});
    let mut agent = try_agent(Algorithm::ActorCritic, &Environment::from(mdp.clone()), overrides).unwrap();
    agent.set_parameters(&logits(&mdp).iter().map(|&logit| logit as f32).collect::<Vec<_>>()).unwrap();
    let learned =
        trained(agent, 500_000).value_function().unwrap().action_values(&[0.0, 1.0, 2.0, 3.0, 4.0]).unwrap();
    let exact = mdp.evaluate(&mdp.softmax(&logits(&mdp)).unwrap()).unwrap();
    for (index, (learned, exact_q)) in learned.iter().zip(&exact.q).enumerate() {
        assert!(
            exact.occupancy[index / 2] == 0.0 || (f64::from(*learned) - exact_q).abs() < 0.03,
            "{learned} is not {exact_q}"
        );
    }
}
