//! `printf` for interpreted programs: every flag, width and precision, and all conversions but `%a` and `%n`.

use hemi_ir::interp::{Datum, Fault, FaultKind, Memory};
use hemi_ir::sign_extend;

use super::c_library::argument;

/// The largest width and precision.
const MAX_DIGITS: i64 = 4096;

pub fn format(memory: &Memory, args: &[Datum]) -> Result<Vec<u8>, Fault> {
    let mut rest = memory.read_c_string(argument(args, 0)?)?;
    let mut indices = 1..;
    let mut next = || argument(args, indices.next().unwrap_or_default());
    let mut output = Vec::new();
    loop {
        output.extend_from_slice(take(&mut rest, |byte| byte != b'%'));
        if rest.split_off_first().is_none() {
            return Ok(output);
        }
        let flags = take(&mut rest, |byte| b"-+ #0".contains(&byte));
        let mut count = |rest: &mut &[u8]| match take(rest, |byte| byte.is_ascii_digit() || byte == b'*') {
            b"*" => next().map(|count| i64::from(count as i32).clamp(-MAX_DIGITS, MAX_DIGITS)),
            digits => Ok(String::from_utf8_lossy(digits).parse().unwrap_or(0).min(MAX_DIGITS)),
        };
        let width = count(&mut rest)?;
        let has_precision = !take(&mut rest, |byte| byte == b'.').is_empty();
        let precision = if has_precision { usize::try_from(count(&mut rest)?).ok() } else { None };
        let bits = match take(&mut rest, |byte| b"hljzt".contains(&byte)) {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            b"l" | b"z" | b"t" => 8 * memory.address_bytes(),
            _ => 64,
        };
        let conversion = rest.split_off_first().copied().unwrap_or(b'?');
        let has = |flag| flags.contains(&flag);
        let plus = if has(b'+') {
            "+"
        } else if has(b' ') {
            " "
        } else {
            ""
        };
        let (prefix, mut body, pads_with_zeros) = match conversion.to_ascii_lowercase() {
            b'%' => ("", b"%".to_vec(), false),
            b'c' => ("", vec![next()? as u8], false),
            b's' => (
                "",
                memory
                    .read_c_string(next()?)?
                    .iter()
                    .copied()
                    .take(precision.unwrap_or(usize::MAX))
                    .collect(),
                false,
            ),
            b'p' => ("0x", format!("{:x}", next()?).into_bytes(), false),
            kind @ (b'd' | b'i' | b'u' | b'x' | b'o') => {
                let unsigned = next()? << (64 - bits) >> (64 - bits);
                let signed = sign_extend(unsigned.into(), bits);
                let marked = has(b'#') && unsigned != 0;
                let (prefix, digits) = match kind {
                    b'u' => ("", unsigned.to_string()),
                    b'x' => (
                        if marked { ["0X", "0x"][usize::from(conversion == kind)] } else { "" },
                        format!("{unsigned:x}"),
                    ),
                    b'o' => ("", format!("{}{unsigned:o}", if marked { "0" } else { "" })),
                    _ => (if signed < 0 { "-" } else { plus }, signed.unsigned_abs().to_string()),
                };
                let digits = if unsigned == 0 { "" } else { &digits };
                (prefix, format!("{digits:0>0$}", precision.unwrap_or(1)).into_bytes(), precision.is_none())
            }
            kind @ (b'f' | b'e' | b'g') => {
                let number = f64::from_bits(next()?);
                let digits = float(kind, number.abs(), precision.unwrap_or(6), has(b'#'));
                (if number.is_sign_negative() { "-" } else { plus }, digits.into_bytes(), number.is_finite())
            }
            _ => {
                let message = format!("the interpreter's `printf` has no `%{}`", conversion.escape_ascii());
                return Err(Fault::new(FaultKind::Host, message));
            }
        };
        if conversion.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        let padding =
            |byte| vec![byte; (width.unsigned_abs() as usize).saturating_sub(prefix.len() + body.len())];
        output.extend(match (has(b'-') || width < 0, has(b'0') && pads_with_zeros) {
            (true, _) => [prefix.as_bytes(), &body, &padding(b' ')].concat(),
            (false, true) => [prefix.as_bytes(), &padding(b'0'), &body].concat(),
            (false, false) => [&padding(b' '), prefix.as_bytes(), &body].concat(),
        });
    }
}

fn take<'a>(rest: &mut &'a [u8], belongs: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|&&byte| belongs(byte)).count());
    taken
}

fn float(kind: u8, magnitude: f64, precision: usize, keeps_point: bool) -> String {
    if !magnitude.is_finite() {
        return if magnitude.is_nan() { "nan" } else { "inf" }.to_owned();
    }
    let decimals = if kind == b'g' { precision.max(1) - 1 } else { precision };
    let scientific = format!("{magnitude:.decimals$e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i64 = exponent.parse().unwrap_or_default();
    let (mut digits, suffix) = match kind {
        b'f' => (format!("{magnitude:.decimals$}"), String::new()),
        b'g' if (-4..=decimals as i64).contains(&exponent) => {
            (format!("{magnitude:.*}", (decimals as i64 - exponent) as usize), String::new())
        }
        _ => (mantissa.to_owned(), format!("e{exponent:+03}")),
    };
    match digits.contains('.') {
        true if kind == b'g' && !keeps_point => {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len())
        }
        false if keeps_point => digits.push('.'),
        _ => {}
    }
    digits + &suffix
}
