//! BiCGSTAB (van der Vorst 1992), restarted from the true residual until only rounding error is left.

use surefoot_nn::Team;

use super::{Matrix, Problem, Side};
use crate::exact::table::{add_scaled, dot, max_abs, to_unit};

/// How long to go on.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// Only while converging faster than a factorisation would finish.
    WhileFast,
    ToTheEnd,
}

/// The factor by which a fast iteration shrinks the residual.
const FAST_RATE: f64 = 0.65;
/// How far the residual may lag behind that rate, since it does not fall smoothly.
const SLACK: f64 = 30.0;
const MAX_ITERATIONS: usize = 2000;
const MAX_SWEEPS: usize = 100_000;
/// A relative residual that has stopped falling below this is rounding error, from the sum of a long row.
const ROUNDING: f64 = 1e-13;

struct System<'a> {
    team: Team<'a>,
    matrix: &'a Matrix,
    side: Side,
}

pub fn solve(team: &mut Team, matrix: &Matrix, problem: Problem, patience: Patience) -> Option<Vec<f64>> {
    let mut system = System { team: team.at_most(usize::MAX), matrix, side: problem.side };
    let Some((b, scale)) = to_unit(problem.b) else { return Some(problem.b.to_vec()) };
    let guess = problem.guess.map(|guess| guess.iter().map(|x| x / scale).collect::<Vec<_>>());
    let start =
        guess.map(|x| (system.residual(&x, &b), x)).filter(|(residual, _)| system.norm(residual) < 1.0);
    let (mut residual, mut x) = start.unwrap_or_else(|| (b.clone(), vec![0.0; b.len()]));
    loop {
        let (error, size) = (system.norm(&residual), system.norm(&x));
        if error <= 2.0 * f64::EPSILON * size {
            break;
        }
        let reduction = (0.25 * f64::EPSILON * size / error).max(1e-13);
        let refine = |system: &mut System, mut correction: Vec<f64>| {
            correction.iter_mut().zip(&x).for_each(|(correction, x)| *correction += x);
            let residual = system.residual(&correction, &b);
            let finite = residual.iter().all(|entry| entry.is_finite());
            (finite && system.norm(&residual) < 0.5 * error).then_some((correction, residual))
        };
        let (correction, too_slow) = system.bicgstab(&residual, reduction, patience);
        if too_slow && error > 1e-9 * size {
            return None;
        }
        (x, residual) = match refine(&mut system, correction) {
            Some(better) => better,
            None if error <= ROUNDING * size => break,
            None if patience == Patience::WhileFast => return None,
            None => match system.sweep(&residual).map(|sum| refine(&mut system, sum))? {
                Some(better) => better,
                None => break,
            },
        };
    }
    Some(x.iter().map(|x| x * scale).collect())
}

impl System<'_> {
    /// The norm in which the matrix contracts.
    fn norm(&self, x: &[f64]) -> f64 {
        if self.side == Side::Plain { max_abs(x) } else { x.iter().map(|x| x.abs()).sum() }
    }

    /// Writes (I − M)x.
    fn apply(&mut self, x: &[f64], image: &mut [f64]) {
        self.matrix.multiply(&mut self.team, self.side, x, image);
        image.iter_mut().zip(x).for_each(|(image, x)| *image = x - *image);
    }

    fn residual(&mut self, x: &[f64], b: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; x.len()];
        self.apply(x, &mut image);
        image.iter().zip(b).map(|(image, b)| b - image).collect()
    }

    /// Sums Mᵏb until the residual is a hundredth of b. It is slow, but unlike BiCGSTAB it cannot break down.
    fn sweep(&mut self, b: &[f64]) -> Option<Vec<f64>> {
        let (mut sum, mut term, mut next) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
        let goal = 0.01 * self.norm(b);
        for _ in 0..MAX_SWEEPS {
            add_scaled(&mut sum, 1.0, &term);
            self.matrix.multiply(&mut self.team, self.side, &term, &mut next);
            std::mem::swap(&mut term, &mut next);
            if self.norm(&term) <= goal {
                return Some(sum);
            }
        }
        None
    }

    /// Tries to shrink the residual by `reduction`. Also says whether it gave up for being slow.
    fn bicgstab(&mut self, b: &[f64], reduction: f64, patience: Patience) -> (Vec<f64>, bool) {
        let [mut x, mut p, mut v, mut t] = std::array::from_fn(|_| vec![0.0; b.len()]);
        let mut r = b.to_vec();
        // The usual choice, b, breaks down at once when b is a single start state.
        let shadow: Vec<_> = (1..=b.len()).map(|index| (index as f64 * 0.618_033_988_75).fract()).collect();
        let (mut rho, mut alpha, mut omega) = (1.0, 1.0, 1.0);
        let first = dot(b, b).sqrt();
        let (mut least, mut allowed) = (first, SLACK * first);
        for _ in 0..MAX_ITERATIONS {
            let previous_rho = std::mem::replace(&mut rho, dot(&shadow, &r));
            let beta = rho / previous_rho * alpha / omega;
            for ((p, r), v) in p.iter_mut().zip(&r).zip(&v) {
                *p = r + beta * (*p - omega * v);
            }
            self.apply(&p, &mut v);
            alpha = rho / dot(&shadow, &v);
            if !alpha.is_finite() {
                break;
            }
            add_scaled(&mut x, alpha, &p);
            add_scaled(&mut r, -alpha, &v);
            self.apply(&r, &mut t);
            omega = dot(&t, &r) / dot(&t, &t);
            if !omega.is_normal() {
                break;
            }
            add_scaled(&mut x, omega, &r);
            add_scaled(&mut r, -omega, &t);
            least = least.min(dot(&r, &r).sqrt());
            allowed *= FAST_RATE;
            if least <= reduction * first {
                break;
            }
            if patience == Patience::WhileFast && least > allowed {
                return (x, true);
            }
        }
        (x, false)
    }
}
