//! The sampled learner, through its public API.

mod determinism;
mod estimators;
mod files;
mod predicting;
mod probes;
mod settings;
mod updates;

use serde_json::Value;
use surefoot::env::random::RngExt;
use surefoot::env::{Action, Env, Rng, Space, Step};
use surefoot::{Agent, Algorithm, Environment, Result};

fn try_agent(algorithm: Algorithm, env: &Environment, overrides: Value) -> Result<Agent> {
    Agent::new(env.clone(), env.settings(algorithm, overrides.as_object().unwrap())?)
}

fn agent(algorithm: Algorithm, env: &str, overrides: Value) -> Agent {
    try_agent(algorithm, &Environment::builtin(env).unwrap(), overrides).unwrap()
}

fn trained(mut agent: Agent, steps: u64) -> Agent {
    agent.learn(steps).unwrap();
    agent
}

fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// Wide enough, in features and in actions, for every part of an iteration to be shared among threads.
struct Wide;

impl Wide {
    const FEATURES: usize = 300;
    const ACTIONS: usize = 500;
}

impl Env for Wide {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[9.0; Self::FEATURES])
    }

    fn action_space(&self) -> Space {
        Space::discrete(Self::ACTIONS)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        observation.fill_with(|| rng.random_range(0.0..9.0));
    }

    fn step(&mut self, action: Action, rng: &mut Rng, observation: &mut [f32]) -> Step {
        self.reset(rng, observation);
        Step { reward: action[0].into(), ..Step::default() }
    }
}

/// A run of each kind of part.
fn variety() -> Vec<(Algorithm, &'static str, Value)> {
    use serde_json::json;
    vec![
        (Algorithm::Trpo, "CartPole-v1", json!({"n_steps": 200})),
        (Algorithm::Ppo, "Pendulum-v1", json!({"n_steps": 200, "batch_size": 300, "n_epochs": 2})),
        (Algorithm::Ppo, "planar/Hopper", json!({"n_steps": 100, "update": "kl_penalty", "n_epochs": 2})),
        (Algorithm::A2c, "Acrobot-v1", json!({"target": "n_step", "bootstrap_steps": 3})),
        (Algorithm::ActorCritic, "Pendulum-v1", json!({})),
        (Algorithm::Reinforce, "CartPole-v1", json!({"baseline": "linear"})),
        (Algorithm::Npg, "mdp/GridWorld", json!({"policy": "tabular", "n_steps": 64, "sampling": "vine"})),
    ]
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(words), "{message}");
}
