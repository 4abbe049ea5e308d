//! One run per seed, side by side. Each has an ordinary run folder, `seed-N`, inside the group's.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use super::{CONFIG_FILE, REPORT_FILE, RunFolder};
use crate::agent::Resumable;
use crate::environment::Environment;
use crate::error::{Error, Result, refuse};
use crate::report::Report;
use crate::settings::{ConfigFile, Settings, cores};
use crate::user_code::UserCode;
use crate::watch::Watch;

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
    path: PathBuf,
    seeds: Vec<(u64, PathBuf)>,
    /// The first seed's, which the others repeat.
    config: ConfigFile,
}

/// How a group's run went.
pub struct GroupRun {
    /// Of the seeds that have records.
    pub report: Report,
    /// Each seed that failed, and why.
    pub failures: Vec<(u64, Error)>,
}

impl Group {
    /// Lays out a folder for each seed under `path`, so that a kill at any later moment forgets none.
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
        if path.join(CONFIG_FILE).exists() {
            refuse!("{} holds a single run: choose another folder for the seeds", path.display());
        }
        let mut settings = Settings { seed: sorted[sorted.len() - 1], ..settings.clone() };
        settings.check()?;
        share_cores(&mut settings, env, seeds.len());
        let seeds: Vec<_> =
            sorted.into_iter().map(|seed| (seed, path.join(format!("seed-{seed}")))).collect();
        seeds.iter().try_for_each(|(_, folder)| RunFolder::check_free(folder, settings.overwrite))?;
        for (seed, folder) in &seeds {
            let config =
                ConfigFile::of_run(&Settings { seed: *seed, ..settings.clone() }, env.0.name(), Some(steps));
            RunFolder::create(folder, settings.overwrite)?.begin(&config)?;
        }
        Ok(Self { path: path.into(), config: ConfigFile::read(&seeds[0].1.join(CONFIG_FILE))?, seeds })
    }

    /// The group at `path`, if that is one and not a single run.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut seeds: Vec<_> = entries
            .filter(|folder| folder.join(CONFIG_FILE).exists())
            .filter_map(|folder| {
                Some((folder.file_name()?.to_str()?.strip_prefix("seed-")?.parse().ok()?, folder))
            })
            .collect();
        seeds.sort();
        let Some((_, first)) = seeds.first().filter(|_| !path.join(CONFIG_FILE).exists()) else {
            return Ok(None);
        };
        Ok(Some(Self { path: path.into(), config: ConfigFile::read(&first.join(CONFIG_FILE))?, seeds }))
    }

    /// The group's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The config of its first seed.
    pub fn config(&self) -> &ConfigFile {
        &self.config
    }

    /// The steps of all seeds together, if each goes to `steps` or else to the total that it has.
    pub fn total_steps(&self, steps: Option<u64>) -> u64 {
        steps.or(self.config.steps).unwrap_or(0).saturating_mul(self.seeds.len() as u64)
    }

    /// Brings every seed to its total, or to `steps`, and writes the report. A seed that fails stops no other.
    pub fn run(
        &self,
        env: &Environment,
        code: &UserCode,
        steps: Option<u64>,
        watch: &dyn Watch,
    ) -> Result<GroupRun> {
        let (queue, failures, relay) =
            (Mutex::new(self.seeds.iter()), Mutex::new(Vec::new()), Relay::default());
        let threads =
            self.config.settings.get("threads").and_then(|threads| threads.as_u64()).unwrap_or(1).max(1);
        let address = self.config.setting("ray").and_then(|ray| ray.as_str());
        let cluster = address.map(|address| env.0.cluster(address)).transpose()?;
        let slots = match &cluster {
            Some(cluster) => cluster.cores().max(1),
            None if env.0.is_renewable() => (cores() / threads as usize).max(1),
            None => 1,
        };
        let next = || queue.lock().ok()?.next().filter(|_| !relay.interrupted());
        let work = || {
            while let Some((seed, folder)) = next() {
                let outcome = match &cluster {
                    // The lock keeps others out while the run is away.
                    Some(cluster) => {
                        Resumable::open(folder).and_then(|_claim| cluster.finish_run(folder, steps, &relay))
                    }
                    None => finish(folder, env, code, steps, &relay),
                };
                if let Err(error) = outcome {
                    relay.stop.fetch_or(matches!(error, Error::Interrupted), Ordering::Relaxed);
                    failures.lock().iter_mut().zip([error]).for_each(|(all, error)| all.push((*seed, error)));
                }
            }
        };
        thread::scope(|scope| {
            let runners: Vec<_> = (0..slots.min(self.seeds.len())).map(|_| scope.spawn(work)).collect();
            while !runners.iter().all(|runner| runner.is_finished()) {
                thread::sleep(POLL);
                watch.advance(relay.steps.swap(0, Ordering::Relaxed));
                relay.stop.fetch_or(watch.interrupted(), Ordering::Relaxed);
            }
        });
        relay.check()?;
        let report = Report::of_runs(self.seeds.iter().map(|(_, folder)| folder.clone()).collect())?;
        report.save(&self.path.join(REPORT_FILE))?;
        let mut failures = failures.into_inner().unwrap_or_default();
        failures.sort_by_key(|(seed, _)| *seed);
        Ok(GroupRun { report, failures })
    }
}

/// Whole runs side by side use cores better than one run at a time does, and no result depends on the choice.
fn share_cores(settings: &mut Settings, env: &Environment, seeds: usize) {
    if seeds > 1
        && settings.threads == cores()
        && cores() > 1
        && env.0.is_renewable()
        && !settings.asynchronous
    {
        settings.threads = (cores() / seeds).max(1);
        // Python environments in this process would queue for one interpreter, and share a crash.
        settings.workers.get_or_insert(settings.threads);
    }
}

fn finish(
    folder: &Path,
    env: &Environment,
    code: &UserCode,
    steps: Option<u64>,
    watch: &dyn Watch,
) -> Result<()> {
    let mut agent = Resumable::open(folder)?.resume(env.clone(), code.clone(), watch)?;
    watch.advance(agent.steps());
    agent.learn_until(steps.or(agent.budget()).unwrap_or(0), watch, |_| ControlFlow::Continue(()))
}

/// Carries progress and interruption between the runs and the one thread that may ask the user's watch.
#[derive(Default)]
struct Relay {
    stop: AtomicBool,
    steps: AtomicU64,
}

impl Watch for Relay {
    fn interrupted(&self) -> bool {
        self.stop.interrupted()
    }

    fn advance(&self, steps: u64) {
        self.steps.fetch_add(steps, Ordering::Relaxed);
    }
}
