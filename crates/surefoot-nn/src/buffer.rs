//! Aligned storage, and the padding that lets kernels run without remainder loops.

use std::ops::{Deref, DerefMut};

use crate::aligned::Aligned;

/// Floats in the widest vector, and in a cache line. Padding to it gives every CPU one memory layout.
pub(crate) const LANES: usize = 16;

/// `width` rounded up to whole vectors.
pub(crate) fn padded(width: usize) -> usize {
    width.next_multiple_of(LANES)
}

/// The distance between rows of `width` floats. Large powers of two would put a whole column in one cache set.
pub(crate) fn stride(width: usize) -> usize {
    let padded = padded(width);
    if padded.is_multiple_of(8 * LANES) { padded + LANES } else { padded }
}

/// Floats that start on a cache line.
#[derive(Debug)]
pub struct Buffer(Vec<f32, Aligned>);

impl Buffer {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.grow(len);
        buffer
    }

    /// A copy of `values`.
    pub fn from_slice(values: &[f32]) -> Self {
        let mut floats = Vec::with_capacity_in(values.len(), Aligned);
        floats.extend_from_slice(values);
        Self(floats)
    }

    /// The first `len` floats, after appending zeros if there are fewer.
    #[inline]
    pub fn grow(&mut self, len: usize) -> &mut [f32] {
        if self.0.len() < len {
            std::hint::cold_path();
            self.0.reserve_exact(len - self.0.len());
            self.0.resize(len, 0.0);
        }
        &mut self.0[..len]
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from_slice(self)
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self(Vec::new_in(Aligned))
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}
