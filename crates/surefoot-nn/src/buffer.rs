//! Aligned storage, and the padding that lets kernels run without remainder loops.

use std::ops::{Deref, DerefMut};

use aligned_vec::{AVec, RuntimeAlign};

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
const HUGE_PAGE: usize = 2 << 20;

/// Asks that the huge pages which lie within `len` items from `start` be used as such. It may be ignored.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn ask_for_huge_pages<T>(start: *const T, len: usize) {
    let (first, end) =
        (start.addr().next_multiple_of(HUGE_PAGE), start.wrapping_add(len).addr() / HUGE_PAGE * HUGE_PAGE);
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    if first < end {
        // SAFETY: this advice changes no content, wherever it points.
        unsafe { libc::madvise(start.with_addr(first).cast_mut().cast(), end - first, libc::MADV_HUGEPAGE) };
    }
}

/// Floats that start on a cache line.
#[derive(Debug)]
pub struct Buffer(AVec<f32, RuntimeAlign>);

impl Buffer {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::default();
        buffer.grow(len);
        buffer
    }

    /// A copy of `values`.
    pub fn from_slice(values: &[f32]) -> Self {
        Self::with_room(values, values.len())
    }

    /// Large weights are read across their rows, and on small pages each few rows would miss the TLB.
    fn with_room(values: &[f32], len: usize) -> Self {
        let bytes = len * size_of::<f32>();
        let alignment = if bytes < HUGE_PAGE / 2 { ALIGNMENT } else { HUGE_PAGE };
        let mut floats = AVec::with_capacity(alignment, bytes.next_multiple_of(alignment) / size_of::<f32>());
        if alignment == HUGE_PAGE {
            ask_for_huge_pages(
                floats.as_ptr(),
                floats.capacity().min((bytes + HUGE_PAGE / 2) / size_of::<f32>()),
            );
        }
        floats.extend_from_slice(values);
        Self(floats)
    }

    /// The first `len` floats, after appending zeros if there are fewer.
    #[inline]
    pub fn grow(&mut self, len: usize) -> &mut [f32] {
        if self.0.len() < len {
            self.extend_to(len);
        }
        &mut self.0[..len]
    }

    #[cold]
    fn extend_to(&mut self, len: usize) {
        if self.0.capacity() < len {
            *self = Self::with_room(self, len);
        }
        self.0.resize(len, 0.0);
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from_slice(self)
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
