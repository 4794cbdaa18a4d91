//! Float constants, in the spellings of LLVM 19 (`0x3FB99999A0000000`, `0xH2E66`) and of
//! LLVM 23 (`1.000000e-01`, `f0x3DCCCCCD`, `+inf`, `-nan(0x5)`).

use hemi_ir::FloatKind;
use hemi_ir::float::Format;

use super::scanner::{Result, Scanner};

pub fn read(scan: &mut Scanner<'_>, kind: FloatKind) -> Result<u128> {
    let start = scan.position();
    let word = scan.word();
    let payload = scan.skip_group(b'(', b')')?.trim_matches(['(', ')', ' ']);
    let bits = parse(word, payload, kind).filter(|&bits| u128::from(bits) >> kind.bits() == 0);
    bits.map(u128::from).ok_or_else(|| scan.expected_at(start, "a float constant"))
}

fn parse(word: &str, payload: &str, kind: FloatKind) -> Option<u64> {
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    if let Some(digits) = ["f0x", "0xH", "0xR"].iter().find_map(|prefix| word.strip_prefix(prefix)) {
        return hex(digits);
    }
    if let Some(digits) = word.strip_prefix("0x") {
        return hex(digits).map(|double| narrow(double, kind));
    }
    let Format { exponent_bits, fraction_bits, .. } = Format::of(kind);
    let infinity =
        (u64::from(word.starts_with('-')) << exponent_bits | ((1 << exponent_bits) - 1)) << fraction_bits;
    let quiet = 1 << (fraction_bits - 1);
    let payload = || hex(payload.strip_prefix("0x")?).filter(|&payload| payload < quiet);
    match word.trim_start_matches(['+', '-']) {
        "inf" => Some(infinity),
        "qnan" => Some(infinity | quiet),
        "nan" => Some(infinity | quiet | payload()?),
        "snan" => Some(infinity | payload()?),
        _ if kind == FloatKind::F32 => word.parse::<f32>().ok().map(|value| value.to_bits().into()),
        // LLVM prints enough digits to stay clear of ties, so going through f64 rounds as once.
        _ => word.parse::<f64>().ok().map(|value| narrow(value.to_bits(), kind)),
    }
}

/// Rounds a double to nearest even. A NaN keeps its leading fraction bits, the quiet bit included.
fn narrow(double: u64, kind: FloatKind) -> u64 {
    let Format { exponent_bits, fraction_bits, .. } = Format::of(kind);
    if kind == FloatKind::F64 {
        return double;
    }
    let sign = double >> 63 << (exponent_bits + fraction_bits);
    let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
    let magnitude = f64::from_bits(double).abs();
    if !magnitude.is_finite() {
        return sign | infinity | (double << 12 >> (64 - fraction_bits)).max(magnitude.is_nan().into());
    }
    let lowest_exponent = 2 - (1 << (exponent_bits - 1));
    let exponent = ((magnitude.to_bits() >> 52) as i64 - 1023).max(lowest_exponent);
    let last_place = f64::from_bits(((exponent - i64::from(fraction_bits) + 1023) as u64) << 52);
    let significand = (magnitude / last_place).round_ties_even() as u64;
    sign | ((((exponent - lowest_exponent) as u64) << fraction_bits) + significand).min(infinity)
}
