//! The binary, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use surefoot::env::random::{self, RngExt};

fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_surefoot"));
    command.current_dir(folder).args(line.split_whitespace());
    command
}

/// The exit code, and what was printed as the result and beside it.
fn run(folder: &Path, line: &str) -> (i32, String, String) {
    let output = command(folder, line).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn json(folder: &Path, line: &str) -> Value {
    let (code, result, messages) = run(folder, &format!("{line} --json"));
    assert_eq!(code, 0, "{messages}");
    serde_json::from_str(&result).unwrap()
}

/// A run's policy, its episodes and its metrics without their times.
fn outcome(folder: &Path) -> (Vec<u8>, Vec<u8>, Vec<Value>) {
    let untimed = |line| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record.as_object_mut().unwrap().retain(|key, _| !key.contains("seconds"));
        record
    };
    let metrics = fs::read_to_string(folder.join("metrics.jsonl")).unwrap().lines().map(untimed).collect();
    (
        fs::read(folder.join("policy.safetensors")).unwrap(),
        fs::read(folder.join("episodes.jsonl")).unwrap(),
        metrics,
    )
}

#[test]
fn training_solves_cart_pole_and_its_config_repeats_the_run() {
    let scratch = tempfile::tempdir().unwrap();
    let here = scratch.path();
    assert_eq!(
        json(here, "train trpo CartPole-v1 --steps 100k --net-arch 32,32")["out"],
        "runs/trpo-CartPole-v1-1"
    );
    let scores = json(here, "eval runs/trpo-CartPole-v1-1 --episodes 7");
    assert!(scores["mean"].as_f64() > Some(475.0) && scores["returns"].as_array().unwrap().len() == 7);
    json(here, "train trpo CartPole-v1 --config runs/trpo-CartPole-v1-1/config.toml");
    let finished = outcome(&here.join("runs/trpo-CartPole-v1-1"));
    assert!(outcome(&here.join("runs/trpo-CartPole-v1-2")) == finished);
    json(here, "resume runs/trpo-CartPole-v1-1");
    assert!(outcome(&here.join("runs/trpo-CartPole-v1-1")) == finished);
    assert!(json(here, "resume runs/trpo-CartPole-v1-1 --steps 110k")["steps"].as_u64() >= Some(110_000));
}

#[test]
fn mistakes_get_their_exit_code_and_a_reason() {
    let scratch = tempfile::tempdir().unwrap();
    json(
        scratch.path(),
        "train ppo Pendulum-v1 --steps 1 --out taken --log-std-init -1 --normalize-rewards false",
    );
    let mistakes = [
        ("train trpp CartPole-v1", 2, "did you mean `trpo`"),
        ("train ppo CartPole-v2", 2, "did you mean `CartPole-v1`"),
        ("train ppo CartPole-v1 --gamma 2", 2, "from 0 to 1"),
        ("train ppo CartPole-v1 --gama 0.9", 2, "--gamma"),
        ("train ppo CartPole-v1 --steps lots", 2, "1M"),
        ("train trpo CartPole-v1 --clip-range 0.1", 2, "no effect"),
        ("train ppo CartPole-v1 --policy tabular", 2, "discrete observations"),
        ("train ppo CartPole-v1 --out taken", 1, "already holds a run"),
        ("check mdp/Chain --env-kwargs size=4,slip=0", 2, "repeat the flag"),
        ("check mdp/Chain --env-kwargs size=[True]", 2, "as JSON"),
        ("tune ppo CartPole-v1 --minutes inf", 2, "write a number"),
        ("eval taken --env CartPole-v1", 2, "observation space"),
        ("eval nowhere", 1, "nowhere"),
        ("resume nowhere", 1, "holds no run"),
        ("analyze CartPole-v1", 2, "no finite MDP"),
    ];
    for (line, expected, words) in mistakes {
        let (code, result, messages) = run(scratch.path(), line);
        assert!(
            code == expected && result.is_empty() && messages.contains(words),
            "{line}: {code} {messages}"
        );
    }
    assert_eq!(fs::read_dir(scratch.path().join("runs")).unwrap().count(), 0);
}

#[test]
fn the_examples_in_the_help_work() {
    let scratch = tempfile::tempdir().unwrap();
    let help = run(scratch.path(), "--help").1;
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  surefoot ")).collect();
    assert!(examples.len() > 3);
    for example in examples {
        let line = example.replace("--steps 1M", "");
        let is_long = line.starts_with("train") || line.starts_with("analyze");
        json(scratch.path(), &format!("{line} {}", if is_long { "--steps 2k" } else { "" }));
    }
}

#[test]
fn analyze_measures_and_plots() {
    let scratch = tempfile::tempdir().unwrap();
    let analysis = json(scratch.path(), "analyze mdp/OffsetChain --steps 20k --env-kwargs size=4");
    assert_eq!(analysis["gradient"].as_array().unwrap().len(), 8);
    assert!(
        fs::read_to_string(scratch.path().join(analysis["plot"].as_str().unwrap()))
            .unwrap()
            .starts_with("<svg")
    );
}

#[test]
fn the_settings_page_is_up_to_date() {
    let page = include_str!("../../../docs/settings.md");
    assert!(
        page.ends_with(&run(Path::new("."), "list settings").1),
        "end docs/settings.md with `surefoot list settings`"
    );
}

const LONG_RUN: &str =
    "train ppo planar/Hopper --n-envs 3 --n-steps 32 --n-epochs 2 --net-arch 16 --threads 1 --steps 30k";

#[test]
fn two_hundred_kills_each_resume_to_the_uninterrupted_run() {
    let scratch = tempfile::tempdir().unwrap();
    let here = scratch.path();
    json(here, &format!("{LONG_RUN} --out whole"));
    let (whole, mut rng, mut kills) = (outcome(&here.join("whole")), random::stream(0), 0);
    for attempt in 0.. {
        // Every record is saved in some runs, so that kills land inside saving too.
        let start =
            format!("{LONG_RUN} --out run{attempt} --checkpoint-seconds {}", [0.0, 0.005][attempt % 2]);
        let folder = here.join(format!("run{attempt}"));
        loop {
            let line = if folder.join("config.toml").exists() {
                format!("resume run{attempt}")
            } else {
                start.clone()
            };
            let mut child = command(here, &line).stdout(Stdio::null()).spawn().unwrap();
            if kills < 200 {
                std::thread::sleep(Duration::from_micros(rng.random_range(0..40_000)));
                child.kill().unwrap();
            }
            match child.wait().unwrap().code() {
                Some(0) => break,
                code => assert!(code.is_none() || cfg!(windows), "`{line}` failed with {code:?}"),
            }
            kills += 1;
        }
        assert!(outcome(&folder) == whole, "attempt {attempt}");
        if kills >= 200 {
            break;
        }
    }
}

#[cfg(unix)]
#[test]
fn a_signal_saves_and_says_how_to_resume() {
    for signal in ["-INT", "-TERM"] {
        let scratch = tempfile::tempdir().unwrap();
        let child = command(scratch.path(), "train ppo Pendulum-v1 --steps 1B --out run")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let start = Instant::now();
        while !fs::metadata(scratch.path().join("run/metrics.jsonl")).is_ok_and(|file| file.len() > 0)
            && start.elapsed().as_secs() < 60
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));
        assert!(String::from_utf8_lossy(&output.stderr).contains("surefoot resume run"));
        let last = outcome(&scratch.path().join("run")).2.pop().unwrap();
        assert_eq!(json(scratch.path(), "resume run --steps 1")["steps"], last["steps"]);
    }
}
