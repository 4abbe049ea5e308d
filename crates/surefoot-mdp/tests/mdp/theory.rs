//! The identities and bounds of policy improvement, on a thousand random MDPs.

use surefoot_env::Rng;
use surefoot_env::random::{RngExt, stream};
use surefoot_mdp::{Evaluation, FiniteMdp, ImproveOptions, Method, Transition};

/// An MDP, and two policies that take every action.
struct Case {
    mdp: FiniteMdp,
    logits: Vec<f64>,
    old: Evaluation,
    other: Vec<f64>,
}

fn distribution(size: usize, rng: &mut Rng) -> Vec<f64> {
    let weights: Vec<f64> = (0..size).map(|_| rng.random_range(0.1..1.0_f64).powi(3)).collect();
    weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
}

/// Half have terminal transitions, and a third have a horizon.
fn cases() -> impl Iterator<Item = Case> {
    (0..1000).map(|seed| {
        let rng = &mut stream(seed);
        let (n_states, n_actions) = (rng.random_range(1..7), rng.random_range(2..4));
        let mut transitions = Vec::new();
        for (state, action) in (0..n_states * n_actions).map(|pair| (pair / n_actions, pair % n_actions)) {
            for probability in distribution(rng.random_range(1..4), rng) {
                let (next, reward) = (rng.random_range(0..n_states), rng.random_range(-1.0..2.0));
                let terminal = seed % 2 == 1 && rng.random_bool(0.2);
                transitions.push(Transition { state, action, next, probability, reward, terminal });
            }
        }
        let horizon = (seed % 3 == 0).then(|| rng.random_range(2..9));
        let gamma = if seed % 9 == 0 { 1.0 } else { rng.random_range(0.05..0.99) };
        let start = distribution(n_states, rng);
        let mdp =
            FiniteMdp::from_transitions(n_states, n_actions, transitions, &start, gamma, horizon).unwrap();
        let [logits, other_logits] = [(); 2]
            .map(|()| (0..n_states * n_actions).map(|_| rng.random_range(-2.0..2.0)).collect::<Vec<_>>());
        let old = mdp.evaluate(&mdp.softmax(&logits).unwrap()).unwrap();
        Case { other: mdp.softmax(&other_logits).unwrap(), mdp, logits, old }
    })
}

impl Case {
    fn value(&self, policy: &[f64]) -> f64 {
        self.mdp.evaluate(policy).unwrap().value
    }

    /// The policy, value and promise after one step.
    fn step(&self, method: Method) -> (Vec<f64>, f64, f64) {
        let options = ImproveOptions { policy: Some(self.old.policy.clone()), ..Default::default() };
        let run = self.mdp.improve(method, 1, &options, &()).unwrap();
        (run.policy, run.values[1], run.lower_bounds[0])
    }

    /// max |Aₜ|, max Aₜ and Σ t·γᵗ, worked out from V alone.
    fn constants(&self) -> (f64, f64, f64) {
        let (n_states, n_actions, gamma) = (self.mdp.n_states(), self.mdp.n_actions(), self.mdp.gamma());
        let v = |step: usize, state: usize| match self.mdp.horizon() {
            Some(_) => *self.old.v_by_step.get(step * n_states + state).unwrap_or(&0.0),
            None => self.old.v[state],
        };
        let mut all = Vec::new();
        for step in 0..self.mdp.horizon().unwrap_or(1) {
            let mut advantage = vec![0.0; n_states * n_actions];
            for t in self.mdp.transitions() {
                let onward = if t.terminal { 0.0 } else { gamma * v(step + 1, t.next) };
                advantage[t.state * n_actions + t.action] +=
                    t.probability * (t.reward + onward - v(step, t.state));
            }
            all.extend(advantage);
        }
        let drift = (0..self.mdp.horizon().unwrap_or(5000)).map(|t| t as f64 * gamma.powi(t as i32)).sum();
        (all.iter().fold(0.0, |a, b| b.abs().max(a)), all.iter().fold(0.0, |a, b| b.max(a)), drift)
    }
}

fn mix(from: &[f64], to: &[f64], alpha: f64) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| from + alpha * (to - from)).collect()
}

/// The argument and height of a single-peaked function's maximum, by golden section.
fn maximise(mut low: f64, mut high: f64, rounds: usize, f: impl Fn(f64) -> f64) -> (f64, f64) {
    let ratio = (3.0 - 5_f64.sqrt()) / 2.0;
    let mut best = (low + ratio * (high - low), f(low + ratio * (high - low)));
    for _ in 0..rounds {
        let x = low + high - best.0;
        let mut worse = (x, f(x));
        if worse.1 > best.1 {
            std::mem::swap(&mut best, &mut worse);
        }
        *(if worse.0 < best.0 { &mut low } else { &mut high }) = worse.0;
    }
    best
}

#[track_caller]
fn assert_near(a: f64, b: f64, tolerance: f64) {
    assert!((a - b).abs() <= tolerance, "{a} and {b} differ by more than {tolerance}");
}

#[test]
fn values_and_visits_match_a_direct_simulation_of_the_distribution() {
    for Case { mdp, old, .. } in cases() {
        let (mut reached, mut visits, mut value) = (mdp.start().to_vec(), vec![0.0; mdp.n_states()], 0.0);
        for _ in 0..mdp.horizon().unwrap_or((-32.0 / mdp.gamma().ln()) as usize + 1) {
            let mut next = vec![0.0; mdp.n_states()];
            for t in mdp.transitions() {
                let chance =
                    reached[t.state] * old.policy[t.state * mdp.n_actions() + t.action] * t.probability;
                visits[t.state] += chance;
                value += chance * t.reward;
                next[t.next] += if t.terminal { 0.0 } else { mdp.gamma() * chance };
            }
            reached = next;
        }
        assert_near(old.value, value, 1e-10);
        for (state, expected) in visits.iter().enumerate() {
            assert_near(old.visits[state], *expected, 1e-10);
            assert_near(old.occupancy[state], expected / visits.iter().sum::<f64>(), 1e-12);
        }
    }
}

#[test]
fn the_performance_difference_identity_holds() {
    for case in cases() {
        let difference = case.old.performance_difference(&case.other).unwrap();
        assert_near(difference, case.value(&case.other) - case.old.value, 1e-9);
    }
}

#[test]
fn the_gradient_is_that_of_both_the_value_and_the_surrogate() {
    for case in cases() {
        assert_near(case.old.surrogate(&case.old.policy).unwrap(), case.old.value, 1e-12);
        for (pair, slope) in case.mdp.policy_gradient(&case.logits).unwrap().into_iter().enumerate() {
            let [up, down] = [1e-5, -1e-5].map(|shift| {
                let mut logits = case.logits.clone();
                logits[pair] += shift;
                case.mdp.softmax(&logits).unwrap()
            });
            assert_near((case.value(&up) - case.value(&down)) / 2e-5, slope, 1e-6);
            let rise = case.old.surrogate(&up).unwrap() - case.old.surrogate(&down).unwrap();
            assert_near(rise / 2e-5, slope, 1e-6);
        }
    }
}

#[test]
fn the_fisher_matrix_is_the_curvature_of_the_mean_kl() {
    for Case { mdp, logits, old, other: direction } in cases() {
        let size = logits.len();
        let fisher = mdp.fisher(&logits).unwrap().into_iter().enumerate();
        let curvature: f64 =
            fisher.map(|(at, entry)| direction[at / size] * entry * direction[at % size]).sum();
        let mean_kl = |step: f64| {
            let moved: Vec<_> = logits.iter().zip(&direction).map(|(logit, x)| logit + step * x).collect();
            let pairs = old.policy.iter().zip(mdp.softmax(&moved).unwrap()).enumerate();
            pairs.map(|(pair, (p, q))| old.occupancy[pair / mdp.n_actions()] * p * (p / q).ln()).sum::<f64>()
        };
        assert_near((mean_kl(1e-3) + mean_kl(-1e-3)) / 1e-6, curvature, 1e-7);
    }
}

#[test]
fn no_bound_is_violated_although_the_surrogate_overshoots() {
    let mut overshoots = 0;
    for case in cases() {
        for alpha in [1e-3, 0.03, 0.3, 1.0] {
            let new = mix(&case.old.policy, &case.other, alpha);
            let value = case.value(&new) + 1e-11;
            assert!(case.old.mixture_bound(&case.other, alpha).unwrap() <= value);
            assert!(case.old.tv_bound(&new).unwrap() <= value);
            assert!(case.old.kl_bound(&new).unwrap() <= case.old.tv_bound(&new).unwrap() + 1e-11);
            overshoots += usize::from(case.old.surrogate(&new).unwrap() > value);
        }
    }
    assert!(overshoots > 1000, "only {overshoots} cases needed a penalty");
}

#[test]
fn no_policy_beats_the_optimum_which_satisfies_bellmans_equation() {
    for case in cases() {
        let best = case.mdp.solve(&()).unwrap();
        assert!(best.value >= case.value(&case.other).max(case.value(&best.policy)) - 1e-10);
        let mut v = vec![0.0; case.mdp.n_states()];
        for _ in 0..case.mdp.horizon().unwrap_or((-30.0 / case.mdp.gamma().ln()) as usize + 1) {
            let mut q = vec![vec![0.0; case.mdp.n_actions()]; v.len()];
            for t in case.mdp.transitions() {
                let onward = if t.terminal { 0.0 } else { case.mdp.gamma() * v[t.next] };
                q[t.state][t.action] += t.probability * (t.reward + onward);
            }
            v = q.into_iter().map(|row| row.into_iter().fold(f64::MIN, f64::max)).collect();
        }
        v.iter().zip(&best.v).for_each(|(a, b)| assert_near(*a, *b, 1e-9));
    }
}

#[test]
fn cpi_rises_by_the_mixture_that_a_search_of_its_bound_finds() {
    for case in cases() {
        let (width, gradient) = (case.mdp.n_actions(), case.old.gradient());
        let score = |pair: usize| gradient[pair] / case.old.policy[pair];
        let is_best =
            |pair: usize| (0..width).all(|action| score(pair - pair % width + action) <= score(pair));
        let greedy: Vec<_> = (0..gradient.len()).map(|pair| f64::from(is_best(pair))).collect();
        let (alpha, bound) = maximise(0.0, 1.0, 36, |alpha| case.old.mixture_bound(&greedy, alpha).unwrap());

        let (policy, value, promise) = case.step(Method::Cpi);
        assert!(value > case.old.value && promise > case.old.value && value >= promise - 1e-12);
        assert_near(promise, bound, 1e-6 * (bound - case.old.value) + 1e-12);
        let expected = mix(&case.old.policy, &greedy, alpha);
        policy.iter().zip(expected).for_each(|(a, b)| assert_near(*a, b, 1e-3 * alpha));
        if case.mdp.horizon().is_none() {
            let (_, epsilon, drift) = case.constants();
            let gain = case.old.surrogate(&greedy).unwrap() - case.old.value;
            assert_near(alpha, (gain / (4.0 * epsilon * drift)).min(1.0), 1e-3 * alpha);
        }
    }
}

/// The most that Σ (new − old)·weights reaches with KL(old‖new) ≤ `level`, by minimising the convex dual.
fn best_gain_within(level: f64, old: &[f64], weights: &[f64]) -> f64 {
    let top = weights.iter().fold(f64::MIN, |a, b| b.max(a));
    let dual = |log_gap: f64| {
        let mean_log = old.iter().zip(weights).map(|(p, w)| p * ((top - w) / log_gap.exp()).ln_1p());
        top - log_gap.exp() * (mean_log.sum::<f64>() - level).exp_m1()
    };
    -maximise(-30.0, 20.0, 30, |log_gap| -dual(log_gap)).1
}

#[test]
fn mm_rises_by_as_much_as_a_dual_search_of_its_bound_finds() {
    for case in cases() {
        let (width, (epsilon, _, drift)) = (case.mdp.n_actions(), case.constants());
        let weights: Vec<_> = case.old.gradient().iter().zip(&case.old.policy).map(|(g, p)| g / p).collect();
        let (_, best_rise) = maximise(-25.0, 3.0, 24, |log_level| {
            let states = case.old.policy.chunks(width).zip(weights.chunks(width));
            let gain: f64 =
                states.map(|(old, weights)| best_gain_within(log_level.exp(), old, weights)).sum();
            gain - 4.0 * epsilon * drift * log_level.exp()
        });
        let (policy, value, promise) = case.step(Method::Mm);
        assert!(value > case.old.value && promise > case.old.value && value >= promise - 1e-12);
        assert_near(promise, case.old.kl_bound(&policy).unwrap(), 1e-12);
        assert_near(promise - case.old.value, best_rise, 1e-5 * best_rise + 1e-12);
    }
}

#[test]
fn mdps_large_enough_for_threads_meet_their_equations() {
    for (name, size) in [("mdp/Random", 9000), ("mdp/GridWorld", 70)] {
        let options = serde_json::json!({"size": size, "gamma": 0.99});
        let mdp = FiniteMdp::builtin(name, options.as_object().unwrap()).unwrap();
        let best = mdp.solve(&()).unwrap();
        let exact = mdp.evaluate(&best.policy).unwrap();
        assert!((exact.value - best.value).abs() < 1e-9, "{name}");
        assert!(exact.advantage.iter().all(|&advantage| advantage < 1e-9), "{name}");
        let uniform = mdp.evaluate(&mdp.uniform_policy()).unwrap();
        let difference = uniform.performance_difference(&best.policy).unwrap();
        assert!((difference - (best.value - uniform.value)).abs() < 1e-9, "{name}");
    }
}
