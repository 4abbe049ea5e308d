//! Changing the critic's scale, and scaling advantages.

use serde_json::{Value, json};
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{RowsRef, Team};

use super::samples::SampledAction;
use super::value_scale::RunningTargets;
use super::*;
use crate::learner::Learner;
use crate::parts::{new_learner, new_policy};
use crate::{Algorithm, Environment, UserCode};

/// A learner whose weights are all random.
fn learner(env: &str, overrides: &Value) -> Learner {
    let (env, code, rng) = (Environment::builtin(env).unwrap(), UserCode::default(), &mut random::stream(0));
    let settings = env.settings(Algorithm::Ppo, overrides.as_object().unwrap()).unwrap();
    let envs = env.0.evaluation_envs(1, None).unwrap();
    let policy = new_policy(&settings, None, envs.spec(), &code, None, rng).unwrap();
    let mut learner = new_learner(&settings, policy, &code, rng).unwrap();
    for model in learner
        .values
        .critic_network()
        .map(|network| &mut network.model)
        .into_iter()
        .chain([&mut learner.policy.model])
    {
        let values: Vec<f32> =
            model.export(model.parameters()).iter().map(|_| rng.random_range(-0.3..0.3)).collect();
        model.set_parameters(&model.import(&values));
    }
    learner
}

#[test]
fn rescaling_the_critic_keeps_its_values_and_the_policy() {
    for (env, overrides) in [
        ("CartPole-v1", json!({})),
        ("Pendulum-v1", json!({"share_features_extractor": true})),
        ("Acrobot-v1", json!({"target": "q"})),
        ("Pendulum-v1", json!({"target": "q"})),
        ("Pendulum-v1", json!({"features": "tiles"})),
    ] {
        let Learner { mut policy, values: Values { critic, .. }, .. } = learner(env, &overrides);
        let (mut critic, width) = (critic.unwrap(), policy.encoder.raw_width());
        let observations: Vec<f32> = (0..5 * width).map(|index| (index as f32).sin()).collect();
        let outputs = |critic: &Critic, policy: &crate::Policy| {
            let rows = RowsRef::of_floats(&observations, width);
            let values =
                critic.values_of(&mut Team::default(), policy, rows, |_| (), &mut random::stream(1)).unwrap();
            (
                values,
                crate::Predictor::new(policy.clone()).predict(&observations, None, false).unwrap().to_vec(),
            )
        };
        let (before, actions) = outputs(&critic, &policy);
        assert!(before.iter().all(|value| value.abs() > 1e-3), "{before:?}");
        for scale in [ValueScale { origin: 3.0, unit: 20.0 }, ValueScale { origin: -1.0, unit: 0.25 }] {
            critic.rescale(&mut policy, scale);
            let (after, later_actions) = outputs(&critic, &policy);
            assert!(critic.scale == scale && later_actions == actions, "{overrides}");
            assert!(before.iter().zip(&after).all(|(a, b)| (a - b).abs() < 1e-5), "{overrides}: {after:?}");
        }
        critic.reset(&mut policy);
        assert_eq!(outputs(&critic, &policy), (vec![0.0; 5], actions));
    }
}

#[test]
fn recentring_removes_the_common_error_of_a_large_batch_and_part_of_a_small_ones() {
    let shift = |rows: usize, error: fn(usize) -> f32| {
        let mut critic = learner("CartPole-v1", &json!({})).values.critic.unwrap();
        let targets = (0..rows).map(|row| 5.0 + error(row)).collect();
        critic.recentre(&Samples { values: vec![5.0; rows], targets, ..Samples::default() });
        critic.scale.origin
    };
    assert_eq!([shift(4096, |_| 3.0), shift(512, |_| 3.0), shift(512, |_| 0.0)], [3.0, 0.75, 0.0]);
    // Half of the squared error is common.
    assert_eq!(shift(4096, |row| (row % 2 * 6) as f32), 1.5);
}

#[test]
fn advantages_are_standardised_or_divided_by_the_unit() {
    let scaled = |advantages: &[f32], unit| {
        let sampled =
            advantages.iter().map(|&advantage| SampledAction { advantage, importance: 1.0, log_prob: 0.0 });
        let mut samples =
            Samples { states: vec![0; advantages.len()], sampled: sampled.collect(), ..Samples::default() };
        samples.scale_advantages(unit);
        (
            samples.sampled.iter().map(|action| action.advantage).collect::<Vec<_>>(),
            samples.advantage_deviation,
        )
    };
    assert_eq!(scaled(&[3.0, 7.0, 11.0], None), (vec![-1.0, 0.0, 1.0], 1.0));
    assert_eq!(scaled(&[3.0, 7.0, 11.0], Some(2.0)), (vec![1.5, 3.5, 5.5], 2.0));
    assert_eq!(scaled(&[0.1; 3], None).0, [0.0; 3]);
    assert_eq!(scaled(&[-8.0], None).0, [-1.0]);
}

#[test]
fn explained_variance_ignores_a_common_error() {
    let explained = |values: [f32; 3]| {
        Samples { values: values.into(), targets: vec![1.0, 3.0, 5.0], ..Samples::default() }
            .explained_variance()
    };
    assert_eq!([[11.0, 13.0, 15.0], [2.0, 3.0, 4.0], [7.0; 3]].map(explained), [1.0, 0.75, 0.0].map(Some));
}

#[test]
fn the_scale_is_the_mean_and_deviation_of_recent_targets() {
    let mut running = RunningTargets::default();
    running.add(&[0.0; 2]);
    running.add(&[f32::INFINITY]);
    assert_eq!(running.scale(), None);
    running.add(&[6.0; 2]);
    assert_eq!(running.scale(), Some(ValueScale { origin: 3.0, unit: 3.0 }));
    (0..30).for_each(|_| running.add(&[50.0; 32_768]));
    assert_eq!(running.scale(), Some(ValueScale { origin: 50.0, unit: 5.0 }));
}
