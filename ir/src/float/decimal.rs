//! Decimal notation for every format, correctly rounded in both directions.

use std::cmp::Ordering;

use super::{FloatKind, Format};

/// Enough digits to write any `f64` exactly.
const EXACT_DIGITS: usize = 770;

impl FloatKind {
    /// The code nearest to a decimal number, or `None` if it is malformed or overflows.
    pub(crate) fn parse_decimal(self, text: &str) -> Option<u64> {
        let format = Format::of(self);
        let value: f64 = text.parse().ok().filter(|value: &f64| value.is_finite())?;
        let mut magnitude = value.abs();
        let is_tie = self.encode(magnitude.next_down().max(0.0)) != self.encode(magnitude.next_up());
        if self != FloatKind::F64 && is_tie {
            // Rounding to `f64` may have made the tie, so the digits decide.
            magnitude = match scientific(text).cmp(&scientific(&format!("{magnitude:.EXACT_DIGITS$e}"))) {
                Ordering::Less => magnitude.next_down(),
                Ordering::Equal => magnitude,
                Ordering::Greater => magnitude.next_up(),
            };
        }
        let last_step = self.max_finite() - self.decode(format.largest() - 1);
        let code = self.encode(magnitude);
        let fits = format.is_finite(code) && magnitude <= self.max_finite() + last_step / 2.0;
        fits.then(|| format.with_sign(value.is_sign_negative(), code))
    }

    /// A short decimal number that reads back as the finite `code`.
    pub(crate) fn decimal(self, code: u64) -> String {
        /// Up to this length the exact value, such as 65504.0, says more than the shortest, 65500.0.
        const SHORT: usize = 10;
        let value = self.decode(code);
        let exact = format!("{value:?}");
        if self == FloatKind::F64 || exact.len() <= SHORT {
            return exact;
        }
        let rounded = (0..SHORT).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
        let mut candidates = rounded.map(|value| format!("{value:?}"));
        candidates.find(|text| self.parse_decimal(text) == Some(code)).unwrap_or(exact)
    }
}

/// The decimal exponent and significant digits of a nonzero number, which order as its magnitude does.
fn scientific(text: &str) -> (i64, String) {
    let text = text.trim_start_matches(['-', '+']);
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_start_matches('0');
    let point = significant.len() as i64 - fraction.len() as i64;
    (exponent.parse().unwrap_or(0i64).saturating_add(point), significant.trim_end_matches('0').to_owned())
}
