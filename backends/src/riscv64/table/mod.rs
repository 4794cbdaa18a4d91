//! The instructions: those of RV64GC and its scalar extensions, of V, and of the ET-SOC.

mod packed;
mod scalar;
mod vector;

pub(super) use packed::*;
pub(super) use scalar::*;
pub(super) use vector::*;

use super::encoding::{Field, Row, Syntax};

/// Every instruction of a core that has V, or else of the ET-SOC. The two use some of the same bits.
pub(super) fn all_rows(is_packed: bool) -> impl Iterator<Item = &'static Row> {
    let vectors = if is_packed { packed::ALL } else { vector::ALL };
    scalar::ALL.iter().chain(vectors).copied().flatten().filter(|row| row.exists())
}

const RD: Field = Field::new(Syntax::Integer, &[(0, 5, 7)]);
const RS1: Field = Field::new(Syntax::Integer, &[(0, 5, 15)]);
const RS2: Field = Field::new(Syntax::Integer, &[(0, 5, 20)]);
const FD: Field = RD.spelled(Syntax::Float);
const FS1: Field = RS1.spelled(Syntax::Float);
const FS2: Field = RS2.spelled(Syntax::Float);
const FS3: Field = Field::new(Syntax::Float, &[(0, 5, 27)]);
const BASE: Field = RS1.spelled(Syntax::Base);
const LOAD_OFFSET: Field = Field::new(Syntax::Offset, &[(0, 12, 20)]);
const STORE_OFFSET: Field = Field::new(Syntax::Offset, &[(0, 5, 7), (5, 7, 25)]);
const ROUNDING: Field = Field::new(Syntax::Rounding, &[(0, 3, 12)]);

/// The value of `funct3` that takes the rounding mode from `frm`.
const DYNAMIC: u32 = 7;

const fn word(opcode: u32, funct3: u32, funct7: u32) -> u32 {
    opcode | funct3 << 12 | funct7 << 25
}
