//! Multifrontal LU factors of I − M (Duff and Reid 1983).
//!
//! I − M is diagonally dominant, so elimination is stable without pivoting. That allows a symmetric
//! minimum-degree order, which fills in far less than the column order that a general sparse LU needs.

use std::ops::Range;

use super::dense::Dense;
use super::{Matrix, Side};
use crate::table::{add_scaled, dot};

/// The most entries in L, which keeps both factors within about 1 GB.
const MAX_FILL: usize = 60_000_000;
const MAX_MULTIPLICATIONS: usize = 60_000_000_000;

/// A dense square block over some states, which are named by their rank in the elimination order.
struct Block {
    ranks: Vec<u32>,
    entries: Vec<f64>,
}

/// States that were eliminated together, and the later ones that they touch.
struct Front {
    pivots: usize,
    ranks: Range<usize>,
    /// The pivots' part of each triangle.
    entries: Range<usize>,
}

/// I − M = LDU, in the elimination order.
#[derive(Default)]
pub struct Lu {
    order: Vec<u32>,
    fronts: Vec<Front>,
    ranks: Vec<u32>,
    /// L by columns and U by rows, without their unit diagonals. Swapping them transposes the matrix.
    lower: Vec<f64>,
    upper: Vec<f64>,
    diagonal: Vec<f64>,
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
            dense: Dense::default(),
        };
        // Merged fronts store some zeros.
        let [lower, upper] = [(); 2].map(|()| Vec::with_capacity(cost.lnz * 3 / 2));
        let mut lu = Self { lower, upper, ..Self::default() };
        while lu.diagonal.len() < size {
            elimination.next_front(&mut lu);
        }
        Some(Self { order, ..lu })
    }

    pub fn solve(&self, side: Side, b: &[f64]) -> Vec<f64> {
        let (lower, upper) = match side {
            Side::Plain => (&self.lower, &self.upper),
            Side::Transposed => (&self.upper, &self.lower),
        };
        let mut x: Vec<_> = self.order.iter().map(|&state| b[state as usize]).collect();
        self.substitute(self.fronts.iter(), &mut x, |front, x| {
            let mut columns = &lower[front.entries.clone()];
            for pivot in 0..front.pivots {
                let (solved, rest) = x.split_at_mut(pivot + 1);
                add_scaled(rest, -solved[pivot], columns);
                columns = &columns[rest.len()..];
            }
        });
        x.iter_mut().zip(&self.diagonal).for_each(|(x, diagonal)| *x /= diagonal);
        self.substitute(self.fronts.iter().rev(), &mut x, |front, x| {
            let mut end = front.entries.end;
            for pivot in (0..front.pivots).rev() {
                let start = end - (x.len() - pivot - 1);
                x[pivot] -= dot(&upper[start..end], &x[pivot + 1..]);
                end = start;
            }
        });
        let mut solution = vec![0.0; b.len()];
        self.order.iter().zip(x).for_each(|(&state, x)| solution[state as usize] = x);
        solution
    }

    /// Runs `step` on each front's own part of `x`.
    fn substitute<'a>(
        &self,
        fronts: impl Iterator<Item = &'a Front>,
        x: &mut [f64],
        step: impl Fn(&Front, &mut [f64]),
    ) {
        let mut local = Vec::new();
        for front in fronts {
            let ranks = &self.ranks[front.ranks.clone()];
            local.clear();
            local.extend(ranks.iter().map(|&rank| x[rank as usize]));
            step(front, &mut local);
            ranks.iter().zip(&local).for_each(|(&rank, &value)| x[rank as usize] = value);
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
    dense: Dense,
}

impl Elimination<'_> {
    /// Calls `visit` with the row, column and value of each entry of M that is left in a pivot's row or column.
    fn for_each_entry(&self, pivot: u32, mut visit: impl FnMut(u32, u32, f64)) {
        let state = self.order[pivot as usize] as usize;
        for (other, value) in self.matrix.row(state).filter(|entry| self.rank[entry.0] >= pivot) {
            visit(pivot, self.rank[other], value);
        }
        for (other, value) in self.transposed.row(state).filter(|entry| self.rank[entry.0] > pivot) {
            visit(self.rank[other], pivot, value);
        }
    }

    /// Appends the ranks of the front that starts at `first`, and returns how many of them are its pivots.
    /// The next rank joins while that widens the front only a little, as a few zeros cost less than a new front.
    fn gather(&mut self, first: usize, ranks: &mut Vec<u32>) -> usize {
        let (start, mut place, mut pivots) = (ranks.len(), std::mem::take(&mut self.place), 0);
        let mut zeros = 0;
        while pivots == 0 || place.get(first + pivots).is_some_and(|&place| place != ABSENT) {
            let before = ranks.len();
            let mut reach = |rank: u32| {
                if std::mem::replace(&mut place[rank as usize], 0) == ABSENT {
                    ranks.push(rank);
                }
            };
            self.for_each_entry((first + pivots) as u32, |row, column, _| reach(row.max(column)));
            self.waiting[first + pivots].iter().flat_map(|block| &block.ranks).for_each(|&rank| reach(rank));
            zeros += pivots * (ranks.len() - before);
            if zeros > 32 + 2 * (before - start) {
                ranks.drain(before..).for_each(|rank| place[rank as usize] = ABSENT);
                break;
            }
            pivots += 1;
        }
        ranks[start..].sort_unstable();
        ranks[start..].iter().zip(0..).for_each(|(&rank, index)| place[rank as usize] = index);
        self.place = place;
        pivots
    }

    /// Adds up the pivots' rows and columns of I − M, and the blocks that wait for them.
    fn assemble(&mut self, pivots: &[u32], dense: &mut Dense) {
        let place = |rank: u32| self.place[rank as usize] as usize;
        for (index, &pivot) in pivots.iter().enumerate() {
            dense.row(index)[index] += 1.0;
            self.for_each_entry(pivot, |row, column, value| dense.row(place(row))[place(column)] -= value);
            for Block { mut ranks, entries } in std::mem::take(&mut self.waiting[pivot as usize]) {
                ranks.iter_mut().for_each(|rank| *rank = place(*rank) as u32);
                for (&row, entries) in ranks.iter().zip(entries.chunks(ranks.len())) {
                    let row = dense.row(row as usize);
                    ranks.iter().zip(entries).for_each(|(&column, entry)| row[column as usize] += entry);
                }
            }
        }
    }

    fn next_front(&mut self, lu: &mut Lu) {
        let (first_rank, first_entry) = (lu.ranks.len(), lu.lower.len());
        let pivots = self.gather(lu.diagonal.len(), &mut lu.ranks);
        let (ranks, mut dense) = (&lu.ranks[first_rank..], std::mem::take(&mut self.dense));
        dense.clear(ranks.len());
        self.assemble(&ranks[..pivots], &mut dense);
        ranks.iter().for_each(|&rank| self.place[rank as usize] = ABSENT);
        dense.eliminate(pivots);

        for pivot in 0..pivots {
            let diagonal = dense.row(pivot)[pivot];
            let inverse = 1.0 / diagonal;
            lu.diagonal.push(diagonal);
            lu.upper.extend(dense.row(pivot)[pivot + 1..].iter().map(|entry| entry * inverse));
            lu.lower.extend((pivot + 1..ranks.len()).map(|row| dense.row(row)[pivot] * inverse));
        }
        if let Some(&next) = ranks.get(pivots) {
            let mut entries = Vec::with_capacity((ranks.len() - pivots).pow(2));
            (pivots..ranks.len()).for_each(|row| entries.extend_from_slice(&dense.row(row)[pivots..]));
            self.waiting[next as usize].push(Block { ranks: ranks[pivots..].to_vec(), entries });
        }
        lu.fronts.push(Front {
            pivots,
            ranks: first_rank..lu.ranks.len(),
            entries: first_entry..lu.lower.len(),
        });
        self.dense = dense;
    }
}

#[test]
fn merged_fronts_stay_narrow_along_a_chain() {
    let neighbours = |row: usize| [(row.saturating_sub(1), 0.4), ((row + 1).min(999), 0.4)].into_iter();
    let lu = Lu::new(&Matrix::from_rows(1000, neighbours)).unwrap();
    assert!(lu.lower.len() < 10 * 1000, "{} entries", lu.lower.len());
}
