//! Exports and imports. Values cross as they do to and from WebAssembly: an `i64` as a BigInt, a `bool` as 0 or 1,
//! a narrow float as its bits, and several results as an array.

use std::fmt::Write;

use hemi_ir::{Diagnostic, Extension, Module, Param, Signature, Type};

use super::function::extended;
use super::{Globals, quoted};
use crate::linear;
use crate::structured::References;
use crate::structured::text::{Expression, call, compound, list, simple};

/// A value from outside, as functions take it.
fn inward(param: &Param, value: Expression) -> String {
    match param.ty {
        Type::BOOL => format!("({value} | 0) !== 0"),
        Type::I64 => format!("BigInt.asIntN(64, {value})"),
        Type::F16 => format!("f16FromBits({value})"),
        Type::F32 => format!("Math.fround({value})"),
        Type::F64 => format!("+{value}"),
        _ => format!("{value} | 0"),
    }
}

fn outward(param: &Param, value: Expression) -> String {
    match param.ty {
        Type::BOOL | Type::F32 | Type::F64 => format!("+{value}"),
        Type::F16 => format!("f16Bits({value})"),
        ty if ty.bits() < 32 => extended(value, ty, param.extension == Extension::Sign).text,
        _ => value.text,
    }
}

type Conversion = fn(&Param, Expression) -> String;

/// An arrow function that calls another, and converts the arguments and the results.
fn adapter(callee: &str, signature: &Signature, arguments: Conversion, results: Conversion) -> String {
    // No symbol's identifier has a `$`.
    let params = || (0..signature.params.len()).map(|index| format!("${index}"));
    let converted =
        signature.params.iter().zip(params()).map(|(param, name)| compound(arguments(param, simple(name))));
    let called = call(callee, converted);
    let body = match &signature.results[..] {
        [] => format!("void {called}"),
        [result] => results(result, called),
        several => {
            let each = several
                .iter()
                .enumerate()
                .map(|(index, result)| results(result, simple(format!("results[{index}]"))));
            format!("((...results) => [{}])(...{called})", list(each))
        }
    };
    format!("({}) => {body}", list(params()))
}

pub(super) fn import(name: &str, signature: &Signature) -> String {
    let adapter = adapter("$host", &linear::fixed(signature), outward, inward);
    format!("(($host) => {adapter})(findImport(imports, {}, true))", quoted(name))
}

/// The statement that returns the exports.
pub(super) fn exports(globals: &Globals) -> Result<String, Diagnostic> {
    let address = |value: &str| format!("{{ value: {value}, valueOf: () => {value} }}");
    let mut code = "  return Object.freeze({\n    __proto__: null,\n    memory,\n".to_owned();
    _ = writeln!(code, "    __heap_base: {},", address(&globals.layout.heap_base.to_string()));
    for symbol in linear::exports(globals.module, globals.references)? {
        let (key, name) = (quoted(globals.module.symbols[symbol].name()), &globals.names[symbol]);
        let value = globals
            .references
            .signature(symbol)
            .map_or_else(|| address(name), |signature| adapter(name, signature, inward, outward));
        // Unless it is computed, this one key sets the prototype.
        let key = if key == "\"__proto__\"" { format!("[{key}]") } else { key };
        _ = writeln!(code, "    {key}: {value},");
    }
    Ok(code + "  });\n")
}

fn function_type(signature: &Signature) -> String {
    let name = |ty: Type| if ty == Type::I64 { "bigint" } else { "number" }.to_owned();
    let signature = linear::fixed(signature);
    let params = signature.param_types().enumerate().map(|(index, ty)| format!("{ty}_{index}: {}", name(ty)));
    let results = match signature.results[..] {
        [] => "void".to_owned(),
        [result] => name(result.ty),
        _ => format!("[{}]", list(signature.result_types().map(name))),
    };
    format!("({}) => {results}", list(params))
}

/// Writes the TypeScript declarations of the ES module.
///
/// # Errors
///
/// If JavaScript cannot express the module, which must be legal for the `js` model.
pub fn write_declarations(mut module: Module) -> Result<String, Diagnostic> {
    linear::add_start(&mut module);
    let references = References::new(&module);
    let layout = linear::Layout::new(&module, &references)?;
    let member = |symbol, indent: &str, data: &str| {
        let ty = references.signature(symbol).map_or(data.to_owned(), function_type);
        format!("{indent}readonly {}: {ty};\n", quoted(module.symbols[symbol].name()))
    };
    let imported =
        module.symbols.iter().map(|(symbol, _)| symbol).filter(|&symbol| layout.imports(&references, symbol));
    let imports: String = imported.map(|symbol| member(symbol, "    ", "number | Address")).collect();
    let exports: String = linear::exports(&module, &references)?
        .into_iter()
        .map(|symbol| member(symbol, "  ", "Address"))
        .collect();
    let optional = if imports.is_empty() { "?" } else { "" };
    Ok(format!(
        "// Generated by hemi.

export interface Address {{
  readonly value: number;
  valueOf(): number;
}}

export interface Memory {{
  readonly buffer: ArrayBuffer;
  /** Adds pages of 64 KiB in a new `buffer`, and gives how many there were. */
  grow(pages: number): number;
}}

export interface Imports {{
  readonly env{optional}: {{
{imports}  }};
}}

export interface Exports {{
  readonly memory: Memory;
  readonly __heap_base: Address;
{exports}}}

export function instantiate(imports{optional}: Imports): Exports;
"
    ))
}
