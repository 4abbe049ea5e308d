//! Times one job through the Rust API, and prints its seconds. `benchmarks/speed` calls it.
//!
//!     cargo run --release --example speed -- '{"work": "train", "env": "CartPole-v1", "count": 1000000}'

mod canned;
mod peak;

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use serde::Deserialize;
use surefoot::env::EnvSpec;
use surefoot::exact::{ImproveOptions, Method};
use surefoot::nn::{Buffer, vector};
use surefoot::report::Report;
use surefoot::settings::Overrides;
use surefoot::{Agent, Algorithm, EnvName, Environment, EvalOptions, Policy, Predictor, Result, evaluate};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Job {
    work: String,
    algorithm: Option<String>,
    env: String,
    kwargs: Overrides,
    /// The spaces of a canned environment, in place of a named one.
    spec: Option<EnvSpec>,
    settings: Overrides,
    /// Steps, episodes, observations, floats or iterations.
    count: usize,
    /// A run folder.
    run: PathBuf,
}

/// The median of three calls, or of as many as fit in a third of a second. Quick ones are timed in groups.
fn seconds<T>(mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let (start, mut group, mut times) = (Instant::now(), 1, Vec::new());
    while times.len() < 3 && start.elapsed().as_secs() < 2 || start.elapsed().as_secs_f64() < 0.3 {
        let before = Instant::now();
        (0..group).try_for_each(|_| work().map(|result| drop(black_box(result))))?;
        match before.elapsed().as_secs_f64() {
            ..1e-4 => group *= 2,
            taken => times.push(taken / f64::from(group)),
        }
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job: Job = serde_json::from_str(&std::env::args().nth(1).ok_or("describe a job in JSON")?)?;
    let Job { count, run, .. } = &job;
    let env = || match &job.spec {
        Some(spec) => Ok(canned::environment(spec)),
        None => Environment::named(&EnvName { name: job.env.clone(), kwargs: job.kwargs.clone() }),
    };
    let agent = || {
        let (env, algorithm) = (env()?, Algorithm::find(job.algorithm.as_deref().unwrap_or("ppo"))?);
        Agent::new(env.clone(), env.settings(algorithm, &job.settings)?)
    };
    let (policy, mdp) = (Policy::load(run), env().and_then(|env| env.0.finite_mdp()));
    let taken = match (job.work.as_str(), policy, mdp) {
        ("peak", ..) => seconds(|| {
            peak::saturate_cores();
            Ok(())
        }),
        ("read", ..) => {
            let floats = Buffer::zeros(*count);
            seconds(|| Ok(vector::dot(black_box(&floats), &floats)))
        }
        ("train", ..) => seconds(|| agent()?.learn(*count as u64)),
        ("iterate", ..) => {
            let mut agent = agent()?;
            agent.learn(1).and_then(|()| seconds(|| agent.learn(*count as u64)))
        }
        ("evaluate", Ok(policy), _) => seconds(|| {
            evaluate(&policy, &env()?, EvalOptions { episodes: *count, ..Default::default() }, &())
        }),
        ("predict", Ok(policy), _) => {
            let observations = vec![0.1; count * policy.observation_space().width()];
            let mut predictor = Predictor::new(policy);
            seconds(|| predictor.predict(&observations, None, true).map(|actions| actions[0]))
        }
        ("save", Ok(policy), _) => seconds(|| policy.save(run.join("copy.safetensors"))),
        ("load", Ok(_), _) => seconds(|| Policy::load(run)),
        ("export", Ok(policy), _) => seconds(|| policy.export_onnx(run.join("policy.onnx"), None)),
        ("report", ..) => seconds(|| Report::read(std::slice::from_ref(run))?.save(&run.join("report.html"))),
        ("exact", _, Ok(mdp)) => seconds(|| mdp.evaluate(&mdp.uniform_policy())),
        ("solve", _, Ok(mdp)) => seconds(|| mdp.solve(&())),
        ("improve", _, Ok(mdp)) => {
            seconds(|| mdp.improve(Method::Trpo, *count, &ImproveOptions::default(), &()))
        }
        (work, ..) => {
            return Err(format!("`{work}` is no kind of work, or its run or MDP cannot be opened").into());
        }
    };
    println!("{}", taken?);
    Ok(())
}
