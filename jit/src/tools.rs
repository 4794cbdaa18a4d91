//! Tells debuggers and profilers of generated code.
//!
//! A debugger sets a breakpoint on `__jit_debug_register_code`, and there reads an ELF object from
//! the list in `__jit_debug_descriptor`, as "JIT Compilation Interface" in gdb's manual describes.
//! `perf` reads the names of address ranges from `/tmp/perf-PID.map`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, PoisonError};

#[repr(C)]
struct Entry {
    next: AtomicPtr<Entry>,
    previous: AtomicPtr<Entry>,
    address: usize,
    size: u64,
    object: Vec<u8>,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: AtomicU32,
    relevant: AtomicPtr<Entry>,
    first: AtomicPtr<Entry>,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// SAFETY: the interface reserves this name for exactly this purpose.
#[unsafe(no_mangle)]
static __jit_debug_descriptor: Descriptor = Descriptor {
    version: 1,
    action: AtomicU32::new(0),
    relevant: AtomicPtr::new(null_mut()),
    first: AtomicPtr::new(null_mut()),
};

// SAFETY: the interface reserves this name for exactly this purpose.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&__jit_debug_descriptor);
}

/// The entries of the debugger's list, in its order.
static ENTRIES: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());

/// Adds or removes an entry, links the list again, and lets the debugger look.
fn announce(entry: &Arc<Entry>, action: u32) {
    let mut entries = ENTRIES.lock().unwrap_or_else(PoisonError::into_inner);
    entries.retain(|other| !Arc::ptr_eq(other, entry));
    entries.extend((action == REGISTER).then(|| entry.clone()));
    let at = |index: usize| entries.get(index).map_or(null_mut(), |entry| Arc::as_ptr(entry).cast_mut());
    for (index, entry) in entries.iter().enumerate() {
        entry.next.store(at(index + 1), SeqCst);
        entry.previous.store(at(index.wrapping_sub(1)), SeqCst);
    }
    __jit_debug_descriptor.first.store(at(0), SeqCst);
    __jit_debug_descriptor.relevant.store(Arc::as_ptr(entry).cast_mut(), SeqCst);
    __jit_debug_descriptor.action.store(action, SeqCst);
    __jit_debug_register_code();
}

/// An object that debuggers know until this is dropped.
pub(crate) struct DebugObject(Arc<Entry>);

impl DebugObject {
    pub(crate) fn new(object: Vec<u8>) -> DebugObject {
        let (address, size) = (object.as_ptr().expose_provenance(), object.len() as u64);
        let entry = Arc::new(Entry {
            next: AtomicPtr::default(),
            previous: AtomicPtr::default(),
            address,
            size,
            object,
        });
        announce(&entry, REGISTER);
        DebugObject(entry)
    }
}

impl Drop for DebugObject {
    fn drop(&mut self) {
        announce(&self.0, UNREGISTER);
    }
}

/// If `HEMI_PERF_MAP` is set, lists functions for `perf`, each by its address, size and name.
pub(crate) fn list_for_perf<'a>(
    functions: impl Iterator<Item = (usize, usize, &'a str)>,
) -> std::io::Result<()> {
    if std::env::var_os("HEMI_PERF_MAP").is_none() {
        return Ok(());
    }
    let lines: String = functions
        .map(|(start, size, name)| format!("{start:x} {size:x} {}\n", name.escape_debug()))
        .collect();
    let mut options = std::fs::File::options();
    options.create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options.open(format!("/tmp/perf-{}.map", std::process::id()))?.write_all(lines.as_bytes())
}
