//! Each optimiser against its textbook form.

use surefoot_nn::{Layer, Model, Network, Optimizer, OptimizerKind, RowWidth, SimdLevel, clip_factor};

#[test]
fn steps_follow_the_textbook_rules() {
    let layers = [Layer::Dense { name: "only".into(), outputs: 1 }];
    for kind in [OptimizerKind::Sgd, OptimizerKind::Adam, OptimizerKind::RmsProp] {
        let (mut model, mut optimizer) =
            (Network::zeros(RowWidth::of_floats(1), &layers, 0, SimdLevel::active()), Optimizer::new(kind));
        let (mut expected, mut mean, mut square) = (0.0_f64, 0.0_f64, 0.0_f64);
        for (t, raw) in (1..).zip([0.3_f32, -2.0, 1e-4, 0.7, 0.7]) {
            let gradient = model.import(&[raw, 0.0]);
            optimizer.step(&mut surefoot_nn::Team::default(), &mut model, &gradient, 0.5, 0.1);
            let g = 0.5 * f64::from(raw);
            let step = match kind {
                OptimizerKind::Sgd => g,
                OptimizerKind::Adam => {
                    mean = 0.9 * mean + 0.1 * g;
                    square = 0.999 * square + 0.001 * g * g;
                    mean / (1.0 - 0.9_f64.powi(t)) / ((square / (1.0 - 0.999_f64.powi(t))).sqrt() + 1e-5)
                }
                OptimizerKind::RmsProp => {
                    square = 0.99 * square + 0.01 * g * g;
                    g / (square.sqrt() + 1e-5)
                }
            };
            expected -= 0.1 * step;
            let actual = model.export(model.parameters());
            assert!(
                (f64::from(actual[0]) - expected).abs() < 1e-5,
                "{kind:?} step {t}: {actual:?}, {expected}"
            );
            assert_eq!(actual[1], 0.0);
        }
    }
}

#[test]
fn clipping_only_shrinks_and_refuses_what_is_not_finite() {
    assert_eq!(clip_factor(4.0, Some(1.0)), Some(0.25));
    assert_eq!(clip_factor(0.0, Some(1.0)), Some(1.0));
    assert_eq!(clip_factor(1e9, None), Some(1.0));
    assert_eq!(clip_factor(f64::NAN, None), None);
    assert_eq!(clip_factor(f64::INFINITY, Some(1.0)), None);
}
