//! How a product finds its operands.
#![allow(unsafe_code)]

/// Where the elements of A and the rows of C lie.
///
/// # Safety
/// A product checks its operands' lengths against [`Places::reach`] alone, and then reads and writes unchecked.
/// So for every `i < rows` and `k < depth`, `a_row(i) + a_column(k)` and `c_row(i)` must not exceed the two offsets
/// that `reach(rows, depth)` returns, and each method must give the same answer every time.
pub(crate) unsafe trait Places: Copy {
    /// Element (i, k) of A is at `a_row(i) + a_column(k)`.
    fn a_row(self, row: usize) -> usize;
    fn a_column(self, column: usize) -> usize;
    fn c_row(self, row: usize) -> usize;
    /// The last element of A, and the start of the last row of C.
    fn reach(self, rows: usize, depth: usize) -> (usize, usize);
}

/// Plain matrices. Swapping A's two strides transposes it.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub a: (usize, usize),
    pub c: usize,
}

// SAFETY: every offset grows with its index, so the last indices have the largest.
unsafe impl Places for Strided {
    #[inline(always)]
    fn a_row(self, row: usize) -> usize {
        row * self.a.0
    }

    #[inline(always)]
    fn a_column(self, column: usize) -> usize {
        column * self.a.1
    }

    #[inline(always)]
    fn c_row(self, row: usize) -> usize {
        row * self.c
    }

    #[inline(always)]
    fn reach(self, rows: usize, depth: usize) -> (usize, usize) {
        (self.a_row(rows - 1) + self.a_column(depth - 1), self.c_row(rows - 1))
    }
}

/// Listed offsets, which let a convolution read its patches where they are.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub a_rows: &'a [u32],
    pub a_columns: &'a [u32],
    pub c_rows: &'a [u32],
}

// SAFETY: `reach` takes the largest of the listed offsets, which cannot change while they are borrowed.
unsafe impl Places for Listed<'_> {
    #[inline(always)]
    fn a_row(self, row: usize) -> usize {
        self.a_rows[row] as usize
    }

    #[inline(always)]
    fn a_column(self, column: usize) -> usize {
        self.a_columns[column] as usize
    }

    #[inline(always)]
    fn c_row(self, row: usize) -> usize {
        self.c_rows[row] as usize
    }

    #[inline(always)]
    fn reach(self, rows: usize, depth: usize) -> (usize, usize) {
        #[inline(always)]
        fn last(offsets: &[u32]) -> usize {
            offsets.iter().fold(0, |last, &offset| last.max(offset)) as usize
        }
        (last(&self.a_rows[..rows]) + last(&self.a_columns[..depth]), last(&self.c_rows[..rows]))
    }
}
