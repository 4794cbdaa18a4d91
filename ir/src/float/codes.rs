//! The codes of a format: its landmarks, unpacking, and the one rounding step.

use super::{Format, Specials};
use crate::FloatClass;

/// What a result beyond the largest finite value becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Infinity; NaN in a format that has none; the largest value in one that has neither.
    Special,
    /// The largest finite value.
    Saturate,
}

/// The number `significand * 2^exponent`, with a sign.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exact {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Finite(Exact),
    Infinite { negative: bool },
    Nan,
}

impl Format {
    /// The sign bit.
    pub const fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The exponent and fraction bits.
    pub const fn magnitude_mask(self) -> u64 {
        self.sign() - 1
    }

    /// The fraction bits.
    pub const fn fraction_mask(self) -> u64 {
        (1 << self.fraction_bits) - 1
    }

    /// The exponent bits, which in an IEEE format are the code of infinity.
    pub const fn exponent_mask(self) -> u64 {
        self.magnitude_mask() - self.fraction_mask()
    }

    /// The bit that tells a quiet NaN from a signalling one.
    pub const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// What the exponent field holds for 1.0.
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The code of the largest finite value.
    pub const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.exponent_mask() - 1,
            Specials::NanOnly => self.magnitude_mask() - 1,
            Specials::None => self.magnitude_mask(),
        }
    }

    /// The code that stands for a NaN result: the largest value, in a format that has no NaN.
    pub const fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.exponent_mask() | self.quiet_bit(),
            Specials::NanOnly | Specials::None => self.magnitude_mask(),
        }
    }

    /// The code of a positive result that is too large.
    pub const fn overflowed(self, overflow: Overflow) -> u64 {
        match (overflow, self.specials) {
            (Overflow::Saturate, _) | (_, Specials::None) => self.largest(),
            (Overflow::Special, _) => self.largest() + 1,
        }
    }

    /// Whether a code is a finite number.
    pub const fn is_finite(self, code: u64) -> bool {
        code & self.magnitude_mask() <= self.largest()
    }

    /// Whether a code is an infinity.
    pub const fn is_infinite(self, code: u64) -> bool {
        matches!(self.specials, Specials::Ieee) && code & self.magnitude_mask() == self.exponent_mask()
    }

    /// Whether a code is a NaN.
    pub const fn is_nan(self, code: u64) -> bool {
        !self.is_finite(code) && !self.is_infinite(code)
    }

    /// The class of a code.
    pub fn classify(self, code: u64) -> FloatClass {
        let magnitude = code & self.magnitude_mask();
        let by_sign = |positive, negative| if code & self.sign() == 0 { positive } else { negative };
        if self.is_nan(code) {
            if code & self.quiet_bit() == 0 { FloatClass::SIGNALLING_NAN } else { FloatClass::QUIET_NAN }
        } else if self.is_infinite(code) {
            by_sign(FloatClass::POS_INFINITY, FloatClass::NEG_INFINITY)
        } else if magnitude > self.fraction_mask() {
            by_sign(FloatClass::POS_NORMAL, FloatClass::NEG_NORMAL)
        } else if magnitude > 0 {
            by_sign(FloatClass::POS_SUBNORMAL, FloatClass::NEG_SUBNORMAL)
        } else {
            by_sign(FloatClass::POS_ZERO, FloatClass::NEG_ZERO)
        }
    }

    /// The exponent of the last place of a subnormal.
    const fn least_exponent(self) -> i32 {
        1 - self.bias() - self.fraction_bits as i32
    }

    pub(super) const fn with_sign(self, negative: bool, magnitude: u64) -> u64 {
        if negative { self.sign() | magnitude } else { magnitude }
    }

    pub(super) fn unpack(self, code: u64) -> Number {
        let negative = code & self.sign() != 0;
        if !self.is_finite(code) {
            return if self.is_infinite(code) { Number::Infinite { negative } } else { Number::Nan };
        }
        let magnitude = code & self.magnitude_mask();
        let binade = (magnitude >> self.fraction_bits).saturating_sub(1);
        let significand = u128::from(magnitude - (binade << self.fraction_bits));
        Number::Finite(Exact { negative, significand, exponent: self.least_exponent() + binade as i32 })
    }

    /// The nearest code, ties to even. An inexact significand has its lowest bit set, and at least
    /// two bits more than the format keeps.
    pub(super) fn round(self, number: Number, overflow: Overflow) -> u64 {
        let Exact { negative, significand, exponent } = match number {
            Number::Finite(exact) => exact,
            Number::Infinite { negative } => return self.with_sign(negative, self.overflowed(overflow)),
            Number::Nan => return self.nan(),
        };
        let Some(top) = significand.checked_ilog2() else { return self.with_sign(negative, 0) };
        let last_place = (exponent + top as i32 - self.fraction_bits as i32).max(self.least_exponent());
        let kept = match last_place - exponent {
            dropped @ ..=0 => significand << -dropped,
            dropped => shift_to_nearest_even(significand, dropped as u32),
        };
        // The hidden bit, and any carry out of the fraction, add themselves to the exponent field.
        let code = (((last_place - self.least_exponent()) as u128) << self.fraction_bits) + kept;
        let fits = code <= u128::from(self.largest());
        self.with_sign(negative, if fits { code as u64 } else { self.overflowed(overflow) })
    }
}

/// `value / 2^count` for `count > 0`, to the nearest integer, ties to even.
fn shift_to_nearest_even(value: u128, count: u32) -> u128 {
    let halves = value.unbounded_shr(count - 1);
    let beyond_half = halves.unbounded_shl(count - 1) != value;
    let kept = halves >> 1;
    kept + (halves & (kept | u128::from(beyond_half)) & 1)
}
