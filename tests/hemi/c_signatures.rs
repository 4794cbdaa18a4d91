//! Random C signatures, called from hemi to C and from C to hemi.
//!
//! Value `i` of a call comes from row `i` of `given`, whose last row is the result. C checks what it
//! receives. hemi copies what it receives to the same row of `seen`, which C then checks.

use std::fmt::Write;
use std::process::Command;

use hemi::{
    CAbi, Compiler, Data, FunctionBuilder, Layout, Level, Linkage, Module, Options, Target, Type, Value,
};

use crate::{clang, foreign, foreign_linux, launch, succeed};

const ROW: u64 = 2048;
const RESULT_ROW: usize = 20;
const PRELUDE: &str = "#include <stdarg.h>\n#include <stddef.h>\n#include <stdio.h>\n#include <string.h>
#define VECTOR(lane, bytes) lane __attribute__((vector_size(bytes)))
_Alignas(64) unsigned char given[21][2048], seen[21][2048];
static int failures;
static void check(int right, const char *what) { if (!right) failures++, puts(what); }
";

#[derive(Clone)]
struct CType {
    name: String,
    layout: Layout,
    /// The type of a scalar or vector.
    value: Option<Type>,
    /// The offset and size of everything but the padding.
    fields: Vec<(u64, u64)>,
}

struct Generator {
    state: u64,
    c: String,
    widest_vector: u32,
    /// clang 19 departs from the ABI, and from gcc, on an `__int128` that finds one register left, and
    /// drops bytes of some unions of floats.
    suits_clang: bool,
    /// gcc 12 has no `_Float16` for riscv64.
    has_halves: bool,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn name(&mut self, before: &str, after: &str) -> String {
        let name = format!("T{}", self.c.len());
        writeln!(self.c, "typedef {before} {name}{after};").unwrap();
        name
    }

    fn scalar(&mut self) -> CType {
        let choices = [
            ("signed char", "i8"),
            ("unsigned char", "i8"),
            ("short", "i16"),
            ("unsigned short", "i16"),
            ("int", "i32"),
            ("long", "i64"),
            ("void *", "ptr"),
            ("__int128", "i128"),
            ("_Float16", "f16"),
            ("float", "f32"),
            ("float", "f32"),
            ("double", "f64"),
            ("double", "f64"),
            ("VECTOR(float, 8)", "f32x2"),
            ("VECTOR(short, 16)", "i16x8"),
            ("VECTOR(_Float16, 16)", "f16x8"),
            ("VECTOR(float, 32)", "f32x8"),
        ];
        let (spelling, ty) = choices[self.below(choices.len() - usize::from(self.widest_vector < 256))];
        if spelling.contains("_Float16") && !self.has_halves {
            return self.scalar();
        }
        let ty = Type::from_name(ty).unwrap();
        let layout = if spelling.starts_with("unsigned") { Layout::unsigned(ty) } else { Layout::of(ty) };
        CType { name: self.name(spelling, ""), fields: vec![(0, layout.size())], layout, value: Some(ty) }
    }

    fn any(&mut self, depth: u32) -> CType {
        if depth == 0 || self.below(5) < 2 + usize::from(depth == 1) {
            return self.scalar();
        }
        let count = 1 + self.below(3);
        let mut members: Vec<CType> = (0..count).map(|_| self.any(depth - 1)).collect();
        let list: String =
            members.iter().enumerate().map(|(index, member)| format!("{} m{index}; ", member.name)).collect();
        let layouts: Vec<Layout> = members.iter().map(|member| member.layout.clone()).collect();
        let (spelling, layout) = match self.below(8) {
            0 if !self.suits_clang => (format!("union {{ {list}}}"), Layout::union(&layouts)),
            1 => (format!("struct __attribute__((packed)) {{ {list}}}"), Layout::packed(&layouts)),
            2 => {
                members = vec![members[0].clone(); count];
                (
                    format!("struct {{ {} m[{count}]; }}", members[0].name),
                    Layout::array(&layouts[0], count as u64),
                )
            }
            _ => (format!("struct {{ {list}}}"), Layout::structure(&layouts)),
        };
        let (name, size, align) = (self.name(&spelling, ""), layout.size(), layout.align().bytes());
        writeln!(self.c, "_Static_assert(sizeof({name}) == {size} && __alignof__({name}) == {align}, \"\");")
            .unwrap();
        let start =
            |index: usize| layout.offsets().get(index).copied().unwrap_or(index as u64 * layouts[0].size());
        let fields = members.iter().enumerate().flat_map(|(index, member)| {
            member.fields.iter().map(move |&(offset, size)| (start(index) + offset, size))
        });
        CType { name, fields: fields.collect(), layout, value: None }
    }

    /// A variable argument has a type that C's promotions leave alone. gcc 12 crashes on some that hold a
    /// 32-byte vector.
    fn param(&mut self, is_variable: bool) -> CType {
        let suits_clang = self.suits_clang;
        let can_vary = |ty: &CType| {
            ty.value.map_or(ty.layout.align().bytes() <= 16, |ty| ty.bytes() >= 8 || ty == Type::I32)
        };
        let suits =
            |ty: &CType| (!is_variable || can_vary(ty)) && !(suits_clang && ty.value == Some(Type::I128));
        std::iter::repeat_with(|| self.any(2)).find(suits).unwrap()
    }
}

/// C that checks the value `name` against a row of `given`. A narrow integer is widened first.
fn check(ty: &CType, name: &str, row: usize, what: &str) -> String {
    let tests: Vec<String> = match ty.value {
        Some(Type::I8 | Type::I16) => {
            vec![format!("({{ volatile int wide = {name}; wide; }}) == *({} *)given[{row}]", ty.name)]
        }
        _ => ty
            .fields
            .iter()
            .map(|(offset, size)| {
                format!("!memcmp((char *)&{name} + {offset}, given[{row}] + {offset}, {size})")
            })
            .collect(),
    };
    format!("check({}, \"{what}, value {row}: {}\");\n", tests.join(" && "), ty.name)
}

fn write_c(c: &mut String, number: usize, params: &[CType], fixed: usize, result: &CType) {
    let rest = if fixed < params.len() { ", ..." } else { "" };
    let list = params[..fixed]
        .iter()
        .enumerate()
        .map(|(index, ty)| format!("{} a{index}", ty.name))
        .collect::<Vec<_>>()
        .join(", ")
        + rest;
    let returned = &result.name;
    writeln!(c, "{returned} hemi_callee{number}({list});\nvoid hemi_caller{number}(void);\n{returned} c_callee{number}({list}) {{").unwrap();
    if fixed < params.len() {
        writeln!(c, "va_list list;\nva_start(list, a{});", fixed - 1).unwrap();
    }
    for (index, ty) in params.iter().enumerate() {
        if index >= fixed {
            writeln!(c, "{0} a{index} = va_arg(list, {0});", ty.name).unwrap();
        }
        *c += &check(ty, &format!("a{index}"), index, &format!("c_callee{number}"));
    }
    let given = |ty: &CType, row| format!("*({} *)given[{row}]", ty.name);
    let arguments = params.iter().enumerate().map(|(row, ty)| given(ty, row)).collect::<Vec<_>>().join(", ");
    writeln!(
        c,
        "return {};\n}}\nstatic void test{number}(void) {{\nmemset(seen, 0, sizeof seen);",
        given(result, RESULT_ROW)
    )
    .unwrap();
    writeln!(c, "{returned} result = hemi_callee{number}({arguments});\nhemi_caller{number}();").unwrap();
    *c += &check(result, "result", RESULT_ROW, &format!("hemi_callee{number}"));
    for (row, ty) in params.iter().enumerate().chain([(RESULT_ROW, result)]) {
        *c += &check(
            ty,
            &format!("*({} *)seen[{row}]", ty.name),
            row,
            &format!("seen by hemi in test{number}"),
        );
    }
    *c += "}\n";
}

fn build(
    module: &mut Module,
    abi: &CAbi,
    number: usize,
    params: &[CType],
    fixed: usize,
    result: &CType,
) -> hemi::Result<()> {
    let [given, seen] = ["given", "seen"].map(|name| module.symbol(name).unwrap());
    let row = |b: &mut FunctionBuilder<'_>, table, row: usize| {
        let start = b.address_of(table);
        b.ptradd(start, ROW * row as u64)
    };
    let fetch = |b: &mut FunctionBuilder<'_>, ty: &CType, index| {
        let address = row(b, given, index);
        ty.value.map_or(address, |ty| b.load(ty, address))
    };
    let record = |b: &mut FunctionBuilder<'_>, ty: &CType, index, value: Value| {
        let address = row(b, seen, index);
        if ty.value.is_some() { b.store(address, value) } else { b.memcopy(address, value, ty.layout.size()) }
    };
    let layouts: Vec<Layout> = params.iter().map(|ty| ty.layout.clone()).collect();
    let typed = |extra: &[Layout]| match fixed < params.len() {
        true => abi.variadic(&layouts[..fixed], extra, Some(&result.layout)),
        false => abi.function(&layouts, Some(&result.layout)),
    };
    let (declared, called) = (typed(&[])?, typed(&layouts[fixed..])?);

    let callee = declared.declare(module, &format!("hemi_callee{number}"), Linkage::Global)?;
    let mut b = module.build(callee);
    let mut values = declared.params(&mut b)?;
    if fixed < params.len() {
        let list = b.slot(abi.va_list().size() as u32, abi.va_list().align());
        b.va_start(list);
        for layout in &layouts[fixed..] {
            values.push(abi.va_arg(&mut b, list, layout)?);
        }
    }
    params.iter().zip(values).enumerate().for_each(|(index, (ty, value))| record(&mut b, ty, index, value));
    let returned = fetch(&mut b, result, RESULT_ROW);
    declared.ret(&mut b, Some(returned))?;
    b.finish()?;

    let in_c = declared.declare(module, &format!("c_callee{number}"), Linkage::Global)?;
    let caller =
        abi.function(&[], None)?.declare(module, &format!("hemi_caller{number}"), Linkage::Global)?;
    let mut b = module.build(caller);
    let arguments: Vec<Value> =
        params.iter().enumerate().map(|(index, ty)| fetch(&mut b, ty, index)).collect();
    let address = b.address_of(in_c);
    let returned = called.call(&mut b, address, &arguments)?.unwrap();
    record(&mut b, result, RESULT_ROW, returned);
    b.ret(&[]);
    b.finish()
}

fn cross_calls(mut c_compiler: Command, target: Target, level: Level, suits_clang: bool) {
    let is_x86 = target.to_string().starts_with("x86_64");
    let count = if foreign::is_full() {
        500
    } else if is_x86 {
        100
    } else {
        40
    };
    let mut generator = Generator {
        state: 1,
        c: PRELUDE.to_owned(),
        suits_clang,
        has_halves: suits_clang || !target.to_string().starts_with("riscv64"),
        widest_vector: if is_x86 { target.model().vector_bits() } else { 128 },
    };
    let (mut module, abi) = (Module::new(), CAbi::new(&target).unwrap());
    for name in ["given", "seen"] {
        module.declare_data(name, Linkage::Global, Data::imported()).unwrap();
    }
    for number in 0..count {
        let fixed = 1 + generator.below(12);
        let extra = if generator.below(3) == 0 { 1 + generator.below(7) } else { 0 };
        let params: Vec<CType> =
            (0..fixed + extra).map(|index| generator.param(extra > 0 && index + 1 >= fixed)).collect();
        let result = generator.any(2);
        write_c(&mut generator.c, number, &params, fixed, &result);
        build(&mut module, &abi, number, &params, fixed, &result).unwrap();
    }
    let tests: String = (0..count).map(|number| format!("test{number}();\n")).collect();
    let main = format!(
        "int main(void) {{\nunsigned x = 1;\nfor (size_t i = 0; i < sizeof given; i++) given[i / 2048][i % 2048] = (x = x * 69069 + 1) >> 24;\n{tests}return failures != 0;\n}}\n"
    );

    let folder = tempfile::tempdir().unwrap();
    let has_avx = generator.widest_vector >= 256;
    let object = Compiler::new(target.clone(), Options::default().level(level).verify_each(true))
        .object(module)
        .unwrap();
    std::fs::write(folder.path().join("hemi.o"), object).unwrap();
    std::fs::write(folder.path().join("peer.c"), generator.c + &main).unwrap();
    succeed(c_compiler.current_dir(&folder).args(has_avx.then_some("-mavx2")).args([
        "-w",
        "-fno-strict-aliasing",
        "peer.c",
        "hemi.o",
        "-o",
        "program",
    ]));
    succeed(&mut launch(&target, &folder.path().join("program")));
}

#[test]
fn signatures_agree_with_gcc() {
    cross_calls(Command::new("gcc"), Target::host(), Level::O2, false);
}

#[test]
fn signatures_agree_with_clang() {
    // Optimized, clang relies on its caller to widen narrow integers.
    let mut clang = clang();
    clang.arg("-O1");
    cross_calls(clang, Target::new("x86_64").unwrap(), Level::O0, true);
}

#[test]
fn signatures_agree_with_cross_compilers() {
    for (row, level) in foreign_linux().zip([Level::O0, Level::O2].into_iter().cycle()) {
        cross_calls(Command::new(format!("{}-gcc", row.0)), row.target(), level, false);
    }
}

/// On riscv64 the integer of such a struct has a register of its own, and gcc leaves the padding above it there.
#[test]
fn the_padding_beside_a_float_and_an_integer_is_ignored() {
    let integers = [("_Bool", Type::BOOL), ("char", Type::I8), ("short", Type::I16)];
    for row in foreign_linux().filter(|row| row.arch() == "riscv64") {
        let (mut module, abi) = (Module::new(), CAbi::new(&row.target()).unwrap());
        let (mut c, mut sum) =
            (String::from("#include <string.h>\nvolatile long bits = 0x7f7f0000L << 32;\n"), String::new());
        for (name, ty) in integers {
            let pair = Layout::structure(&[Layout::of(Type::F32), Layout::unsigned(ty)]);
            let function = abi.function(&[pair], Some(&Layout::of(Type::I64))).unwrap();
            let symbol = function.declare(&mut module, &format!("get{ty}"), Linkage::Global).unwrap();
            let mut b = module.build(symbol);
            let pair = function.params(&mut b).unwrap()[0];
            let field = b.ptradd(pair, 4);
            let mut integer = b.load(if ty.is_bool() { Type::I8 } else { ty }, field);
            if ty.is_bool() {
                integer = b.icmp(hemi::IntCond::Ne, integer, 0);
            }
            let wide = b.zext(integer, Type::I64);
            function.ret(&mut b, Some(wide)).unwrap();
            b.finish().unwrap();
            writeln!(
                c,
                "struct {ty} {{ float x; {name} n; }}; long get{ty}(struct {ty});
                long pass{ty}(long bits) {{ struct {ty} pair; memcpy(&pair, &bits, 8); return get{ty}(pair); }}"
            )
            .unwrap();
            write!(sum, "pass{ty}(bits) || ").unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        let object = Compiler::new(row.target(), Options::default()).object(module).unwrap();
        std::fs::write(folder.path().join("hemi.o"), object).unwrap();
        std::fs::write(folder.path().join("peer.c"), format!("{c}int main(void) {{ return {sum}0; }}"))
            .unwrap();
        let arguments = ["-O2", "peer.c", "hemi.o", "-o", "program"];
        succeed(Command::new(format!("{}-gcc", row.0)).current_dir(&folder).args(arguments));
        succeed(&mut launch(&row.target(), &folder.path().join("program")));
    }
}

#[test]
fn what_c_cannot_pass_is_refused() {
    let abi = CAbi::new(&Target::new("x86_64").unwrap()).unwrap();
    let huge = Layout::array(&Layout::array(&Layout::of(Type::I64), u64::MAX), 3);
    for layout in
        [Layout::of(Type::F32.with_lanes(8)), Layout::of(Type::F32.with_lanes(3)), Layout::structure(&[huge])]
    {
        assert!(abi.function(&[], Some(&layout)).is_err(), "{layout:?}");
    }
    assert!(CAbi::new(&Target::new("js").unwrap()).is_err());
}
