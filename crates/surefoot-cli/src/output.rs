//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use surefoot::{Error, Result};

/// A command's result, for people and for programs.
pub struct Output {
    pub text: String,
    pub json: serde_json::Value,
    /// Whether the result is one that a script should stop at.
    pub failed: bool,
}

impl Output {
    pub fn new(text: String, json: serde_json::Value) -> Self {
        Self { text, json, failed: false }
    }

    pub fn print(&self, as_json: bool) -> Result<()> {
        let text = if as_json { self.json.to_string() } else { self.text.clone() };
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            Err(source) if source.kind() != ErrorKind::BrokenPipe => {
                Err(Error::Io { path: "standard output".into(), source })
            }
            _ => Ok(()),
        }
    }
}

/// Unlike `eprintln!`, this survives a closed terminal, so a run is still saved.
pub fn tell(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
