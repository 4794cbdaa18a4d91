//! Thread-local data. The dynamic loader knows nothing of an image, so its code calls [`address`] in
//! place of `__tls_get_addr`. Each thread gets a copy of all the image's thread-local data when it
//! first asks, and the copies are freed with the image.

use std::ffi::CString;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use crate::mapping::Mapping;
use crate::process;

/// The thread-local data of one image.
pub(crate) struct ThreadData {
    key: libc::pthread_key_t,
    template: Vec<u8>,
    align: usize,
    copies: Mutex<Vec<Mapping>>,
}

impl ThreadData {
    pub(crate) fn new(template: Vec<u8>, align: usize) -> io::Result<ThreadData> {
        let mut key = 0;
        // SAFETY: the pointer is to a local key, and there is no destructor to run.
        match unsafe { libc::pthread_key_create(&raw mut key, None) } {
            0 => Ok(ThreadData { key, template, align, copies: Mutex::default() }),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }

    /// The address of the calling thread's copy.
    fn copy(&self) -> usize {
        // SAFETY: the key is valid until `self` is dropped.
        let known = unsafe { libc::pthread_getspecific(self.key) };
        if !known.is_null() {
            return known.addr();
        }
        let mut copy =
            Mapping::new(self.template.len(), self.align).expect("there is memory for a thread's data");
        copy.bytes().copy_from_slice(&self.template);
        let start = copy.start();
        self.copies.lock().unwrap_or_else(PoisonError::into_inner).push(copy);
        // SAFETY: the key is valid, and its value is only read back above.
        unsafe { libc::pthread_setspecific(self.key, std::ptr::without_provenance(start)) };
        start
    }
}

impl Drop for ThreadData {
    fn drop(&mut self) {
        // SAFETY: the key is valid, and nothing uses it afterwards.
        unsafe { libc::pthread_key_delete(self.key) };
    }
}

/// One thread-local symbol.
pub(crate) enum Variable {
    /// At this offset in each copy.
    Defined(Arc<ThreadData>, usize),
    /// In the program or one of its libraries.
    Imported(CString),
}

/// What the code holds for a variable. It has the layout of aarch64's descriptor of thread-local data.
#[repr(C)]
pub(crate) struct Descriptor<'a> {
    resolver: usize,
    variable: &'a Variable,
}

impl Descriptor<'_> {
    pub(crate) fn words(variable: &Arc<Variable>) -> [usize; 2] {
        [(distance as *const ()).expose_provenance(), Arc::as_ptr(variable).expose_provenance()]
    }
}

/// The address of the calling thread's copy of a variable.
pub(crate) extern "C" fn address(descriptor: &Descriptor) -> usize {
    match descriptor.variable {
        Variable::Defined(data, offset) => data.copy() + offset,
        Variable::Imported(name) => process::find(name).unwrap_or(0),
    }
}

/// The distance of that copy from the thread pointer. hemi's code keeps nothing in volatile registers
/// across this call, as other compilers' does.
extern "C" fn distance(descriptor: &Descriptor) -> usize {
    address(descriptor).wrapping_sub(thread_pointer())
}

#[cfg(target_arch = "aarch64")]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads a register that user code may read.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags))
    };
    pointer
}

/// Other targets call [`address`].
#[cfg(not(target_arch = "aarch64"))]
fn thread_pointer() -> usize {
    0
}
