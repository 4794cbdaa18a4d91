//! Global variables and constants, before they are declared.

use hemi_ir::Initializer;

use crate::Align;

/// The description of a global variable or constant.
#[derive(Clone, Debug)]
pub struct Data(pub(super) hemi_ir::Data);

impl Data {
    fn with(writable: bool, initializer: Option<Initializer>) -> Data {
        let align = Align::new(16).expect("16 is a power of two");
        Data(hemi_ir::Data { align, writable, thread_local: false, initializer })
    }

    /// Bytes that the program only reads. Like all data, they are aligned to 16 at first.
    pub fn constant(bytes: impl Into<Vec<u8>>) -> Data {
        let bytes = bytes.into();
        Data::with(false, Some(Initializer { size: bytes.len() as u64, bytes, relocations: Vec::new() }))
    }

    /// A variable with these first contents.
    pub fn variable(bytes: impl Into<Vec<u8>>) -> Data {
        Data::with(true, Data::constant(bytes).0.initializer)
    }

    /// A variable of so many zero bytes.
    pub fn zeroed(size: u64) -> Data {
        Data::with(true, Some(Initializer { size, ..Initializer::default() }))
    }

    /// A variable that another module defines. Nothing is assumed of its alignment.
    pub fn imported() -> Data {
        Data::with(true, None).aligned(Align::ONE)
    }

    /// The same data at another alignment.
    pub fn aligned(self, align: Align) -> Data {
        Data(hemi_ir::Data { align, ..self.0 })
    }

    /// The same data with a copy for each thread.
    pub fn thread_local(self) -> Data {
        Data(hemi_ir::Data { thread_local: true, ..self.0 })
    }
}
