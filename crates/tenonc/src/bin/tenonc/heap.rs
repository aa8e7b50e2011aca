//! The system's allocator, with the start of each thread's heap in huge pages.
//!
//! Faulting it in 4 KiB at a time takes 8% of a short compile, and up to 12% on two threads. Linux gives huge pages only
//! to those who ask, glibc asks only if the environment says so, and `mimalloc`, which does ask, loses the gain by
//! touching half as much memory again. Neither an allocator nor `madvise` has a safe interface.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Room for the passes' buffers. More gains little, and costs 4 ms a page where a hypervisor has taken idle ones back.
const HUGE_HEAP: usize = 3 * HUGE_PAGE;
/// Only a huge function needs such a block, and it is read again and again.
const HUGE_BLOCK: usize = 4 * HUGE_PAGE;
/// A smaller module would not repay the first huge page.
const LARGE_INPUT: usize = 100 << 10;
/// A thread that wants a block this large has work to do.
const LARGE: usize = 64 << 10;
/// Nearly the largest block that glibc takes from a thread's heap, rather than mapping it apart.
const RESERVE: Layout = Layout::new::<[u8; 30 << 20]>();

#[global_allocator]
static HEAP: Heap = Heap;

static HAS_LARGE_INPUT: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HAS_RESERVE: Cell<bool> = const { Cell::new(false) };
}

pub fn expect_input(bytes: usize) {
    HAS_LARGE_INPUT.fetch_or(bytes >= LARGE_INPUT, Ordering::Relaxed);
}

struct Heap;

// SAFETY: every block comes from `System`, and goes back to it, with the caller's own layout.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        obtain(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        obtain(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        obtain(bytes, || unsafe { System.realloc(block, layout, bytes) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn obtain(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if bytes >= LARGE && HAS_LARGE_INPUT.load(Ordering::Relaxed) && !HAS_RESERVE.replace(true) {
        reserve();
    }
    let block = allocate();
    if bytes >= HUGE_BLOCK {
        ask_for_huge_pages(block, bytes);
    }
    block
}

/// Grows this thread's heap ahead of need, so that there is something to ask about.
#[cold]
fn reserve() {
    // SAFETY: the layout is not empty, and each block is released or shrunk once, with that layout.
    unsafe {
        // The first block of this size is mapped apart. Releasing it makes glibc take the next from the heap.
        let first = black_box(System.alloc(RESERVE));
        if !first.is_null() {
            System.dealloc(first, RESERVE);
        }
        let block = System.alloc(RESERVE);
        if !block.is_null() {
            let lead = HUGE_PAGE - block.addr() % HUGE_PAGE;
            ask_for_huge_pages(block.wrapping_add(lead), HUGE_HEAP);
            // What lies before the first huge page stays taken, and is never touched.
            black_box(System.realloc(block, RESERVE, lead));
        }
    }
}

#[cold]
fn ask_for_huge_pages(block: *mut u8, bytes: usize) {
    let lead = block.addr() % PAGE;
    // SAFETY: this advice changes no contents, whatever the range holds. If it is refused, pages stay small.
    unsafe { libc::madvise(block.wrapping_sub(lead).cast(), lead + bytes, libc::MADV_HUGEPAGE) };
}
