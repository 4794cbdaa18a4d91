//! The cases of the operations that do more than compute a value: on memory, on the stack, in calls and in workgroups.

use hemi_ir::{AtomicOp, Element, InvocationId, Matmul, MemoryOrder, Opcode, Type};

use crate::cases::{STRIDE, Variant};
use crate::inputs::Random;

/// What the cases refer to, with `T` for the type of their result.
pub const SYMBOLS: [(&str, &str); 5] = [
    ("@second", "local func @second(%n: i8, %x: T, %y: T) -> T, i8 noinline {\nreturn %y, %n\n}"),
    ("@same", "local func @same(%x: T) -> T noinline {\nreturn %x\n}"),
    ("@tail", "local func @tail(%x: T) -> T noinline {\n%y = call tail @same(%x)\nreturn %y\n}"),
    ("@own", "local data @own thread_local = zeros 8"),
    // Each target has its own `va_list`: the tests of the C ABI read those.
    (
        "@variadic",
        "local func @variadic(%x: T, %n: i64, ...) -> T noinline {\n$list = slot 32\nva_start $list\nreturn %x\n}",
    ),
];

/// Those of an operation that takes a value of the type.
pub fn typed_variants(random: &mut Random, opcode: Opcode, ty: Type) -> Vec<Variant> {
    use Opcode::*;
    let one = |statements: String| vec![(vec![ty], ty, statements)];
    let is_atomic = !ty.is_vector() && ty.bits() <= 64;
    let order = *random.pick(MemoryOrder::ALL);
    let unless =
        |one_sided| if [one_sided, MemoryOrder::AcqRel].contains(&order) { "seq_cst" } else { order.name() };
    // An atomic access lies among other bytes, which must stay.
    let place = format!("%place = ptradd %c.at, {}", random.below(8) as u32 / ty.bytes().min(8) * ty.bytes());
    let atomic = |statements: String| {
        let seen = if ty.bits() == 64 { "bitcast" } else { "zext" };
        let sum = format!("%seen: i64 = {seen} %old|%word: i64 = load %c.at|%r = add %word, %seen");
        (
            vec![ty, ty, if ty.is_ptr() { ty } else { Type::I64 }],
            Type::I64,
            format!("{place}|{statements}|{sum}"),
        )
    };
    match opcode {
        Load if (ty.bytes() as usize) < STRIDE && !ty.is_ptr() => {
            one(format!("%odd = ptradd %a.at, 1|%r: {ty} = load volatile %odd, align 1"))
        }
        Store if (ty.bytes() as usize) < STRIDE => one(format!(
            "%odd = ptradd %a.at, 1|store volatile %odd, %a, align 1|%r: {ty} = load %odd, align 1"
        )),
        // Past the registers, a tail call is refused on some targets.
        Call if ty.lanes() <= 4 && ty.bytes() <= 16 => {
            let pointer = "store volatile %a.at, @same|%p: ptr = load volatile %a.at";
            [one("%r = call @tail(%a)".into()), one(format!("{pointer}|%r = call %p(%a) as ({ty}) -> {ty}"))]
                .concat()
        }
        VaStart if !ty.is_vector() => one("%r = call @variadic(%a, 0, %a)".into()),
        AtomicLoad if is_atomic => {
            one(format!("%r: {ty} = atomic_load {} %a.at", unless(MemoryOrder::Release)))
        }
        AtomicStore if is_atomic => {
            vec![atomic(format!(
                "atomic_store {} %place, %a|%old: {ty} = load %b.at",
                unless(MemoryOrder::Acquire)
            ))]
        }
        AtomicUpdate if is_atomic => {
            let update =
                |op: &AtomicOp| format!("%old = atomic_update {} {} %place, %a", op.name(), order.name());
            AtomicOp::ALL.iter().map(update).map(atomic).collect()
        }
        CompareSwap if is_atomic => {
            let swaps = |expected| format!("%old = compare_swap {} %place, {expected}, %a", order.name());
            vec![atomic(format!("store %place, %b|{}", swaps("%b"))), atomic(swaps("%a"))]
        }
        SubgroupReduce if is_atomic => {
            let steps: Vec<_> =
                Opcode::ALL.iter().filter(|step| step.is_reduction() && step.domain().contains(ty)).collect();
            if steps.is_empty() {
                Vec::new()
            } else {
                one(format!("%r = subgroup_reduce {} %a, width 4", random.pick(&steps)))
            }
        }
        _ => Vec::new(),
    }
}

/// Those of an operation whose types are always the same.
pub fn untyped_variants(random: &mut Random, opcode: Opcode) -> Vec<Variant> {
    use Opcode::*;
    let word = |statements: &str| vec![(vec![Type::I64], Type::I64, statements.to_owned())];
    let between = |statement: &str| word(&format!("store %a.at, i8 5|{statement}|%r: i64 = load %a.at"));
    let space = "%size = and %a, 0xff8|%bytes = add %size, 8|%space = stack_alloc %bytes, align 32|\
                 %last = ptradd %space, %size|store volatile %last, %a|%r: i64 = load volatile %last";
    match opcode {
        MemCopy | MemMove | MemSet => {
            let words = Type::I64.with_lanes(3);
            let from = match opcode {
                MemCopy => "%b.at",
                MemMove => "%from",
                _ => "%c",
            };
            let start = format!("%to = ptradd %a.at, 1|%from = ptradd %a.at, {}", 3 * random.below(2));
            let sizes = ["%size".into(), random.below(9).to_string(), (9 + random.below(15)).to_string()];
            let statements = sizes.map(|size: String| {
                format!("{start}|%low = and %c, 15|%size: i64 = zext %low|{opcode} %to, {from}, {size}|%r: {words} = load %a.at")
            });
            statements.map(|statements| (vec![words, words, Type::I8], words, statements)).into()
        }
        Prefetch => between("prefetch %a.at"),
        Fence => {
            MemoryOrder::ALL.iter().flat_map(|order| between(&format!("fence {}", order.name()))).collect()
        }
        Barrier => between("barrier"),
        WorkgroupMemory => between("%shared = workgroup_memory|prefetch %shared"),
        Jump => word("jump next(%a)|next(%r: i64):"),
        Return => word(
            "%stops = icmp eq %a, 0x123456789|branch %stops, stop, next|stop:|return|next:|%r = add %a, 1",
        ),
        Trap | Unreachable => word(&format!(
            "%stops = icmp eq %a, 0x123456789|branch %stops, stop, next|stop:|{opcode}|next:|%r = add %a, 1"
        )),
        StackAlloc => word(space),
        StackSave | StackRestore => word(&format!("%mark = stack_save|{space}|stack_restore %mark")),
        ThreadLocal => word("%p = thread_local @own|store volatile %p, %a|%r: i64 = load volatile %p"),
        Invocation => {
            let ids = InvocationId::ALL.iter().enumerate();
            let sums: String = ids
                .map(|(n, id)| {
                    format!(
                        "%id{n} = invocation {}|%bit{n} = shl %id{n}, {n}|%s{} = add %s{n}, %bit{n}|",
                        id.name(),
                        n + 1
                    )
                })
                .collect();
            let statements = format!("%s0 = add %a, 0|{sums}%r = add %s{}, 0", InvocationId::ALL.len());
            vec![(vec![Type::I32], Type::I32, statements)]
        }
        _ => Vec::new(),
    }
}

/// A small product of each kind of elements that go together.
pub fn products(random: &mut Random) -> Vec<Variant> {
    let elements =
        ["u8", "i8", "i16", "i32", "f16", "bf16", "f32", "f64"].map(|name| Element::from_name(name).unwrap());
    let forms = elements
        .iter()
        .flat_map(|&a| elements.iter().flat_map(move |&b| elements.map(|c| Matmul::new(a, b, c))));
    let variant = |form: Matmul| {
        let [a, b, c] = [form.a, form.b, form.c].map(Element::ty);
        // A has one row of three, and B three rows of one, so that no vector has more lanes.
        let matrices =
            [("%c", c), ("%a", a), ("%b", b)].map(|(name, ty)| format!("{name}.at, {0}, {0}", ty.bytes()));
        let (options, rest) = match form.requantizes() {
            true => (*random.pick(&["", "relu"]), ", f32 0.02, i32 3"),
            false => (*random.pick(&["", "accumulate"]), ""),
        };
        let [x, y, z] = [form.a, form.b, form.c].map(Element::name);
        let statements = format!(
            "matmul {x} {y} to {z} {options} {}, 1, 1, 3{rest}|%r: {c} = load %c.at",
            matrices.join(", ")
        );
        (vec![a.with_lanes(3), b.with_lanes(3), c], c, statements)
    };
    forms.filter(|form| form.fault().is_none()).map(variant).collect()
}
