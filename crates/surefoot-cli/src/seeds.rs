//! Training and resuming a group of seeds.

use indicatif::ProgressDrawTarget;
use serde_json::json;
use surefoot::run::{Group, GroupRun, Progress, REPORT_FILE};
use surefoot::{Environment, Error, Result};

use crate::Host;
use crate::output::{Output, quoted, tell};

pub fn run(group: &Group, env: &Environment, steps: Option<u64>, host: Host) -> Result<Output> {
    let progress = Progress::of_group(ProgressDrawTarget::stderr(), group.total_steps(steps));
    let outcome = group.run(env, host.code, steps, &progress.beside(host.watch));
    drop(progress);
    let again = format!("To go on: surefoot resume {}", quoted(group.path()));
    let GroupRun { report, failures } = outcome.inspect_err(|error| {
        if matches!(error, Error::Interrupted) {
            tell(format_args!("Every seed is saved. {again}"));
        }
    })?;
    failures.iter().for_each(|(seed, error)| tell(format_args!("error: seed {seed}: {error}")));
    let (page, mut json) = (group.path().join(REPORT_FILE).display().to_string(), json!(report));
    let failed: Vec<u64> = failures.iter().map(|(seed, _)| *seed).collect();
    (json["out"], json["report"], json["failed"]) =
        (group.path().display().to_string().into(), json!(page), json!(failed));
    let ending =
        if failed.is_empty() { String::new() } else { format!("\nSeeds {failed:?} failed. {again}") };
    Ok(Output { text: format!("{report}The report is {page}{ending}"), json, failed: !failed.is_empty() })
}
