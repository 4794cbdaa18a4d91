//! Scalar integer arithmetic and extensions.

use hemi_ir::{InstData, Opcode, Type, Value, ValueDef};
use hemi_microarch::Feature::{Zba, Zbb, Zbs};

use super::Select;
use super::encoding::Row;
use super::operands::{Arg, takes};
use super::table::*;
use crate::machine::code::{Reg, Traits};

static SHIFTED_SUMS: [&[Row; 2]; 3] = [&SH1ADD, &SH2ADD, &SH3ADD];

/// Extensions.
impl Select<'_> {
    /// A register whose low bits are the value's.
    pub(super) fn low(&mut self, value: Value) -> Reg {
        let (reg, is_near) = (self.known(value), self.is_used_once(value) || self.is_local(value));
        self.state.words[reg].filter(|_| is_near && self.ty(value).bits() <= 32).unwrap_or(reg)
    }

    /// The low word of a register as an `i32`. What needs only its low bits will skip the extension.
    pub(super) fn word_of(&mut self, reg: Reg) -> Reg {
        let word = self.extend_reg(reg, 32, true);
        if word != reg {
            self.state.words[word] = Some(reg);
        }
        word
    }

    /// The register of a value, with what its type tells noted.
    pub(super) fn known(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        match self.ty(value) {
            Type::BOOL => self.narrowed(reg, 1),
            Type::I32 => self.signed(reg, 32),
            _ => reg,
        }
    }

    /// The value, extended to 64 bits.
    pub(super) fn extend(&mut self, value: Value, signed: bool) -> Reg {
        let (ty, reg) = (self.ty(value), self.known(value));
        let bits = ty.bits();
        if ty.is_bool() && signed {
            let mask = self.op(&SUB[0], (0, reg));
            return self.signed(mask, 1);
        } else if self.is_extended(reg, bits, signed) {
            return reg;
        } else if let Some(constant) = self.func.as_bits(value) {
            return self.integer_constant(constant as i64);
        } else if let Some((pointer, _)) = self.reloadable(value).filter(|_| self.is_used_once(value)) {
            let (size, address) = (ty.bytes().ilog2() as usize, self.address(pointer));
            let row = if signed { &LOAD_SIGNED[size] } else { &LOAD_UNSIGNED[size] };
            let loaded = self.read(row, super::setting::Need::Nothing, Type::I64, address, Traits::READS);
            return self.extended(loaded, bits, signed);
        }
        let low = self.low(value);
        self.extend_reg(low, bits, signed)
    }

    /// The low `bits` of a register, extended.
    pub(super) fn extend_reg(&mut self, reg: Reg, bits: u32, signed: bool) -> Reg {
        let result = match (bits, signed) {
            _ if self.is_extended(reg, bits, signed) => return reg,
            (32, true) => self.op(&ADDI[1], (reg, 0)),
            (32, false) if self.has(Zba) => self.op(&ADD_UW, (reg, 0)),
            (16, true) if self.has(Zbb) => self.op(&SEXT_H, (reg,)),
            (16, false) if self.has(Zbb) => self.op(&ZEXT_H, (reg,)),
            (8, true) if self.has(Zbb) => self.op(&SEXT_B, (reg,)),
            (..12, false) => self.op(&ANDI, (reg, (1 << bits) - 1)),
            _ => self.field(reg, 0, bits, signed),
        };
        self.extended(result, bits, signed)
    }

    /// The bits of a register from `start` to below `end`, extended.
    fn field(&mut self, reg: Reg, start: u32, end: u32, signed: bool) -> Reg {
        let raised = self.op(&SLLI[0], (reg, 64 - end));
        let field = self.op(if signed { &SRAI[0] } else { &SRLI[0] }, (raised, 64 - end + start));
        self.extended(field, end - start, signed)
    }

    /// A register in which the values of a type are in their signed or unsigned order.
    pub(super) fn ordered(&mut self, value: Value, signed: bool) -> Reg {
        // Extension with the sign keeps the unsigned order too.
        self.extend(value, signed || self.ty(value) == Type::I32)
    }
}

/// Arithmetic.
impl Select<'_> {
    pub(super) fn integer_op(&mut self, data: &InstData, ty: Type) -> Reg {
        use Opcode::*;
        let (opcode, a, b) = (data.opcode, data.args[0], data.args[data.args.len() - 1]);
        let (a, b) = if opcode.is_commutative() && self.integer(a).is_some() { (b, a) } else { (a, b) };
        let (bits, word) = (ty.bits(), usize::from(ty == Type::I32));
        let signed = matches!(opcode, SExt | SDiv | SRem | SMin | SMax);
        let result = match opcode {
            Trunc if word == 1 => {
                let reg = self.reg(a);
                self.word_of(reg)
            }
            Trunc => return self.low(a),
            SExt | ZExt => self.extend(a, signed),
            Add | PtrAdd => self.sum(a, b, ty),
            Sub => match self.integer(b) {
                Some(constant) => {
                    let a = self.low(a);
                    self.add_constant(a, constant.wrapping_neg(), word == 1)
                }
                None => {
                    let a = if self.integer(a) == Some(0) { Arg::Number(0) } else { self.low(a).into() };
                    let b = self.low(b);
                    self.op(&SUB[word], (a, b))
                }
            },
            Mul => self.product(a, b, word),
            And | Or | Xor => self.logic(opcode, a, b),
            Shl | LShr | AShr => self.shift(opcode, a, b, ty),
            RotL | RotR => {
                let (a, constant) = (self.low(a), self.integer(b));
                let count = constant.map(|count| if opcode == RotL { count.wrapping_neg() } else { count });
                match count {
                    Some(count) => self.op(&RORI[word], (a, count & i64::from(bits - 1))),
                    None => {
                        let count = self.low(b);
                        self.op(if opcode == RotL { &ROL[word] } else { &ROR[word] }, (a, count))
                    }
                }
            }
            SMulHi | UMulHi => {
                let factors = (self.reg(a), self.reg(b));
                self.op(if opcode == SMulHi { &MULH } else { &MULHU }, factors)
            }
            SDiv | UDiv | SRem | URem => {
                let rows = [&DIVU, &DIV, &REMU, &REM]
                    [usize::from(signed) + 2 * usize::from(matches!(opcode, SRem | URem))];
                let operands = (self.ordered(a, signed), self.ordered(b, signed));
                self.op(&rows[usize::from(bits <= 32)], operands)
            }
            SMin | SMax | UMin | UMax => {
                let row = [&MINU, &MIN, &MAXU, &MAX]
                    [usize::from(signed) + 2 * usize::from(matches!(opcode, SMax | UMax))];
                let (x, y) = (self.ordered(a, signed), self.ordered(b, signed));
                let result =
                    self.op(row, (x, if self.integer(b) == Some(0) { Arg::Number(0) } else { y.into() }));
                self.mixed(result, [x, y])
            }
            Abs => {
                let a = self.extend(a, true);
                let negated = self.op(&SUB[word], (0, a));
                self.op(&MAX, (a, negated))
            }
            ByteSwap if bits == 8 => self.reg(a),
            ByteSwap => {
                let a = self.low(a);
                let reversed = self.op(&REV8, (a,));
                if bits == 64 { reversed } else { self.op(&SRAI[0], (reversed, 64 - bits)) }
            }
            Clz | Ctz | PopCount => self.count_bits(opcode, a, bits),
            _ => unreachable!("`{opcode}` is not legal on {ty}"),
        };
        if word == 1 { self.signed(result, 32) } else { result }
    }

    fn count_bits(&mut self, opcode: Opcode, a: Value, bits: u32) -> Reg {
        let size = usize::from(bits <= 32);
        let source = if bits < 32 && opcode != Opcode::Ctz { self.extend(a, false) } else { self.low(a) };
        let count = match opcode {
            Opcode::Clz => {
                let zeros = self.op(&CLZ[size], (source,));
                self.add_constant(zeros, i64::from(bits.min(32)) - 32, false)
            }
            Opcode::Ctz if bits < 32 => {
                let stop = self.integer_constant(1 << bits);
                let stopped = self.op(&OR, (source, stop));
                self.op(&CTZ[size], (stopped,))
            }
            _ => self.op(if opcode == Opcode::Ctz { &CTZ[size] } else { &CPOP[size] }, (source,)),
        };
        self.narrowed(count, 7)
    }

    pub(super) fn add_constant(&mut self, reg: Reg, constant: i64, is_word: bool) -> Reg {
        let word = usize::from(is_word);
        match constant {
            0 if !is_word => reg,
            _ if takes(&ADDI[word], constant) => self.op(&ADDI[word], (reg, constant)),
            _ => {
                let constant = self.integer_constant(constant);
                self.op(&ADD[word], (reg, constant))
            }
        }
    }

    /// `(index << count) + base`.
    pub(super) fn shifted_sum(&mut self, index: Reg, count: u32, base: Reg) -> Reg {
        if self.has(Zba) && (1..=3).contains(&count) {
            return self.op(&SHIFTED_SUMS[count as usize - 1][0], (index, base));
        }
        let shifted = self.op(&SLLI[0], (index, count));
        self.op(&ADD[0], (shifted, base))
    }

    /// The word of which a value is the extension with zeros, if Zba can take it as it is.
    fn unsigned_word(&mut self, value: Value) -> Option<Reg> {
        let [word] = self
            .func
            .operands_of(Opcode::ZExt, value)
            .filter(|_| self.has(Zba) && self.is_in_same_loop(value))?;
        (self.ty(word) == Type::I32 && self.reloadable(word).is_none()).then(|| self.low(word))
    }

    fn sum(&mut self, a: Value, b: Value, ty: Type) -> Reg {
        if let Some(constant) = self.integer(b) {
            if let ValueDef::Slot(_) = self.func.def(a)
                && let Some(address) = self.address(a).plus(constant)
            {
                return self.address_in_register(address);
            }
            let a = self.low(a);
            return self.add_constant(a, constant, ty == Type::I32);
        }
        for (term, other) in [(b, a), (a, b)].into_iter().filter(|_| ty != Type::I32) {
            let shift = self
                .func
                .operands_of(Opcode::Shl, term)
                .filter(|_| self.has(Zba) && self.is_in_same_loop(term));
            let scaled = shift.and_then(|[index, count]| {
                Some((index, self.integer(count).filter(|count| (1..=3).contains(count))?))
            });
            let (row, index) = match (scaled, self.unsigned_word(scaled.map_or(term, |(index, _)| index))) {
                (Some((_, count)), Some(word)) => (&SHIFTED_SUMS[count as usize - 1][1], word),
                (Some((index, count)), None) => (&SHIFTED_SUMS[count as usize - 1][0], self.low(index)),
                (None, Some(word)) => (&ADD_UW, word),
                (None, None) => continue,
            };
            let other = self.low(other);
            return self.op(row, (index, other));
        }
        let terms = (self.low(a), self.low(b));
        self.op(&ADD[usize::from(ty == Type::I32)], terms)
    }

    fn product(&mut self, a: Value, b: Value, word: usize) -> Reg {
        let (a, factor) = (self.low(a), self.integer(b).unwrap_or(0));
        let power = |number: i64| {
            (2..1 << 31).contains(&number).then(|| number.ilog2()).filter(|&log| number == 1 << log)
        };
        match (power(factor.wrapping_sub(1)), power(factor.wrapping_add(1))) {
            (Some(count), _) if word == 0 => self.shifted_sum(a, count, a),
            (Some(count), _) | (_, Some(count)) => {
                let shifted = self.op(&SLLI[0], (a, count));
                self.op(if factor > 1 << count { &ADD[word] } else { &SUB[word] }, (shifted, a))
            }
            _ => {
                let b = self.low(b);
                self.op(&MUL[word], (a, b))
            }
        }
    }

    fn logic(&mut self, opcode: Opcode, a: Value, b: Value) -> Reg {
        let index =
            [Opcode::And, Opcode::Or, Opcode::Xor].iter().position(|&each| each == opcode).unwrap_or(0);
        let (ty, constant) = (self.ty(a), self.integer(b));
        if let Some(mask) = constant.filter(|&mask| opcode == Opcode::And && mask > 0) {
            return self.masked(a, mask);
        }
        for (plain, other) in [(a, b), (b, a)] {
            if let (inner, true) = self.without_negation(other)
                && self.has(Zbb)
                && !ty.is_bool()
                && constant.is_none()
                && self.is_in_same_loop(other)
            {
                let operands = (self.known(plain), self.known(inner));
                return self.op([&ANDN, &ORN, &XNOR][index], operands);
            }
        }
        let (x, y) = (self.known(a), self.known(b));
        let changed =
            constant.map(|constant| if opcode == Opcode::And { !constant } else { constant } as u64);
        let result = match (constant, changed.filter(|bits| bits.is_power_of_two() && self.has(Zbs))) {
            (Some(constant), _) if takes(&ANDI, constant) => {
                self.op([&ANDI, &ORI, &XORI][index], (x, constant))
            }
            (_, Some(bit)) => self.op([&BCLRI, &BSETI, &BINVI][index], (x, bit.ilog2())),
            _ => self.op([&AND, &OR, &XOR][index], (x, y)),
        };
        if opcode == Opcode::And {
            self.narrowed(result, self.unsigned_bits(x).min(self.unsigned_bits(y)));
        }
        self.mixed(result, [x, y])
    }

    /// The bits of a value that a positive constant has.
    fn masked(&mut self, a: Value, mask: i64) -> Reg {
        let width = mask.ilog2() + 1;
        let is_low_run = mask.count_ones() == width;
        let shift =
            self.sole(Opcode::LShr, a).and_then(|[source, count]| Some((source, self.integer(count)?)));
        let field = shift
            .filter(|&(_, start)| is_low_run && (1..=i64::from(self.ty(a).bits() - width)).contains(&start));
        let result = match field {
            Some((source, start)) if width == 1 && self.has(Zbs) => {
                let source = self.low(source);
                self.op(&BEXTI, (source, start))
            }
            Some((source, start)) => {
                let source = self.low(source);
                self.field(source, start as u32, start as u32 + width, false)
            }
            None => {
                let a = self.low(a);
                let is_short = width == 16 && self.has(Zbb) || width == 32 && self.has(Zba);
                match takes(&ANDI, mask) {
                    _ if is_low_run && (is_short || self.is_extended(a, width, false)) => {
                        self.extend_reg(a, width, false)
                    }
                    true => self.op(&ANDI, (a, mask)),
                    false => {
                        let mask = self.integer_constant(mask);
                        self.op(&AND, (a, mask))
                    }
                }
            }
        };
        self.narrowed(result, width)
    }

    fn shift(&mut self, opcode: Opcode, a: Value, b: Value, ty: Type) -> Reg {
        let (bits, word, signed) = (ty.bits(), usize::from(ty == Type::I32), opcode == Opcode::AShr);
        let Some(count) = self.integer(b).map(|count| count as u32 % bits) else {
            let source =
                if bits < 32 && opcode != Opcode::Shl { self.extend(a, signed) } else { self.low(a) };
            let count = self.low(if bits < 32 { b } else { self.unmasked(b) });
            let count = if bits < 32 { self.op(&ANDI, (count, bits - 1)) } else { count };
            let rows = if opcode == Opcode::Shl {
                &SLL
            } else if signed {
                &SRA
            } else {
                &SRL
            };
            return self.op(&rows[word], (source, count));
        };
        if count == 0 {
            return self.known(a);
        } else if let Some(word) = self.unsigned_word(a).filter(|_| opcode == Opcode::Shl) {
            return self.op(&SLLI_UW, (word, count));
        }
        let source = self.low(a);
        if opcode == Opcode::Shl {
            let (shifted, width) =
                (self.op(&SLLI[word], (source, count)), self.unsigned_bits(source) + count);
            return if width < bits { self.narrowed(shifted, width) } else { shifted };
        } else if bits < 32 && !self.is_extended(source, bits, signed) {
            return self.field(source, count, bits, signed);
        }
        let shifted = self.op(if signed { &SRAI[word] } else { &SRLI[word] }, (source, count));
        self.extended(shifted, bits - count, signed)
    }
}
