//! Loop nests in C: products in many spellings, which must be recognized, and near misses, which must keep their meaning.

use fastrand::Rng;
use hemi::{Compiler, Level, Module, Options, RemarkKind, Target};

use super::{check, seeds, some_sizes, targets};
use crate::{clang, succeed};

/// A type in C and in the IR.
type Element = (&'static str, &'static str);
const F32: Element = ("float", "f32");
const F64: Element = ("double", "f64");
const F16: Element = ("_Float16", "f16");
const I8: Element = ("signed char", "i8");
const U8: Element = ("unsigned char", "i8");
const I16: Element = ("short", "i16");
const I32: Element = ("int", "i32");

/// Changes, each to one place of a nest, that leave something other than a product.
const MISSES: [(&str, &str); 9] = [
    ("/*inner*/", "side[0] += 1;"),
    ("/*inner*/", "side[j] = k;"),
    ("/*inner*/", "if (side[k] == 77) break;"),
    ("/*inner*/", "last = A(i, k) > 0;"),
    ("/*inner*/", "if (k == j) continue;"),
    ("/*inner*/", "C(0, 0) = 0;"),
    ("I k = 0; k < K; k++) { /*inner*/", "I k = 0; k < K && k <= i; k++) {"),
    ("(S)B(k, j)", "((S)B(k, j) + (S)1)"),
    ("B(k, j)", "B(k, (j + i) % N)"),
];

struct Nest {
    source: String,
    elements: [Element; 3],
    is_product: bool,
    may_overlap: bool,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// What C gets, and its type.
fn epilogue(random: &mut Rng, sum: Element, has_bytes: bool) -> (Element, String) {
    if has_bytes && random.bool() {
        let (c, range) = pick(random, &[(I8, "-128, 127"), (U8, "0, 255")]);
        let biased = pick(random, &["sum", "sum + side[j]", "relu(sum)", "relu(side[j] + sum)"]);
        let scale = pick(random, &["0.003f", "scales[0]", "scales[j]", "(scales[j] / 64)", "scales[i]"]);
        let zero = pick(random, &["", "+ 3", "+ side[1] % 8"]);
        return (c, format!("clamp((int)__builtin_rintf((float)({biased}) * {scale}) {zero}, {range})"));
    }
    let narrow = if sum == I32 { I16 } else { F16 };
    let forms = [
        (sum, "sum"),
        (sum, "sum"),
        (sum, "sum + (S)side[j]"),
        (sum, "sum > 0 ? sum : 0"),
        (narrow, "sum"),
        (sum, "2 * sum + C(i, j) / 4 + (S)(i - j)"),
    ];
    let (c, text) = pick(random, &forms);
    (c, text.to_owned())
}

impl Nest {
    fn new(seed: u64) -> Nest {
        let random = &mut Rng::with_seed(seed);
        let choices = [
            [F32; 3],
            [F32; 3],
            [F64; 3],
            [F16, F16, F32],
            [F32, F16, F32],
            [F32, F32, F64],
            [U8, I8, I32],
            [I8, I8, I32],
            [I8, U8, I32],
            [U8, U8, I32],
            [I16, I8, I32],
        ];
        let [a, b, sum] = pick(random, &choices);
        let index = pick(random, &["long", "int", "unsigned long", "unsigned"]);
        let fused = if sum == F32 { "__builtin_fmaf(x, y, s)" } else { "__builtin_fma(x, y, s)" };
        let add = pick(random, &["s + x * y", "y * x + s", if sum == I32 { "s + y * x" } else { fused }]);
        let update = |to: &str| format!("/*inner*/ {to} = add({to}, (S)A(i, k), (S)B(k, j));");
        let [i, j, k] = [('i', 'M'), ('j', 'N'), ('k', 'K')]
            .map(|(it, end)| format!("for (I {it} = 0; {it} < {end}; {it}++)"));
        let mut layouts = ["i * (K + 1) + k", "k * (N + 2) + j", "i * (N + 1) + j"];
        for (layout, transposed) in layouts.iter_mut().zip(["k * M + i", "j * K + k", "j * M + i"]) {
            *layout = pick(random, &[*layout, *layout, transposed]);
        }

        let (in_memory, start) = (update("C(i, j)"), pick(random, &["0", "0", "0", "side[j]"]));
        let (mut c, finish) = epilogue(random, sum, [a.1, b.1] == ["i8"; 2]);
        let style = random.usize(..8);
        if style >= 4 {
            c = sum;
        }
        let body = match style {
            0 => format!("{i} {j} {{ S sum = {start}; {k} {{ {} }} C(i, j) = {finish}; }}", update("sum")),
            1 => format!("{j} {i} {{ S sum = {start}; {k} {{ {} }} C(i, j) = {finish}; }}", update("sum")),
            2 => format!(
                "{i} {j} {{ S sum = {start}; const TA *x = a + i * K; const TB *y = b + j;
                 {k} {{ /*inner*/ sum = add(sum, (S)*x++, (S)*y); y += N; }} *out++ = {finish}; }}"
            )
            ,
3 => format!(
                "const TA *row = a; {i} {{ const TB *y = b; {j} {{ S sum = {start};
                 for (const TA *x = row; x != row + K; x++) sum = add(sum, (S)*x, (S)*y++); *out++ = {finish}; }} row += K; }}"
            ),
            4 => {
                let mut loops = [i, j, k];
                random.shuffle(&mut loops);
                format!("{} {{ {in_memory} }}", loops.join(" "))
            }
            5 => format!("{i} {j} {{ C(i, j) = {start}; {k} {{ {in_memory} }} }}"),
            6 => format!("{i} {{ {j} C(i, j) = {}; {k} {j} {{ {in_memory} }} }}", pick(random, &["0", "C(i, j) / 2"])),
            _ => format!("{i} {{ {k} {j} {{ {in_memory} }} {j} C(i, j) = C(i, j) > 0 ? C(i, j) : 0; }}"),
        };
        if let 2 | 3 = style {
            layouts[2] = "i * N + j";
        }
        let repeats = if style != 2 && style != 3 && random.u8(..4) == 0 {
            "for (int round = 0; round < side[0] % 2 + 2; round++)"
        } else {
            ""
        };
        let mut body = format!("{repeats} {{ {body} }}");
        let (place, change) = pick(random, &MISSES);
        let is_product = seed % 3 != 2 || !body.contains(place);
        if !is_product {
            body = body.replace(place, change);
        }
        let restrict = pick(random, &["", "restrict"]);
        let source = format!(
            "#define A(i, k) a[{}]\n#define B(k, j) b[{}]\n#define C(i, j) c[{}]\n#define add(s, x, y) ({add})
long nest{seed}(long m, long n, long depth, {} *{restrict} c, const {} *a, const {} *b, int *restrict side, const float *scales) {{
    typedef {index} I; typedef {} S; typedef {} TA; typedef {} TB;
    I M = m, N = n, K = depth; long last = 0; __typeof__(*c) *out = c;
    {body}
    return last + (out - c);
}}\n#undef A\n#undef B\n#undef C\n#undef add\n",
            parenthesized(layouts[0]), parenthesized(layouts[1]), parenthesized(layouts[2]), c.0, a.0, b.0, sum.0, a.0, b.0
        );
        Nest {
            source,
            elements: [c, a, b],
            is_product,
            may_overlap: restrict.is_empty() && c == a && sum != I32,
        }
    }

    fn calls(&self, seed: u64) -> Vec<String> {
        let [c, a, b] = self.elements.map(|element| element.1);
        let small = if c == "i32" { " in -9999..9999" } else { "" };
        let call = |[m, n, k]: [usize; 3], overlap: Option<usize>| {
            let (c_size, a_size, b_size, longest) =
                (m * (n + 1) + 1, m * (k + 1), (k + 1) * (n + 2), m.max(n).max(k) + 2);
            let c_and_a = match overlap {
                Some(distance) => format!("c: {c}[{}], c + {distance}", c_size + a_size + distance),
                None => format!("{c}[{c_size}]{small}, {a}[{a_size}]"),
            };

            format!(
                "@nest{seed}({m}, {n}, {k}, {c_and_a}, {b}[{b_size}], i32[{longest}] in 0..999, f32[{longest}] in -0.01..0.01)"
            )
        };
        let mut calls: Vec<String> =
            some_sizes(&mut Rng::with_seed(!seed)).into_iter().map(|sizes| call(sizes, None)).collect();
        if self.may_overlap {
            calls.extend([0, 7, 53, 54].map(|distance| call([6, 8, 5], Some(distance))));
        }
        calls
    }
}

fn parenthesized(layout: &str) -> String {
    layout.replace('i', "(i)").replace('j', "(j)").replace('k', "(k)")
}

/// The C as a module for any target.
fn import(source: &str) -> Module {
    const PRELUDE: &str = "static int relu(int x) { return x < 0 ? 0 : x; }
static int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }\n";
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, [PRELUDE, source].concat()).unwrap();
    let flags = "-O2 -w -fno-math-errno -ffp-contract=off -fexcess-precision=16 -Xclang -disable-llvm-passes -S -emit-llvm -o -";
    let text = Module::parse_llvm("nests.ll", &succeed(clang().args(flags.split(' ')).arg(file.path())))
        .unwrap()
        .to_string();
    let is_portable =
        |line: &&str| !["target ", "cpu ", "features "].iter().any(|word| line.starts_with(word));
    Module::parse("nests", &text.lines().filter(is_portable).collect::<Vec<_>>().join("\n")).unwrap()
}

#[test]
fn products_are_recognized_and_every_nest_keeps_its_meaning() {
    let seeds: Vec<u64> = seeds(48).collect();
    let mut wrongly_judged = Vec::new();
    for (turn, batch) in seeds.chunks(8).enumerate() {
        let nests: Vec<(u64, Nest)> = batch.iter().map(|&seed| (seed, Nest::new(seed))).collect();
        let source: String = nests.iter().map(|(_, nest)| &nest.source[..]).collect();
        let (module, calls): (_, Vec<_>) =
            (import(&source), nests.iter().flat_map(|(seed, nest)| nest.calls(*seed)).collect());
        check(&module, &calls, &targets(turn), Level::O2, &source);

        let mut compiler = Compiler::new(Target::host(), Options::default().remarks(true));
        compiler.optimize(module).unwrap();
        let remarks = compiler.take_report().remarks;
        for (seed, nest) in nests.iter().filter(|(_, nest)| nest.is_product) {
            let own: Vec<_> = remarks
                .iter()
                .filter(|it| it.pass == "matmul" && it.function == format!("nest{seed}"))
                .collect();
            if !own.iter().any(|remark| remark.kind == RemarkKind::Applied) {
                wrongly_judged.push(format!(
                    "{:?}\n{}",
                    own.iter().map(|remark| &remark.message).collect::<Vec<_>>(),
                    nest.source
                ));
            }
        }
    }
    assert!(wrongly_judged.is_empty(), "not recognized:\n{}", wrongly_judged.join("\n"));
}
