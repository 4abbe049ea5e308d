//! Times the exact evaluation of the uniform policy on an N×N grid, and prints one line of JSON.
//!
//!     cargo run --release --example exact_speed -- [N] [GAMMA] [REPEATS]

use std::time::Instant;

use serde_json::{Map, json};
use surefoot::exact::FiniteMdp;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = |index, default: f64| std::env::args().nth(index).map_or(Ok(default), |text| text.parse());
    let (size, gamma, repeats) = (argument(1, 317.0)?, argument(2, 0.99)?, argument(3, 3.0)?);
    let options = Map::from_iter([("size".into(), size.into()), ("gamma".into(), gamma.into())]);
    let mdp = FiniteMdp::builtin("mdp/GridWorld", &options)?;
    let policy = mdp.uniform_policy();

    let (mut seconds, mut value) = (f64::INFINITY, f64::NAN);
    for _ in 0..repeats as usize {
        let started = Instant::now();
        value = mdp.evaluate(&policy)?.value;
        seconds = seconds.min(started.elapsed().as_secs_f64());
    }
    println!("{}", json!({"states": mdp.n_states(), "gamma": gamma, "seconds": seconds, "value": value}));
    Ok(())
}
