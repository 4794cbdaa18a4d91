//! Comparisons, and the branches and selections on them. Every `bool` is taken as a relation of two integers.

use std::cmp::Ordering;

use hemi_ir::{FloatCond, Imm, InstData, IntCond, Opcode, Type, Value};
use hemi_microarch::{Class, Feature};
use smallvec::smallvec;

use super::Select;
use super::float::format;
use super::inst::{Kind, Slot, Test};
use super::operands::{Arg, Operands, slot, takes};
use super::setting::Need;
use super::table::*;
use crate::machine::code::{Bank, Op, Operand, Reg, Traits};

/// A relation of a register to another, or to any constant.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    pub(super) cond: IntCond,
    pub(super) left: Reg,
    pub(super) right: Arg,
}

impl Relation {
    fn nonzero(reg: Reg) -> Relation {
        Relation { cond: IntCond::Ne, left: reg, right: Arg::Number(0) }
    }

    fn negated_if(self, negate: bool) -> Relation {
        Relation { cond: if negate { self.cond.inverse() } else { self.cond }, ..self }
    }
}

/// A float relation in terms of the three that RISC-V has, on the operands in this order or swapped.
#[derive(Clone, Copy)]
pub(super) enum FloatTest {
    Equal,
    Less {
        or_equal: bool,
        swapped: bool,
    },
    /// Either is less than the other.
    Apart,
    /// Each equals itself.
    Ordered,
}

impl FloatTest {
    /// The test for a relation, and whether its result must be negated.
    pub(super) fn of(cond: FloatCond) -> (FloatTest, bool) {
        let negated = cond.holds(None);
        let holds = |order| cond.holds(Some(order)) != negated;
        let test = match [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds) {
            [true, true, true] => FloatTest::Ordered,
            [true, false, true] => FloatTest::Apart,
            [false, _, false] => FloatTest::Equal,
            [_, or_equal, swapped] => FloatTest::Less { or_equal, swapped },
        };
        (test, negated)
    }
}

/// A relation that is not equality as `a < b`: whether the operands swap, and whether it is negated.
pub(super) fn as_less(cond: IntCond) -> (bool, bool) {
    let negated = cond.holds(Ordering::Equal);
    (cond.holds(Ordering::Greater) != negated, negated)
}

impl Select<'_> {
    pub(super) fn relation(&mut self, condition: Value) -> Relation {
        let (value, negated) = self.without_negation(condition);
        let comparison = self.func.def_data(value).filter(|data| match data.opcode {
            Opcode::ICmp => self.is_local(value),
            Opcode::FCmp => self.is_local(value) && self.is_used_once(value),
            _ => false,
        });
        let relation = match comparison {
            Some(data) => self.compare(data),
            None => Relation::nonzero(self.known(value)),
        };
        relation.negated_if(negated)
    }

    pub(super) fn compare(&mut self, data: &InstData) -> Relation {
        match (&data.imm, &data.args[..]) {
            (&Imm::IntCond(cond), &[a, b]) if self.integer(a).is_some() => {
                self.compare_integers(cond.swapped(), b, a)
            }
            (&Imm::IntCond(cond), &[a, b]) => self.compare_integers(cond, a, b),
            (&Imm::FloatCond(cond), &[a, b]) => self.compare_floats(cond, a, b),
            (&Imm::FloatClass(classes), &[a]) => {
                // The hardware has the NaNs last.
                let wanted = i64::from(classes.bits() >> 2 | (classes.bits() & 3) << 8);
                let float = self.reg(a);
                let class = self.op(&FCLASS[format(self.ty(a))], (float,));
                Relation::nonzero(self.op(&ANDI, (class, wanted)))
            }
            _ => unreachable!("`{}` is no comparison", data.opcode),
        }
    }

    fn compare_integers(&mut self, cond: IntCond, a: Value, b: Value) -> Relation {
        let (ty, known) = (self.ty(a), self.known(a));
        // Either extension keeps equality and the unsigned order.
        let signed = cond.is_signed()
            || ty == Type::I32
            || !self.is_extended(known, ty.bits(), false) && self.is_extended(known, ty.bits(), true);
        let constant = if signed { self.integer(b) } else { self.func.as_bits(b).map(|bits| bits as i64) };
        let left = self.extend(a, signed);
        Relation { cond, left, right: constant.map_or_else(|| self.extend(b, signed).into(), Arg::Number) }
    }

    fn compare_floats(&mut self, cond: FloatCond, a: Value, b: Value) -> Relation {
        let (format, (test, negated)) = (format(self.ty(a)), FloatTest::of(cond));
        let (x, y) = (self.reg(a), self.reg(b));
        let holds = match test {
            FloatTest::Equal => self.op(&FEQ[format], (x, y)),
            FloatTest::Less { or_equal, swapped } => self.op(
                if or_equal { &FLE[format] } else { &FLT[format] },
                if swapped { (y, x) } else { (x, y) },
            ),
            FloatTest::Apart => {
                let orders = (self.op(&FLT[format], (x, y)), self.op(&FLT[format], (y, x)));
                self.op(&OR, orders)
            }
            FloatTest::Ordered if a == b => self.op(&FEQ[format], (x, x)),
            FloatTest::Ordered => {
                let numbers = (self.op(&FEQ[format], (x, x)), self.op(&FEQ[format], (y, y)));
                self.op(&AND, numbers)
            }
        };
        Relation::nonzero(self.narrowed(holds, 1)).negated_if(negated)
    }

    fn in_register(&mut self, arg: Arg) -> Arg {
        if let Arg::Number(constant) = arg { self.integer_source(constant) } else { arg }
    }

    /// A register that is not zero exactly if the relation holds, or, with `true`, if it does not.
    fn witness(&mut self, Relation { cond, left, right }: Relation) -> (Reg, bool) {
        if matches!(cond, IntCond::Eq | IntCond::Ne) {
            let difference = match right {
                Arg::Number(0) => left,
                Arg::Number(constant) if takes(&XORI, constant) => self.op(&XORI, (left, constant)),
                _ => {
                    let right = self.in_register(right);
                    self.op(&XOR, (left, right))
                }
            };
            return (difference, cond == IntCond::Eq);
        }
        let ((swapped, negated), signed) = (as_less(cond), cond.is_signed());
        let [with_register, with_immediate] = if signed { [&SLT, &SLTI] } else { [&SLTU, &SLTIU] };
        let (less, negated) = match right {
            Arg::Number(constant) if !swapped && takes(&SLTI, constant) => {
                (self.op(with_immediate, (left, constant)), negated)
            }
            // `c < x` is the opposite of `x < c + 1`.
            Arg::Number(constant @ -2048..2047) if swapped && negated && (signed || constant != -1) => {
                (self.op(with_immediate, (left, constant + 1)), false)
            }
            _ => {
                let (left, right) = (left.into(), self.in_register(right));
                (self.op(with_register, if swapped { (right, left) } else { (left, right) }), negated)
            }
        };
        (self.narrowed(less, 1), negated)
    }

    /// The relation as 0 or 1.
    pub(super) fn truth(&mut self, relation: Relation) -> Reg {
        let (witness, negated) = self.witness(relation);
        let truth = match (self.unsigned_bits(witness) <= 1, negated) {
            (true, false) => witness,
            (_, true) => self.op(&SLTIU, (witness, 1)),
            (false, false) => self.op(&SLTU, (0, witness)),
        };
        self.narrowed(truth, 1)
    }

    fn test(&mut self, Relation { cond, left, right }: Relation, operands: &mut Operands) -> Test<Slot> {
        let (cond, right) = match (cond, right) {
            (IntCond::Sgt, Arg::Number(-1)) => (IntCond::Sge, Arg::Number(0)),
            (IntCond::Slt, Arg::Number(1)) => (IntCond::Sle, Arg::Number(0)),
            _ => (cond, self.in_register(right)),
        };
        let ([a, b], (swapped, negated)) =
            ([left.into(), right].map(|arg| slot(arg, operands)), as_less(cond));
        let less = if cond.is_signed() { Test::<Slot>::LESS } else { Test::<Slot>::BELOW };
        match cond {
            IntCond::Eq => Test(Test::<Slot>::EQUAL, [a, b]),
            IntCond::Ne => Test(Test::<Slot>::UNEQUAL, [a, b]),
            _ => Test(less + u8::from(negated), if swapped { [b, a] } else { [a, b] }),
        }
    }

    pub(super) fn branch_if(&mut self, relation: Relation) {
        let mut operands = Operands::new();
        let test = self.test(relation, &mut operands);
        self.pseudo(Kind::Branch(test), Need::Nothing, &operands, Traits::KEPT, Class::Branch);
    }

    /// A `select` by one `bool`.
    pub(super) fn selection(&mut self, condition: Value, if_true: Value, if_false: Value) -> Reg {
        let ty = self.ty(if_true);
        if let Some(reg) = self.minimum_or_maximum(condition, if_true, if_false) {
            return reg;
        }
        let (relation, arms) = (self.relation(condition), [if_true, if_false]);
        if self.bank(ty) != Bank::Integer {
            let keeps_true = self.overwrite(if_true) < self.overwrite(if_false);
            let [new, old] = if keeps_true { [if_false, if_true] } else { arms }.map(|arm| self.reg(arm));
            return self.copy_if(relation.negated_if(keeps_true), ty, new, old);
        }
        let (is_zero, regs) = (arms.map(|arm| self.integer(arm) == Some(0)), arms.map(|arm| self.known(arm)));
        // An `undef` may differ from one use to the next, and the masks below use an arm twice.
        let is_undefined = |reg: &Reg| {
            self.code.regs[*reg]
                .recipe
                .is_some_and(|recipe| matches!(self.code.insts[recipe.inst].op, Op::Define))
        };
        if let Some(index) = regs.iter().position(is_undefined) {
            return regs[1 - index];
        }
        let result = match is_zero {
            [_, true] => self.zero_unless(relation, regs[0]),
            [true, _] => self.zero_unless(relation.negated_if(true), regs[1]),
            _ if self.has(Feature::Zicond) => {
                let (witness, negated) = self.witness(relation);
                let kept = self.op(&CZERO_EQZ, (regs[usize::from(negated)], witness));
                let other = self.op(&CZERO_NEZ, (regs[usize::from(!negated)], witness));
                self.op(&OR, (kept, other))
            }
            _ => {
                let difference = self.op(&XOR, (regs[0], regs[1]));
                let change = self.zero_unless(relation, difference);
                self.op(&XOR, (change, regs[1]))
            }
        };
        self.mixed(result, regs)
    }

    pub(super) fn zero_unless(&mut self, relation: Relation, reg: Reg) -> Reg {
        let (witness, negated) = self.witness(relation);
        if self.has(Feature::Zicond) {
            return self.op(if negated { &CZERO_NEZ } else { &CZERO_EQZ }, (reg, witness));
        }
        let truth = self.truth(Relation::nonzero(witness));
        let mask = if negated { self.op(&ADDI[0], (truth, -1)) } else { self.op(&SUB[0], (0, truth)) };
        self.op(&AND, (reg, mask))
    }

    /// `new` if the register is not zero, and else `old`.
    pub(super) fn copy_if_set(&mut self, condition: Reg, ty: Type, new: Reg, old: Reg) -> Reg {
        self.copy_if(Relation::nonzero(condition), ty, new, old)
    }

    fn copy_if(&mut self, relation: Relation, ty: Type, new: Reg, old: Reg) -> Reg {
        let result = self.new_reg(ty);
        let mut operands = smallvec![Operand::write(result).tied(1), Operand::read(old), Operand::read(new)];
        let test = self.test(relation, &mut operands);
        let need = if ty.is_vector() && !self.is_packed() { Need::Valid } else { Need::Nothing };
        self.pseudo(Kind::CopyIf(test), need, &operands, Traits::empty(), Class::Branch);
        result
    }

    /// A selection of a float or of a limit that it is compared with, as `fmin` or `fmax`. The limit must
    /// be chosen for a NaN, and must be no zero, whose sign would matter.
    pub(super) fn as_limit(&self, condition: Value, if_true: Value, if_false: Value) -> Option<Opcode> {
        let (data, ty) = (self.func.def_data(condition)?, self.ty(if_true));
        let limit = hemi_ir::float::Format::of(ty.float_kind()?);
        let bits = self.func.as_bits(if_false)? as u64;
        let suits =
            !limit.is_nan(bits) && bits & limit.magnitude_mask() != 0 && !self.model.flushes_subnormals();
        match data.imm {
            _ if !suits || data.args[..] != [if_true, if_false] => None,
            Imm::FloatCond(FloatCond::Olt | FloatCond::Ole) => Some(Opcode::FMin),
            Imm::FloatCond(FloatCond::Ogt | FloatCond::Oge) => Some(Opcode::FMax),
            _ => None,
        }
    }

    fn minimum_or_maximum(&mut self, condition: Value, if_true: Value, if_false: Value) -> Option<Reg> {
        let opcode = self.as_limit(condition, if_true, if_false)?;
        Some(self.float_op(&InstData::new(opcode, &[if_true, if_false]), self.ty(if_true)))
    }
}
