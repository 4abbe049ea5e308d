//! A policy's values and visits by `FiniteMdp::evaluate`, and by the faster of faer's sparse LU and its BiCGSTAB.
//!
//! `cargo run --release --manifest-path benchmarks/solvers/Cargo.toml`
//!
//! faer gets its matrices ready made and its better number of threads. Surefoot's time includes making its own.

use std::time::Instant;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::matrix_free::IdentityPrecond;
use faer::matrix_free::bicgstab::{BicgParams, bicgstab, bicgstab_scratch};
use faer::prelude::*;
use faer::sparse::{SparseColMat, Triplet};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use surefoot_mdp::{FiniteMdp, Transition};

type System = SparseColMat<usize, f64>;

/// The four states that each state leads to on a square grid.
fn grid(side: usize) -> Vec<[usize; 4]> {
    let neighbours = |state: usize| {
        let (row, column) = (state / side, state % side);
        let moves =
            [(row.max(1) - 1, column), (row + 1, column), (row, column.max(1) - 1), (row, column + 1)];
        moves.map(|(row, column)| row.min(side - 1) * side + column.min(side - 1))
    };
    (0..side * side).map(neighbours).collect()
}

/// The same chain with its states numbered at random.
fn renumbered(next: Vec<[usize; 4]>, rng: &mut Rng) -> Vec<[usize; 4]> {
    let mut numbers: Vec<usize> = (0..next.len()).collect();
    numbers.shuffle(rng);
    let mut renumbered = next.clone();
    for (state, ends) in next.into_iter().enumerate() {
        renumbered[numbers[state]] = ends.map(|end| numbers[end]);
    }
    renumbered
}

/// The least time of repeats that take half a second together.
fn seconds(mut work: impl FnMut()) -> f64 {
    let (start, mut least) = (Instant::now(), f64::INFINITY);
    while start.elapsed().as_secs_f64() < 0.5 {
        let one = Instant::now();
        work();
        least = least.min(one.elapsed().as_secs_f64());
    }
    least
}

fn iterate(system: &System, b: &Mat<f64>, par: Par) -> Option<Mat<f64>> {
    let (identity, mut x) = (IdentityPrecond { dim: b.nrows() }, Mat::zeros(b.nrows(), 1));
    let params = BicgParams { rel_tolerance: 1e-12, max_iters: 5000, ..BicgParams::default() };
    let mut memory = MemBuffer::new(bicgstab_scratch(identity, identity, system.as_ref(), 1, par));
    let stack = MemStack::new(&mut memory);
    bicgstab(x.as_mut(), identity, identity, system.as_ref(), b.as_ref(), params, |_| (), par, stack).ok()?;
    Some(x)
}

fn compare(name: &str, next: &[[usize; 4]], gamma: f64, can_factorise: bool) {
    let (size, rng) = (next.len(), &mut Rng::seed_from_u64(0));
    let rewards = Mat::from_fn(size, 1, |_, _| rng.random::<f64>());
    // faer's BiCGSTAB breaks down on a single start state and on a uniform start, so it gets neither.
    let weights = Mat::from_fn(size, 1, |_, _| rng.random::<f64>());
    let start = &weights / weights.sum();
    let moves = || {
        next.iter()
            .enumerate()
            .flat_map(|(state, ends)| ends.iter().copied().enumerate().map(move |end| (state, end)))
    };
    let transitions = moves().map(|(state, (action, next))| Transition {
        state,
        action,
        next,
        probability: 1.0,
        reward: rewards[(state, 0)],
        terminal: false,
    });
    let mdp = FiniteMdp::from_transitions(size, 4, transitions, start.col_as_slice(0), gamma, None).unwrap();
    let policy = mdp.uniform_policy();
    let own = seconds(|| drop(mdp.evaluate(&policy).unwrap()));

    let entries = || {
        moves()
            .map(|(state, (_, next))| (state, next, -gamma / 4.0))
            .chain((0..size).map(|state| (state, state, 1.0)))
    };
    let [system, transposed] = [false, true].map(|is_transposed| {
        let triplet =
            |(a, b, value)| if is_transposed { Triplet::new(b, a, value) } else { Triplet::new(a, b, value) };
        System::try_new_from_triplets(size, size, &entries().map(triplet).collect::<Vec<_>>()).unwrap()
    });
    let values = mdp.evaluate(&policy).unwrap().v;
    let agrees = |x: &Mat<f64>| values.iter().zip(x.col_as_slice(0)).all(|(v, x)| (v - x).abs() < 1e-6 * v);
    let (mut direct, mut iterative) = (f64::INFINITY, f64::INFINITY);
    for par in [Par::Seq, Par::rayon(0)] {
        faer::set_global_parallelism(par);
        if can_factorise {
            direct = direct.min(seconds(|| {
                let factors = system.sp_lu().unwrap();
                assert!(agrees(&factors.solve(&rewards)) && factors.solve_transpose(&start)[(0, 0)] > 0.0);
            }));
        }
        let mut converges = true;
        let time = seconds(|| {
            converges &= iterate(&system, &rewards, par).is_some_and(|x| agrees(&x))
                && iterate(&transposed, &start, par).is_some();
        });
        iterative = iterative.min(if converges { time } else { f64::INFINITY });
    }
    let ratio = |time: f64| if time.is_finite() { format!("{:.1}x", time / own) } else { "none".into() };
    println!("| {name}, γ = {gamma} | {:.3} ms | {} | {} |", 1e3 * own, ratio(direct), ratio(iterative));
}

fn main() {
    let rng = &mut Rng::seed_from_u64(1);
    println!("| MDP | Surefoot | faer's LU takes | faer's BiCGSTAB takes |\n|---|---|---|---|");
    compare("grid, 100 states", &grid(10), 0.99, true);
    compare("grid, 10,000 states", &grid(100), 0.99, true);
    compare("grid, 100,489 states", &grid(317), 0.999, true);
    compare("grid in a random order, 10,000 states", &renumbered(grid(100), rng), 0.99999, true);
    for (name, size) in [("random, 1,000 states", 1000), ("random, 100,000 states", 100_000)] {
        let next: Vec<_> = (0..size).map(|_| [(); 4].map(|()| rng.random_range(0..size))).collect();
        compare(name, &next, 0.99, size <= 1000);
    }
}
