//! Keeping different threads' small buffers on different cache lines.
//!
//! The allocator packs them side by side, and two collectors then fight over a line at every step.

/// Two lines, since CPUs fetch them in pairs.
const GAP_BYTES: usize = 128;

/// Gives `buffer` room for `len` items and a gap after them that is never written.
#[inline]
pub(crate) fn make_room<T>(buffer: &mut Vec<T>, len: usize) {
    let wanted = len + GAP_BYTES.div_ceil(size_of::<T>());
    if buffer.capacity() < wanted {
        buffer.reserve_exact(wanted.saturating_sub(buffer.len()));
        // Minibatches pick rows all over a large batch, and on small pages each would miss the TLB.
        surefoot_nn::ask_for_huge_pages(buffer.as_ptr(), len);
    }
}

/// `Vec::resize`, with a gap.
#[inline]
pub(crate) fn resize<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) {
    make_room(buffer, len);
    buffer.resize(len, T::default());
}

/// The items, with a gap after them.
pub(crate) fn spaced<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut buffer: Vec<T> = items.into_iter().collect();
    let len = buffer.len();
    make_room(&mut buffer, len);
    buffer
}

/// Appends `row` to `column`. For a few floats, a call to `memcpy` costs more than the copy.
#[inline(always)]
pub(crate) fn push(column: &mut Vec<f32>, row: &[f32]) {
    if row.len() <= 4 {
        row.iter().for_each(|&value| column.push(value))
    } else {
        column.extend_from_slice(row)
    }
}
