//! The objective's gradient against finite differences, and Fisher products against an explicit matrix.

use serde_json::json;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{Model, Tape, Workspace, vector};

use super::trust_region::Fisher;
use super::*;
use crate::{Agent, Algorithm, Environment};

/// A small batch, and the policy that collected it, with weights far from their symmetric start.
fn case(env: &str, mut overrides: serde_json::Value) -> (Policy, Samples) {
    overrides.as_object_mut().unwrap().extend([("n_envs".into(), 2.into()), ("n_steps".into(), 40.into())]);
    let env = Environment::builtin(env).unwrap();
    let mut agent =
        Agent::new(env.clone(), env.settings(Algorithm::Trpo, overrides.as_object().unwrap()).unwrap())
            .unwrap();
    agent.set_parameters(&noise(agent.policy().parameters().len(), 0.5, 0)).unwrap();
    let mut samples = agent.collect(&()).unwrap().samples;
    let advantages = noise(samples.trials.len(), 1.0, 2);
    samples.trials.iter_mut().zip(advantages).for_each(|(trial, advantage)| trial.advantage = advantage);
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

fn moved(model: &dyn Model, by: &[f32]) -> Box<dyn Model> {
    let (mut moved, by) = (model.duplicate(), model.import(by));
    moved.edit(&mut |parameters| vector::add_scaled(parameters, 1.0, &by));
    moved
}

#[test]
fn the_probability_ratio_starts_at_exactly_one() {
    for (policy, mut samples) in cases() {
        samples.trials.iter_mut().for_each(|trial| trial.advantage = 1.0);
        let surrogate = Surrogate { kl_coef: Some(1.0), ..Surrogate::plain(&samples, &policy.family) };
        let score =
            surrogate.measure(&mut Team::default(), &mut Passes::default(), &*policy.model, &samples.states);
        assert!(score.kl == 0.0 && (score.objective - 1.0).abs() < 1e-6, "{score:?}");
    }
}

#[test]
fn the_objective_has_the_gradient_of_finite_differences() {
    const STEP: f32 = 1e-3;
    let (team, passes) = (&mut Team::default(), &mut Passes::default);
    for (policy, samples) in cases() {
        let count = policy.parameters().len();
        let model = moved(&*policy.model, &noise(count, 0.2, 1));
        let plain = Surrogate::plain(&samples, &policy.family);
        for surrogate in [
            plain,
            Surrogate { clip_range: 0.1, ent_coef: 0.3, noise_bonus: 0.2, choice_bonus: 0.4, ..plain },
            Surrogate { kl_coef: Some(2.0), ..plain },
        ] {
            let mut own = passes();
            surrogate.differentiate(team, &mut own, &*model, &samples.states, -1.0);
            let gradient = model.export(own.gradient());
            let difference = |index: usize| {
                let [up, down] = [STEP, -STEP].map(|step| {
                    let shift: Vec<f32> =
                        (0..count).map(|other| if other == index { step } else { 0.0 }).collect();
                    surrogate
                        .measure(team, &mut passes(), &*moved(&*model, &shift), &samples.states)
                        .objective
                });
                (up - down) as f32 / (2.0 * STEP)
            };
            let mut error: Vec<f32> = (0..count).map(difference).collect();
            vector::add_scaled(&mut error, -1.0, &gradient);
            // A difference may straddle one of clipping's corners.
            let tolerance = if surrogate.clip_range.is_finite() { 3e-2 } else { 3e-3 };
            let share = (vector::dot(&error, &error) / vector::dot(&gradient, &gradient)).sqrt();
            assert!(share < tolerance, "{:?}: off by {share}", policy.description.architecture);
        }
    }
}

/// Σ weight·E[ψψᵀ], with the expectation as a sum over actions, or by a Gauss-Hermite rule that is exact for it.
fn explicit_fisher(policy: &Policy, samples: &Samples) -> Vec<Vec<f64>> {
    let (model, family, count) = (&*policy.model, &*policy.family, policy.parameters().len());
    let mut matrix = vec![vec![0.0; count]; count];
    for &row in &samples.states {
        let (mut tape, mut workspace, mut outputs) =
            (Tape::default(), Workspace::default(), vec![0.0; family.width]);
        model.forward(&samples.inputs, &[row], &mut tape, &mut workspace, &mut outputs);
        let old = samples.old.row(family, row as usize);
        let actions: Vec<(f32, f32)> = match family.single_choice() {
            Some(_) => {
                old.probabilities().iter().enumerate().map(|(action, &p)| (action as f32, p)).collect()
            }
            None => [(-1.0, 1.0), (0.0, 4.0), (1.0, 1.0)]
                .map(|(z, p)| (outputs[0] + z * 3_f32.sqrt() * outputs[1].exp(), p / 6.0))
                .into(),
        };
        for (action, probability) in actions {
            let (mut cotangent, mut score) = (vec![0.0; family.width], vec![0.0; model.parameters().len()]);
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
        let (team, model, mut passes) = (&mut Team::default(), &*policy.model, Passes::default());
        let mut fisher = Fisher::new(
            team,
            &mut passes,
            model,
            Surrogate::plain(&samples, &policy.family),
            &samples.states,
        );
        let matrix = explicit_fisher(&policy, &samples);
        for (index, expected) in matrix.iter().enumerate() {
            let unit: Vec<f32> = (0..matrix.len()).map(|other| f32::from(other == index)).collect();
            for (actual, expected) in
                model.export(fisher.times(team, &model.import(&unit))).into_iter().zip(expected)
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
fn conjugate_gradient_solves_a_damped_system_at_any_scale() {
    let matrix = [[4.0, 1.0, 0.0], [1.0, 3.0, -1.0], [0.0, -1.0, 2.0]];
    for scale in [1e-30, 1.0, 1e30] {
        // (A + I)·[1, −2, 3] = [3, −10, 11]
        let x = conjugate_gradient(&[3.0, -10.0, 11.0].map(|b| b * scale), 10, 1.0, |v, product| {
            product.iter_mut().zip(matrix).for_each(|(product, row)| *product = vector::dot(&row, v) as f32);
            Ok(())
        });
        assert!(
            x.unwrap().iter().zip([1.0, -2.0, 3.0]).all(|(x, expected)| (x / scale - expected).abs() < 1e-5)
        );
    }
}
