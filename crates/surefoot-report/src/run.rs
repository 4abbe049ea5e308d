//! One run, reduced to what a report shows.

use std::path::{Path, PathBuf};

use serde::Serialize;
use surefoot_base::Result;
use surefoot_settings::ConfigFile;

use crate::diagnosis::diagnose;
use crate::finding::Finding;
use crate::folder::{CONFIG_FILE, EPISODES_FILE, METRICS_FILE, read_lines};
use crate::record::{Episode, Record};

/// The episodes whose returns the diagnosis gets one by one.
pub const FIRST_EPISODES: usize = 2000;
/// A long run's records are averaged into this many points.
const POINTS: usize = 200;

/// Declares each metric with the way to get it from a record.
macro_rules! metrics {
    ($record:ident: $($metric:ident = $value:expr,)+) => {
        /// Something that each record may have, and a chart may show.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Metric {
            $($metric,)+
        }

        const METRICS: usize = [$(Metric::$metric),+].len();

        /// The value of each [`Metric`], at its index.
        fn point($record: &Record) -> Point {
            [$($value),+]
        }
    };
}

metrics! { record:
    Steps = Some(record.steps as f64),
    Seconds = Some(record.seconds),
    Return = record.episode_return,
    EvalReturn = record.eval_return,
    Success = record.info.get("is_success").copied(),
    Kl = Some(record.kl),
    Entropy = Some(record.entropy),
    ExplainedVariance = record.explained_variance,
    GradientNorm = record.gradient_norm,
    LineSearchSteps = record.line_search_steps.map(|steps| steps as f64),
    ExpectedGain = record.expected_gain,
    Gain = record.gain,
}

type Point = [Option<f64>; METRICS];

/// A run in a [`Report`](crate::Report).
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// Its folder.
    #[serde(rename = "name", serialize_with = "as_text")]
    pub path: PathBuf,
    /// Its seed.
    pub seed: Option<u64>,
    /// The steps that it has taken.
    pub steps: u64,
    /// The seconds that they took.
    pub seconds: f64,
    /// The part of those that went into collecting.
    pub collect_seconds: f64,
    /// The mean return of its last 100 training episodes.
    pub score: Option<f64>,
    /// Its diagnosis.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub(crate) config: ConfigFile,
    #[serde(skip)]
    points: Vec<Point>,
}

/// Whether the first policy is known to be untrained. The user's own network may have learned before.
fn starts_untrained(config: &ConfigFile) -> bool {
    config.setting("init_policy").is_none() && config.setting("policy").is_none_or(|policy| policy != "user")
}

fn as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Run {
    /// The run with these `records`, and these returns of its first episodes.
    pub fn new(path: PathBuf, config: ConfigFile, records: &[Record], first_returns: &[f64]) -> Self {
        let average = |chunk: &[Record]| {
            let mut sums = [(0.0, 0.0); METRICS];
            for values in chunk.iter().map(point) {
                let known = sums
                    .iter_mut()
                    .zip(values)
                    .filter_map(|(sum, value)| Some((sum, value.filter(|v| v.abs() < 1e100)?)));
                known.for_each(|((sum, count), value)| (*sum, *count) = (*sum + value, *count + 1.0));
            }
            sums.map(|(sum, count)| (count > 0.0).then(|| sum / count))
        };
        // The last record stands alone, so that each curve ends at the run's score.
        let (earlier, last) = records.split_at(records.len().saturating_sub(1));
        Self {
            seed: config.settings.get("seed").and_then(|seed| seed.as_u64()),
            steps: last.first().map_or(0, |last| last.steps),
            seconds: last.first().map_or(0.0, |last| last.seconds),
            collect_seconds: records.iter().map(|record| record.collect_seconds).sum(),
            score: last.first().and_then(|last| last.episode_return),
            findings: diagnose(records, first_returns, starts_untrained(&config)),
            points: earlier
                .chunks(earlier.len().div_ceil(POINTS).max(1))
                .chain(last.chunks(1))
                .map(average)
                .collect(),
            path,
            config,
        }
    }

    /// Reads a run folder, which may still be written to.
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let config = folder.join(CONFIG_FILE);
        let config = config.exists().then(|| ConfigFile::read(&config)).transpose()?.unwrap_or_default();
        Ok(Self::new(
            folder.into(),
            config,
            &read_lines(&folder.join(METRICS_FILE), usize::MAX)?,
            &first_returns(folder)?,
        ))
    }

    /// The points at which both are known.
    pub(crate) fn curve(&self, x: Metric, y: Metric) -> Vec<(f64, f64)> {
        self.points.iter().filter_map(|point| point[x as usize].zip(point[y as usize])).collect()
    }

    /// Whether it has stopped short of its total.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.config.steps.is_some_and(|total| self.steps < total)
    }
}

/// The returns of the [`FIRST_EPISODES`] of the run in `folder`.
pub fn first_returns(folder: &Path) -> Result<Vec<f64>> {
    let episodes: Vec<Episode> = read_lines(&folder.join(EPISODES_FILE), FIRST_EPISODES)?;
    Ok(episodes.iter().map(|episode| episode.total_reward).collect())
}
