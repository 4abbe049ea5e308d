//! The `surefoot` command without Python, which knows the built-in environments.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    // Without a handler a signal ends the process, and the last checkpoint is still whole.
    let _ = ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed));
    let host = surefoot_cli::Host {
        environment: &surefoot::Environment::named,
        code: &Default::default(),
        tune: None,
        watch: &INTERRUPTED,
    };
    surefoot_cli::run(std::env::args_os(), host).into()
}
