//! Float formats, and exact arithmetic on their bit patterns.
//!
//! One core serves every row of the format table: a code is unpacked to an exact number, the
//! operation is done on integers, and [`Format::round`] rounds the result once.

mod arithmetic;
mod codes;
mod decimal;
mod kind;
#[cfg(test)]
mod tests;

pub use arithmetic::Rounding;
pub use codes::Overflow;
pub use kind::{FloatKind, Format, Specials};

/// Limits, and conversions on the host. Every value of every format is exact as an `f64`.
impl FloatKind {
    /// The largest finite value.
    pub fn max_finite(self) -> f64 {
        self.decode(Format::of(self).largest())
    }

    /// The smallest positive value that has full precision.
    pub fn min_normal(self) -> f64 {
        self.decode(1 << Format::of(self).fraction_bits)
    }

    /// The smallest positive value.
    pub fn min_subnormal(self) -> f64 {
        self.decode(1)
    }

    /// The distance from 1 to the next larger value.
    pub fn epsilon(self) -> f64 {
        self.decode(self.encode(1.0) + 1) - 1.0
    }

    /// Whether the format has infinities.
    pub const fn has_infinity(self) -> bool {
        matches!(Format::of(self).specials, Specials::Ieee)
    }

    /// Whether the format has a NaN.
    pub const fn has_nan(self) -> bool {
        !matches!(Format::of(self).specials, Specials::None)
    }

    /// The bits of the nearest value, ties to even, as the `fconvert` instruction gives them.
    pub fn encode(self, value: f64) -> u64 {
        Format::of(self).convert(Format::of(FloatKind::F64), value.to_bits(), Overflow::Special)
    }

    /// Like [`FloatKind::encode`], but overflow and infinity give the largest finite value.
    pub fn encode_saturating(self, value: f64) -> u64 {
        Format::of(self).convert(Format::of(FloatKind::F64), value.to_bits(), Overflow::Saturate)
    }

    /// The value of a bit pattern. Bits beyond the format's width are ignored.
    pub fn decode(self, bits: u64) -> f64 {
        f64::from_bits(Format::of(FloatKind::F64).convert(Format::of(self), bits, Overflow::Special))
    }
}
