//! MDPs written as TOML, with named states and actions.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use surefoot_base::{Error, Result, refuse, suggestion};
use toml::{Spanned, Table, Value};

use crate::validate::{self, Axis};
use crate::{FiniteMdp, Transition};

const MAX_BYTES: usize = 8 << 20;
/// A terminal state's transitions are not written out, so a short file could otherwise ask for very many.
const MAX_PAIRS: usize = 1_000_000;
const KEYS: [&str; 7] = ["gamma", "horizon", "states", "actions", "start", "terminal", "transitions"];
const ROW_KEYS: [&str; 6] = ["state", "action", "next", "probability", "reward", "terminal"];

#[derive(Deserialize)]
struct Document {
    gamma: f64,
    horizon: Option<f64>,
    states: Vec<String>,
    actions: Vec<String>,
    start: Start,
    #[serde(default)]
    terminal: Vec<String>,
    transitions: Vec<Spanned<Row>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`start` must be a state's name, or a table of names and probabilities")]
enum Start {
    State(String),
    Distribution(std::collections::BTreeMap<String, f64>),
}

#[derive(Deserialize)]
struct Row {
    state: String,
    action: String,
    next: Option<String>,
    probability: Option<f64>,
    #[serde(default)]
    reward: f64,
    #[serde(default)]
    terminal: bool,
}

impl FiniteMdp {
    /// Reads a TOML file of at most 8 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_toml(surefoot_base::files::read(path, MAX_BYTES as u64)?).map_err(Error::format(path))
    }

    /// Reads the content of a TOML file.
    pub fn from_toml(text: impl AsRef<[u8]>) -> Result<Self> {
        let text = text.as_ref();
        if text.len() > MAX_BYTES {
            refuse!("an MDP file can be at most {} MiB; pass a larger MDP as arrays", MAX_BYTES >> 20);
        }
        let invalid = |error: toml::de::Error| Error::Invalid(error.to_string().trim_end().into());
        // Keys are checked first, or a misspelt one would be reported as a missing one.
        check_keys(&toml::from_slice(text).map_err(invalid)?)?;
        toml::from_slice::<Document>(text).map_err(invalid)?.build(text)
    }
}

fn check_keys(document: &Table) -> Result<()> {
    let check = |table: &Table, known: &[&str], place: &str| {
        let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
        let hint = suggestion(key, known.iter().copied());
        refuse!("`{key}` is not a key of {place} ({}){hint}", known.join(", "))
    };
    check(document, &KEYS, "an MDP")?;
    let rows = document.get("transitions").and_then(Value::as_array).into_iter().flatten();
    let mut rows = rows.filter_map(Value::as_table).zip(1..);
    rows.try_for_each(|(row, number)| check(row, &ROW_KEYS, &format!("transition {number}")))
}

/// The names listed under one key.
struct Names<'a> {
    key: &'static str,
    listed: &'a [String],
    indices: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    fn new(key: &'static str, listed: &'a [String]) -> Result<Self> {
        let mut indices = HashMap::new();
        for (index, name) in listed.iter().enumerate() {
            if indices.insert(name.as_str(), index).is_some() {
                refuse!("`{name}` is listed twice in `{key}`");
            }
        }
        Ok(Self { key, listed, indices })
    }

    fn find(&self, name: &str, place: impl Fn() -> String) -> Result<usize> {
        self.indices.get(name).copied().ok_or_else(|| {
            let hint = suggestion(name, self.listed.iter().map(String::as_str));
            Error::Invalid(format!("{}: `{name}` is not in `{}`{hint}", place(), self.key))
        })
    }
}

impl Document {
    fn build(self, text: &[u8]) -> Result<FiniteMdp> {
        let (states, actions) = (Names::new("states", &self.states)?, Names::new("actions", &self.actions)?);
        if self.states.len().saturating_mul(self.actions.len()) > MAX_PAIRS {
            refuse!("an MDP file can have at most {MAX_PAIRS} state-action pairs");
        }
        let mut start = vec![0.0; self.states.len()];
        let listed = match self.start {
            Start::State(name) => [(name, 1.0)].into(),
            Start::Distribution(listed) => listed,
        };
        for (name, probability) in listed {
            start[states.find(&name, || "start".into())?] = probability;
        }

        let mut is_terminal = vec![false; self.states.len()];
        for name in &self.terminal {
            is_terminal[states.find(name, || "terminal".into())?] = true;
        }
        let mut transitions = Vec::new();
        for state in (0..is_terminal.len()).filter(|&state| is_terminal[state]) {
            let rest =
                Transition { state, action: 0, next: state, probability: 1.0, reward: 0.0, terminal: true };
            transitions.extend((0..self.actions.len()).map(|action| Transition { action, ..rest }));
        }
        for row in &self.transitions {
            let line = || format!("line {}", text[..row.span().start].split(|&byte| byte == b'\n').count());
            let row = row.get_ref();
            let (state, action) = (states.find(&row.state, line)?, actions.find(&row.action, line)?);
            let next = match &row.next {
                _ if is_terminal[state] => {
                    refuse!("{}: `{}` is terminal, so nothing follows it", line(), row.state)
                }
                Some(name) => states.find(name, line)?,
                None if row.terminal => state,
                None => refuse!("{}: a transition needs `next`, or `terminal = true`", line()),
            };
            let (probability, terminal) = (row.probability.unwrap_or(1.0), row.terminal || is_terminal[next]);
            transitions.push(Transition { state, action, next, probability, reward: row.reward, terminal });
        }

        let horizon = self.horizon.map(|steps| validate::whole("horizon", steps)).transpose()?;
        let (states, actions) = (Axis::named("state", &self.states)?, Axis::named("action", &self.actions)?);
        FiniteMdp::build(states, actions, transitions, &start, self.gamma, horizon)
    }
}
