//! `surefoot check`

use clap::Args;
use serde_json::json;
use surefoot::{EnvName, Result, check};

use crate::Host;
use crate::arguments::EnvKwargs;
use crate::output::Output;

#[derive(Args)]
pub struct Check {
    /// A built-in environment, or with the Python package any Gymnasium id, such as my_module:MyEnv-v0
    env: String,
    #[command(flatten)]
    kwargs: EnvKwargs,
}

impl Check {
    pub fn run(self, host: Host) -> Result<Output> {
        let name = self.kwargs.extend(EnvName { name: self.env, ..EnvName::default() });
        let checkup = check(&(host.environment)(&name)?, host.watch)?;
        let failed = checkup.findings.iter().any(|finding| finding.is_fault);
        Ok(Output { text: checkup.to_string(), json: json!(checkup), failed })
    }
}
