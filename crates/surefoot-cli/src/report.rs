//! `surefoot report`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::Result;

use crate::output::Output;

#[derive(Args)]
pub struct ReportCommand {
    /// Run folders, or folders with runs below them
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The HTML file; by default report.html, in the folder if there is only one
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl ReportCommand {
    pub fn run(self) -> Result<Output> {
        let report = surefoot::report::Report::read(&self.folders)?;
        let path = self.out.unwrap_or_else(|| surefoot::report::Report::usual_path(&self.folders));
        report.save(&path)?;
        let mut json = json!(report);
        json["report"] = path.display().to_string().into();
        Ok(Output::new(format!("{report}The report is {}", path.display()), json))
    }
}
