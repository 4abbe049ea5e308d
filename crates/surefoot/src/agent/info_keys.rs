//! Noticing the `info_keys` that log nothing.
//!
//! A key may belong to rare episodes, so its absence alone proves no mistake, and only gets a notice when
//! learning stops. It is an error at once if the environment has a key that it misspells.

use std::collections::BTreeSet;

use super::Agent;
use crate::error::{Result, refuse, suggestion};

/// Two shorter words that are one letter apart, such as `loss` and `lost`, may well both be meant.
const MIN_MISSPELT_LETTERS: usize = 5;

/// What is known about the last `info` of the episodes since the agent was made or resumed.
#[derive(Default)]
pub(super) struct InfoKeys {
    seen: BTreeSet<String>,
    episodes: usize,
    /// The missing keys that the user has been told about.
    reported: BTreeSet<String>,
}

impl Agent {
    /// Takes in the `keys` that so many `episodes` ended with, and refuses a misspelt one among `info_keys`.
    pub(super) fn check_info_keys(&mut self, keys: &BTreeSet<String>, episodes: usize) -> Result<()> {
        if self.settings.info_keys.is_empty() {
            return Ok(());
        }
        self.info_keys.seen.extend(keys.iter().cloned());
        self.info_keys.episodes += episodes;
        // A resumed run has shown that it can do without, and its settings are no longer the caller's to give.
        if self.learner.ledger.episodes > self.info_keys.episodes as u64 {
            return Ok(());
        }
        let misspelt = self.missing_info_keys().find_map(|key| {
            let meant = self.unlogged_info_keys().find(|other| is_misspelling(key, other))?;
            Some((key.clone(), meant.to_owned()))
        });
        let Some((key, meant)) = misspelt else { return Ok(()) };
        let missing = self.describe_missing(&key);
        self.info_keys.reported.insert(key);
        refuse!("{missing}; did you mean `{meant}`? If you mean both, put both in info_keys")
    }

    /// Tells the user, once for each, of the `info_keys` that no episode has ended with.
    pub(super) fn report_missing_info_keys(&mut self) {
        let is_due = |key: &&String| self.info_keys.episodes > 0 && !self.info_keys.reported.contains(*key);
        for key in self.missing_info_keys().filter(is_due).cloned().collect::<Vec<_>>() {
            let hint = suggestion(&key, self.unlogged_info_keys());
            self.notices.push(format!("{}{hint}", self.describe_missing(&key)));
            self.info_keys.reported.insert(key);
        }
    }

    fn missing_info_keys(&self) -> impl Iterator<Item = &String> {
        // The records and the episodes go back to before a resume.
        self.settings.info_keys.iter().filter(|&key| {
            !self.info_keys.seen.contains(key)
                && !self.history.iter().any(|record| record.info.contains_key(key))
                && !self.episodes.iter().any(|episode| episode.info.contains_key(key))
        })
    }

    fn unlogged_info_keys(&self) -> impl Iterator<Item = &str> {
        self.info_keys.seen.iter().filter(|key| !self.settings.info_keys.contains(key)).map(String::as_str)
    }

    fn describe_missing(&self, key: &str) -> String {
        let InfoKeys { seen, episodes, .. } = &self.info_keys;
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
