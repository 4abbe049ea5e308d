//! The estimator's parts, on rollouts whose right answers are known.

use serde_json::{Value, json};
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{RowsRef, Team};

use super::samples::SampledAction;
use super::value_scale::RunningTargets;
use super::*;
use crate::collect::{End, Rollout, Segment};
use crate::learner::Learner;
use crate::parts::{new_learner, new_policy};
use crate::{Agent, Algorithm, Environment, UserCode};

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
        (samples.sampled.iter().map(|action| action.advantage).collect::<Vec<_>>(), samples.advantage_std)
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

/// One environment's steps with these `rewards`, in one segment.
fn rollout(rewards: &[f64], end: End) -> Rollout {
    let segments = vec![Segment { rows: 0..rewards.len(), env: 0, first_step: 0, end, final_mask: None }];
    Rollout { rewards: rewards.into(), segments, ..Rollout::default() }
}

#[test]
fn only_endless_rewards_far_from_zero_get_an_offset_which_stays_when_values_go_stale() {
    let scale = |rewards: [f64; 2], end| {
        let mut scale = RewardScale::default();
        scale.choose_offset(&rollout(&rewards, end));
        scale
    };
    let offsets =
        [[8.0, 10.0], [-10.0, -8.0], [7.0, 9.0], [9.0, 9.0]].map(|rewards| scale(rewards, End::Cut).offset);
    assert_eq!((offsets, scale([8.0, 10.0], End::Terminated).offset), ([9.0, -9.0, 0.0, 0.0], 0.0));
    let mut scale = scale([8.0, 10.0], End::Cut);
    assert_eq!(with_offset(vec![1.0], scale.value_offset(0.75)), [37.0]);
    assert!(scale.are_values_stale(&rollout(&[8.0; 4096], End::Cut), 0.75, 10, 1e6));
    assert_eq!(scale.offset, 9.0);
}

#[test]
fn the_horizon_grows_linearly_from_half_of_its_steps_to_twice_its_length() {
    let discount = Discount { gamma: 0.75, horizon_doubles_at: Some(1000) };
    let horizons = [0, 500, 750, 1000, 9000].map(|steps| (1.0 - discount.at(steps)).recip() as f32);
    assert_eq!(horizons, [4.0, 4.0, 6.0, 8.0, 8.0]);
}

fn agent(env: &str, overrides: Value, code: UserCode) -> Agent {
    let env = Environment::builtin(env).unwrap();
    let settings = env.settings(Algorithm::Reinforce, overrides.as_object().unwrap()).unwrap();
    Agent::with_code(env, settings, code, &()).unwrap()
}

#[test]
fn an_advantage_is_the_target_less_the_baseline_which_has_to_be_finite() {
    let collect = |value: f64| {
        let code =
            UserCode { baseline: Some(std::sync::Arc::new(move |_| Ok(value))), ..UserCode::default() };
        agent("CartPole-v1", json!({"baseline": "user", "gamma": 1}), code).collect(&())
    };
    let batch = collect(3.0).unwrap();
    assert!(
        batch.advantages().iter().zip(batch.returns()).all(|(&advantage, target)| advantage == target - 3.0)
    );
    assert_eq!(batch.samples.gradient_scale, batch.rollout.rows() as f32 / 8.0);
    assert!(collect(f64::NAN).is_err_and(|error| error.to_string().contains("must be finite")));
}

#[test]
fn the_linear_baseline_fits_squares_of_the_state_and_the_time_in_the_episode() {
    let batch = agent("CartPole-v1", json!({}), UserCode::default()).collect(&()).unwrap();
    let Learner { mut policy, .. } = learner("CartPole-v1", &json!({}));
    policy.encoder.normalizer = None;
    let (rollout, team) = (&batch.rollout, &mut Team::default());
    let states = rollout.observations.floats.chunks(4).zip(rollout.episode_steps());
    let targets: Vec<f32> =
        states.map(|(s, t)| 2.0 + s[1] - s[3] * s[3] + 3.0 * t as f32 / (t as f32 + 4.0)).collect();
    let mut baseline = LinearBaseline::new(&policy).unwrap();
    // The second fit starts from the first, and corrects only what that has left.
    for _ in 0..2 {
        baseline.fit(team, &policy, rollout, &targets).unwrap();
        let values = baseline.values(team, &policy, rollout).unwrap();
        assert!(values.iter().zip(&targets).all(|(value, target)| (value - target).abs() < 0.02));
    }
}

#[test]
fn vine_values_each_branch_by_its_rewards_and_final_value_and_centres_them() {
    let overrides =
        json!({"sampling": "vine", "target": "gae", "n_envs": 2, "n_steps": 16, "vine_actions": 3});
    let mut agent = agent("planar/Swimmer", overrides, UserCode::default());
    let crate::Batch { rollout, mut samples, .. } = agent.collect(&()).unwrap();
    let (layout, vines) = (&agent.policy().layout, &rollout.vines);
    let plan =
        crate::parts::Parts::new(agent.settings(), layout, &UserCode::default()).unwrap().plan.vine.unwrap();
    assert_eq!(samples.sequences.shuffled_minibatches(99, &mut random::stream(0)).concat(), vines.states);
    let finals: Vec<f32> = (0..vines.branches.len()).map(|index| (index * index) as f32).collect();
    super::vine::set_actions(plan, layout, &rollout, &finals, &mut samples);
    assert_eq!(vines.states.len(), 4);
    for (index, &row) in vines.states.iter().enumerate() {
        let q = [0, 1, 2]
            .map(|k| 3 * index + k)
            .map(|at| vines.branches[at].reward + vines.branches[at].discount * f64::from(finals[at]));
        assert_eq!(samples.actions[6 * row as usize..][..6], vines.actions[6 * index..][..6]);
        for (action, own) in samples.sampled[3 * row as usize..].iter().zip(q) {
            assert!((action.importance - 1.0 / 3.0).abs() < 1e-6);
            assert!((f64::from(action.advantage) - (own - q.iter().sum::<f64>() / 3.0)).abs() < 1e-4);
        }
    }
}

#[test]
fn vine_scales_its_gradient_up_to_all_states_of_an_episode() {
    let batch = agent("CartPole-v1", json!({"sampling": "vine", "vine_fraction": 0.25}), UserCode::default())
        .collect(&())
        .unwrap();
    assert_eq!(batch.samples.gradient_scale, batch.samples.states.len() as f32 * 4.0 / 8.0);
}
