//! The run folder. A kill at any moment leaves it in a state that resumes.
//!
//! Every write first checks that the folder is still this run's. If it is not, the run goes on in a new one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use surefoot_base::{Error, Result, files};
use surefoot_report::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, METRICS_FILE, POLICY_FILE, REPORT_FILE,
    Report, read_lines,
};
use surefoot_settings::ConfigFile;

use super::claim::{FolderId, FolderStatus, GROUP_ID_FILE, Lock, RUN_ID_FILE, failure};
use super::log::Log;
use super::tensorboard::Events;
use super::{Record, layout};
use crate::collect::Episode;
use crate::policy::Policy;

const LOST: &str = "the folder was deleted, moved or taken by another run";

pub(crate) struct RunFolder {
    pub path: PathBuf,
    /// Held while training, so that others can resume the folder between calls.
    lock: Option<Lock>,
    id: FolderId,
    /// The id of the group that this run is a seed of.
    group: Option<FolderId>,
    overwrite: bool,
    /// The text of the config file.
    config: String,
    /// The metrics and the episodes, once the run has begun.
    logs: Option<[Log; 2]>,
    events: Events,
    /// Whether the run has been asked to train, and not only been opened.
    has_trained: bool,
    /// Whether the folder is new, or a file could not be replaced, since the last checkpoint.
    needs_checkpoint: bool,
    /// Whether no later checkpoint will make up for one that cannot be written.
    is_finishing: bool,
    has_moved: bool,
    notices: Vec<String>,
}

impl RunFolder {
    /// Claims `path` for a new run. An old run there is not touched until the new one begins.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        layout::check_free(path, overwrite)?;
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let folder = Self { overwrite, ..Self::claim(path)? };
        // Another run may have come and gone before the lock was ours.
        layout::check_free(path, overwrite).map(|()| folder)
    }

    /// Claims a folder that holds a run.
    pub fn reopen(path: &Path) -> Result<(Self, ConfigFile)> {
        if !path.join(CONFIG_FILE).exists() {
            let message = format!("this folder holds no run, as it has no {CONFIG_FILE}");
            return Err(failure(path, ErrorKind::NotFound, &message));
        }
        let (folder, config) = (Self::claim(path)?, ConfigFile::read(&path.join(CONFIG_FILE))?);
        Ok((Self { config: config.to_text(), ..folder }, config))
    }

    fn claim(path: &Path) -> Result<Self> {
        // Absolute, because the user's code may change the working folder.
        let path = std::path::absolute(path).map_err(Error::io(path))?;
        let parent = path.parent().filter(|_| layout::seed_of(&path).is_some());
        Ok(Self {
            lock: Some(Lock::take(&path)?),
            id: FolderId::read_or_start(&path, RUN_ID_FILE)?,
            group: parent.map_or(Ok(None), |parent| FolderId::read(parent, GROUP_ID_FILE))?,
            overwrite: false,
            config: String::new(),
            logs: None,
            events: Events::default(),
            has_trained: false,
            needs_checkpoint: false,
            is_finishing: false,
            has_moved: false,
            notices: Vec::new(),
            path,
        })
    }

    /// Makes sure that `self.path` is locked, is this run's, and has its config and logs.
    fn hold(&mut self) -> Result<()> {
        if self.lock.is_none() && self.id.status(&self.path)? != FolderStatus::Lost {
            let lock = Lock::take(&self.path)?;
            if self.id.status(&self.path)? == FolderStatus::Resumed {
                let message = "another run has written to this folder meanwhile";
                return Err(failure(&self.path, ErrorKind::AlreadyExists, message));
            }
            self.lock = Some(lock);
        }
        if !self.is_ours()? {
            return self.move_out(LOST);
        }
        let is_whole =
            |logs: &[Log; 2]| logs.iter().all(Log::is_in_place) && self.path.join(CONFIG_FILE).exists();
        if self.logs.as_ref().is_none_or(is_whole) {
            return Ok(());
        }
        // The folder was emptied, or replaced by a copy, which has another lock file.
        self.lock = None;
        self.lock = Lock::take(&self.path).ok();
        if self.lock.is_some() { self.refill() } else { self.move_out(LOST) }
    }

    fn is_ours(&self) -> Result<bool> {
        Ok(self.id.status(&self.path)? == FolderStatus::Unchanged)
    }

    /// Leaves the folder as it is, and goes on in a new one beside it.
    fn move_out(&mut self, reason: impl Display) -> Result<()> {
        let path = layout::recovery_folder(&self.path, self.group.as_ref().map(FolderId::run))?;
        (self.lock, self.id) = (Some(Lock::take(&path)?), FolderId::start(&path, RUN_ID_FILE)?);
        let old = std::mem::replace(&mut self.path, path);
        self.notices.push(format!(
            "the run in {} goes on in {}: {reason}",
            old.display(),
            self.path.display()
        ));
        self.has_moved = true;
        self.refill()
    }

    /// Writes the config and the logs again, from the files that are still open.
    fn refill(&mut self) -> Result<()> {
        let Some(logs) = &mut self.logs else { return Ok(()) };
        self.needs_checkpoint = true;
        logs.iter_mut().try_for_each(|log| log.copy_to(&self.path))?;
        self.events = Events::open(&self.path, &logs[0].read()?)?;
        self.put(CONFIG_FILE, self.config.as_bytes())
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.checked_path(name).and_then(|path| files::replace(&path, bytes))
    }

    /// Checks again, as the folder may be lost while a large file is encoded or synced.
    fn checked_path(&self, name: &str) -> Result<PathBuf> {
        if self.is_ours()? {
            Ok(self.path.join(name))
        } else {
            Err(failure(&self.path, ErrorKind::NotFound, LOST))
        }
    }

    /// Runs `write`, and again in a new folder if this one was lost meanwhile or cannot take the last checkpoint.
    fn save(&mut self, write: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        if !self.has_trained && self.id.status(&self.path)? == FolderStatus::Lost {
            return Ok(());
        }
        self.hold()?;
        let was_behind = self.needs_checkpoint;
        let Err(error) = write(self) else { return Ok(()) };
        if !self.is_ours()? {
            self.move_out(LOST)?;
        } else if !files::is_in_use(&error) {
            return Err(error);
        } else if self.is_finishing {
            self.move_out(error)?;
        } else {
            self.notices
                .extend((!was_behind).then(|| format!("{error}; it is tried again at each checkpoint")));
            self.needs_checkpoint = true;
            return Ok(());
        }
        write(self)
    }

    /// Says that the next checkpoint is the last before [`RunFolder::release`], so that it is not put off.
    pub fn prepare_to_finish(&mut self) {
        self.is_finishing = true;
    }

    pub fn release(&mut self) {
        (self.lock, self.is_finishing) = (None, false);
    }

    pub fn has_begun(&self) -> bool {
        self.logs.is_some()
    }

    /// Whether the folder lacks the last checkpoint that it was given.
    pub fn needs_checkpoint(&self) -> bool {
        self.needs_checkpoint
    }

    /// The folder, if it is no longer the one that the run was given.
    pub fn moved_to(&self) -> Option<&Path> {
        self.has_moved.then_some(&self.path)
    }

    /// Things that the user should be told, each returned once.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Writes the config. The first time, that replaces any old run or group.
    pub fn begin(&mut self, config: &ConfigFile) -> Result<()> {
        (self.config, self.has_trained) = (config.to_text(), true);
        if self.has_begun() {
            return self.save(|folder| folder.put(CONFIG_FILE, folder.config.as_bytes()));
        }
        self.hold()?;
        match layout::check_free(&self.path, self.overwrite) {
            Ok(()) => self.id = FolderId::start(&self.path, RUN_ID_FILE)?,
            Err(_) => self.move_out(LOST)?,
        }
        match layout::clear(&self.path, &[]) {
            Err(error) if files::is_in_use(&error) => self.move_out(error)?,
            outcome => outcome?,
        }
        self.put(CONFIG_FILE, self.config.as_bytes())?;
        self.open_logs([0; 2]).map(drop)
    }

    /// Cuts the logs back to a checkpoint's `lengths`, and returns the records before it.
    pub fn rewind(&mut self, lengths: [u64; 2]) -> Result<Vec<Record>> {
        self.checked_path(METRICS_FILE)?;
        self.id = self.id.resume(&self.path)?;
        layout::remove_partial_files(&self.path);
        self.open_logs(lengths)
    }

    fn open_logs(&mut self, lengths: [u64; 2]) -> Result<Vec<Record>> {
        let [metrics, episodes] = [METRICS_FILE, EPISODES_FILE].map(|name| self.path.join(name));
        let both = |open: fn(&Path, u64) -> Result<Log>| {
            Ok([open(&metrics, lengths[0])?, open(&episodes, lengths[1])?])
        };
        match both(Log::open) {
            Err(error) if files::is_in_use(&error) => {
                self.logs = Some(both(Log::open_to_copy)?);
                self.move_out(error)?;
            }
            logs => self.logs = Some(logs?),
        }
        self.catch_up_events()
    }

    /// Brings the events up to the records in the folder, and returns those.
    fn catch_up_events(&mut self) -> Result<Vec<Record>> {
        let records = read_lines(&self.path.join(METRICS_FILE), usize::MAX)?;
        self.events = Events::open(&self.path, &records)?;
        Ok(records)
    }

    /// Adds to every log, or to none.
    pub fn log(&mut self, record: &Record, episodes: &[Episode]) -> Result<()> {
        self.has_trained = true;
        // Under a lock, no other run has these open files, whatever has become of their folder.
        if !(self.lock.as_ref().is_some_and(Lock::is_enforced) && self.events.has_file()) {
            self.hold()?;
        }
        match self.append(record, episodes) {
            // A network file system may refuse to write to a file that has been deleted.
            Err(_) if !self.is_ours()? => self.move_out(LOST).and_then(|()| self.append(record, episodes)),
            outcome => outcome,
        }
    }

    fn append(&mut self, record: &Record, episodes: &[Episode]) -> Result<()> {
        let Some(logs) = &mut self.logs else { return Ok(()) };
        let before = logs.each_ref().map(|log| log.len);
        logs[1]
            .append(episodes)
            .and_then(|()| logs[0].append(std::slice::from_ref(record)))
            .and_then(|()| self.events.append(&self.path, record))
            // The write's own error is the one to report, and resuming cuts the logs again.
            .inspect_err(|_| logs.iter_mut().zip(before).for_each(|(log, len)| drop(log.cut(len))))
    }

    /// Saves the checkpoint that `encode` makes from the lengths of the logs, and then the policies in it.
    pub fn checkpoint(
        &mut self,
        policy: &Policy,
        best: Option<&Policy>,
        encode: impl Fn([u64; 2]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        self.save(|folder| {
            let Some([metrics, episodes]) = &folder.logs else { return Ok(()) };
            metrics.sync().and(episodes.sync())?;
            folder.put(CHECKPOINT_FILE, &encode([metrics.len, episodes.len])?)?;
            folder.put(POLICY_FILE, &policy.to_bytes())?;
            folder.put_or_remove(BEST_POLICY_FILE, best.map(Policy::to_bytes).as_deref())?;
            if folder.needs_checkpoint {
                folder.put(CONFIG_FILE, folder.config.as_bytes())?;
            }
            folder.needs_checkpoint = false;
            Ok(())
        })
    }

    fn put_or_remove(&self, name: &str, bytes: Option<&[u8]>) -> Result<()> {
        match bytes {
            Some(bytes) => self.put(name, bytes),
            None if self.path.join(name).exists() => files::remove(&self.checked_path(name)?),
            None => Ok(()),
        }
    }

    /// Writes the page of the `report`.
    pub fn report(&mut self, report: &Report) -> Result<()> {
        self.save(|folder| {
            let notice = save_report(report, &folder.checked_path(REPORT_FILE)?)?;
            folder.notices.extend(notice);
            Ok(())
        })
    }

    /// Writes the `contents` of this run's folder on another machine, by the names of the files.
    pub fn receive(&mut self, contents: &BTreeMap<String, Vec<u8>>, is_last: bool) -> Result<()> {
        if !std::mem::replace(&mut self.has_trained, true) && self.is_ours()? {
            self.id = self.id.resume(&self.path)?;
        }
        self.is_finishing = is_last;
        self.save(|folder| {
            let put = |&name: &&str| folder.put_or_remove(name, contents.get(name).map(Vec::as_slice));
            layout::RUN_FILES.iter().try_for_each(put)?;
            folder.catch_up_events().map(drop)
        })
    }
}

/// Saves a report, or returns a notice if a viewer has the page open, as it can be made again.
pub(super) fn save_report(report: &Report, path: &Path) -> Result<Option<String>> {
    match report.save(path) {
        Err(error) if files::is_in_use(&error) => Ok(Some(format!("the report was not renewed: {error}"))),
        outcome => outcome.map(|()| None),
    }
}
