//! Notices where a float computation loses its value: the usual ways in which a narrow format fails.

use crate::eval::Input;
use crate::{Diagnostic, Domain, Form, Imm, InstData, Opcode, sign_extend};

/// A way to lose a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FloatEventKind {
    /// Finite operands gave a result too large for its format, or an infinite one.
    Overflow,
    /// A result that is not zero was rounded to zero.
    FlushToZero,
    /// Operands that are not NaN gave a NaN.
    Nan,
}

/// The first instruction that lost a value in some way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FloatEvent {
    /// How it was lost.
    pub kind: FloatEventKind,
    /// The place, the operands and the instruction.
    pub diagnostic: Diagnostic,
}

/// The events of one instruction, lane by lane, each with a way to describe it.
pub(super) fn detect<'a>(
    data: &'a InstData,
    args: &'a [Input],
    (ty, results): Input<'a>,
) -> impl Iterator<Item = (FloatEventKind, impl FnOnce() -> String)> + 'a {
    let rounds = data.opcode.domain() == Domain::Real
        || data.opcode.form() == Form::Convert(Domain::Float)
        || matches!(data.imm, Imm::Reduce(_));
    results.iter().enumerate().filter_map(move |(index, result)| {
        let kind = ty.float_kind().filter(|_| rounds && (result.open == 0 || result.is_nan(ty)))?;
        let lanes = if data.opcode.is_lanewise() { index..index + 1 } else { 0..args[0].1.len() };
        let operands =
            args.iter().flat_map(|(ty, all)| all[lanes.clone()].iter().map(move |lane| (ty, lane.bits)));
        let operands = operands.map(|(ty, bits)| match ty.float_kind() {
            Some(kind) => kind.decode(bits as u64),
            None if matches!(data.opcode, Opcode::UToF | Opcode::UToFSat) => bits as f64,
            None => sign_extend(bits, ty.lane_bits()) as f64,
        });
        let (operands, result): (Vec<f64>, _) = (operands.collect(), kind.decode(result.bits as u64));
        let converts = matches!(data.opcode.form(), Form::Convert(_));
        let vanishes = match (data.opcode, &operands[..]) {
            (Opcode::Fma, &[a, b, c]) => a.mul_add(b, c) != 0.0 || c == 0.0 && a != 0.0 && b != 0.0,
            (Opcode::FMulAdd, &[a, b, c]) => c == 0.0 && a != 0.0 && b != 0.0,
            (Opcode::FMul | Opcode::FDiv, _) => !operands.contains(&0.0),
            _ => (converts || data.imm == Imm::Reduce(Opcode::FMul)) && !operands.contains(&0.0),
        };
        let finite = operands.iter().all(|operand| operand.is_finite());
        let half_step = kind.max_finite() * kind.epsilon() / 4.0;
        let clamped = converts && operands[0].abs() - kind.max_finite() > half_step;
        let (event, verb) = if finite && (result.is_infinite() || clamped) {
            (FloatEventKind::Overflow, "overflows")
        } else if finite && result == 0.0 && vanishes {
            (FloatEventKind::FlushToZero, "flushes to zero in")
        } else if result.is_nan() && !operands.iter().any(|operand| operand.is_nan()) {
            (FloatEventKind::Nan, "makes a NaN in")
        } else {
            return None;
        };
        Some((event, move || format!("`{}` of {operands:?} {verb} {}", data.opcode, kind.name())))
    })
}
