//! The float operations that the driver is trusted with.
//!
//! Each has `NoContraction`, and the entry point asks for rounding to nearest even and for IEEE 754's zeros,
//! infinities and NaNs. A driver may keep or flush the subnormals of f32, and few let a module choose. So the code
//! flushes them itself, as the interpreter does for this target, unless the instruction has `approx`.

use hemi_ir::{Flags, FloatCond, Imm, Inst, InvocationId, Opcode, Type, Value};
use hemi_microarch::Feature;
use rspirv::spirv::{Capability, Decoration, ExecutionMode, Op, Word};

use super::assembly::Kind;
use super::entry::Entry;

const SIGN: u32 = 1 << 31;
const LEAST_NORMAL: u32 = 1 << 23;

/// An ordered relation, and whether the answer is its opposite.
fn relation(cond: FloatCond) -> (Option<Op>, bool) {
    match cond {
        FloatCond::Oeq => (Some(Op::FOrdEqual), false),
        FloatCond::Ogt => (Some(Op::FOrdGreaterThan), false),
        FloatCond::Oge => (Some(Op::FOrdGreaterThanEqual), false),
        FloatCond::Olt => (Some(Op::FOrdLessThan), false),
        FloatCond::Ole => (Some(Op::FOrdLessThanEqual), false),
        FloatCond::One => (Some(Op::FOrdNotEqual), false),
        FloatCond::Ord => (None, false),
        _ => (relation(cond.inverse()).0, true),
    }
}

impl Entry<'_> {
    pub fn float_modes(&mut self) -> Vec<(ExecutionMode, u32)> {
        let mut modes = Vec::new();
        for &width in &self.float_widths {
            self.out.extend("SPV_KHR_float_controls");
            let keeps_subnormals = width == 16 && self.model.has(Feature::Denorm16);
            let wanted = [
                (ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE),
                (ExecutionMode::SignedZeroInfNanPreserve, Capability::SignedZeroInfNanPreserve),
                (ExecutionMode::DenormPreserve, Capability::DenormPreserve),
            ];
            for &(mode, capability) in &wanted[..2 + usize::from(keeps_subnormals)] {
                self.out.require(capability);
                modes.push((mode, width));
            }
        }
        modes
    }

    pub fn float_kind(&mut self, ty: Type) -> Kind {
        if !self.float_widths.contains(&ty.bits()) {
            self.float_widths.push(ty.bits());
        }
        if ty == Type::F16 { Kind::Half } else { Kind::Single }
    }

    pub fn as_float(&mut self, ty: Type, bits: Word) -> Word {
        match self.float_kind(ty) {
            Kind::Half => {
                let halves = self.op(Op::Bitcast, Kind::Halves, &[bits]);
                self.part(Kind::Half, halves, 0)
            }
            kind => self.op(Op::Bitcast, kind, &[bits]),
        }
    }

    pub fn as_bits(&mut self, ty: Type, mut float: Word) -> Word {
        if ty == Type::F16 {
            let zero = self.out.constant(Kind::Half, 0);
            float = self.op(Op::CompositeConstruct, Kind::Halves, &[float, zero]);
        }
        self.op(Op::Bitcast, Kind::U32, &[float])
    }

    fn exact(&mut self, op: Op, kind: Kind, operands: &[Word]) -> Word {
        let id = self.op(op, kind, operands);
        self.out.decorate(id, Decoration::NoContraction, None);
        id
    }

    /// The bits of an f32, with a subnormal as a zero of its sign.
    fn flushed(&mut self, bits: Word) -> Word {
        let magnitude = self.low_bits(bits, 31);
        let is_tiny = self.with_word(Op::ULessThan, Kind::Bool, magnitude, LEAST_NORMAL);
        let sign = self.with_word(Op::BitwiseAnd, Kind::U32, bits, SIGN);
        self.op(Op::Select, Kind::U32, &[is_tiny, sign, bits])
    }

    /// Whether an f32 is a widened f16 or an integer. No product of two such is near the subnormals.
    fn is_coarse(&self, value: Value) -> bool {
        self.func
            .def_data(value)
            .is_some_and(|data| matches!(data.opcode, Opcode::FConvert | Opcode::SToF | Opcode::UToF))
    }

    /// The bits of an operand.
    fn operand(&mut self, value: Value, flushes: bool) -> Word {
        let is_flushed = self.func.def_data(value).is_some_and(|data| {
            matches!(data.opcode, Opcode::FAdd | Opcode::FSub | Opcode::FMul)
                && !data.flags.contains(Flags::APPROX)
        });
        let is_normal =
            self.func.as_bits(value).is_some_and(|bits| !(1..LEAST_NORMAL).contains(&(bits as u32 & !SIGN)));
        let bits = self.value(value);
        if flushes && !is_flushed && !is_normal && !self.is_coarse(value) { self.flushed(bits) } else { bits }
    }

    /// The same two words, of which the driver knows neither that they are zero nor that they are equal.
    /// Whatever the modes ask, lavapipe takes `x * 0` and `x - x` for 0, and `0 - x` for `-x`.
    fn concealed(&mut self, [a, b]: [Word; 2]) -> [Word; 2] {
        let (groups, group) = (self.invocation(InvocationId::GroupsX), self.invocation(InvocationId::GroupX));
        let never = self.op(Op::UGreaterThanEqual, Kind::Bool, &[group, groups]);
        let [one, nothing] = [1, 0].map(|word| self.out.word(word));
        let zero = self.op(Op::Select, Kind::U32, &[never, one, nothing]);
        [(Op::BitwiseXor, a), (Op::BitwiseOr, b)].map(|(op, word)| self.op(op, Kind::U32, &[word, zero]))
    }

    /// Devices differ on a product just below the least normal number, but not on its double.
    fn flushed_product(&mut self, [a, b]: [Word; 2], product: Word) -> Word {
        let twice = self.exact(Op::FAdd, Kind::Single, &[a, a]);
        let double = self.exact(Op::FMul, Kind::Single, &[twice, b]);
        let double = self.as_bits(Type::F32, double);
        let magnitude = self.low_bits(double, 31);
        let is_small = self.with_word(Op::ULessThanEqual, Kind::Bool, magnitude, 2 * LEAST_NORMAL);
        let halved = self.with_word(Op::ShiftRightLogical, Kind::U32, magnitude, 1);
        let least_or_zero = self.with_word(Op::BitwiseAnd, Kind::U32, halved, LEAST_NORMAL);
        let sign = self.with_word(Op::BitwiseAnd, Kind::U32, product, SIGN);
        let small = self.op(Op::BitwiseOr, Kind::U32, &[sign, least_or_zero]);
        self.op(Op::Select, Kind::U32, &[is_small, small, product])
    }

    fn compare_floats(&mut self, cond: FloatCond, operands: [Word; 2]) -> Word {
        let (op, is_opposite) = relation(cond);
        let holds = match op {
            Some(op) => self.op(op, Kind::Bool, &operands),
            None => {
                let nans = operands.map(|operand| self.op(Op::IsNan, Kind::Bool, &[operand]));
                let unordered = self.op(Op::LogicalOr, Kind::Bool, &nans);
                self.op(Op::LogicalNot, Kind::Bool, &[unordered])
            }
        };
        if is_opposite { self.op(Op::LogicalNot, Kind::Bool, &[holds]) } else { holds }
    }

    pub fn float(&mut self, inst: Inst) -> Word {
        use Opcode::*;
        let data = &self.func[inst];
        let (first, to) = (data.args[0], self.func.ty(self.func.result(inst)));
        let from = self.func.ty(first);
        let op = match data.opcode {
            FAdd => Op::FAdd,
            FSub => Op::FSub,
            FMul => Op::FMul,
            FConvert => Op::FConvert,
            SToF => Op::ConvertSToF,
            UToF => Op::ConvertUToF,
            FToS => Op::ConvertFToS,
            _ => Op::ConvertFToU,
        };
        if let [_] = data.args[..] {
            let bits = self.value(first);
            let operand = if from.is_int() { bits } else { self.as_float(from, bits) };
            if to.is_int() {
                return self.op(op, Kind::U32, &[operand]);
            }
            let kind = self.float_kind(to);
            let converted = self.exact(op, kind, &[operand]);
            return self.as_bits(to, converted);
        }
        let is_strict = !data.flags.contains(Flags::APPROX);
        let flushes = from == Type::F32 && is_strict;
        let mut operands = [first, data.args[1]].map(|value| self.operand(value, flushes));
        if is_strict && data.opcode != FCmp {
            operands = self.concealed(operands);
        }
        let operands = operands.map(|bits| self.as_float(from, bits));
        if let Imm::FloatCond(cond) = data.imm {
            return self.compare_floats(cond, operands);
        }
        let kind = self.float_kind(to);
        let result = self.exact(op, kind, &operands);
        let bits = self.as_bits(to, result);
        match op {
            _ if !flushes || data.args.iter().all(|&arg| self.is_coarse(arg)) => bits,
            Op::FMul => self.flushed_product(operands, bits),
            _ => self.flushed(bits),
        }
    }
}
