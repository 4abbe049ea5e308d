//! The objective's gradient against finite differences, and Fisher products against an explicit matrix.

use serde_json::json;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{Passes, Tape, Team, Workspace, vector};

use super::bonuses::BonusWeights;
use super::kl_penalty::Penalized;
use super::value_loss::ValueLoss;
use super::*;
use crate::estimate::{Samples, ValueScale};
use crate::policy::Policy;
use crate::{Agent, Algorithm, Environment};

/// A small batch, and the policy that collected it, with weights far from their symmetric start.
fn case(env: &str, mut overrides: serde_json::Value) -> (Policy, Samples) {
    overrides.as_object_mut().unwrap().extend([("n_envs".into(), 2.into()), ("n_steps".into(), 40.into())]);
    let env = Environment::builtin(env).unwrap();
    let mut agent =
        Agent::new(env.clone(), env.settings(Algorithm::Ppo, overrides.as_object().unwrap()).unwrap())
            .unwrap();
    agent.set_parameters(&noise(agent.policy().parameters().len(), 0.5, 0)).unwrap();
    let mut samples = agent.collect(&()).unwrap().samples;
    let advantages = noise(samples.sampled.len(), 1.0, 2);
    samples.sampled.iter_mut().zip(advantages).for_each(|(action, advantage)| action.advantage = advantage);
    (agent.policy().clone(), samples)
}

fn noise(len: usize, scale: f32, seed: u64) -> Vec<f32> {
    let mut rng = random::stream(seed);
    (0..len).map(|_| rng.random_range(-scale..scale)).collect()
}

fn cases() -> [(Policy, Samples); 6] {
    [
        case("Acrobot-v1", json!({"net_arch": [5, 3], "discount_gradient": true, "gamma": 0.9})),
        case("Pendulum-v1", json!({"net_arch": [5], "activation": "elu"})),
        case("Pendulum-v1", json!({"net_arch": [3], "sampling": "vine", "vine_fraction": 0.5})),
        case(
            "Acrobot-v1",
            json!({"policy": "linear", "sampling": "vine", "vine_actions": 2, "vine_proposal": "uniform"}),
        ),
        case("mdp/Chain", json!({"policy": "tabular", "sampling": "vine"})),
        case("Pendulum-v1", json!({"features": "tiles", "n_tiles": 1, "n_tilings": 3})),
    ]
}

fn moved(policy: &Policy, by: &[f32]) -> Policy {
    let (mut moved, by) = (policy.clone(), policy.model.import(by));
    moved.model.edit(&mut |parameters| vector::add_scaled(parameters, 1.0, &by));
    moved
}

fn score(surrogate: Surrogate<impl Objective>, policy: &Policy) -> Score {
    surrogate.measure(&mut Team::default(), &mut Passes::default(), policy, &surrogate.samples.states).0
}

fn with<O>(objective: O, samples: &Samples) -> Surrogate<'_, O> {
    Surrogate { objective, samples, bonuses: BonusWeights::default(), value_loss: None }
}

#[test]
fn the_probability_ratio_starts_at_exactly_one() {
    for (policy, mut samples) in cases() {
        samples.sampled.iter_mut().for_each(|action| action.advantage = 1.0);
        let score = score(with(Penalized { beta: 1.0 }, &samples), &policy);
        assert!(score.kl == 0.0 && (score.objective - 1.0).abs() < 1e-6, "{score:?}");
    }
}

/// Compares the gradient of the `surrogate`'s loss with central differences of `loss`.
#[track_caller]
fn assert_gradient(
    surrogate: Surrogate<impl Objective>,
    policy: &Policy,
    tolerance: f64,
    loss: impl Fn(&Policy) -> f64,
) {
    const STEP: f32 = 1e-3;
    let (count, mut passes) = (policy.parameters().len(), Passes::default());
    surrogate.differentiate(&mut Team::default(), &mut passes, policy, &surrogate.samples.states, 1.0);
    let gradient = policy.model.export(passes.gradient());
    let difference = |index: usize| {
        let [up, down] = [STEP, -STEP].map(|step| {
            let shift: Vec<f32> = (0..count).map(|other| if other == index { step } else { 0.0 }).collect();
            loss(&moved(policy, &shift))
        });
        (up - down) as f32 / (2.0 * STEP)
    };
    let mut error: Vec<f32> = (0..count).map(difference).collect();
    vector::add_scaled(&mut error, -1.0, &gradient);
    let share = (vector::dot(&error, &error) / vector::dot(&gradient, &gradient)).sqrt();
    assert!(share < tolerance, "{:?}: off by {share}", policy.description.architecture);
}

#[test]
fn each_objective_has_the_gradient_of_finite_differences() {
    fn check(surrogate: Surrogate<impl Objective>, policy: &Policy, tolerance: f64) {
        assert_gradient(surrogate, policy, tolerance, |policy| -score(surrogate, policy).objective);
    }
    for (policy, samples) in cases() {
        let policy = moved(&policy, &noise(policy.parameters().len(), 0.2, 1));
        let bonuses = BonusWeights { entropy: 0.3, noise: 0.2, choice: 0.4 };
        check(Surrogate { bonuses, ..with(Unclipped, &samples) }, &policy, 3e-3);
        check(with(Penalized { beta: 2.0 }, &samples), &policy, 3e-3);
        // A difference may straddle one of clipping's corners.
        check(with(Clipped { clip_range: 0.1, epochs: 1, target_kl: None }, &samples), &policy, 3e-2);
    }
}

#[test]
fn a_shared_value_head_adds_the_gradient_of_its_squared_error() {
    for env in ["Acrobot-v1", "Pendulum-v1"] {
        let (policy, mut samples) = case(env, json!({"net_arch": [5], "share_features_extractor": true}));
        samples.targets = noise(samples.targets.len(), 9.0, 3);
        let (plain, scale) = (with(Unclipped, &samples), ValueScale { origin: 2.0, unit: 4.0 });
        let loss = |policy: &Policy| {
            let mut outputs = vec![0.0; samples.targets.len() * policy.layout.width];
            Passes::outputs(&mut Team::default(), &*policy.model, samples.inputs.view(), &mut outputs);
            let values = outputs[policy.layout.value_column()..].iter().step_by(policy.layout.width);
            let errors = values
                .zip(&samples.targets)
                .map(|(value, target)| f64::from(value - (target - 2.0) / 4.0).powi(2));
            0.7 * errors.sum::<f64>() / samples.targets.len() as f64 - score(plain, policy).objective
        };
        assert_gradient(
            Surrogate { value_loss: Some(ValueLoss { scale, weight: 0.7 }), ..plain },
            &policy,
            3e-3,
            loss,
        );
    }
}

#[test]
fn clipping_stops_the_gain_beyond_the_range_and_never_the_loss() {
    let clipped = Clipped { clip_range: 0.25, epochs: 1, target_kl: None };
    let at = |advantage| {
        [0.5, 1.0, 2.0].map(|ratio| (clipped.value(ratio, advantage), clipped.derivative(ratio, advantage)))
    };
    assert_eq!(at(2.0), [(1.0, 2.0), (2.0, 2.0), (2.5, 0.0)]);
    assert_eq!(at(-2.0), [(-1.5, 0.0), (-2.0, -2.0), (-4.0, -2.0)]);
}

#[test]
fn bonuses_follow_the_advantages_and_the_schedule_and_are_shared_among_actions() {
    let samples = Samples { advantage_std: 2.0, ..Samples::default() };
    let weights = |space: surefoot_env::Space| {
        let bonuses = Bonuses { entropy: 0.125, noise: 6.0, choice: 5.0 };
        let weights = bonuses.weights(&samples, &crate::policy::ActionLayout::new(&space), 0.25);
        [weights.entropy, weights.noise, weights.choice]
    };
    assert_eq!(weights(surefoot_env::Space::discrete(4)), [0.125, 0.0, 7.5]);
    assert_eq!(weights(surefoot_env::Space::symmetric(&[1.0; 2])), [0.125, 4.5, 0.0]);
    assert_eq!(weights(surefoot_env::Space::symmetric(&[1.0; 6])), [0.125, 0.75, 0.0]);
}

/// Σ weight·E[ψψᵀ], with the expectation as a sum over actions, or by a Gauss-Hermite rule that is exact for it.
fn explicit_fisher(policy: &Policy, samples: &Samples) -> Vec<Vec<f64>> {
    let (model, layout, count) = (&*policy.model, &*policy.layout, policy.parameters().len());
    let mut matrix = vec![vec![0.0; count]; count];
    for &row in &samples.states {
        let (mut tape, mut workspace, mut outputs) =
            (Tape::default(), Workspace::default(), vec![0.0; layout.width]);
        model.forward(samples.inputs.view(), &[row], &mut tape, &mut workspace, &mut outputs);
        let old = samples.old.row(layout, row as usize);
        let actions: Vec<(f32, f32)> = match layout.single_choice() {
            Some(_) => {
                old.probabilities().iter().enumerate().map(|(action, &p)| (action as f32, p)).collect()
            }
            None => [(-1.0, 1.0), (0.0, 4.0), (1.0, 1.0)]
                .map(|(z, p)| (outputs[0] + z * 3_f32.sqrt() * outputs[1].exp(), p / 6.0))
                .into(),
        };
        for (action, probability) in actions {
            let (mut cotangent, mut score) = (vec![0.0; layout.width], vec![0.0; model.parameters().len()]);
            old.add_log_prob_gradient(&[action], 1.0, &mut cotangent);
            model.backward(&tape, &mut workspace, &cotangent, &mut score);
            let (score, weight) = (
                model.export(&score),
                probability * samples.weights[row as usize] / samples.states.len() as f32,
            );
            for (line, a) in matrix.iter_mut().zip(&score) {
                line.iter_mut().zip(&score).for_each(|(entry, b)| *entry += f64::from(weight * a * b));
            }
        }
    }
    matrix
}

#[test]
fn fisher_products_match_the_explicit_matrix() {
    for (policy, samples) in cases() {
        let (model, mut passes) = (&*policy.model, Passes::default());
        let mut fisher = Fisher::new(Team::default(), &mut passes, &policy, &samples, &samples.states, &());
        let matrix = explicit_fisher(&policy, &samples);
        for (index, expected) in matrix.iter().enumerate() {
            let unit: Vec<f32> = (0..matrix.len()).map(|other| f32::from(other == index)).collect();
            for (actual, expected) in
                model.export(fisher.times(&model.import(&unit)).unwrap()).into_iter().zip(expected)
            {
                assert!(
                    (f64::from(actual) - expected).abs() < 1e-5 * (1.0 + expected.abs()),
                    "{actual} is not {expected}"
                );
            }
        }
    }
}

#[test]
fn the_penalty_takes_beta_times_the_kl_away_and_the_kl_comes_only_when_it_is_needed() {
    let (policy, samples) = case("Acrobot-v1", json!({"net_arch": [5]}));
    let policy = moved(&policy, &noise(policy.parameters().len(), 0.2, 1));
    let (plain, penalized) =
        (score(with(Unclipped, &samples), &policy), score(with(Penalized { beta: 2.0 }, &samples), &policy));
    assert!(plain.kl > 1e-3 && (plain.objective - 2.0 * plain.kl - penalized.objective).abs() < 1e-6);
    let (team, passes) = (&mut Team::default(), &mut Passes::default());
    assert_eq!(with(Unclipped, &samples).differentiate(team, passes, &policy, &samples.states, 1.0).kl, 0.0);
}

#[test]
fn probes_are_an_eighth_of_the_rows_evenly_spaced() {
    let probes = |count: u32| probe_rows(&(0..count).collect::<Vec<_>>());
    assert_eq!(probes(800), (0..800).step_by(8).collect::<Vec<_>>());
    assert_eq!([10, 100, 9000].map(|count| probes(count).len()), [10, 32, 256]);
}

#[test]
fn networks_of_like_size_share_the_threads_unless_the_work_is_tiny() {
    use super::threads::Sharing;
    let [small, large] =
        [24, 40].map(|width| case("Acrobot-v1", json!({"net_arch": [width, width]})).0.model);
    let shares = |policy: &dyn surefoot_nn::Model, critic, batch_size, states| {
        matches!(Sharing::for_gradients(policy, critic, batch_size, states), Sharing::SideBySide)
    };
    assert!(shares(&*large, Some(&*large), 4096, 4096) && shares(&*large, Some(&*small), 64, 4096));
    assert!(!shares(&*large, Some(&*small), 4096, 4096) && !shares(&*large, Some(&*large), 64, 2));
    assert!(!shares(&*large, None, 64, 4096));
}
