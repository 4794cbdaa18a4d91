//! Functions are added, replaced and freed from several threads while others call them.
#![expect(unsafe_code, reason = "it calls generated code")]

use std::sync::atomic::{AtomicBool, Ordering};

use hemi::{Compiler, LiveJit, Module, Options, Target};

fn define(live: &LiveJit, source: &str) -> hemi::Result<()> {
    live.define(&mut Compiler::new(Target::host(), Options::default()), Module::parse("live.hemi", source)?)
}

fn giving(name: &str, value: u64) -> String {
    format!("func @{name}() -> i64 {{\nreturn {value}\n}}\n")
}

fn function(live: &LiveJit, name: &str) -> extern "C" fn() -> u64 {
    // SAFETY: every function here has this signature, and is called while `live` lives.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn() -> u64>(live.address(name).unwrap()) }
}

#[test]
fn callers_follow_replacements_while_they_run() {
    const VERSIONS: u64 = 40;
    let (live, done) = (LiveJit::new(), AtomicBool::new(false));
    define(&live, &giving("a", 0)).unwrap();
    define(&live, &giving("b", 0)).unwrap();
    let sum = "func @a() -> i64\nfunc @b() -> i64\nfunc @sum() -> i64 {
%a = call @a()\n%b = call @b()\n%s = add %a, %b\nreturn %s\n}";
    define(&live, sum).unwrap();
    let (sum, live) = (function(&live, "sum"), &live);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut last = 0;
            while !done.load(Ordering::Relaxed) {
                let now = sum();
                assert!((last..=2 * VERSIONS).contains(&now), "{now} after {last}");
                last = now;
            }
        });
        let replace = |name| {
            scope.spawn(move || (1..=VERSIONS).try_for_each(|version| define(live, &giving(name, version))))
        };
        let outcomes = ["a", "b"].map(replace).map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        outcomes.into_iter().for_each(|outcome| outcome.unwrap().unwrap());
    });
    assert_eq!(live.take_retired().modules(), 2 * VERSIONS as usize);
    assert_eq!(sum(), 2 * VERSIONS);
}

#[test]
fn a_module_is_retired_with_its_last_function() {
    let live = LiveJit::new();
    // More than fit in one page of entry points.
    define(&live, &(0..600).map(|n| giving(&format!("f{n}"), n)).collect::<String>()).unwrap();
    assert!((0..600).all(|n| function(&live, &format!("f{n}"))() == n));
    (1..600).for_each(|n| live.remove(&format!("f{n}")).unwrap());
    assert_eq!(live.take_retired().modules(), 0);
    assert!(live.address("f1").is_err() && live.remove("f1").is_err());

    let clash = define(&live, &(giving("f0", 7) + "func @f1(%x: f32) {\nreturn\n}")).unwrap_err();
    assert!(clash.message.contains("@f1 was defined with another signature"), "{clash}");
    assert_eq!(function(&live, "f0")(), 0);
    define(&live, &giving("f0", 7)).unwrap();
    assert_eq!((live.take_retired().modules(), function(&live, "f0")()), (1, 7));
}
