//! Scalar comparisons, and what reads their flags: branches and conditional selects.
//!
//! Each reader gets a comparison of its own, directly before it, so the flags never have to be kept.

use hemi_ir::{Extension, Flags, FloatCond, Imm, IntCond, Opcode, Type, Value};
use hemi_microarch::Class;

use super::Select;
use super::encoding::{Row, Size};
use super::immediates::{Cond, addend, mask_bits};
use super::inst::{Inst, Test};
use super::integer::{Second, extend_kind, width};
use super::operands::{Arg, ZERO_REGISTER};
use super::table::*;
use crate::machine::code::{Bank, Cost, Operand, Reg, Traits};

/// The most comparisons that are chained by `ccmp`.
const MAX_CHAIN: u32 = 4;

fn extension_for(cond: IntCond) -> Extension {
    if cond.unsigned() == cond { Extension::Zero } else { Extension::Sign }
}

impl Select<'_> {
    /// Sets the flags by a `bool`.
    pub(super) fn test(&mut self, value: Value) -> Cond {
        self.chained_test(value, MAX_CHAIN)
    }

    fn chained_test(&mut self, value: Value, room: u32) -> Cond {
        let (value, negated) = self.without_negation(value);
        // Repeating a comparison from outside the loop would keep two registers in place of one.
        let cond =
            self.is_in_same_loop(value).then(|| self.comparison(value, room)).flatten().unwrap_or_else(
                || {
                    let lowest = mask_bits(1, 32).expect("one bit is a mask");
                    self.effect(&TST[0], Size::W, (value, lowest), Traits::empty());
                    Cond::EQUAL.not()
                },
            );
        if negated { cond.not() } else { cond }
    }

    /// The relation and the operands of an integer comparison, with any constant second.
    fn as_comparison(&self, value: Value) -> Option<(IntCond, Value, Value)> {
        let data = self.func.def_data(value)?;
        let (Imm::IntCond(cond), &[a, b]) = (&data.imm, &data.args[..]) else { return None };
        Some(if self.integer(a).is_some() { (cond.swapped(), b, a) } else { (*cond, a, b) })
    }

    /// Sets the flags by the comparison, or the combination of comparisons, that computes a value, if one does.
    fn comparison(&mut self, value: Value, room: u32) -> Option<Cond> {
        let data = self.func.def_data(value)?;
        if let Some((cond, a, b)) = self.as_comparison(value) {
            return Some(self.compare_integers(cond, a, b));
        }
        match (data.opcode, &data.imm) {
            (_, &Imm::FloatCond(cond)) => {
                Some(self.compare_floats(cond, data.flags, data.args[0], data.args[1]))
            }
            (Opcode::And | Opcode::Or, _) if room > 1 && self.is_used_once(value) => {
                let (rest, (cond, a, b)) = [1, 0].into_iter().find_map(|last| {
                    Some((
                        data.args[1 - last],
                        self.as_comparison(data.args[last]).filter(|_| self.is_sole(data.args[last]))?,
                    ))
                })?;
                let (size, small) =
                    (Size::alu(self.ty(a)), self.integer(b).filter(|constant| (0..32).contains(constant)));
                let [a, b] = [a, b].map(|operand| self.extend(operand, extension_for(cond), 4));
                let (first, cond) = (self.chained_test(rest, room - 1), Cond::after_compare(cond));
                // Where the first test decides, the flags are set to what it decided.
                let (open, decided) =
                    if data.opcode == Opcode::And { (first, cond.not()) } else { (first.not(), cond) };
                let b = small.map_or(Arg::Reg(b), |small| Arg::Number(small as u32));
                self.effect(
                    &CCMP[usize::from(small.is_none())],
                    size,
                    (a, b, decided.flags(), open),
                    Traits::GLUED,
                );
                Some(cond)
            }
            _ => None,
        }
    }

    fn compare(&mut self, rows: &'static [Row; 3], size: Size, a: impl Into<Arg>, second: Second) {
        match second {
            Second::Immediate(bits) => self.effect(&rows[0], size, (a, bits), Traits::empty()),
            Second::Shifted(b, shift) => self.effect(&rows[1], size, (a, b, shift), Traits::empty()),
            Second::Extended(b, extend) => self.effect(&rows[2], size, (a, b, extend), Traits::empty()),
        }
    }

    fn compare_with_constant(&mut self, size: Size, a: Reg, constant: i64) {
        match (addend(constant), addend(constant.wrapping_neg())) {
            (Some(bits), _) => self.compare(&CMP, size, a, Second::Immediate(bits)),
            (_, Some(bits)) => self.compare(&CMN, size, a, Second::Immediate(bits)),
            _ => {
                let constant = self.integer_constant(constant as u64 & u64::MAX >> (64 - size.bits()));
                self.compare(&CMP, size, a, Second::plain(constant));
            }
        }
    }

    fn compare_integers(&mut self, cond: IntCond, a: Value, b: Value) -> Cond {
        let (ty, extension) = (self.ty(a), extension_for(cond));
        let (size, narrow) = (Size::alu(ty), ty.bytes() < 4);
        let is_equality = matches!(cond, IntCond::Eq | IntCond::Ne);
        if let Some(constant) = self.integer(b) {
            let masked = self.sole(Opcode::And, a).filter(|_| is_equality && constant == 0);
            match masked.map(|[x, y]| (x, y, self.as_mask(y))) {
                Some((x, _, Some(mask))) => self.effect(&TST[0], size, (x, mask), Traits::empty()),
                Some((x, y, None)) if !narrow => {
                    let (y, shift) = self.shifted(y);
                    self.effect(&TST[1], size, (x, y, shift), Traits::empty());
                }
                _ => {
                    let summary = is_equality.then(|| self.mask_summary(a, constant)).flatten();
                    let unsigned = narrow && extension == Extension::Zero;
                    let constant = if unsigned { constant & ty.lane_ones() as i64 } else { constant };
                    let (a, constant) = summary.unwrap_or_else(|| (self.extend(a, extension, 4), constant));
                    self.compare_with_constant(size, a, constant);
                }
            }
        } else if narrow {
            let a = self.extend(a, extension, 4);
            let kind = extend_kind(extension, ty.bytes());
            let second = if self.is_extended(b, extension) {
                Second::plain(b)
            } else {
                Second::Extended(b.into(), kind)
            };
            self.compare(&CMP, size, a, second);
        } else {
            let (cond, a, second) = match (self.second(b), self.second(a)) {
                ((_, false), (second, true)) => (cond.swapped(), b, second),
                ((second, _), _) => (cond, a, second),
            };
            self.compare(&CMP, size, a, second);
            return Cond::after_compare(cond);
        }
        Cond::after_compare(cond)
    }

    fn compare_floats(&mut self, cond: FloatCond, flags: Flags, a: Value, b: Value) -> Cond {
        use FloatCond::*;
        let size = Size::of(self.ty(a));
        match self.func.as_bits(b) {
            Some(0) => self.effect(&FCMP_ZERO, size, (a,), Traits::empty()),
            _ => self.effect(&FCMP, size, (a, b), Traits::empty()),
        }
        // Unordered operands set the carry and overflow flags.
        let (positive, negated) = if matches!(cond, Oeq | Ogt | Oge | Olt | Ugt | Ueq | Uno) {
            (cond, false)
        } else {
            (cond.inverse(), true)
        };
        let holds = match positive {
            Oeq => Cond::EQUAL,
            Ueq if flags.contains(Flags::NO_NAN) => Cond::EQUAL,
            Ueq => {
                self.effect(&FCCMP, size, (a, b, Cond::OVERFLOW.flags(), Cond::EQUAL.not()), Traits::GLUED);
                Cond::OVERFLOW
            }
            Ogt => Cond::GREATER,
            Oge => Cond::GREATER_EQUAL,
            Olt => Cond::MINUS,
            Ugt => Cond::HIGHER,
            _ => Cond::OVERFLOW,
        };
        if negated { holds.not() } else { holds }
    }

    /// Computes the result of a scalar comparison in a register.
    pub(super) fn comparison_result(&mut self, value: Value) -> Reg {
        let cond = self.comparison(value, 1).expect("the value is a comparison");
        let reg = self.op_on_flags(&CSET, Size::W, (cond,));
        self.narrowed(reg, 1)
    }

    pub(super) fn extreme(&mut self, opcode: Opcode, a: Value, b: Value) -> Reg {
        let cond = match opcode {
            Opcode::SMin => IntCond::Slt,
            Opcode::SMax => IntCond::Sgt,
            Opcode::UMin => IntCond::Ult,
            _ => IntCond::Ugt,
        };
        let cond = self.compare_integers(cond, a, b);
        self.op_on_flags(&CSEL, Size::alu(self.ty(a)), (a, b, cond))
    }

    /// The row that gives a value as its second choice without another instruction, and its operand.
    fn as_second_choice(&self, value: Value) -> Option<(&'static Row, Arg)> {
        let with =
            |opcode, constant| self.sole(opcode, value).filter(|&[_, b]| self.integer(b) == Some(constant));
        let negated = self.sole(Opcode::Sub, value).filter(|&[zero, _]| self.integer(zero) == Some(0));
        match self.integer(value) {
            Some(1) => Some((&CSINC, ZERO_REGISTER)),
            Some(-1) => Some((&CSINV, ZERO_REGISTER)),
            _ => (with(Opcode::Add, 1).map(|[a, _]| (&CSINC, a.into())))
                .or_else(|| with(Opcode::Xor, -1).map(|[a, _]| (&CSINV, a.into())))
                .or_else(|| negated.map(|[_, a]| (&CSNEG, a.into()))),
        }
    }

    /// Selects one of two whole values by a `bool`.
    pub(super) fn select_whole(&mut self, condition: Value, if_true: Value, if_false: Value) -> Reg {
        let (ty, cond) = (self.ty(if_true), self.test(condition));
        if self.bank(ty) == Bank::Integer {
            let (row, first, second, cond) =
                match (self.as_second_choice(if_false), self.as_second_choice(if_true)) {
                    (Some((row, second)), _) => (row, if_true, second, cond),
                    (_, Some((row, second))) => (row, if_false, second, cond.not()),
                    _ => {
                        let bits = self.significant_bits(if_true).max(self.significant_bits(if_false));
                        let reg = self.op_on_flags(&CSEL, Size::alu(ty), (if_true, if_false, cond));
                        return self.narrowed(reg, bits);
                    }
                };
            self.op_on_flags(row, Size::alu(ty), (first, second, cond))
        } else if ty.bytes() <= 8 {
            self.op_on_flags(&FCSEL, Size::alu(ty), (if_true, if_false, cond))
        } else {
            let ones = self.op_on_flags(&CSETM, Size::W, (cond,));
            let mask = self.op(&DUP, Size::lanes(2, true), (ones,));
            self.op(&BSL, Size::BYTES, (mask, if_true, if_false))
        }
    }

    /// A test of one register that decides a `bool` without the flags.
    fn direct_test(&mut self, value: Value) -> Option<(Test, Reg)> {
        let bit = |bit: u32, set| Test::Bit { bit: bit as u8, set, register: 0 };
        let is_compared = |opcode| matches!(opcode, Opcode::ICmp | Opcode::FCmp);
        if !self.is_in_same_loop(value)
            || !self.func.def_data(value).is_some_and(|data| is_compared(data.opcode))
        {
            return Some((bit(0, true), self.reg(value)));
        }
        let (cond, a, b) = self.as_comparison(value)?;
        let ty = self.ty(a);
        let nonzero = match (cond, self.integer(b)?) {
            (IntCond::Slt, 0) | (IntCond::Sle, -1) => return Some((bit(width(ty) - 1, true), self.reg(a))),
            (IntCond::Sge, 0) | (IntCond::Sgt, -1) => return Some((bit(width(ty) - 1, false), self.reg(a))),
            (IntCond::Eq | IntCond::Ule, 0) | (IntCond::Ult, 1) => false,
            (IntCond::Ne | IntCond::Ugt, 0) | (IntCond::Uge, 1) => true,
            _ => return None,
        };
        let masked = self.func.operands_of(Opcode::And, a).filter(|_| self.is_in_same_loop(a));
        if let Some((word, mask)) = masked.and_then(|[word, mask]| Some((word, self.func.as_bits(mask)?)))
            && mask.is_power_of_two()
        {
            return Some((bit(mask.ilog2(), nonzero), self.reg(word)));
        }
        let reg = self.mask_summary(a, 0).map_or_else(|| self.extend(a, Extension::Zero, 4), |(reg, _)| reg);
        Some((Test::Register { size: Size::alu(ty), nonzero, register: 0 }, reg))
    }

    pub(super) fn branch(&mut self, condition: Value) {
        let (value, negated) = self.without_negation(condition);
        let (test, reg) = match self.direct_test(value) {
            Some((test, reg)) => (test, Some(reg)),
            None => (Test::Flags(self.test(value)), None),
        };
        self.branch_if(if negated { test.not() } else { test }, reg);
    }

    fn branch_if(&mut self, test: Test, reg: Option<Reg>) {
        let traits = if reg.is_some() { Traits::KEPT } else { Traits::KEPT | Traits::GLUED };
        self.emit(Inst::Branch(test), reg.map(Operand::read).as_slice(), traits, Cost::of(Class::Branch));
    }

    pub(super) fn branch_on_constant(&mut self, reg: Reg, cond: IntCond, constant: i64) {
        self.state.ty = Type::I64;
        if (cond, constant) == (IntCond::Eq, 0) {
            return self.branch_if(Test::Register { size: Size::X, nonzero: false, register: 0 }, Some(reg));
        }
        self.compare_with_constant(Size::X, reg, constant);
        self.branch_if(Test::Flags(Cond::after_compare(cond)), None);
    }
}
