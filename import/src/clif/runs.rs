//! The `run:` comments of Cranelift's file tests, in the syntax of hemi's.

use hemi_ir::float::Format;
use hemi_ir::{Diagnostic, Domain, Form, Function, Module, Opcode, Type, text};

use super::literal;
use super::syntax::{self, Result, Words};

/// A text with as many lines as `source`, which holds only its test directives. `check:` lines are
/// about Cranelift's own output, so they are dropped until a `compile:` line says they are hemi's.
///
/// # Errors
///
/// If the file cannot be read, or a `run:` line does not suit the function above it.
pub fn test_directives(file_name: &str, source: &str) -> std::result::Result<String, Diagnostic> {
    let module = super::read(file_name, source)?;
    let (mut directives, mut has_own_checks) = (String::new(), false);
    for (text, line) in syntax::lines(source) {
        let comment = text.split_once(';').map_or("", |(_, comment)| comment.trim_start_matches(';').trim());
        let (name, rest) = comment.split_once(':').unwrap_or((comment, ""));
        has_own_checks |= name == "compile";
        let above = module.functions.partition_point(|func| module.symbols[func.symbol].loc.line() <= line);
        match (name, above.checked_sub(1)) {
            ("run" | "print", Some(index)) => {
                let call = translate(&module, &module.functions[index], rest, line);
                directives += &call.map_err(|fault| Diagnostic::at(file_name, line, 0, fault.message))?;
            }
            _ if has_own_checks || matches!(name, "options" | "cpu" | "targets") => {
                directives += &format!("; {comment}")
            }
            _ => {}
        }
        directives.push('\n');
    }
    Ok(directives)
}

fn translate(module: &Module, func: &Function, text: &str, line: u32) -> Result<String> {
    let name = module.symbols[func.symbol].name();
    let mut tokens = Vec::new();
    syntax::scan_line(text.split(';').next().unwrap_or(text), line, &mut 0, &mut tokens);
    if tokens.is_empty() {
        return Ok(format!("; run: @{name}() != 0"));
    }
    let words = &mut Words(&tokens);
    words.function_name()?;
    words.require("(")?;
    let arguments = values(words, func.signature.param_types(), false)?;
    words.require(")")?;
    let Some(relation) = ["==", "!="].into_iter().find(|relation| words.eat(relation)) else {
        return words.end().map(|()| format!("; run: @{name}({arguments})"));
    };
    let is_list = func.signature.results.len() != 1 && words.eat("[");
    let results = values(words, func.signature.result_types(), computes_nans(func))?;
    if is_list {
        words.require("]")?;
    }
    words.end().map(|()| format!("; run: @{name}({arguments}) {relation} {results}"))
}

/// Whether a function may make a NaN, whose sign and payload CLIF leaves open too.
fn computes_nans(func: &Function) -> bool {
    let computes = |opcode: Opcode| opcode.domain() == Domain::Real && opcode.form() != Form::Compare;
    func.all_insts()
        .map(|inst| func[inst].opcode)
        .any(|opcode| computes(opcode) || matches!(opcode, Opcode::FConvert | Opcode::Call))
}

fn values(words: &mut Words, types: impl Iterator<Item = Type>, any_nan: bool) -> Result<String> {
    let mut values = Vec::new();
    for ty in types {
        if !values.is_empty() {
            words.require(",")?;
        }
        let lane = |bits: u128| match ty.float_kind().is_some_and(|kind| Format::of(kind).is_nan(bits as u64))
        {
            true if any_nan => "nan".to_owned(),
            true => format!("{bits:#x}"),
            false => text::print_literal(ty, bits),
        };
        let lanes = literal::read(words, ty)?.into_iter().map(lane).collect::<Vec<_>>().join(", ");
        values.push(if ty.is_vector() { format!("[{lanes}]") } else { lanes });
    }
    Ok(values.join(", "))
}
