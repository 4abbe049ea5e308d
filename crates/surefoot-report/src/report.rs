//! Finding runs in folders, and making a report of them.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use surefoot_base::{Error, Result, cores, files, refuse};
use surefoot_nn::ThreadPool;

use crate::comparison::{Comparison, compare};
use crate::folder::{CONFIG_FILE, LOCK_FILE, METRICS_FILE, REPORT_FILE, read_lines};
use crate::run::Run;
use crate::seeds::{Seeds, group};

/// How far below a folder its runs are looked for.
const MAX_DEPTH: usize = 8;

/// What some runs show.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// By environment, and the best first.
    pub groups: Vec<Seeds>,
    /// Between groups on the same environment.
    pub comparisons: Vec<Comparison>,
}

impl Report {
    /// Reads every run in or below the `folders`.
    pub fn read(folders: &[PathBuf]) -> Result<Self> {
        let (mut found, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for folder in folders {
            let before = found.len();
            find_runs(folder, 0, &mut found)?;
            if found.len() == before {
                return Err(Error::format(folder)(format!(
                    "this folder holds no run: there is no {METRICS_FILE} of Surefoot's in or below it"
                )));
            }
        }
        if found.is_empty() {
            refuse!("a report needs at least one folder");
        }
        found.retain(|folder| seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())));
        Self::of_runs(found)
    }

    /// Reads the run in each of the `folders`.
    pub fn of_runs(folders: Vec<PathBuf>) -> Result<Self> {
        let mut runs: Vec<Option<Result<Run>>> = folders.iter().map(|_| None).collect();
        let threads = cores().min(folders.len());
        ThreadPool::new(threads)
            .team()
            .for_each(&mut runs, |index, run| *run = Some(Run::read(&folders[index])));
        Ok(Self::new(runs.into_iter().flatten().collect::<Result<_>>()?))
    }

    /// The report of `runs`.
    pub fn new(runs: Vec<Run>) -> Self {
        let groups = group(runs);
        Self { comparisons: groups.chunk_by(|a, b| a.env == b.env).flat_map(compare).collect(), groups }
    }

    /// Where the report of `folders` goes by default: into the folder, if there is only one.
    pub fn usual_path(folders: &[PathBuf]) -> PathBuf {
        if let [folder] = folders { folder.join(REPORT_FILE) } else { REPORT_FILE.into() }
    }

    /// Writes [`Report::to_html`] to `path`.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::replace_unsynced(path, self.to_html()?.as_bytes())
    }

    pub(crate) fn by_environment(&self) -> impl Iterator<Item = &[Seeds]> {
        self.groups.chunk_by(|a, b| a.env == b.env)
    }
}

fn is_run(folder: &Path) -> bool {
    let metrics = folder.join(METRICS_FILE);
    // Other programs use the name too, and their lines have no steps.
    let is_foreign = || {
        read_lines::<Value>(&metrics, 1)
            .is_ok_and(|first| first.iter().any(|first| first.get("steps").is_none()))
    };
    if metrics.exists() {
        !is_foreign()
    } else {
        folder.join(CONFIG_FILE).exists() && folder.join(LOCK_FILE).exists()
    }
}

fn find_runs(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if is_run(folder) {
        found.push(folder.into());
    } else if depth < MAX_DEPTH {
        let entries = std::fs::read_dir(folder).map_err(Error::io(folder))?.flatten();
        let mut inner: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        inner.sort();
        inner.iter().try_for_each(|folder| find_runs(folder, depth + 1, found))?;
    }
    Ok(())
}
