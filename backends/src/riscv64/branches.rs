//! Branches of every range.
//!
//! | Bytes | Jump | Branch |
//! |---|---|---|
//! | 2 | `c.j`, 2 KiB | `c.beqz` and `c.bnez`, 256 bytes |
//! | 4 | `jal`, 1 MiB | 4 KiB |
//! | 8 | `auipc` and `jalr` | the opposite branch around a `jal` |
//! | 12 | | the opposite branch around `auipc` and `jalr` |

use super::constants::split;
use super::encoding::{Row, Values};
use super::inst::{SCRATCH, Test};
use super::table::{ADDI, AUIPC, BRANCH, JAL, JALR};
use crate::machine::assembler::BranchEncoding;

pub(crate) struct Branches {
    pub(super) may_compress: bool,
}

/// The one instruction that would branch, and which of its operands is the distance.
fn direct(condition: Option<Test<u8>>, distance: i32) -> (&'static Row, Values, usize) {
    match condition {
        None => (&JAL, [0, distance, 0, 0], 1),
        Some(Test(relation, [a, b])) => {
            (&BRANCH[usize::from(relation)], [a.into(), b.into(), distance, 0], 2)
        }
    }
}

impl BranchEncoding for Branches {
    type Condition = Test<u8>;

    const FUNCTION_ALIGN: u32 = 4;

    fn size(&self, condition: Option<Test<u8>>, distance: i64) -> u32 {
        let (row, values, target) = direct(condition, distance as i32);
        if !row.fields[target].holds(distance) {
            return if condition.is_some() { 4 + self.size(None, distance - 4).max(4) } else { 8 };
        }
        if self.may_compress && row.shorts.iter().any(|short| short.encode(&values).is_some()) {
            2
        } else {
            4
        }
    }

    fn write(&self, condition: Option<Test<u8>>, size: u32, distance: i64, code: &mut Vec<u8>) {
        match condition {
            _ if size <= 4 => {
                let (row, values, _) = direct(condition, distance as i32);
                row.write(&values, size == 2, code);
            }
            Some(test) => {
                self.write(Some(test.not()), 4, size.into(), code);
                self.write(None, size - 4, distance - 4, code);
            }
            None => {
                let (high, low) = split(distance as i32);
                AUIPC.write(&[SCRATCH.into(), high, 0, 0], false, code);
                JALR.write(&[0, low, SCRATCH.into(), 0], false, code);
            }
        }
    }

    fn negated(condition: Test<u8>) -> Test<u8> {
        condition.not()
    }

    fn pad(&self, bytes: u32, code: &mut Vec<u8>) {
        (0..bytes.div_ceil(4)).for_each(|index| ADDI[0].write(&[0; 4], index == 0 && bytes % 4 == 2, code));
    }
}
