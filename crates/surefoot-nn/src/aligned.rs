//! An allocator that keeps buffers on their own cache lines, and large ones on huge pages.

#![allow(unsafe_code)]

use std::alloc::{AllocError, Allocator, Global, Layout};
use std::ptr::NonNull;

/// Two cache lines, since CPUs fetch them in pairs and threads must not share a pair.
const ALIGNMENT: usize = 128;
const HUGE_PAGE: usize = 2 << 20;

/// Asks that the huge pages which lie within `len` items from `start` be used as such. It may be ignored.
pub fn ask_for_huge_pages<T>(start: *const T, len: usize) {
    let (first, end) =
        (start.addr().next_multiple_of(HUGE_PAGE), start.wrapping_add(len).addr() / HUGE_PAGE * HUGE_PAGE);
    if first < end {
        // SAFETY: this advice changes no content, wherever it points.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.with_addr(first).cast_mut().cast(), end - first, libc::MADV_HUGEPAGE)
        };
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Aligned;

/// Large weights are read across their rows, and on small pages each few rows would miss the TLB.
fn widened(layout: Layout) -> Result<Layout, AllocError> {
    let alignment = if layout.size() < HUGE_PAGE / 2 { ALIGNMENT } else { HUGE_PAGE };
    Ok(layout.align_to(alignment).map_err(|_| AllocError)?.pad_to_align())
}

// SAFETY: every block comes from `Global` and goes back to it with the same widened layout. A block reports only the
// size that was asked for, so that is the one size with which it can be returned.
unsafe impl Allocator for Aligned {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let wide = widened(layout)?;
        let start = Global.allocate(wide)?.cast::<u8>();
        if wide.align() == HUGE_PAGE {
            ask_for_huge_pages(start.as_ptr(), wide.size().min(layout.size() + HUGE_PAGE / 2));
        }
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        let wide = widened(layout).expect("it was allocated with this layout");
        // SAFETY: `allocate` got this block from `Global` with that layout.
        unsafe { Global.deallocate(start, wide) }
    }
}
