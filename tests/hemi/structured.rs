//! Any control flow, however tangled or deep, runs on the targets that have no `goto`.

use std::fmt::Write;

use hemi::{Call, Compiler, Interpreter, Level, Module, Options};

use crate::foreign;

/// Blocks that jump anywhere, swap their parameters, and use values from the entry, until a count runs out.
fn tangle(name: &str, random: &mut fastrand::Rng) -> String {
    let blocks = random.usize(2..24);
    let mut source =
        format!("func @{name}(%seed: i32) -> i32 {{\n%salt = mul %seed, 77\njump b0(%seed, 1, 60)\n");
    for b in 0..blocks {
        let edge = |random: &mut fastrand::Rng| {
            // Most edges lead forward, so that some graphs have plain loops and conditionals.
            let target =
                if random.u8(..4) == 0 { random.usize(..blocks) } else { (b + random.usize(1..4)) % blocks };
            let args = [format!("%m{b}, %y{b}"), format!("%y{b}, %x{b}"), format!("%x{b}, %m{b}")];
            format!("b{target}({}, %left{b})", args[random.usize(..3)])
        };
        let edges: Vec<String> = (0..5).map(|_| edge(random)).collect();
        _ = writeln!(
            source,
            "b{b}(%x{b}: i32, %y{b}: i32, %n{b}: i32):\n%p{b} = mul %x{b}, {}\n%q{b} = add %p{b}, %salt\n\
             %m{b} = xor %q{b}, %y{b}\n%left{b} = sub %n{b}, 1\n%done{b} = icmp eq %left{b}, 0\n\
             branch %done{b}, exit(%m{b}), c{b}\nc{b}:\n%k{b} = lshr %m{b}, 29\n%odd{b} = icmp ult %k{b}, 4",
            random.i32(..) | 1
        );
        _ = match random.u8(..4) {
            0 => writeln!(source, "jump {}", edges[0]),
            1 => writeln!(
                source,
                "switch %k{b}, {}, [0: {}, 2: {}, 3: {}, 6: {1}, 7: {}]",
                edges[0], edges[1], edges[2], edges[3], edges[4]
            ),
            _ => writeln!(source, "branch %odd{b}, {}, {}", edges[0], edges[1]),
        };
    }
    source + "exit(%result: i32):\nreturn %result\n}\n"
}

/// A switch whose cases fall through into each other, which nests as deep as it is long.
fn cascade(cases: usize) -> String {
    let arms: Vec<String> = (0..cases).map(|case| format!("{case}: c{case}(%x)")).collect();
    let mut source =
        format!("func @cascade(%x: i32) -> i32 {{\nswitch %x, c{cases}(7), [{}]\n", arms.join(", "));
    for case in 0..cases {
        _ = writeln!(
            source,
            "c{case}(%a{case}: i32):\n%b{case} = mul %a{case}, 3\njump c{}(%b{case})",
            case + 1
        );
    }
    source + &format!("c{cases}(%result: i32):\nreturn %result\n}}\n")
}

/// Loops within loops, each of which runs once or twice.
fn nest(depth: usize) -> String {
    let mut source = "func @nest(%x: i32) -> i32 {\njump h0(%x)\n".to_owned();
    for level in 0..depth {
        let (inner, outer) =
            (level + 1, level.checked_sub(1).map_or("done".to_owned(), |outer| format!("t{outer}")));
        _ = writeln!(
            source,
            "h{level}(%a{level}: i32):\njump h{inner}(%a{level})\nt{level}(%b{level}: i32):\n%c{level} = add %b{level}, 1\n\
             %again{level} = icmp eq %c{level}, 100\nbranch %again{level}, h{level}(%c{level}), {outer}(%c{level})"
        );
    }
    source
        + &format!(
            "h{depth}(%last: i32):\njump t{}(%last)\ndone(%result: i32):\nreturn %result\n}}\n",
            depth - 1
        )
}

#[test]
fn any_control_flow_is_structured() {
    let (random, count) = (&mut fastrand::Rng::with_seed(8), if foreign::is_full() { 300 } else { 40 });
    let mut source = cascade(3000) + &nest(450);
    let mut calls: Vec<String> =
        ["@cascade(0)", "@cascade(2990)", "@cascade(-1)", "@nest(0)", "@nest(-300)"].map(String::from).into();
    for number in 0..count {
        source += &tangle(&format!("f{number}"), random);
        calls.extend((0..6).map(|_| format!("@f{number}({})", random.i32(..))));
    }
    let module = Module::parse("flow", &source).unwrap();
    let parsed: Vec<Call> = calls.iter().map(|call| Call::parse(&module, call).unwrap()).collect();
    let mut interpreter = Interpreter::new(&module).unwrap();
    let expected: Vec<_> = parsed.iter().map(|call| interpreter.run(call).unwrap()).collect();
    for row in
        foreign::targets().into_iter().filter(|row| ["wasm32", "js", "c", "spirv"].contains(&row.arch()))
    {
        // A driver takes minutes over the two huge functions.
        let first = if row.arch() == "spirv" { 5 } else { 0 };
        let (calls, parsed, expected) = (&calls[first..], &parsed[first..], &expected[first..]);
        let mut compiler = Compiler::new(row.target(), Options::default().level(Level::O0));
        let found = row
            .executor()
            .run(&mut compiler, module.clone(), parsed)
            .unwrap_or_else(|error| panic!("{row:?}: {error}"));
        for ((call, expected), found) in calls.iter().zip(expected).zip(found) {
            expected.check_same(&found).unwrap_or_else(|error| panic!("{call} on {row:?}: {error}"));
        }
    }
}
