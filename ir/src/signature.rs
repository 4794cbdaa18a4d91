//! Function signatures, with what the C calling convention needs to know of each parameter.

use crate::{Align, Type};

/// How an integer narrower than 32 bits is widened when it is passed or returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Extension {
    /// The upper bits are unspecified. A `bool` is widened with zeros all the same.
    #[default]
    None,
    /// With copies of the sign.
    Sign,
    /// With zeros.
    Zero,
}

/// How a parameter travels between the caller and the callee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Passing {
    /// As the value itself.
    #[default]
    Direct,
    /// The value is the address of bytes that the call copies to the stack. The callee gets the
    /// copy's address.
    ByValue {
        /// How many bytes are copied.
        size: u32,
        /// The alignment of the copy.
        align: Align,
    },
    /// The value is the address where the callee puts a struct that it returns.
    StructReturn,
    /// This `i64` and the next are the low and high halves of an `i128`, and travel as one.
    LowHalf,
    /// This parameter and those after it, all of one type, are the members of one aggregate. Where the
    /// convention never divides such a one, they all take registers, or all lie side by side on the stack.
    Members {
        /// How many there are, with this one.
        count: u8,
        /// The alignment of the whole on the stack.
        align: Align,
    },
}

/// A parameter or result of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Param {
    /// The type of the value.
    pub ty: Type,
    /// How a narrow integer is widened.
    pub extension: Extension,
    /// How the value travels.
    pub passing: Passing,
    /// C's `restrict`: memory that is written during the call, and reached through this pointer,
    /// is reached through no pointer that does not derive from it.
    pub noalias: bool,
}

impl From<Type> for Param {
    fn from(ty: Type) -> Param {
        Param { ty, extension: Extension::None, passing: Passing::Direct, noalias: false }
    }
}

/// The parameters and results of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The parameters, in order.
    pub params: Vec<Param>,
    /// The results, in order.
    pub results: Vec<Param>,
    /// For a variadic function, how many of the parameters are fixed.
    pub fixed_params: Option<usize>,
}

impl Signature {
    /// A signature of plain parameters and results.
    pub fn new(params: &[Type], results: &[Type]) -> Signature {
        let plain = |types: &[Type]| types.iter().copied().map(Param::from).collect();
        Signature { params: plain(params), results: plain(results), fixed_params: None }
    }

    /// The types of the parameters.
    pub fn param_types(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        self.params.iter().map(|param| param.ty)
    }

    /// The types of the results.
    pub fn result_types(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        self.results.iter().map(|result| result.ty)
    }
}
