//! Solves a finite MDP, and shows how near each method of improvement comes in 100 iterations.
//!
//!     cargo run --release --example exact_mdp -- examples/mdps/machine.toml
//!     cargo run --release --example exact_mdp -- mdp/GridWorld

use std::process::ExitCode;

use surefoot::exact::{FiniteMdp, ImproveOptions, Method};

const ITERATIONS: usize = 100;

fn compare(name: &str) -> surefoot::Result<()> {
    let built_in = name.starts_with("mdp/");
    let mdp = if built_in { FiniteMdp::builtin(name, &Default::default()) } else { FiniteMdp::load(name) }?;
    println!("{:12} {:10.4}", "uniform", mdp.evaluate(&mdp.uniform_policy())?.value);
    for (name, method) in Method::ALL {
        let run = mdp.improve(method, ITERATIONS, &ImproveOptions::default(), &())?;
        let promise = run.lower_bounds.last().map(|bound| format!("  (promised {bound:.4})"));
        println!("{name:12} {:10.4}{}", run.values[ITERATIONS], promise.unwrap_or_default());
    }
    println!("{:12} {:10.4}", "optimum", mdp.solve(&())?.value);
    Ok(())
}

fn main() -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or("mdp/Chain".into());
    compare(&name).inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
