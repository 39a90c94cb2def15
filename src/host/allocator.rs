//! Ends the program with a message and exit status 2 when memory runs out, where Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;

use rustix::process::{Resource, getrlimit};

const MESSAGE: &str = "\nerror: out of memory: run fewer cases at once (--jobs 1, where the command \
                       has it), use a smaller model or data set, or raise the limit (ulimit -v)\n";

/// The system's allocator, for the program's `main`.
#[derive(Debug)]
pub struct Allocator;

impl Allocator {
    /// Call this before any thread starts.
    ///
    /// glibc reserves 64 MiB of address space for each thread's heap. Under `ulimit -v` that leaves
    /// nothing for the job, so all threads then share one heap.
    pub fn adapt_to_limits() {
        if getrlimit(Resource::As).current.is_some() {
            #[cfg(target_env = "gnu")]
            // SAFETY: it takes two integers, and no other thread is in the allocator yet.
            unsafe {
                libc::mallopt(libc::M_ARENA_MAX, 1)
            };
        }
    }
}

/// Gives the pages of freed memory back to the system. Until then only the thread that freed
/// them can use them again, and that use does not show as growth.
pub fn release_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes an integer, and touches only memory that is free, under the allocator's locks.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Must not allocate, and must not wait for a lock that the failing thread may hold.
fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        rustix::io::write(io::stderr(), MESSAGE.as_bytes()).ok();
        signal_hook::low_level::exit(2);
    }
    memory
}

// SAFETY: each call goes to `System` with the caller's own arguments, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and `memory` came from `System`.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and `memory` came from `System`.
        unsafe { System.dealloc(memory, layout) }
    }
}
