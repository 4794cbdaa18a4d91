//! Arguments, results and arrays, outside any program.

use std::fmt;

use hemi_ir::interp::{self, Lane};
use hemi_ir::{sign_extend, text};

use crate::{Error, Result, Type};

/// Any number of lanes of one type: a scalar, a vector, or the contents of an array.
///
/// What the interpreter computes may have *open* bits, on which compiled code need not agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datum {
    ty: Type,
    /// As in memory. A `bool` takes a byte.
    bytes: Vec<u8>,
    /// The open bits of each byte, or nothing if there are none.
    open: Vec<u8>,
}

impl Datum {
    /// Lanes of type `ty` with the low bits of each of `lanes`.
    pub fn from_bits(ty: Type, lanes: impl IntoIterator<Item = u128>) -> Datum {
        let mut bytes = Vec::new();
        for bits in lanes {
            bytes.extend_from_slice(&(bits & ty.lane_ones()).to_le_bytes()[..ty.lane_bytes() as usize]);
        }
        Datum { ty: ty.lane(), bytes, open: Vec::new() }
    }

    /// Lanes of type `ty` nearest to these numbers. An integer type rounds toward zero.
    pub fn from_numbers(ty: Type, numbers: impl IntoIterator<Item = f64>) -> Datum {
        let encode =
            |number| ty.float_kind().map_or(number as i128 as u128, |kind| kind.encode(number).into());
        Datum::from_bits(ty, numbers.into_iter().map(encode))
    }

    /// Lanes of type `ty` as they lie in memory. Bytes that fill no whole lane are dropped.
    pub fn from_bytes(ty: Type, bytes: &[u8]) -> Datum {
        let whole = bytes.len() - bytes.len() % ty.lane_bytes() as usize;
        Datum { ty: ty.lane(), bytes: bytes[..whole].to_vec(), open: Vec::new() }
    }

    /// Reads a literal of the IR text, such as `-1.5` or `[1, 2]`, as a value of type `ty`.
    ///
    /// # Errors
    ///
    /// If it is no such value.
    pub fn parse(ty: Type, literal: &str) -> Result<Datum> {
        let lanes = text::parse_literal(ty, literal).map_err(|error| Error::new(error.message))?;
        Ok(Datum::from_bits(ty, lanes))
    }

    pub(crate) fn with_open_bits(self, open: &[u8]) -> Datum {
        Datum { open: if open.iter().all(|&bits| bits == 0) { Vec::new() } else { open.to_vec() }, ..self }
    }

    pub(crate) fn from_interpreter(value: &interp::Datum) -> Datum {
        let field = |pick: fn(&Lane) -> u128| Datum::from_bits(value.ty(), value.lanes().iter().map(pick));
        field(|lane| lane.bits).with_open_bits(&field(|lane| lane.open).bytes)
    }

    pub(crate) fn to_interpreter(&self, ty: Type) -> interp::Datum {
        interp::Datum::vector(ty, (0..self.len()).map(|lane| self.bits(lane)))
    }

    pub(crate) fn is_of_type(&self, ty: Type) -> bool {
        self.ty == ty.lane() && self.len() == ty.lanes()
    }

    /// The type of one lane.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The number of lanes.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.ty.bytes() as usize
    }

    /// Whether there is no lane.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The lanes as they lie in memory.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn field(&self, bytes: &[u8], lane: usize) -> u128 {
        let (mut wide, size) = ([0; 16], self.ty.bytes() as usize);
        wide[..size].copy_from_slice(&bytes[lane * size..][..size]);
        u128::from_le_bytes(wide)
    }

    pub(crate) fn lane(&self, lane: usize) -> Lane {
        Lane {
            bits: self.bits(lane),
            open: if self.open.is_empty() { 0 } else { self.field(&self.open, lane) },
        }
    }

    /// The bits of a lane.
    ///
    /// # Panics
    ///
    /// If there is no such lane. So do [`Datum::int`] and [`Datum::number`].
    pub fn bits(&self, lane: usize) -> u128 {
        self.field(&self.bytes, lane)
    }

    /// The bits of a lane, read as a signed integer.
    pub fn int(&self, lane: usize) -> i128 {
        sign_extend(self.bits(lane), self.ty.bytes() * 8)
    }

    /// A lane as a number: exactly for every float format.
    pub fn number(&self, lane: usize) -> f64 {
        self.ty.float_kind().map_or(self.int(lane) as f64, |kind| kind.decode(self.bits(lane) as u64))
    }

    pub(crate) fn show_lane(&self, lane: usize) -> String {
        match self.lane(lane) {
            lane if lane.open != 0 && !lane.is_nan(self.ty) => "undef".to_owned(),
            lane => text::print_literal(self.ty, lane.bits),
        }
    }
}

/// One lane displays as a literal, and any other number as a list in brackets.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lanes = (0..self.len()).map(|lane| self.show_lane(lane)).collect::<Vec<_>>().join(", ");
        if self.len() == 1 { f.write_str(&lanes) } else { write!(f, "[{lanes}]") }
    }
}

macro_rules! data_from {
    ($($source:ty: $ty:ident,)*) => {$(
        impl From<$source> for Datum {
            fn from(value: $source) -> Datum {
                Datum::from(&[value][..])
            }
        }

        impl From<&[$source]> for Datum {
            fn from(values: &[$source]) -> Datum {
                Datum { ty: Type::$ty, bytes: values.iter().flat_map(|value| value.to_le_bytes()).collect(), open: Vec::new() }
            }
        }
    )*};
}

data_from! {
    i8: I8, u8: I8, i16: I16, u16: I16, i32: I32, u32: I32, i64: I64, u64: I64, i128: I128, u128: I128,
    f32: F32, f64: F64,
}

impl From<bool> for Datum {
    fn from(value: bool) -> Datum {
        Datum::from_bits(Type::BOOL, [value.into()])
    }
}
