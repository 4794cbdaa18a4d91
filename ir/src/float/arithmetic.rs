//! Operations on codes. Each computes exactly, or with a sticky bit, and rounds once.

use std::cmp::Ordering;

use super::codes::{Exact, Number};
use super::{Format, Overflow};

/// A way to round to an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Toward negative infinity.
    Down,
    /// Toward positive infinity.
    Up,
    /// Toward zero.
    TowardZero,
    /// To nearest, ties to even.
    NearestEven,
    /// To nearest, ties away from zero.
    NearestAway,
}

/// Where significands are aligned: high, with room for a carry.
const TOP_BIT: u32 = 125;

impl Exact {
    /// The same number with its leading bit at `TOP_BIT`.
    fn normalized(self) -> Exact {
        let shift = TOP_BIT - self.significand.checked_ilog2().unwrap_or(TOP_BIT);
        Exact { significand: self.significand << shift, exponent: self.exponent - shift as i32, ..self }
    }

    fn plus(self, other: Exact) -> Exact {
        match (self.significand, other.significand) {
            (0, 0) => return Exact { negative: self.negative && other.negative, ..self },
            (0, _) => return other,
            (_, 0) => return self,
            _ => {}
        }
        let (mut large, mut small) = (self.normalized(), other.normalized());
        if (large.exponent, large.significand) < (small.exponent, small.significand) {
            (large, small) = (small, large);
        }
        let distance = (large.exponent - small.exponent) as u32;
        let kept = small.significand.unbounded_shr(distance);
        let aligned = kept | u128::from(kept.unbounded_shl(distance) != small.significand);
        let significand = match large.negative == small.negative {
            true => large.significand + aligned,
            false => large.significand - aligned,
        };
        Exact { negative: large.negative && significand != 0, significand, exponent: large.exponent }
    }
}

impl Number {
    fn is_negative(self) -> bool {
        matches!(self, Number::Finite(Exact { negative: true, .. }) | Number::Infinite { negative: true })
    }

    fn is_zero(self) -> bool {
        matches!(self, Number::Finite(Exact { significand: 0, .. }))
    }

    fn plus(self, other: Number) -> Number {
        match (self, other) {
            (Number::Finite(a), Number::Finite(b)) => Number::Finite(a.plus(b)),
            (Number::Finite(_), special) | (special, Number::Finite(_)) => special,
            (Number::Infinite { negative: a }, Number::Infinite { negative: b }) if a == b => self,
            _ => Number::Nan,
        }
    }

    fn times(self, other: Number) -> Number {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Number::Finite(a), Number::Finite(b)) => Number::Finite(Exact {
                negative,
                significand: a.significand * b.significand,
                exponent: a.exponent + b.exponent,
            }),
            (Number::Nan, _) | (_, Number::Nan) => Number::Nan,
            _ if self.is_zero() || other.is_zero() => Number::Nan,
            _ => Number::Infinite { negative },
        }
    }

    fn over(self, other: Number) -> Number {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Number::Finite(a), Number::Finite(b)) if b.significand != 0 => {
                let a = a.normalized();
                let inexact = a.significand % b.significand != 0;
                let significand = (a.significand / b.significand) | u128::from(inexact);
                Number::Finite(Exact { negative, significand, exponent: a.exponent - b.exponent })
            }
            (Number::Finite(_), Number::Infinite { .. }) => {
                Number::Finite(Exact { negative, significand: 0, exponent: 0 })
            }
            (Number::Finite(_) | Number::Infinite { .. }, Number::Finite(_)) if !self.is_zero() => {
                Number::Infinite { negative }
            }
            _ => Number::Nan,
        }
    }

    fn root(self) -> Number {
        match self {
            _ if self.is_zero() => self,
            _ if self.is_negative() => Number::Nan,
            Number::Finite(a) => {
                let a = a.normalized();
                let square = a.significand << (a.exponent & 1);
                let root = square.isqrt();
                let significand = root | u128::from(root * root != square);
                Number::Finite(Exact { negative: false, significand, exponent: a.exponent >> 1 })
            }
            _ => self,
        }
    }
}

/// Arithmetic. A NaN result is [`Format::nan`].
impl Format {
    /// `a + b`.
    pub fn sum(self, a: u64, b: u64) -> u64 {
        self.round(self.unpack(a).plus(self.unpack(b)), Overflow::Special)
    }

    /// `a - b`.
    pub fn difference(self, a: u64, b: u64) -> u64 {
        self.sum(a, b ^ self.sign())
    }

    /// `a * b`.
    pub fn product(self, a: u64, b: u64) -> u64 {
        self.round(self.unpack(a).times(self.unpack(b)), Overflow::Special)
    }

    /// `a / b`.
    pub fn quotient(self, a: u64, b: u64) -> u64 {
        self.round(self.unpack(a).over(self.unpack(b)), Overflow::Special)
    }

    /// `a * b + c`, rounded once.
    pub fn fma(self, a: u64, b: u64, c: u64) -> u64 {
        self.round(self.unpack(a).times(self.unpack(b)).plus(self.unpack(c)), Overflow::Special)
    }

    /// The square root.
    pub fn sqrt(self, a: u64) -> u64 {
        self.round(self.unpack(a).root(), Overflow::Special)
    }

    /// The order of two numbers, with -0 below +0.
    pub fn total_order(self, a: u64, b: u64) -> Ordering {
        let key = |code: u64| match (code & self.magnitude_mask()) as i64 {
            magnitude if code & self.sign() == 0 => magnitude,
            magnitude => !magnitude,
        };
        key(a).cmp(&key(b))
    }

    /// The order of two values, or `None` if one is a NaN.
    pub fn compare(self, a: u64, b: u64) -> Option<Ordering> {
        let zeros = (a | b) & self.magnitude_mask() == 0;
        let order = if zeros { Ordering::Equal } else { self.total_order(a, b) };
        (!self.is_nan(a) && !self.is_nan(b)).then_some(order)
    }

    /// Rounds to an integer in the same format.
    pub fn round_to_integer(self, a: u64, rounding: Rounding) -> u64 {
        let number = match self.unpack(a) {
            Number::Finite(Exact { negative, significand, exponent }) if exponent < 0 => {
                // Any longer shift leaves the same thing: a fraction below one half.
                let dropped = exponent.unsigned_abs().min(self.fraction_bits + 2);
                let (whole, half) = (significand >> dropped, 1 << (dropped - 1));
                let fraction = significand - (whole << dropped);
                let grows = match rounding {
                    Rounding::Down => fraction != 0 && negative,
                    Rounding::Up => fraction != 0 && !negative,
                    Rounding::TowardZero => false,
                    Rounding::NearestEven => fraction + (whole & 1) > half,
                    Rounding::NearestAway => fraction >= half,
                };
                Number::Finite(Exact { negative, significand: whole + u128::from(grows), exponent: 0 })
            }
            number => number,
        };
        self.round(number, Overflow::Special)
    }

    /// Converts a code of the format `from` to this one.
    pub fn convert(self, from: Format, code: u64, overflow: Overflow) -> u64 {
        self.round(from.unpack(code), overflow)
    }

    /// Converts an integer, given by its sign and magnitude.
    pub fn convert_integer(self, negative: bool, magnitude: u128, overflow: Overflow) -> u64 {
        self.round(Number::Finite(Exact { negative, significand: magnitude, exponent: 0 }), overflow)
    }

    /// Rounds toward zero to an integer of `width` bits.
    ///
    /// # Errors
    ///
    /// Out of range, the nearest integer that is in range; for a NaN, zero.
    pub fn to_integer(self, code: u64, width: u32, signed: bool) -> Result<u128, u128> {
        let number = self.unpack(code);
        let magnitude = match number {
            Number::Nan => return Err(0),
            Number::Infinite { .. } => None,
            Number::Finite(Exact { significand, exponent, .. }) => match u32::try_from(exponent) {
                Ok(shift) => (shift <= significand.leading_zeros()).then(|| significand.unbounded_shl(shift)),
                Err(_) => Some(significand.unbounded_shr(exponent.unsigned_abs())),
            },
        };
        let ones = u128::MAX >> (128 - width);
        let limit = match (signed, number.is_negative()) {
            (false, false) => ones,
            (false, true) => 0,
            (true, negative) => (ones >> 1) + u128::from(negative),
        };
        let bits = |magnitude: u128| match number.is_negative() {
            true => magnitude.wrapping_neg() & ones,
            false => magnitude,
        };
        magnitude.filter(|&magnitude| magnitude <= limit).map(bits).ok_or(bits(limit))
    }
}
