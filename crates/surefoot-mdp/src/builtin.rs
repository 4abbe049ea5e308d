//! The built-in MDPs, by name.

use serde_json::Value;
use surefoot_base::{Error, Result, refuse, suggestion};
use surefoot_env::Space;
use surefoot_env::builtin::Options;
use surefoot_env::random::{RngExt, derive, stream};

use crate::table::normalise;
use crate::validate::{self, MAX_TRANSITIONS};
use crate::{FiniteMdp, Transition};

/// A built-in MDP.
pub struct Builtin {
    /// The name to ask for.
    pub name: &'static str,
    /// One line about the task.
    pub summary: &'static str,
    own_options: &'static [(&'static str, f64)],
    gamma: f64,
    horizon: Option<u64>,
    reward_offset: f64,
    make: fn(&Settings) -> Result<FiniteMdp>,
}

/// Every built-in MDP.
pub const ALL: &[Builtin] = &[
    Builtin {
        name: "mdp/Chain",
        summary: "Pass up a small prize nearby for a large one at the far end",
        own_options: &[("size", 6.0), ("slip", 0.1)],
        gamma: 0.95,
        horizon: None,
        reward_offset: 0.0,
        make: chain,
    },
    Builtin {
        name: "mdp/GridWorld",
        summary: "Cross a slippery square grid from one corner to the other",
        own_options: &[("size", 5.0), ("slip", 0.1)],
        gamma: 0.95,
        horizon: None,
        reward_offset: 0.0,
        make: grid_world,
    },
    Builtin {
        name: "mdp/Random",
        summary: "Random sparse transitions and rewards, fixed by a seed",
        own_options: &[
            ("size", 10.0),
            ("actions", 3.0),
            ("branching", 3.0),
            ("termination", 0.02),
            ("seed", 0.0),
        ],
        gamma: 0.9,
        horizon: None,
        reward_offset: 0.0,
        make: random,
    },
    Builtin {
        name: "mdp/OffsetChain",
        summary: "A short chain with a constant added to every reward, where baselines matter",
        own_options: &[("size", 3.0), ("slip", 0.1)],
        gamma: 0.8,
        horizon: Some(10),
        reward_offset: 2.0,
        make: offset_chain,
    },
    Builtin {
        name: "mdp/Corridor",
        summary: "Sutton and Barto's short corridor, whose second state switches the actions",
        own_options: &[],
        gamma: 1.0,
        horizon: Some(200),
        reward_offset: 0.0,
        make: corridor,
    },
];

/// The built-in MDP called `name`.
pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name)
}

impl Builtin {
    /// Every option, with its default. A `horizon` of null is none.
    pub fn defaults(&self) -> Options {
        let shared = [("gamma", self.gamma), ("reward_offset", self.reward_offset)];
        let numbers = self.own_options.iter().chain(&shared).map(|&(key, value)| (key.into(), value.into()));
        numbers.chain([("horizon".into(), self.horizon.into())]).collect()
    }

    /// Builds the MDP, or says which option is wrong.
    pub fn open(&self, options: &Options) -> Result<FiniteMdp> {
        let mut settings = self.defaults();
        if let Some(key) = options.keys().find(|key| !settings.contains_key(*key)) {
            let known: Vec<_> = settings.keys().map(String::as_str).collect();
            let hint = suggestion(key, known.iter().copied());
            let message = format!("`{key}` is not an option of {} ({}){hint}", self.name, known.join(", "));
            return Err(Error::WrongType(message));
        }
        settings.extend(options.clone());
        (self.make)(&Settings(settings))
    }
}

impl FiniteMdp {
    /// The built-in MDP called `name`; see [`ALL`].
    pub fn builtin(name: &str, options: &Options) -> Result<Self> {
        let Some(builtin) = find(name) else {
            refuse!("`{name}` is not a built-in MDP{}", suggestion(name, ALL.iter().map(|known| known.name)));
        };
        builtin.open(options)
    }
}

/// What an action can lead to: the next state, its probability, the reward, and whether the episode ends.
type Branch = (usize, f64, f64, bool);

struct Settings(Options);

impl Settings {
    fn number(&self, key: &str) -> Result<f64> {
        let value = &self.0[key];
        value.as_f64().ok_or_else(|| Error::WrongType(format!("`{key}` must be a number, not {value}")))
    }

    fn count(&self, key: &str, least: usize) -> Result<usize> {
        let count = validate::whole(key, self.number(key)?)?;
        if !(least..=Space::MAX_SIZE).contains(&count) {
            refuse!("`{key}` must be from {least} to {}, not {count}", Space::MAX_SIZE);
        }
        Ok(count)
    }

    fn chance(&self, key: &str) -> Result<f64> {
        let chance = self.number(key)?;
        if !(0.0..=1.0).contains(&chance) {
            refuse!("`{key}` must be from 0 to 1, not {chance:?}");
        }
        Ok(chance)
    }

    /// Builds an MDP that starts in one state and has up to `n_branches` for each state and action.
    fn build<B: IntoIterator<Item = Branch>>(
        &self,
        [n_states, n_actions, n_branches]: [usize; 3],
        first_state: usize,
        branches: impl Fn(usize, usize) -> B,
    ) -> Result<FiniteMdp> {
        if n_states > Space::MAX_SIZE || (n_states * n_actions).saturating_mul(n_branches) > MAX_TRANSITIONS {
            let most = Space::MAX_SIZE;
            refuse!("lower `size`: an MDP can have at most {most} states and {MAX_TRANSITIONS} transitions");
        }
        let offset = self.number("reward_offset")?;
        let horizon = (self.0["horizon"] != Value::Null).then(|| self.count("horizon", 1)).transpose()?;
        let start: Vec<_> = (0..n_states).map(|state| f64::from(state == first_state)).collect();
        let transitions =
            (0..n_states * n_actions).flat_map(|pair| {
                let (state, action) = (pair / n_actions, pair % n_actions);
                branches(state, action).into_iter().map(move |(next, probability, reward, terminal)| {
                    Transition { state, action, next, probability, reward: reward + offset, terminal }
                })
            });
        FiniteMdp::from_transitions(n_states, n_actions, transitions, &start, self.number("gamma")?, horizon)
    }
}

/// One place back or forward along a line, with walls at its ends.
fn shift(place: usize, forward: bool, size: usize) -> usize {
    if forward { (place + 1).min(size - 1) } else { place.saturating_sub(1) }
}

/// Action 0 goes left and 1 right, unless it slips. Pushing past an end pays its prize.
fn line(settings: &Settings, prizes: [f64; 2], prizes_end_episode: bool) -> Result<FiniteMdp> {
    let (size, slip) = (settings.count("size", 2)?, settings.chance("slip")?);
    settings.build([size, 2, 2], 1, |state, action| {
        [(action, 1.0 - slip), (1 - action, slip)].map(|(way, probability)| {
            let next = shift(state, way == 1, size);
            let at_end = next == state;
            (next, probability, if at_end { prizes[way] } else { 0.0 }, at_end && prizes_end_episode)
        })
    })
}

fn chain(settings: &Settings) -> Result<FiniteMdp> {
    line(settings, [0.1, 1.0], true)
}

fn offset_chain(settings: &Settings) -> Result<FiniteMdp> {
    line(settings, [0.0, 1.0], false)
}

/// The actions are up, right, down and left, and a slip goes to either side.
fn grid_world(settings: &Settings) -> Result<FiniteMdp> {
    let (size, slip) = (settings.count("size", 2)?, settings.chance("slip")?);
    let goal = size * size - 1;
    settings.build([size * size, 4, 3], 0, |state, action| {
        let (row, column) = (state / size, state % size);
        [(0, 1.0 - slip), (1, slip / 2.0), (3, slip / 2.0)].map(|(turn, probability)| {
            let next = match (action + turn) % 4 {
                _ if state == goal => return (goal, probability, 0.0, true),
                way @ (0 | 2) => shift(row, way == 2, size) * size + column,
                way => row * size + shift(column, way == 1, size),
            };
            (next, probability, if next == goal { 1.0 } else { -0.01 }, next == goal)
        })
    })
}

fn random(settings: &Settings) -> Result<FiniteMdp> {
    let (size, actions) = (settings.count("size", 1)?, settings.count("actions", 1)?);
    let (branching, termination) = (settings.count("branching", 1)?, settings.chance("termination")?);
    let seed = match settings.0["seed"].as_u64() {
        Some(seed) => seed,
        None => validate::whole("seed", settings.number("seed")?)? as u64,
    };
    settings.build([size, actions, branching + 1], 0, |state, action| {
        let mut rng = stream(derive(seed, (state * actions + action) as u64));
        let reward: f64 = rng.random();
        let mut weights: Vec<_> = (0..branching).map(|_| 1.0 - rng.random::<f64>()).collect();
        normalise(&mut weights);
        let onward = move |weight| (rng.random_range(0..size), (1.0 - termination) * weight, reward, false);
        weights.into_iter().map(onward).chain([(state, termination, reward, true)])
    })
}

/// Example 13.1 of "Reinforcement Learning: An Introduction". Action 0 is left and 1 is right.
fn corridor(settings: &Settings) -> Result<FiniteMdp> {
    settings.build([3, 2, 1], 0, |state, action| {
        let next = shift(state, (action == 1) != (state == 1), 4);
        [(next.min(2), 1.0, -1.0, next == 3)]
    })
}
