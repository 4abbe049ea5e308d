//! The files of a run folder, and reading its logs.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use surefoot_base::{Error, Result};

/// Every setting of the run.
pub const CONFIG_FILE: &str = "config.toml";
/// One [`Record`](crate::Record) a line.
pub const METRICS_FILE: &str = "metrics.jsonl";
/// One [`Episode`](crate::Episode) a line.
pub const EPISODES_FILE: &str = "episodes.jsonl";
/// The policy at the last checkpoint.
pub const POLICY_FILE: &str = "policy.safetensors";
/// The policy that did best in periodic evaluation.
pub const BEST_POLICY_FILE: &str = "best_policy.safetensors";
/// Everything needed to resume.
pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
/// The charts and the diagnosis.
pub const REPORT_FILE: &str = "report.html";
/// Locked by whoever writes to the folder.
pub const LOCK_FILE: &str = ".lock";

/// A longer line is no record, and may be a whole file of another kind.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// Up to `limit` lines of a log. A missing log has none, and half a line at the end does not count.
pub fn read_lines<T: DeserializeOwned>(path: &Path, limit: usize) -> Result<Vec<T>> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        file => BufReader::with_capacity(1 << 16, file.map_err(Error::io(path))?),
    };
    let (mut items, mut line) = (Vec::new(), String::new());
    while items.len() < limit
        && reader.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map_err(Error::io(path))? > 0
    {
        match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
            Ok(item) => items.push(item),
            Err(_)
                if (line.len() as u64) < MAX_LINE_BYTES
                    && (!line.ends_with('\n') || line.trim().is_empty()) => {}
            Err(error) => {
                return Err(Error::format(path)(format!(
                    "record {} cannot be read: {error}",
                    items.len() + 1
                )));
            }
        }
        line.clear();
    }
    Ok(items)
}
