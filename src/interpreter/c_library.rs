//! The part of the C library that interpreted programs can call.

use std::io::Write;

use hemi_ir::interp::{Datum, Fault, FaultKind, Interpreter, Lane, Memory};

use super::printf;
use crate::{Align, Type};

type Function = fn(&mut Memory, &[Datum]) -> Result<Option<Datum>, Fault>;

macro_rules! math {
    ($machine:ident, $($name:literal $method:ident($($second:ident)?),)*) => {$(
        $machine.define($name, |_, args| {
            let number = |index| argument(args, index).map(f64::from_bits);
            let result = number(0)?.$method($({ let $second = number(1)?; $second })?);
            Ok(vec![Datum::new(Type::F64, result.to_bits().into())])
        });
        $machine.define(concat!($name, "f"), |_, args| {
            let number = |index| argument(args, index).map(|bits| f32::from_bits(bits as u32));
            let result = number(0)?.$method($({ let $second = number(1)?; $second })?);
            Ok(vec![Datum::new(Type::F32, result.to_bits().into())])
        });
    )*};
}

pub fn define(machine: &mut Interpreter<'_>) {
    use std::ops::Rem;
    // Rust's methods are the system's libm, so they give the bits that compiled code gets.
    math! { machine,
        "sin" sin(), "cos" cos(), "tan" tan(), "asin" asin(), "acos" acos(), "atan" atan(), "sinh" sinh(),
        "cosh" cosh(), "tanh" tanh(), "exp" exp(), "exp2" exp2(), "expm1" exp_m1(), "log" ln(), "log2" log2(),
        "log10" log10(), "log1p" ln_1p(), "sqrt" sqrt(), "cbrt" cbrt(), "pow" powf(y), "atan2" atan2(y),
        "hypot" hypot(y), "fmod" rem(y),
        "ceil" ceil(), "floor" floor(), "trunc" trunc(), "nearbyint" round_ties_even(),
    }
    for (name, function) in FUNCTIONS {
        machine.define(name, move |memory, args| Ok(Vec::from_iter(function(memory, args)?)));
    }
}

const FUNCTIONS: [(&str, Function); 11] = [
    ("malloc", |memory, args| {
        allocate(memory, argument(args, 0)?).map(|address| Some(Datum::address(address)))
    }),
    ("calloc", |memory, args| {
        let size = argument(args, 0)?.saturating_mul(argument(args, 1)?);
        let address = allocate(memory, size)?;
        memory.fill(address, Lane::known(0), size).map(|()| Some(Datum::address(address)))
    }),
    ("free", |memory, args| match argument(args, 0)? {
        0 => Ok(None),
        address => memory.free(address).map(|()| None),
    }),
    ("exit", |_, args| {
        Err(Fault::new(FaultKind::Exit(argument(args, 0)? as i32), "the program called `exit`"))
    }),
    ("abort", |_, _| Err(Fault::new(FaultKind::Trap, "the program called `abort`"))),
    ("strlen", |memory, args| {
        let size_t = if memory.address_bytes() == 4 { Type::I32 } else { Type::I64 };
        Ok(Some(Datum::new(size_t, memory.read_c_string(argument(args, 0)?)?.len() as u128)))
    }),
    ("strcmp", |memory, args| {
        Ok(int(
            memory.read_c_string(argument(args, 0)?)?.cmp(memory.read_c_string(argument(args, 1)?)?) as i64
        ))
    }),
    ("memcmp", |memory, args| {
        let size = argument(args, 2)?;
        Ok(int(memory.read(argument(args, 0)?, size)?.cmp(memory.read(argument(args, 1)?, size)?) as i64))
    }),
    ("putchar", |_, args| {
        let byte = argument(args, 0)? as u8;
        print(&[byte]).map(|_| int(byte.into()))
    }),
    ("puts", |memory, args| print(&[memory.read_c_string(argument(args, 0)?)?, b"\n"].concat())),
    ("printf", |memory, args| print(&printf::format(memory, args)?)),
];

pub fn argument(args: &[Datum], index: usize) -> Result<u64, Fault> {
    match args.get(index) {
        Some(value) if value.is_open() => {
            Err(Fault::new(FaultKind::OpenValue, format!("argument {} is open", index + 1)))
        }
        Some(value) => Ok(value.bits() as u64),
        None => Err(Fault::new(FaultKind::Call, format!("argument {} is missing", index + 1))),
    }
}

fn int(value: i64) -> Option<Datum> {
    Some(Datum::new(Type::I32, value as u128))
}

fn allocate(memory: &mut Memory, size: u64) -> Result<u64, Fault> {
    memory.allocate(size, Align::of_lane(Type::I128))
}

fn print(bytes: &[u8]) -> Result<Option<Datum>, Fault> {
    let written = std::io::stdout().write_all(bytes);
    written
        .map(|()| int(bytes.len() as i64))
        .map_err(|error| Fault::new(FaultKind::Host, format!("cannot print: {error}")))
}
