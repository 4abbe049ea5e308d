//! Sorting runs into groups that differ only in their seeds, and naming them.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use surefoot_settings::{Choice, Overrides};

use crate::Run;
use crate::statistics::{Estimate, interquartile_mean};

/// Settings that change how a run is carried out, and not what it learns.
const INCIDENTAL: [&str; 6] = ["seed", "threads", "workers", "ray", "checkpoint_seconds", "schedule_steps"];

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

/// The groups by environment, and the best first.
pub(crate) fn group(runs: Vec<Run>) -> Vec<Seeds> {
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
    groups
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
