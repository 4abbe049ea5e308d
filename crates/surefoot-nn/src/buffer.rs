//! Aligned storage, and the padding that lets kernels run without remainder loops.

use std::ops::{Deref, DerefMut};

use aligned_vec::{AVec, ConstAlign};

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

/// Two cache lines, since CPUs fetch them in pairs and threads must not share a pair.
const ALIGNMENT: usize = 128;

/// Floats that start on a cache line.
#[derive(Clone, Debug)]
pub struct Buffer(AVec<f32, ConstAlign<ALIGNMENT>>);

impl Buffer {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.grow(len);
        buffer
    }

    /// A copy of `values`.
    pub fn from_slice(values: &[f32]) -> Self {
        Self(AVec::from_slice(ALIGNMENT, values))
    }

    /// The first `len` floats, after appending zeros if there are fewer.
    #[inline]
    pub fn grow(&mut self, len: usize) -> &mut [f32] {
        if self.0.len() < len {
            self.0.resize(len, 0.0);
        }
        &mut self.0[..len]
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self(AVec::new(ALIGNMENT))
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
