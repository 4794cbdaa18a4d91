//! Operations on one lane of floats, and conversions to and from them.

use super::{Lane, Operation};
use crate::float::{Format, Overflow, Rounding, Specials};
use crate::{Flags, FloatClass, Imm, Opcode, Type, sign_extend};

fn format_of(ty: Type) -> Format {
    Format::of(ty.float_kind().expect("the instruction is well typed"))
}

/// Whether a lane of type `ty` is a NaN or an infinity that the flags rule out.
pub(super) fn breaks_promise(flags: Flags, ty: Type, lane: Lane) -> bool {
    let Some(format) = ty.float_kind().map(Format::of) else { return false };
    flags.contains(Flags::NO_NAN) && format.is_nan(lane.bits as u64)
        || flags.contains(Flags::NO_INF) && format.is_infinite(lane.bits as u64)
}

pub(super) fn evaluate(operation: Operation, args: [Lane; 3]) -> Lane {
    let Operation { opcode, flags, imm, from, to } = operation;
    let result = match opcode {
        Opcode::FNeg | Opcode::FAbs | Opcode::CopySign => change_sign(opcode, format_of(from), args),
        _ => {
            let is_open = |lane: &Lane| lane.open != 0 && !lane.is_nan(from);
            compute(opcode, imm, from, to, args).opened_if(args.iter().any(is_open), to)
        }
    };
    let broken = flags.intersects(Flags::NO_NAN | Flags::NO_INF)
        && (breaks_promise(flags, to, result) || args.iter().any(|&arg| breaks_promise(flags, from, arg)));
    result.spoiled_if(broken)
}

fn change_sign(opcode: Opcode, format: Format, [a, b, _]: [Lane; 3]) -> Lane {
    let sign = u128::from(format.sign());
    match opcode {
        Opcode::FNeg => Lane { bits: a.bits ^ sign, ..a },
        Opcode::FAbs => a.masked(!sign),
        _ => Lane { bits: a.bits & !sign | b.bits & sign, open: a.open & !sign | b.open & sign },
    }
}

fn compute(opcode: Opcode, imm: &Imm, from: Type, to: Type, args: [Lane; 3]) -> Lane {
    use Opcode::*;
    let codes = args.map(|lane| lane.bits as u64);
    let truth = |holds: bool| Lane::known(if holds { to.lane_ones() } else { 0 });
    let overflow = match opcode {
        FConvertSat | SToFSat | UToFSat => Overflow::Saturate,
        _ => Overflow::Special,
    };
    let code = match (opcode, imm) {
        (_, &Imm::FloatCond(cond)) => return truth(cond.holds(format_of(from).compare(codes[0], codes[1]))),
        (_, &Imm::FloatClass(classes)) => {
            let either_nan = args[0].open as u64 & format_of(from).quiet_bit() != 0;
            let open =
                classes.contains(FloatClass::QUIET_NAN) != classes.contains(FloatClass::SIGNALLING_NAN);
            return truth(classes.contains(format_of(from).classify(codes[0])))
                .opened_if(either_nan && open, to);
        }
        (FToS | FToU | FToSSat | FToUSat, _) => {
            return match format_of(from).to_integer(
                codes[0],
                to.lane_bits(),
                matches!(opcode, FToS | FToSSat),
            ) {
                Err(_) if matches!(opcode, FToS | FToU) => Lane::unknown(to).spoiled_if(true),
                Ok(bits) | Err(bits) => Lane::known(bits),
            };
        }
        (SToF | SToFSat, _) => {
            let number = sign_extend(args[0].bits, from.lane_bits());
            format_of(to).convert_integer(number < 0, number.unsigned_abs(), overflow)
        }
        (UToF | UToFSat, _) => format_of(to).convert_integer(false, args[0].bits, overflow),
        (FConvert | FConvertSat, _) => format_of(to).convert(format_of(from), codes[0], overflow),
        _ => arithmetic(opcode, format_of(to), codes),
    };
    let format = format_of(to);
    let open = match format.specials {
        _ if !format.is_nan(code) => 0,
        Specials::Ieee if args.iter().any(|&arg| may_signal(from, arg)) => {
            format.sign() | format.fraction_mask()
        }
        Specials::Ieee => format.sign() | (format.quiet_bit() - 1),
        _ if overflow == Overflow::Saturate => 0,
        _ => format.sign(),
    };
    Lane { bits: code.into(), open: open.into() }
}

/// Whether the lane may be a signalling NaN, which an operation is free to pass on as it is.
fn may_signal(ty: Type, lane: Lane) -> bool {
    lane.is_nan(ty) && (lane.bits & !lane.open) as u64 & format_of(ty).quiet_bit() == 0
}

fn arithmetic(opcode: Opcode, format: Format, [a, b, c]: [u64; 3]) -> u64 {
    use Opcode::*;
    match opcode {
        FAdd => format.sum(a, b),
        FSub => format.difference(a, b),
        FMul => format.product(a, b),
        FDiv => format.quotient(a, b),
        Fma => format.fma(a, b, c),
        FMulAdd => format.sum(format.product(a, b), c),
        Sqrt => format.sqrt(a),
        FMin | FMax | FMinimum | FMaximum => match (format.is_nan(a), format.is_nan(b)) {
            (false, false) if format.total_order(a, b).is_lt() == matches!(opcode, FMin | FMinimum) => a,
            (false, false) => b,
            (false, true) if matches!(opcode, FMin | FMax) => a,
            (true, false) if matches!(opcode, FMin | FMax) => b,
            _ => format.nan(),
        },
        Floor => format.round_to_integer(a, Rounding::Down),
        Ceil => format.round_to_integer(a, Rounding::Up),
        FTrunc => format.round_to_integer(a, Rounding::TowardZero),
        RoundEven => format.round_to_integer(a, Rounding::NearestEven),
        RoundAway => format.round_to_integer(a, Rounding::NearestAway),
        _ => unreachable!("`{opcode}` is not float arithmetic"),
    }
}
