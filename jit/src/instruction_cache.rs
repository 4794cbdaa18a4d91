//! Makes new code visible to every core. x86-64 keeps its instruction caches coherent; aarch64 and riscv64
//! may go on running what an address held before.

use std::io;
use std::ops::Range;

/// Must come between writing code and running it.
pub(crate) fn publish(code: Range<usize>) -> io::Result<()> {
    #[cfg(test)]
    tests::PUBLISHED.with_borrow_mut(|ranges| ranges.push(code.clone()));
    if code.is_empty() { Ok(()) } else { flush(code) }
}

#[cfg(target_arch = "aarch64")]
fn flush(code: Range<usize>) -> io::Result<()> {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: the range is mapped and readable, and cleaning caches changes none of its bytes.
    unsafe { __clear_cache(code.start, code.end) };
    // That reaches the caches of all cores, but not what they have fetched already. A kernel that lacks these
    // commands refuses them, and then only the interrupts of `mprotect` and `munmap` order that.
    for command in [
        libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE,
        libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
    ] {
        // SAFETY: the call takes no pointer, and only makes the process's threads wait for a moment.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    }
    Ok(())
}

#[cfg(target_arch = "riscv64")]
fn flush(code: Range<usize>) -> io::Result<()> {
    /// `riscv_flush_icache`. With no flags it serves all threads.
    const FLUSH: libc::c_long = 259;
    // SAFETY: the call reads no memory of the process.
    match unsafe { libc::syscall(FLUSH, code.start, code.end, 0_usize) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(any(target_arch = "aarch64", target_arch = "riscv64")))]
fn flush(_: Range<usize>) -> io::Result<()> {
    Ok(())
}

/// An emulator runs new code whether or not it was published, so these tests look at the calls themselves.
#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use hemi_microarch::Model;

    use super::*;
    use crate::{EntryPoints, Image};

    thread_local! {
        pub(super) static PUBLISHED: RefCell<Vec<Range<usize>>> = const { RefCell::new(Vec::new()) };
    }

    fn is_published(start: *const u8, bytes: usize) -> bool {
        let covers = |range: &Range<usize>| range.start <= start.addr() && start.addr() + bytes <= range.end;
        PUBLISHED.with_borrow(|ranges| ranges.iter().any(covers))
    }

    #[test]
    fn all_code_is_published_before_its_address_is_known() {
        let (source, model) = ("func @f(%x: i64) -> i64 {\nreturn %x\n}\n", Model::host());
        let module = hemi_ir::text::parse("f", source).unwrap();
        let function = hemi_backends::compile_function(
            &module.functions[0],
            &module.symbols,
            &model,
            &Default::default(),
        );
        let functions = [function.unwrap()];
        let image = Image::load(&module, &functions, &model, &|_| None).unwrap();
        assert!(is_published(image.address("f").unwrap(), functions[0].code.len()));

        let mut entry_points = EntryPoints::default();
        let number = entry_points.add().unwrap();
        assert!(is_published(entry_points.address(number), hemi_backends::STUB_BYTES));
    }
}
