//! What only large functions or pairs of builds show on aarch64.

use std::fmt::Write;

use hemi::{Call, Compiler, Executor, Interpreter, Level, Module, Options, Target};

use crate::root;

fn target(cpu: &str, features: &str) -> Target {
    Target::new("aarch64-linux-gnu").unwrap().with_cpu(cpu).unwrap().with_features(features).unwrap()
}

/// A test of a bit reaches 32 KiB and any other branch 1 MiB, forward and backward.
#[test]
fn branches_reach_beyond_their_short_forms() {
    let mut source = String::new();
    // The pieces of these copies lie beyond the reach of an offset, so each takes several instructions.
    let far = if crate::foreign::is_full() { 8000 } else { 0 };
    for (name, test, copies) in [("bit", "slt", 300), ("flags", "sgt", far)] {
        writeln!(source, "func @{name}(%n: i64, %p: ptr) -> i64 {{\n$near = slot 70000, align 8\n$far = slot 80000, align 8").unwrap();
        writeln!(source, "store volatile $near, %n\njump head(%n, 0)\nhead(%i: i64, %sum: i64):").unwrap();
        writeln!(source, "%skips = icmp {test} %i, 0\nbranch %skips, latch(%sum), body\nbody:").unwrap();
        source += &"memcopy $far, %p, 127\nmemcopy %p, $far, 127\n".repeat(copies);
        writeln!(source, "%more = add %sum, 3\njump latch(%more)\nlatch(%total: i64):\n%next = add %i, -1")
            .unwrap();
        writeln!(
            source,
            "%again = icmp sgt %next, -3\nbranch %again, head(%next, %total), done\ndone:\nreturn %total\n}}"
        )
        .unwrap();
    }
    let (module, target) = (Module::parse("far", &source).unwrap(), target("generic", ""));
    let compiler = &mut Compiler::new(target.clone(), Options::default().level(Level::O0));
    let calls = ["@bit(1, i8[127])", "@flags(1, i8[127])"].map(|call| Call::parse(&module, call).unwrap());
    let outcomes = Executor::new(&target).unwrap().run(compiler, module.clone(), &calls).unwrap();
    for (call, outcome) in calls.iter().zip(outcomes) {
        Interpreter::new(&module).unwrap().run(call).unwrap().check_same(&outcome).unwrap();
    }
    let listing = compiler.assembly(module).unwrap();
    let jumped_over = |start: &str| {
        listing
            .lines()
            .zip(listing.lines().skip(1))
            .any(|(a, b)| a.starts_with(start) && b.starts_with("\tb "))
    };
    assert!(
        jumped_over("\ttb") && (far == 0 || jumped_over("\tb.")),
        "a short form has become two instructions"
    );
}

#[test]
fn a_feature_that_is_off_changes_no_byte() {
    for name in ["vector", "atomics"] {
        let module = Module::read(root().join(format!("tests/files/aarch64/{name}.hemi"))).unwrap();
        let object = |cpu, features| {
            Compiler::new(target(cpu, features), Options::default().level(Level::O1))
                .object(module.clone())
                .unwrap()
        };
        assert!(object("neoverse-n1", "-fullfp16,-dotprod,-lse,-rcpc") == object("generic", ""), "{name}");
        assert!(object("neoverse-n1", "") != object("generic", ""), "{name} uses a feature that is on");
    }
}
