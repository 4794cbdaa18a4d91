//! A program over every type, with any flow of control, written from a [`Plan`] of choices.
//!
//! Every plan gives a valid program that ends and relies on no open value, so `proptest` may shrink a plan freely.
//! The program is a file test: `@f` takes one buffer, works on its start, and leaves its variables after that.

use std::fmt::Write;

use hemi_ir::Type;
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};

/// Accesses start below this offset, and reach at most as far again.
pub const WINDOW: u32 = 1024;
const LANE_COUNTS: [usize; 10] = [1, 4, 8, 2, 16, 4, 8, 3, 5, 32];
/// How many jumps a run may make other than to the next block.
const FUEL: u32 = 12;

/// Bytes that each pick one of some alternatives. Zero, which follows the last, picks the simplest.
type Choices = Vec<u8>;

/// The choices of types, and those of each block's statements and end.
#[derive(Clone, Debug)]
pub struct Plan([u8; 8], Vec<(Vec<Choices>, Choices)>);

pub fn plans() -> impl Strategy<Value = Plan> {
    let choices = || vec(any::<u8>(), 0..64);
    (any::<[u8; 8]>(), vec((vec(choices(), 0..5), choices()), 1..8))
        .prop_map(|(head, blocks)| Plan(head, blocks))
}

#[derive(Default)]
pub struct Writer {
    choices: std::vec::IntoIter<u8>,
    body: String,
    helpers: String,
    names: u32,
    /// The program's few lane types, so that its statements feed each other.
    lane_types: Vec<Type>,
    pub lanes: usize,
    variables_per_type: usize,
    variables: Vec<(Type, usize)>,
    /// The counter of the loop whose body is being written, and the most trips that it makes.
    counter: Option<(String, u32)>,
}

impl Plan {
    pub fn text(&self) -> String {
        let Plan(head, blocks) = self;
        let mut writer = Writer { choices: Vec::from(*head).into_iter(), ..Writer::default() };
        let usual = [Type::I32, Type::I64, Type::F32, Type::I8, Type::I16, Type::F64, Type::F16];
        let all = Type::scalars().filter(|ty| ty.is_int() || ty.is_float());
        let types: Vec<Type> = usual.into_iter().chain(usual).chain(all).collect();
        writer.lane_types = (0..3).map(|_| writer.pick(&types)).collect();
        writer.lanes = writer.pick(&LANE_COUNTS);
        writer.variables_per_type = writer.pick(&[1, 2, 3, 8, 24]);
        for (index, (statements, end)) in blocks.iter().enumerate() {
            writer.choices = end.clone().into_iter();
            let mark = writer.pick(&["", "", "", "", " cold"]);
            writeln!(writer.body, "b{index}{mark}:").unwrap();
            let end = std::mem::take(&mut writer.choices);
            for statement in statements {
                writer.choices = statement.clone().into_iter();
                writer.statement();
            }
            writer.choices = end;
            writer.end_block(index + 1, blocks.len() + 1);
        }
        writeln!(writer.body, "b{}:", blocks.len()).unwrap();
        writer.finish()
    }
}

impl Writer {
    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.choices.next().unwrap_or(0)) % count
    }

    pub fn pick<T: Clone>(&mut self, alternatives: &[T]) -> T {
        alternatives[self.below(alternatives.len())].clone()
    }

    /// One of the program's lane types that suits, or else the fallback.
    pub fn lane_type(&mut self, suits: impl Fn(Type) -> bool, fallback: Type) -> Type {
        let types: Vec<Type> = self.lane_types.iter().copied().filter(|&ty| suits(ty)).collect();
        if types.is_empty() { fallback } else { self.pick(&types) }
    }

    fn any_type(&mut self) -> Type {
        let (lane, lanes) = (self.lane_type(|_| true, Type::I32), self.pick(&[1, self.lanes]));
        lane.with_lanes(lanes)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn line(&mut self, line: String) {
        writeln!(self.body, "    {line}").unwrap();
    }

    pub fn value(&mut self, ty: Type, operation: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name}: {ty} = {operation}"));
        name
    }

    /// The slot of a variable.
    pub fn variable(&mut self, ty: Type) -> String {
        let variable = (ty, self.below(self.variables_per_type));
        if !self.variables.contains(&variable) {
            self.variables.push(variable);
        }
        format!("${ty}.{}", variable.1)
    }

    /// An address in the buffer. In a loop, it moves with the counter.
    pub fn address(&mut self, ty: Type) -> String {
        let start = self.below(16) as u32 * WINDOW / 32 + self.below(4) as u32 * ty.lane_bytes();
        let offset = match self.counter.clone() {
            Some((counter, trips)) => {
                let step = ty.bytes() * self.pick(&[1, 1, 1, 2, 0]);
                self.value(Type::I64, format!("mul {counter}, {}", step.min(WINDOW / trips)))
            }
            None if self.below(4) == 3 => {
                let index = self.expression(Type::I64, 0);
                self.value(Type::I64, format!("and {index}, 255"))
            }
            None => "0".into(),
        };
        let base = self.value(Type::PTR, format!("ptradd inbounds %buffer, {start}"));
        self.value(Type::PTR, format!("ptradd inbounds {base}, {offset}"))
    }

    pub fn is_in_loop(&self) -> bool {
        self.counter.is_some()
    }

    fn statement(&mut self) {
        let (kind, ty) = (self.below(if self.is_in_loop() { 9 } else { 16 }), self.any_type());
        match kind {
            0..=4 => {
                let (slot, value) = (self.variable(ty), self.expression(ty, 3));
                self.line(format!("store {slot}, {value}, align 1"));
            }
            5..=8 => {
                let (address, value) = (self.address(ty), self.exact_bits(ty, 3));
                if kind == 8 && ty.is_vector() {
                    let mask = self.expression(ty.mask(), 1);
                    self.line(format!("masked_store {address}, {value}, {mask}, align 1"));
                } else {
                    self.line(format!("store {address}, {value}, align 1"));
                }
            }
            9..=11 => self.counted_loop(),
            12 | 13 => self.call(),
            14 => {
                let (to, from) = (self.address(Type::I8), self.address(Type::I8));
                let (any, byte) = (self.expression(Type::I64, 0), self.expression(Type::I8, 1));
                let size = self.value(Type::I64, format!("and {any}, 127"));
                let (operation, source) = self.pick(&[("memmove", from), ("memset", byte)]);
                self.line(format!("{operation} {to}, {source}, {size}"));
            }
            _ => {
                let ty = self.pick(&[Type::I32, Type::I64, Type::I8, Type::I16]);
                let (offset, slot) = (self.below(16) as u32 * ty.bytes(), self.variable(ty));
                let address = self.value(Type::PTR, format!("ptradd %buffer, {offset}"));
                let (update, new) = (self.pick(&["add", "swap", "and", "or", "xor"]), self.expression(ty, 1));
                let mut old = self.value(ty, format!("atomic_update {update} seq_cst {address}, {new}"));
                if self.below(2) == 1 {
                    old = self.value(ty, format!("compare_swap acq_rel {address}, {new}, {old}"));
                }
                self.line(format!("store {slot}, {old}, align 1"));
            }
        }
    }

    fn counted_loop(&mut self) {
        let (label, most) = (self.name("loop"), self.pick(&[8, 16, 64]));
        let any = self.expression(Type::I64, 0);
        let last = self.value(Type::I64, format!("and {any}, {}", most - 1));
        let counter = self.name("%i");
        self.line(format!("jump {label}(0)\n{label}({counter}: i64):"));
        self.counter = Some((counter.clone(), most));
        (0..=self.below(2)).for_each(|_| self.statement());
        self.counter = None;
        let next = self.value(Type::I64, format!("add nsw {counter}, 1"));
        let again = self.value(Type::BOOL, format!("icmp sle {next}, {last}"));
        self.line(format!("branch {again}, {label}({next}), {label}.end\n{label}.end:"));
    }

    /// Calls a new function that stores all its arguments, and returns some of them.
    fn call(&mut self) {
        let (name, count) = (self.name("@helper"), self.pick(&[1, 2, 3, 5, 9, 12]));
        let inlining = self.pick(&[" noinline", " noinline", ""]);
        let types: Vec<Type> = (0..count).map(|_| self.any_type()).collect();
        let returned: Vec<usize> = (0..=self.below(3)).map(|_| self.below(count)).collect();
        let (mut params, mut args, mut stores, mut offset) = (String::new(), String::new(), String::new(), 0);
        for (index, &ty) in types.iter().enumerate() {
            write!(params, ", %p{index}: {ty}").unwrap();
            write!(args, ", {}", self.exact_bits(ty, 0)).unwrap();
            writeln!(
                stores,
                "    %a{index} = ptradd %out, {offset}\n    store %a{index}, %p{index}, align 1"
            )
            .unwrap();
            offset = (offset + ty.bytes()) % WINDOW;
        }
        let list = |item: &dyn Fn(usize, usize) -> String| {
            returned
                .iter()
                .enumerate()
                .map(|(place, &index)| item(place, index))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let (results, values) =
            (list(&|_, index| types[index].to_string()), list(&|_, index| format!("%p{index}")));
        writeln!(
            self.helpers,
            "local func {name}(%out: ptr{params}) -> {results}{inlining} {{\n{stores}    return {values}\n}}\n"
        )
        .unwrap();
        let result = self.name("%r");
        self.line(format!("{} = call {name}(%buffer{args})", list(&|place, _| format!("{result}.{place}"))));
        for (place, &index) in returned.iter().enumerate() {
            let slot = self.variable(types[index]);
            self.line(format!("store {slot}, {result}.{place}, align 1"));
        }
    }

    /// Goes to any blocks while there is fuel, so loops may have several entries.
    fn end_block(&mut self, next: usize, blocks: usize) {
        let kind = self.below(5);
        if kind == 0 {
            return self.line(format!("jump b{next}"));
        }
        let old = self.value(Type::I32, "load $fuel".into());
        let fuel = self.value(Type::I32, format!("sub {old}, 1"));
        self.line(format!("store $fuel, {fuel}"));
        let has_fuel = self.value(Type::BOOL, format!("icmp sgt {fuel}, 0"));
        if kind < 4 {
            let (target, wanted) = (self.below(blocks), self.expression(Type::BOOL, 2));
            let taken = self.value(Type::BOOL, format!("and {wanted}, {has_fuel}"));
            return self.line(format!("branch {taken}, b{target}, b{next}"));
        }
        let (ty, spacing) = (self.lane_type(Type::is_int, Type::I32), self.pick(&[1, 1, 2, 13]));
        let (first, count) = (self.pick(&[0, -4, 9]), 1 + self.below(8) as i32);
        let cases: Vec<_> =
            (0..count).map(|case| format!("{}: b{}", first + case * spacing, self.below(blocks))).collect();
        let any = self.expression(ty, 1);
        let small = self.value(ty, format!("srem {any}, 16"));
        let key = self.value(ty, format!("select {has_fuel}, {small}, -100"));
        self.line(format!("switch {key}, b{next}, [{}]", cases.join(", ")));
    }

    /// Stores the variables after the two windows, and puts their slots and first values before the body.
    fn finish(mut self) -> String {
        let (mut slots, mut start, mut offset) = (String::new(), String::new(), 2 * WINDOW + 512);
        for (ty, number) in std::mem::take(&mut self.variables) {
            let name = format!("{ty}.{number}");
            writeln!(slots, "    ${name} = slot {}", ty.bytes()).unwrap();
            writeln!(start, "    %{name}.home = ptradd %buffer, {offset}").unwrap();
            // Random bits are seldom floats of like size.
            if ty.is_float() && number % 2 == 0 {
                let bytes = Type::I8.with_lanes(ty.lanes());
                writeln!(start, "    %{name}.bytes: {bytes} = load %{name}.home").unwrap();
                writeln!(start, "    %{name}: {ty} = stof %{name}.bytes").unwrap();
            } else {
                writeln!(start, "    %{name}: {ty} = load %{name}.home, align 1").unwrap();
            }
            writeln!(start, "    store ${name}, %{name}, align 1").unwrap();
            let last = self.value(ty, format!("load ${name}, align 1"));
            let last = self.without_nan(ty, last);
            self.line(format!("store %{name}.home, {last}, align 1"));
            offset += ty.bytes();
        }
        let Writer { helpers, body, .. } = self;
        format!(
            "; options: --fp-contract off\n\n{helpers}func @f(%buffer: ptr) {{\n    $fuel = slot 4\n{slots}{start}    \
             store $fuel, i32 {FUEL}\n    jump b0\n{body}    return\n}}\n; run: @f(i64[{}])\n",
            offset.div_ceil(8)
        )
    }
}
