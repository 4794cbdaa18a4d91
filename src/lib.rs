//! A retargetable SSA compiler back end, with exact narrow floats and a model-driven vectorizer.
//!
//! A frontend makes a [`Module`], with a [`FunctionBuilder`] or from text, and hands it to a
//! [`Compiler`] for an object file or for code to call at once. Plain scalar loops are the normal input.
//!
//! ```
//! use hemi::{Call, Compiler, Interpreter, Linkage, Module, Options, Signature, Target, Type};
//!
//! let mut module = Module::new();
//! let signature = Signature::new(&[Type::PTR, Type::I64], &[Type::I32]);
//! let sum = module.declare_function("sum", Linkage::Global, signature)?;
//!
//! let mut b = module.build(sum);
//! let [numbers, count] = b.params();
//! let zero = b.constant(Type::I32, 0);
//! let total = b.variable(zero);
//! b.for_range(0, count, |b, i| {
//!     let (so_far, next) = (b.get(total), b.load_element(Type::I32, numbers, i));
//!     let more = b.add(so_far, next);
//!     b.set(total, more);
//! });
//! let result = b.get(total);
//! b.ret(&[result]);
//! b.finish()?;
//!
//! let call = Call::parse(&module, "@sum(i32{1, 2, 3}, 3)")?;
//! assert_eq!(Interpreter::new(&module)?.run(&call)?.results[0].int(0), 6);
//!
//! let object = Compiler::new(Target::new("x86_64-linux-gnu")?, Options::default()).object(module)?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # Ok::<(), hemi::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | make, read and print IR | [`Module`], [`FunctionBuilder`] |
//! | pass structs and variable arguments as C does | [`CAbi`], [`Layout`] |
//! | choose a machine | [`Target`], [`microarch::Model`] |
//! | compile, and learn what the passes did | [`Compiler`], [`Options`], [`Report`] |
//! | run code | [`Compiler::jit`], [`LiveJit`], [`Interpreter`] |
//! | check compiled code against the interpreter | [`Call`], [`Outcome`], [`Executor`] |
//!
//! # Cargo features
//!
//! | Feature | Adds | By default |
//! |---|---|---|
//! | `x86_64`, `aarch64`, `riscv64`, `wasm32`, `js`, `c`, `spirv`, or `all-targets` | a back end | on |
//! | `jit` | code that runs in this process, and the host's back end | on |
//! | `llvm`, `clif` | the readers of LLVM's and Cranelift's IR text | on |
//! | `executor` | running another target's code on its emulator or engine | on |
//! | `cli` | the `hemi` command, which a frontend does not need | on |
//! | `vulkan` | running SPIR-V on a device | off |
//! | `cranelift` | Cranelift as a second code generator | off |
//!
//! # What is public
//!
//! The API is what these pages show. The `hemi-*` crates behind it, hidden items, and the numbers inside handles
//! such as [`Value`] may change in any release.

mod c_abi;
mod call;
mod compiler;
#[cfg(feature = "cranelift")]
pub mod cranelift;
#[cfg(feature = "executor")]
mod executor;
mod interpreter;
#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "jit")]
mod live_jit;
pub mod microarch;
mod module;
mod options;
mod report;
mod target;

pub use c_abi::{CAbi, CFunction, Layout};
pub use call::{Argument, Call, Datum, Outcome};
pub use compiler::{Compiler, Prediction};
#[cfg(feature = "executor")]
pub use executor::Executor;
pub use hemi_ir::builder::{FunctionBuilder, Operand, Reduction};
pub use hemi_ir::interp::{Fault, FaultKind, FloatEvent, FloatEventKind};
pub use hemi_ir::ssa::Variable;
pub use hemi_ir::{
    Access, AliasClass, Align, AtomicOp, Block, Diagnostic as Error, Element, Extension, Flags, FloatClass,
    FloatCond, FloatKind, Inlining, IntCond, InvocationId, Linkage, Matmul, Matrix, MemoryOrder, Param,
    Passing, Requantization, Scalar, Signature, Symbol, Type, Value, Workgroup,
};
pub use hemi_opt::{Accumulation, FpContract, Level, RemarkKind, SimulationMode};
pub use interpreter::{Interpreter, Memory};
#[cfg(feature = "jit")]
pub use jit::Jit;
#[cfg(feature = "jit")]
pub use live_jit::{LiveJit, Retired};
pub use module::{Data, Function, Module};
pub use options::{Options, Pass, passes};
pub use report::{Dump, Remark, Report};
pub use target::Target;

/// The result of what can fail on bad input.
pub type Result<T> = std::result::Result<T, Error>;
