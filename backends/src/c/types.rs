//! C's types for values and signatures. Integers are unsigned, so that they wrap.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hemi_ir::{Extension, Param, Passing, Signature, Type};

use crate::structured::text::list;

/// The type that holds a value.
pub(super) fn held(ty: Type) -> &'static str {
    match (ty, ty.bits()) {
        (Type::PTR, _) => "void *",
        (Type::F32, _) => "float",
        (Type::F64, _) => "double",
        (_, 1) => "_Bool",
        (_, 8) => "uint8_t",
        (_, 16) => "uint16_t",
        (_, 32) => "uint32_t",
        _ => "uint64_t",
    }
}

pub(super) fn signed(ty: Type) -> &'static str {
    &held(ty.as_int())[1..]
}

/// Whether a value is passed as a `hemi_half`.
pub(super) fn is_half(ty: Type) -> bool {
    [Type::F16, Type::BF16].contains(&ty)
}

/// A name after its type.
pub(super) fn declaration(ty: &str, name: &str) -> String {
    if ty.ends_with('*') || name.is_empty() { format!("{ty}{name}") } else { format!("{ty} {name}") }
}

/// The structs that signatures have needed so far, by name.
#[derive(Default)]
pub(super) struct Structs(RefCell<BTreeMap<String, String>>);

impl Structs {
    pub fn definitions(&self) -> String {
        self.0.borrow().iter().map(|(name, body)| format!("typedef struct {body} {name};\n")).collect()
    }

    fn intern(&self, name: String, body: String) -> String {
        self.0.borrow_mut().insert(name.clone(), body);
        name
    }

    /// The type in which a parameter or result travels.
    pub fn passed(&self, param: &Param) -> String {
        match (param.passing, param.ty) {
            (Passing::ByValue { size, align }, _) => {
                let (name, align) = (format!("hemi_bytes{size}_align{}", align.bytes()), align.bytes());
                // On x86-64 a struct so small would go in registers, were it not for a misaligned member.
                self.intern(name, match size {
                    3..=16 => format!(
                        "__attribute__((packed, aligned({align}))) {{ uint8_t first; uint16_t misaligned;{} }}",
                        if size > 3 { format!(" uint8_t rest[{}];", size - 3) } else { String::new() }
                    ),
                    _ => format!("{{ _Alignas({align}) uint8_t bytes[{}]; }}", size.max(1)),
                })
            }
            (_, ty) if is_half(ty) => "hemi_half".to_owned(),
            (_, ty @ (Type::I8 | Type::I16)) if param.extension == Extension::Sign => signed(ty).to_owned(),
            (_, ty) => held(ty).to_owned(),
        }
    }

    pub fn returned(&self, signature: &Signature) -> String {
        let types: Vec<String> = signature.results.iter().map(|result| self.passed(result)).collect();
        match &types[..] {
            [] if struct_return(signature).is_some() => "void *".to_owned(),
            [] => "void".to_owned(),
            [only] => only.clone(),
            _ => {
                let members =
                    types.iter().enumerate().map(|(index, ty)| declaration(ty, &format!("r{index}; ")));
                let words =
                    types.iter().map(|ty| ty.replace("void *", "ptr").replace("_t", "").replace('_', ""));
                self.intern(
                    format!("hemi_{}", words.collect::<Vec<_>>().join("_")),
                    format!("{{ {}}}", members.collect::<String>()),
                )
            }
        }
    }

    /// Declares a function. With `(*)` for its name and none for its parameters, it is a pointer's type.
    pub fn function(&self, name: &str, signature: &Signature, param_names: &[String]) -> String {
        let fixed = &signature.params[..signature.fixed_params.unwrap_or(signature.params.len())];
        let declare = |(index, param)| {
            declaration(&self.passed(param), param_names.get(index).map_or("", String::as_str))
        };
        let params = match (list(fixed.iter().enumerate().map(declare)), signature.fixed_params) {
            (params, None) if params.is_empty() => "void".to_owned(),
            (params, None | Some(0)) => params,
            (params, Some(_)) => params + ", ...",
        };
        declaration(&self.returned(signature), &format!("{name}({params})"))
    }
}

/// The parameter where a function puts its struct. On x86-64 it also returns that address.
pub(super) fn struct_return(signature: &Signature) -> Option<usize> {
    signature
        .params
        .iter()
        .position(|param| param.passing == Passing::StructReturn)
        .filter(|_| signature.results.is_empty())
}
