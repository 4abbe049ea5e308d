//! Improvement, sampling and large solves on the built-in MDPs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};
use surefoot_base::{Error, Watch};
use surefoot_env::random::{RngExt, stream};
use surefoot_env::{Envs, Outcome, Rng, Snapshot, Status};
use surefoot_mdp::{FiniteMdp, ImproveOptions, Improvement, Method, Transition, builtin};

fn open(name: &str, options: Value) -> FiniteMdp {
    FiniteMdp::builtin(name, options.as_object().unwrap()).unwrap()
}

fn run(mdp: &FiniteMdp, method: Method, iterations: usize, options: ImproveOptions) -> Improvement {
    mdp.improve(method, iterations, &options, &()).unwrap()
}

/// The state, action and reward of each step of an episode under the uniform policy.
fn episode(envs: &mut dyn Envs, n_actions: usize, rng: &mut Rng) -> Vec<(usize, usize, f64)> {
    let (mut observation, mut outcome, mut steps) = ([0.0], [Outcome::default()], Vec::new());
    envs.reset(&[0], None, &mut observation).unwrap();
    let limit = envs.spec().max_episode_steps.unwrap_or(u64::MAX);
    while outcome[0].status == Status::Running && (steps.len() as u64) < limit {
        let (state, action) = (observation[0] as usize, rng.random_range(0..n_actions));
        envs.step(&[0], &[action as f32], &mut observation, &mut outcome).unwrap();
        steps.push((state, action, outcome[0].reward));
    }
    steps
}

fn mean_and_variance(samples: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = samples.clone().count() as f64;
    let mean = samples.clone().sum::<f64>() / count;
    (mean, samples.map(|sample| (sample - mean).powi(2)).sum::<f64>() / count)
}

#[test]
fn sampled_returns_match_the_exact_value() {
    let summit = FiniteMdp::load("../../examples/mdps/summit.toml").unwrap();
    for mdp in builtin::ALL.iter().map(|builtin| open(builtin.name, json!({}))).chain([summit]) {
        let (mut envs, mut rng) = (mdp.factory()(1), stream(1));
        let mut sample = || episode(&mut *envs, mdp.n_actions(), &mut rng);
        let returns: Vec<_> = (0..20_000)
            .map(|_| sample().iter().rfold(0.0, |later, step| step.2 + mdp.gamma() * later))
            .collect();
        let (mean, variance) = mean_and_variance(returns.iter().copied());
        let exact = mdp.evaluate(&mdp.uniform_policy()).unwrap().value;
        assert!((mean - exact).abs() < 4.0 * (variance / 20_000.0).sqrt(), "{mean} is not {exact}");
    }
}

#[test]
fn a_snapshot_replays_and_a_false_one_is_refused() {
    let mut envs = open("mdp/Random", json!({"termination": 0})).factory()(1);
    let walk = |envs: &mut dyn Envs| {
        [[0.0]; 20].map(|mut observation| {
            envs.step(&[0], &[1.0], &mut observation, &mut [Outcome::default()]).unwrap();
            observation
        })
    };
    walk(&mut *envs);
    let snapshot = envs.snapshot(0).unwrap();
    let first = walk(&mut *envs);
    envs.restore(0, &snapshot, None).unwrap();
    assert_eq!(walk(&mut *envs), first);
    for numbers in [vec![], vec![10.0], vec![-1.0], vec![0.5], vec![f64::NAN]] {
        assert!(envs.restore(0, &Snapshot { numbers, ..snapshot.clone() }, None).is_err());
    }
}

#[test]
fn on_the_offset_chain_each_estimator_is_less_noisy_than_the_last() {
    let mdp = open("mdp/OffsetChain", json!({}));
    let v = mdp.evaluate(&mdp.uniform_policy()).unwrap().v;
    let (mut envs, mut rng) = (mdp.factory()(1), stream(2));
    let mut estimates = vec![[[0.0; 3]; 3]; 5000];
    for [whole, to_go, with_baseline] in &mut estimates {
        let steps = episode(&mut *envs, 2, &mut rng);
        let discount = |time: usize| mdp.gamma().powi(time as i32);
        let from =
            |first: usize| (first..steps.len()).map(|time| discount(time) * steps[time].2).sum::<f64>();
        for (time, &(state, action, _)) in steps.iter().enumerate() {
            let score = action as f64 - 0.5;
            whole[state] += score * from(0);
            to_go[state] += score * from(time);
            with_baseline[state] += score * (from(time) - discount(time) * v[state]);
        }
    }
    let [whole, to_go, with_baseline] = [0, 1, 2].map(|form| {
        (0..3).map(|state| mean_and_variance(estimates.iter().map(|row| row[form][state])).1).sum::<f64>()
    });
    assert!(whole > 2.0 * to_go && to_go > 2.0 * with_baseline, "{whole}, {to_go}, {with_baseline}");
}

#[test]
fn the_corridor_has_the_books_value_when_its_states_look_alike() {
    for right in [0.4, 2.0 - 2_f64.sqrt(), 0.7] {
        let value = open("mdp/Corridor", json!({})).evaluate(&[1.0 - right, right].repeat(3)).unwrap().value;
        assert!((value + 2.0 * (2.0 - right) / (right * (1.0 - right))).abs() < 1e-4);
    }
}

#[test]
fn every_method_takes_the_same_steps_on_any_scale_of_rewards() {
    let mdp = open("mdp/Random", json!({"gamma": 0.7}));
    let best = mdp.solve(&()).unwrap().value;
    for (name, method) in Method::ALL {
        let values = run(&mdp, method, 100, Default::default()).values;
        let allowed = if matches!(name, "gradient" | "npg" | "trpo") { 1e-4 } else { 0.8 };
        assert!(best - values[100] < allowed * (best - values[0]), "{name}: {} of {best}", values[100]);
        for scale in [1e-30, 1e30] {
            let scaled = mdp.transitions().map(|t| Transition { reward: t.reward * scale, ..t });
            let scaled = FiniteMdp::from_transitions(10, 3, scaled, mdp.start(), 0.7, None).unwrap();
            let value = run(&scaled, method, 8, Default::default()).values[8] / scale;
            assert!((value - values[8]).abs() < 1e-7, "{name}: {value} is not {}", values[8]);
        }
    }
}

#[test]
fn promises_are_kept_at_every_step_even_from_the_optimum() {
    for mdp in builtin::ALL.iter().map(|builtin| open(builtin.name, json!({}))) {
        let optimal = mdp.solve(&()).unwrap().policy;
        for (method, policy) in
            [Method::Cpi, Method::Mm].into_iter().flat_map(|m| [(m, None), (m, Some(&optimal))])
        {
            let run = run(&mdp, method, 20, ImproveOptions { policy: policy.cloned(), ..Default::default() });
            assert_eq!((run.values.len(), run.lower_bounds.len()), (21, 20));
            for (pair, promise) in run.values.windows(2).zip(run.lower_bounds) {
                assert!(pair[0] <= promise && promise <= pair[1] + 1e-12);
            }
        }
    }
}

#[test]
fn trpo_keeps_within_a_kl_that_npg_only_aims_for() {
    // The quadratic model underestimates the KL of raising a rare action.
    let mdp = open("mdp/OffsetChain", json!({}));
    let old = mdp.evaluate(&[0.99, 0.01].repeat(3)).unwrap();
    let mean_kl = |method, target_kl| {
        let options = ImproveOptions { policy: Some(old.policy.clone()), target_kl, ..Default::default() };
        let pairs = old.policy.iter().zip(run(&mdp, method, 1, options).policy).enumerate();
        pairs.map(|(pair, (p, q))| old.occupancy[pair / 2] * p * (p / q).ln()).sum::<f64>() / target_kl
    };
    assert!((mean_kl(Method::Npg, 1e-8) - 1.0).abs() < 0.01);
    assert!(mean_kl(Method::Npg, 0.01) > 1.0);
    assert!((0.1..=1.0).contains(&mean_kl(Method::Trpo, 0.01)));
}

#[test]
fn sampled_cpi_steps_as_exact_cpi_does() {
    for options in [json!({"gamma": 0.6, "termination": 0.3}), json!({"gamma": 1, "horizon": 2})] {
        let mdp = open("mdp/Random", options);
        let [exact, sampled] = [Method::Cpi, Method::SampledCpi].map(|method| {
            let values =
                run(&mdp, method, 1, ImproveOptions { samples: 50_000, ..Default::default() }).values;
            values[1] - values[0]
        });
        assert!((0.7..1.3).contains(&(sampled / exact)), "{sampled} against {exact}");
    }
}

#[test]
fn sampled_cpi_is_not_fooled_by_noise() {
    // Every action pays nothing on average, and each is lucky on a different draw.
    let transitions = (0..20 * 8 * 8).map(|index| {
        let (state, action, draw) = (index / 64, index / 8 % 8, index % 8);
        let reward = if draw == action { 7.0 } else { -1.0 };
        Transition { state, action, next: (state + draw) % 20, probability: 0.125, reward, terminal: false }
    });
    let mdp = FiniteMdp::from_transitions(20, 8, transitions, &[0.05; 20], 0.5, None).unwrap();
    let options = |seed| ImproveOptions { seed, samples: 500, ..Default::default() };
    let fooled =
        (0..100).filter(|&seed| run(&mdp, Method::SampledCpi, 1, options(seed)).stopped_at.is_none());
    assert!(fooled.count() <= 7);
}

/// Interrupts from the third time that it is asked.
#[derive(Default)]
struct Impatient(AtomicUsize);

impl Watch for Impatient {
    fn interrupted(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed) > 1
    }
}

#[test]
fn long_work_can_be_interrupted() {
    let mdp = FiniteMdp::builtin("mdp/GridWorld", &Default::default()).unwrap();
    assert!(matches!(mdp.solve(&AtomicBool::new(true)), Err(Error::Interrupted)));
    for (_, method) in Method::ALL {
        assert!(matches!(
            mdp.improve(method, 99, &Default::default(), &Impatient::default()),
            Err(Error::Interrupted)
        ));
    }
}
