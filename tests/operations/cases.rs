//! One small function for each operation, type and variant.
//!
//! A function takes one buffer. It reads each operand from its own place there, and writes its
//! result at the start. A `bool` is read as the sign of an integer, and written as a byte.

use hemi_ir::{Domain, FloatCond, Form, IntCond, Module, Opcode, Type, text, verify};

use crate::inputs::{self, Random};
use crate::{effects, stray_bits};

const LANE_COUNTS: [usize; 10] = [2, 3, 4, 7, 8, 16, 21, 32, 48, 64];
/// The bytes from one operand to the next.
pub const STRIDE: usize = 1024;

pub struct Case {
    pub name: String,
    pub source: String,
    /// The types of the operands in memory.
    operands: Vec<Type>,
    /// The type of the result in memory.
    pub result: Type,
    /// Whether it is one of the few of its kind, so that a sample of the cases keeps it.
    pub is_rare: bool,
}

impl Case {
    /// A case whose statements, with `|` between them, compute `%r` from `%a`, `%b` and `%c`.
    fn new(random: &mut Random, operands: &[Type], result: Type, statements: &str) -> Case {
        let mut source = String::from("func @f(%buffer: ptr) {\n");
        let named = (1..).zip(operands).zip(["%a", "%b", "%c"]);
        let stored = named.map(|((number, &ty), name)| load(random, &mut source, name, ty, number)).collect();
        source += &format!("{}\n", statements.replace('|', "\n"));
        let written = store(&mut source, "%buffer", "%r", result);
        source += "return\n}\n";
        // One may refer to another before it.
        for (name, definition) in effects::SYMBOLS.into_iter().rev() {
            if source.contains(name) {
                source += &format!("{}\n", definition.replace('T', &result.to_string()));
            }
        }
        let name = format!("{operands:?} {statements}");
        Case { name, source, operands: stored, result: written, is_rare: false }
    }

    pub fn module(&self) -> Module {
        let module =
            text::parse("case", &self.source).and_then(|module| verify::module(&module).map(|()| module));
        module.unwrap_or_else(|error| panic!("{error}\n{}", self.source))
    }

    /// Buffers that hold a few hundred lanes in all.
    pub fn inputs(&self, random: &mut Random) -> Vec<Vec<u8>> {
        let divides = ["sdiv", "udiv", "srem", "urem"].iter().any(|name| self.name.contains(name));
        let buffer = |_| {
            let mut buffer = vec![0x5a; STRIDE * (1 + self.operands.len())];
            let mut previous: Vec<u128> = Vec::new();
            for (index, &ty) in (1..).zip(&self.operands) {
                let related = index > 1 && self.operands[index - 2] == ty;
                let lanes = (0..ty.lanes()).map(|lane| {
                    let bits = inputs::lane(random, ty, related.then(|| previous[lane]));
                    let overflows =
                        related && bits == ty.lane_ones() && previous[lane] == ty.lane_ones() / 2 + 1;
                    if divides && related && (bits == 0 || overflows) { 1 } else { bits }
                });
                previous = lanes.collect();
                let bytes = previous
                    .iter()
                    .flat_map(|bits| bits.to_le_bytes().into_iter().take(ty.lane_bytes() as usize));
                buffer.splice(index * STRIDE..index * STRIDE + ty.bytes() as usize, bytes);
            }
            buffer
        };
        (0..(128 / self.result.lanes()).clamp(4, 48)).map(buffer).collect()
    }

    /// Clears the upper half of each address in a buffer.
    pub fn shorten_addresses(&self, buffer: &mut [u8]) {
        for (index, ty) in (1..).zip(&self.operands).filter(|(_, ty)| ty.is_ptr()) {
            let addresses = &mut buffer[index * STRIDE..][..ty.bytes() as usize];
            addresses.chunks_mut(8).for_each(|address| address[4..].fill(0));
        }
    }

    /// The operands that a buffer holds.
    pub fn describe(&self, buffer: &[u8]) -> String {
        let operands =
            (1..).zip(&self.operands).map(|(index, &ty)| inputs::lanes_in(ty, &buffer[index * STRIDE..]));
        format!("operands {:x?}", operands.collect::<Vec<_>>())
    }
}

/// A chain of random operations on vectors, so that each gets operands in the registers that another
/// left. Its result is the bytes of its last values.
fn program(random: &mut Random) -> Case {
    let lanes = *random.pick(&LANE_COUNTS[..8]);
    let types: Vec<Type> =
        Type::scalars().filter(|&ty| ty != Type::I128).map(|ty| ty.with_lanes(lanes)).collect();
    let (mut source, mut operands) = (String::from("func @f(%buffer: ptr) {\n"), Vec::new());
    let mut values: Vec<(String, Type)> = Vec::new();
    while values.len() < 24 {
        let recent = values.iter().rev().nth(random.below(4)).filter(|_| random.below(8) != 0);
        let ty = recent.map_or(*random.pick(&types), |value| value.1);
        // What faults on an open operand is left out, and those that change the type come more often.
        let suits = |opcode: &&Opcode| opcode.effects().is_empty() && opcode.domain().contains(ty);
        let converts = random.below(3) == 0;
        let suitable = Opcode::ALL
            .iter()
            .filter(suits)
            .filter(|opcode| !converts || !matches!(opcode.form(), Form::Unary | Form::Binary));
        let opcode = **random.pick(&suitable.collect::<Vec<_>>());
        let choices = variants(random, opcode, ty);
        let Some((inputs, result, statements)) = choices.get(random.below(choices.len() + 1)) else {
            continue;
        };
        if statements.contains("nsz")
            || inputs.iter().chain([result]).any(|ty| ty.bytes() as usize > STRIDE / 2)
        {
            continue;
        }
        let step = values.len();
        let mut statements = statements.replace('|', "\n").replace('%', &format!("%{step}."));
        for (&ty, letter) in inputs.iter().zip(["a", "b", "c"]) {
            let known = values.iter().rev().filter(|value| value.1 == ty).nth(random.below(3) / 2);
            let name = known.map_or(format!("%in{}", operands.len()), |value| value.0.clone());
            if known.is_none() {
                operands.push(load(random, &mut source, &name, ty, 1 + operands.len()));
                values.push((name.clone(), ty));
            }
            statements = statements.replace(&format!("%{step}.{letter}"), &name);
        }
        if random.below(4) == 0 {
            // A value that was loaded must not be read again after this.
            source += &format!("store %in{}.at, i8x16 7\n", random.below(operands.len()));
        }
        source += &format!("{statements}\n");
        values.push((format!("%{step}.r"), *result));
    }
    let mut offset = 0;
    for (name, ty) in values.iter().rev() {
        let at = format!("%out{offset}");
        if offset + ty.bytes() as usize <= STRIDE {
            source += &format!("{at} = ptradd %buffer, {offset}\n");
            offset += (store(&mut source, &at, name, *ty).bytes() as usize).next_multiple_of(16);
        }
    }
    source += "return\n}\n";
    Case { name: source.clone(), source, operands, result: Type::I8.with_lanes(STRIDE), is_rare: false }
}

/// Appends the loading of the operand with this number, and gives its type in memory.
fn load(random: &mut Random, source: &mut String, name: &str, ty: Type, number: usize) -> Type {
    *source += &format!("{name}.at = ptradd %buffer, {}\n", number * STRIDE);
    let lanes = if ty.is_bool() { ty.with_lane(*random.pick(&INTEGERS)) } else { ty };
    let lanes = if lanes.bytes() as usize > STRIDE { ty.as_int() } else { lanes };
    *source += &match ty.is_bool() {
        true => format!("{name}.sign: {lanes} = load {name}.at\n{name} = icmp slt {name}.sign, 0\n"),
        false => format!("{name}: {ty} = load {name}.at\n"),
    };
    lanes
}

/// Appends the storing of a value, and gives its type in memory.
fn store(source: &mut String, address: &str, name: &str, ty: Type) -> Type {
    let written = if ty.is_bool() { ty.as_int() } else { ty };
    *source += &match ty.is_bool() {
        true => format!("{name}.byte: {written} = zext {name}\nstore {address}, {name}.byte\n"),
        false => format!("store {address}, {name}\n"),
    };
    written
}

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

/// The types of the operands and of the result, and the statements.
pub type Variant = (Vec<Type>, Type, String);

pub fn all(random: &mut Random, full: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for &opcode in Opcode::ALL {
        let mut rare = effects::untyped_variants(random, opcode);
        let narrow = [*random.pick(&INTEGERS[..2]), *random.pick(&INTEGERS[..3])];
        let narrow = if full { &INTEGERS[..3] } else { &narrow[..1 + usize::from(narrow[1] == Type::I32)] };
        rare.extend(narrow.iter().flat_map(|&ty| stray_bits::variants(opcode, ty)));
        let mut is_covered = !rare.is_empty();
        if opcode == Opcode::Matmul {
            let products = effects::products(random);
            is_covered |= !products.is_empty();
            rare.extend(products.into_iter().filter(|_| full || random.below(12) == 0));
        }
        for (operands, result, statements) in rare {
            cases.push(Case { is_rare: true, ..Case::new(random, &operands, result, &statements) });
        }
        for lane in Type::scalars().filter(|&lane| opcode.domain().contains(lane)) {
            for lanes in [1].into_iter().chain(LANE_COUNTS) {
                for (operands, result, statements) in variants(random, opcode, lane.with_lanes(lanes)) {
                    let fits = operands.iter().chain([&result]).all(|ty| ty.bytes() as usize <= STRIDE);
                    is_covered |= fits;
                    if fits && (full || lanes == 1 || random.below(8) == 0) {
                        cases.push(Case::new(random, &operands, result, &statements));
                    }
                }
            }
        }
        assert!(is_covered, "no case has `{opcode}`");
    }
    cases.extend((0..if full { 3000 } else { 100 }).map(|_| program(random)));
    cases
}

fn variants(random: &mut Random, opcode: Opcode, ty: Type) -> Vec<Variant> {
    use Opcode::*;
    let simple = |arity: usize, result: Type, words: &str| {
        (
            vec![ty; arity],
            result,
            format!("%r: {result} = {opcode} {words} {}", ["%a", "%b", "%c"][..arity].join(", ")),
        )
    };
    match opcode.form() {
        Form::Unary => vec![simple(1, ty, "")],
        Form::Ternary => vec![simple(3, ty, "")],
        Form::Binary if matches!(opcode, Shl | LShr | AShr | RotL | RotR) => {
            let counts = [random.below(128), *random.pick(&[0, 1, ty.lane_bits() as usize / 2])];
            let uniform = (vec![ty, ty.lane()], ty, format!("%n: {ty} = splat %b|%r = {opcode} %a, %n"));
            let constant = counts.map(|count| (vec![ty], ty, format!("%r = {opcode} %a, {count}")));
            [simple(2, ty, "")].into_iter().chain(constant).chain(ty.is_vector().then_some(uniform)).collect()
        }
        Form::Binary if matches!(opcode, FMin | FMax | FMinimum | FMaximum) => {
            // The interpreter does not leave a zero's sign open, so that case drops the sign.
            let unsigned_zero = (vec![ty; 2], ty, format!("%m = {opcode} nsz %a, %b|%r = fabs %m"));
            vec![simple(2, ty, ""), simple(2, ty, "nnan"), unsigned_zero]
        }
        Form::Binary => vec![simple(2, ty, "")],
        Form::Compare => {
            let names: Vec<_> = match opcode {
                ICmp => IntCond::ALL.iter().map(|cond| cond.name()).collect(),
                _ => FloatCond::ALL.iter().map(|cond| cond.name()).collect(),
            };
            let lane_mask = ty.is_vector().then(|| simple(2, ty.as_int(), names[random.below(names.len())]));
            names.iter().map(|name| simple(2, ty.mask(), name)).chain(lane_mask).collect()
        }
        Form::Test => {
            let all = "snan qnan neg_inf neg_normal neg_subnormal neg_zero pos_zero pos_subnormal pos_normal pos_inf";
            let mut some = || all.split(' ').filter(|_| random.below(2) == 0).collect::<Vec<_>>().join(" ");
            [&some(), &some(), "snan qnan", "neg_inf pos_inf"]
                .map(|classes| simple(1, ty.mask(), classes))
                .into()
        }
        Form::Convert(domain) => {
            let fits = |to: &Type| match opcode {
                SExt | ZExt => to.lane_bits() > ty.lane_bits(),
                Trunc => to.lane_bits() < ty.lane_bits(),
                _ => *to != ty.lane(),
            };
            let flags: &[&str] = if opcode == Trunc { &["", "nsw", "nuw"] } else { &[""] };
            let results = Type::scalars().filter(|&to| domain.contains(to)).filter(fits);
            results.flat_map(|to| flags.iter().map(move |flag| simple(1, ty.with_lane(to), flag))).collect()
        }
        Form::Fixed(..) | Form::Variadic => {
            let of_vectors = if ty.is_vector() { vector_variants(random, opcode, ty) } else { Vec::new() };
            [any_type_variants(random, opcode, ty), effects::typed_variants(random, opcode, ty), of_vectors]
                .concat()
        }
    }
}

fn any_type_variants(random: &mut Random, opcode: Opcode, ty: Type) -> Vec<Variant> {
    let chosen_by = |condition: Type, statements: &str| (vec![condition, ty, ty], ty, statements.to_owned());
    match opcode {
        Opcode::Bitcast => {
            let lanes = Type::scalars()
                .filter(|&to| Domain::Stored.contains(to) && ty.bits().is_multiple_of(to.bits()));
            let results: Vec<Type> =
                lanes.filter_map(|to| to.try_with_lanes((ty.bits() / to.bits()) as usize)).collect();
            [(); 3]
                .map(|()| *random.pick(&results))
                .map(|to| (vec![ty], to, format!("%r: {to} = bitcast %a")))
                .into()
        }
        Opcode::Select => {
            let constant = format!("%r = select %a, %b, {}", inputs::literal(random, ty));
            vec![chosen_by(Type::BOOL, "%r = select %a, %b, %c"), chosen_by(ty.mask(), &constant)]
        }
        Opcode::PtrAdd if ty.is_ptr() => vec![(vec![ty, ty.as_int()], ty, "%r = ptradd %a, %b".into())],
        Opcode::Call => vec![chosen_by(Type::I8, "%r, %n = call @second(%a, %b, %c)")],
        Opcode::Branch => {
            let swap = format!("jump turn(%a, %b, %c)|turn(%again: bool, %r: {ty}, %s: {ty}):");
            vec![chosen_by(Type::BOOL, &format!("{swap}|branch %again, turn(false, %s, %r), done|done:"))]
        }
        Opcode::Switch if !ty.is_vector() => {
            let statements = "switch %a, done(9), [0: done(1), -1: done(2), 1: done(3)]|done(%r: i8):";
            vec![(vec![ty], Type::I8, statements.into())]
        }
        _ => Vec::new(),
    }
}

fn vector_variants(random: &mut Random, opcode: Opcode, ty: Type) -> Vec<Variant> {
    use Opcode::*;
    let (lane, lanes, mask) = (ty.lane(), ty.lanes(), ty.mask());
    let lane_mask = format!("%m: {} = sext %a", ty.as_int());
    match opcode {
        Select if !ty.is_bool() => {
            vec![(vec![mask, ty, ty], ty, format!("{lane_mask}|%r = select %m, %b, %c"))]
        }
        Splat => vec![(vec![lane], ty, format!("%r: {ty} = splat %a"))],
        Extract => vec![(vec![ty], lane, format!("%r = extract %a, {}", random.below(lanes)))],
        Insert => vec![(vec![ty, lane], ty, format!("%r = insert %a, %b, {}", random.below(lanes)))],
        Shuffle => {
            let (count, from) = (*random.pick(&LANE_COUNTS), random.below(2 * lanes));
            let patterns: [Vec<usize>; 9] = [
                (0..count).map(|_| random.below(2 * lanes)).collect(),
                (0..lanes).map(|_| random.below(lanes)).collect(),
                (0..lanes).map(|index| index + lanes * random.below(2)).collect(),
                (0..lanes).map(|index| 2 * index + from % 2).collect(),
                (0..2 * lanes).map(|index| index / 2 + index % 2 * lanes).collect(),
                (0..lanes).rev().collect(),
                (0..2 * lanes).collect(),
                (0..count).map(|index| (from / count * count + index) % (2 * lanes)).collect(),
                vec![from; count],
            ];
            patterns
                .map(|picks| {
                    (vec![ty; 2], ty.with_lanes(picks.len()), format!("%r = shuffle %a, %b, {picks:?}"))
                })
                .into()
        }
        Reduce => {
            let steps = Opcode::ALL.iter().filter(|step| step.is_reduction() && step.domain().contains(ty));
            steps.map(|step| (vec![ty], lane, format!("%r = reduce {step} %a"))).collect()
        }
        MaskBits if lanes > 64 => Vec::new(),
        MaskBits if ty.is_bool() => vec![(vec![ty], Type::I64, "%r = mask_bits %a".into())],
        MaskBits => vec![(vec![mask], Type::I64, format!("{lane_mask}|%r = mask_bits %m"))],
        SDot | UDot | USDot if ty.lane_bits() <= 16 && ty.bits().is_multiple_of(32) => {
            let sums = Type::I32.with_lanes(ty.bits() as usize / 32);
            vec![(vec![sums, ty, ty], sums, format!("%r = {opcode} %a, %b, %c"))]
        }
        MaskedLoad => vec![(vec![mask, ty], ty, format!("%r: {ty} = masked_load %b.at, %a"))],
        MaskedStore => {
            vec![(vec![mask, ty, ty], ty, format!("masked_store %b.at, %c, %a|%r: {ty} = load %b.at"))]
        }
        _ => Vec::new(),
    }
}
