//! `surefoot export`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::{Policy, Result};

use crate::output::Output;

#[derive(Args)]
pub struct Export {
    /// A run folder or a policy file
    policy: PathBuf,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
    /// Give the graph an input for action masks; by default if training met any
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    action_masks: Option<bool>,
}

impl Export {
    pub fn run(self) -> Result<Output> {
        Policy::load(&self.policy)?.export_onnx(&self.onnx, self.action_masks)?;
        let path = self.onnx.display().to_string();
        Ok(Output::new(format!("The graph is {path}"), json!({"onnx": path})))
    }
}
