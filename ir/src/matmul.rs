//! The matrix product: what a `matmul` computes, and the meaning of its operands.

use crate::{Opcode, Type, Value, Values};

/// The elements of a matrix. Unlike a [`Type`], it says whether bytes have a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the type of its name, and integers but `U8` are signed")]
pub enum Element {
    U8,
    I8,
    I16,
    I32,
    F16,
    Bf16,
    F32,
    F64,
}

const ELEMENTS: [(Element, &str, Type); 8] = [
    (Element::U8, "u8", Type::I8),
    (Element::I8, "i8", Type::I8),
    (Element::I16, "i16", Type::I16),
    (Element::I32, "i32", Type::I32),
    (Element::F16, "f16", Type::F16),
    (Element::Bf16, "bf16", Type::BF16),
    (Element::F32, "f32", Type::F32),
    (Element::F64, "f64", Type::F64),
];

impl Element {
    /// The name in IR text.
    pub fn name(self) -> &'static str {
        ELEMENTS[self as usize].1
    }

    /// The element that the IR text spells so.
    pub fn from_name(name: &str) -> Option<Element> {
        ELEMENTS.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// The element of a type, signed if it is an integer.
    pub fn of(ty: Type) -> Option<Element> {
        ELEMENTS.iter().rfind(|row| row.2 == ty).map(|row| row.0)
    }

    /// The type that holds it.
    pub fn ty(self) -> Type {
        ELEMENTS[self as usize].2
    }

    /// The operation that widens it exactly.
    #[doc(hidden)]
    pub fn widening(self) -> Opcode {
        match self {
            Element::U8 => Opcode::ZExt,
            _ if self.ty().is_int() => Opcode::SExt,
            _ => Opcode::FConvert,
        }
    }
}

/// What a `matmul` computes: C = A × B, with each sum in the order of rising `k`.
///
/// If C holds bytes, the `i32` sums are *requantized*: biased, rectified, scaled, rounded to nearest even,
/// moved by a zero point, and saturated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Matmul {
    /// The elements of A, which has `m` rows and `k` columns.
    pub a: Element,
    /// The elements of B, which has `k` rows and `n` columns.
    pub b: Element,
    /// The elements of C, which has `m` rows and `n` columns.
    pub c: Element,
    /// Whether each float product is added without a rounding of its own.
    pub fused: bool,
    /// Whether the sums start from C's contents, and not from +0.
    pub accumulate: bool,
    /// Whether requantization adds an `i32` for each column.
    pub bias: bool,
    /// Whether requantization turns a negative sum into 0.
    pub relu: bool,
    /// Whether requantization has an `f32` scale for each column, and not one for all.
    pub column_scales: bool,
}

impl Matmul {
    /// The product of these elements, with every option off.
    pub const fn new(a: Element, b: Element, c: Element) -> Matmul {
        Matmul { a, b, c, fused: false, accumulate: false, bias: false, relu: false, column_scales: false }
    }

    /// Whether C holds requantized bytes.
    pub fn requantizes(self) -> bool {
        self.c.ty() == Type::I8
    }

    /// The type of the sums.
    pub fn sum_type(self) -> Type {
        if self.requantizes() { Type::I32 } else { self.c.ty() }
    }

    /// The options, by their names in IR text.
    pub(crate) fn options(&mut self) -> [(&'static str, &mut bool); 5] {
        [
            ("fused", &mut self.fused),
            ("accumulate", &mut self.accumulate),
            ("bias", &mut self.bias),
            ("relu", &mut self.relu),
            ("column_scales", &mut self.column_scales),
        ]
    }

    /// The names of the options that are on.
    pub(crate) fn option_names(mut self) -> Vec<&'static str> {
        self.options().into_iter().filter(|(_, on)| **on).map(|(name, _)| name).collect()
    }

    /// The same product with one more option, if there is one of that name.
    pub(crate) fn with_option(mut self, name: &str) -> Option<Matmul> {
        *self.options().into_iter().find(|option| option.0 == name)?.1 = true;
        Some(self)
    }

    /// The types of the operands.
    pub(crate) fn operand_types(self) -> Vec<Type> {
        let mut types: Vec<Type> = (0..PLAIN_OPERANDS).filter_map(plain_operand_type).collect();
        if self.requantizes() {
            types.extend(self.bias.then_some(Type::PTR));
            types.extend([if self.column_scales { Type::PTR } else { Type::F32 }, Type::I32]);
        }
        types
    }

    /// Why the elements and options do not go together, if they do not.
    #[doc(hidden)]
    pub fn fault(self) -> Option<&'static str> {
        let (sums, factors) = (self.sum_type(), [self.a.ty(), self.b.ty()]);
        Some(match () {
            () if ![Type::I32, Type::F32, Type::F64].contains(&sums) => "C must hold f32, f64, i32, i8 or u8",
            () if factors.iter().any(|ty| ty.is_int() != sums.is_int() || ty.bits() > sums.bits()) => {
                "A and B must hold the same kind of number as C, and no wider ones than its sums"
            }
            () if self.fused && sums.is_int() => "only floats can be `fused`",
            () if self.requantizes() && factors != [Type::I8; 2] => "only products of bytes are requantized",
            () if self.requantizes() && self.accumulate => "requantized bytes cannot `accumulate`",
            () if !self.requantizes() && (self.bias || self.relu || self.column_scales) => {
                "`bias`, `relu` and `column_scales` need a C of bytes"
            }
            () => return None,
        })
    }
}

/// How many operands every `matmul` has: three matrices and three sizes.
const PLAIN_OPERANDS: usize = 12;

pub(crate) fn plain_operand_type(index: usize) -> Option<Type> {
    (index < PLAIN_OPERANDS).then_some(if index < 9 && index.is_multiple_of(3) {
        Type::PTR
    } else {
        Type::I64
    })
}

/// Where a matrix lies. The strides are `i64` counts of bytes, of any sign; swapped, they transpose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The address of its first element.
    pub address: Value,
    /// The distance from one row to the next.
    pub row_stride: Value,
    /// The distance from one column to the next.
    pub column_stride: Value,
}

impl Matrix {
    /// The same memory, with rows for columns.
    pub fn transposed(self) -> Matrix {
        Matrix { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

/// The parameters of requantization.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requantization {
    /// With [`Matmul::bias`], the address of an `i32` for each column.
    pub bias: Option<Value>,
    /// An `f32`, or with [`Matmul::column_scales`] the address of one for each column.
    pub scale: Value,
    /// The `i32` that stands for zero.
    pub zero_point: Value,
}

impl Requantization {
    /// The parameters with these three fields.
    pub const fn new(bias: Option<Value>, scale: Value, zero_point: Value) -> Requantization {
        Requantization { bias, scale, zero_point }
    }
}

/// The operands of a `matmul`, by name.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "`Matmul` describes them")]
pub struct MatmulOperands {
    pub c: Matrix,
    pub a: Matrix,
    pub b: Matrix,
    pub m: Value,
    pub n: Value,
    pub k: Value,
    pub requantization: Option<Requantization>,
}

impl MatmulOperands {
    /// Names the operands of a verified instruction.
    pub fn of(args: &[Value]) -> MatmulOperands {
        let [c, a, b] = [0, 3, 6].map(|at| Matrix {
            address: args[at],
            row_stride: args[at + 1],
            column_stride: args[at + 2],
        });
        let requantization = match args[PLAIN_OPERANDS..] {
            [ref bias @ .., scale, zero_point] => {
                Some(Requantization { bias: bias.first().copied(), scale, zero_point })
            }
            _ => None,
        };
        MatmulOperands { c, a, b, m: args[9], n: args[10], k: args[11], requantization }
    }

    /// The operands in the instruction's order.
    pub fn to_args(self) -> Values {
        let matrices =
            [self.c, self.a, self.b].map(|matrix| [matrix.address, matrix.row_stride, matrix.column_stride]);
        let parameters = self
            .requantization
            .into_iter()
            .flat_map(|it| it.bias.into_iter().chain([it.scale, it.zero_point]));
        matrices.into_iter().flatten().chain([self.m, self.n, self.k]).chain(parameters).collect()
    }
}
