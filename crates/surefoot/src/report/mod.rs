//! From runs to a decision: scores over seeds, comparisons, a diagnosis, and one page of HTML.

mod chart;
mod diagnosis;
mod html;
mod run;
pub mod statistics;
mod text;

use std::path::{Path, PathBuf};

pub use run::Run;
pub(crate) use run::{FIRST_EPISODES, first_returns};
use serde::Serialize;
use serde_json::Value;
use statistics::{Estimate, MIN_SEEDS, interquartile_mean, probability_of_improvement};
use surefoot_nn::ThreadPool;

use crate::error::{Error, Result, refuse};
use crate::files;
use crate::run::{CONFIG_FILE, LOCK_FILE, METRICS_FILE};
use crate::settings::{Choice, Overrides};

/// Settings that change how a run is carried out, and not what it learns.
const INCIDENTAL: [&str; 6] = ["seed", "threads", "workers", "ray", "checkpoint_seconds", "schedule_steps"];
/// How far below a folder its runs are looked for.
const MAX_DEPTH: usize = 8;
/// With more groups than this on one environment, each is compared only with the best.
const MAX_ALL_PAIRS: usize = 5;

/// Runs that differ only in their seeds.
#[derive(Clone, Debug, Serialize)]
pub struct Seeds {
    /// The name of their folder, or else of their algorithm.
    pub name: String,
    /// The environment, with its options.
    pub env: String,
    /// The algorithm, the total of steps and every setting that matters.
    pub settings: Overrides,
    /// The scores of the runs that have one.
    pub scores: Vec<f64>,
    /// Their interquartile mean.
    pub iqm: Option<Estimate>,
    /// The runs.
    pub runs: Vec<Run>,
}

/// Two groups of seeds on one environment. `a` has the higher interquartile mean.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// A group's name.
    pub a: String,
    /// The other's.
    pub b: String,
    /// The chance that a seed of `a` beats a seed of `b`.
    pub probability: Estimate,
    /// The better one, if there are enough seeds and the interval leaves no doubt.
    pub winner: Option<String>,
}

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
                    "this folder holds no run: there is no {METRICS_FILE} in or below it"
                )));
            }
        }
        if found.is_empty() {
            refuse!("a report needs at least one folder");
        }
        found.retain(|folder| seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())));
        Self::of_runs(found)
    }

    pub(crate) fn of_runs(folders: Vec<PathBuf>) -> Result<Self> {
        let mut runs: Vec<Option<Result<Run>>> = folders.iter().map(|_| None).collect();
        let threads = crate::settings::cores().min(folders.len());
        ThreadPool::new(threads)
            .team()
            .for_each(&mut runs, |index, run| *run = Some(Run::read(&folders[index])));
        Ok(Self::new(runs.into_iter().flatten().collect::<Result<_>>()?))
    }

    pub(crate) fn new(runs: Vec<Run>) -> Self {
        let mut groups: Vec<Seeds> = Vec::new();
        for run in runs {
            let (env, settings) = describe(&run);
            // A seed that comes twice is no more evidence than once.
            let belongs = |group: &&mut Seeds| {
                (&group.env, &group.settings, origin(&group.runs[0])) == (&env, &settings, origin(&run))
                    && group.runs.iter().all(|other| other.seed != run.seed || run.seed.is_none())
            };
            match groups.iter_mut().find(belongs) {
                Some(group) => group.runs.push(run),
                None => groups.push(Seeds {
                    name: String::new(),
                    env,
                    settings,
                    scores: Vec::new(),
                    iqm: None,
                    runs: vec![run],
                }),
            }
        }
        for group in &mut groups {
            group.runs.sort_by_key(|run| run.seed);
            group.scores = group.runs.iter().filter_map(|run| run.score).collect();
            group.iqm = (!group.scores.is_empty()).then(|| interquartile_mean(&group.scores));
        }
        name(&mut groups);
        let level = |group: &Seeds| group.iqm.map_or(f64::NEG_INFINITY, |iqm| iqm.value);
        groups.sort_by(|a, b| a.env.cmp(&b.env).then(level(b).total_cmp(&level(a))));
        Self { comparisons: groups.chunk_by(|a, b| a.env == b.env).flat_map(compare).collect(), groups }
    }

    /// Writes [`Report::to_html`] to `path`.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::replace_unsynced(path, self.to_html()?.as_bytes())
    }

    fn by_environment(&self) -> impl Iterator<Item = &[Seeds]> {
        self.groups.chunk_by(|a, b| a.env == b.env)
    }
}

fn find_runs(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if folder.join(METRICS_FILE).exists()
        || folder.join(CONFIG_FILE).exists() && folder.join(LOCK_FILE).exists()
    {
        found.push(folder.into());
    } else if depth < MAX_DEPTH {
        let entries = std::fs::read_dir(folder).map_err(Error::io(folder))?.flatten();
        let mut inner: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        inner.sort();
        inner.iter().try_for_each(|folder| find_runs(folder, depth + 1, found))?;
    }
    Ok(())
}

fn describe(run: &Run) -> (String, Overrides) {
    let config = &run.config;
    let mut env = config.env.clone().unwrap_or_else(|| "your own environment".into());
    if !config.env_kwargs.is_empty() {
        env += &format!(" {}", Value::from(config.env_kwargs.clone()));
    }
    let head = [("algorithm", config.algorithm.map(Choice::name).into()), ("steps", config.steps.into())];
    let mut settings: Overrides = head.into_iter().map(|(key, value)| (key.into(), value)).collect();
    // A run that has reached its target return has a total of its own.
    if config.settings.get("target_return").is_some_and(Value::is_number) {
        settings.shift_remove("steps");
    }
    let own_schedule = config
        .settings
        .get("schedule_steps")
        .and_then(Value::as_u64)
        .is_some_and(|steps| Some(steps) != config.steps);
    let matters = |name: &str| {
        !INCIDENTAL.contains(&name)
            || name == "schedule_steps" && own_schedule && settings.contains_key("steps")
    };
    let rest: Vec<_> = config.settings.clone().into_iter().filter(|(name, _)| matters(name)).collect();
    settings.extend(rest);
    (env, settings)
}

/// The folder of the group of seeds that `run` was made in.
fn origin(run: &Run) -> Option<&Path> {
    run.path
        .parent()
        .filter(|_| run.path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("seed-")))
}

/// Gives each group the shortest name that no other has.
fn name(groups: &mut [Seeds]) {
    let candidates = |group: &Seeds| {
        let path = origin(&group.runs[0]).unwrap_or(&group.runs[0].path);
        let path =
            std::path::absolute(path).ok().filter(|_| path.file_name().is_none()).unwrap_or(path.into());
        let is_one_folder = group.runs.len() == 1 || origin(&group.runs[0]).is_some();
        match (path.file_name(), group.settings["algorithm"].as_str()) {
            (_, Some(algorithm)) if !is_one_folder => {
                [algorithm.into(), format!("{algorithm} ({}, …)", path.display())]
            }
            (name, _) => {
                [name.unwrap_or_default().to_string_lossy().into_owned(), path.display().to_string()]
            }
        }
    };
    let all: Vec<[String; 2]> = groups.iter().map(candidates).collect();
    for (index, group) in groups.iter_mut().enumerate() {
        let unique = (0..2)
            .find(|&length| all.iter().filter(|other| other[length] == all[index][length]).count() == 1);
        group.name = unique.map_or_else(
            || format!("{} ({})", all[index][0], index + 1),
            |length| all[index][length].clone(),
        );
    }
}

fn compare(groups: &[Seeds]) -> Vec<Comparison> {
    let scored: Vec<_> = groups.iter().filter(|group| group.iqm.is_some()).collect();
    let leaders = if scored.len() <= MAX_ALL_PAIRS { scored.len() } else { 1 };
    let pairs = (0..leaders).flat_map(|a| (a + 1..scored.len()).map(move |b| (a, b)));
    let comparison = |(a, b): (&Seeds, &Seeds)| {
        let probability = probability_of_improvement(&a.scores, &b.scores);
        let winner = probability
            .interval
            .and_then(|[low, high]| (low > 0.5).then_some(a).or((high < 0.5).then_some(b)));
        Comparison {
            a: a.name.clone(),
            b: b.name.clone(),
            probability,
            winner: winner.map(|winner| winner.name.clone()),
        }
    };
    pairs.map(|(a, b)| comparison((scored[a], scored[b]))).collect()
}

impl Comparison {
    /// The outcome in a sentence.
    pub fn verdict(&self) -> String {
        let Self { a, b, probability: Estimate { value, interval }, winner } = self;
        let Some([low, high]) = interval else {
            return format!("{a} against {b}: too few seeds for a verdict, which takes {MIN_SEEDS} of each.");
        };
        let outcome = winner
            .as_ref()
            .map_or("These seeds show no clear difference".into(), |winner| format!("{winner} is better"));
        format!("{a} beats {b} with probability {value:.2} ({low:.2} to {high:.2}). {outcome}.")
    }
}
