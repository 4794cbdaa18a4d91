//! An interpreted program's memory, as a frontend's host functions see it.

use hemi_ir::interp;

use crate::{Align, Result};

/// The memory of an interpreted program, for a function that [`Interpreter::define`](crate::Interpreter::define)
/// supplies. An address is the [bits](crate::Datum::bits) of a `ptr`, and means nothing to the host.
pub struct Memory<'a>(pub(super) &'a mut interp::Memory);

impl Memory<'_> {
    /// Reads bytes. Those that were never written may hold anything.
    ///
    /// # Errors
    ///
    /// If they are not all in one live object.
    pub fn read(&self, address: u64, size: u64) -> Result<&[u8]> {
        Ok(self.0.read(address, size)?)
    }

    /// Reads bytes up to a zero, which is left out.
    ///
    /// # Errors
    ///
    /// If the object ends first.
    pub fn read_c_string(&self, address: u64) -> Result<&[u8]> {
        Ok(self.0.read_c_string(address)?)
    }

    /// Writes bytes.
    ///
    /// # Errors
    ///
    /// If they are not all in one live object, or that is constant.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write(address, bytes)?)
    }

    /// Makes an object as `malloc` does, and gives its address.
    ///
    /// # Errors
    ///
    /// If the program takes too much memory.
    pub fn allocate(&mut self, size: u64, align: Align) -> Result<u64> {
        Ok(self.0.allocate(size, align)?)
    }

    /// Frees an object that [`Memory::allocate`] or `malloc` made.
    ///
    /// # Errors
    ///
    /// If none starts at the address.
    pub fn free(&mut self, address: u64) -> Result<()> {
        Ok(self.0.free(address)?)
    }
}
