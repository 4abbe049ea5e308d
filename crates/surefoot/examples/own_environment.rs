//! Trains on an environment of your own: `cargo run --release --example own_environment`

use surefoot::env::random::RngExt;
use surefoot::env::{Action, Env, Rng, Space, Step};
use surefoot::{Agent, Algorithm, Environment, EvalOptions, Predictor, Settings, evaluate};

/// A puck on ice has to be brought to rest at the origin.
#[derive(Default)]
struct Puck {
    position: f32,
    velocity: f32,
}

impl Env for Puck {
    fn observation_space(&self) -> Space {
        Space::symmetric(&[f32::INFINITY; 2])
    }

    fn action_space(&self) -> Space {
        Space::symmetric(&[3.0])
    }

    fn max_episode_steps(&self) -> Option<u64> {
        Some(100)
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        *self = Self { position: rng.random_range(-2.0..2.0), velocity: 0.0 };
        observation.copy_from_slice(&[self.position, self.velocity]);
    }

    fn step(&mut self, force: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        self.velocity += 0.1 * force[0];
        self.position += 0.1 * self.velocity;
        observation.copy_from_slice(&[self.position, self.velocity]);
        Step { reward: -f64::from(self.position.abs()), ..Step::default() }
    }
}

fn main() -> surefoot::Result<()> {
    let env = Environment::new(Puck::default);
    let mut agent = Agent::new(env.clone(), Settings { seed: 1, ..Settings::new(Algorithm::Trpo) })?;
    for _ in 0..2 {
        println!(
            "after {} steps: {:.1}",
            agent.steps(),
            evaluate(agent.policy(), &env, EvalOptions::default(), &())?.mean
        );
        agent.learn(200_000)?;
    }
    let mut predictor = Predictor::new(agent.policy().clone());
    println!("at rest at 1.5, it pushes with {:.2}", predictor.predict(&[1.5, 0.0], None, true)?[0]);
    Ok(())
}
