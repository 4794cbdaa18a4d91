//! Memory for testing generated code: an access past its end stops the process.

use std::io;

/// What the bytes in front of the contents hold.
const FILLER: u8 = 0xc3;

/// A copy of some bytes that ends where an inaccessible page starts.
pub struct GuardedBuffer {
    mapping: *mut u8,
    /// The accessible bytes: whole pages, with the contents last.
    accessible: usize,
    mapped: usize,
    length: usize,
}

impl GuardedBuffer {
    /// Copies `contents`.
    ///
    /// # Errors
    ///
    /// If the memory cannot be mapped.
    pub fn new(contents: &[u8]) -> io::Result<GuardedBuffer> {
        // SAFETY: `sysconf` only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let accessible = (contents.len() + 64).next_multiple_of(page);
        let (mapped, flags) = (accessible + page, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no memory that exists.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let buffer = GuardedBuffer { mapping: mapping.cast(), accessible, mapped, length: contents.len() };
        // SAFETY: the range lies in the buffer's own mapping.
        if unsafe { libc::mprotect(mapping, accessible, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the range is now writable, and nothing else refers to it.
        let all = unsafe { std::slice::from_raw_parts_mut(buffer.mapping, accessible) };
        let (front, back) = all.split_at_mut(accessible - contents.len());
        front.fill(FILLER);
        back.copy_from_slice(contents);
        Ok(buffer)
    }

    /// Where the contents start.
    pub fn address(&self) -> *mut u8 {
        self.mapping.wrapping_add(self.accessible - self.length)
    }

    fn front_and_contents(&self) -> (&[u8], &[u8]) {
        // SAFETY: the range is readable and initialized for as long as the buffer lives.
        unsafe { std::slice::from_raw_parts(self.mapping, self.accessible) }
            .split_at(self.accessible - self.length)
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        self.front_and_contents().1
    }

    /// Whether nothing has written in front of the contents.
    pub fn is_front_intact(&self) -> bool {
        let front = self.front_and_contents().0;
        front[0] == FILLER && front[1..] == front[..front.len() - 1]
    }
}

impl Drop for GuardedBuffer {
    fn drop(&mut self) {
        // SAFETY: the mapping is the buffer's own, and no borrow of it is left.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}
