//! The core against the host's own f32 and f64, and the narrow formats against their definitions.

use super::*;

/// Seeded codes with few or many set bits, so that ties, subnormals and specials all occur.
fn codes(kind: FloatKind) -> impl Iterator<Item = [u64; 3]> {
    let format = Format::of(kind);
    let mut state = 1u64;
    let mut next = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state ^ state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> (64 - kind.bits())
    };
    (0..30_000).map(move |round| {
        let shared = next() & format.exponent_mask();
        [0, 1, 2].map(|position| match (round >> (2 * position)) % 4 {
            0 => next(),
            1 => next() & next() & next() & next(),
            2 => next() | next() | next(),
            _ => shared ^ (next() & next() & (format.sign() | (4 * format.quiet_bit() - 1))),
        })
    })
}

macro_rules! agrees_with_the_host {
    ($test:ident, $kind:ident, $host:ident) => {
        #[test]
        fn $test() {
            let format = Format::of(FloatKind::$kind);
            for [a, b, c] in codes(FloatKind::$kind) {
                let [x, y, z] = [a, b, c].map(|code| $host::from_bits(code as _));
                let integer = (i128::from(a) << 64 | i128::from(b)) >> (c % 128);
                let cancelling = -(x * y);
                for (name, soft, host) in [
                    ("sum", format.sum(a, b), x + y),
                    ("difference", format.difference(a, b), x - y),
                    ("product", format.product(a, b), x * y),
                    ("quotient", format.quotient(a, b), x / y),
                    ("fma", format.fma(a, b, c), x.mul_add(y, z)),
                    ("error", format.fma(a, b, cancelling.to_bits().into()), x.mul_add(y, cancelling)),
                    ("sqrt", format.sqrt(a), x.sqrt()),
                    ("floor", format.round_to_integer(a, Rounding::Down), x.floor()),
                    ("ceil", format.round_to_integer(a, Rounding::Up), x.ceil()),
                    ("trunc", format.round_to_integer(a, Rounding::TowardZero), x.trunc()),
                    ("even", format.round_to_integer(a, Rounding::NearestEven), x.round_ties_even()),
                    ("away", format.round_to_integer(a, Rounding::NearestAway), x.round()),
                    (
                        "integer",
                        format.convert_integer(integer < 0, integer.unsigned_abs(), Overflow::Special),
                        integer as _,
                    ),
                ] {
                    let host = if host.is_nan() { format.nan() } else { host.to_bits().into() };
                    assert_eq!(soft, host, "{name} of {a:x} {b:x} {c:x}");
                }
                assert_eq!(format.compare(a, b), x.partial_cmp(&y));
                let clamped =
                    |width, signed| format.to_integer(a, width, signed).unwrap_or_else(|nearest| nearest);
                assert_eq!([clamped(128, true), clamped(128, false)], [x as i128 as u128, x as u128]);
                assert_eq!(
                    [clamped(8, true), clamped(32, false)],
                    [(x as i8 as u8).into(), (x as u32).into()]
                );
            }
        }
    };
}

agrees_with_the_host!(f32_agrees_with_the_host, F32, f32);
agrees_with_the_host!(f64_agrees_with_the_host, F64, f64);

#[test]
fn limits_are_those_of_the_specifications() {
    use FloatKind::*;
    let power = |exponent| 2f64.powi(exponent);
    for (kind, limits) in [
        (F16, [65504.0, power(-14), power(-24), power(-10)]),
        (BF16, [255.0 * power(120), power(-126), power(-133), power(-7)]),
        (F64, [f64::MAX, f64::MIN_POSITIVE, 5e-324, f64::EPSILON]),
        (E4M3, [448.0, power(-6), power(-9), 0.125]),
        (E5M2, [57344.0, power(-14), power(-16), 0.25]),
        (E2M1, [6.0, 1.0, 0.5, 0.5]),
    ] {
        assert_eq!([kind.max_finite(), kind.min_normal(), kind.min_subnormal(), kind.epsilon()], limits);
    }
}

#[test]
fn every_narrow_code_survives_decimal_notation() {
    for &kind in FloatKind::ALL.iter().filter(|kind| kind.bits() <= 16) {
        let stride = if kind.bits() == 16 { 7 } else { 1 };
        for code in (0..1 << kind.bits()).step_by(stride).filter(|&code| Format::of(kind).is_finite(code)) {
            assert_eq!(kind.parse_decimal(&kind.decimal(code)), Some(code), "{kind:?} {code:x}");
        }
    }
}

#[test]
fn decimal_numbers_round_once() {
    for (kind, text, code) in [
        (FloatKind::F16, "1.00048828125", Some(0x3c00)),
        (FloatKind::F16, "1.00048828125000000000000001", Some(0x3c01)),
        (FloatKind::F16, "-100146484374999999999999e-23", Some(0xbc01)),
        (FloatKind::F16, "65519.99999999999999999999", Some(0x7bff)),
        (FloatKind::F16, "65520", None),
        (FloatKind::F32, "1.0000000596046447753906251", Some(0x3f80_0001)),
        (FloatKind::E2M1, "100", None),
        (FloatKind::F64, "1e999", None),
    ] {
        assert_eq!(kind.parse_decimal(text), code, "{text}");
    }
}
