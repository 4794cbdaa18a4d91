//! Pages that are first written, and then sealed.

use std::io;
use std::ops::Range;

use crate::instruction_cache;

pub(crate) fn page_bytes() -> usize {
    // SAFETY: `sysconf` only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Memory of the process's own, which starts zeroed and writable, and is freed on drop.
pub(crate) struct Mapping {
    /// The address and the length of all that is mapped.
    whole: (usize, usize),
    start: usize,
    length: usize,
    sealed: bool,
}

impl Mapping {
    /// Maps `length` bytes at a multiple of `align`.
    pub(crate) fn new(length: usize, align: usize) -> io::Result<Mapping> {
        let mapped = length.max(1) + align.saturating_sub(page_bytes());
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no memory that exists.
        let pointer = unsafe { libc::mmap(std::ptr::null_mut(), mapped, access, flags, -1, 0) };
        if pointer == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let address = pointer.expose_provenance();
        Ok(Mapping {
            whole: (address, mapped),
            start: address.next_multiple_of(align),
            length,
            sealed: false,
        })
    }

    pub(crate) fn start(&self) -> usize {
        self.start
    }

    /// The contents, until a part is sealed.
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        assert!(!self.sealed, "sealed memory is not written");
        // SAFETY: the range is mapped, initialized and writable, and the borrow of `self` is unique.
        unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(self.start), self.length)
        }
    }

    /// Makes whole pages read-only, and executable if so asked.
    pub(crate) fn seal(&mut self, part: Range<usize>, executable: bool) -> io::Result<()> {
        assert!(part.end <= self.length, "the part is within the mapping");
        self.sealed = true;
        let access = libc::PROT_READ | if executable { libc::PROT_EXEC } else { 0 };
        let pointer = std::ptr::with_exposed_provenance_mut(self.start + part.start);
        // SAFETY: the pages are the mapping's own, and no slice of them is borrowed or will be again.
        match unsafe { libc::mprotect(pointer, part.len(), access) } {
            0 if executable => instruction_cache::publish(self.start + part.start..self.start + part.end),
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are the mapping's own, and no borrow of them is left.
        unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(self.whole.0), self.whole.1) };
    }
}
