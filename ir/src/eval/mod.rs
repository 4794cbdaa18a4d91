//! What every pure instruction computes. The interpreter and the constant folder both ask here.
//!
//! A [`Lane`] carries its bits, and which of them are *open*: not fixed by the IR's rules, so that
//! compiled code may give anything there. Openness spreads bit by bit where that is cheap to follow,
//! and to the whole lane elsewhere.
//!
//! The result of a false flag, or of a conversion out of range, is *spoiled*: open, and so is all of
//! whatever is computed from it, since a pass that believed the promise may have dropped a mask or widened the operation.

mod float;
mod flush;
mod integer;

use smallvec::SmallVec;

use crate::float::{Format, Specials};
use crate::{
    Constant, Domain, Effects, Flags, Form, Function, Imm, InstData, Opcode, Type, Value, sign_extend,
};

/// One lane of a value. Bits beyond the lane's width are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    /// The bits. Where they are open, they are one of the possible outcomes.
    pub bits: u128,
    /// The bits that the IR leaves open. A spoiled lane has all 128 set, whatever its width.
    pub open: u128,
}

/// What open bits hold when nothing suggests a value: a pattern that is seldom right by luck.
pub(crate) const JUNK: u8 = 0xa5;

impl Lane {
    /// A lane with no open bit.
    pub const fn known(bits: u128) -> Lane {
        Lane { bits, open: 0 }
    }

    /// A lane of type `ty` with every bit open.
    pub fn unknown(ty: Type) -> Lane {
        Lane { bits: u128::from_le_bytes([JUNK; 16]), open: u128::MAX }.masked(code_mask(ty))
    }

    /// Whether the lane is a NaN of type `ty` for certain, though perhaps not a certain NaN.
    pub fn is_nan(self, ty: Type) -> bool {
        let Some(format) = ty.float_kind().map(Format::of) else { return false };
        let (bits, open, fraction) = (self.bits as u64, self.open as u64, format.fraction_mask());
        // A fraction that is open as a whole stands for any NaN, quiet or signalling.
        let any_fraction = format.specials == Specials::Ieee && open & format.magnitude_mask() == fraction;
        format.is_nan(bits & !open) || any_fraction && format.is_nan(bits)
    }

    /// Whether compiled code may give `bits` where the interpreter gives this lane of type `ty`.
    pub fn admits(self, ty: Type, bits: u128) -> bool {
        (self.bits ^ bits) & !self.open == 0 && (!self.is_nan(ty) || Lane::known(bits).is_nan(ty))
    }

    fn masked(self, mask: u128) -> Lane {
        Lane { bits: self.bits & mask, open: self.open & mask }
    }

    fn opened_if(self, condition: bool, ty: Type) -> Lane {
        if condition { Lane { open: code_mask(ty), ..self } } else { self }
    }

    fn spoiled_if(self, condition: bool) -> Lane {
        if condition { Lane { open: u128::MAX, ..self } } else { self }
    }

    /// An `i128` has no bit to spare for the mark, so it counts as merely open.
    fn is_spoiled(self, ty: Type) -> bool {
        self.open == u128::MAX && ty.lane_bits() < 128
    }

    /// The truth of a lane of a mask or lane mask, unless it is open or neither true nor false.
    pub(crate) fn truth(self, ty: Type) -> Option<bool> {
        (self.open == 0 && (self.bits == 0 || self.bits == ty.lane_ones())).then_some(self.bits != 0)
    }

    /// Reads a lane of type `ty` from little-endian bytes and their open bits.
    pub(crate) fn from_bytes(ty: Type, bytes: &[u8], open: &[u8]) -> Lane {
        let number = |bytes: &[u8]| {
            let mut all = [0; 16];
            all[..bytes.len()].copy_from_slice(bytes);
            u128::from_le_bytes(all)
        };
        Lane { bits: number(bytes), open: number(open) }.masked(code_mask(ty))
    }
}

/// The bits that a lane's value can have set, which for fp4 are fewer than it takes.
pub(crate) fn code_mask(ty: Type) -> u128 {
    ty.float_kind().map_or(ty.lane_ones(), |kind| (1 << kind.bits()) - 1)
}

/// Why a division has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DivisionFault {
    /// The divisor is zero.
    #[error("division by zero")]
    ByZero,
    /// The least signed number is divided by -1.
    #[error("signed division overflows")]
    Overflow,
    /// The divisor has open bits.
    #[error("the divisor is an open value")]
    OpenDivisor,
}

/// An operand: its type and its lanes.
pub type Input<'a> = (Type, &'a [Lane]);

/// The lanes of a result.
pub type Lanes = SmallVec<[Lane; 1]>;

/// Whether [`evaluate`] knows the operation: it has operands and one result, and touches no memory.
pub fn is_evaluable(opcode: Opcode) -> bool {
    Effects::FAULTS.contains(opcode.effects()) && opcode != Opcode::ThreadLocal
}

/// The constant that an instruction gives, if its operands are constants and its result is not
/// open. An open NaN becomes the usual quiet one.
pub fn fold(func: &mut Function, data: &InstData, result: Type) -> Option<Value> {
    if !data.args.iter().all(|&arg| func.as_constant(arg).is_some()) || !is_evaluable(data.opcode) {
        return None;
    }
    // Splats of any width are computed in one lane.
    let uniform = data.opcode.is_lanewise() && data.args.iter().all(|&arg| func.as_bits(arg).is_some());
    let shape = |ty: Type| if uniform { ty.lane() } else { ty };
    let mut operands: SmallVec<[(Type, Lanes); 3]> = SmallVec::new();
    for &arg in &data.args {
        let (ty, constant): (_, &Constant) = (shape(func.ty(arg)), func.as_constant(arg)?);
        operands.push((ty, (0..ty.lanes()).map(|lane| Lane::known(constant.lane(lane))).collect()));
    }
    let inputs: SmallVec<[Input; 3]> = operands.iter().map(|(ty, lanes)| (*ty, &lanes[..])).collect();
    let mut lanes = Lanes::new();
    evaluate(data, &inputs, shape(result), &mut lanes).ok()?;
    if !lanes.iter().all(|lane| lane.open == 0 || lane.is_nan(result)) {
        return None;
    }
    Some(match lanes[..] {
        [lane] => func.constant(result, lane.bits),
        _ => func.vector_constant(result, lanes.iter().map(|lane| lane.bits)),
    })
}

/// Appends the result of a well-typed, evaluable instruction to `out`.
///
/// # Errors
///
/// If a division faults.
pub fn evaluate(data: &InstData, args: &[Input], result: Type, out: &mut Lanes) -> Result<(), DivisionFault> {
    evaluate_with(lanewise, data, args, result, out)
}

/// What a lane-wise instruction does to each lane.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub opcode: Opcode,
    pub flags: Flags,
    pub imm: &'a Imm,
    /// The type of the first operand.
    pub from: Type,
    pub to: Type,
}

impl Operation<'_> {
    pub fn of(data: &InstData, from: Type, to: Type) -> Operation<'_> {
        Operation { opcode: data.opcode, flags: data.flags, imm: &data.imm, from, to }
    }

    /// One without flags or an immediate.
    pub fn plain(opcode: Opcode, from: Type, to: Type) -> Operation<'static> {
        Operation { opcode, flags: Flags::NONE, imm: &Imm::None, from, to }
    }
}

/// A way to compute one lane, as [`lanewise`] does.
pub(crate) type Arithmetic = fn(Operation, [Lane; 3]) -> Result<Lane, DivisionFault>;

/// The arithmetic of hardware that flushes f32's subnormals, or else the IR's own.
pub(crate) fn arithmetic(flushes: bool) -> Arithmetic {
    if flushes { flush::flushing } else { lanewise }
}

/// [`evaluate`], by any arithmetic.
pub(crate) fn evaluate_with(
    lanewise: Arithmetic,
    data: &InstData,
    args: &[Input],
    result: Type,
    out: &mut Lanes,
) -> Result<(), DivisionFault> {
    let (from, first) = args[0];
    match (data.opcode, &data.imm) {
        (opcode, _) if opcode.is_lanewise() => {
            let operation = Operation::of(data, from, result);
            for index in 0..result.lanes() {
                let lane = |arg: usize| {
                    args.get(arg).map_or(Lane::known(0), |(_, lanes)| lanes[index % lanes.len()])
                };
                out.push(lanewise(operation, [lane(0), lane(1), lane(2)])?);
            }
        }
        (Opcode::Bitcast, _) => bitcast(args[0], result, out),
        (Opcode::Splat, _) => out.extend(std::iter::repeat_n(first[0], result.lanes())),
        (Opcode::Extract, &Imm::Lane(lane)) => out.push(first[usize::from(lane)]),
        (Opcode::Insert, &Imm::Lane(lane)) => {
            out.extend((0..).zip(first).map(|(index, &old)| if index == lane { args[1].1[0] } else { old }));
        }
        (_, Imm::Shuffle(indices)) => {
            let pick = |index: usize| args[index / first.len()].1[index % first.len()];
            out.extend(indices.iter().map(|&index| pick(index.into())));
        }
        (_, &Imm::Reduce(step)) => {
            let step = Operation { flags: data.flags, ..Operation::plain(step, result, result) };
            let mut lanes = first.to_vec();
            while lanes.len() > 1 {
                let upper = lanes.split_off(lanes.len().div_ceil(2));
                for (lane, other) in lanes.iter_mut().zip(upper) {
                    *lane = lanewise(step, [*lane, other, Lane::known(0)])?;
                }
            }
            out.push(lanes[0]);
        }
        (Opcode::MaskBits, _) => out.push(first.iter().rev().fold(Lane::known(0), |high, lane| Lane {
            bits: high.bits << 1 | lane.bits >> (from.lane_bits() - 1),
            open: high.open << 1 | u128::from(lane.truth(from).is_none()),
        })),
        (Opcode::SDot | Opcode::UDot | Opcode::USDot, _) => dot(data.opcode, args, out),
        (opcode, _) => unreachable!("`{opcode}` is not evaluable"),
    }
    Ok(())
}

/// One lane of a lane-wise operation. Lanes of `args` beyond the operands are known.
pub(crate) fn lanewise(operation: Operation, args: [Lane; 3]) -> Result<Lane, DivisionFault> {
    let Operation { opcode, flags, from, to, .. } = operation;
    let [a, b, c] = args;
    if opcode == Opcode::Select {
        let chosen = match a.truth(from) {
            Some(true) => b,
            Some(false) => c,
            None => {
                let bits = if a.bits >> (from.lane_bits() - 1) != 0 { b.bits } else { c.bits };
                Lane { bits, open: b.open | c.open | (b.bits ^ c.bits) }.spoiled_if(a.is_spoiled(from))
            }
        };
        return Ok(chosen.spoiled_if(float::breaks_promise(flags, to, chosen)));
    }
    let result = match from.is_float() || opcode.form() == Form::Convert(Domain::Float) {
        true => float::evaluate(operation, args),
        false => integer::evaluate(operation, a, b)?,
    };
    let is_absorbed = || matches!(opcode, Opcode::And | Opcode::Or) && result.open == 0;
    Ok(result.spoiled_if((a.is_spoiled(from) || b.is_spoiled(from) || c.is_spoiled(from)) && !is_absorbed()))
}

fn bitcast((from, lanes): Input, to: Type, out: &mut Lanes) {
    let (wide, narrow) = (from.lane_bits().max(to.lane_bits()), from.lane_bits().min(to.lane_bits()));
    let shifts = (0..wide).step_by(narrow as usize);
    if from.lane_bits() == wide {
        let piece = |lane: Lane, shift| Lane { bits: lane.bits >> shift, open: lane.open >> shift };
        for (&lane, shift) in lanes.iter().flat_map(|lane| std::iter::repeat(lane).zip(shifts.clone())) {
            out.push(piece(lane, shift).masked(code_mask(to)).spoiled_if(lane.is_spoiled(from)));
        }
    } else {
        out.extend(lanes.chunks((wide / narrow) as usize).map(|group| {
            group.iter().zip(shifts.clone()).fold(Lane::known(0), |all, (lane, shift)| Lane {
                bits: all.bits | lane.bits << shift,
                open: all.open | if lane.is_spoiled(from) { lane.open } else { lane.open << shift },
            })
        }));
    }
}

fn dot(opcode: Opcode, args: &[Input], out: &mut Lanes) {
    let width = args[1].0.lane_bits();
    let number = |lane: &Lane, signed| if signed { sign_extend(lane.bits, width) as u128 } else { lane.bits };
    let group = (32 / width) as usize;
    let groups = args[1].1.chunks(group).zip(args[2].1.chunks(group));
    out.extend(args[0].1.iter().zip(groups).map(|(&start, (a, b))| {
        a.iter().zip(b).fold(start, |sum, (a, b)| {
            let product = number(a, opcode == Opcode::SDot).wrapping_mul(number(b, opcode != Opcode::UDot));
            let bits = sum.bits.wrapping_add(product) & Type::I32.lane_ones();
            Lane::known(bits).opened_if(sum.open | a.open | b.open != 0, Type::I32)
        })
    }));
}
