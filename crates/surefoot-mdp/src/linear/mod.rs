//! Solves (I − M)x = b and its transpose, where M = γP is non-negative and its rows sum to less than 1.
//!
//! Iteration costs time in proportion to the entries. It converges in a few dozen steps where a chain mixes fast,
//! such as a random MDP, and with a preconditioner on most grids. What is left is factorised.

mod dense;
mod incomplete;
mod iterative;
mod lu;
mod matrix;

use incomplete::Incomplete;
use iterative::Patience;
use lu::Lu;
pub use matrix::{Matrix, Problem, Side};
use surefoot_nn::Team;

use surefoot_base::Result;
use surefoot_base::refuse;

/// Below this size, factorising is quick whatever the fill.
const ALWAYS_DIRECT: usize = 128;

/// Solves the `problems` side by side, with the method that suits `matrix`.
pub fn solve<const N: usize>(
    team: &mut Team,
    matrix: &Matrix,
    problems: [Problem; N],
) -> Result<[Vec<f64>; N]> {
    let iterate = |team: &mut Team, patience| {
        let factors = Incomplete::new(matrix);
        each(team, problems, |team, problem| {
            iterative::solve(team, matrix, factors.as_ref(), problem, patience)
        })
    };
    if matrix.size() > ALWAYS_DIRECT
        && let Some(solutions) = iterate(team, Patience::WhileFast)
    {
        return Ok(solutions);
    }
    let solutions = match Lu::new(matrix) {
        Some(lu) => each(team, problems, |_, problem| Some(lu.solve(problem.side, problem.b))),
        None => iterate(team, Patience::ToTheEnd),
    };
    match solutions {
        Some(solutions) => Ok(solutions),
        None => refuse!("the MDP is too large to factorise and mixes too slowly: lower gamma"),
    }
}

/// A single problem gets the whole team, and several get a thread each.
fn each<const N: usize>(
    team: &mut Team,
    problems: [Problem; N],
    solve: impl Fn(&mut Team, Problem) -> Option<Vec<f64>> + Sync,
) -> Option<[Vec<f64>; N]> {
    let mut solutions = [const { None }; N];
    match &mut solutions[..] {
        [only] => *only = solve(team, problems[0]),
        all => team.for_each(all, |index, solution| *solution = solve(&mut Team::default(), problems[index])),
    }
    solutions.iter().all(Option::is_some).then(|| solutions.map(Option::unwrap_or_default))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FiniteMdp;
    use crate::table::{max, max_abs};

    #[test]
    fn a_grid_that_mixes_slowly_needs_no_factorisation() {
        let options = serde_json::json!({"size": 80, "gamma": 0.999, "horizon": null});
        let mdp = FiniteMdp::builtin("mdp/GridWorld", options.as_object().unwrap()).unwrap();
        let matrix = mdp.discounted_chain(&mdp.uniform_policy());
        let factors = Incomplete::new(&matrix);
        for side in [Side::Plain, Side::Transposed] {
            let problem = Problem { side, b: mdp.start(), guess: None };
            let converges = |factors| {
                iterative::solve(&mut Team::default(), &matrix, factors, problem, Patience::WhileFast)
                    .is_some()
            };
            assert!(converges(factors.as_ref()) && !converges(None));
        }
    }

    /// Only matrices too large for a test reach patient iteration by themselves.
    #[test]
    fn patient_iteration_agrees_with_the_factors() {
        let cases = [("mdp/GridWorld", 30), ("mdp/OffsetChain", 500), ("mdp/Random", 300)];
        for ((name, size), always_right) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
            let options = serde_json::json!({"size": size, "gamma": 0.999, "horizon": null});
            let mdp = FiniteMdp::builtin(name, options.as_object().unwrap()).unwrap();
            let mut policy = mdp.uniform_policy();
            if always_right {
                policy = (0..policy.len()).map(|pair| f64::from(pair % mdp.n_actions() == 1)).collect();
            }
            let matrix = mdp.discounted_chain(&policy);
            let b: Vec<_> = (0..matrix.size()).map(|index| (index % 7) as f64).collect();
            for side in [Side::Plain, Side::Transposed] {
                let direct = Lu::new(&matrix).unwrap().solve(side, &b);
                let iterated = iterative::solve(
                    &mut Team::default(),
                    &matrix,
                    Incomplete::new(&matrix).as_ref(),
                    Problem { side, b: &b, guess: None },
                    Patience::ToTheEnd,
                )
                .unwrap();
                let error = max(direct.iter().zip(&iterated).map(|(a, b)| (a - b).abs()));
                assert!(error < 3e-12 * max_abs(&direct), "{name}: {:e}", error / max_abs(&direct));
            }
        }
    }
}
