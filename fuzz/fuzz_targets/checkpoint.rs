//! Whatever resumes as the checkpoint of the saved test run can also train.
#![no_main]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use surefoot::run::{CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE};
use surefoot::{Environment, Resumable, UserCode};

const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/surefoot/tests/saved/version-1");
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().join(format!("surefoot-fuzz-{}", std::process::id())));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fs::create_dir_all(&*FOLDER).unwrap();
    for name in [CONFIG_FILE, METRICS_FILE, EPISODES_FILE] {
        fs::copy(Path::new(SAVED).join(name), FOLDER.join(name)).unwrap();
    }
    fs::write(FOLDER.join(CHECKPOINT_FILE), bytes).unwrap();
    let env = Environment::builtin("CartPole-v1").unwrap();
    if let Ok(mut agent) = Resumable::open(&*FOLDER).unwrap().resume(env, UserCode::default(), &()) {
        let _ = agent.collect(&()).and_then(|batch| agent.update(&batch, &()).map(drop));
    }
});
