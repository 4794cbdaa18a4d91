//! The table in `docs/operations.md` says what each target does with each operation. `HEMI_BLESS=1` rewrites it.

use hemi::{Compiler, Level, Module, Options, Target};
use hemi_ir::{Flags, Opcode};
use hemi_microarch::{Class, Model, Shape};

use crate::root;

/// Every architecture's generic model, and these.
const OTHER_CPUS: [&str; 5] = ["x86-64-v3", "sapphirerapids", "neoverse-n1", "sifive-p670", "et-soc"];

/// The operations of a row, the types of their operands, that of the result, and the rows' types for `T`.
const ARITHMETIC: &[(&str, &str, &str, &str)] = &[
    ("add sub mul", "T T", "T", "i32 i64 i128 i16x8 i32x4 i32x8"),
    ("and or xor", "T T", "T", "i64 i8x16"),
    ("sdiv udiv srem urem", "T T", "T", "i32 i64 i128 i32x4"),
    ("shl lshr ashr", "T T", "T", "i64 i32x4"),
    ("rotl rotr", "T T", "T", "i64"),
    ("smulhi umulhi", "T T", "T", "i64 i16x8"),
    ("smin smax umin umax", "T T", "T", "i64 i32x4"),
    ("sadd_sat uadd_sat ssub_sat usub_sat uavg", "T T", "T", "i32 i8x16"),
    ("abs", "T", "T", "i32 i32x4"),
    ("clz ctz", "T", "T", "i64"),
    ("popcount", "T", "T", "i64"),
    ("byteswap", "T", "T", "i64"),
    ("sdot", "i32x4 T T", "i32x4", "i8x16 i16x8"),
    ("fadd fsub fmul fdiv", "T T", "T", "f16 bf16 f32 f64 f16x8 f32x4 f64x2"),
    ("sqrt", "T", "T", "f16 f32 f64 f32x4"),
    ("fma", "T T T", "T", "f16 bf16 f32 f64 f32x4"),
    ("fmin fmax", "T T", "T", "f32"),
    ("fminimum fmaximum", "T T", "T", "f32"),
    ("floor ceil ftrunc", "T", "T", "f32 f32x4"),
    ("round_even", "T", "T", "f32"),
    ("round_away", "T", "T", "f32"),
    ("fneg fabs", "T", "T", "f16 f32 e4m3"),
    ("fconvert", "f32", "T", "f16 bf16 f64 e4m3 e5m2 e2m1"),
    ("fconvert", "f64", "T", "f16"),
    ("stof utof", "T", "f64", "i32 i64 i128"),
    ("ftos ftou", "f64", "T", "i32 i64"),
    ("ftos_sat ftou_sat", "f32", "T", "i32"),
];

/// A row's title, and the body of `@f(%p: ptr, %n: i64, ...) -> i64` or of the same without `...`. The first
/// instruction is the one in question.
const OTHERS: &[(&str, &str)] = &[
    (
        "`masked_load` of `f32x4`",
        "%v: f32x4 = masked_load %p, boolx4 [true, false, true, true]\nstore %p, %v\nreturn 0",
    ),
    ("`memcopy`", "memcopy %p, %p, %n\nreturn 0"),
    ("`stack_alloc`", "%space = stack_alloc %n\nstore %p, %space\nreturn 0"),
    ("`thread_local`", "%own = thread_local @own\n%x: i64 = load %own\nreturn %x"),
    ("`atomic_update`", "%x = atomic_update add seq_cst %p, %n\nreturn %x"),
    ("`call` of an address", "%x = call %p(%n) as (i64) -> i64\nreturn %x"),
    ("`call tail`", "%x = call tail @g(%p, %n)\nreturn %x"),
    ("`call returns_twice`", "%x = call returns_twice @g(%p, %n)\nreturn %x"),
    ("`va_start`", "va_start %p\nreturn 0"),
];

fn cell(model: &Model, source: &str) -> &'static str {
    let target = Target::from(hemi::microarch::Model::named(&model.name).unwrap());
    let module = Module::parse("row", source).unwrap_or_else(|error| panic!("{error}\n{source}"));
    module.verify().unwrap();
    if Compiler::new(target, Options::default().level(Level::O0)).object(module).is_err() {
        return "refused";
    }
    let module = hemi_ir::text::parse("row", source).unwrap();
    let func = &module.functions[0];
    let mut insts = func.all_insts().filter(|&inst| func[inst].opcode != Opcode::Load);
    let inst = insts.next().unwrap();
    let has_no_threads = ["wasm32", "js"].contains(&&*model.name);
    match (func[inst].opcode, model.micro_ops(Shape::of(func, inst))) {
        (_, None) => "emulated",
        (Opcode::ThreadLocal | Opcode::AtomicUpdate, _) if has_no_threads => "emulated",
        (Opcode::StackAlloc, _) if model.name == "c" => "emulated",
        (Opcode::MemCopy, _) if model.has_workgroups() => "emulated",
        _ if func[inst].flags.contains(Flags::TAIL) && model.name == "js" => "emulated",
        (Opcode::Fma | Opcode::RoundAway, Some([Class::Call])) => "libm",
        _ => "native",
    }
}

fn table() -> String {
    let has_back_end = |model: &Model| cell(model, "func @f() {\nreturn\n}") != "refused";
    let is_shown =
        |model: &Model| Model::generic(model.arch).name == model.name || OTHER_CPUS.contains(&&*model.name);
    let mut models: Vec<Model> =
        Model::names().filter_map(Model::named).filter(is_shown).filter(has_back_end).collect();
    models.sort_by_key(|model| model.arch as usize);
    let row = |title: &str, sources: &[String]| {
        let cells = models.iter().map(|model| {
            let cells: Vec<_> = sources.iter().map(|source| cell(model, source)).collect();
            if cells.iter().all(|&cell| cell == cells[0]) { cells[0] } else { "partly" }
        });
        format!("| {title} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    let names: Vec<_> = models.iter().map(|model| format!("`{}`", model.name)).collect();
    let mut table = format!("| Operation | {} |\n|---|{}\n", names.join(" | "), "---|".repeat(names.len()));
    for &(operations, operands, result, types) in ARITHMETIC {
        for ty in types.split(' ') {
            let (operands, result) = (operands.replace('T', ty), result.replace('T', ty));
            let loads: String = operands
                .split(' ')
                .enumerate()
                .map(|(index, ty)| format!("%a{index}: {ty} = load %p\n"))
                .collect();
            let args: Vec<_> = (0..operands.split(' ').count()).map(|index| format!("%a{index}")).collect();
            let source = |name| {
                format!(
                    "func @f(%p: ptr) {{\n{loads}%r: {result} = {name} {}\nstore %p, %r\nreturn\n}}",
                    args.join(", ")
                )
            };
            let types = if operands.contains(' ') || operands == result {
                format!("`{ty}`")
            } else {
                format!("`{operands}` to `{result}`")
            };
            table += &row(
                &format!("`{}` of {types}", operations.replace(' ', "`, `")),
                &operations.split(' ').map(source).collect::<Vec<_>>(),
            );
        }
    }
    for &(title, body) in OTHERS {
        let rest = if body.starts_with("va_start") { ", ..." } else { "" };
        let used = [("@own", "data @own thread_local = zeros 8\n"), ("@g", "func @g(ptr, i64) -> i64\n")];
        let symbols: String =
            used.iter().filter(|(name, _)| body.contains(name)).map(|(_, line)| *line).collect();
        table += &row(title, &[format!("{symbols}func @f(%p: ptr, %n: i64{rest}) -> i64 {{\n{body}\n}}")]);
    }
    table
}

#[test]
fn the_table_of_operations_is_true() {
    let path = root().join("docs/operations.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let expected = page[..page.find("| Operation |").unwrap()].to_owned() + &table();
    if std::env::var_os("HEMI_BLESS").is_some() {
        std::fs::write(path, &expected).unwrap();
    } else {
        page.lines()
            .zip(expected.lines())
            .for_each(|(found, expected)| assert_eq!(found, expected, "HEMI_BLESS=1 rewrites the table"));
        assert_eq!(page.lines().count(), expected.lines().count(), "HEMI_BLESS=1 rewrites the table");
    }
}
