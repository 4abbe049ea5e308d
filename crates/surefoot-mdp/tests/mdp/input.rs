//! Building MDPs from arrays, lists, files and names, and what is said about bad input.

use serde_json::json;
use surefoot_base::Result;
use surefoot_mdp::{FiniteMdp, ImproveOptions, Method, Transition};

const MACHINE: &str = include_str!("../../../../examples/mdps/machine.toml");
const STAY_OR_SWAP: [f64; 8] = [1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0];

#[track_caller]
fn assert_refused<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(expected), "`{message}` lacks `{expected}`");
}

fn dense(transitions: &[f64], rewards: &[f64], start: &[f64], gamma: f64) -> Result<FiniteMdp> {
    FiniteMdp::from_dense(2, 2, transitions, rewards, start, gamma, None)
}

fn optimum(mdp: Result<FiniteMdp>) -> f64 {
    mdp.unwrap().solve(&()).unwrap().value
}

#[test]
fn dense_arrays_are_renormalised_and_gamma_can_change() {
    let rounded = STAY_OR_SWAP.map(|probability| probability * (1.0 + 2e-7));
    let mdp = dense(&rounded, &[0.0, 0.0, 1.0, 0.0], &[1.0, 0.0], 0.5).unwrap();
    // One swap, then 1 at every step.
    assert!((optimum(mdp.with_gamma(0.99)) - 0.99 / 0.01).abs() < 1e-10);
    assert_eq!(optimum(mdp.with_horizon(Some(5)).unwrap().with_gamma(1.0)), 4.0);
    assert_refused(mdp.with_gamma(1.0), "needs a horizon");
    assert_refused(mdp.with_horizon(Some(usize::MAX)), "the horizon must be");
}

#[test]
fn duplicates_add_up_and_terminal_transitions_end_the_return() {
    let stay = Transition { state: 0, action: 0, next: 0, probability: 0.25, reward: 1.0, terminal: false };
    let listed =
        [stay, Transition { probability: 0.5, terminal: true, ..stay }, Transition { reward: 5.0, ..stay }];
    let mdp = FiniteMdp::from_transitions(1, 1, listed, &[1.0], 0.8, None);
    assert!((optimum(mdp) - 2.0 / (1.0 - 0.8 * 0.5)).abs() < 1e-14);

    let build =
        |size, listed: Transition| FiniteMdp::from_transitions(size, size, [listed], &[1.0], 0.8, None);
    assert_refused(build(1, Transition { next: 4, ..stay }), "state 0, action 0: there is no state 4");
    assert_refused(build(1, Transition { action: 1, ..stay }), "there is no action 1");
    assert_refused(build(0, stay), "states, not 0");
    assert_refused(build(1 << 20, stay), "is more than");
}

#[test]
fn bad_arrays_are_refused_by_state_and_action() {
    let (rewards, start) = ([0.0; 4], [0.5, 0.5]);
    for (entry, expected) in [
        (0.1, "state 1, action 0: the probabilities sum to 1.1, not 1"),
        (-0.1, "state 1, action 0, next state 0: the probability is -0.1"),
        (f64::NAN, "state 1, action 0, next state 0: the probability is NaN"),
    ] {
        let mut transitions = STAY_OR_SWAP;
        transitions[4] = entry;
        assert_refused(dense(&transitions, &rewards, &start, 0.9), expected);
    }
    assert_refused(dense(&[0.0; 8], &rewards, &start, 0.9), "state 0, action 0: there is no transition");
    assert_refused(
        dense(&[0.5; 6], &rewards, &start, 0.9),
        "8 entries (2 states × 2 actions × 2 states), not 6",
    );
    assert_refused(
        dense(&STAY_OR_SWAP, &[0.0, f64::INFINITY, 0.0, 0.0], &start, 0.9),
        "state 0, action 1: the reward",
    );
    assert_refused(dense(&STAY_OR_SWAP, &rewards, &[0.0; 2], 0.9), "start: the probabilities sum to 0");
    assert_refused(dense(&STAY_OR_SWAP, &rewards, &start, f64::NAN), "gamma must be");
}

#[test]
fn bad_policies_and_settings_are_refused_by_name() {
    let mdp = FiniteMdp::from_toml(MACHINE).unwrap();
    assert_refused(mdp.evaluate(&[1.0; 5]), "6 entries");
    assert_refused(
        mdp.evaluate(&[1.0, 0.0, 0.5, 0.4, 1.0, 0.0]),
        "state `worn`: the probabilities sum to 0.9",
    );
    assert_refused(mdp.evaluate(&[1.0, 0.0, 1.5, -0.5, 1.0, 0.0]), "state `worn`, action `repair`");
    assert_refused(mdp.policy_gradient(&[f64::NAN; 6]), "state `new`, action `run`: the logit is NaN");
    assert_refused("trop".parse::<Method>(), "did you mean `trpo`?");
    assert_refused(mdp.improve(Method::Cpi, usize::MAX, &Default::default(), &()), "`iterations`");
    let options = ImproveOptions { target_kl: -1.0, ..Default::default() };
    assert_refused(mdp.improve(Method::Trpo, 1, &options, &()), "`target_kl`");
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    // Running when new and repairing when worn: v = 10 + 0.9·(0.7·v + 0.3·(−2 + 0.9·v)).
    let expected = (10.0 - 0.54) / (1.0 - 0.63 - 0.243);
    let windows = format!("\u{feff}{}", MACHINE.replace('\n', "\r\n"));
    let long = MACHINE.replace("gamma", "horizon = 1e3\ngamma").replace("= 10 ", "= 10.0 ");
    for text in [MACHINE, &windows, &long] {
        assert!((optimum(FiniteMdp::from_toml(text)) - expected).abs() < 1e-11);
    }
}

#[test]
fn mistakes_in_a_file_are_named() {
    for (right, wrong, expected) in [
        ("gamma", "gama", "did you mean `gamma`?"),
        ("reward = 6", "rewards = 6", "transition 4"),
        ("action = \"run\"", "acton = \"run\"", "did you mean `action`?"),
        ("next = \"worn\"", "next = \"wrn\"", "line 9: `wrn` is not in `states`; did you mean `worn`?"),
        ("next = \"worn\",", "", "line 9: a transition needs `next`"),
        ("0.6", "0.5", "state `worn`, action `run`: the probabilities sum to 0.9"),
        ("\"broken\"]", "\"broken\", \"new\"]", "`new` is listed twice"),
        ("start = \"new\"", "start = 0", "`start` must be a state's name"),
        ("start", "terminal = [\"broken\"]\nstart", "`broken` is terminal"),
        ("start", "horizon = 2.5\nstart", "`horizon` must be a whole number"),
    ] {
        assert_refused(FiniteMdp::from_toml(MACHINE.replacen(right, wrong, 1)), expected);
    }
    assert_refused(FiniteMdp::from_toml(vec![b' '; 9 << 20]), "at most 8 MiB");
    assert_refused(FiniteMdp::load("absent.toml"), "absent.toml");
}

#[test]
fn mistakes_in_a_built_in_name_or_option_are_named() {
    for (name, options, expected) in [
        ("mdp/Grid", json!({}), "did you mean `mdp/GridWorld`?"),
        ("mdp/Chain", json!({"slipp": 0.2}), "did you mean `slip`?"),
        ("mdp/Chain", json!({"slip": 2}), "`slip` must be from 0 to 1"),
        ("mdp/Chain", json!({"size": "big"}), "`size` must be a number"),
        ("mdp/GridWorld", json!({"size": 1_000_000}), "lower `size`"),
        ("mdp/Random", json!({"size": 1e7, "actions": 1e7, "branching": 1e7}), "lower `size`"),
        ("mdp/Corridor", json!({"horizon": null}), "needs a horizon"),
    ] {
        assert_refused(FiniteMdp::builtin(name, options.as_object().unwrap()), expected);
    }
}
