//! Tries every update with two kinds of target: `cargo run --release --example mix_parts`

use serde_json::json;
use surefoot::settings::{Choice, Overrides, Update};
use surefoot::{Agent, Algorithm, Environment, EvalOptions, evaluate};

fn main() -> surefoot::Result<()> {
    let env = Environment::builtin("CartPole-v1")?;
    for update in Update::names() {
        for (target, baseline) in [("reward_to_go", "linear"), ("gae", "value")] {
            let parts = [("update", update), ("target", target), ("baseline", baseline)];
            let overrides: Overrides =
                parts.into_iter().map(|(slot, part)| (slot.into(), json!(part))).collect();
            let mut agent = Agent::new(env.clone(), env.settings(Algorithm::PolicyGradient, &overrides)?)?;
            agent.learn(50_000)?;
            let score = evaluate(agent.policy(), &env, EvalOptions::default(), &())?.mean;
            println!("{update:14}{target:14}{baseline:8}{score:6.0}");
        }
    }
    Ok(())
}
