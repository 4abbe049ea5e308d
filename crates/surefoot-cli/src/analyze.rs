//! `surefoot analyze`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::analyze::{AnalyzeOptions, analyze};
use surefoot::run::new_folder;
use surefoot::{EnvName, Result};

use crate::Host;
use crate::arguments::{EnvKwargs, count};
use crate::output::Output;

#[derive(Args)]
pub struct Analyze {
    /// A built-in MDP such as mdp/OffsetChain, a TOML file, or with the Python package a toy-text id
    mdp: String,
    #[command(flatten)]
    kwargs: EnvKwargs,
    /// The discount factor; by default the MDP's own, or 0.99
    #[arg(long)]
    gamma: Option<f64>,
    /// Environment steps for each estimator
    #[arg(long, value_parser = count, default_value_t = AnalyzeOptions::default().steps)]
    steps: u64,
    /// Fixes the samples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The SVG file for the plot; by default one in a new folder under runs
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Analyze {
    pub fn run(self, host: Host) -> Result<Output> {
        let name = self.kwargs.extend(EnvName { name: self.mdp, ..EnvName::default() });
        let mdp = (host.environment)(&name)?.0.finite_mdp()?;
        let mdp = mdp.with_gamma(self.gamma.unwrap_or(mdp.gamma()))?;
        let analysis =
            analyze(&mdp, &AnalyzeOptions { logits: None, steps: self.steps, seed: self.seed }, host.watch)?;
        let plot = self
            .out
            .map_or_else(|| new_folder("analyze", &name.name).map(|folder| folder.join("bounds.svg")), Ok)?;
        analysis.curve.save(&plot)?;
        let mut json = json!(analysis);
        json["plot"] = plot.display().to_string().into();
        Ok(Output {
            text: format!(
                "{analysis}\nThe value, the surrogate and the lower bound are plotted in {}",
                plot.display()
            ),
            json,
            failed: false,
        })
    }
}
