//! The names of a run's files and folders, making new folders, and removing old runs.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use surefoot_base::{Error, Result, files};
use surefoot_report::{
    BEST_POLICY_FILE, CHECKPOINT_FILE, CONFIG_FILE, EPISODES_FILE, LOCK_FILE, METRICS_FILE, POLICY_FILE,
    REPORT_FILE,
};

use super::claim::{GROUP_ID_FILE, Lock, RUN_ID_FILE, failure};
use super::tensorboard;

const SEED_PREFIX: &str = "seed-";

/// In the order of writing, and of removal: without its config a folder cannot be resumed, so no mixed run can arise.
pub(super) const RUN_FILES: [&str; 7] =
    [CONFIG_FILE, METRICS_FILE, EPISODES_FILE, CHECKPOINT_FILE, POLICY_FILE, BEST_POLICY_FILE, REPORT_FILE];

pub(super) fn seed_folder(group: &Path, seed: u64) -> PathBuf {
    group.join(format!("{SEED_PREFIX}{seed}"))
}

/// The seed that `folder` is named for.
pub(super) fn seed_of(folder: &Path) -> Option<u64> {
    folder.file_name()?.to_str()?.strip_prefix(SEED_PREFIX)?.parse().ok()
}

/// Every `seed-N` in `group`, in the order of the seeds.
pub(super) fn seed_folders(group: &Path) -> Vec<(u64, PathBuf)> {
    let named = files::starting_with(group, SEED_PREFIX).into_iter();
    let mut seeds: Vec<_> = named.filter_map(|folder| Some((seed_of(&folder)?, folder))).collect();
    seeds.sort();
    seeds
}

/// Those of them that Surefoot has written to. A copy of a run may lack its hidden files.
fn seed_runs(group: &Path) -> impl Iterator<Item = PathBuf> {
    let is_run = |folder: &PathBuf| {
        let has = |name: &str| folder.join(name).exists();
        has(RUN_ID_FILE) || has(CONFIG_FILE) && has(METRICS_FILE)
    };
    seed_folders(group).into_iter().map(|(_, folder)| folder).filter(is_run)
}

/// Refuses a folder that holds a run or a group, unless that may be overwritten and none of its seeds is training.
pub(super) fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    if overwrite {
        return seed_runs(path).try_for_each(|seed| Lock::take(&seed).map(drop));
    }
    let own = RUN_FILES.iter().map(|name| path.join(name)).filter(|file| file.exists());
    let seeds = seed_runs(path).filter(|seed| seed.join(CONFIG_FILE).exists());
    let Some(found) = own.chain(seeds).next() else { return Ok(()) };
    let name = found.file_name().unwrap_or_default().display();
    let message = format!(
        "this folder already holds a run ({name}): resume it, choose another folder, or set overwrite"
    );
    Err(failure(path, ErrorKind::AlreadyExists, &message))
}

/// Like [`remove_runs`], for a caller that has the lock and keeps its id.
pub(super) fn clear(folder: &Path, kept: &[u64]) -> Result<()> {
    remove_files(folder)?;
    tensorboard::retire(folder);
    files::remove(&folder.join(GROUP_ID_FILE))?;
    for seed in seed_runs(folder).filter(|path| !kept.iter().any(|&seed| *path == seed_folder(folder, seed)))
    {
        // A link may lead to a run that belongs elsewhere. Windows removes a link to a folder as a folder.
        if seed.is_symlink() {
            fs::remove_dir(&seed).or_else(|_| files::remove(&seed))?;
            continue;
        }
        let lock = Lock::take(&seed)?;
        remove_files(&seed)?;
        files::remove(&seed.join(RUN_ID_FILE))?;
        drop(lock);
        // What cannot be removed here is open in a viewer, or the user's own, and no longer makes a run.
        tensorboard::paths(&seed)
            .into_iter()
            .chain([seed.join(LOCK_FILE)])
            .for_each(|path| drop(fs::remove_file(path)));
        let _ = fs::remove_dir(&seed);
    }
    Ok(())
}

/// Whether `policy`, a file or a run folder, is among what [`clear`] removes from `folder`.
pub(super) fn is_run_file_of(folder: &Path, policy: &Path) -> bool {
    let file = if policy.is_dir() { &policy.join(POLICY_FILE) } else { policy };
    let Ok(file) = file.canonicalize() else { return false };
    let mut runs = seed_runs(folder).chain([folder.into()]).filter_map(|run| run.canonicalize().ok());
    runs.any(|run| RUN_FILES.iter().any(|name| run.join(name) == file))
}

/// Removes the run or the group in `folder`, but for the seeds that are `kept`, and no file of the user's.
pub fn remove_runs(folder: &Path, kept: &[u64]) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let _lock = Lock::take(folder)?;
    check_free(folder, true).and_then(|()| clear(folder, kept))?;
    files::remove(&folder.join(RUN_ID_FILE))
}

fn remove_files(folder: &Path) -> Result<()> {
    remove_partial_files(folder);
    // A dangling link says where a file is to go, and holds nothing old.
    for path in RUN_FILES.map(|name| folder.join(name)).iter().filter(|path| path.exists()) {
        match files::remove(path) {
            Err(error) if path.ends_with(REPORT_FILE) && files::is_in_use(&error) => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Removes what a kill has left half written. It does no harm if that fails.
pub(super) fn remove_partial_files(folder: &Path) {
    files::starting_with(folder, files::PARTIAL_PREFIX)
        .into_iter()
        .for_each(|path| drop(fs::remove_file(path)));
}

/// Makes `runs/WORK-ENV-N` for the first N that is free.
pub fn new_folder(work: &str, env: &str) -> Result<PathBuf> {
    let env = env.replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-");
    first_free(|number| Path::new("runs").join(format!("{work}-{env}-{number}")))
}

/// Makes the folder in which the run of `lost` goes on. The seeds of the group with the id `group` stay together,
/// and outside of the old group's folder.
pub(super) fn recovery_folder(lost: &Path, group: Option<&str>) -> Result<PathBuf> {
    let beside = |folder: &Path, ending: String| {
        let mut name = folder.file_name().unwrap_or_default().to_owned();
        name.push(format!("-recovered-{ending}"));
        folder.with_file_name(name)
    };
    first_free(|number| match (group, lost.parent(), seed_of(lost)) {
        (Some(id), Some(parent), Some(seed)) => seed_folder(&beside(parent, format!("{id}-{number}")), seed),
        _ => beside(lost, number.to_string()),
    })
}

fn first_free(numbered: impl Fn(u64) -> PathBuf) -> Result<PathBuf> {
    let mut number = 1;
    loop {
        let path = numbered(number);
        path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(Error::io(parent)))?;
        match fs::create_dir(&path) {
            Ok(()) => return Ok(path),
            Err(source) if source.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(source) => return Err(Error::Io { path, source }),
        }
    }
}
