//! Loads a policy file and acts with it, as a controller would. After the first call nothing is allocated.
//!
//!     cargo run --release -- train ppo Pendulum-v1 --out runs/swing
//!     cargo run --release --example deploy -- runs/swing/policy.safetensors

use std::time::Instant;

use surefoot::{Policy, Predictor};

const CALLS: u32 = 100_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let policy = Policy::load(std::env::args().nth(1).ok_or("name a policy file")?)?;
    // Your sensors go here, raw: the policy has its own normaliser.
    let observation = vec![0.0; policy.observation_space().width()];
    let mut predictor = Predictor::new(policy);
    println!("The action is {:?}", predictor.predict(&observation, None, true)?);

    let start = Instant::now();
    for _ in 0..CALLS {
        std::hint::black_box(predictor.predict(&observation, None, true)?);
    }
    println!("A call takes {:?}", start.elapsed() / CALLS);
    Ok(())
}
