//! The cases in which a narrow integer shares its register with other bits.
//!
//! An operand that is loaded has zeros above it, and a result that is stored loses what it has there. Here the
//! operands are truncations, and the results are extended, tested and switched on.

use hemi_ir::{Form, IntCond, Opcode, Type};

use crate::cases::Variant;

/// One for each way to write an operation on a scalar of the type.
pub fn variants(opcode: Opcode, ty: Type) -> Vec<Variant> {
    let negative = -(ty.lane_ones() as i64 / 3);
    // Each of these computes the integer `%v`, of the type, from `%x` and `%y`.
    let operations: Vec<String> = match opcode.form() {
        _ if !opcode.domain().contains(ty) => Vec::new(),
        Form::Unary => vec![format!("%v = {opcode} %x")],
        Form::Binary => vec![format!("%v = {opcode} %x, %y")],
        Form::Compare => {
            let compare =
                |cond: &IntCond| format!("%v.c = icmp {} %x, %y|%v = select %v.c, %x, %y", cond.name());
            IntCond::ALL.iter().map(compare).collect()
        }
        _ if matches!(opcode, Opcode::SToF | Opcode::UToF) => {
            vec![format!(
                "%v.f: f32 = {opcode} %x|%v.i: i32 = bitcast %v.f|%v.w: i64 = zext %v.i|%v.h = lshr %v.w, 16|%v: {ty} = trunc %v.h"
            )]
        }
        _ => Vec::new(),
    };
    // An odd divisor is not zero, and an odd dividend is not the least.
    let lowest = u8::from(!opcode.effects().is_empty());
    let variant = |operation: String| {
        let apply =
            |v, x, y: &str| operation.replace("%v", v).replace("%x", "X").replace("%y", y).replace('X', x);
        let statements = [
            format!("%a.n: {ty} = trunc %a|%b.n: {ty} = trunc %b|%c.n: {ty} = trunc %c"),
            format!("%p = or %a.n, {lowest}|%q = or %b.n, {lowest}|%s = or %c.n, {lowest}"),
            apply("%unsigned", "%p", "%q"),
            apply("%signed", "%q", "%s"),
            apply("%constant", "%s", &negative.to_string()),
            "%w1: i64 = zext %unsigned|%w2: i64 = sext %signed|%w3: i64 = zext %constant".into(),
            "%m1 = mul %w1, 31|%m2 = add %m1, %w2|%m3 = mul %m2, 31|%m4 = add %m3, %w3".into(),
            apply("%tested", "%q", "%p"),
            "%sign = icmp slt %tested, 0|branch %sign, minus, plus(%m4)".into(),
            "minus:|store volatile %a.at, %a|%m5 = xor %m4, 1|jump plus(%m5)|plus(%m6: i64):".into(),
            "%key = or %s, -4|switch %key, done(0), [-1: done(2), -2: done(4), -3: done(8)]".into(),
            "done(%chosen: i64):|%r = xor %m6, %chosen".into(),
        ];
        (vec![Type::I64; 3], Type::I64, statements.join("|"))
    };
    operations.into_iter().map(variant).collect()
}
