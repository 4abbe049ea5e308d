//! Training and resuming a group of seeds.

use std::path::Path;

use indicatif::ProgressDrawTarget;
use serde_json::json;
use surefoot::run::{Group, GroupRun, Progress, REPORT_FILE};
use surefoot::{EnvName, Environment, Error, Result};

use crate::Host;
use crate::follow_up::FollowUp;
use crate::output::{Output, tell};

pub fn run(
    group: &Group,
    name: &EnvName,
    env: &Environment,
    steps: Option<u64>,
    host: Host,
) -> Result<Output> {
    let progress = Progress::of_group(ProgressDrawTarget::stderr(), group.total_steps(steps));
    let outcome = group.run(env, host.code, steps, &progress.beside(host.watch));
    drop(progress);
    // The seeds that have not had their turn still have their old total.
    let again =
        |folder: &Path| FollowUp::new("resume", folder).on(name, env, group.config().env_name()).until(steps);
    let GroupRun { report, failures, path, notices } = outcome.inspect_err(|error| {
        if matches!(error, Error::Interrupted) {
            tell(format_args!("Every seed is saved. To go on: {}", again(group.path())));
        }
    })?;
    notices.iter().for_each(tell);
    failures.iter().for_each(|(seed, error)| tell(format_args!("error: seed {seed}: {error}")));
    let (page, mut json) = (path.join(REPORT_FILE).display().to_string(), json!(report));
    let failed: Vec<u64> = failures.iter().map(|(seed, _)| *seed).collect();
    (json["out"], json["report"], json["failed"]) =
        (path.display().to_string().into(), json!(page), json!(failed));
    let ending = if failed.is_empty() {
        String::new()
    } else {
        format!("\nSeeds {failed:?} failed. To go on: {}", again(&path))
    };
    Ok(Output { text: format!("{report}The report is {page}{ending}"), json, failed: !failed.is_empty() })
}
