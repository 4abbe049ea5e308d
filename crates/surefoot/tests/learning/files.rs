//! Policy files and run folders: round trips, damage, locks and old versions.

use std::fs;
use std::path::Path;

use serde_json::json;
use surefoot::run::{CHECKPOINT_FILE, METRICS_FILE};
use surefoot::{Agent, Algorithm, Environment, Policy, Predictor, Result, Resumable, UserCode};

use crate::{agent, assert_refused, merged, trained, try_agent, variety};

fn resume(folder: &Path) -> Result<Agent> {
    let run = Resumable::open(folder)?;
    let env = Environment::named(&run.env_name(None)?)?;
    run.resume(env, UserCode::default(), &())
}

fn small_run(folder: &Path) -> Agent {
    trained(
        agent(
            Algorithm::Ppo,
            "CartPole-v1",
            json!({"net_arch": [3], "n_envs": 2, "n_steps": 16, "out": folder}),
        ),
        64,
    )
}

#[test]
fn a_loaded_policy_acts_exactly_as_the_saved_one() {
    let folder = tempfile::tempdir().unwrap();
    for (algorithm, env, overrides) in variety() {
        let mut agent = trained(agent(algorithm, env, merged(overrides, json!({"n_envs": 2}))), 3000);
        let (observations, path) =
            (agent.collect(&()).unwrap().observations(), folder.path().join("policy.safetensors"));
        agent.policy().save(&path).unwrap();
        let (mut saved, mut loaded) =
            (Predictor::new(agent.policy().clone()), Predictor::new(Policy::load(&path).unwrap()));
        for deterministic in [true, false] {
            assert_eq!(
                saved.predict(&observations, None, deterministic).unwrap(),
                loaded.predict(&observations, None, deterministic).unwrap()
            );
        }
    }
}

#[test]
fn no_truncation_or_flipped_bit_changes_a_policy_unnoticed() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = small_run(folder.path()).policy().to_bytes();
    for at in 0..bytes.len() {
        assert_refused(Policy::from_bytes(&bytes[..at], &Default::default()), "truncated or corrupted");
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(
            Policy::from_bytes(&flipped, &Default::default())
                .map_or(true, |policy| policy.to_bytes() == bytes),
            "byte {at}"
        );
    }
}

#[test]
fn a_newer_version_or_another_kind_of_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = small_run(folder.path()).policy().to_bytes();
    let version = br#"version\":2"#;
    let at = bytes.windows(version.len()).position(|window| window == version).unwrap();
    bytes[at + version.len() - 1] = b'9';
    assert_refused(Policy::from_bytes(&bytes, &Default::default()), "newer format version 9");
    assert_refused(Policy::load(folder.path().join(CHECKPOINT_FILE)), "a checkpoint file, not a policy file");
}

#[test]
fn a_damaged_checkpoint_is_an_error_and_costs_no_log() {
    let folder = tempfile::tempdir().unwrap();
    small_run(folder.path());
    let (path, metrics) =
        (folder.path().join(CHECKPOINT_FILE), fs::read(folder.path().join(METRICS_FILE)).unwrap());
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();
    assert_refused(
        resume(folder.path()),
        "checkpoint.safetensors: not a Surefoot checkpoint file, or a truncated",
    );
    fs::remove_file(&path).unwrap();
    assert_refused(resume(folder.path()), "it is missing");
    assert_eq!(fs::read(folder.path().join(METRICS_FILE)).unwrap(), metrics);
}

#[test]
fn a_folder_has_one_writer_and_is_never_overwritten_unasked() {
    let (folder, env) = (tempfile::tempdir().unwrap(), Environment::builtin("CartPole-v1").unwrap());
    let new = |overwrite: bool| {
        try_agent(Algorithm::Ppo, &env, json!({"out": folder.path(), "overwrite": overwrite}))
    };
    let first = new(false).unwrap();
    assert_refused(new(true), "another run is writing");
    let mut first = trained(first, 1);
    assert_refused(new(false), "already holds a run");
    drop(new(true).unwrap());
    let second = resume(folder.path()).unwrap();
    assert_eq!(second.steps(), first.steps(), "a run that never began has replaced the old one");
    assert_refused(first.learn(1), "another run is writing");
    trained(second, 1);
    assert_refused(first.learn(1), "another run has written");
}

#[test]
fn a_run_stops_at_its_target_and_stays_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let overrides = json!({"eval_freq": 1, "target_return": 200, "out": folder.path()});
    let agent = trained(agent(Algorithm::Trpo, "CartPole-v1", overrides), 1_000_000);
    let reached: Vec<bool> = agent.history().iter().map(|record| record.eval_return >= Some(200.0)).collect();
    assert_eq!(reached.iter().position(|&reached| reached), Some(reached.len() - 1));
    assert_eq!(resume(folder.path()).unwrap().budget(), Some(agent.steps()));
}

#[test]
fn fine_tuning_starts_from_the_saved_policy() {
    let folder = tempfile::tempdir().unwrap();
    let old = small_run(folder.path());
    let mut new = agent(Algorithm::Trpo, "CartPole-v1", json!({"init_policy": folder.path(), "seed": 5}));
    let observations = new.collect(&()).unwrap().observations();
    let log_probs =
        |policy: &Policy| Predictor::new(policy.clone()).log_prob(&observations[..4], &[1.0], None).unwrap();
    assert_eq!((log_probs(new.policy()), &new.settings().net_arch), (log_probs(old.policy()), &vec![3]));
    let other = Environment::builtin("Acrobot-v1").unwrap();
    assert_refused(
        try_agent(Algorithm::Trpo, &other, json!({"init_policy": folder.path()})),
        "observation space",
    );
}

/// The folder was written by `surefoot train ppo CartPole-v1` with the settings in its config, and must never change.
#[test]
fn a_run_folder_of_format_version_1_still_opens() {
    let (saved, copy) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved/version-1"), tempfile::tempdir().unwrap());
    for entry in fs::read_dir(&saved).unwrap().map(|entry| entry.unwrap()) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let (policy, mut agent) = (Policy::load(&saved).unwrap(), resume(copy.path()).unwrap());
    let score =
        surefoot::evaluate(&policy, &Environment::builtin("CartPole-v1").unwrap(), Default::default(), &());
    assert!(score.unwrap().mean > 400.0);
    assert_eq!((agent.policy().parameters(), agent.history().len()), (policy.parameters(), 8));
    assert!(agent.take_notices().is_empty());
    assert_eq!(trained(agent, 1).history().len(), 9);
}
