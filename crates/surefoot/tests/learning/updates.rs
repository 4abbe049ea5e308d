//! Each update rule's own behaviour, and a rule from outside the crate.

use std::sync::Arc;

use serde_json::{Value, json};
use surefoot::update::{Problem, Unclipped, UpdateRule, UpdateStats};
use surefoot::{Agent, Algorithm, Environment, Record, Result, Resumable, UserCode};

use crate::{agent, assert_refused, merged, trained};

fn history(algorithm: Algorithm, iterations: u64, overrides: Value) -> Vec<Record> {
    let overrides = merged(json!({"n_envs": 4, "n_steps": 64, "schedule_steps": 1e9}), overrides);
    trained(agent(algorithm, "Pendulum-v1", overrides), 256 * iterations).history().into()
}

#[test]
fn the_kl_penalty_adapts_until_the_kl_is_near_its_target() {
    for first in [1e-3, 1e3] {
        let records = history(
            Algorithm::Ppo,
            40,
            json!({"update": "kl_penalty", "kl_coef": first, "learning_rate": 3e-3}),
        );
        assert_eq!(records[0].kl_coef, Some(first));
        for [record, next] in records.array_windows() {
            let factor = if record.kl > 0.015 {
                2.0
            } else if record.kl < 0.01 / 1.5 {
                0.5
            } else {
                1.0
            };
            assert_eq!(next.kl_coef, record.kl_coef.map(|beta| (beta * factor).max(1e-4)));
        }
        let late = records[20..].iter().map(|record| record.kl).sum::<f64>() / 20.0;
        assert!((0.005..0.02).contains(&late), "from {first}: {late}");
    }
    let fixed = history(Algorithm::Ppo, 3, json!({"update": "kl_penalty", "kl_coef": 7, "target_kl": null}));
    assert!(fixed.iter().all(|record| record.kl_coef == Some(7.0)));
}

#[test]
fn epochs_stop_at_the_first_minibatch_whose_kl_is_too_large() {
    for (update, factor) in
        [(json!({"clip_range": 9}), 1.5), (json!({"update": "kl_penalty", "kl_coef": 0}), 4.0)]
    {
        // With one minibatch of 32 states, the KL that stops the epochs is the one that a record shows.
        let run = |epochs: usize, target: Option<f64>| {
            let own = json!({"n_envs": 1, "n_steps": 32, "learning_rate": 1e-4, "n_epochs": epochs, "target_kl": target});
            let agent = trained(agent(Algorithm::Ppo, "Pendulum-v1", merged(own, update.clone())), 1);
            (agent.history()[0].kl, agent.policy().parameters())
        };
        let (three, four) = (run(3, None), run(4, None));
        assert!(four.0 > 1.1 * three.0);
        assert!(run(50, Some(0.99 * three.0 / factor)) == three, "{update}");
        assert!(run(50, Some(1.01 * three.0 / factor)) == four, "{update}");
    }
}

#[test]
fn a_natural_step_has_the_kl_and_the_gain_that_it_predicts() {
    for record in history(Algorithm::Npg, 3, json!({"target_kl": 1e-5})) {
        let ratios = [record.kl / 1e-5, record.gain.unwrap() / record.expected_gain.unwrap()];
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.05), "{ratios:?}");
        assert_eq!((record.accepted, record.line_search_steps), (Some(true), None));
        assert!(record.gradient_norm > Some(0.0));
    }
}

#[test]
fn the_line_search_shrinks_the_natural_step_by_its_factor() {
    let first = |algorithm, extra| history(algorithm, 1, merged(json!({"target_kl": 30}), extra)).remove(0);
    let (full, searched) = (
        first(Algorithm::Npg, json!({})),
        first(Algorithm::Trpo, json!({"line_search_shrinking_factor": 0.5})),
    );
    let attempts = searched.line_search_steps.unwrap();
    assert!(attempts > 1 && searched.gain > Some(0.0) && searched.kl <= 30.0, "{searched:?}");
    assert_eq!(
        searched.expected_gain,
        full.expected_gain.map(|gain| gain * 0.5_f64.powi(attempts as i32 - 1))
    );
}

#[test]
fn a_vine_without_a_branch_changes_nothing() {
    let overrides = json!({"sampling": "vine", "vine_fraction": 1e-9, "target": "reward_to_go"});
    let mut agent = agent(Algorithm::Trpo, "CartPole-v1", overrides);
    let before = agent.policy().parameters();
    agent.learn(1).unwrap();
    assert_eq!((agent.history()[0].kl, agent.policy().parameters()), (0.0, before));
}

#[test]
fn no_log_probability_moves_by_more_than_max_log_ratio() {
    let largest = |most: Option<f64>| {
        let mut agent = agent(
            Algorithm::Npg,
            "CartPole-v1",
            json!({"n_steps": 32, "target_kl": 0.5, "max_log_ratio": most}),
        );
        let batch = agent.collect(&()).unwrap();
        agent.update(&batch, &()).unwrap();
        let mut predictor = surefoot::Predictor::new(agent.policy().clone());
        let after =
            [0.0, 1.0].map(|action| predictor.log_prob(&batch.observations(), &[action; 256], None).unwrap());
        // The first policy is nearly uniform.
        after.concat().iter().map(|log_prob| (log_prob - 0.5_f32.ln()).abs()).fold(0.0, f32::max)
    };
    assert!(largest(None) > 1.0 && (0.25..0.52).contains(&largest(Some(0.5))));
}

#[test]
fn a_trust_region_follows_its_schedule() {
    let overrides = json!({"target_kl": 1e-5, "schedule_steps": 1024});
    let kls: Vec<_> =
        history(Algorithm::Npg, 4, overrides).iter().map(|record| (record.kl * 4e5).round()).collect();
    assert_eq!(kls, [4.0, 3.0, 2.0, 1.0]);
}

#[test]
fn the_fisher_matrix_is_that_of_a_share_of_the_states() {
    let gain = |fraction: f64| {
        history(Algorithm::Npg, 1, json!({"n_steps": 256, "fisher_fraction": fraction}))[0].expected_gain
    };
    // Below a quarter of these 1,024 states, the least number applies.
    assert!(gain(0.01) == gain(0.25) && gain(0.25) != gain(0.5) && gain(0.5) != gain(1.0));
}

#[test]
fn a_gradient_step_is_the_rate_times_the_gradient_whose_length_is_recorded() {
    let overrides =
        json!({"optimizer": "sgd", "learning_rate": 0.125, "max_grad_norm": null, "baseline": "none"});
    let mut agent = agent(Algorithm::Reinforce, "CartPole-v1", overrides);
    let before = agent.policy().parameters();
    agent.learn(1).unwrap();
    let squares =
        before.iter().zip(agent.policy().parameters()).map(|(old, new)| f64::from(new - old).powi(2));
    let ratio = squares.sum::<f64>().sqrt() / agent.history()[0].gradient_norm.unwrap();
    assert!((ratio - 0.125).abs() < 1e-5, "{ratio}");
}

#[test]
fn a_record_has_the_mean_length_of_the_gradients() {
    let norm = |epochs: usize| {
        history(Algorithm::Ppo, 1, json!({"learning_rate": 0, "n_epochs": epochs}))[0].gradient_norm.unwrap()
    };
    assert!(norm(1) > 0.0 && (norm(3) / norm(1) - 1.0).abs() < 1e-12);
}

#[test]
fn a_value_that_shares_the_policys_network_learns() {
    let records = history(
        Algorithm::Ppo,
        20,
        json!({"share_features_extractor": true, "gamma": 0.5, "learning_rate": 3e-3}),
    );
    assert!(records[19].explained_variance > Some(0.7), "{:?}", records[19]);
}

/// One step on the whole batch, which counts its calls in a variable.
struct Counting;

impl UpdateRule for Counting {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        let calls = problem.variable("calls").unwrap_or(0.0) + 1.0;
        problem.set_variable("calls", calls);
        assert_refused(problem.gradient(Unclipped, &[]), "at least one state");
        assert_refused(problem.gradient(Unclipped, &[64]), "only those of the batch");
        let gradient = problem.gradient(Unclipped, problem.states())?;
        problem.step(gradient);
        Ok(UpdateStats { line_search_steps: Some(calls as usize), ..UpdateStats::default() })
    }
}

#[test]
fn a_rule_of_the_users_resumes_with_its_variables_and_never_without_its_code() {
    let (folder, env) = (tempfile::tempdir().unwrap(), Environment::builtin("CartPole-v1").unwrap());
    let code = UserCode { update: Some(Arc::new(Counting)), ..UserCode::default() };
    let start = |extra: Value| {
        let overrides = merged(json!({"n_envs": 2, "n_steps": 32, "schedule_steps": 1000}), extra);
        Agent::with_code(
            env.clone(),
            env.settings(Algorithm::Ppo, overrides.as_object().unwrap())?,
            code.clone(),
            &(),
        )
    };
    assert_refused(start(json!({})), "update must be \"user\"");
    let whole = trained(start(json!({"update": "user"})).unwrap(), 256);
    drop(trained(start(json!({"update": "user", "out": folder.path()})).unwrap(), 128));
    let resume = |code| Resumable::open(folder.path())?.resume(env.clone(), code, &());
    assert_refused(resume(UserCode::default()), "your own rule");
    let resumed = trained(resume(code.clone()).unwrap(), 128);
    assert_eq!(resumed.policy().parameters(), whole.policy().parameters());
    assert!(resumed.history().iter().zip(1..).all(|(record, calls)| record.line_search_steps == Some(calls)));
    assert!(resumed.history().iter().all(|record| record.kl > 0.0 && record.gradient_norm > Some(0.0)));
}
