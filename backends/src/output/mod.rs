//! What is made of the machine code of a module's functions.
//!
//! | Module | Makes |
//! |---|---|
//! | `object` | an ELF object |
//! | `debug`, `unwind` | its DWARF sections, which the JIT also registers |
//! | `field` | the bits of a relocation, for the JIT |
//! | `listing` | text |

mod debug;
pub(crate) mod field;
pub(crate) mod listing;
pub(crate) mod object;
pub(crate) mod unwind;
