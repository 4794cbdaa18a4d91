//! From statements to IR: one plain loop for each.

use std::collections::HashMap;

use hemi::{
    Align, Data, Error, Flags, FunctionBuilder, IntCond, Linkage, Module, Signature, Symbol, Type, Value,
};

use crate::parser::{Expression, Statement, parse};

/// The most elements of an array, as each lives on the stack.
const LONGEST: u32 = 100_000;

/// A module whose `main` runs the program. It calls `show(number: f64, is_last: bool)`, which it imports.
pub fn generate(file: &str, source: &str) -> hemi::Result<Module> {
    let mut module = Module::new();
    let show =
        module.declare_function("show", Linkage::Global, Signature::new(&[Type::F64, Type::BOOL], &[]))?;
    let main = module.declare_function("main", Linkage::Global, Signature::new(&[], &[Type::I32]))?;
    let mut b = module.build(main);
    let mut names = HashMap::new();
    for (text, line) in source.trim_start_matches('\u{feff}').lines().zip(1..) {
        b.set_location(file, line, 1);
        let done = parse(text)
            .and_then(|found| found.map_or(Ok(()), |found| statement(&mut b, &mut names, show, found)));
        done.map_err(|message| Error::at(file, line, 0, message))?;
    }
    let success = b.constant(Type::I32, 0);
    b.ret(&[success]);
    b.finish()?;
    Ok(module)
}

/// How to compute an array's element from its index. A length of `None` fits any other.
#[derive(Clone)]
struct Array {
    length: Option<u32>,
    element: Element,
}

#[derive(Clone)]
enum Element {
    Same(Value),
    Stored(Value),
    Index,
    Sqrt(Box<Element>),
    Binary(char, Box<Element>, Box<Element>),
}

fn statement(
    b: &mut FunctionBuilder,
    names: &mut HashMap<String, Array>,
    show: Symbol,
    statement: Statement,
) -> Result<(), String> {
    match statement {
        Statement::Assign(name, expression) => {
            let Array { length, element } = array(b, names, &expression)?;
            let slot = storage(b, length.unwrap_or(1));
            b.for_range(0, length.unwrap_or(1), |b, i| {
                let value = element_at(b, &element, i);
                b.store_element(slot, i, value);
            });
            let element =
                if length.is_some() { Element::Stored(slot) } else { Element::Same(b.load(Type::F16, slot)) };
            names.insert(name, Array { length, element });
        }
        Statement::Print(expression) => {
            let Array { length, element } = array(b, names, &expression)?;
            b.for_range(0, length.unwrap_or(1), |b, i| {
                let value = element_at(b, &element, i);
                let arguments =
                    [b.fconvert(value, Type::F64), b.icmp(IntCond::Eq, i, length.unwrap_or(1) - 1)];
                b.call(show, &arguments);
            });
        }
    }
    Ok(())
}

fn storage(b: &mut FunctionBuilder, length: u32) -> Value {
    b.slot(length * Type::F16.bytes(), Align::of_lane(Type::F16))
}

/// Checks an expression, and emits what comes before its loop: lists and sums.
fn array(
    b: &mut FunctionBuilder,
    names: &HashMap<String, Array>,
    expression: &Expression,
) -> Result<Array, String> {
    let (length, element) = match expression {
        Expression::Number(number) => (None, Element::Same(b.constant(Type::F16, *number))),
        Expression::Name(name) => return names.get(name).cloned().ok_or(format!("`{name}` has no value")),
        Expression::Range(length @ 1..=LONGEST) => (Some(*length), Element::Index),
        Expression::Range(_) => return Err(format!("a range has from 1 to {LONGEST} elements")),
        Expression::List(numbers) => {
            let slot = storage(b, numbers.len() as u32);
            for (&number, index) in numbers.iter().zip(0..) {
                let value = b.constant(Type::F16, number);
                b.store_element(slot, index, value);
            }
            (Some(numbers.len() as u32), Element::Stored(slot))
        }
        Expression::Sqrt(inner) => {
            let inner = array(b, names, inner)?;
            (inner.length, Element::Sqrt(inner.element.into()))
        }
        Expression::Binary(operator, left, right) => {
            let (left, right) = (array(b, names, left)?, array(b, names, right)?);
            if let Some((ours, theirs)) =
                left.length.zip(right.length).filter(|(ours, theirs)| ours != theirs)
            {
                return Err(format!(
                    "`{operator}` has {ours} elements on its left and {theirs} on its right"
                ));
            }
            (
                left.length.or(right.length),
                Element::Binary(*operator, left.element.into(), right.element.into()),
            )
        }
        Expression::Sum(inner) => {
            let inner = array(b, names, inner)?;
            (None, Element::Same(sum(b, &inner)))
        }
    };
    Ok(Array { length, element })
}

fn element_at(b: &mut FunctionBuilder, element: &Element, i: Value) -> Value {
    match element {
        Element::Same(value) => *value,
        Element::Stored(slot) => b.load_element(Type::F16, *slot, i),
        Element::Index => {
            let narrow = b.trunc(i, Type::I32);
            b.stof(narrow, Type::F16)
        }
        Element::Sqrt(inner) => {
            let inner = element_at(b, inner, i);
            b.sqrt(inner)
        }
        Element::Binary(operator, left, right) => {
            let (left, right) = (element_at(b, left, i), element_at(b, right, i));
            match operator {
                '+' => b.fadd(left, right),
                '-' => b.fsub(left, right),
                '*' => b.fmul(left, right),
                _ => b.fdiv(left, right),
            }
        }
    }
}

fn sum(b: &mut FunctionBuilder, array: &Array) -> Value {
    let zero = b.constant(Type::F32, 0.0);
    let total = b.variable(zero);
    b.for_range(0, array.length.unwrap_or(1), |b, i| {
        let narrow = element_at(b, &array.element, i);
        let (so_far, wide) = (b.get(total), b.fconvert(narrow, Type::F32));
        let more = b.with(Flags::REASSOC).fadd(so_far, wide);
        b.set(total, more);
    });
    let total = b.get(total);
    b.fconvert(total, Type::F16)
}

/// Defines `show` with the C library's `printf`, for a program that runs on its own.
pub fn define_show(module: &mut Module) -> hemi::Result<()> {
    let mut signature = Signature::new(&[Type::PTR], &[Type::I32]);
    signature.fixed_params = Some(1);
    let printf = module.declare_function("printf", Linkage::Global, signature)?;
    let format = module.declare_data("format", Linkage::Local, Data::constant(b"%.4f%c\0"))?;
    let show = module.symbol("show").expect("`generate` declares it");

    let mut b = module.build(show);
    let [number, is_last] = b.params();
    let newline = b.constant(Type::I32, u32::from('\n'));
    let arguments = [b.address_of(format), number, b.select(is_last, newline, u32::from(' '))];
    b.call(printf, &arguments);
    b.ret(&[]);
    b.finish()
}
