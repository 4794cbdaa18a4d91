//! The table of float formats.

/// Which codes of a format are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity. The code with every exponent and fraction bit set is the NaN.
    NanOnly,
    /// Every code is a finite number.
    None,
}

/// One row of the format table. The sign is the bit above the exponent.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The type's name in IR text.
    pub name: &'static str,
    /// The width of the exponent field.
    pub exponent_bits: u32,
    /// The width of the fraction field, without the hidden bit.
    pub fraction_bits: u32,
    /// Which codes are not finite.
    pub specials: Specials,
    /// Whether the IR computes in this format, rather than only storing and converting it.
    pub arithmetic: bool,
}

macro_rules! formats {
    ($($(#[$doc:meta])* $kind:ident = $name:literal, $exponent:literal, $fraction:literal, $specials:ident, $arithmetic:literal;)*) => {
        /// A floating-point format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum FloatKind {
            $($(#[$doc])* $kind,)*
        }

        impl FloatKind {
            /// Every format.
            pub const ALL: &[FloatKind] = &[$(FloatKind::$kind,)*];
        }

        impl Format {
            /// The row of a format.
            #[inline]
            pub const fn of(kind: FloatKind) -> Format {
                match kind {
                    $(FloatKind::$kind => Format {
                        name: $name,
                        exponent_bits: $exponent,
                        fraction_bits: $fraction,
                        specials: Specials::$specials,
                        arithmetic: $arithmetic,
                    },)*
                }
            }
        }
    };
}

// name, exponent bits, fraction bits, special codes, arithmetic
formats! {
    /// IEEE 754 binary16.
    F16 = "f16", 5, 10, Ieee, true;
    /// bfloat16: the top half of a binary32.
    BF16 = "bf16", 8, 7, Ieee, true;
    /// IEEE 754 binary32.
    F32 = "f32", 8, 23, Ieee, true;
    /// IEEE 754 binary64.
    F64 = "f64", 11, 52, Ieee, true;
    /// fp8 with a NaN but no infinity.
    E4M3 = "e4m3", 4, 3, NanOnly, false;
    /// fp8: the top half of a binary16.
    E5M2 = "e5m2", 5, 2, Ieee, false;
    /// fp4, with neither NaN nor infinity.
    E2M1 = "e2m1", 2, 1, None, false;
}

impl FloatKind {
    /// The type's name in IR text.
    pub const fn name(self) -> &'static str {
        Format::of(self).name
    }

    /// The width of a code: sign, exponent and fraction.
    #[inline]
    pub const fn bits(self) -> u32 {
        1 + Format::of(self).exponent_bits + Format::of(self).fraction_bits
    }

    /// The bytes that a value takes in memory.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether the IR computes in this format, rather than only storing and converting it.
    pub const fn has_arithmetic(self) -> bool {
        Format::of(self).arithmetic
    }
}
