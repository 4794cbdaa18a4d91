//! Constants in the text. A literal has no type of its own: it gets one when it is resolved.

use super::lexer::{Kind, Result, Token, Tokens};
use crate::float::{Format, Overflow};
use crate::{Constant, FloatKind, Scalar, Type, sign_extend};

pub(super) enum Literal<'a> {
    /// A scalar, or the same value in every lane.
    One(Token<'a>),
    /// The opening bracket, and the lanes.
    List(Token<'a>, Vec<Token<'a>>),
}

pub(super) fn read<'a>(tokens: &mut Tokens<'a>) -> Result<Literal<'a>> {
    let lane = |tokens: &mut Tokens<'a>| match tokens.peek() {
        Token { kind: Kind::Number, .. } | Token { text: "true" | "false" | "null" | "inf" | "nan", .. } => {
            Ok(tokens.next())
        }
        _ => Err(tokens.expected("a value")),
    };
    let first = tokens.peek();
    if tokens.eat("[") {
        Ok(Literal::List(first, tokens.list("]", lane)?))
    } else {
        lane(tokens).map(Literal::One)
    }
}

pub(super) fn constant(tokens: &Tokens, literal: &Literal, ty: Type) -> Result<Constant> {
    match literal {
        Literal::One(token) => lane(tokens, *token, ty).map(Constant::Splat),
        Literal::List(_, lanes) if lanes.len() == ty.lanes() => {
            lanes.iter().map(|&token| lane(tokens, token, ty)).collect::<Result<_>>().map(Constant::Lanes)
        }
        Literal::List(open, lanes) => {
            Err(tokens.error(*open, format!("a list of {} values is not of type {ty}", lanes.len())))
        }
    }
}

pub(super) fn lane(tokens: &Tokens, token: Token, ty: Type) -> Result<u128> {
    let bits = match (ty.scalar(), token.text) {
        (Scalar::Bool, "true" | "1") => Some(1),
        (Scalar::Bool, "false" | "0") | (Scalar::Ptr, "null") => Some(0),
        (Scalar::Bool, _) => None,
        (Scalar::Float(kind), text) => float(kind, text).map(u128::from),
        (_, text) => integer(ty, text),
    };
    bits.ok_or_else(|| tokens.error(token, format!("{token} is not a value of type {}", ty.lane())))
}

/// An integer in the signed or the unsigned range of `ty`.
fn integer(ty: Type, text: &str) -> Option<u128> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u128::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    match text.starts_with('-') {
        true => (magnitude <= ty.lane_ones() / 2 + 1).then_some(magnitude.wrapping_neg() & ty.lane_ones()),
        false => (magnitude <= ty.lane_ones()).then_some(magnitude),
    }
}

fn float(kind: FloatKind, text: &str) -> Option<u64> {
    let format = Format::of(kind);
    let infinity = kind.has_infinity().then(|| format.overflowed(Overflow::Special));
    match text {
        "inf" => infinity,
        "-inf" => infinity.map(|code| code | format.sign()),
        "nan" => kind.has_nan().then(|| format.nan()),
        _ => match text.strip_prefix("0x") {
            Some(hex) => {
                u64::from_str_radix(hex, 16).ok().filter(|code| code.unbounded_shr(kind.bits()) == 0)
            }
            None => kind.parse_decimal(text),
        },
    }
}

/// Writes the bits of one lane of `ty` as a literal.
pub fn print(ty: Type, bits: u128) -> String {
    /// Beyond this, a number with few runs of ones is more likely a mask than a count.
    const MASK_FROM: u128 = 1 << 14;
    match ty.scalar() {
        Scalar::Bool => (bits != 0).to_string(),
        Scalar::Ptr if bits == 0 => "null".to_owned(),
        Scalar::Float(kind) => match (Format::of(kind), bits as u64) {
            (format, code) if format.is_finite(code) => kind.decimal(code),
            (format, code) if format.is_infinite(code) => kind.decode(code).to_string(),
            (format, code) if code == format.nan() => "nan".to_owned(),
            (_, code) => format!("{code:#x}"),
        },
        _ => match sign_extend(bits, ty.lane_bits()) {
            number if number.unsigned_abs() > MASK_FROM && (bits ^ bits >> 1).count_ones() <= 4 => {
                format!("{bits:#x}")
            }
            number => number.to_string(),
        },
    }
}
