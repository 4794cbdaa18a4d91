//! The operations on integers, `bool` and addresses, and those that only move bits.

use hemi_ir::{Imm, Inst, IntCond, Opcode, Type};
use rspirv::dr::Operand;
use rspirv::spirv::{GlslStd450Op, Op, Word};

use super::assembly::Kind;
use super::entry::{Entry, kind_of};

fn relation(cond: IntCond) -> Op {
    match cond {
        IntCond::Eq => Op::IEqual,
        IntCond::Ne => Op::INotEqual,
        IntCond::Slt => Op::SLessThan,
        IntCond::Sle => Op::SLessThanEqual,
        IntCond::Sgt => Op::SGreaterThan,
        IntCond::Sge => Op::SGreaterThanEqual,
        IntCond::Ult => Op::ULessThan,
        IntCond::Ule => Op::ULessThanEqual,
        IntCond::Ugt => Op::UGreaterThan,
        IntCond::Uge => Op::UGreaterThanEqual,
    }
}

impl Entry<'_> {
    pub fn low_bits(&mut self, word: Word, count: u32) -> Word {
        if count >= 32 { word } else { self.with_word(Op::BitwiseAnd, Kind::U32, word, (1 << count) - 1) }
    }

    pub fn recast(&mut self, from: Kind, to: Kind, value: Word) -> Word {
        if from == to { value } else { self.op(Op::Bitcast, to, &[value]) }
    }

    /// The low and high words of 64 bits.
    pub fn words_of(&mut self, kind: Kind, value: Word) -> [Word; 2] {
        let pair = self.recast(kind, Kind::Pair, value);
        self.parts(pair)
    }

    /// A value with copies of its sign above it, in place of zeros.
    fn signed(&mut self, ty: Type, value: Word) -> Word {
        let Some(spare @ 1..) = 32u32.checked_sub(ty.bits()) else { return value };
        let raised = self.with_word(Op::ShiftLeftLogical, Kind::U32, value, spare);
        self.with_word(Op::ShiftRightArithmetic, Kind::U32, raised, spare)
    }

    fn leading_zeros(&mut self, word: Word) -> Word {
        let find = Operand::LiteralExtInstInteger(GlslStd450Op::FindUMsb as u32);
        let operands = vec![Operand::IdRef(self.out.glsl()), find, Operand::IdRef(word)];
        // It gives -1 for zero.
        let (highest, top) = (self.with_operands(Op::ExtInst, Kind::U32, operands), self.out.word(31));
        self.op(Op::ISub, Kind::U32, &[top, highest])
    }

    fn compare(&mut self, cond: IntCond, ty: Type, operands: [Word; 2]) -> Word {
        if ty != Type::PTR {
            let operands =
                operands.map(|operand| if cond.is_signed() { self.signed(ty, operand) } else { operand });
            return self.op(relation(cond), Kind::Bool, &operands);
        }
        let [a, b] = operands.map(|address| self.parts(address));
        let [is_same_region, by_offset, by_region] =
            [(Op::IEqual, 1), (relation(cond.unsigned()), 0), (relation(cond), 1)]
                .map(|(op, word)| self.op(op, Kind::Bool, &[a[word], b[word]]));
        self.op(Op::Select, Kind::Bool, &[is_same_region, by_offset, by_region])
    }

    pub fn integer(&mut self, inst: Inst) -> Option<Word> {
        use Opcode::*;
        let (func, data) = (self.func, &self.func[inst]);
        let (from, to) = (func.ty(*data.args.first()?), func.ty(func.results(inst).next()?));
        let args: Vec<Word> = data.args.iter().map(|&arg| self.value(arg)).collect();
        let (a, b, kind) = (args[0], args[args.len() - 1], kind_of(to));
        let loose = match (data.opcode, &data.imm) {
            (_, &Imm::IntCond(cond)) => return Some(self.compare(cond, from, [a, b])),
            (ThreadLocal, _) => return Some(a),
            (Bitcast, _) => return Some(self.recast(kind_of(from), kind, a)),
            (PtrAdd, _) => {
                let [offset, region] = self.parts(a);
                let offset = self.op(Op::IAdd, Kind::U32, &[offset, b]);
                return Some(self.op(Op::CompositeConstruct, kind, &[offset, region]));
            }
            (Select, _) if to == Type::PTR => {
                let arms = [self.parts(args[1]), self.parts(b)];
                let words =
                    [0, 1].map(|word| self.op(Op::Select, Kind::U32, &[a, arms[0][word], arms[1][word]]));
                return Some(self.op(Op::CompositeConstruct, kind, &words));
            }
            (Select, _) => return Some(self.op(Op::Select, kind, &args)),
            (And | Or | Xor | UDiv | URem, _) => {
                let op = match (data.opcode, to.is_bool()) {
                    (And, true) => Op::LogicalAnd,
                    (Or, true) => Op::LogicalOr,
                    (Xor, true) => Op::LogicalNotEqual,
                    (And, _) => Op::BitwiseAnd,
                    (Or, _) => Op::BitwiseOr,
                    (Xor, _) => Op::BitwiseXor,
                    (UDiv, _) => Op::UDiv,
                    _ => Op::UMod,
                };
                return Some(self.op(op, kind, &args));
            }
            (SExt | ZExt, _) if from.is_bool() => {
                let set = if data.opcode == SExt { to.lane_ones() as u64 } else { 1 };
                let [set, clear] = [set, 0].map(|bits| self.out.constant(kind, bits));
                return Some(self.op(Op::Select, kind, &[a, set, clear]));
            }
            // Mesa 22.3 gets a signed comparison of `OpSConvert` with a constant wrong.
            (SExt, _) if kind == Kind::U64 => {
                let low = self.signed(from, a);
                let high = self.with_word(Op::ShiftRightArithmetic, Kind::U32, low, 31);
                let pair = self.op(Op::CompositeConstruct, Kind::Pair, &[low, high]);
                self.recast(Kind::Pair, kind, pair)
            }
            (SExt, _) => self.signed(from, a),
            (ZExt | Trunc, _) if kind_of(from) == kind => a,
            (ZExt | Trunc, _) => self.op(Op::UConvert, kind, &[a]),
            (Add, _) => self.op(Op::IAdd, kind, &args),
            (Sub, _) => self.op(Op::ISub, kind, &args),
            (Mul, _) => self.op(Op::IMul, kind, &args),
            (SDiv | SRem, _) => {
                let operands = [a, b].map(|operand| self.signed(to, operand));
                let quotient = self.op(Op::SDiv, kind, &operands);
                if data.opcode == SDiv {
                    quotient
                } else {
                    // Vulkan leaves `OpSRem` of a negative number undefined.
                    let taken = self.op(Op::IMul, kind, &[quotient, b]);
                    self.op(Op::ISub, kind, &[a, taken])
                }
            }
            (Shl | LShr | AShr, _) => {
                let count = match func.as_bits(data.args[1]) {
                    Some(count) => self.out.word(count as u32 % to.bits()),
                    None if kind == Kind::U32 => self.low_bits(b, to.bits().ilog2()),
                    None => {
                        let count = self.op(Op::UConvert, Kind::U32, &[b]);
                        self.low_bits(count, to.bits().ilog2())
                    }
                };
                let (op, a) = match data.opcode {
                    Shl => (Op::ShiftLeftLogical, a),
                    LShr => (Op::ShiftRightLogical, a),
                    _ => (Op::ShiftRightArithmetic, self.signed(to, a)),
                };
                self.op(op, kind, &[a, count])
            }
            (PopCount, _) => self.op(Op::BitCount, kind, &args),
            (Clz, _) if kind == Kind::U32 => self.leading_zeros(a),
            (Clz, _) => {
                let [low, high] = self.words_of(kind, a).map(|word| self.leading_zeros(word));
                let (is_short, both) = (
                    self.with_word(Op::IEqual, Kind::Bool, high, 32),
                    self.op(Op::IAdd, Kind::U32, &[low, high]),
                );
                let count = self.op(Op::Select, Kind::U32, &[is_short, both, high]);
                self.op(Op::UConvert, kind, &[count])
            }
            _ => return None,
        };
        Some(self.low_bits(loose, to.bits()))
    }
}
