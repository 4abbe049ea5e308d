//! `surefoot list`

use clap::{Args, ValueEnum};
use serde_json::{Map, Value, json};
use surefoot::settings::{Choice, SETTINGS};
use surefoot::{Algorithm, Environment};

use crate::output::Output;

#[derive(Args)]
pub struct List {
    /// What to list; by default the algorithms and the environments
    topic: Option<Topic>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Topic {
    Algorithms,
    Environments,
    Settings,
}

impl List {
    pub fn run(self) -> Output {
        let (mut text, mut json) = (String::new(), Map::new());
        for topic in self.topic.map_or(vec![Topic::Algorithms, Topic::Environments], |topic| vec![topic]) {
            let (key, title, entries): (_, _, Vec<_>) = match topic {
                Topic::Algorithms => (
                    "algorithms",
                    "Algorithms",
                    Algorithm::ALL.iter().map(|&(name, a)| (name, a.summary())).collect(),
                ),
                Topic::Environments => (
                    "environments",
                    "Built-in environments (the Python package also runs any Gymnasium id)",
                    Environment::builtins().collect(),
                ),
                Topic::Settings => {
                    ("settings", "", SETTINGS.iter().map(|setting| (setting.name, setting.help)).collect())
                }
            };
            let lines = entries.iter().map(|(name, summary)| format!("  {name:26}{summary}\n"));
            text += &match topic {
                Topic::Settings => crate::settings::reference(),
                _ => format!("{title}:\n{}\n", lines.collect::<String>()),
            };
            json.insert(
                key.into(),
                entries.iter().map(|(name, summary)| json!({"name": name, "summary": summary})).collect(),
            );
        }
        Output::new(text, Value::Object(json))
    }
}
