//! What the running process offers: its symbols, and its unwinder.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

/// The address of a symbol of the program, of a library that it has loaded, or of the maths library.
/// For thread-local data it is that of the calling thread's copy.
pub(crate) fn find(name: &CStr) -> Option<usize> {
    static MATHS: OnceLock<usize> = OnceLock::new();
    let search = |library| {
        // SAFETY: the name ends in a zero byte, and the handle is a default or one that stays open.
        Some(unsafe { libc::dlsym(library, name.as_ptr()) }.expose_provenance())
            .filter(|&address| address != 0)
    };
    search(libc::RTLD_DEFAULT).or_else(|| {
        // SAFETY: loading the C library's own maths library has no effect on the program.
        let open = || unsafe { libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_NOW) }.expose_provenance();
        search(std::ptr::with_exposed_provenance_mut(*MATHS.get_or_init(open)))
    })
}

pub(crate) fn find_by_name(name: &str) -> Option<usize> {
    find(&CString::new(name).ok()?)
}

unsafe extern "C" {
    fn __register_frame(table: *const u8);
    fn __deregister_frame(table: *const u8);
}

/// An `.eh_frame` table that the unwinder knows until this is dropped.
pub(crate) struct RegisteredFrames(usize);

impl RegisteredFrames {
    /// # Safety
    ///
    /// `table` must be the address of a well-formed table that ends in a zero word, and that stays
    /// unchanged for as long as the result lives.
    pub(crate) unsafe fn new(table: usize) -> RegisteredFrames {
        // SAFETY: the caller vouches for the table.
        unsafe { __register_frame(std::ptr::with_exposed_provenance(table)) };
        RegisteredFrames(table)
    }
}

impl Drop for RegisteredFrames {
    fn drop(&mut self) {
        // SAFETY: the table was registered once, and is still there.
        unsafe { __deregister_frame(std::ptr::with_exposed_provenance(self.0)) };
    }
}
