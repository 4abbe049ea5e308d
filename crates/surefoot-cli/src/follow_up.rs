//! The commands that a run prints for the user to type next.

use std::path::Path;

use serde_json::Value;
use surefoot::{EnvName, Environment};

/// A command line that grows by flags.
pub struct FollowUp(Vec<String>);

impl FollowUp {
    /// `surefoot VERB FOLDER`
    pub fn new(verb: &str, folder: &Path) -> Self {
        let folder = folder.display().to_string();
        let folder = if folder.starts_with('-') { format!("./{folder}") } else { folder };
        Self(vec!["surefoot".into(), verb.into(), folder])
    }

    /// Adds the flags that lead to the environment `given`, where the name that a file has `recorded` does not.
    pub fn on(mut self, given: &EnvName, env: &Environment, recorded: Option<EnvName>) -> Self {
        let wanted = env.0.name();
        let leads_there =
            |named| EnvName::choose(named, recorded.clone()).is_ok_and(|chosen| Some(chosen) == wanted);
        if !leads_there(None) {
            self.flag("--env", &given.name);
            if !leads_there(Some(given.name.clone())) && !given.kwargs.is_empty() {
                self.flag("--env-kwargs", &Value::from(given.kwargs.clone()).to_string());
            }
        }
        self
    }

    /// Adds a new total of `steps`.
    pub fn until(mut self, steps: Option<u64>) -> Self {
        steps.inspect(|steps| self.flag("--steps", &steps.to_string()));
        self
    }

    fn flag(&mut self, name: &str, value: &str) {
        match value.starts_with('-') {
            true => self.0.push(format!("{name}={value}")),
            false => self.0.extend([name.into(), value.into()]),
        }
    }
}

impl std::fmt::Display for FollowUp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let quoted = if cfg!(windows) { quoted_for_windows } else { quoted };
        f.write_str(&self.0.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), Into::into)
}

/// Windows's shells know no single quotes in common, and a backslash escapes only before a double quote.
fn quoted_for_windows(word: &str) -> String {
    if word.chars().all(|letter| letter.is_alphanumeric() || r"\/:._-".contains(letter)) {
        return word.into();
    }
    let doubled_ending = |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
    format!("\"{}\"", word.split('"').map(doubled_ending).collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::quoted_for_windows;

    #[test]
    fn words_are_quoted_as_windows_programs_split_them() {
        assert_eq!(quoted_for_windows(r"runs\ppo-1"), r"runs\ppo-1");
        assert_eq!(quoted_for_windows(r"my runs\it's\"), r#""my runs\it's\\""#);
        assert_eq!(quoted_for_windows(r#"{"size":4}"#), r#""{\"size\":4}""#);
    }
}
