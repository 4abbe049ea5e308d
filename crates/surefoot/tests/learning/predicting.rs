//! A batch large enough for several threads gives what its rows give one by one.

use serde_json::json;
use surefoot::env::random::{self, RngExt};
use surefoot::{Algorithm, Environment, Predictor};

use crate::{Wide, assert_refused, trained, try_agent};

const ROWS: usize = 1001;

fn case() -> (Predictor, Vec<u8>, Vec<bool>) {
    let agent = try_agent(Algorithm::Ppo, &Environment::new(|| Wide), json!({"n_steps": 32})).unwrap();
    let mut rng = random::stream(1);
    let observations = (0..ROWS * Wide::FEATURES).map(|_| rng.random_range(0..10)).collect();
    let masks = (0..ROWS * Wide::ACTIONS).map(|_| rng.random_bool(0.1)).collect();
    (Predictor::new(trained(agent, 1).policy().clone()), observations, masks)
}

#[test]
fn a_batch_equals_its_rows_in_every_number_type() {
    let (mut predictor, bytes, masks) = case();
    let floats: Vec<f32> = bytes.iter().map(|&byte| byte.into()).collect();
    let doubles: Vec<f64> = bytes.iter().map(|&byte| byte.into()).collect();
    let (mut actions, mut log_probs) = (Vec::new(), Vec::new());
    for (row, mask) in floats.chunks(Wide::FEATURES).zip(masks.chunks(Wide::ACTIONS)) {
        let action = predictor.predict(row, Some(mask), true).unwrap()[0];
        log_probs.extend(predictor.log_prob(row, &[action], Some(mask)).unwrap());
        actions.push(action);
    }
    assert_eq!(predictor.predict(&bytes, Some(&masks), true).unwrap(), actions);
    assert_eq!(predictor.predict(&floats, Some(&masks), true).unwrap(), actions);
    assert_eq!(predictor.predict(&doubles, Some(&masks), true).unwrap(), actions);
    assert_eq!(predictor.log_prob(&floats, &actions, Some(&masks)).unwrap(), log_probs);
}

#[test]
fn samples_repeat_neither_within_a_batch_nor_between_calls() {
    let (mut predictor, ..) = case();
    let same = vec![1.0_f32; ROWS * Wide::FEATURES];
    let [first, second] = [(); 2].map(|()| predictor.predict(&same, None, false).unwrap().to_vec());
    let runs: std::collections::HashSet<Vec<u32>> = [first, second]
        .concat()
        .windows(8)
        .map(|run| run.iter().map(|&action| action as u32).collect())
        .collect();
    assert_eq!(runs.len(), 2 * ROWS - 7);
}

#[test]
fn the_first_bad_row_is_named_and_forgotten() {
    let (mut predictor, ..) = case();
    let mut observations = vec![1.0_f32; ROWS * Wide::FEATURES];
    for row in [900, 130] {
        observations[row * Wide::FEATURES + 5] = f32::NAN;
        assert_refused(
            predictor.predict(&observations, None, true),
            &format!("observation {row}, feature 5"),
        );
    }
    assert_eq!(predictor.predict(&observations[..Wide::FEATURES], None, true).unwrap().len(), 1);
}
