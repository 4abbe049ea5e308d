//! Values that differ in an observation differ in a network's inputs.

use surefoot_env::{Rng, Space};

use super::*;

const ROWS: usize = 2048;

/// A feature after ten batches of `early` values, and then five of `late` ones in a run that has settled.
fn encoder_for(early: impl Fn(&mut Rng) -> f32, late: impl Fn(&mut Rng) -> f32) -> Encoder {
    let (mut encoder, mut rng) = (Encoder::dense(&Space::symmetric(&[f32::INFINITY])), random::stream(1));
    let mut statistics = Statistics::new(&encoder);
    for batch in 0..15 {
        let values: Vec<f32> =
            (0..ROWS).map(|_| if batch < 10 { early(&mut rng) } else { late(&mut rng) }).collect();
        statistics.observe(&mut Team::default(), &encoder, RowsRef::of_floats(&values, 1), batch >= 10);
        encoder.normalizer = Some(statistics.fit(&encoder));
    }
    encoder
}

fn inputs<const N: usize>(encoder: &Encoder, values: [f32; N]) -> [f32; N] {
    values.map(|value| encoder.normalizer.as_ref().unwrap().apply(0, value))
}

fn assert_apart<const N: usize>(encoder: &Encoder, values: [f32; N], least: f32) {
    let inputs = inputs(encoder, values);
    assert!(inputs.array_windows().all(|[a, b]| b - a > least), "{values:?} became {inputs:?}");
}

fn uniform(rng: &mut Rng) -> f32 {
    rng.random_range(-1.0..1.0)
}

#[test]
fn ordinary_values_are_standardised_and_stay_so_once_the_run_has_settled() {
    let encoder = encoder_for(|rng| 7.0 + uniform(rng), |rng| 7.5 + 2.0 * uniform(rng));
    let [centre, edge] = inputs(&encoder, [7.0, 8.0]);
    assert!(centre.abs() < 0.03 && (edge - 3_f32.sqrt()).abs() < 0.03, "{centre}, {edge}");
    assert!(encoder.normalizer.unwrap().tails.is_none());
}

#[test]
fn sentinels_of_any_frequency_leave_the_readings_apart() {
    for share in [1e-3, 0.01, 0.5, 0.9, 0.995] {
        for sentinel in [-9999.0, -3e38] {
            let readings: [fn(&mut Rng) -> f32; 2] = [uniform, |rng| uniform(rng).signum()];
            for reading in readings {
                let value = |rng: &mut Rng| if rng.random_bool(share) { sentinel } else { reading(rng) };
                assert_apart(&encoder_for(value, value), [sentinel, -1.0, 1.0], 1.5);
            }
        }
    }
}

#[test]
fn a_sentinel_that_comes_late_leaves_the_readings_as_they_were() {
    let late = |rng: &mut Rng| if rng.random_bool(0.02) { 1e9 } else { uniform(rng) };
    let [before, after] =
        [encoder_for(uniform, uniform), encoder_for(uniform, late)].map(|e| inputs(&e, [0.5])[0]);
    assert!((before - after).abs() < 1e-6, "{before} became {after}");
}

#[test]
fn wild_outliers_leave_a_flag_visible() {
    let value = |rng: &mut Rng| {
        if rng.random_bool(0.01) { 1e7 * uniform(rng) } else { f32::from(rng.random_bool(0.2)) }
    };
    assert_apart(&encoder_for(value, value), [0.0, 1.0], 1.5);
}

#[test]
fn rare_values_stay_apart_and_the_usual_one_is_zero() {
    for rare in [[1.0, 2.0], [100.0, 101.0], [1e-6, 3e-6]] {
        let value = |rng: &mut Rng| if rng.random_bool(2e-3) { rare[rng.random_range(0..2)] } else { 0.0 };
        let encoder = encoder_for(value, value);
        assert_apart(&encoder, [0.0, rare[0], rare[1]], 1.5);
        assert!(inputs(&encoder, [0.0])[0].abs() < 0.1);
    }
}

#[test]
fn a_feature_that_starts_to_vary_late_gets_its_own_scale() {
    for (noise, spread) in [(0.0, 40.0), (0.0, 1e-3), (0.01, 40.0)] {
        let encoder = encoder_for(|rng| 50.0 + noise * uniform(rng), |rng| 50.0 + spread * uniform(rng));
        let [edge] = inputs(&encoder, [50.0 + spread]);
        assert!((1.5..2.5).contains(&edge), "{noise}, {spread}: {edge}");
    }
}

#[test]
fn a_loaded_normaliser_goes_on_as_it_was() {
    let value = |rng: &mut Rng| if rng.random_bool(0.95) { -9999.0 } else { uniform(rng) };
    let mut encoder = encoder_for(value, value);
    let before = inputs(&encoder, [-9999.0, 0.0, 1.0]);
    encoder.normalizer = Some(Statistics::new(&encoder).fit(&encoder));
    let after = inputs(&encoder, [-9999.0, 0.0, 1.0]);
    assert!(
        before.iter().zip(after).all(|(before, after)| (before - after).abs() < 1e-3),
        "{before:?}, {after:?}"
    );
}
