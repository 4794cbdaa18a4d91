//! Integer and bitwise operations that take more than one of hemi's.

use hemi_ir::{IntCond, Opcode, Type, Value};

use super::body::Translator;
use super::literal;
use super::syntax::Result;

impl Translator<'_, '_> {
    /// Reads two values, or a value and an immediate.
    pub fn two_integers(&mut self, immediate: bool) -> Result<[Value; 2]> {
        if !immediate {
            return self.operands();
        }
        let (a, ()) = (self.value()?, self.words.require(",")?);
        let number = literal::read(&mut self.words, Type::I64)?[0] as i64;
        // Only an `i128` tells the two ways to widen an immediate apart.
        self.check(number >= 0 || self.c.ty(a).lane_bits() <= 64)?;
        Ok([a, self.c.like(a, number)])
    }

    /// The bits of a value of any type, as integers.
    pub fn bits(&mut self, value: Value) -> Value {
        self.c.bitcast(value, self.c.ty(value).as_int())
    }

    pub fn integer(&mut self, name: &str) -> Result<Option<Value>> {
        use Opcode::*;
        let (operation, immediate) =
            name.strip_suffix("_imm").map_or((name, false), |operation| (operation, true));
        let opcode = match operation {
            "iadd" => Add,
            "irsub" => Sub,
            "imul" => Mul,
            "band" | "band_not" => And,
            "bor" | "bor_not" => Or,
            "bxor" | "bxor_not" => Xor,
            "ishl" => Shl,
            "ushr" => LShr,
            "sshr" => AShr,
            "rotl" => RotL,
            "rotr" => RotR,
            "sdiv" => SDiv,
            "udiv" => UDiv,
            "srem" => SRem,
            "urem" => URem,
            _ => return self.bitwise(name),
        };
        let [a, b] = self.two_integers(immediate)?;
        let ty = self.c.ty(a);
        Ok(Some(match opcode {
            Add | Mul => self.c.binary(opcode, a, b),
            Sub => self.c.sub(b, a),
            And | Or | Xor => {
                let [a, b] = [a, b].map(|operand| self.bits(operand));
                let b = if operation.ends_with("_not") { self.c.not(b) } else { b };
                let bits = self.c.binary(opcode, a, b);
                self.c.bitcast(bits, ty)
            }
            SDiv | UDiv | SRem | URem => self.divide(opcode, a, b),
            _ => {
                let count = self.c.resize(ZExt, b, ty);
                let count =
                    if self.c.ty(count).is_vector() { count } else { self.c.splat(count, ty.lanes()) };
                self.c.binary(opcode, a, count)
            }
        }))
    }

    fn divide(&mut self, opcode: Opcode, a: Value, mut b: Value) -> Value {
        let mut traps = self.c.icmp(IntCond::Eq, b, 0);
        if opcode == Opcode::SDiv {
            let least = self.c.icmp(IntCond::Eq, a, 1u128 << (self.c.ty(a).lane_bits() - 1));
            let minus_one = self.c.icmp(IntCond::Eq, b, -1);
            let overflows = self.c.and(least, minus_one);
            traps = self.c.or(traps, overflows);
        } else if opcode == Opcode::SRem {
            // `MIN % -1` is zero in CLIF, as is anything modulo 1.
            let ordinary = self.c.icmp(IntCond::Ne, b, -1);
            b = self.c.select(ordinary, b, 1);
        }
        self.trap_if(traps);
        self.c.binary(opcode, a, b)
    }

    fn bitwise(&mut self, operation: &str) -> Result<Option<Value>> {
        Ok(Some(match operation {
            "ineg" => self.value().map(|a| self.c.neg(a))?,
            "bnot" => {
                let a = self.value()?;
                let bits = self.bits(a);
                let bits = self.c.not(bits);
                self.c.bitcast(bits, self.c.ty(a))
            }
            "bitselect" => {
                let operands = self.operands::<3>()?;
                let [mask, a, b] = operands.map(|operand| self.bits(operand));
                let different = self.c.xor(a, b);
                let flipped = self.c.and(different, mask);
                let bits = self.c.xor(b, flipped);
                self.c.bitcast(bits, self.c.ty(operands[1]))
            }
            "bmask" => {
                let truth = self.value().map(|a| self.truth(a))?;
                self.c.convert(Opcode::SExt, truth, self.stated_type()?)
            }
            "cls" => {
                let a = self.value()?;
                let sign = self.c.ashr(a, self.c.ty(a).lane_bits() - 1);
                let positive = self.c.xor(a, sign);
                let zeros = self.c.unary(Opcode::Clz, positive);
                self.c.sub(zeros, 1)
            }
            "bitrev" => {
                let bytes = self.value().map(|a| self.c.unary(Opcode::ByteSwap, a))?;
                [1u32, 2, 4].into_iter().fold(bytes, |bits, width| {
                    let low_halves = u128::MAX / ((1 << width) + 1);
                    let (low, high) = (self.c.and(bits, low_halves), self.c.lshr(bits, width));
                    let (raised, lowered) = (self.c.shl(low, width), self.c.and(high, low_halves));
                    self.c.or(raised, lowered)
                })
            }
            "iconcat" => {
                let halves = self.operands::<2>()?;
                let (half, whole) = (self.c.ty(halves[0]), self.resized(self.c.ty(halves[0]), 2, 1)?);
                let [low, high] = halves.map(|half| self.c.convert(Opcode::ZExt, half, whole));
                let high = self.c.shl(high, half.lane_bits());
                self.c.or(low, high)
            }
            "uadd_overflow_trap" => {
                let ([a, b], (), _code) = (self.operands()?, self.words.require(",")?, self.words.next());
                let (sum, overflows) = self.checked(Opcode::Add, false, a, b);
                self.trap_if(overflows);
                sum
            }
            _ => return Ok(None),
        }))
    }

    /// The integer type whose lanes are `times / over` as wide.
    pub fn resized(&self, ty: Type, times: u32, over: u32) -> Result<Type> {
        let lane = Type::int(ty.lane_bits() * times / over).filter(|_| ty.is_int());
        self.check(lane.is_some()).map(|()| ty.with_lane(lane.unwrap_or(ty)))
    }

    /// The operations that have two results.
    pub fn integer_pair(&mut self, operation: &str) -> Result<Option<Vec<Value>>> {
        if operation == "isplit" {
            let whole = self.value()?;
            let half = self.resized(self.c.ty(whole), 1, 2)?;
            let halves = [whole, self.c.lshr(whole, half.lane_bits())];
            return Ok(Some(halves.map(|bits| self.c.convert(Opcode::Trunc, bits, half)).into()));
        }
        let (opcode, carries) = match operation.strip_prefix(['s', 'u']) {
            Some("add_overflow") => (Opcode::Add, false),
            Some("sub_overflow") => (Opcode::Sub, false),
            Some("mul_overflow") => (Opcode::Mul, false),
            Some("add_overflow_cin") => (Opcode::Add, true),
            Some("sub_overflow_bin") => (Opcode::Sub, true),
            _ => return Ok(None),
        };
        let ([a, b], signed) = (self.operands()?, operation.starts_with('s'));
        let (mut result, mut overflows) = self.checked(opcode, signed, a, b);
        if carries {
            let carry = self.words.require(",").and_then(|()| self.value()).map(|carry| self.truth(carry))?;
            let carry = self.c.convert(Opcode::ZExt, carry, self.c.ty(a));
            let (total, again) = self.checked(opcode, signed, result, carry);
            // A second overflow can only undo the first.
            (result, overflows) = (total, self.c.xor(overflows, again));
        }
        Ok(Some(vec![result, self.condition(overflows, Type::I8)]))
    }

    /// The wrapped result, and whether it differs from the exact one.
    fn checked(&mut self, opcode: Opcode, signed: bool, a: Value, b: Value) -> (Value, Value) {
        let c = &mut self.c;
        let result = c.binary(opcode, a, b);
        let overflows = match (opcode, signed) {
            (Opcode::Mul, _) => {
                let high = c.binary(if signed { Opcode::SMulHi } else { Opcode::UMulHi }, a, b);
                let fitting = if signed { c.ashr(result, c.ty(a).lane_bits() - 1) } else { c.like(a, 0) };
                c.icmp(IntCond::Ne, high, fitting)
            }
            (_, false) => c.icmp(IntCond::Ult, if opcode == Opcode::Add { result } else { a }, b),
            (_, true) => {
                let should_fall =
                    c.icmp(if opcode == Opcode::Add { IntCond::Slt } else { IntCond::Sgt }, b, 0);
                let fell = c.icmp(IntCond::Slt, result, a);
                c.xor(should_fall, fell)
            }
        };
        (result, overflows)
    }
}
