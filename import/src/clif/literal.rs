//! CLIF's integers, hexadecimal floats and vector constants.

use hemi_ir::float::Format;
use hemi_ir::{FloatKind, Type};

use super::syntax::{Result, Words};

/// Splits off a sign, and says whether it is a minus.
fn unsigned(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// A decimal or hex integer, in two's complement.
pub(super) fn integer(text: &str) -> Option<u128> {
    let (negative, digits) = unsigned(text);
    let digits = digits.replace('_', "");
    let magnitude =
        digits.strip_prefix("0x").map_or(digits.parse(), |hex| u128::from_str_radix(hex, 16)).ok()?;
    Some(if negative { magnitude.wrapping_neg() } else { magnitude })
}

/// A float such as `-0x1.8p3`, `Inf` or `sNaN:0x1`, which the format must hold exactly.
fn float(kind: FloatKind, text: &str) -> Option<u64> {
    let (format, (negative, text)) = (Format::of(kind), unsigned(text));
    let payload =
        |digits: &str| u64::try_from(integer(digits)?).ok().filter(|&bits| bits < format.quiet_bit());
    let magnitude = match text.split_once(':') {
        Some(("NaN", digits)) => format.nan() | payload(digits)?,
        Some(("sNaN", digits)) => format.exponent_mask() | payload(digits).filter(|&bits| bits != 0)?,
        _ if text == "NaN" => format.nan(),
        _ if text == "Inf" => format.exponent_mask(),
        _ if text == "0.0" => 0,
        _ => {
            let text = text.strip_prefix("0x")?;
            let (digits, exponent) = text.split_once('p').unwrap_or((text, "0"));
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let significand = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
            let exponent =
                i32::from(exponent.parse::<i16>().ok()?) - 4 * i32::from(u16::try_from(fraction.len()).ok()?);
            // Two steps keep each power of two in range.
            let scaled = |value: f64, sign: i32| {
                value * 2f64.powi(sign * (exponent / 2)) * 2f64.powi(sign * (exponent - exponent / 2))
            };
            let code = if significand == 0 { 0 } else { kind.encode(scaled(significand as f64, 1)) };
            (significand == 0 || scaled(kind.decode(code), -1) as u128 == significand).then_some(code)?
        }
    };
    Some(if negative { magnitude | format.sign() } else { magnitude })
}

/// Reads the lanes of a constant. A vector is a list without commas, or one number that holds all lanes.
pub(super) fn read(words: &mut Words, ty: Type) -> Result<Vec<u128>> {
    let lane = |words: &mut Words, parse: &dyn Fn(&str) -> Option<u128>| {
        let bits =
            parse(words.peek().text).ok_or_else(|| words.expected(&format!("a value of type {ty}")))?;
        words.next();
        Ok(bits)
    };
    let parse = |text: &str| match ty.float_kind() {
        Some(kind) => float(kind, text).map(u128::from),
        None => integer(text).map(|bits| bits & ty.lane_ones()),
    };
    if !ty.is_vector() {
        return Ok(vec![lane(words, &parse)?]);
    }
    if !words.eat("[") {
        let all = lane(words, &integer)?;
        return Ok((0..ty.lanes() as u32)
            .map(|lane| all.unbounded_shr(lane * ty.lane_bits()) & ty.lane_ones())
            .collect());
    }
    let lanes = (0..ty.lanes()).map(|_| lane(words, &parse)).collect::<Result<_>>()?;
    words.require("]").map(|()| lanes)
}
