//! A preconditioner: the incomplete factors (D − L)D⁻¹(D − U) of I − M, where L and U are M's own triangles.
//!
//! The diagonal D keeps the row sums (Gustafsson 1978), which catches the slow, smooth modes of a grid. A product
//! with the preconditioned matrix is two sweeps, which read each entry of M once (Eisenstat 1981).

use super::{Matrix, Side};

/// States are near if their numbers differ by less than this share of all, and a chain is local if no more than
/// that share of its moves go further.
const NEAR: usize = 8;

/// Everything is divided by D, row by row.
pub struct Incomplete {
    lower: Matrix,
    upper: Matrix,
    /// The diagonal of I − M, less the two that the factors have.
    excess: Vec<f64>,
    scales: Vec<f64>,
}

impl Incomplete {
    /// `None` unless the chain is local. Elsewhere the sweeps cost about what they save, and need a single thread.
    pub fn new(matrix: &Matrix) -> Option<Self> {
        let size = matrix.size();
        let far = |row: usize| matrix.row(row).filter(|entry| entry.0.abs_diff(row) > size / NEAR).count();
        if (0..size).map(far).sum::<usize>() > (matrix.columns.len() - size) / NEAR {
            return None;
        }
        let [mut lower, mut upper] = [(); 2].map(|()| Matrix::with_room_of(matrix));
        let [mut excess, mut scales, mut onward] = [(); 3].map(|()| Vec::<f64>::with_capacity(size));
        for row in 0..size {
            let (mut own, mut fill, mut ahead) = (1.0, 0.0, 0.0);
            for (column, value) in matrix.row(row) {
                own -= if column == row { value } else { 0.0 };
                ahead += if column > row { value } else { 0.0 };
                fill += onward.get(column).map_or(0.0, |onward| value * onward);
            }
            let scale = (own - fill).recip();
            let scaled = || matrix.row(row).map(|(column, value)| (column, scale * value));
            lower.push_row(scaled().filter(|entry| entry.0 < row));
            upper.push_row(scaled().filter(|entry| entry.0 > row));
            excess.push(scale * own - 2.0);
            scales.push(scale);
            onward.push(scale * ahead);
        }
        Some(Self { lower, upper, excess, scales })
    }

    /// Turns a right side of I − M into that of the preconditioned system.
    pub fn enter(&self, side: Side, b: &mut [f64]) {
        if side == Side::Plain {
            self.scale(b);
        }
        self.forward(side, b);
    }

    /// Turns a solution of the preconditioned system into that of I − M.
    pub fn leave(&self, side: Side, x: &mut [f64]) {
        self.backward(side, x);
        if side == Side::Transposed {
            self.scale(x);
        }
    }

    /// Writes the preconditioned matrix times `x`.
    #[inline(always)]
    pub fn multiply(&self, side: Side, x: &[f64], product: &mut [f64], spare: &mut [f64]) {
        spare.copy_from_slice(x);
        self.backward(side, spare);
        for ((product, x), (swept, excess)) in product.iter_mut().zip(x).zip(spare.iter().zip(&self.excess)) {
            *product = x + excess * swept;
        }
        self.forward(side, product);
        product.iter_mut().zip(spare).for_each(|(product, swept)| *product += *swept);
    }

    fn scale(&self, x: &mut [f64]) {
        x.iter_mut().zip(&self.scales).for_each(|(x, scale)| *x *= scale);
    }

    #[inline(always)]
    fn forward(&self, side: Side, x: &mut [f64]) {
        if side == Side::Plain { &self.lower } else { &self.upper }.substitute(side, 0..x.len(), x);
    }

    #[inline(always)]
    fn backward(&self, side: Side, x: &mut [f64]) {
        if side == Side::Plain { &self.upper } else { &self.lower }.substitute(side, (0..x.len()).rev(), x);
    }
}
