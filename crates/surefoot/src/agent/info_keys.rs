//! Noticing the `info_keys` that log nothing.
//!
//! A key may belong to rare episodes, so its absence alone proves no mistake, and only gets a notice when
//! learning stops. It is an error at once if the environment has a key that it misspells.

use std::collections::BTreeSet;

use surefoot_base::{Result, refuse, suggestion};
use surefoot_report::Record;

/// Two shorter words that are one letter apart, such as `loss` and `lost`, may well both be meant.
const MIN_MISSPELT_LETTERS: usize = 5;

/// What is known about the last `info` of the episodes since the agent was made or resumed.
#[derive(Default)]
pub(super) struct InfoKeys {
    /// The setting `info_keys`.
    wanted: Vec<String>,
    seen: BTreeSet<String>,
    episodes: usize,
    /// The keys that need no notice: the user has had one, or they were logged before a resume.
    settled: BTreeSet<String>,
}

impl InfoKeys {
    pub fn new(wanted: Vec<String>) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// Takes in the `history` of a resumed run.
    pub fn remember(&mut self, history: &[Record]) {
        self.settled.extend(history.iter().flat_map(|record| record.info.keys().cloned()));
    }

    /// Takes in the `keys` that so many `episodes` ended with, and refuses a misspelt one among `info_keys`.
    pub fn add(&mut self, keys: &BTreeSet<String>, episodes: usize, episodes_of_run: u64) -> Result<()> {
        if self.wanted.is_empty() {
            return Ok(());
        }
        self.seen.extend(keys.iter().cloned());
        self.episodes += episodes;
        // A resumed run has shown that it can do without, and its settings are no longer the caller's to give.
        if episodes_of_run > self.episodes as u64 {
            return Ok(());
        }
        let misspelt = self
            .missing()
            .find_map(|key| Some((key, self.unlogged().find(|other| is_misspelling(key, other))?)));
        let Some((key, meant)) = misspelt else { return Ok(()) };
        let message = format!(
            "{}; did you mean `{meant}`? If you mean both, put both in info_keys",
            self.describe_missing(key)
        );
        self.settled.insert(key.clone());
        refuse!("{message}")
    }

    /// What to tell the user, once for each, about the `info_keys` that no episode has ended with.
    pub fn take_notices(&mut self) -> Vec<String> {
        let due: Vec<_> =
            self.missing().filter(|&key| self.episodes > 0 && !self.settled.contains(key)).cloned().collect();
        let notices =
            due.iter().map(|key| self.describe_missing(key) + &suggestion(key, self.unlogged())).collect();
        self.settled.extend(due);
        notices
    }

    fn missing(&self) -> impl Iterator<Item = &String> {
        self.wanted.iter().filter(|&key| !self.seen.contains(key))
    }

    fn unlogged(&self) -> impl Iterator<Item = &str> {
        self.seen.iter().filter(|key| !self.wanted.contains(key)).map(String::as_str)
    }

    fn describe_missing(&self, key: &str) -> String {
        let Self { seen, episodes, .. } = self;
        let keys = seen.iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
        format!(
            "info_keys has `{key}`, which was not in the last info of any of {episodes} episode(s); {}",
            if seen.is_empty() { "that info was empty".into() } else { format!("the keys there are {keys}") }
        )
    }
}

/// Whether the names differ only in case and punctuation, or by one slip within a long word.
///
/// Names such as `cost_x` and `cost_y`, `level1` and `level2`, or `score` and `scored` are different names.
fn is_misspelling(name: &str, other: &str) -> bool {
    let words = |name: &str| -> Vec<String> {
        name.split(|letter: char| !letter.is_alphanumeric()).map(str::to_lowercase).collect()
    };
    let (words, others) = (words(name), words(other));
    if words.concat() == others.concat() {
        return true;
    }
    let digits = |word: &str| word.matches(char::is_numeric).collect::<String>();
    let stem = |word: &str| word.char_indices().last().map_or(0, |(at, _)| at);
    let different: Vec<_> = words.iter().zip(&others).filter(|(word, other)| word != other).collect();
    matches!(different[..], [(word, other)] if words.len() == others.len()
        && word.chars().count().max(other.chars().count()) >= MIN_MISSPELT_LETTERS
        && strsim::osa_distance(word, other) == 1
        && digits(word) == digits(other)
        && word[..stem(word)] != other[..stem(other)]
        && !word.starts_with(other.as_str())
        && !other.starts_with(word.as_str()))
}

#[cfg(test)]
mod tests {
    use super::is_misspelling;

    #[test]
    fn slips_are_told_from_other_names() {
        for slip in ["heigth", "hieght", "hight", "heiight", "haight", "Height", "_height"] {
            assert!(is_misspelling(slip, "height"), "{slip}");
        }
        assert!(is_misspelling("xPosition", "x_position") && is_misspelling("x_positon", "x_position"));
        for [name, other] in [
            ["x_position", "y_position"],
            ["level1", "level2"],
            ["agent1x", "agent2x"],
            ["playerA", "playerB"],
            ["score", "scored"],
            ["loss", "lost"],
            ["height", "height_max"],
            ["", "height"],
        ] {
            assert!(!is_misspelling(name, other) && !is_misspelling(other, name), "{name}");
        }
    }
}
