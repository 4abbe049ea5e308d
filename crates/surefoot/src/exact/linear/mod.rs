//! Solves (I − M)x = b and its transpose, where M = γP is non-negative and its rows sum to less than 1.
//!
//! The two methods suit opposite chains. One that mixes fast, such as a random MDP, converges in a few dozen
//! iterations but fills in when factorised. One that mixes slowly, such as a grid, is the reverse.

mod dense;
mod iterative;
mod lu;
mod matrix;

use iterative::Patience;
use lu::Lu;
pub use matrix::{Matrix, Side};
use surefoot_nn::Team;

use crate::Result;
use crate::error::refuse;

/// Below this size, factorising is quick whatever the fill.
const ALWAYS_DIRECT: usize = 128;

/// One system to solve.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub side: Side,
    pub b: &'a [f64],
    /// Where iteration starts, if not from zero.
    pub guess: Option<&'a [f64]>,
}

pub struct Solved<const N: usize> {
    pub solutions: [Vec<f64>; N],
    /// Whether iteration was quick, which means that the chain mixes fast.
    pub was_quick: bool,
}

/// Solves the `problems` side by side, with the method that suits `matrix`.
pub fn solve<const N: usize>(team: &mut Team, matrix: &Matrix, problems: [Problem; N]) -> Result<Solved<N>> {
    let iterate = |team: &mut Team, patience| {
        each(team, problems, |team, problem| iterative::solve(team, matrix, problem, patience))
    };
    if matrix.size() > ALWAYS_DIRECT
        && let Some(solutions) = iterate(team, Patience::WhileFast)
    {
        return Ok(Solved { solutions, was_quick: true });
    }
    let solutions = match Lu::new(matrix) {
        Some(lu) => each(team, problems, |_, problem| Some(lu.solve(problem.side, problem.b))),
        None => iterate(team, Patience::ToTheEnd),
    };
    match solutions {
        Some(solutions) => Ok(Solved { solutions, was_quick: false }),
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
    use crate::exact::FiniteMdp;
    use crate::exact::table::{max, max_abs};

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
