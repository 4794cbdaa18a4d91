//! A call as data, which the interpreter and the JIT both make, so that their outcomes can be compared.

mod datum;
mod outcome;
#[cfg(any(feature = "jit", feature = "executor"))]
pub(crate) mod packed;
mod syntax;

pub use datum::Datum;
pub use outcome::Outcome;

use crate::{Error, Module, Result, Signature, Type};

/// An argument of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// A scalar or a vector.
    Value(Datum),
    /// The address of a fresh copy of these contents.
    Array(Datum),
    /// An address within another argument's array.
    Inside {
        /// Which of the call's arrays, counted from 0.
        array: usize,
        /// The offset in bytes.
        offset: usize,
    },
}

/// A function's name, and arguments for it.
///
/// ```
/// use hemi::{Call, Datum, Type};
///
/// let call = Call::new("scale").value(3i64).array(Datum::from_numbers(Type::F16, [0.5, 1.0, 1.5]));
/// assert_eq!(call.arguments().len(), 2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Call {
    function: String,
    arguments: Vec<Argument>,
    /// The name of each array, or nothing.
    names: Vec<String>,
    groups: [u32; 3],
}

impl Call {
    /// A call with no arguments yet.
    pub fn new(function: &str) -> Call {
        Call { function: function.to_owned(), arguments: Vec::new(), names: Vec::new(), groups: [1; 3] }
    }

    /// Reads a call of one of a module's functions, such as `@scale(3, x: f16{0.5, 1, 1.5})`.
    ///
    /// | Argument | Meaning |
    /// |---|---|
    /// | `-1.5`, `[1, 2]`, `2 * 8 + 1` | a literal of the parameter's type, or integer arithmetic |
    /// | `?` | a random value |
    /// | `f32{1, 2, 3}` | an array with these contents |
    /// | `f32[8]` | an array of 8 random elements |
    /// | `x: f32[8]`, and elsewhere `x` or `x + 2` | a named array, and the address of one of its elements |
    ///
    /// Random integers have any bits, and random floats lie between -1 and 1. After `?` or `]`, `in 0..10`
    /// gives another range, and `bits` any bits. The same text always gives the same values.
    ///
    /// `@kernel<4, 2>(...)` runs a kernel in 4 by 2 workgroups.
    ///
    /// # Errors
    ///
    /// If the text is malformed, or does not suit the function.
    pub fn parse(module: &Module, text: &str) -> Result<Call> {
        syntax::call(module, text)
    }

    /// Adds a scalar or vector argument.
    pub fn value(self, value: impl Into<Datum>) -> Call {
        self.argument(Argument::Value(value.into()))
    }

    /// Adds the address of an array.
    pub fn array(self, contents: impl Into<Datum>) -> Call {
        self.argument(Argument::Array(contents.into()))
    }

    /// Adds an argument.
    pub fn argument(mut self, argument: Argument) -> Call {
        if matches!(argument, Argument::Array(_)) {
            self.names.push(String::new());
        }
        self.arguments.push(argument);
        self
    }

    /// Runs a kernel in so many workgroups along x, y and z, and not in one.
    pub fn in_workgroups(self, groups: [u32; 3]) -> Call {
        Call { groups, ..self }
    }

    /// How many workgroups a kernel runs in.
    pub fn workgroups(&self) -> [u32; 3] {
        self.groups
    }

    /// The function's name.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The arguments.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The outcome that a text describes: the results, then any arrays by name, as in `6.0, x: {1, 2, 3}`.
    /// What it leaves out is open.
    ///
    /// # Errors
    ///
    /// If the text is malformed, or does not suit the function.
    pub fn parse_outcome(&self, module: &Module, text: &str) -> Result<Outcome> {
        syntax::outcome(self, self.check(module.signature(&self.function))?, text)
    }

    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Datum> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Array(contents) => Some(contents),
            _ => None,
        })
    }

    /// The arguments of a checked call, once its arrays are at these addresses.
    pub(crate) fn values(&self, addresses: &[u64]) -> impl Iterator<Item = Datum> {
        let mut next = addresses.iter().copied();
        let address = |address: Option<u64>| Datum::from_bits(Type::PTR, address.map(u128::from));
        self.arguments.iter().map(move |argument| match *argument {
            Argument::Value(ref value) => value.clone(),
            Argument::Array(_) => address(next.next()),
            Argument::Inside { array, offset } => address(Some(addresses[array] + offset as u64)),
        })
    }

    /// Checks the call against its function's signature, if there is such a function.
    pub(crate) fn check<'s>(&self, signature: Option<&'s Signature>) -> Result<&'s Signature> {
        let signature = check_count(&self.function, signature, self.arguments.len())?;
        for ((argument, ty), number) in self.arguments.iter().zip(signature.param_types()).zip(1..) {
            let fault = match *argument {
                Argument::Value(ref value) if value.is_of_type(ty) => continue,
                Argument::Array(_) if ty == Type::PTR => continue,
                Argument::Inside { array, offset } if ty == Type::PTR => match self.arrays().nth(array) {
                    Some(contents) if offset <= contents.as_bytes().len() => continue,
                    _ => "lies in none of the call's arrays".to_owned(),
                },
                _ => format!("must be of type {ty}"),
            };
            return Err(Error::new(format!(
                "argument {number} of @{} {fault}",
                self.function.escape_debug()
            )));
        }
        Ok(signature)
    }
}

fn check_count<'s>(function: &str, signature: Option<&'s Signature>, count: usize) -> Result<&'s Signature> {
    let function = function.escape_debug();
    match signature {
        Some(signature) if signature.params.len() == count => Ok(signature),
        Some(signature) => {
            Err(Error::new(format!("@{function} takes {} arguments, not {count}", signature.params.len())))
        }
        None => Err(Error::new(format!("the module defines no function @{function}"))),
    }
}
