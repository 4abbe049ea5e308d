//! Tiny environments with known answers, and controls that must not pass.

use std::sync::Arc;

use serde_json::json;
use surefoot::env::random::RngExt;
use surefoot::env::{Action, Env, Rng, Space, Step};
use surefoot::exact::FiniteMdp;
use surefoot::settings::Choice;
use surefoot::{Agent, Algorithm, Environment, EvalOptions, Features, Predictor, UserCode, evaluate};

use crate::{agent, merged, trained, try_agent};

/// Pays 1 a step and looks the same for ever. After five steps it is truncated, or if `terminates`, over.
struct Constant {
    terminates: bool,
    steps: u32,
}

impl Env for Constant {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[1.0])
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(5)
    }

    fn reset(&mut self, _: &mut Rng, observation: &mut [f32]) {
        (self.steps, observation[0]) = (0, 0.5);
    }

    fn step(&mut self, _: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        (self.steps, observation[0]) = (self.steps + 1, 0.5);
        Step { reward: 1.0, terminated: self.terminates && self.steps == 5, truncated: false }
    }
}

#[test]
fn the_critic_bootstraps_at_a_time_limit_and_not_at_a_termination() {
    for algorithm in [Algorithm::Trpo, Algorithm::Ppo, Algorithm::A2c, Algorithm::A3c, Algorithm::ActorCritic]
    {
        let value = |terminates: bool, normalize_rewards: bool, steps: u64| {
            let env = Environment::new(move || Constant { terminates, steps: 0 });
            let agent = trained(
                try_agent(algorithm, &env, json!({"gamma": 0.9, "normalize_rewards": normalize_rewards}))
                    .unwrap(),
                steps,
            );
            agent.value_function().unwrap().values(&[0.5]).unwrap()[0]
        };
        for normalize_rewards in [true, false] {
            let (endless, ending) =
                (value(false, normalize_rewards, 100_000), value(true, normalize_rewards, 30_000));
            assert!((endless - 10.0).abs() < 0.1 && ending < 4.0, "{algorithm:?}: {endless} and {ending}");
        }
    }
}

/// One step, which pays `scale` times minus the squared miss of a target that the observation shows.
struct Aim {
    scale: f64,
    offset: f32,
    target: f32,
}

impl Env for Aim {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[f32::INFINITY; 2])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[100.0], &[140.0])
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        self.target = rng.random_range(105.0..135.0);
        observation.copy_from_slice(&[self.target + self.offset, 3.0]);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        assert!((100.0..=140.0).contains(&action[0]));
        observation.fill(self.offset);
        Step {
            reward: -self.scale * f64::from(action[0] - self.target).powi(2),
            terminated: true,
            truncated: false,
        }
    }
}

#[test]
fn every_algorithm_learns_at_any_scale_of_rewards_features_and_actions() {
    for &(name, algorithm) in Algorithm::ALL {
        for (scale, offset) in [(1e-6, 0.0), (1e6, 1e6)] {
            let env = Environment::new(move || Aim { scale, offset, target: 0.0 });
            // Q is a narrow ridge here, which one small layer cannot fit.
            let (steps, net_arch) = if algorithm == Algorithm::ActorCritic {
                (300_000, json!([48, 48]))
            } else {
                (120_000, json!([16]))
            };
            let agent = trained(try_agent(algorithm, &env, json!({"net_arch": net_arch})).unwrap(), steps);
            let miss =
                -evaluate(agent.policy(), &env, EvalOptions { episodes: 100, ..Default::default() }, &())
                    .unwrap()
                    .mean
                    / scale;
            // Aiming at the middle would miss by 75. A Q critic's seeds range from 3 to 8.
            let limit = if algorithm == Algorithm::ActorCritic { 10.0 } else { 5.0 };
            assert!(miss < limit, "{name} at the scale {scale} misses by {miss}");
        }
    }
}

#[test]
fn no_accepted_step_exceeds_the_kl_bound() {
    for (env, target_kl) in [("CartPole-v1", 0.01), ("Pendulum-v1", 0.3), ("Acrobot-v1", 1e-4)] {
        let overrides =
            json!({"target_kl": target_kl, "kl_schedule": "constant", "n_envs": 4, "n_steps": 100});
        let agent = trained(agent(Algorithm::Trpo, env, overrides), 30_000);
        let accepted: Vec<_> =
            agent.history().iter().filter(|record| record.accepted == Some(true)).collect();
        assert!(accepted.iter().all(|record| record.kl <= target_kl && record.gain > Some(0.0)));
        assert!(
            accepted.iter().any(|record| record.line_search_steps > Some(1)),
            "the bound never had to act"
        );
    }
}

#[test]
fn a_rejected_step_leaves_the_parameters_bit_for_bit() {
    let overrides = json!({"target_kl": 0.5, "line_search_max_iter": 1, "n_envs": 2, "n_steps": 200});
    let mut agent = agent(Algorithm::Trpo, "Pendulum-v1", overrides);
    let step = |_| {
        let before = agent.policy().parameters();
        agent.learn(1).unwrap();
        let record = agent.history().last().unwrap();
        let accepted = record.accepted.unwrap();
        assert_eq!(record.line_search_steps, Some(1));
        assert_eq!(agent.policy().parameters() == before, !accepted);
        accepted
    };
    let verdicts: Vec<bool> = (0..60).map(step).collect();
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

#[test]
fn batches_of_one_constant_advantages_and_overflow_stay_finite() {
    for &(name, algorithm) in Algorithm::ALL {
        let size = if algorithm == Algorithm::Reinforce {
            json!({"n_envs": 1, "n_episodes": 1, "max_episode_steps": 1})
        } else {
            json!({"n_envs": 1, "n_steps": 1})
        };
        let mut agent = trained(agent(algorithm, "Pendulum-v1", size.clone()), 50);
        let mut batch = agent.collect(&()).unwrap();
        batch.set_advantages(&[0.0]).unwrap();
        agent.update(&batch, &()).unwrap();
        assert!(agent.policy().parameters().iter().all(|value| value.is_finite()), "{name}");
        assert!(
            agent.history().iter().all(|record| record.kl.is_finite() && record.entropy.is_finite()),
            "{name}"
        );

        let raw = json!({"normalize_advantage": false, "normalize_rewards": false, "log_std_init": -10});
        let mut agent = crate::agent(algorithm, "Pendulum-v1", merged(size, raw));
        let (mut batch, before) = (agent.collect(&()).unwrap(), agent.policy().parameters());
        batch.set_advantages(&[f32::MAX]).unwrap();
        agent.update(&batch, &()).unwrap();
        assert_eq!(agent.policy().parameters(), before, "{name} took a step that is not finite");
    }
}

#[test]
fn linear_softmax_finds_the_stochastic_optimum_of_the_short_corridor() {
    let mdp = FiniteMdp::builtin("mdp/Corridor", &Default::default()).unwrap();
    let value = |second: f64| mdp.evaluate(&[1.0 - second, second].repeat(3)).unwrap().value;
    let best = (0..=1000).map(|step| value(f64::from(step) / 1000.0)).fold(f64::MIN, f64::max);
    assert!(value(0.0) < -100.0 && value(1.0) < -100.0 && value(0.5) < best - 0.3);
    let env = Environment::from(mdp.clone());
    let features = Features::from_fn(2, |_, action, features| features[action] = 1.0);
    let settings =
        env.settings(Algorithm::Reinforce, json!({"features": "user"}).as_object().unwrap()).unwrap();
    let agent =
        Agent::with_code(env, settings, UserCode { features: Some(features), ..UserCode::default() }, &())
            .unwrap();
    let log_prob =
        Predictor::new(trained(agent, 200_000).policy().clone()).log_prob(&[0.0], &[1.0], None).unwrap()[0];
    assert!(value(f64::from(log_prob).exp()) > best - 0.05, "the probability is {}", log_prob.exp());
}

#[test]
fn the_supplied_features_learn() {
    for features in ["tiles", "fourier"] {
        let agent = trained(agent(Algorithm::Trpo, "CartPole-v1", json!({"features": features})), 100_000);
        let mean = evaluate(
            agent.policy(),
            &Environment::builtin("CartPole-v1").unwrap(),
            EvalOptions::default(),
            &(),
        )
        .unwrap()
        .mean;
        assert!(mean > 300.0, "{features}: {mean}");
    }
}

#[test]
fn a_baseline_function_is_subtracted() {
    let env = Environment::builtin("CartPole-v1").unwrap();
    let settings =
        env.settings(Algorithm::Reinforce, json!({"baseline": "user"}).as_object().unwrap()).unwrap();
    let code = UserCode {
        baseline: Some(Arc::new(|observation| Ok(f64::from(observation[1]) * 10.0))),
        ..UserCode::default()
    };
    let batch = Agent::with_code(env, settings, code, &()).unwrap().collect(&()).unwrap();
    for ((advantage, target), observation) in
        batch.advantages().iter().zip(batch.returns()).zip(batch.observations().chunks(4))
    {
        assert!((advantage - (target - 10.0 * observation[1])).abs() < 1e-4);
    }
}
