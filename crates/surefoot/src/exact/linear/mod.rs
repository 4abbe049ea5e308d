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

use crate::Result;
use crate::error::refuse;

/// Below this size, factorising is quick whatever the fill.
const ALWAYS_DIRECT: usize = 128;

enum Strategy {
    Iterate(Patience),
    Direct(Lu),
}

/// Finds the method that suits a matrix, and keeps it for the next right side.
pub struct Solver<'a> {
    matrix: &'a Matrix,
    strategy: Strategy,
}

impl<'a> Solver<'a> {
    pub fn new(matrix: &'a Matrix) -> Self {
        let mut solver = Self { matrix, strategy: Strategy::Iterate(Patience::WhileFast) };
        if matrix.size() <= ALWAYS_DIRECT {
            solver.factorise();
        }
        solver
    }

    fn factorise(&mut self) {
        self.strategy = Lu::new(self.matrix).map_or(Strategy::Iterate(Patience::ToTheEnd), Strategy::Direct);
    }

    pub fn solve(&mut self, side: Side, b: &[f64]) -> Result<Vec<f64>> {
        loop {
            match self.strategy {
                Strategy::Direct(ref lu) => return Ok(lu.solve(side, b)),
                Strategy::Iterate(patience) => match iterative::solve(self.matrix, side, b, patience) {
                    Some(x) => return Ok(x),
                    None if patience == Patience::WhileFast => self.factorise(),
                    None => refuse!("the MDP is too large to factorise and mixes too slowly: lower gamma"),
                },
            }
        }
    }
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
                let iterated = iterative::solve(&matrix, side, &b, Patience::ToTheEnd).unwrap();
                let error = max(direct.iter().zip(&iterated).map(|(a, b)| (a - b).abs()));
                assert!(error < 3e-12 * max_abs(&direct), "{name}: {:e}", error / max_abs(&direct));
            }
        }
    }
}
