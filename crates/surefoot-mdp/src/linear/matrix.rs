//! A square sparse matrix, stored by rows.

use surefoot_nn::Team;

/// Rows that are worth a thread.
const SHARED_ROWS: usize = 1024;

/// Whether a matrix acts on values, or transposed on distributions.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Plain,
    Transposed,
}

pub struct Matrix {
    pub(super) offsets: Vec<u32>,
    pub(super) columns: Vec<u32>,
    values: Vec<f64>,
}

impl Matrix {
    /// Adds up the (column, value) entries of each row. The diagonal is stored even where it is zero.
    pub fn from_rows<I: Iterator<Item = (usize, f64)>>(size: usize, entries: impl Fn(usize) -> I) -> Self {
        let mut matrix = Self { offsets: vec![0], columns: Vec::new(), values: Vec::new() };
        let mut slots = vec![usize::MAX; size];
        for row in 0..size {
            let first = matrix.values.len();
            std::iter::once((row, 0.0)).chain(entries(row)).for_each(|(column, value)| {
                if (first..matrix.values.len()).contains(&slots[column]) {
                    matrix.values[slots[column]] += value;
                } else {
                    slots[column] = matrix.values.len();
                    matrix.columns.push(column as u32);
                    matrix.values.push(value);
                }
            });
            matrix.offsets.push(matrix.values.len() as u32);
        }
        matrix
    }

    /// A matrix with no rows yet, for some of the entries of `other`.
    pub fn with_room_of(other: &Self) -> Self {
        let (mut offsets, entries) = (Vec::with_capacity(other.offsets.len()), other.values.len());
        offsets.push(0);
        Self { offsets, columns: Vec::with_capacity(entries), values: Vec::with_capacity(entries) }
    }

    #[inline]
    pub fn push_row(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        for (column, value) in entries {
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.offsets.push(self.values.len() as u32);
    }

    pub fn size(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let span = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        self.columns[span.clone()]
            .iter()
            .map(|&column| column as usize)
            .zip(self.values[span].iter().copied())
    }

    pub fn transposed(&self) -> Self {
        let mut offsets = vec![0; self.offsets.len()];
        self.columns.iter().for_each(|&column| offsets[column as usize + 1] += 1);
        (1..offsets.len()).for_each(|index| offsets[index] += offsets[index - 1]);
        let mut free = offsets.clone();
        let (mut columns, mut values) = (vec![0; self.values.len()], vec![0.0; self.values.len()]);
        for row in 0..self.size() {
            for (column, value) in self.row(row) {
                (columns[free[column] as usize], values[free[column] as usize]) = (row as u32, value);
                free[column] += 1;
            }
        }
        Self { offsets, columns, values }
    }

    /// Solves (I − M)y = x or its transpose in place, where M is strictly triangular and `rows` are in its order.
    #[inline(always)]
    pub fn substitute(&self, side: Side, rows: impl Iterator<Item = usize>, x: &mut [f64]) {
        if side == Side::Plain {
            for row in rows {
                x[row] = self.row(row).fold(x[row], |sum, (column, value)| sum + value * x[column]);
            }
        } else {
            for row in rows {
                let solved = x[row];
                self.row(row).for_each(|(column, value)| x[column] += value * solved);
            }
        }
    }

    /// Writes Mx or Mᵀx.
    pub fn multiply(&self, team: &mut Team, side: Side, x: &[f64], product: &mut [f64]) {
        if side == Side::Plain {
            team.split(product, SHARED_ROWS, |first, products| {
                for (row, product) in (first..).zip(products) {
                    *product = self.row(row).map(|(column, value)| value * x[column]).sum();
                }
            });
        } else {
            product.fill(0.0);
            for (row, x) in x.iter().enumerate() {
                self.row(row).for_each(|(column, value)| product[column] += value * x);
            }
        }
    }
}

/// One system to solve.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub side: Side,
    pub b: &'a [f64],
    /// Where iteration starts, if not from zero.
    pub guess: Option<&'a [f64]>,
}
