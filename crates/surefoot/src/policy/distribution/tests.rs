//! Gradients against finite differences, and entropy, KL and the metric against Monte Carlo.

use surefoot_env::Space;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{Team, vector};

use super::*;
use crate::policy::ActionLayout;

/// A categorical of 3, two Gaussians and a flag: outputs are 5 logits, 2 means and 2 log σ.
fn layout() -> ActionLayout {
    ActionLayout::new(&Space::Tuple(vec![
        Space::discrete(3),
        Space::symmetric(&[1.0, 1.0]),
        Space::MultiBinary { shape: vec![1] },
    ]))
}

fn outputs(seed: u64) -> Vec<f32> {
    let mut rng = random::stream(seed);
    (0..layout().width).map(|_| rng.random_range(-0.6..0.6)).collect()
}

fn with<T>(outputs: &[f32], work: impl FnOnce(Distribution) -> T) -> T {
    let (layout, mut all) = (layout(), Distributions::default());
    all.set(&layout, outputs);
    work(all.row(&layout, 0))
}

fn assert_gradient(value: impl Fn(Distribution) -> f32, add_gradient: impl Fn(Distribution, &mut [f32])) {
    const STEP: f32 = 1e-2;
    let (at, mut gradient) = (outputs(1), vec![0.0; layout().width]);
    with(&at, |distribution| add_gradient(distribution, &mut gradient));
    for (index, slope) in gradient.into_iter().enumerate() {
        let [up, down] = [STEP, -STEP].map(|step| {
            let mut moved = at.clone();
            moved[index] += step;
            with(&moved, &value)
        });
        let expected = (up - down) / (2.0 * STEP);
        assert!((slope - expected).abs() < 1e-3, "output {index}: {slope} is not {expected}");
    }
}

#[test]
fn gradients_match_finite_differences() {
    let action = [2.0, 0.7, -1.3, 1.0];
    assert_gradient(
        |new| new.log_prob(&action),
        |new, gradient| new.add_log_prob_gradient(&action, 1.0, gradient),
    );
    assert_gradient(|new| new.entropy(), |new, gradient| new.add_entropy_gradient(1.0, gradient));
    assert_gradient(|new| new.noise(), |new, gradient| new.add_noise_gradient(1.0, gradient));
    with(&outputs(2), |old| {
        assert_gradient(|new| new.kl_from(old), |new, gradient| new.add_kl_gradient(old, 1.0, gradient))
    });
}

fn assert_mean(distribution: Distribution, expected: f32, term: impl Fn(&[f32]) -> f32) {
    const SAMPLES: usize = 100_000;
    let (mut rng, mut action) = (random::stream(3), [0.0; 4]);
    let draw = |_| {
        distribution.sample(&mut rng, &mut action);
        f64::from(term(&action))
    };
    let values: Vec<f64> = (0..SAMPLES).map(draw).collect();
    let mean = values.iter().sum::<f64>() / SAMPLES as f64;
    let error = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt() / SAMPLES as f64;
    assert!((mean - f64::from(expected)).abs() <= 4.0 * error, "{mean} ± {error} is not {expected}");
}

#[test]
fn entropy_kl_and_the_metric_match_monte_carlo() {
    with(&outputs(1), |old| {
        assert_mean(old, old.entropy(), |action| -old.log_prob(action));
        with(&outputs(2), |new| {
            assert_mean(old, new.kl_from(old), |action| old.log_prob(action) - new.log_prob(action))
        });
        let (tangent, mut product) = (outputs(4), vec![0.0; layout().width]);
        old.metric(&tangent, 1.0, &mut product);
        let score = |action: &[f32]| {
            let mut score = vec![0.0; tangent.len()];
            old.add_log_prob_gradient(action, 1.0, &mut score);
            score
        };
        for (index, &expected) in product.iter().enumerate() {
            assert_mean(old, 0.0, |action| score(action)[index]);
            assert_mean(old, expected, |action| {
                score(action)[index] * vector::dot(&score(action), &tangent) as f32
            });
        }
    });
}

#[test]
fn a_masked_distribution_is_the_distribution_over_what_is_left() {
    let (full, small) = (ActionLayout::new(&Space::discrete(4)), ActionLayout::new(&Space::discrete(2)));
    let describe = |layout: &ActionLayout, old: &[f32], new: &[f32], tangent: &[f32], action: f32| {
        let (mut before, mut after) = (Distributions::default(), Distributions::default());
        before.set(layout, old);
        after.set_masked_like(layout, new, &before, &[0]);
        let (old, new) = (before.row(layout, 0), after.row(layout, 0));
        let (mut gradient, mut product) = (vec![0.0; layout.width], vec![0.0; layout.width]);
        new.add_log_prob_gradient(&[action], 1.0, &mut gradient);
        new.add_entropy_gradient(0.5, &mut gradient);
        new.add_kl_gradient(old, 2.0, &mut gradient);
        old.metric(tangent, 1.0, &mut product);
        ([new.log_prob(&[action]), new.entropy(), new.kl_from(old)], gradient, product)
    };
    let mut old = [9.0, 0.3, -0.4, 5.0];
    full.apply_mask(&[false, true, true, false], &mut old).unwrap();
    let masked = describe(&full, &old, &[50.0, -0.1, 0.8, -7.0], &[3.0, 1.0, -2.0, 4.0], 2.0);
    let (numbers, gradient, product) = describe(&small, &[0.3, -0.4], &[-0.1, 0.8], &[1.0, -2.0], 1.0);
    let widen = |values: Vec<f32>| vec![0.0, values[0], values[1], 0.0];
    assert_eq!(masked, (numbers, widen(gradient), widen(product)));
}

#[test]
fn hundreds_of_masked_actions_match_the_definitions() {
    const ACTIONS: usize = 333;
    let (layout, mut rng) = (ActionLayout::new(&Space::discrete(ACTIONS)), random::stream(5));
    // Whole stretches are forbidden, the first and the last among them.
    let mask: Vec<bool> = (0..ACTIONS).map(|action| action % 3 > 0 && action / 64 % 5 % 3 > 0).collect();
    let mut outputs: Vec<f32> = (0..300 * ACTIONS).map(|_| rng.random_range(-2.0..2.0)).collect();
    layout.apply_mask(&mask, &mut outputs[299 * ACTIONS..]).unwrap();
    let mut all = Distributions::default();
    all.set_many(&mut Team::default(), &layout, &outputs);
    assert!(all.is_masked());
    let softmax = |row: usize| {
        let exps = outputs[row * ACTIONS..][..ACTIONS].iter().map(|&logit| f64::from(logit).exp());
        let total: f64 = exps.clone().sum();
        exps.map(|exp| exp / total).collect::<Vec<_>>()
    };
    let ((masked, p), (other, q)) =
        ((all.row(&layout, 299), softmax(299)), (all.row(&layout, 7), softmax(7)));
    let terms = || p.iter().zip(&q).filter(|(p, _)| **p > 0.0);
    assert!((f64::from(masked.entropy()) + terms().map(|(p, _)| p * p.ln()).sum::<f64>()).abs() < 1e-5);
    assert!(
        (f64::from(other.kl_from(masked)) - terms().map(|(p, q)| p * (p / q).ln()).sum::<f64>()).abs() < 1e-5
    );

    const SAMPLES: f64 = 200_000.0;
    let (mut counts, mut action) = ([0.0; ACTIONS], [0.0]);
    for _ in 0..SAMPLES as usize {
        masked.sample(&mut rng, &mut action);
        counts[action[0] as usize] += 1.0;
    }
    for (count, p) in counts.iter().zip(&p) {
        assert!(
            (count - SAMPLES * p).abs() <= 4.5 * (SAMPLES * p).sqrt(),
            "{count} draws at probability {p}"
        );
    }
    masked.mode(&mut action);
    assert!(p.iter().all(|&other| other <= p[action[0] as usize]));
}
