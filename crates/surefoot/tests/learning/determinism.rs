//! One seed fixes every bit: across threads, split calls, interruptions and resumes.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::json;
use surefoot::{Algorithm, Environment, Error, Resumable, UserCode, Watch};

use crate::{Wide, agent, merged, trained, try_agent, variety};

#[test]
fn the_thread_count_changes_no_bit_and_the_seed_does() {
    for (algorithm, env, overrides) in variety() {
        for n_envs in [3, 8] {
            let run = |threads: usize, seed: u64| {
                let overrides =
                    merged(overrides.clone(), json!({"n_envs": n_envs, "threads": threads, "seed": seed}));
                let agent = trained(agent(algorithm, env, overrides), 5000);
                (agent.policy().parameters(), agent.episodes().clone())
            };
            let alone = run(1, 7);
            assert!(run(2, 7) == alone && run(4, 7) == alone, "{algorithm:?} on {env}");
            assert_ne!(run(1, 8).0, alone.0);
        }
    }
}

#[test]
fn wide_rows_and_more_threads_than_cores_change_no_bit() {
    for algorithm in [Algorithm::Ppo, Algorithm::Trpo] {
        let run = |threads: usize| {
            let overrides = json!({"threads": threads, "n_steps": 64});
            trained(try_agent(algorithm, &Environment::new(|| Wide), overrides).unwrap(), 1024)
                .policy()
                .to_bytes()
        };
        let alone = run(1);
        assert!(run(2) == alone && run(7) == alone, "{algorithm:?}");
    }
}

#[test]
fn two_calls_equal_one() {
    for (algorithm, env, overrides) in variety() {
        let new =
            || agent(algorithm, env, merged(overrides.clone(), json!({"schedule_steps": 9000, "n_envs": 3})));
        let split = trained(trained(new(), 2500), 4000);
        assert!(
            trained(new(), split.steps()).policy().to_bytes() == split.policy().to_bytes(),
            "{algorithm:?} on {env}"
        );
    }
}

/// Interrupts once it has been asked so many times.
struct Fuse(AtomicI64);

impl Watch for Fuse {
    fn interrupted(&self) -> bool {
        self.0.fetch_sub(1, Ordering::Relaxed) <= 0
    }
}

#[test]
fn interruptions_and_resumes_leave_no_trace() {
    const STEPS: u64 = 7000;
    for (algorithm, env, overrides) in variety() {
        let (folder, overrides) = (tempfile::tempdir().unwrap(), merged(overrides, json!({"n_envs": 3})));
        let whole = trained(agent(algorithm, env, overrides.clone()), STEPS);
        let mut broken = agent(algorithm, env, merged(overrides, json!({"out": folder.path()})));
        let mut patience = 3;
        while let Err(error) =
            broken.learn_until(STEPS, &Fuse(patience.into()), |_| ControlFlow::Continue(()))
        {
            std::assert_matches!(error, Error::Interrupted);
            patience += 1 + patience / 4;
            if patience % 2 == 0 {
                let run = Resumable::open(folder.path()).unwrap();
                broken = run.resume(Environment::builtin(env).unwrap(), UserCode::default(), &()).unwrap();
                assert!(broken.take_notices().is_empty());
            }
        }
        assert!(patience > 20, "it was hardly interrupted");
        assert!(broken.policy().to_bytes() == whole.policy().to_bytes(), "{algorithm:?} on {env}");
        let outline = |agent: &surefoot::Agent| {
            agent.history().iter().map(|r| (r.steps, r.kl, r.episode_return)).collect::<Vec<_>>()
        };
        assert_eq!(outline(&broken), outline(&whole));
    }
}

#[test]
fn periodic_evaluation_leaves_training_alone_and_keeps_the_best() {
    let watched = trained(agent(Algorithm::Ppo, "CartPole-v1", json!({"eval_freq": 4000})), 16_000);
    assert_eq!(
        watched.policy().parameters(),
        trained(agent(Algorithm::Ppo, "CartPole-v1", json!({})), 16_000).policy().parameters()
    );
    let scores: Vec<f64> = watched.history().iter().filter_map(|record| record.eval_return).collect();
    assert_eq!(scores.len(), 4);
    let options = surefoot::EvalOptions { episodes: 10, ..Default::default() };
    let best = surefoot::evaluate(
        watched.best_policy().unwrap(),
        &Environment::builtin("CartPole-v1").unwrap(),
        options,
        &(),
    );
    assert_eq!(best.unwrap().mean, scores.into_iter().fold(0.0, f64::max));
}
