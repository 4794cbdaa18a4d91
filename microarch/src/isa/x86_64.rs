//! What the x86-64 back end selects.

use super::{Addressing, Isa, Registers, scalar};

pub(super) static ISA: Isa = Isa {
    registers: |_| Registers { integer: 14, vector: 16, mask: 0, vector_bits: 0 },
    addressing: Addressing { index_scales: &[1, 2, 4, 8], memory_operands: true },
    ..scalar::ISA
};
