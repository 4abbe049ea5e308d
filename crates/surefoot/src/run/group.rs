//! One run per seed, side by side. Each has an ordinary run folder, `seed-N`, inside the group's.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use surefoot_base::{Error, Result, Watch, cores, refuse};
use surefoot_report::{CONFIG_FILE, REPORT_FILE, Report};
use surefoot_settings::{ConfigFile, Settings};

use super::claim::{FolderId, FolderStatus, GROUP_ID_FILE, RUN_ID_FILE, failure};
use super::folder::save_report;
use super::{RunFolder, layout};
use crate::agent::Resumable;
use crate::cluster::Cluster;
use crate::environment::Environment;
use crate::user_code::UserCode;

const MAX_SEEDS: u64 = 10_000;
const POLL: Duration = Duration::from_millis(10);

/// Reads seeds such as `0-9` or `1,4,10-12`.
pub fn parse_seeds(text: &str) -> Result<Vec<u64>> {
    let mut seeds = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match (first.trim().parse::<u64>(), last.trim().parse::<u64>()) {
            (Ok(first), Ok(last)) if first <= last && last - first < MAX_SEEDS => seeds.extend(first..=last),
            _ => refuse!("write up to {MAX_SEEDS} seeds like 0-9 or 1,4,10-12, not `{text}`"),
        }
    }
    Ok(seeds)
}

/// The folders of a group's seeds.
pub struct Group {
    /// As the user wrote it.
    path: PathBuf,
    /// The same from the root, because the user's code may change the working folder.
    absolute: PathBuf,
    /// A folder that was copied without its hidden files has none until it runs.
    id: Option<FolderId>,
    seeds: Vec<Seed>,
}

struct Seed {
    number: u64,
    folder: PathBuf,
    config: ConfigFile,
    id: Option<FolderId>,
}

impl Seed {
    fn read(number: u64, folder: PathBuf) -> Result<Self> {
        let (config, id) =
            (ConfigFile::read(&folder.join(CONFIG_FILE))?, FolderId::read(&folder, RUN_ID_FILE)?);
        Ok(Self { number, folder, config, id })
    }
}

/// How a group's run went.
pub struct GroupRun {
    /// Of the seeds that have records.
    pub report: Report,
    /// Each seed that failed, and why.
    pub failures: Vec<(u64, Error)>,
    /// The folder with the report. It is the group's own, unless that was deleted, moved or taken meanwhile.
    pub path: PathBuf,
    /// Things that the user should be told.
    pub notices: Vec<String>,
}

impl Group {
    /// Lays out a folder for each seed under `path`, so that a kill at any later moment forgets none.
    ///
    /// With `overwrite`, they replace every run that was there. Without it, they join the seeds that were.
    pub fn create(
        path: &Path,
        env: &Environment,
        settings: &Settings,
        seeds: &[u64],
        steps: u64,
    ) -> Result<Self> {
        let mut sorted = seeds.to_vec();
        sorted.sort_unstable();
        if !(1..=MAX_SEEDS).contains(&(seeds.len() as u64)) || !sorted.is_sorted_by(|a, b| a < b) {
            refuse!("there must be 1 to {MAX_SEEDS} seeds, and none twice");
        }
        if !settings.overwrite && path.join(CONFIG_FILE).exists() {
            refuse!(
                "{} holds a single run: choose another folder for the seeds, or set overwrite",
                path.display()
            );
        }
        let mut settings = Settings { seed: sorted[sorted.len() - 1], ..settings.clone() };
        settings.check()?;
        share_cores(&mut settings, env, seeds.len())?;
        let absolute = std::path::absolute(path).map_err(Error::io(path))?;
        let folders: Vec<_> = sorted.iter().map(|&seed| layout::seed_folder(&absolute, seed)).collect();
        folders.iter().try_for_each(|folder| layout::check_free(folder, settings.overwrite))?;
        fs::create_dir_all(path).map_err(Error::io(path))?;
        if settings.overwrite {
            if let Some(start) =
                settings.init_policy.as_deref().filter(|start| layout::is_run_file_of(path, start))
            {
                refuse!(
                    "overwrite would delete the init_policy {} before the seeds read it: copy it elsewhere",
                    start.display()
                );
            }
            // The folders of the same seeds stay, so that a running TensorBoard goes on with them.
            layout::remove_runs(path, &sorted)?;
        }
        let id = Some(FolderId::read_or_start(&absolute, GROUP_ID_FILE)?);
        let lay_out = |(seed, folder): (u64, PathBuf)| {
            let config = ConfigFile::of(
                &Settings { seed, ..settings.clone() },
                env.0.name(),
                env.0.record(),
                Some(steps),
            );
            let mut folder = RunFolder::create(&folder, settings.overwrite)?;
            folder.begin(&config).and_then(|()| Seed::read(seed, folder.path))
        };
        let seeds = sorted.into_iter().zip(folders).map(lay_out).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), absolute, id, seeds })
    }

    /// The group at `path`, if that is one and not a single run.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let absolute = std::path::absolute(path).map_err(Error::io(path))?;
        let mut seeds = layout::seed_folders(&absolute);
        seeds.retain(|(_, folder)| folder.join(CONFIG_FILE).exists());
        if seeds.is_empty() || path.join(CONFIG_FILE).exists() {
            return Ok(None);
        }
        let seeds =
            seeds.into_iter().map(|(seed, folder)| Seed::read(seed, folder)).collect::<Result<_>>()?;
        Ok(Some(Self { path: path.into(), id: FolderId::read(path, GROUP_ID_FILE)?, absolute, seeds }))
    }

    /// The group's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The config of its first seed.
    pub fn config(&self) -> &ConfigFile {
        &self.seeds[0].config
    }

    /// The steps of all seeds together, if each goes to `steps` or else to the total that it has.
    pub fn total_steps(&self, steps: Option<u64>) -> u64 {
        self.seeds.iter().filter_map(|seed| steps.or(seed.config.steps)).fold(0, u64::saturating_add)
    }

    /// Brings every seed to its total, or to `steps`, and writes the report. A seed that fails stops no other.
    pub fn run(
        &self,
        env: &Environment,
        code: &UserCode,
        steps: Option<u64>,
        watch: &dyn Watch,
    ) -> Result<GroupRun> {
        let id =
            self.id.clone().map_or_else(|| FolderId::read_or_start(&self.absolute, GROUP_ID_FILE), Ok)?;
        let (queue, outcomes, shared_watch) =
            (Mutex::new(self.seeds.iter()), Mutex::new(Vec::new()), SharedWatch::default());
        let threads =
            self.config().settings.get("threads").and_then(|threads| threads.as_u64()).unwrap_or(1).max(1);
        let address = self.config().setting("ray").and_then(|ray| ray.as_str());
        let cluster = address.map(|address| env.0.cluster(address)).transpose()?;
        let slots = match &cluster {
            Some(cluster) => cluster.cores().max(1),
            None if env.0.is_renewable() => (cores() / threads as usize).max(1),
            None => 1,
        };
        let next = || queue.lock().ok()?.next().filter(|_| !shared_watch.interrupted());
        let work = || {
            while let Some(seed) = next() {
                let mut folder = seed.folder.clone();
                let outcome = self.secure(&id, seed, &mut folder).and_then(|()| match &cluster {
                    Some(cluster) => finish_on_cluster(&**cluster, &mut folder, steps, &shared_watch),
                    None => finish(&mut folder, env, code, steps, &shared_watch),
                });
                shared_watch.stop.fetch_or(matches!(outcome, Err(Error::Interrupted)), Ordering::Relaxed);
                outcomes.lock().unwrap_or_else(PoisonError::into_inner).push((seed, folder, outcome));
            }
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..slots.min(self.seeds.len())).map(|_| scope.spawn(work)).collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                thread::sleep(POLL);
                watch.advance(shared_watch.steps.swap(0, Ordering::Relaxed));
                shared_watch.stop.fetch_or(watch.interrupted(), Ordering::Relaxed);
            }
        });
        shared_watch.check()?;
        let mut outcomes = outcomes.into_inner().unwrap_or_default();
        outcomes.sort_by_key(|(seed, ..)| seed.number);
        self.conclude(&id, outcomes)
    }

    /// Whether the folder that `seed` was laid out in still holds it.
    fn holds(&self, id: &FolderId, seed: &Seed) -> Result<bool> {
        let own = seed.id.as_ref().map(|id| id.status(&seed.folder)).transpose()?;
        Ok(id.status(&self.absolute)? != FolderStatus::Lost && own != Some(FolderStatus::Lost))
    }

    /// Lays `seed` out in a new `folder` if it lost its own while it waited for its turn.
    fn secure(&self, id: &FolderId, seed: &Seed, folder: &mut PathBuf) -> Result<()> {
        if self.holds(id, seed)? {
            return Ok(());
        }
        *folder = layout::recovery_folder(&seed.folder, Some(id.run()))?;
        RunFolder::create(folder, false)?.begin(&seed.config)
    }

    /// Writes the report of the seeds that are left, given the folder that each ended in.
    fn conclude(&self, id: &FolderId, outcomes: Vec<(&Seed, PathBuf, Result<()>)>) -> Result<GroupRun> {
        let (mut folders, mut failures, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        let mut path = (id.status(&self.absolute)? != FolderStatus::Lost).then(|| self.absolute.clone());
        for (seed, folder, outcome) in outcomes {
            failures.extend(outcome.err().map(|error| (seed.number, error)));
            if folder.parent() != Some(&self.absolute) {
                notices.push(format!(
                    "seed {} could not keep its folder, and is in {}",
                    seed.number,
                    folder.display()
                ));
                path = path.or(folder.parent().map(Path::to_owned));
                folders.push(folder);
            } else if self.holds(id, seed)? {
                folders.push(self.as_given(&folder));
            } else {
                notices.push(format!("the folder of seed {} is gone, so the report lacks it", seed.number));
            }
        }
        let Some(path) = path.filter(|_| !folders.is_empty()) else {
            return Err(failure(
                &self.path,
                ErrorKind::NotFound,
                "the seeds' folders were deleted, moved or replaced",
            ));
        };
        let report = Report::of_runs(folders)?;
        notices.extend(save_report(&report, &path.join(REPORT_FILE))?);
        Ok(GroupRun { report, failures, path: self.as_given(&path), notices })
    }

    /// `path` as the user would write it, if it is in the group's folder and that spelling still leads there.
    fn as_given(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.absolute) {
            Ok(rest) if std::path::absolute(&self.path).is_ok_and(|now| now == self.absolute) => {
                self.path.iter().chain(rest).collect()
            }
            _ => path.into(),
        }
    }
}

/// Whole runs side by side use cores better than one run at a time does, and no result depends on the choice.
fn share_cores(settings: &mut Settings, env: &Environment, seeds: usize) -> Result<()> {
    if seeds > 1
        && settings.threads == cores()
        && cores() > 1
        && env.0.is_renewable()
        && !settings.asynchronous
    {
        settings.threads = (cores() / seeds).max(1);
        // Python environments in this process would queue for one interpreter, and share a crash.
        if settings.workers.is_none() && env.0.suits_workers()? {
            settings.workers = Some(settings.threads);
        }
    }
    Ok(())
}

/// Trains the run in `folder`, and leaves in `folder` where it ended.
fn finish(
    folder: &mut PathBuf,
    env: &Environment,
    code: &UserCode,
    steps: Option<u64>,
    watch: &dyn Watch,
) -> Result<()> {
    let mut agent = Resumable::open(&folder)?.resume(env.clone(), code.clone(), watch)?;
    watch.advance(agent.steps());
    let outcome =
        agent.learn_until(steps.or(agent.budget()).unwrap_or(0), watch, |_| ControlFlow::Continue(()));
    agent.folder().inspect(|&last| last.clone_into(folder));
    outcome
}

/// The same on a cluster.
fn finish_on_cluster(
    cluster: &dyn Cluster,
    folder: &mut PathBuf,
    steps: Option<u64>,
    watch: &dyn Watch,
) -> Result<()> {
    // The lock keeps others out while the run is away.
    let (mut claimed, _) = RunFolder::reopen(folder)?;
    let outcome =
        cluster.finish_run(folder, steps, &mut |files, is_last| claimed.receive(files, is_last), watch);
    *folder = claimed.path;
    outcome
}

/// Carries progress and interruption between the runs and the one thread that may ask the user's watch.
#[derive(Default)]
struct SharedWatch {
    stop: AtomicBool,
    steps: AtomicU64,
}

impl Watch for SharedWatch {
    fn interrupted(&self) -> bool {
        self.stop.interrupted()
    }

    fn advance(&self, steps: u64) {
        self.steps.fetch_add(steps, Ordering::Relaxed);
    }
}
