//! Value types: scalars, and vectors of them.

use std::fmt;

use crate::FloatKind;

/// The type of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Scalar {
    /// True or false. A vector of these is a mask. It has no form in memory.
    Bool,
    /// An 8-bit integer. Operations, not types, are signed or unsigned.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 128-bit integer.
    I128,
    /// A 64-bit address.
    Ptr,
    /// A floating-point number.
    Float(FloatKind),
}

/// The type of a value: a scalar, or a vector of 2 to [`Type::MAX_LANES`] lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C, align(4))]
pub struct Type {
    scalar: Scalar,
    /// It follows from `scalar`, but every pass asks for it all the time.
    lane_bits: u8,
    lanes: u16,
}

impl Type {
    /// The most lanes that a vector can have.
    pub const MAX_LANES: usize = 1024;

    /// True or false.
    pub const BOOL: Type = Type::of(Scalar::Bool);
    /// An 8-bit integer.
    pub const I8: Type = Type::of(Scalar::I8);
    /// A 16-bit integer.
    pub const I16: Type = Type::of(Scalar::I16);
    /// A 32-bit integer.
    pub const I32: Type = Type::of(Scalar::I32);
    /// A 64-bit integer.
    pub const I64: Type = Type::of(Scalar::I64);
    /// A 128-bit integer.
    pub const I128: Type = Type::of(Scalar::I128);
    /// An address.
    pub const PTR: Type = Type::of(Scalar::Ptr);
    /// IEEE 754 binary16.
    pub const F16: Type = Type::float(FloatKind::F16);
    /// bfloat16.
    pub const BF16: Type = Type::float(FloatKind::BF16);
    /// IEEE 754 binary32.
    pub const F32: Type = Type::float(FloatKind::F32);
    /// IEEE 754 binary64.
    pub const F64: Type = Type::float(FloatKind::F64);
    /// fp8 with four exponent bits.
    pub const E4M3: Type = Type::float(FloatKind::E4M3);
    /// fp8 with five exponent bits.
    pub const E5M2: Type = Type::float(FloatKind::E5M2);
    /// fp4, in the low half of a byte.
    pub const E2M1: Type = Type::float(FloatKind::E2M1);

    const INTEGERS: [Type; 5] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::I128];

    const fn of(scalar: Scalar) -> Type {
        let lane_bits = match scalar {
            Scalar::Bool => 1,
            Scalar::I8 => 8,
            Scalar::I16 => 16,
            Scalar::I32 => 32,
            Scalar::I64 | Scalar::Ptr => 64,
            Scalar::I128 => 128,
            Scalar::Float(kind) => kind.bytes() as u8 * 8,
        };
        Type { scalar, lane_bits, lanes: 1 }
    }

    /// The scalar type of a float format.
    pub const fn float(kind: FloatKind) -> Type {
        Type::of(Scalar::Float(kind))
    }

    /// The integer type of this width: 8, 16, 32, 64 or 128.
    #[inline]
    pub fn int(bits: u32) -> Option<Type> {
        Type::INTEGERS.into_iter().find(|ty| ty.lane_bits() == bits)
    }

    /// Every scalar type.
    pub fn scalars() -> impl Iterator<Item = Type> {
        let floats = FloatKind::ALL.iter().copied().map(Type::float);
        [Type::BOOL].into_iter().chain(Type::INTEGERS).chain([Type::PTR]).chain(floats)
    }

    /// The type that the IR text spells so, such as `i32` or `f16x8`.
    pub fn from_name(name: &str) -> Option<Type> {
        let (lane, lanes) = match name.split_once('x') {
            Some((lane, count)) if !count.starts_with(['0', '+']) => {
                (lane, count.parse().ok().filter(|&count| count > 1)?)
            }
            Some(_) => return None,
            None => (name, 1),
        };
        Type::scalars().find(|ty| ty.lane_name() == lane)?.try_with_lanes(lanes)
    }

    /// What each lane holds.
    #[inline]
    pub const fn scalar(self) -> Scalar {
        self.scalar
    }

    /// The type of one lane.
    #[inline]
    pub const fn lane(self) -> Type {
        Type { lanes: 1, ..self }
    }

    /// The number of lanes: 1 for a scalar.
    #[inline]
    pub const fn lanes(self) -> usize {
        self.lanes as usize
    }

    /// The same lane type with another lane count, if that is in `1..=MAX_LANES`.
    #[inline]
    pub const fn try_with_lanes(self, lanes: usize) -> Option<Type> {
        match lanes {
            1..=Type::MAX_LANES => Some(Type { lanes: lanes as u16, ..self }),
            _ => None,
        }
    }

    /// The same lane type with another lane count. One lane gives the scalar.
    ///
    /// # Panics
    ///
    /// If the count is not in `1..=MAX_LANES`.
    #[inline]
    pub const fn with_lanes(self, lanes: usize) -> Type {
        self.try_with_lanes(lanes).expect("a type has from 1 to `Type::MAX_LANES` lanes")
    }

    /// The same lane count with the lane type of `other`.
    #[inline]
    pub const fn with_lane(self, other: Type) -> Type {
        Type { lanes: self.lanes, ..other }
    }

    /// The `bool` type with as many lanes.
    #[inline]
    pub const fn mask(self) -> Type {
        self.with_lane(Type::BOOL)
    }

    /// The integer type with as many lanes, each as wide. A `bool` lane gives `i8`.
    #[inline]
    pub fn as_int(self) -> Type {
        self.with_lane(Type::int(self.lane_bits()).unwrap_or(Type::I8))
    }

    /// The bits that a lane takes: 1 for `bool`, and a whole byte for fp4.
    #[inline]
    pub const fn lane_bits(self) -> u32 {
        self.lane_bits as u32
    }

    /// The bits of all lanes.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.lane_bits() * self.lanes as u32
    }

    /// The bytes that a lane takes in memory.
    #[inline]
    pub const fn lane_bytes(self) -> u32 {
        self.lane_bits().div_ceil(8)
    }

    /// The bytes that a load or store touches. Lanes are contiguous, lowest first, with no padding.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.lane_bytes() * self.lanes as u32
    }

    /// A lane with every bit set.
    #[inline]
    pub const fn lane_ones(self) -> u128 {
        u128::MAX >> (128 - self.lane_bits())
    }

    /// Whether there is more than one lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// Whether the lanes are `bool`.
    #[inline]
    pub const fn is_bool(self) -> bool {
        matches!(self.scalar, Scalar::Bool)
    }

    /// Whether the lanes are integers. `bool` and `ptr` are not.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self.scalar, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 | Scalar::I128)
    }

    /// Whether the lanes are addresses.
    #[inline]
    pub const fn is_ptr(self) -> bool {
        matches!(self.scalar, Scalar::Ptr)
    }

    /// Whether the lanes are floats of any format.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.scalar, Scalar::Float(_))
    }

    /// The format of the lanes, if they are floats.
    #[inline]
    pub const fn float_kind(self) -> Option<FloatKind> {
        match self.scalar {
            Scalar::Float(kind) => Some(kind),
            _ => None,
        }
    }

    fn lane_name(self) -> &'static str {
        match self.scalar {
            Scalar::Bool => "bool",
            Scalar::I8 => "i8",
            Scalar::I16 => "i16",
            Scalar::I32 => "i32",
            Scalar::I64 => "i64",
            Scalar::I128 => "i128",
            Scalar::Ptr => "ptr",
            Scalar::Float(kind) => kind.name(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.lane_name())?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The low `width` bits of `bits`, read as a signed number.
#[inline]
pub const fn sign_extend(bits: u128, width: u32) -> i128 {
    ((bits << (128 - width)) as i128) >> (128 - width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for ty in Type::scalars().flat_map(|ty| [1, 2, 3, 1024].map(|lanes| ty.with_lanes(lanes))) {
            assert_eq!(Type::from_name(&ty.to_string()), Some(ty));
        }
        for bad in ["i7", "f32x0", "f32x1", "f32x04", "f32x+4", "f32x1025", "x4", "f32x"] {
            assert_eq!(Type::from_name(bad), None, "{bad}");
        }
    }
}
