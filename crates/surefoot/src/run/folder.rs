//! The run folder. A kill at any moment leaves it in a state that resumes.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Record;
use super::log::Log;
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
const LOCK_FILE: &str = ".lock";

/// In the order of removal: without its config a folder cannot be resumed, so no mixed run can arise.
const RUN_FILES: [&str; 6] =
    [CONFIG_FILE, CHECKPOINT_FILE, METRICS_FILE, EPISODES_FILE, POLICY_FILE, BEST_POLICY_FILE];

pub(crate) struct RunFolder {
    pub path: PathBuf,
    /// Held while training, so that others can resume the folder between calls.
    lock: Option<File>,
    /// Written into the lock file, to notice if somebody else has had the folder meanwhile.
    token: String,
    /// The metrics and the episodes, once the run has begun.
    logs: Option<[Log; 2]>,
}

impl RunFolder {
    /// Claims `path` for a new run. An old run there is not touched until the new one begins.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let refuse_run = || match RUN_FILES.iter().find(|name| !overwrite && path.join(name).exists()) {
            Some(name) => Err(failure(
                path,
                ErrorKind::AlreadyExists,
                &format!(
                    "this folder already holds a run ({name}): resume it, choose another folder, or set overwrite"
                ),
            )),
            None => Ok(()),
        };
        refuse_run()?;
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let folder = Self::claim(path)?;
        // Another run may have come and gone before the lock was ours.
        refuse_run().map(|()| folder)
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
        if self.has_begun() { Ok(()) } else { self.open_logs([0; 2]) }
    }

    /// Cuts the logs back to a checkpoint's `lengths`, and returns the records before it.
    pub fn rewind(&mut self, lengths: [u64; 2]) -> Result<Vec<Record>> {
        self.open_logs(lengths)?;
        self.logs.as_ref().map_or(Ok(Vec::new()), |[metrics, _]| metrics.read())
    }

    fn open_logs(&mut self, [metrics, episodes]: [u64; 2]) -> Result<()> {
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
        self.logs = Some([
            Log::open(self.path.join(METRICS_FILE), metrics)?,
            Log::open(self.path.join(EPISODES_FILE), episodes)?,
        ]);
        Ok(())
    }

    /// Adds to both logs, or to neither.
    pub fn log(&mut self, record: &Record, episodes: &[Episode]) -> Result<()> {
        self.hold()?;
        let Some([metrics_log, episodes_log]) = &mut self.logs else { return Ok(()) };
        let before = [metrics_log.len, episodes_log.len];
        episodes_log
            .append(episodes)
            .and_then(|()| metrics_log.append(std::slice::from_ref(record)))
            .inspect_err(|_| {
                // The write's own error is the one to report, and resuming cuts the logs again.
                let _ = (metrics_log.cut(before[0]), episodes_log.cut(before[1]));
            })
    }

    /// Saves the policy and the checkpoint that `encode` makes from the lengths of the logs.
    pub fn checkpoint(
        &mut self,
        policy: &Policy,
        encode: impl FnOnce([u64; 2]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        self.hold()?;
        let Some(logs) = &self.logs else { return Ok(()) };
        logs.iter().try_for_each(Log::sync)?;
        files::replace(&self.path.join(CHECKPOINT_FILE), &encode(logs.each_ref().map(|log| log.len))?)?;
        policy.save(self.path.join(POLICY_FILE))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        self.release();
    }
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
