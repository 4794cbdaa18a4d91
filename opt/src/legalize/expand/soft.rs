//! Scalar float operations in integer ones, for a target whose hardware lacks them.
//!
//! The code has no branches and calls nothing. Each operation takes its operands apart, computes a
//! significand that is exact or has a sticky lowest bit, and rounds it once in [`Soft::round`].
//! Infinities and NaNs then replace the result by selection.

use hemi_ir::float::{Format, Overflow, Specials};
use hemi_ir::{Cursor, FloatCond, Imm, InstData, IntCond, Opcode, Type, Value};

use super::formats::{format_of, is_narrow};
use super::integer::negate_where;
use super::{Target, bits_of};

/// Whether hardware cannot do a lane-wise operation exactly, even by way of another format.
pub(super) fn is_needed(target: Target, opcode: Opcode, from: Type, to: Type) -> bool {
    use Opcode::*;
    let (from, to) = (from.lane(), to.lane());
    let [singles, doubles] = [Type::F32, Type::F64].map(|ty| target.has(FAdd, ty));
    // The subnormals of bf16 are subnormal in f32 too.
    let lacks = |ty: Type| match ty {
        Type::F64 => !doubles,
        Type::BF16 => !singles || target.0.flushes_subnormals(),
        _ => !singles,
    };
    match opcode {
        FAdd | FSub | FMul | FCmp | Floor | Ceil | FTrunc | RoundEven | RoundAway => lacks(from),
        FDiv | Sqrt => lacks(from) || !target.has(opcode, from) && !target.has(opcode, Type::F32),
        Fma => lacks(from) || !target.has(Fma, from) && (from == Type::F64 || from != Type::F16 && !doubles),
        FConvert | FConvertSat => !singles || !doubles && [from, to].contains(&Type::F64),
        SToF | UToF | SToFSat | UToFSat if from != Type::I128 => {
            let by_double = from == Type::I64 && to.bits() > 8 && to != Type::F16;
            !singles || !doubles && (to == Type::F64 || by_double || from == Type::I32 && to == Type::BF16)
        }
        FToS | FToU if to != Type::I128 => !singles || !doubles && (from == Type::F64 || to == Type::I64),
        _ => false,
    }
}

/// Whether `fmin` and its like must compare in the type itself, and not in f32.
pub(super) fn compares(target: Target, ty: Type) -> bool {
    is_narrow(ty) && is_needed(target, Opcode::FCmp, ty, Type::BOOL)
}

/// Expands a scalar operation that [`is_needed`] accepts.
pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData, to: Type) -> Value {
    use Opcode::*;
    let (opcode, from) = (data.opcode, c.ty(data.args[0]));
    let is_arithmetic = matches!(opcode, FAdd | FSub | FMul | FDiv | Sqrt | Fma);
    let flushes = is_arithmetic && from == Type::F32 && target.0.flushes_subnormals();
    let saturates = matches!(opcode, FConvertSat | SToFSat | UToFSat);
    let overflow = if saturates { Overflow::Saturate } else { Overflow::Special };
    let s = &mut Soft { c, format: format_of(if from.is_float() { from } else { to }), flushes, overflow };
    if from.is_int() {
        let code = s.convert_integer(data.args[0], matches!(opcode, SToF | SToFSat));
        return s.as_float(code, to);
    }
    let mut operands =
        [0, 1, 2].map(|index| data.args.get(index).map(|&arg| s.unpack(arg))).into_iter().flatten();
    let mut next = || operands.next().expect("the operation has so many operands");
    let code = match (opcode, &data.imm) {
        (_, &Imm::FloatCond(cond)) => return s.compare(cond, next(), next()),
        (FToS | FToU, _) => return s.truncate(next(), to),
        (FAdd, _) => s.add(next(), next()),
        (FSub, _) => {
            let (a, b) = (next(), next());
            let sign = s.c.not(b.sign);
            s.add(a, Number { sign, ..b })
        }
        (FMul, _) => s.multiply(next(), next(), None),
        (Fma, _) => s.multiply(next(), next(), Some(next())),
        (FDiv, _) => s.divide(next(), next()),
        (Sqrt, _) => s.root(next()),
        (FConvert | FConvertSat, _) => s.convert(next(), format_of(to)),
        _ => s.round_to_integer(opcode, next()),
    };
    s.as_float(code, to)
}

/// `significand * 2^exponent`. The significand is an `i64` or an `i128`, and the rest are `i64`.
#[derive(Clone, Copy)]
struct Number {
    /// All ones if it is negative, and else zero.
    sign: Value,
    significand: Value,
    exponent: Value,
    /// The code of the float that it came from, without the sign.
    magnitude: Value,
}

struct Soft<'a, 'f> {
    c: &'a mut Cursor<'f>,
    format: Format,
    flushes: bool,
    overflow: Overflow,
}

/// Codes, significands and rounding.
impl Soft<'_, '_> {
    fn int(&mut self, value: i64) -> Value {
        self.c.func.int(Type::I64, value)
    }

    fn unpack(&mut self, float: Value) -> Number {
        let (c, format) = (&mut *self.c, self.format);
        let code = bits_of(c, float);
        let code = c.convert(Opcode::ZExt, code, Type::I64);
        let sign = c.shl(code, 63 - format.sign().ilog2());
        let (sign, mut magnitude) = (c.ashr(sign, 63), c.and(code, format.magnitude_mask()));
        if self.flushes {
            let is_normal = c.icmp(IntCond::Sgt, magnitude, format.fraction_mask());
            magnitude = c.select(is_normal, magnitude, 0);
        }
        let field = c.lshr(magnitude, format.fraction_bits);
        let hidden = c.icmp(IntCond::Ne, field, 0);
        let hidden = c.convert(Opcode::ZExt, hidden, Type::I64);
        let binade = c.sub(field, hidden);
        let below = c.shl(binade, format.fraction_bits);
        let exponent = c.add(binade, i64::from(1 - format.bias() - format.fraction_bits as i32));
        Number { sign, significand: c.sub(magnitude, below), exponent, magnitude }
    }

    fn as_float(&mut self, code: Value, ty: Type) -> Value {
        let code = self.c.convert(Opcode::Trunc, code, ty.as_int());
        self.c.bitcast(code, ty)
    }

    fn signed(&mut self, sign: Value, magnitude: Value) -> Value {
        let sign = self.c.and(sign, self.format.sign());
        self.c.or(sign, magnitude)
    }

    fn is_zero(&mut self, a: Number) -> Value {
        self.c.icmp(IntCond::Eq, a.magnitude, 0)
    }

    fn is_finite(&mut self, a: Number) -> Value {
        self.c.icmp(IntCond::Sle, a.magnitude, self.format.largest())
    }

    fn is_nan(&mut self, a: Number) -> Value {
        let infinities = u64::from(self.format.specials == Specials::Ieee);
        self.c.icmp(IntCond::Sgt, a.magnitude, self.format.largest() + infinities)
    }

    fn either(&mut self, conditions: &[Value]) -> Value {
        conditions[1..].iter().fold(conditions[0], |any, &next| self.c.or(any, next))
    }

    /// `otherwise`, unless the condition holds.
    fn code_if(&mut self, condition: Value, code: u64, otherwise: Value) -> Value {
        let code = self.int(code as i64);
        self.c.select(condition, code, otherwise)
    }

    /// Shifts right, and sets the lowest bit if that drops any. The count is an `i64`, not below zero.
    fn shift_sticky(&mut self, bits: Value, count: Value) -> Value {
        let (ty, c) = (self.c.ty(bits), &mut *self.c);
        let count = c.umin(count, ty.bits() - 1);
        let count = c.convert(Opcode::ZExt, count, ty);
        let kept = c.lshr(bits, count);
        let back = c.shl(kept, count);
        let lost = c.icmp(IntCond::Ne, back, bits);
        self.stick(kept, lost)
    }

    fn stick(&mut self, bits: Value, inexact: Value) -> Value {
        let sticky = self.c.convert(Opcode::ZExt, inexact, self.c.ty(bits));
        self.c.or(bits, sticky)
    }

    /// Moves the leading one of the significand up to bit `top`.
    fn normalize(&mut self, a: Number, top: u32) -> Number {
        let zeros = self.c.unary(Opcode::Clz, a.significand);
        let count = self.c.sub(zeros, self.c.ty(zeros).bits() - 1 - top);
        let lowered = self.c.convert(Opcode::Trunc, count, Type::I64);
        Number {
            significand: self.c.shl(a.significand, count),
            exponent: self.c.sub(a.exponent, lowered),
            ..a
        }
    }

    /// An operand with its leading one in the place of the hidden bit. A zero gets one there too.
    fn normal(&mut self, a: Number) -> Number {
        let a = if self.flushes { a } else { self.normalize(a, self.format.fraction_bits) };
        Number { significand: self.c.or(a.significand, self.format.fraction_mask() + 1), ..a }
    }

    /// The code of the nearest magnitude. An inexact significand has two bits more than the format, and then a sticky one.
    fn round(&mut self, a: Number) -> Value {
        let top = self.c.ty(a.significand).bits() - 1;
        let (raised, is_zero) = (self.normalize(a, top), self.c.icmp(IntCond::Eq, a.significand, 0));
        let code = self.round_normalized(raised, top);
        self.code_if(is_zero, 0, code)
    }

    fn round_normalized(&mut self, a: Number, top: u32) -> Value {
        let format = self.format;
        let binade = self.c.add(a.exponent, i64::from(top) + i64::from(format.bias()) - 1);
        // Rounding may carry a flushed result up to the least normal number.
        let kept_binade = self.c.smax(binade, if self.flushes { -2 } else { 0 });
        let dropped = if self.flushes { self.int(0) } else { self.c.sub(kept_binade, binade) };
        let dropped = self.c.add(dropped, top - format.fraction_bits - 2);
        let quarters = self.shift_sticky(a.significand, dropped);
        let c = &mut *self.c;
        let quarters = c.convert(Opcode::Trunc, quarters, Type::I64);
        let odd = c.lshr(quarters, 2);
        let (odd, biased) = (c.and(odd, 1), c.add(quarters, 1));
        let biased = c.add(biased, odd);
        let (kept, field) = (c.lshr(biased, 2), c.smin(kept_binade, 1u32 << format.exponent_bits));
        // The hidden bit, and any carry out of the fraction, add themselves to the exponent field.
        let field = c.shl(field, format.fraction_bits);
        let mut code = c.add(field, kept);
        if self.flushes {
            let is_normal = c.icmp(IntCond::Sgt, code, format.fraction_mask());
            code = c.select(is_normal, code, 0);
        }
        c.umin(code, format.overflowed(self.overflow))
    }
}

/// The operations. Each gives the code of its result.
impl Soft<'_, '_> {
    /// The rounded sum of finite numbers, of which the one with the greater exponent is no smaller. Their
    /// significands have two bits to spare above, and three below.
    fn sum(&mut self, a: Number, b: Number, b_is_larger: Value) -> Value {
        let mut pick = |larger: Number, smaller: Number| {
            let mut field = |get: fn(Number) -> Value| self.c.select(b_is_larger, get(larger), get(smaller));
            Number {
                sign: field(|n| n.sign),
                significand: field(|n| n.significand),
                exponent: field(|n| n.exponent),
                ..larger
            }
        };
        let (large, small) = (pick(b, a), pick(a, b));
        let distance = self.c.sub(large.exponent, small.exponent);
        let (aligned, opposed) = (self.shift_sticky(small.significand, distance), self.c.xor(a.sign, b.sign));
        let opposed = self.c.convert(Opcode::SExt, opposed, self.c.ty(aligned));
        let term = negate_where(self.c, aligned, opposed);
        let significand = self.c.add(large.significand, term);
        let (cancels, both) = (self.c.icmp(IntCond::Eq, significand, 0), self.c.and(a.sign, b.sign));
        let (sign, magnitude) =
            (self.c.select(cancels, both, large.sign), self.round(Number { significand, ..large }));
        self.signed(sign, magnitude)
    }

    /// `finite`, unless one of two terms with these signs is infinite or NaN.
    fn special_sum(&mut self, finite: Value, terms: [(Value, Value); 2], is_nan: Value) -> Value {
        let [(a_sign, a_finite), (b_sign, b_finite)] = terms;
        let (sign, infinity) =
            (self.c.select(a_finite, b_sign, a_sign), self.int(self.format.exponent_mask() as i64));
        let (infinity, both_finite) = (self.signed(sign, infinity), self.c.and(a_finite, b_finite));
        let code = self.c.select(both_finite, finite, infinity);
        let agree = self.c.icmp(IntCond::Eq, a_sign, b_sign);
        let harmless = self.either(&[a_finite, b_finite, agree]);
        let cancels = self.c.not(harmless);
        let invalid = self.c.or(is_nan, cancels);
        self.code_if(invalid, self.format.nan(), code)
    }

    fn add(&mut self, a: Number, b: Number) -> Value {
        let spare = 61 - self.format.fraction_bits;
        let [x, y] = [a, b].map(|n| Number {
            significand: self.c.shl(n.significand, spare),
            exponent: self.c.sub(n.exponent, spare),
            ..n
        });
        let b_is_larger = self.c.icmp(IntCond::Slt, a.magnitude, b.magnitude);
        let (finite, nans) = (self.sum(x, y, b_is_larger), [self.is_nan(a), self.is_nan(b)]);
        let (terms, is_nan) = ([a, b].map(|n| (n.sign, self.is_finite(n))), self.either(&nans));
        self.special_sum(finite, terms, is_nan)
    }

    fn multiply(&mut self, a: Number, b: Number, addend: Option<Number>) -> Value {
        let work = if self.format.fraction_bits < 28 { Type::I64 } else { Type::I128 };
        let [x, y] = [a, b].map(|n| self.c.convert(Opcode::ZExt, n.significand, work));
        let (sign, exponent) = (self.c.xor(a.sign, b.sign), self.c.add(a.exponent, b.exponent));
        let product = Number { sign, significand: self.c.mul(x, y), exponent, ..a };
        let (finite, zero) = ([self.is_finite(a), self.is_finite(b)], [self.is_zero(a), self.is_zero(b)]);
        let (is_finite, has_zero) = (self.c.and(finite[0], finite[1]), self.either(&zero));
        let is_special = self.c.not(is_finite);
        let causes = [self.is_nan(a), self.is_nan(b), self.c.and(is_special, has_zero)];
        let is_nan = self.either(&causes);
        let Some(addend) = addend else {
            let magnitude = self.round(product);
            let magnitude = self.code_if(is_special, self.format.exponent_mask(), magnitude);
            let code = self.signed(sign, magnitude);
            return self.code_if(is_nan, self.format.nan(), code);
        };

        let significand = self.c.convert(Opcode::ZExt, addend.significand, work);
        let [p, q] = [product, Number { significand, ..addend }].map(|term| {
            let (raised, is_zero) =
                (self.normalize(term, work.bits() - 3), self.c.icmp(IntCond::Eq, term.significand, 0));
            Number { exponent: self.code_if(is_zero, i32::MIN as u64, raised.exponent), ..raised }
        });
        let c = &mut *self.c;
        let (tied, by_exponent) =
            (c.icmp(IntCond::Eq, p.exponent, q.exponent), c.icmp(IntCond::Slt, p.exponent, q.exponent));
        let by_significand = c.icmp(IntCond::Ult, p.significand, q.significand);
        let q_is_larger = c.select(tied, by_significand, by_exponent);
        let (finite, addend_is_nan) = (self.sum(p, q, q_is_larger), self.is_nan(addend));
        let (terms, is_nan) =
            ([(sign, is_finite), (addend.sign, self.is_finite(addend))], self.c.or(is_nan, addend_is_nan));
        self.special_sum(finite, terms, is_nan)
    }

    /// Long division, with digits as wide as the remainder leaves room for.
    fn divide(&mut self, a: Number, b: Number) -> Value {
        let (format, x, y) = (self.format, self.normal(a), self.normal(b));
        let (wanted, zero) = (format.fraction_bits + 3, self.int(0));
        let c = &mut *self.c;
        // With a dividend that is no smaller, the leading one of the quotient has a known place.
        let is_smaller = c.icmp(IntCond::Ult, x.significand, y.significand);
        let doubling = c.convert(Opcode::ZExt, is_smaller, Type::I64);
        let (mut quotient, mut remainder, mut left) = (zero, c.shl(x.significand, doubling), wanted);
        while left > 0 {
            let digit_bits = left.min(63 - format.fraction_bits - u32::from(left == wanted));
            let (raised, earlier) = (c.shl(remainder, digit_bits), c.shl(quotient, digit_bits));
            let digit = c.binary(Opcode::UDiv, raised, y.significand);
            let taken = c.mul(digit, y.significand);
            (quotient, remainder, left) = (c.or(earlier, digit), c.sub(raised, taken), left - digit_bits);
        }
        let exponent = c.sub(x.exponent, y.exponent);
        let exponent = c.sub(exponent, doubling);
        let (exponent, inexact) = (c.sub(exponent, wanted), c.icmp(IntCond::Ne, remainder, 0));
        let significand = self.stick(quotient, inexact);
        let magnitude = self.round_normalized(Number { significand, exponent, ..a }, wanted);

        let [a_special, b_special] = [self.is_finite(a), self.is_finite(b)].map(|finite| self.c.not(finite));
        let (a_zero, b_zero) = (self.is_zero(a), self.is_zero(b));
        let (vanishes, explodes) = (self.c.or(a_zero, b_special), self.c.or(a_special, b_zero));
        let magnitude = self.code_if(vanishes, 0, magnitude);
        let (magnitude, sign) =
            (self.code_if(explodes, format.exponent_mask(), magnitude), self.c.xor(a.sign, b.sign));
        let causes = [self.is_nan(a), self.is_nan(b), self.c.and(vanishes, explodes)];
        let (code, is_nan) = (self.signed(sign, magnitude), self.either(&causes));
        self.code_if(is_nan, format.nan(), code)
    }

    /// Newton's method gives 31 bits, and one step of Zimmermann's "Karatsuba square root" any more.
    fn root(&mut self, a: Number) -> Value {
        const FIRST_BITS: u32 = 31;
        let (format, x) = (self.format, self.normal(a));
        let c = &mut *self.c;
        let exponent = c.sub(x.exponent, 60 - format.fraction_bits);
        let (odd, square) = (c.and(exponent, 1), c.shl(x.significand, 60 - format.fraction_bits));
        let (square, mut exponent) = (c.shl(square, odd), c.ashr(exponent, 1));
        // The first guess is at most a quarter too large, and four steps leave it at most one too large.
        let guess = c.lshr(square, 32);
        let mut root = c.add(guess, 1u64 << 30);
        for _ in 0..4 {
            let quotient = c.binary(Opcode::UDiv, square, root);
            let sum = c.add(root, quotient);
            root = c.lshr(sum, 1);
        }
        let reached = c.mul(root, root);
        let overshot = c.icmp(IntCond::Ugt, reached, square);
        let overshot = c.convert(Opcode::ZExt, overshot, Type::I64);
        root = c.sub(root, overshot);
        let reached = c.mul(root, root);
        let mut remainder = c.sub(square, reached);

        let more = (format.fraction_bits + 3).saturating_sub(FIRST_BITS);
        if more > 0 {
            let raised = c.shl(remainder, more - 1);
            let (digits, upper) = (c.binary(Opcode::UDiv, raised, root), c.shl(root, more));
            let whole = c.add(upper, digits);
            let span = c.add(upper, whole);
            // Both terms wrap, but their difference is small.
            let (available, taken) = (c.shl(remainder, 2 * more), c.mul(digits, span));
            remainder = c.sub(available, taken);
            let overshot = c.lshr(remainder, 63);
            (root, exponent) = (c.sub(whole, overshot), c.sub(exponent, more));
        }
        let inexact = c.icmp(IntCond::Ne, remainder, 0);
        let significand = self.stick(root, inexact);
        let magnitude = self.round_normalized(Number { significand, exponent, ..a }, FIRST_BITS + more - 1);

        let (is_finite, is_zero) = (self.is_finite(a), self.is_zero(a));
        let magnitude = self.c.select(is_finite, magnitude, format.exponent_mask());
        let causes = [self.is_nan(a), self.c.icmp(IntCond::Ne, a.sign, 0)];
        let is_nan = self.either(&causes);
        let (code, zero) = (self.code_if(is_nan, format.nan(), magnitude), self.c.and(a.sign, format.sign()));
        self.c.select(is_zero, zero, code)
    }

    fn compare(&mut self, cond: FloatCond, a: Number, b: Number) -> Value {
        use std::cmp::Ordering::*;
        let [x, y] = [a, b].map(|n| negate_where(self.c, n.magnitude, n.sign));
        let nans = [self.is_nan(a), self.is_nan(b)];
        let unordered = self.either(&nans);
        let outcomes = |holds: &dyn Fn(_) -> bool| [Less, Equal, Greater].map(holds);
        let wanted = outcomes(&|order| cond.holds(Some(order)));
        let relation =
            IntCond::ALL.iter().find(|relation| outcomes(&|order| relation.holds(order)) == wanted);
        // The signed relations come first.
        let ordered = match relation {
            Some(&relation) => self.c.icmp(relation, x, y),
            None => self.c.func.constant(Type::BOOL, wanted[0].into()),
        };
        if cond.holds(None) {
            return self.c.or(ordered, unordered);
        }
        let comparable = self.c.not(unordered);
        self.c.and(ordered, comparable)
    }

    fn convert(&mut self, a: Number, to: Format) -> Value {
        let (is_finite, is_nan) = (self.is_finite(a), self.is_nan(a));
        self.format = to;
        let magnitude = self.round(a);
        let magnitude = self.c.select(is_finite, magnitude, to.overflowed(self.overflow));
        let code = self.signed(a.sign, magnitude);
        self.code_if(is_nan, to.nan(), code)
    }

    fn convert_integer(&mut self, integer: Value, is_signed: bool) -> Value {
        let whole = self.c.convert(if is_signed { Opcode::SExt } else { Opcode::ZExt }, integer, Type::I64);
        let zero = self.int(0);
        let sign = if is_signed { self.c.ashr(whole, 63) } else { zero };
        let significand = negate_where(self.c, whole, sign);
        let magnitude = self.round(Number { sign, significand, exponent: zero, magnitude: significand });
        self.signed(sign, magnitude)
    }

    fn truncate(&mut self, a: Number, to: Type) -> Value {
        let c = &mut *self.c;
        let (left, right) = (c.smax(a.exponent, 0), c.neg(a.exponent));
        let right = c.add(right, left);
        let (raised, right) = (c.shl(a.significand, left), c.umin(right, 63));
        let magnitude = c.lshr(raised, right);
        let whole = negate_where(c, magnitude, a.sign);
        c.convert(Opcode::Trunc, whole, to)
    }

    /// Adds to the code what carries into its integer part, and clears the rest.
    fn round_to_integer(&mut self, opcode: Opcode, a: Number) -> Value {
        let (format, is_nan) = (self.format, self.is_nan(a));
        let c = &mut *self.c;
        let [half, one] = [1, 0].map(|less| ((format.bias() - less) as u64) << format.fraction_bits);
        let fraction_bits = c.neg(a.exponent);
        let (fraction_bits, unit) = (c.smax(fraction_bits, 0), c.like(a.exponent, 1));
        let unit = c.shl(unit, fraction_bits);
        let fraction = c.sub(unit, 1);
        let away = if opcode == Opcode::Floor { a.sign } else { c.not(a.sign) };
        // The largest magnitude below 1 that rounds to zero is the second of each pair.
        let (carry, limit) = match opcode {
            Opcode::FTrunc => (c.like(unit, 0), c.like(unit, one)),
            Opcode::RoundAway => (c.lshr(unit, 1), c.like(unit, half - 1)),
            Opcode::RoundEven => {
                let odd = c.lshr(a.significand, fraction_bits);
                let odd = c.and(odd, 1);
                let twice = c.add(fraction, odd);
                (c.lshr(twice, 1), c.like(unit, half))
            }
            _ => {
                let toward = c.not(away);
                (c.and(fraction, away), c.and(toward, one))
            }
        };
        let (carried, whole) = (c.add(a.magnitude, carry), c.not(fraction));
        let (large, reaches_one) = (c.and(carried, whole), c.icmp(IntCond::Sgt, a.magnitude, limit));
        let (is_small, zero) = (c.icmp(IntCond::Slt, a.magnitude, one), c.like(unit, 0));
        let small = self.code_if(reaches_one, one, zero);
        let magnitude = self.c.select(is_small, small, large);
        let code = self.signed(a.sign, magnitude);
        self.code_if(is_nan, format.nan(), code)
    }
}
