//! Trains CartPole with an update rule from outside the library: `cargo run --release --example own_update`

use std::sync::Arc;

use surefoot::settings::Overrides;
use surefoot::update::{Objective, Problem, UpdateRule, UpdateStats};
use surefoot::{Agent, Algorithm, Environment, EvalOptions, Result, UserCode, evaluate};

/// Like PPO, but the ratio ρ is pulled back and not clipped: ρÂ − |Â|(ρ − 1)²/2ε is highest at ρ = 1 ± ε.
#[derive(Clone, Copy)]
struct Quadratic {
    epsilon: f32,
    epochs: usize,
}

impl Objective for Quadratic {
    fn value(&self, ratio: f32, advantage: f32) -> f32 {
        ratio * advantage - advantage.abs() * (ratio - 1.0).powi(2) / (2.0 * self.epsilon)
    }

    fn derivative(&self, ratio: f32, advantage: f32) -> f32 {
        advantage - advantage.abs() * (ratio - 1.0) / self.epsilon
    }
}

impl UpdateRule for Quadratic {
    fn update(&self, problem: &mut Problem) -> Result<UpdateStats> {
        for _ in 0..self.epochs {
            for minibatch in problem.shuffled_minibatches() {
                let gradient = problem.gradient(*self, &minibatch)?;
                problem.step(gradient);
            }
        }
        Ok(UpdateStats::default())
    }
}

fn main() -> Result<()> {
    let env = Environment::builtin("CartPole-v1")?;
    let overrides = Overrides::from_iter([("update".into(), "user".into())]);
    let settings = env.settings(Algorithm::PolicyGradient, &overrides)?;
    let rule = Quadratic { epsilon: 0.2, epochs: 10 };
    let code = UserCode { update: Some(Arc::new(rule)), ..UserCode::default() };
    let mut agent = Agent::with_code(env.clone(), settings, code, &())?;
    agent.learn(100_000)?;
    let score = evaluate(agent.policy(), &env, EvalOptions::default(), &())?.mean;
    println!("The mean return is {score}.");
    assert!(score >= 475.0, "CartPole counts as solved at 475");
    Ok(())
}
