//! The interpreter: results, open values and faults.

use hemi_ir::interp::{Datum, Fault, FaultKind, FloatEventKind, Interpreter};
use hemi_ir::{Align, Module, Type, text, verify};

pub fn module(source: &str) -> Module {
    let module = text::parse("test.hemi", source).unwrap_or_else(|error| panic!("{error}"));
    verify::module(&module).unwrap_or_else(|error| panic!("{error}"));
    module
}

/// Runs `@main`, and gives its results as text.
fn run(source: &str) -> Result<String, Fault> {
    let module = module(source);
    let mut interpreter = Interpreter::new(&module)?;
    interpreter.fuel = 5_000_000;
    let results = interpreter.call("main", &[])?;
    Ok(results.iter().map(Datum::to_string).collect::<Vec<_>>().join(", "))
}

/// Runs statements, separated by `|`, of which the last defines the result `%r`.
fn result_of(ty: &str, statements: &str) -> Result<String, FaultKind> {
    let body = statements.replace('|', "\n");
    let data = "const @c align 4 = i32 7\ndata @d align 8 = @c\nfunc @missing()";
    let source = format!("{data}\nfunc @main() -> {ty} {{\n$s = slot 8, align 8\n{body}\nreturn %r\n}}");
    run(&source).map_err(|fault| fault.kind)
}

#[test]
fn operations_give_their_documented_results() {
    for (ty, statements, expected) in [
        ("i8", "%r = shl i8 1, 9", "2"),
        ("i8", "%r = rotr i8 1, 1", "-128"),
        ("i8", "%r = smulhi i8 -128, 127", "-64"),
        ("i128", "%r = umulhi i128 -1, -1", "-2"),
        ("i128", "%r = smulhi i128 -1, 5", "-1"),
        ("i8", "%r = srem i8 -7, 2", "-1"),
        ("i8x2", "%r = sadd_sat i8x2 [100, -100], [100, -100]", "[127, -128]"),
        ("i8", "%r = uavg i8 255, 254", "-1"),
        ("i16x2", "%r = ctz i16x2 [0, 8]", "[16, 3]"),
        ("i16", "%r = byteswap i16 0x0102", "513"),
        ("i8", "%r: i8 = sext true", "-1"),
        ("f16x3", "%r = fmin f16x3 [nan, -0.0, 1], [2, 0.0, nan]", "[2.0, -0.0, 1.0]"),
        ("f16x2", "%r = fmaximum f16x2 [nan, -0.0], [2, 0.0]", "[nan, 0.0]"),
        ("f16x3", "%r = round_away f16x3 [2.5, -0.4, -0.5]", "[3.0, -0.0, -1.0]"),
        ("f16", "%r = reduce fadd f16x3 [2048, 1, 1]", "2048.0"),
        ("f16", "%r = reduce fadd f16x4 [2048, 1, 0, 1]", "2050.0"),
        ("i8x3", "%r: i8x3 = ftou_sat f32x3 [-1, nan, 300]", "[0, 0, -1]"),
        ("i8", "%r: i8 = ftou f32 -0.9", "0"),
        ("i8", "%x: e2m1 = bitcast i8 0xf7|%r: i8 = bitcast %x", "7"),
        ("i16x2", "%r: i16x2 = bitcast i8x4 [1, 0, 0, 1]", "[1, 256]"),
        ("i32", "%r = usdot i32 1, i8x4 [255, 1, 0, 0], [-1, 2, 9, 9]", "-252"),
        ("i64", "%r = mask_bits boolx3 [true, false, true]", "5"),
        ("i32", "%p: ptr = load @d|%r: i32 = load %p", "7"),
        ("i32x2", "%r: i32x2 = masked_load @c, [true, false]", "[7, 0]"),
        (
            "i8",
            "store $s, i8 3|%a: i8 = atomic_update add relaxed $s, 4|%r: i8 = compare_swap seq_cst $s, 7, 0",
            "7",
        ),
    ] {
        assert_eq!(result_of(ty, statements).as_deref(), Ok(expected), "{statements}");
    }
}

#[test]
fn open_values_are_tracked_bit_by_bit() {
    for (statements, expected) in [
        ("%r = and i8 undef, 0", Some("0")),
        ("%r = or i8 undef, -1", Some("-1")),
        ("%r = select true, i8 1, undef", Some("1")),
        ("%x = shl i8 undef, 4|%y = add %x, 3|%r = and %y, 15", Some("3")),
        ("%x = and i8 undef, 1|%y = add %x, 1|%r = and %y, 2", None),
        ("%x = and i8 undef, 7|%c = icmp ult %x, 8|%r: i8 = zext %c", Some("1")),
        ("%x = and i8 undef, 7|%c = icmp ult %x, 7|%r: i8 = zext %c", None),
        ("store $s, i8 5|%x: i16 = load $s|%r: i8 = trunc %x", Some("5")),
        ("%r: i8 = load $s", None),
        ("%r = add nsw i8 127, 1", None),
        ("%r = add nuw i8 127, 1", Some("-128")),
        ("%r = shl nsw i8 64, 1", None),
        ("%x = add nuw i8 255, 1|%y: i16 = zext %x|%z = lshr %y, 8|%r: i8 = trunc %z", None),
        ("%x = add nuw i8 255, 1|%r = and %x, 0", Some("0")),
        ("%x = and i8 undef, 7|%y = add nsw nuw %x, 16|%r = lshr %y, 4", Some("1")),
        ("%r = lshr exact i8 3, 1", None),
        ("%r: i8 = trunc nuw i16 256", None),
        ("%r: i8 = ftos f32 128", None),
        ("%x = fdiv ninf f32 1, 0|%r: i8 = ftos_sat %x", None),
        ("%x = fdiv f32 0, 0|%y = fadd %x, 1|%r: i8 = ftos_sat %y", Some("0")),
        ("%x = fdiv f16 0, 0|%y: i16 = bitcast %x|%r: i8 = trunc %y", None),
        ("%p = ptradd inbounds $s, 9|%c = icmp eq %p, null|%r: i8 = zext %c", None),
        ("%p = ptradd inbounds $s, 8|%c = icmp eq %p, null|%r: i8 = zext %c", Some("0")),
    ] {
        let expected = expected.map(str::to_owned).ok_or(FaultKind::OpenValue);
        assert_eq!(result_of("i8", statements), expected, "{statements}");
    }
}

#[test]
fn faults_are_reported() {
    for (statements, expected) in [
        ("%r = udiv i8 1, 0", FaultKind::Division),
        ("%r = srem i8 -128, -1", FaultKind::Division),
        ("%x = udiv i8 1, undef|%r = add i8 0, 0", FaultKind::OpenValue),
        ("branch undef, next, next|next:|%r = add i8 0, 0", FaultKind::OpenValue),
        ("%r: i8 = load undef", FaultKind::OpenValue),
        ("%r: i8 = load null", FaultKind::Memory),
        ("%p = ptradd $s, 8|%r: i8 = load %p", FaultKind::Memory),
        ("%p = ptradd $s, -1|%r: i8 = load %p", FaultKind::Memory),
        ("%r: i8 = load $s, align 16", FaultKind::Memory),
        ("store @c, i8 0|%r = add i8 0, 0", FaultKind::Memory),
        ("%p = ptradd $s, 1|memcopy $s, %p, 2|%r = add i8 0, 0", FaultKind::Memory),
        ("%m = stack_save|%p = stack_alloc 1|stack_restore %m|%r: i8 = load %p", FaultKind::Memory),
        ("%r: i8 = call @c()", FaultKind::Call),
        ("call @missing()|%r = add i8 0, 0", FaultKind::Call),
        ("trap|next:|%r = add i8 0, 0", FaultKind::Trap),
    ] {
        assert_eq!(result_of("i8", statements), Err(expected), "{statements}");
    }
    let fault = run("func @main() {\n  %q = sdiv i32 1, 0\n  return\n}").unwrap_err();
    assert_eq!(fault.to_string(), "test.hemi:2:3: in @main: division by zero\n    %q: i32 = sdiv 1, 0");
}

#[test]
fn calls_nest_deeper_than_the_host_stack_and_fuel_ends_them() {
    let module = module(
        "func @depth(%n: i32) -> i32 {
            switch %n, deeper, [0: bottom]
        deeper:
            %m = sub %n, 1
            %below = call @depth(%m)
            %r = add %below, 1
            return %r
        bottom:
            return 0
        }",
    );
    let mut interpreter = Interpreter::new(&module).unwrap();
    let depth = [Datum::new(Type::I32, 100_000)];
    assert_eq!(interpreter.call("depth", &depth).unwrap(), depth);
    interpreter.fuel = 1000;
    assert_eq!(interpreter.call("depth", &depth).unwrap_err().kind, FaultKind::OutOfFuel);
    assert_eq!(interpreter.call("depth", &[]).unwrap_err().kind, FaultKind::Call);
}

#[test]
fn block_arguments_move_at_once() {
    let source = "func @main() -> i8, i8 {
        jump loop(1, 2, true)
    loop(%a: i8, %b: i8, %again: bool):
        branch %again, loop(%b, %a, false), done
    done:
        return %a, %b
    }";
    assert_eq!(run(source).unwrap(), "2, 1");
}

#[test]
fn variable_arguments_follow_the_system_v_layout() {
    let source = "func @pick(%fixed: i32, ...) -> i32, i64, f64, i64 {
        $list = slot 24, align 8
        va_start $list
        %offset: i32 = load $list
        %p8 = ptradd $list, 8
        %p16 = ptradd $list, 16
        %stack: ptr = load %p8
        %saved: ptr = load %p16
        %general = ptradd %saved, 8
        %vector = ptradd %saved, 48
        %first: i64 = load %general
        %float: f64 = load %vector
        %sixth: i64 = load %stack
        return %offset, %first, %float, %sixth
    }
    func @main() -> i32, i64, f64, i64 {
        %a, %b, %c, %d = call @pick(0, i64 1, f64 0.5, i64 2, i64 3, i64 4, i64 5, i64 6)
        return %a, %b, %c, %d
    }";
    assert_eq!(run(source).unwrap(), "8, 1, 0.5, 6");
}

#[test]
fn the_host_supplies_functions_and_buffers() {
    let module = module(
        "func @length(ptr) -> i64
        func @main(%text: ptr) -> i64 {
            store %text, i8 0x41
            %n = call @length(%text)
            return %n
        }",
    );
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.define("length", |memory, args| {
        Ok(vec![Datum::new(Type::I64, memory.read_c_string(args[0].bits() as u64)?.len() as u128)])
    });
    let buffer = interpreter.memory.allocate(4, Align::ONE).unwrap();
    interpreter.memory.write(buffer, b"abc\0").unwrap();
    assert_eq!(interpreter.call("main", &[Datum::address(buffer)]).unwrap()[0].bits(), 3);
    assert_eq!(interpreter.memory.read(buffer, 3).unwrap(), b"Abc");
    interpreter.memory.free(buffer).unwrap();
    assert_eq!(interpreter.call("main", &[Datum::address(buffer)]).unwrap_err().kind, FaultKind::Memory);
}

#[test]
fn the_first_float_event_of_each_kind_is_kept() {
    let module = module(
        "func @main() {
            %fine = fsub f16 1, 1
            %tiny = fmul f16 0.0001, 0.0001
            %rounded: e4m3 = fconvert_sat f32 450
            %huge = fmul f16 300, 300
            %later: e4m3 = fconvert_sat f32 1000
            %nan = fsub %huge, %huge
            return
        }",
    );
    let mut interpreter = Interpreter::new(&module).unwrap();
    interpreter.watch_floats = true;
    interpreter.call("main", &[]).unwrap();
    let events: Vec<_> =
        interpreter.float_events().iter().map(|event| (event.kind, event.diagnostic.line)).collect();
    assert_eq!(
        events,
        [(FloatEventKind::FlushToZero, 3), (FloatEventKind::Overflow, 5), (FloatEventKind::Nan, 7)]
    );
}
