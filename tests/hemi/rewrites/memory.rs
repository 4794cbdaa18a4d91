//! Every kind of access, through addresses that reach a few objects by every route, for the alias analysis and
//! for all that forwards, drops, moves or repeats an access.

use std::fmt::Write;

use fastrand::Rng;
use hemi::{Call, Compiler, Executor, Interpreter, Module, Options, Target};
use hemi_ir::Type;
use hemi_ir::interp::Datum;
use hemi_opt::Level;

use super::{Versions, rounds};
use crate::foreign;

/// The bytes of an object. No address is more than half way into one, and no access is longer than the rest.
const OBJECT: usize = 64;
const OBJECTS: [&str; 6] = ["$s", "$t", "$s", "%p", "%q", "@g"];
const SYMBOLS: &str = "local data @g = zeros 64
local data @kept = zeros 8
local func @same(%p: ptr) -> ptr noinline {\nreturn %p\n}
local func @read(%p: ptr) -> i32 noinline {\n%x: i32 = load %p\nreturn %x\n}
local func @write(%p: ptr, %x: i32) noinline {\nstore %p, %x\nreturn\n}
local func @write_kept(%x: i32) noinline {\n%p: ptr = load @kept\nstore %p, %x\nreturn\n}
";

struct Program {
    random: Rng,
    body: String,
    names: u32,
    /// The few addresses and types that all statements share.
    addresses: Vec<String>,
    types: [Type; 2],
    /// What was loaded and is not used yet, so that other accesses come between.
    waiting: Vec<(String, Type)>,
}

impl Program {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn line(&mut self, line: String) {
        writeln!(self.body, "{line}").unwrap();
    }

    fn value(&mut self, ty: Type, operation: String) -> String {
        let name = format!("%{}", self.name());
        self.line(format!("{name}: {ty} = {operation}"));
        name
    }

    fn condition(&mut self) -> String {
        let bit = 1 << self.random.u8(..3);
        let masked = self.value(Type::I32, format!("and %x, {bit}"));
        self.value(Type::BOOL, format!("icmp ne {masked}, 0"))
    }

    fn address(&mut self, objects: [&str; 2]) -> String {
        let [a, b] = if self.random.bool() { objects } else { [objects[1], objects[0]] };
        let (condition, label) = (self.condition(), self.name());
        let start = match self.random.u8(..11) {
            0 | 1 => self.value(Type::PTR, format!("select {condition}, {a}, {b}")),
            2 => {
                self.line(format!("branch {condition}, {label}({a}), {label}.other\n{label}.other:"));
                self.line(format!("call @write(@g, %x)\njump {label}({b})\n{label}(%{label}: ptr):"));
                format!("%{label}")
            }
            3 => self.value(Type::PTR, format!("call @same({a})")),
            4 => {
                self.line(format!("store @kept, {a}"));
                self.value(Type::PTR, "load @kept".into())
            }
            5 => {
                let offset = self.value(Type::I64, format!("select {condition}, i64 4, 0"));
                self.value(Type::PTR, format!("ptradd {a}, {offset}"))
            }
            _ => a.into(),
        };
        let offset = self.pick(&[0, 0, 0, 4, 28]);
        self.value(Type::PTR, format!("ptradd {start}, {offset}"))
    }

    /// Adds a loaded value to the sum that the program returns. It is widened first, which the legalizer may do by a load.
    fn take(&mut self, (value, ty): (String, Type)) {
        let wide = self.value(ty.with_lane(Type::I64), format!("zext {value}"));
        let total = if ty.is_vector() { self.value(Type::I64, format!("reduce add {wide}")) } else { wide };
        let old = self.value(Type::I64, "load $sum".into());
        let mixed = self.value(Type::I64, format!("mul {old}, 31"));
        let new = self.value(Type::I64, format!("add {mixed}, {total}"));
        self.line(format!("store $sum, {new}"));
    }

    fn statement(&mut self, may_nest: bool) {
        let (addresses, types) = (self.addresses.clone(), self.types);
        let (place, other, ty) = (self.pick(&addresses), self.pick(&addresses), self.pick(&types));
        let (number, bytes) = (self.random.i8(..), self.pick(&[4, ty.bytes(), 32]));
        let vector = if ty.is_vector() { ty } else { ty.with_lanes(4) };
        let lanes: Vec<bool> =
            (0..vector.lanes()).map(|lane| lane == 1 || lane > 1 && self.random.bool()).collect();
        let mask = format!("{} {lanes:?}", vector.mask());
        let (ty, read) = match self.random.u8(..if may_nest { 20 } else { 17 }) {
            0..=4 => (ty, format!("load {place}")),
            5 => (vector, format!("masked_load {place}, {mask}")),
            6 => (Type::I32, format!("call @read({place})")),
            7 => (Type::I32, format!("atomic_update xor relaxed {place}, %x")),
            8..=11 => return self.line(format!("store {place}, {ty} {number}")),
            12 | 13 => return self.line(format!("masked_store {place}, {vector} {number}, {mask}")),
            14 if self.random.bool() => return self.line(format!("memset {place}, {number}, {bytes}")),
            14 => return self.line(format!("memmove {place}, {other}, {bytes}")),
            15 => return self.line(format!("call @write({place}, {number})")),
            16 => return self.line(format!("call @write_kept({number})")),
            kind => {
                let (label, condition) = (self.name(), self.condition());
                if kind == 17 {
                    self.line(format!("branch {condition}, {label}, {label}.end\n{label}:"));
                    self.statements(2, false);
                    return self.line(format!("jump {label}.end\n{label}.end:"));
                }
                self.line(format!("jump {label}(0)\n{label}(%{label}: i32):"));
                self.statements(2, false);
                let next = self.value(Type::I32, format!("add %{label}, 3"));
                let again = self.value(Type::BOOL, format!("icmp slt {next}, %x"));
                return self.line(format!("branch {again}, {label}({next}), {label}.end\n{label}.end:"));
            }
        };
        let value = self.value(ty, read);
        self.waiting.push((value, ty));
    }

    fn statements(&mut self, count: usize, may_nest: bool) {
        let outer = self.waiting.len();
        (0..count).for_each(|_| self.statement(may_nest));
        self.waiting.split_off(outer).into_iter().for_each(|loaded| self.take(loaded));
    }
}

fn source(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let types = [(); 2].map(|()| ["i8", "i32", "i32", "i16x8", "i32x4", "i8x16"][random.usize(..6)]);
    let (types, objects) =
        (types.map(|name| Type::from_name(name).unwrap()), [(); 2].map(|()| OBJECTS[random.usize(..6)]));
    let mut program =
        Program { random, body: String::new(), names: 0, addresses: Vec::new(), types, waiting: Vec::new() };
    program.addresses = vec![objects[0].into(), program.address(objects), program.address(objects)];
    program.statements(8, true);
    for object in objects {
        let contents = program.value(Type::I32.with_lanes(4), format!("load {object}"));
        program.take((contents, Type::I32.with_lanes(4)));
    }
    let body = program.body;
    format!(
        "{SYMBOLS}func @f(%p: ptr, %q: ptr, %x: i32) -> i64 {{\n$s = slot {OBJECT}\n$t = slot {OBJECT}\n$sum = slot 8\n\
         store $sum, i64 0\nmemset $s, 1, {OBJECT}\nmemset $t, 2, {OBJECT}\nstore @kept, %q\n\
         {body}%sum: i64 = load $sum\nreturn %sum\n}}"
    )
}

#[test]
fn accesses_keep_their_order_where_they_overlap() {
    let buffer: Vec<u8> = (0..2 * OBJECT).map(|index| (37 * index) as u8).collect();
    for seed in 0..rounds(200) as u64 {
        let versions =
            Versions::new(&source(seed), ["x86-64-v3", "neoverse-n1"][seed as usize % 2], Level::O2);
        for (x, distance) in [(0, 0), (7, 4), (5, OBJECT as u64), (2, 0)] {
            let args = |at| vec![Datum::address(at), Datum::address(at + distance), Datum::new(Type::I32, x)];
            assert!(versions.check(&buffer, args), "the program faults:\n{}", source(seed));
        }
    }
}

/// The back ends move accesses too: into operands, pairs and expressions.
#[test]
fn compiled_accesses_keep_their_order() {
    let rows =
        foreign::targets().into_iter().filter(|row| row.arch() != "spirv" && row.1 != foreign::ET_SOC.1);
    let host = (Target::host(), Executor::new(&Target::host()).unwrap());
    let count = rounds(40) as u64;
    for ((target, executor), turn) in rows.map(|row| (row.target(), row.executor())).chain([host]).zip(1..) {
        let seeds = turn * count..(turn + 1) * count;
        let own = |seed| source(seed).replace(SYMBOLS, "").replace("@f(", &format!("@f{seed}(")) + "\n";
        let module =
            Module::parse("accesses", &(SYMBOLS.to_owned() + &seeds.clone().map(own).collect::<String>()));
        let module = module.unwrap();
        let texts = seeds.flat_map(|seed| {
            [(0, 0), (7, 4)].map(|(x, gap)| format!("@f{seed}(a: i32[32], a + {}, {x})", gap / 4))
        });
        let calls: Vec<Call> = texts.map(|text| Call::parse(&module, &text).unwrap()).collect();
        let compiler = &mut Compiler::new(target.clone(), Options::default());
        for (call, found) in calls.iter().zip(executor.run(compiler, module.clone(), &calls).unwrap()) {
            let expected = Interpreter::new(&module).unwrap().run(call).unwrap();
            expected
                .check_same(&found)
                .unwrap_or_else(|error| panic!("@{} on {target}: {error}", call.function()));
        }
    }
}
