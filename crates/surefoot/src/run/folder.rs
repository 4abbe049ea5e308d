//! The run folder. A kill at any moment leaves it in a state that resumes.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::log::Log;
use super::{Record, events};
use crate::collect::Episode;
use crate::error::{Error, Result};
use crate::files;
use crate::policy::Policy;
use crate::settings::ConfigFile;

/// Every setting of the run.
pub const CONFIG_FILE: &str = "config.toml";
/// One [`Record`] a line.
pub const METRICS_FILE: &str = "metrics.jsonl";
/// One [`Episode`] a line.
pub const EPISODES_FILE: &str = "episodes.jsonl";
/// The policy at the last checkpoint.
pub const POLICY_FILE: &str = "policy.safetensors";
/// The policy that did best in periodic evaluation.
pub const BEST_POLICY_FILE: &str = "best_policy.safetensors";
/// Everything needed to resume.
pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
/// The charts and the diagnosis.
pub const REPORT_FILE: &str = "report.html";
const EVENTS_FILE: &str = "events.out.tfevents.surefoot";
pub(crate) const LOCK_FILE: &str = ".lock";

/// In the order of removal: without its config a folder cannot be resumed, so no mixed run can arise.
const RUN_FILES: [&str; 8] = [
    CONFIG_FILE,
    CHECKPOINT_FILE,
    METRICS_FILE,
    EPISODES_FILE,
    POLICY_FILE,
    BEST_POLICY_FILE,
    EVENTS_FILE,
    REPORT_FILE,
];

pub(crate) struct RunFolder {
    pub path: PathBuf,
    /// Held while training, so that others can resume the folder between calls.
    lock: Option<File>,
    /// Written into the lock file, to notice if somebody else has had the folder meanwhile.
    token: String,
    /// The metrics, the episodes and the events, once the run has begun.
    logs: Option<[Log; 3]>,
}

impl RunFolder {
    /// Refuses a folder that holds a run, unless that may be overwritten.
    pub fn check_free(path: &Path, overwrite: bool) -> Result<()> {
        let Some(name) = RUN_FILES.iter().find(|name| !overwrite && path.join(name).exists()) else {
            return Ok(());
        };
        let message = format!(
            "this folder already holds a run ({name}): resume it, choose another folder, or set overwrite"
        );
        Err(failure(path, ErrorKind::AlreadyExists, &message))
    }

    /// Claims `path` for a new run. An old run there is not touched until the new one begins.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        Self::check_free(path, overwrite)?;
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let folder = Self::claim(path)?;
        // Another run may have come and gone before the lock was ours.
        Self::check_free(path, overwrite).map(|()| folder)
    }

    /// Claims a folder that holds a run.
    pub fn reopen(path: &Path) -> Result<(Self, ConfigFile)> {
        if !path.join(CONFIG_FILE).exists() {
            return Err(failure(
                path,
                ErrorKind::NotFound,
                &format!("this folder holds no run, as it has no {CONFIG_FILE}"),
            ));
        }
        Ok((Self::claim(path)?, ConfigFile::read(&path.join(CONFIG_FILE))?))
    }

    fn claim(path: &Path) -> Result<Self> {
        let token = format!("{} {:?}", std::process::id(), SystemTime::now());
        // Absolute, because the user's code may change the working folder.
        let path = std::path::absolute(path).map_err(Error::io(path))?;
        Ok(Self { lock: Some(lock(&path)?), path, token, logs: None })
    }

    /// Takes the lock again, unless another run has written here since it was released.
    fn hold(&mut self) -> Result<()> {
        if self.lock.is_none() {
            let (mut file, mut token) = (lock(&self.path)?, String::new());
            file.read_to_string(&mut token).map_err(Error::io(&self.path))?;
            if token != self.token {
                return Err(failure(
                    &self.path,
                    ErrorKind::AlreadyExists,
                    "another run has written to this folder meanwhile",
                ));
            }
            self.lock = Some(file);
        }
        Ok(())
    }

    pub fn release(&mut self) {
        // Closing is not enough while a forked process still has the file open.
        self.lock.take().map(|file| file.unlock());
    }

    pub fn has_begun(&self) -> bool {
        self.logs.is_some()
    }

    /// Writes the config. The first time, that replaces any old run.
    pub fn begin(&mut self, config: &ConfigFile) -> Result<()> {
        self.hold()?;
        if !self.has_begun() {
            for path in RUN_FILES.map(|name| self.path.join(name)).iter().filter(|path| path.exists()) {
                fs::remove_file(path).map_err(Error::io(path))?;
            }
        }
        files::replace(&self.path.join(CONFIG_FILE), config.to_text().as_bytes())?;
        if self.has_begun() { Ok(()) } else { self.rewind([0; 2]).map(drop) }
    }

    /// Cuts the logs back to a checkpoint's `lengths`, and returns the records before it.
    pub fn rewind(&mut self, lengths: [u64; 2]) -> Result<Vec<Record>> {
        let [metrics, episodes] = self.open_logs(lengths)?;
        let records: Vec<Record> = metrics.read()?;
        // The events only repeat the records, so they are simply written anew.
        let start = now() - records.last().map_or(0.0, |last| last.seconds);
        let all = records.iter().map(|record| events::event(record, start + record.seconds));
        let mut events = Log::open(self.path.join(EVENTS_FILE), 0)?;
        events.append_bytes(&[events::header(start)].into_iter().chain(all).collect::<Vec<_>>().concat())?;
        self.logs = Some([metrics, episodes, events]);
        Ok(records)
    }

    fn open_logs(&mut self, [metrics, episodes]: [u64; 2]) -> Result<[Log; 2]> {
        if let Some(lock) = &mut self.lock {
            let sign = lock
                .set_len(0)
                .and_then(|()| lock.rewind())
                .and_then(|()| lock.write_all(self.token.as_bytes()));
            sign.map_err(Error::io(&self.path))?;
        }
        for entry in fs::read_dir(&self.path).map_err(Error::io(&self.path))?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(files::PARTIAL_PREFIX) {
                fs::remove_file(entry.path()).map_err(Error::io(&entry.path()))?;
            }
        }
        Ok([
            Log::open(self.path.join(METRICS_FILE), metrics)?,
            Log::open(self.path.join(EPISODES_FILE), episodes)?,
        ])
    }

    /// Adds to every log, or to none.
    pub fn log(&mut self, record: &Record, episodes: &[Episode]) -> Result<()> {
        self.hold()?;
        let Some(logs) = &mut self.logs else { return Ok(()) };
        let before = logs.each_ref().map(|log| log.len);
        logs[1]
            .append(episodes)
            .and_then(|()| logs[0].append(std::slice::from_ref(record)))
            .and_then(|()| logs[2].append_bytes(&events::event(record, now())))
            // The write's own error is the one to report, and resuming cuts the logs again.
            .inspect_err(|_| logs.iter_mut().zip(before).for_each(|(log, len)| drop(log.cut(len))))
    }

    /// Saves the checkpoint that `encode` makes from the lengths of the logs, and then the policies in it.
    pub fn checkpoint(
        &mut self,
        policy: &Policy,
        best: Option<&Policy>,
        encode: impl FnOnce([u64; 2]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        self.hold()?;
        let Some([metrics, episodes, _]) = &self.logs else { return Ok(()) };
        metrics.sync().and(episodes.sync())?;
        files::replace(&self.path.join(CHECKPOINT_FILE), &encode([metrics.len, episodes.len])?)?;
        policy.save(self.path.join(POLICY_FILE))?;
        let path = self.path.join(BEST_POLICY_FILE);
        match best {
            Some(best) => best.save(&path),
            None if path.exists() => fs::remove_file(&path).map_err(Error::io(&path)),
            None => Ok(()),
        }
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        self.release();
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK_FILE);
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(&path)
        .map_err(Error::io(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(failure(folder, ErrorKind::ResourceBusy, "another run is writing to this folder"))
        }
        Err(TryLockError::Error(error)) => Err(Error::io(&path)(error)),
    }
}

fn failure(path: &Path, kind: ErrorKind, message: &str) -> Error {
    Error::io(path)(std::io::Error::new(kind, message))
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
