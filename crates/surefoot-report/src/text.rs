//! A report's tables and sentences, which the terminal and the page share.

use std::fmt;

use crate::finding::{Finding, short};
use crate::statistics::{MIN_SEEDS, mean};
use crate::{Report, Run, Seeds};

pub(crate) const COLUMNS: [&str; 8] =
    ["Run", "Seeds", "Score", "95% interval", "Worst", "Best", "Steps", "Seconds"];

impl Seeds {
    /// A row under [`COLUMNS`].
    pub(crate) fn cells(&self) -> [String; 8] {
        let known = |value: Option<f64>| value.map_or("-".into(), short);
        let interval = self.iqm.and_then(|iqm| iqm.interval);
        [
            self.name.clone(),
            self.scores.len().to_string(),
            known(self.iqm.map(|iqm| iqm.value)),
            interval
                .map_or("too few seeds".into(), |[low, high]| format!("{} to {}", short(low), short(high))),
            known(self.scores.iter().copied().reduce(f64::min)),
            known(self.scores.iter().copied().reduce(f64::max)),
            short(self.mean_of(|run| run.steps as f64)),
            short(self.mean_of(|run| run.seconds)),
        ]
    }

    pub(crate) fn mean_of(&self, of: impl Fn(&Run) -> f64) -> f64 {
        mean(&self.runs.iter().map(of).collect::<Vec<_>>())
    }

    /// Each kind of finding once, with whom it concerns. Its evidence is the first such run's.
    pub(crate) fn findings(&self) -> Vec<(String, &Finding)> {
        let mut kinds: Vec<(&Finding, Vec<String>)> = Vec::new();
        for (run, finding) in
            self.runs.iter().flat_map(|run| run.findings.iter().map(move |finding| (run, finding)))
        {
            let seed = run.seed.map_or("?".into(), |seed| seed.to_string());
            match kinds
                .iter_mut()
                .find(|(known, _)| (known.kind, known.is_fault) == (finding.kind, finding.is_fault))
            {
                Some((_, seeds)) => seeds.push(seed),
                None => kinds.push((finding, vec![seed])),
            }
        }
        let whom = |seeds: Vec<String>| match (seeds.len(), self.runs.len()) {
            (_, 1) => self.name.clone(),
            (some, all) if some == all => format!("{}, every seed", self.name),
            (1, _) => format!("{}, seed {}", self.name, seeds[0]),
            _ => format!("{}, seeds {}", self.name, seeds.join(", ")),
        };
        kinds.into_iter().map(|(finding, seeds)| (whom(seeds), finding)).collect()
    }
}

impl Report {
    /// The verdicts on `groups`, and what limits them.
    pub(crate) fn remarks(&self, groups: &[Seeds]) -> Vec<String> {
        let own = self
            .comparisons
            .iter()
            .filter(|comparison| groups.iter().any(|group| group.name == comparison.a));
        let mut remarks: Vec<_> =
            own.filter(|c| c.probability.interval.is_some()).map(|c| c.verdict()).collect();
        if groups.iter().any(|group| group.scores.len() < MIN_SEEDS) {
            remarks.push(format!("With too few seeds there is no interval and no verdict: it takes {MIN_SEEDS}, such as --seeds 0-9."));
        }
        for group in groups {
            let (unfinished, all) =
                (group.runs.iter().filter(|run| run.is_unfinished()).count(), group.runs.len());
            remarks.extend(
                (unfinished > 0)
                    .then(|| format!("{}: {unfinished} of {all} runs have not finished.", group.name)),
            );
        }
        remarks
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for groups in self.by_environment() {
            let rows: Vec<_> =
                [COLUMNS.map(String::from)].into_iter().chain(groups.iter().map(Seeds::cells)).collect();
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            writeln!(f, "{}", groups[0].env)?;
            for row in &rows {
                write!(f, "  {:<1$}", row[0], width(0))?;
                (1..row.len()).try_for_each(|column| write!(f, "  {:>1$}", row[column], width(column)))?;
                writeln!(f)?;
            }
            self.remarks(groups).iter().try_for_each(|remark| writeln!(f, "{remark}"))?;
            groups
                .iter()
                .flat_map(Seeds::findings)
                .try_for_each(|(whom, finding)| writeln!(f, "[{whom}] {finding}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
