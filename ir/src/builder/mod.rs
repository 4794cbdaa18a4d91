//! The builder that frontends use.
//!
//! No method fails or panics: the first mistake is kept, and [`FunctionBuilder::finish`] returns it.
//! The builder itself only checks handles and the order of calls, and leaves types to the verifier.
//! An instruction's location is the line of Rust that made it, unless the frontend names its own, so
//! that errors and remarks always point somewhere useful.

mod checked;
mod compute;
mod control;
mod memory;
mod operations;

use std::panic::Location;

pub use operations::Reduction;

use crate::ssa::{SsaBuilder, Variable};
use crate::{
    Block, Diagnostic, EntityRef, Flags, Function, Imm, Inst, InstData, Loc, Module, Opcode, Symbol, Type,
    Value, Values, verify,
};

/// A value, or a number that becomes a constant of the type that its place asks for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// A value.
    Value(Value),
    /// An integer. An integer type keeps its low bits, and a float type rounds it.
    Int(i128),
    /// A number for a float type, which rounds it.
    Float(f64),
}

macro_rules! operands_from {
    ($($variant:ident: $($source:ty)*;)*) => {$($(
        impl From<$source> for Operand {
            fn from(source: $source) -> Operand {
                Operand::$variant(source.into())
            }
        }
    )*)*};
}

operands_from! {
    Value: Value;
    Int: bool i8 u8 i16 u16 i32 u32 i64 u64 i128;
    Float: f32 f64;
}

impl From<usize> for Operand {
    fn from(source: usize) -> Operand {
        Operand::Int(source as i128)
    }
}

/// Builds the body of a function, one instruction at a time, at the end of the current block.
///
/// Mutable [`Variable`]s become SSA values by themselves. A mistake, such as adding an `i32` to an
/// `f32`, does not panic: [`finish`](Self::finish) returns the first one, with the line that made it.
#[must_use = "the function has no body until `finish` is called"]
pub struct FunctionBuilder<'m> {
    module: &'m mut Module,
    func: Function,
    block: Block,
    variables: SsaBuilder,
    /// The place in the frontend's source, once it has named one.
    location: Option<Loc>,
    next_flags: Flags,
    float_flags: Flags,
    mistake: Option<Diagnostic>,
}

impl Module {
    /// Starts the body of a declared function. It replaces any body that the function had.
    #[track_caller]
    pub fn build(&mut self, function: Symbol) -> FunctionBuilder<'_> {
        let signature =
            self.symbols.get(function).and_then(|data| data.function()).map(|decl| decl.signature.clone());
        let is_function = signature.is_some();
        let func = Function::new(function, signature.unwrap_or_default());
        let mut builder = FunctionBuilder {
            module: self,
            block: func.entry(),
            func,
            variables: SsaBuilder::default(),
            location: None,
            next_flags: Flags::NONE,
            float_flags: Flags::NONE,
            mistake: None,
        };
        if !is_function {
            builder.fail("the symbol is not a function of this module");
        }
        builder
    }
}

/// # Values and variables
impl FunctionBuilder<'_> {
    /// Checks the function, and adds it to the module.
    ///
    /// # Errors
    ///
    /// The first mistake. The module then keeps the body that it had, if any.
    pub fn finish(mut self) -> Result<(), Diagnostic> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        self.variables.finish(&mut self.func);
        verify::function(&self.func, &self.module.symbols)
            .map_err(|error| error.diagnostic(&self.module.files))?;
        self.module.define(self.func);
        Ok(())
    }

    /// The function's parameters, of which it must have `N`.
    #[track_caller]
    pub fn params<const N: usize>(&mut self) -> [Value; N] {
        let params = self.func.params(self.func.entry());
        let count = params.len();
        match <[Value; N]>::try_from(params) {
            Ok(params) => params,
            Err(_) => [self.fail(format!("the function has {count} parameters, not {N}")); N],
        }
    }

    /// The function's parameters, however many.
    pub fn all_params(&self) -> &[Value] {
        self.func.params(self.func.entry())
    }

    /// The type of a value, or `None` for a handle that this builder did not give.
    pub fn type_of(&self, value: Value) -> Option<Type> {
        (value.index() < self.func.value_capacity()).then(|| self.func.ty(value))
    }

    /// Gives a value a name for the IR text.
    pub fn name(&mut self, value: Value, name: &str) {
        self.func.value_names.insert(value, name.into());
    }

    /// Says where in the frontend's source the next instructions come from. Both count from 1.
    pub fn set_location(&mut self, file: &str, line: u32, column: u32) {
        self.location = Some(Loc::new(self.module.files.intern(file), line, column));
    }

    /// Puts promises or permissions on the next instruction: `b.with(Flags::NSW).add(i, 1)`.
    pub fn with(&mut self, flags: Flags) -> &mut Self {
        self.next_flags = flags;
        self
    }

    /// Puts permissions, such as [`Flags::CONTRACT`], on all later float operations.
    pub fn set_float_flags(&mut self, flags: Flags) {
        self.float_flags = flags & Flags::FAST_MATH;
    }

    /// A constant with this number in every lane.
    #[track_caller]
    pub fn constant(&mut self, ty: Type, number: impl Into<Operand>) -> Value {
        match (number.into(), ty.float_kind()) {
            (Operand::Value(value), _) => self.known(value),
            (Operand::Int(number), None) => self.func.constant(ty, number as u128),
            (Operand::Float(number), Some(kind)) => self.func.constant(ty, kind.encode(number).into()),
            (Operand::Int(number), Some(kind)) => match kind.parse_decimal(&number.to_string()) {
                Some(code) => self.func.constant(ty, code.into()),
                None => self.fail(format!("{number} is not a value of type {ty}")),
            },
            (Operand::Float(number), None) => self.fail(format!("{number:?} is not a value of type {ty}")),
        }
    }

    /// A constant with these bits, one item for each lane.
    #[track_caller]
    pub fn constant_bits(&mut self, ty: Type, lanes: &[u128]) -> Value {
        if lanes.len() != ty.lanes() {
            return self.fail(format!("{ty} does not have {} lanes", lanes.len()));
        }
        self.func.vector_constant(ty, lanes.iter().copied())
    }

    /// An open value: any bits.
    pub fn undef(&mut self, ty: Type) -> Value {
        self.func.undef(ty)
    }

    /// A variable with this first value, and with its type.
    #[track_caller]
    pub fn variable(&mut self, initial: Value) -> Variable {
        let ty = self.ty(initial);
        let variable = self.variables.declare(ty);
        self.set(variable, initial);
        variable
    }

    /// What a variable holds here.
    #[track_caller]
    pub fn get(&mut self, variable: Variable) -> Value {
        match self.variables.ty(variable) {
            Some(_) => self.variables.read(&mut self.func, self.block, variable),
            None => self.fail("the variable belongs to another function"),
        }
    }

    /// Assigns to a variable.
    #[track_caller]
    pub fn set(&mut self, variable: Variable, value: impl Into<Operand>) {
        let Some(ty) = self.variables.ty(variable) else {
            self.fail("the variable belongs to another function");
            return;
        };
        let value = self.constant(ty, value);
        match self.func.ty(value) {
            found if found != ty => {
                _ = self.fail(format!("a variable of type {ty} is set to a value of type {found}"))
            }
            _ if self.is_terminated() => _ = self.fail(AFTER_THE_END),
            _ => self.variables.write(self.block, variable, value),
        }
    }
}

const AFTER_THE_END: &str = "the current block has ended: call `switch_to` first";

impl FunctionBuilder<'_> {
    #[track_caller]
    fn loc(&mut self) -> Loc {
        let caller = Location::caller();
        self.location.unwrap_or_else(|| {
            Loc::new(self.module.files.intern(caller.file()), caller.line(), caller.column())
        })
    }

    /// Keeps the first mistake, and returns a value to go on with.
    #[track_caller]
    fn fail(&mut self, message: impl Into<String>) -> Value {
        let loc = self.loc();
        self.mistake.get_or_insert_with(|| self.module.files.diagnostic(loc, message));
        self.func.undef(Type::I32)
    }

    /// The value, if it is one of this function's.
    #[track_caller]
    fn known(&mut self, value: Value) -> Value {
        if self.type_of(value).is_some() { value } else { self.fail("the value belongs to another function") }
    }

    #[track_caller]
    fn all_known(&mut self, values: &[Value]) -> Values {
        let mut known = Values::new();
        for &value in values {
            known.push(self.known(value));
        }
        known
    }

    #[track_caller]
    fn ty(&mut self, value: Value) -> Type {
        let value = self.known(value);
        self.func.ty(value)
    }

    /// The operand as a value, with the type of `other` if it is a number.
    #[track_caller]
    fn like(&mut self, other: Value, operand: impl Into<Operand>) -> Value {
        let ty = self.ty(other);
        self.constant(ty, operand)
    }

    #[track_caller]
    fn append(&mut self, opcode: Opcode, args: &[Value], imm: Imm, results: &[Type]) -> Inst {
        if self.is_terminated() {
            self.fail(AFTER_THE_END);
        }
        let args = self.all_known(args);
        let is_float = args.iter().any(|&arg| self.func.ty(arg).is_float());
        let standing = if is_float { self.float_flags & opcode.allowed_flags() } else { Flags::NONE };
        let flags = std::mem::take(&mut self.next_flags) | standing;
        let loc = self.loc();
        self.func.append_new(self.block, InstData { opcode, flags, args, imm }, results.iter().copied(), loc)
    }

    #[track_caller]
    fn value(&mut self, opcode: Opcode, args: &[Value], imm: Imm, ty: Type) -> Value {
        let inst = self.append(opcode, args, imm, &[ty]);
        self.func.result(inst)
    }

    /// Appends an operation whose result has the type of its first operand.
    #[track_caller]
    fn alike(&mut self, opcode: Opcode, args: &[Value]) -> Value {
        let ty = self.ty(args[0]);
        self.value(opcode, args, Imm::None, ty)
    }
}
