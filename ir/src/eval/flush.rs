//! f32 arithmetic on hardware that has no subnormals.
//!
//! A subnormal operand counts as a zero of its sign. A result is rounded as if the exponent had no lower limit, and
//! becomes such a zero if it is then subnormal. Conversions, sign operations, `fclass` and moves keep their meaning.

use super::{DivisionFault, Lane, Operation, lanewise};
use crate::float::Format;
use crate::{FloatKind, Opcode, Type};

const SINGLE: Format = Format::of(FloatKind::F32);
const LEAST_NORMAL: u128 = 1 << SINGLE.fraction_bits;

fn magnitude(lane: Lane) -> u128 {
    lane.bits & u128::from(SINGLE.magnitude_mask())
}

fn zeroed_if(lane: Lane, is_tiny: bool) -> Lane {
    Lane { bits: if is_tiny { lane.bits - magnitude(lane) } else { lane.bits }, ..lane }
}

/// Like [`lanewise`], without subnormals.
pub(crate) fn flushing(operation: Operation, args: [Lane; 3]) -> Result<Lane, DivisionFault> {
    use Opcode::*;
    let Operation { opcode, from, .. } = operation;
    let rounds = matches!(opcode, FAdd | FSub | FMul | FDiv | Fma | FMulAdd | Sqrt);
    let reads = matches!(
        opcode,
        FCmp | FMin | FMax | FMinimum | FMaximum | Floor | Ceil | FTrunc | RoundEven | RoundAway
    );
    let apply = |opcode, args| lanewise(Operation { opcode, ..operation }, args);
    if from.lane() != Type::F32 || !rounds && !reads {
        return apply(opcode, args);
    }
    let [a, b, c] = args.map(|lane| zeroed_if(lane, magnitude(lane) < LEAST_NORMAL));
    if opcode == FMulAdd {
        let product = flushing(Operation { opcode: FMul, ..operation }, [a, b, c])?;
        return flushing(Operation { opcode: FAdd, ..operation }, [product, c, c]);
    }
    let result = apply(opcode, [a, b, c])?;
    // With fewer bits than a normal number has, a product or quotient may have been rounded up to one. Its double tells.
    let is_tiny = if matches!(opcode, FMul | FDiv | Fma) && magnitude(result) == LEAST_NORMAL {
        let double = |lane| apply(FAdd, [lane; 3]);
        let (a, b) = if opcode != FDiv && magnitude(b) < magnitude(a) { (b, a) } else { (a, b) };
        magnitude(apply(opcode, [double(a)?, b, double(c)?])?) < 2 * LEAST_NORMAL
    } else {
        rounds && magnitude(result) < LEAST_NORMAL
    };
    Ok(zeroed_if(result, is_tiny))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_rounded_before_they_are_flushed() {
        for (opcode, args, expected) in [
            (Opcode::FAdd, [0x0000_0001, 0x0080_0000, 0], 0x0080_0000),
            (Opcode::FSub, [0x0080_0000, 0x0080_0001, 0], 0x8000_0000),
            (Opcode::FMul, [0x0080_0000, 0x3f7f_ffff, 0], 0),
            (Opcode::FMul, [0x0080_0001, 0x3f7f_fffe, 0], 0x0080_0000),
            (Opcode::Fma, [0x7f00_0000, 0, 0x0080_0000], 0x0080_0000),
            (Opcode::Floor, [0x8000_0001, 0, 0], 0x8000_0000),
            (Opcode::FNeg, [0x0000_0001, 0, 0], 0x8000_0001),
        ] {
            let result = flushing(Operation::plain(opcode, Type::F32, Type::F32), args.map(Lane::known));
            assert_eq!(result.ok().map(|lane| lane.bits), Some(expected), "{opcode} {args:x?}");
        }
    }
}
