//! Multifrontal LU factors of I − M (Duff and Reid 1983).
//!
//! I − M is diagonally dominant, so elimination is stable without pivoting. That allows a symmetric
//! minimum-degree order, which fills in far less than the column order that a general sparse LU needs.

use surefoot_simd::{SimdLevel, with_simd};

use super::{Matrix, Side};
use crate::exact::table::{add_scaled, dot};

/// The most entries in L, which keeps both factors within about 1 GB.
const MAX_FILL: usize = 64_000_000;
const MAX_MULTIPLICATIONS: usize = 60_000_000_000;
/// Pivot rows that are applied together, and stay in cache meanwhile.
const PANEL: usize = 16;

/// A dense square block over some states, which are named by their rank in the elimination order.
struct Block {
    ranks: Vec<u32>,
    entries: Vec<f64>,
}

/// States that were eliminated together, and the later ones that they touch.
struct Front {
    ranks: Vec<u32>,
    pivots: usize,
    /// The pivots' whole rows, then the first `pivots` entries of each other row.
    factors: Vec<f64>,
}

pub struct Lu {
    order: Vec<u32>,
    fronts: Vec<Front>,
}

impl Lu {
    /// `None` if the factors would fill in too much.
    pub fn new(matrix: &Matrix) -> Option<Self> {
        let size = matrix.size();
        let (order, rank, cost) =
            amd::order(size as u32, &matrix.offsets, &matrix.columns, &amd::Control::default()).ok()?;
        if cost.lnz > MAX_FILL || cost.n_mult_subs_lu > MAX_MULTIPLICATIONS {
            return None;
        }
        let mut elimination = Elimination {
            matrix,
            transposed: matrix.transposed(),
            order: &order,
            rank,
            waiting: (0..size).map(|_| Vec::new()).collect(),
            place: vec![ABSENT; size],
        };
        let (mut fronts, mut first) = (Vec::new(), 0);
        while first < size {
            let front = elimination.front(first);
            first += front.pivots;
            fronts.push(front);
        }
        Some(Self { order, fronts })
    }

    pub fn solve(&self, side: Side, b: &[f64]) -> Vec<f64> {
        let mut x: Vec<_> = self.order.iter().map(|&state| b[state as usize]).collect();
        let mut local = Vec::new();
        let mut substitute = |front: &Front, step: fn(&Front, &mut [f64])| {
            local.clear();
            local.extend(front.ranks.iter().map(|&rank| x[rank as usize]));
            step(front, &mut local);
            front.ranks.iter().zip(&local).for_each(|(&rank, &value)| x[rank as usize] = value);
        };
        let [forward, backward] = match side {
            Side::Plain => [Front::solve_lower, Front::solve_upper],
            Side::Transposed => [Front::solve_upper_transposed, Front::solve_lower_transposed],
        };
        self.fronts.iter().for_each(|front| substitute(front, forward));
        self.fronts.iter().rev().for_each(|front| substitute(front, backward));
        let mut solution = vec![0.0; b.len()];
        self.order.iter().zip(x).for_each(|(&state, x)| solution[state as usize] = x);
        solution
    }
}

impl Front {
    /// A row of L, left of its unit diagonal.
    fn lower(&self, row: usize) -> &[f64] {
        let start = row.min(self.pivots) * self.ranks.len() + row.saturating_sub(self.pivots) * self.pivots;
        &self.factors[start..][..row.min(self.pivots)]
    }

    /// A row of U: its diagonal, and what is right of it.
    fn upper(&self, row: usize) -> (f64, &[f64]) {
        let entries = &self.factors[row * self.ranks.len()..][row..self.ranks.len()];
        (entries[0], &entries[1..])
    }

    fn solve_lower(&self, x: &mut [f64]) {
        for row in 0..x.len() {
            x[row] -= dot(self.lower(row), &x[..row.min(self.pivots)]);
        }
    }

    fn solve_upper(&self, x: &mut [f64]) {
        for row in (0..self.pivots).rev() {
            let (diagonal, right) = self.upper(row);
            x[row] = (x[row] - dot(right, &x[row + 1..])) / diagonal;
        }
    }

    fn solve_upper_transposed(&self, x: &mut [f64]) {
        for row in 0..self.pivots {
            let (diagonal, right) = self.upper(row);
            x[row] /= diagonal;
            let factor = -x[row];
            add_scaled(&mut x[row + 1..], factor, right);
        }
    }

    fn solve_lower_transposed(&self, x: &mut [f64]) {
        for row in (0..x.len()).rev() {
            let factor = -x[row];
            add_scaled(x, factor, self.lower(row));
        }
    }
}

const ABSENT: u32 = u32::MAX;

struct Elimination<'a> {
    matrix: &'a Matrix,
    transposed: Matrix,
    order: &'a [u32],
    rank: Vec<u32>,
    /// What earlier fronts left over, filed under the first rank in it.
    waiting: Vec<Vec<Block>>,
    /// Each rank's index in the present front.
    place: Vec<u32>,
}

impl Elimination<'_> {
    /// The entries of a pivot's row that earlier fronts have not taken, by rank.
    fn remaining(&self, matrix: &Matrix, pivot: usize) -> impl Iterator<Item = (u32, f64)> {
        let entries = matrix.row(self.order[pivot] as usize).map(|(state, value)| (self.rank[state], value));
        entries.filter(move |&(rank, _)| rank as usize >= pivot)
    }

    /// The ranks in a pivot's row and column at the time of its elimination, but for those of its own front.
    fn reach(&self, pivot: usize) -> impl Iterator<Item = u32> {
        let original = self.remaining(self.matrix, pivot).chain(self.remaining(&self.transposed, pivot));
        let filled = self.waiting[pivot].iter().flat_map(|block| block.ranks.iter().copied());
        original.map(|(rank, _)| rank).chain(filled)
    }

    /// Eliminates rank `first`, along with the next ranks that reach no further than it does.
    fn front(&mut self, first: usize) -> Front {
        let mut ranks: Vec<_> = self.reach(first).collect();
        ranks.sort();
        ranks.dedup();
        ranks.shrink_to_fit();
        ranks.iter().enumerate().for_each(|(index, &rank)| self.place[rank as usize] = index as u32);
        let joins = |&index: &usize| {
            ranks[index] as usize == first + index
                && self.reach(first + index).all(|rank| self.place[rank as usize] != ABSENT)
        };
        let (width, pivots) = (ranks.len(), 1 + (1..ranks.len()).take_while(joins).count());

        let mut dense = vec![0.0; width * width];
        (0..pivots).for_each(|index| self.assemble(first + index, &mut dense, width));
        ranks.iter().for_each(|&rank| self.place[rank as usize] = ABSENT);
        with_simd!(SimdLevel::active(), _ => eliminate(&mut dense, width, pivots));

        let (pivot_rows, other_rows) = dense.split_at(pivots * width);
        let mut factors = Vec::with_capacity(pivots * (2 * width - pivots));
        let mut entries = Vec::with_capacity((width - pivots).pow(2));
        factors.extend_from_slice(pivot_rows);
        for row in other_rows.chunks(width) {
            factors.extend_from_slice(&row[..pivots]);
            entries.extend_from_slice(&row[pivots..]);
        }
        if let Some(&next) = ranks.get(pivots) {
            self.waiting[next as usize].push(Block { ranks: ranks[pivots..].to_vec(), entries });
        }
        Front { ranks, pivots, factors }
    }

    /// Adds a pivot's row and column of I − M, and the blocks that wait for it, to the front.
    fn assemble(&mut self, pivot: usize, dense: &mut [f64], width: usize) {
        let place = |rank: u32| self.place[rank as usize] as usize;
        let own = place(pivot as u32);
        dense[own * width + own] += 1.0;
        for (rank, value) in self.remaining(self.matrix, pivot) {
            dense[own * width + place(rank)] -= value;
        }
        for (rank, value) in self.remaining(&self.transposed, pivot).filter(|entry| place(entry.0) != own) {
            dense[place(rank) * width + own] -= value;
        }
        for Block { mut ranks, entries } in std::mem::take(&mut self.waiting[pivot]) {
            ranks.iter_mut().for_each(|rank| *rank = place(*rank) as u32);
            for (&row, entries) in ranks.iter().zip(entries.chunks(ranks.len())) {
                let row = &mut dense[row as usize * width..][..width];
                ranks.iter().zip(entries).for_each(|(&column, entry)| row[column as usize] += entry);
            }
        }
    }
}

/// Gaussian elimination of the first `pivots` columns, which end up holding L's multipliers.
#[inline(always)]
fn eliminate(dense: &mut [f64], width: usize, pivots: usize) {
    for panel in (0..pivots).step_by(PANEL) {
        for index in panel + 1..width {
            let (above, row) = dense[..(index + 1) * width].split_at_mut(index * width);
            let (mut pivot, end) = (panel, (panel + PANEL).min(pivots).min(index));
            while pivot + 4 <= end {
                subtract_rows::<4>(above, row, pivot);
                pivot += 4;
            }
            for pivot in pivot..end {
                subtract_rows::<1>(above, row, pivot);
            }
        }
    }
}

/// Clears N columns of `row`, from `first` on, in one pass over it.
#[inline(always)]
fn subtract_rows<const N: usize>(above: &[f64], row: &mut [f64], first: usize) {
    let width = row.len();
    let (head, tail) = row[first..].split_at_mut(N);
    let (mut multipliers, mut sources) = ([0.0; N], [&above[..0]; N]);
    for index in 0..N {
        let (source_head, source_tail) = above[(first + index) * width..][first..width].split_at(N);
        head[index] /= source_head[index];
        (multipliers[index], sources[index]) = (head[index], &source_tail[..tail.len()]);
        for column in index + 1..N {
            head[column] -= multipliers[index] * source_head[column];
        }
    }
    for (column, entry) in tail.iter_mut().enumerate() {
        for index in 0..N {
            *entry -= multipliers[index] * sources[index][column];
        }
    }
}
