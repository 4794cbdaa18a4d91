//! Addresses that stay the same while the code behind them is replaced.
//!
//! An entry point is a jump through a cell. The jumps fill a page that is sealed once, and the cells
//! the page after it, so a replacement is one atomic store and never touches code.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use hemi_backends::{STUB_BYTES, jump_stub};
use hemi_microarch::Arch;

use crate::mapping::{Mapping, page_bytes};

/// A growing set of entry points, which are freed when it is dropped.
#[derive(Default)]
pub struct EntryPoints {
    pages: Vec<Mapping>,
    count: usize,
}

impl EntryPoints {
    /// Adds an entry point, and returns its number. It must be pointed somewhere before it is called.
    ///
    /// # Errors
    ///
    /// If memory is short.
    pub fn add(&mut self) -> io::Result<usize> {
        let page = page_bytes();
        if self.count == self.pages.len() * (page / STUB_BYTES) {
            let mut mapping = Mapping::new(2 * page, page)?;
            let arch = Arch::host().ok_or(io::ErrorKind::Unsupported)?;
            let places = (mapping.start() as u64..).step_by(STUB_BYTES);
            for (stub, place) in mapping.bytes()[..page].as_chunks_mut().0.iter_mut().zip(places) {
                *stub = jump_stub(arch, place, place + page as u64);
            }
            mapping.seal(0..page, true)?;
            self.pages.push(mapping);
        }
        self.count += 1;
        Ok(self.count - 1)
    }

    /// The address to call.
    ///
    /// # Panics
    ///
    /// If there is no entry point of that number.
    pub fn address(&self, number: usize) -> *const u8 {
        assert!(number < self.count, "the entry point exists");
        let per_page = page_bytes() / STUB_BYTES;
        std::ptr::with_exposed_provenance(
            self.pages[number / per_page].start() + number % per_page * STUB_BYTES,
        )
    }

    /// Makes the calls that start from now on go to `target`.
    ///
    /// # Panics
    ///
    /// If there is no entry point of that number.
    pub fn point(&self, number: usize, target: *const u8) {
        let cell = self.address(number).wrapping_add(page_bytes()).cast_mut().cast();
        // SAFETY: the cell is aligned, in the writable page after its jump, and is only accessed atomically.
        unsafe { AtomicUsize::from_ptr(cell) }.store(target.expose_provenance(), Ordering::Release);
    }
}
