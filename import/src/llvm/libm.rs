//! The intrinsics that become calls to the C math library.

use hemi_ir::{Access, Flags, FunctionDecl, Linkage, Opcode, Signature, SymbolKind, Type, Value, Values};

use super::body::Body;
use super::scanner::Result;

/// Whether LLVM's intrinsic is libm's function of the same name.
pub fn has(name: &str) -> bool {
    matches!(
        name,
        "sin"
            | "cos"
            | "tan"
            | "asin"
            | "acos"
            | "atan"
            | "atan2"
            | "sinh"
            | "cosh"
            | "tanh"
            | "exp"
            | "exp2"
            | "exp10"
            | "log"
            | "log2"
            | "log10"
            | "pow"
            | "ldexp"
    )
}

impl Body<'_, '_> {
    /// Calls a function of floats and `int`s on each lane. Narrow floats go through `float`.
    pub fn library_call(&mut self, name: &str, args: &[Value]) -> Result<Value> {
        let ty = self.func.ty(args[0]);
        self.require(
            ty.is_float() && args.iter().all(|&arg| [1, ty.lanes()].contains(&self.func.ty(arg).lanes())),
        )?;
        let mut results = Values::new();
        for lane in 0..ty.lanes() {
            let at = &mut self.cursor();
            let scalars: Values = args.iter().map(|&arg| at.extract(arg, lane)).collect();
            results.push(self.scalar_library_call(name, &scalars, Flags::PURE));
        }
        Ok(self.cursor().pack(&results))
    }

    /// `frexp` and `modf`, which return their second result through a pointer.
    pub fn library_call_with_output(&mut self, name: &str, argument: Value) -> Result<[Value; 2]> {
        let ty = self.func.ty(argument);
        self.require(ty.is_float() && !ty.is_vector())?;
        let stored = if name == "frexp" { Type::I32 } else { library_type(ty) };
        let slot = self.func.create_slot(stored.bytes(), Access::of(stored).align);
        let first = self.scalar_library_call(name, &[argument, slot], Flags::NONE);
        let second = self.cursor().load(stored, slot, Access::of(stored));
        Ok([
            first,
            if stored.is_float() { self.cursor().convert(Opcode::FConvert, second, ty) } else { second },
        ])
    }

    fn scalar_library_call(&mut self, name: &str, args: &[Value], flags: Flags) -> Value {
        let ty = self.func.ty(args[0]);
        let wide = library_type(ty);
        let at = &mut self.cursor();
        let widen =
            |&arg: &Value| if at.ty(arg).is_float() { at.convert(Opcode::FConvert, arg, wide) } else { arg };
        let args: Values = args.iter().map(widen).collect();
        let signature =
            Signature::new(&args.iter().map(|&arg| self.func.ty(arg)).collect::<Vec<_>>(), &[wide]);
        let shared = self.reader.shared_signature(&signature);
        let kind = SymbolKind::Function(FunctionDecl { signature, ..FunctionDecl::default() });
        let name = if wide == Type::F32 { format!("{name}f") } else { name.to_owned() };
        let (Ok(symbol) | Err(symbol)) = self.reader.module.symbols.declare(&name, Linkage::Global, kind);
        let callee = self.func.symbol_address(symbol);
        let call = self.cursor().call(callee, shared, &args);
        self.func[call].flags = flags;
        let result = self.func.result(call);
        self.cursor().convert(Opcode::FConvert, result, ty)
    }
}

fn library_type(ty: Type) -> Type {
    if ty == Type::F64 { ty } else { Type::F32 }
}
