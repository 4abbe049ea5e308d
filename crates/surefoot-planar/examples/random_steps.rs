//! Takes random actions in a planar task, prints the speed, and fails on any non-finite state.
//!
//!     cargo run --release -p surefoot-planar --example random_steps -- planar/Hopper 20000000 16
//!
//! A fourth argument gives options as JSON, such as '{"terminate_when_unhealthy": false}'.

use std::time::Instant;

use surefoot_env::random::{self, RngExt};
use surefoot_env::{EnvError, Outcome, Status};
use surefoot_simd::SimdLevel;

fn main() -> Result<(), EnvError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, steps, count, options @ ..] = arguments.as_slice() else {
        return Err("usage: random_steps NAME STEPS ENVIRONMENTS [OPTIONS]".into());
    };
    let builtin = surefoot_planar::ALL.iter().find(|builtin| builtin.name == name);
    let open = builtin.ok_or_else(|| format!("there is no planar task called {name}"))?.open;
    let mut envs =
        open(&serde_json::from_str(options.first().map_or("{}", String::as_str))?)?(count.parse()?);

    let (count, spec) = (envs.count(), envs.spec().clone());
    let rounds = steps.parse::<u64>()?.div_ceil(count as u64);
    let all: Vec<usize> = (0..count).collect();
    let mut observations = vec![0.0; count * spec.observation_space.width()];
    let mut actions = vec![0.0; count * spec.action_space.width()];
    let mut outcomes = vec![Outcome::default(); count];
    let (mut ages, mut ended, mut episodes) = (vec![0; count], all.clone(), 0);
    let mut rng = random::stream(random::derive(0, 0));

    let start = Instant::now();
    for _ in 0..rounds {
        envs.reset(&ended, None, &mut observations)?;
        episodes += ended.len();
        ended.clear();
        actions.fill_with(|| 2.0 * rng.random::<f32>() - 1.0);
        // A non-finite state is an error of the step.
        envs.step(&all, &actions, &mut observations, &mut outcomes)?;
        for (env, (age, outcome)) in ages.iter_mut().zip(&outcomes).enumerate() {
            *age += 1;
            if outcome.status != Status::Running || Some(*age) == spec.max_episode_steps {
                *age = 0;
                ended.push(env);
            }
        }
    }
    let steps = rounds * count as u64;
    let rate = steps as f64 / start.elapsed().as_secs_f64();
    println!(
        "{name}: {steps} steps in {episodes} episodes, all finite; {rate:.0} steps/s, {:.3} µs a step ({})",
        1e6 / rate,
        SimdLevel::active().name()
    );
    Ok(())
}
