//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use surefoot::{Error, Result};

/// A command's result, for people and for programs.
pub struct Output {
    pub text: String,
    pub json: serde_json::Value,
}

impl Output {
    pub fn print(self, as_json: bool) -> Result<()> {
        let text = if as_json { self.json.to_string() } else { self.text };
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

/// `path` as it would be typed into a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}

/// Makes `runs/WORK-ENV-N` for the first N that is free.
pub fn new_folder(work: &str, env: &str) -> Result<PathBuf> {
    let env = env.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-");
    let runs = Path::new("runs");
    std::fs::create_dir_all(runs).map_err(|source| Error::Io { path: runs.into(), source })?;
    let mut number = 1;
    loop {
        let path = runs.join(format!("{work}-{env}-{number}"));
        match std::fs::create_dir(&path) {
            Ok(()) => return Ok(path),
            Err(source) if source.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(source) => return Err(Error::Io { path, source }),
        }
    }
}
