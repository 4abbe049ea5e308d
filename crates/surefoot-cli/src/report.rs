//! `surefoot report`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use surefoot::Result;
use surefoot::run::REPORT_FILE;

use crate::output::Output;

#[derive(Args)]
pub struct Report {
    /// Run folders, or folders with runs below them
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The HTML file; by default report.html, in the folder if there is only one
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Report {
    pub fn run(self) -> Result<Output> {
        let report = surefoot::report::Report::read(&self.folders)?;
        let path = self.out.unwrap_or_else(|| match &self.folders[..] {
            [folder] => folder.join(REPORT_FILE),
            _ => REPORT_FILE.into(),
        });
        report.save(&path)?;
        let mut json = json!(report);
        json["report"] = path.display().to_string().into();
        Ok(Output::new(format!("{report}The report is {}", path.display()), json))
    }
}
