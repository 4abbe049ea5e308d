//! Rows of inputs. The pixels of byte images stay bytes, which saves three quarters of their memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The values of each type in one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowWidth {
    /// The pixels of the byte images, one image after another.
    pub pixels: usize,
    /// Everything else.
    pub floats: usize,
}

impl RowWidth {
    /// A row without pixels.
    pub fn of_floats(floats: usize) -> Self {
        Self { pixels: 0, floats }
    }

    /// The memory that a row takes.
    pub fn bytes(self) -> usize {
        self.pixels + self.floats * size_of::<f32>()
    }
}

/// Row after row of pixels, and row after row of floats.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Rows {
    pub width: RowWidth,
    #[serde(with = "crate::as_bytes")]
    pub pixels: Vec<u8>,
    #[serde(with = "crate::as_bytes")]
    pub floats: Vec<f32>,
}

/// Borrowed [`Rows`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RowsRef<'a> {
    pub width: RowWidth,
    pub pixels: &'a [u8],
    pub floats: &'a [f32],
}

impl Rows {
    /// Borrows them.
    #[inline]
    pub fn view(&self) -> RowsRef<'_> {
        RowsRef { width: self.width, pixels: &self.pixels, floats: &self.floats }
    }

    /// Keeps the first `count` rows, and all of the memory.
    pub fn truncate(&mut self, count: usize) {
        self.pixels.truncate(count * self.width.pixels);
        self.floats.truncate(count * self.width.floats);
    }

    /// Adds `other` at the end.
    pub fn extend(&mut self, other: RowsRef) {
        if other.count() > 0 {
            self.width = other.width;
            self.pixels.extend_from_slice(other.pixels);
            self.floats.extend_from_slice(other.floats);
        }
    }
}

impl<'a> RowsRef<'a> {
    /// Rows of `width` floats, without pixels.
    #[inline]
    pub fn of_floats(floats: &'a [f32], width: usize) -> Self {
        Self { width: RowWidth::of_floats(width), pixels: &[], floats }
    }

    /// The number of rows.
    #[inline]
    pub fn count(self) -> usize {
        let RowWidth { pixels, floats } = self.width;
        self.floats.len().checked_div(floats).or(self.pixels.len().checked_div(pixels)).unwrap_or(0)
    }

    /// The rows in `range`.
    #[inline]
    pub fn slice(self, Range { start, end }: Range<usize>) -> Self {
        let RowWidth { pixels, floats } = self.width;
        Self {
            pixels: &self.pixels[start * pixels..end * pixels],
            floats: &self.floats[start * floats..end * floats],
            ..self
        }
    }

    /// The row at `index`.
    #[inline]
    pub fn row(self, index: usize) -> Self {
        self.slice(index..index + 1)
    }

    /// A copy of the rows at `indices`.
    pub fn gather(self, indices: impl IntoIterator<Item = usize>) -> Rows {
        let mut rows = Rows { width: self.width, ..Rows::default() };
        indices.into_iter().for_each(|index| rows.extend(self.row(index)));
        rows
    }
}
