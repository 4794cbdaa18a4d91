//! A random program as IR text, written as a naive frontend would: every variable is a stack slot.
//!
//! It is `@f(n: i64, x: i32, arrays...) -> i64`, and relies on no open value for any `n` from 0 up.

use std::fmt::Write;

use fastrand::Rng;
use hemi_ir::Type;

pub const ARRAYS: usize = 4;
pub const INTEGERS: [Type; 6] = [Type::I8, Type::I16, Type::I32, Type::I32, Type::I32, Type::I64];
const FLOATS: [Type; 5] = [Type::F32, Type::F32, Type::F32, Type::F64, Type::F16];
pub const STRUCT_BYTES: u32 = 24;

/// `n * of_n + constant`.
#[derive(Clone, Copy)]
pub struct Amount {
    pub of_n: i64,
    pub constant: i64,
}

impl Amount {
    fn at(self, n: i64) -> i64 {
        self.of_n * n + self.constant
    }
}

/// A loop's counter, which stays within `range`.
#[derive(Clone)]
pub struct Counter {
    pub slot: String,
    pub ty: Type,
    pub is_signed: bool,
    pub range: [Amount; 2],
}

/// The bytes that an access may touch.
pub struct Reach {
    pub array: usize,
    /// Each counter's range, and the bytes by which it moves the address.
    pub terms: Vec<([Amount; 2], Amount)>,
    pub bytes: [i64; 2],
}

pub struct Program {
    pub text: String,
    /// Whether its arrays are `noalias`.
    pub is_restricted: bool,
    /// Whether it can make a NaN, whose open bits the interpreter cannot follow through an emulation.
    pub has_floats: bool,
    reaches: Vec<Reach>,
    loops: u32,
}

impl Program {
    pub fn new(seed: u64) -> Program {
        let mut random = Rng::with_seed(seed);
        let is_restricted = random.u8(..3) > 0;
        let mut any_type = || {
            if random.u8(..3) == 0 {
                FLOATS[random.usize(..FLOATS.len())]
            } else {
                INTEGERS[random.usize(..INTEGERS.len())]
            }
        };
        let (common, others) = (any_type(), [(); ARRAYS].map(|()| any_type()));
        let elements = others.map(|other| if random.bool() { common } else { other });
        let (slots, body, variables, counters, reaches) = Default::default();
        let mut writer = Writer {
            random,
            elements,
            slots,
            body,
            names: 0,
            variables,
            counters,
            reaches,
            loops: 0,
            lane: 0,
            stride: None,
            has_floats: false,
        };
        let result = writer.function_body();
        let attribute = if is_restricted { " noalias" } else { "" };
        let arrays: String = (0..ARRAYS).map(|array| format!(", %a{array}: ptr{attribute}")).collect();
        let Writer { slots, body, reaches, has_floats, loops, .. } = writer;
        let text = format!(
            "{HELPERS}\nfunc @f(%n: i64, %x: i32{arrays}) -> i64 {{\n{slots}{body}    return {result}\n}}\n"
        );
        Program { text, is_restricted, has_floats, reaches, loops }
    }

    /// An `n` that fills a few vectors or now and then many, unless the work grows with its square.
    pub fn some_size(&self, random: &mut Rng) -> i64 {
        let is_quadratic = (0..ARRAYS).any(|array| self.extent(array, 64)[1] > 2048);
        let is_long = self.loops <= 1 && random.u8(..3) == 0;
        random.i64(
            8..if is_quadratic {
                36
            } else if is_long {
                640
            } else {
                140
            },
        )
    }

    /// The offsets from an array's pointer between which it may be touched. They include zero.
    pub fn extent(&self, array: usize, n: i64) -> [i64; 2] {
        self.reaches.iter().filter(|reach| reach.array == array).fold([0, 0], |[low, high], reach| {
            let moves = reach.terms.iter().map(|(range, factor)| range.map(|end| end.at(n) * factor.at(n)));
            let [first, last] =
                moves.fold(reach.bytes, |[first, last], [a, b]| [first + a.min(b), last + a.max(b)]);
            [low.min(first), high.max(last)]
        })
    }
}

pub const HELPERS: &str = "\
local const @table align 4 = i32 [3, -1, 4, 1, -5, 9, 2, 6]

local func @pick(%a: i32, %b: i32) -> i32 {
    %c = icmp slt %a, %b
    branch %c, less, more
less:
    %d = sub %b, %a
    return %d
more:
    %e = and %a, 7
    %f: i64 = zext %e
    %g = shl %f, 2
    %p = ptradd inbounds @table, %g
    %h: i32 = load %p
    return %h
}

local func @bump(%p: ptr, %by: i32) noinline {
    %old: i32 = load %p, align 1
    %new = add %old, %by
    store %p, %new, align 1
    return
}
";

/// The state of the generator. Values are named by their text.
pub struct Writer {
    pub random: Rng,
    /// The type that each array mostly holds.
    pub elements: [Type; ARRAYS],
    slots: String,
    body: String,
    names: u32,
    pub variables: Vec<(String, Type)>,
    /// The counters of the loops around the current place, outermost first.
    pub counters: Vec<Counter>,
    pub reaches: Vec<Reach>,
    /// How many loops were written.
    pub loops: u32,
    /// While like statements are written for neighbouring elements: which one, and how many there are.
    pub lane: i64,
    pub stride: Option<i64>,
    pub has_floats: bool,
}

impl Writer {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(..chances) == 0
    }

    pub fn any_type(&mut self) -> Type {
        let types = [&self.elements[..], &self.elements, &INTEGERS, &FLOATS[2..]].concat();
        self.pick(&types)
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn line(&mut self, line: String) {
        writeln!(self.body, "    {line}").unwrap();
    }

    pub fn label(&mut self, label: &str) {
        writeln!(self.body, "{label}:").unwrap();
    }

    pub fn value(&mut self, ty: Type, operation: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name}: {ty} = {operation}"));
        name
    }

    pub fn slot(&mut self, bytes: u32) -> String {
        let name = self.name("$s");
        writeln!(self.slots, "    {name} = slot {bytes}, align 8").unwrap();
        name
    }
}
