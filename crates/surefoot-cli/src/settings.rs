//! A flag for every setting, and the settings' reference page.

use std::fmt::Write;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;
use surefoot::settings::{Choice, Overrides, SETTINGS, Setting};
use surefoot::{Algorithm, Settings};

/// The settings that were given as flags.
pub struct SettingFlags(pub Overrides);

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        let algorithms = all_defaults();
        command.args(SETTINGS.iter().map(|setting| {
            let scope =
                if setting.scope.is_empty() { String::new() } else { format!(" (for {})", setting.scope) };
            let choices = setting
                .accepts()
                .strip_prefix("one of ")
                .map(|names| format!(": {names}"))
                .unwrap_or_default();
            let flag = Arg::new(setting.name)
                .long(setting.name.replace('_', "-"))
                .aliases(setting.name.contains('_').then_some(setting.name))
                .help(format!(
                    "{}{choices}{scope} [default: {}]",
                    setting.help,
                    defaults(setting, &algorithms)
                ))
                .help_heading(setting.group)
                .allow_negative_numbers(true);
            // Repeated keys add up, as those of --env-kwargs do. For any other flag the last one wins.
            let flag = match setting.name {
                "info_keys" => flag.action(clap::ArgAction::Append),
                name => flag.overrides_with(name),
            };
            match setting.value(&algorithms[0]) {
                Value::Bool(_) => flag.value_name("BOOL").num_args(0..=1).default_missing_value("true"),
                Value::Array(_) => flag.value_name("ITEM").num_args(1..),
                _ => flag.value_name("VALUE"),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SETTINGS.iter().filter_map(|setting| {
            let words: Vec<&str> = matches.get_many::<String>(setting.name)?.map(String::as_str).collect();
            Some((setting.name.into(), (setting.parse)(&words.join(","))))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| self.0.extend(flags.0))
    }
}

fn all_defaults() -> Vec<Settings> {
    Algorithm::ALL.iter().map(|&(_, algorithm)| Settings::new(algorithm)).collect()
}

/// Such as `10`, or `0.001; reinforce 0.003`: the most common default, then the exceptions.
fn defaults(setting: &Setting, algorithms: &[Settings]) -> String {
    if setting.name == "threads" {
        return "the cores".into();
    }
    let used_by_any = algorithms.iter().any(|settings| setting.applies(settings));
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for settings in algorithms.iter().filter(|settings| !used_by_any || setting.applies(settings)) {
        let value = match setting.value(settings) {
            Value::Null => "none".into(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        match groups.iter_mut().find(|(known, _)| *known == value) {
            Some((_, names)) => names.push(settings.algorithm.name()),
            None => groups.push((value, vec![settings.algorithm.name()])),
        }
    }
    groups.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    let exceptions = groups[1..].iter().map(|(value, names)| format!("; {} {value}", names.join(", ")));
    groups[0].0.clone() + &exceptions.collect::<String>()
}

/// A Markdown table for each group of settings.
pub fn reference() -> String {
    let (algorithms, mut page) = (all_defaults(), String::new());
    for group in SETTINGS.chunk_by(|a, b| a.group == b.group) {
        let _ = write!(
            page,
            "## {}\n\n| Setting | Meaning | Values | Default | In mid-run |\n|---|---|---|---|---|\n",
            group[0].group
        );
        for setting in group {
            let scope = if setting.scope.is_empty() {
                String::new()
            } else {
                format!(" Only for {}.", setting.scope)
            };
            let Setting { name, help, .. } = setting;
            let _ = writeln!(
                page,
                "| `{name}` | {help}.{scope} | {} | {} | {} |",
                setting.accepts(),
                defaults(setting, &algorithms),
                if setting.can_change { "can change" } else { "fixed" }
            );
        }
        page.push('\n');
    }
    page
}
