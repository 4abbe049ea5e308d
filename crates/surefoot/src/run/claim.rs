//! Who may write to a folder. A lock keeps others out, and an id shows whether the folder is still the same one.

use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use surefoot_base::{Error, Result, files};
use surefoot_report::LOCK_FILE;

/// The id of a run. It is not in the lock file, which Windows lets no second handle read.
pub(super) const RUN_ID_FILE: &str = ".run";
/// The id of a group of seeds.
pub(super) const GROUP_ID_FILE: &str = ".group";
const MAX_ID_BYTES: u64 = 1024;
const EMPTY_ID_READS: usize = 100;

/// Keeps other writers out of a folder until it is dropped, if the file system has locks.
pub struct Lock(Option<File>);

impl Lock {
    /// Locks `folder`, or says that another run has it.
    pub fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(LOCK_FILE);
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let file = file.map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(Some(file))),
            Err(TryLockError::WouldBlock) => {
                Err(failure(folder, ErrorKind::ResourceBusy, "another run is writing to this folder"))
            }
            // File systems without locks answer with many different errors.
            Err(TryLockError::Error(_)) => Ok(Self(None)),
        }
    }

    pub(super) fn is_enforced(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked process still has the file open.
        self.0.take().map(|file| file.unlock());
    }
}

/// What has become of a folder with an id.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FolderStatus {
    Unchanged,
    /// It holds the same run, which another agent has gone on with.
    Resumed,
    /// It has been deleted or moved, or holds another run.
    Lost,
}

/// A small file with the random id of a run, and then that of the agent that last resumed it.
#[derive(Clone)]
pub(super) struct FolderId {
    name: &'static str,
    text: String,
}

impl FolderId {
    /// The id called `name` in `folder`, if there is one.
    pub fn read(folder: &Path, name: &'static str) -> Result<Option<Self>> {
        use ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
        match files::read(&folder.join(name), MAX_ID_BYTES) {
            Ok(bytes) => Ok(Some(Self { name, text: String::from_utf8_lossy(&bytes).into() })),
            Err(Error::Io { source, .. })
                if matches!(source.kind(), NotFound | NotADirectory | StaleNetworkFileHandle) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The same, and a new one if there is none. Callers that come at once, without a lock, get the same id.
    pub fn read_or_start(folder: &Path, name: &'static str) -> Result<Self> {
        let (path, new) = (folder.join(name), Self { name, text: random_id() });
        match File::create_new(&path).and_then(|mut file| file.write_all(new.text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| new).map_err(Error::io(&path)),
        }
        // It is empty until its maker has written it, and for good if that was killed.
        for _ in 0..EMPTY_ID_READS {
            if let Some(id) = Self::read(folder, name)?.filter(|id| !id.text.is_empty()) {
                return Ok(id);
            }
            thread::sleep(Duration::from_millis(10));
        }
        new.write(folder)
    }

    /// Gives `folder` the id of a new run.
    pub fn start(folder: &Path, name: &'static str) -> Result<Self> {
        Self { name, text: random_id() }.write(folder)
    }

    /// Records the run in `folder` as resumed by the caller.
    pub fn resume(&self, folder: &Path) -> Result<Self> {
        Self { name: self.name, text: format!("{} {}", self.run(), random_id()) }.write(folder)
    }

    fn write(self, folder: &Path) -> Result<Self> {
        files::replace_unsynced(&folder.join(self.name), self.text.as_bytes()).map(|()| self)
    }

    /// The run's id. It has only letters and digits, so it can be part of a folder's name.
    pub fn run(&self) -> &str {
        self.text.split(|letter: char| !letter.is_ascii_alphanumeric()).next().unwrap_or_default()
    }

    pub fn status(&self, folder: &Path) -> Result<FolderStatus> {
        Ok(match Self::read(folder, self.name)? {
            Some(found) if found.text == self.text => FolderStatus::Unchanged,
            Some(found) if found.run() == self.run() => FolderStatus::Resumed,
            _ => FolderStatus::Lost,
        })
    }
}

fn random_id() -> String {
    // The time and the process are hashed too, because a forked process repeats its parent's keys.
    format!("{:010x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())) >> 24)
}

pub(super) fn failure(path: &Path, kind: ErrorKind, message: &str) -> Error {
    Error::io(path)(io::Error::new(kind, message))
}
