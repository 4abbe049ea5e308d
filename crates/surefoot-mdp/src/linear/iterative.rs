//! BiCGSTAB (van der Vorst 1992), restarted from the true residual until only rounding error is left.

use surefoot_nn::{Team, wide};

use super::incomplete::Incomplete;
use super::{Matrix, Problem, Side};
use crate::table::{add_scaled, long_dot, max_abs, to_unit};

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
/// A relative residual that is no more than the error in computing it.
const EXACT: f64 = 8.0 * f64::EPSILON;
/// A relative residual that has stopped falling below this is rounding error, from the sum of a long row.
const ROUNDING: f64 = 1e-13;

/// Multiples of 2³² over the golden ratio are spread evenly.
const GOLDEN: u32 = 0x9E37_79B9;

struct System<'a, 't> {
    team: &'a mut Team<'t>,
    matrix: &'a Matrix,
    factors: Option<&'a Incomplete>,
    side: Side,
}

pub fn solve(
    team: &mut Team,
    matrix: &Matrix,
    factors: Option<&Incomplete>,
    problem: Problem,
    patience: Patience,
) -> Option<Vec<f64>> {
    let mut system = System { team, matrix, factors, side: problem.side };
    let Some((b, scale)) = to_unit(problem.b) else { return Some(problem.b.to_vec()) };
    let guess = problem.guess.map(|guess| guess.iter().map(|x| x / scale).collect::<Vec<_>>());
    let start =
        guess.map(|x| (system.residual(&x, &b), x)).filter(|(residual, _)| system.norm(residual) < 1.0);
    let (mut residual, mut x) = start.unwrap_or_else(|| (b.clone(), vec![0.0; b.len()]));
    loop {
        let (error, size) = (system.norm(&residual), system.norm(&x));
        if error <= EXACT * size {
            break;
        }
        let reduction = (0.25 * f64::EPSILON * size / error).max(1e-15);
        let refine = |system: &mut System, mut correction: Vec<f64>| {
            correction.iter_mut().zip(&x).for_each(|(correction, x)| *correction += x);
            let residual = system.residual(&correction, &b);
            let finite = residual.iter().all(|entry| entry.is_finite());
            (finite && system.norm(&residual) < 0.5 * error).then_some((correction, residual))
        };
        let (correction, too_slow) = wide::run(
            b.len(),
            #[inline(always)]
            || system.bicgstab(&residual, reduction, patience),
        );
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

impl System<'_, '_> {
    /// The norm in which the matrix contracts.
    fn norm(&self, x: &[f64]) -> f64 {
        if self.side == Side::Plain { max_abs(x) } else { x.iter().map(|x| x.abs()).sum() }
    }

    /// Writes (I − M)x.
    #[inline(always)]
    fn apply(&mut self, x: &[f64], image: &mut [f64]) {
        self.matrix.multiply(self.team, self.side, x, image);
        image.iter_mut().zip(x).for_each(|(image, x)| *image = x - *image);
    }

    /// The same, preconditioned if there are factors.
    #[inline(always)]
    fn apply_preconditioned(&mut self, x: &[f64], image: &mut [f64], spare: &mut [f64]) {
        match self.factors {
            Some(factors) => factors.multiply(self.side, x, image, spare),
            None => self.apply(x, image),
        }
    }

    fn residual(&mut self, x: &[f64], b: &[f64]) -> Vec<f64> {
        let mut residual = vec![0.0; x.len()];
        self.apply(x, &mut residual);
        residual.iter_mut().zip(b).for_each(|(image, b)| *image = b - *image);
        residual
    }

    /// Sums Mᵏb until the residual is a hundredth of b. It is slow, but unlike BiCGSTAB it cannot break down.
    fn sweep(&mut self, b: &[f64]) -> Option<Vec<f64>> {
        let (mut sum, mut term, mut next) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
        let goal = 0.01 * self.norm(b);
        for _ in 0..MAX_SWEEPS {
            add_scaled(&mut sum, 1.0, &term);
            self.matrix.multiply(self.team, self.side, &term, &mut next);
            std::mem::swap(&mut term, &mut next);
            if self.norm(&term) <= goal {
                return Some(sum);
            }
        }
        None
    }

    /// Tries to shrink the residual by `reduction`. Also says whether it gave up for being slow.
    #[inline(always)]
    fn bicgstab(&mut self, b: &[f64], reduction: f64, patience: Patience) -> (Vec<f64>, bool) {
        let Self { factors, side, .. } = *self;
        let [mut x, mut p, mut v, mut t, mut spare] = std::array::from_fn(|_| vec![0.0; b.len()]);
        let mut r = b.to_vec();
        factors.inspect(|factors| factors.enter(side, &mut r));
        // The usual choice, b, breaks down at once when b is a single start state.
        let shadow: Vec<_> =
            (1..=b.len() as u32).map(|index| f64::from(index.wrapping_mul(GOLDEN))).collect();
        let (mut rho, mut alpha, mut omega) = (1.0, 1.0, 1.0);
        let first = long_dot(&r, &r).sqrt();
        let (mut least, mut allowed, mut is_too_slow) = (first, SLACK * first, false);

        for _ in 0..MAX_ITERATIONS {
            let previous_rho = std::mem::replace(&mut rho, long_dot(&shadow, &r));
            let beta = rho / previous_rho * alpha / omega;
            for ((p, r), v) in p.iter_mut().zip(&r).zip(&v) {
                *p = r + beta * (*p - omega * v);
            }
            self.apply_preconditioned(&p, &mut v, &mut spare);
            alpha = rho / long_dot(&shadow, &v);
            if !alpha.is_finite() {
                break;
            }
            add_scaled(&mut x, alpha, &p);
            add_scaled(&mut r, -alpha, &v);
            self.apply_preconditioned(&r, &mut t, &mut spare);
            omega = long_dot(&t, &r) / long_dot(&t, &t);
            if !omega.is_normal() {
                break;
            }
            for ((x, r), t) in x.iter_mut().zip(&mut r).zip(&t) {
                (*x, *r) = (*x + omega * *r, *r - omega * t);
            }
            least = least.min(long_dot(&r, &r).sqrt());
            allowed *= FAST_RATE;
            is_too_slow = patience == Patience::WhileFast && least > allowed.max(reduction * first);
            if least <= reduction * first || is_too_slow {
                break;
            }
        }
        factors.inspect(|factors| factors.leave(side, &mut x));
        (x, is_too_slow)
    }
}
