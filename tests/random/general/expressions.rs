//! Expressions of a wanted type. Operations that work lane by lane come from the table of opcodes.

use hemi_ir::{Domain, FloatCond, Form, IntCond, Opcode, Type};

use super::program::Writer;

impl Writer {
    pub fn expression(&mut self, ty: Type, depth: u32) -> String {
        let found = match if depth == 0 { 0 } else { self.below(12) } {
            0 | 1 => None,
            2 => {
                let test = self.pick(&[ty.mask(), Type::BOOL]);
                let [test, yes, no] = [test, ty, ty].map(|ty| self.expression(ty, depth - 1));
                Some(self.value(ty, format!("select {test}, {yes}, {no}")))
            }
            3 | 4 if ty.is_vector() => self.vector(ty, depth - 1),
            3 | 4 if self.lanes > 1 => Some(self.part_of_vector(ty, depth - 1)),
            5 if !ty.is_bool() && ty.lane() != Type::E2M1 => self.bitcast(ty, depth - 1),
            _ => self.lanewise(ty, depth - 1),
        };
        found.unwrap_or_else(|| self.leaf(ty))
    }

    /// An expression whose bits may be looked at.
    pub fn exact_bits(&mut self, ty: Type, depth: u32) -> String {
        let value = self.expression(ty, depth);
        self.without_nan(ty, value)
    }

    /// Which NaN an operation gives is open.
    pub fn without_nan(&mut self, ty: Type, value: String) -> String {
        if !ty.is_float() {
            return value;
        }
        let is_nan = self.value(ty.mask(), format!("fclass snan qnan {value}"));
        self.value(ty, format!("select {is_nan}, {ty} 1.5, {value}"))
    }

    fn leaf(&mut self, ty: Type) -> String {
        if ty.is_bool() {
            let compared = self.lane_type(Type::is_int, Type::I32).with_lanes(ty.lanes());
            let (a, b, relation) = (self.leaf(compared), self.leaf(compared), self.pick(IntCond::ALL));
            return self.value(ty, format!("icmp {} {a}, {b}", relation.name()));
        }
        let address = match self.below(8) {
            3 | 4 => {
                let count = self.pick(&[1, 1, ty.lanes()]);
                let lanes: Vec<String> = (0..count).map(|_| self.literal(ty.lane())).collect();
                return if count == 1 {
                    format!("{ty} {}", lanes[0])
                } else {
                    format!("{ty} [{}]", lanes.join(", "))
                };
            }
            5 => self.address(ty),
            6 | 7 if self.is_in_loop() => self.address(ty),
            _ => self.variable(ty),
        };
        self.value(ty, format!("load {address}, align 1"))
    }

    fn literal(&mut self, ty: Type) -> String {
        if ty.is_float() {
            let count = if [Type::E4M3, Type::E2M1].contains(&ty) { 7 } else { 11 };
            return self
                .pick(
                    &["1.0", "0.0", "-0.0", "2.0", "-1.0", "0.5", "3.0", "0.1", "inf", "-inf", "255.0"]
                        [..count],
                )
                .into();
        }
        let power = 1u128 << self.below(ty.bits() as usize);
        let (small, sign) = (self.below(70) as u128, 1 << (ty.bits() - 1));
        let mixed = (small + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        let bits = self.pick(&[
            small,
            power,
            power - 1,
            1,
            0,
            !0,
            sign,
            sign - 1,
            !small,
            power.wrapping_neg(),
            mixed,
        ]);
        format!("{:#x}", bits & ty.lane_ones())
    }

    fn lanewise(&mut self, ty: Type, depth: u32) -> Option<String> {
        use Opcode::*;
        let gives = |opcode: &Opcode| match opcode.form() {
            Form::Unary | Form::Binary | Form::Ternary => opcode.domain().contains(ty),
            Form::Test | Form::Compare => ty.is_bool(),
            // The others are open out of range.
            Form::Convert(result) => result.contains(ty) && !matches!(opcode, FToS | FToU),
            _ => false,
        };
        let common =
            [Add, Sub, Mul, And, Or, Xor, Shl, LShr, AShr, SExt, ZExt, Trunc, FAdd, FMul, FConvert, ICmp];
        let opcodes: Vec<Opcode> =
            common.iter().chain(&common).chain(Opcode::ALL).copied().filter(gives).collect();
        let opcode = self.pick(&opcodes);
        let suits = |source: Type| match opcode {
            SExt | ZExt => source.is_int() && source.bits() < ty.lane_bits(),
            Trunc => source.is_int() && source.bits() > ty.lane_bits(),
            _ => opcode.domain().contains(source) && source != ty.lane(),
        };
        let source = match opcode.form() {
            Form::Unary | Form::Binary | Form::Ternary => ty,
            _ if matches!(opcode, SExt | ZExt) && self.below(4) == 3 => ty.mask(),
            _ => {
                let fallback = [Type::I32, Type::I8, Type::I64, Type::F32, Type::F64]
                    .into_iter()
                    .find(|&ty| suits(ty))?;
                self.lane_type(suits, fallback).with_lanes(ty.lanes())
            }
        };
        let words = match opcode {
            ICmp => self.pick(IntCond::ALL).name(),
            FCmp => self.pick(FloatCond::ALL).name(),
            FClass => {
                self.pick(&["pos_inf neg_inf", "pos_zero neg_subnormal", "neg_normal neg_zero", "pos_normal"])
            }
            _ => "",
        };
        let mut operands: Vec<String> =
            (0..opcode.arity()?.0).map(|_| self.expression(source, depth)).collect();
        match opcode {
            CopySign => operands[1] = self.without_nan(ty, operands[1].clone()),
            SDiv | UDiv | SRem | URem => {
                let above = self.value(ty, format!("add {}, 1", operands[1]));
                let is_safe = self.value(ty.mask(), format!("icmp ugt {above}, 1"));
                operands[1] = self.value(ty, format!("select {is_safe}, {}, 7", operands[1]));
            }
            _ => {}
        }
        Some(self.value(ty, format!("{opcode} {words} {}", operands.join(", "))))
    }

    fn bitcast(&mut self, ty: Type, depth: u32) -> Option<String> {
        let lane =
            self.lane_type(|lane| lane != Type::E2M1 && ty.bits().is_multiple_of(lane.bits()), Type::I8);
        let source =
            lane.try_with_lanes((ty.bits() / lane.bits()) as usize).filter(|&source| source != ty)?;
        let value = self.exact_bits(source, depth);
        Some(self.value(ty, format!("bitcast {value}")))
    }

    fn vector(&mut self, ty: Type, depth: u32) -> Option<String> {
        let lanes = ty.lanes();
        let operation = match self.below(7) {
            0 => format!("splat {}", self.expression(ty.lane(), depth)),
            1 => {
                let [vector, lane] = [ty, ty.lane()].map(|ty| self.expression(ty, depth));
                format!("insert {vector}, {lane}, {}", self.below(lanes))
            }
            2 if Domain::Stored.contains(ty) => {
                format!("masked_load {}, {}, align 1", self.address(ty), self.expression(ty.mask(), depth))
            }
            3 if ty.lane() == Type::I32 => {
                let (name, lane, count) = self.pick(&[
                    ("sdot", Type::I8, 4),
                    ("udot", Type::I8, 4),
                    ("usdot", Type::I8, 4),
                    ("sdot", Type::I16, 2),
                    ("udot", Type::I16, 2),
                ]);
                let factor = lane.try_with_lanes(lanes * count).filter(|factor| factor.bytes() <= 128)?;
                let [sums, a, b] = [ty, factor, factor].map(|ty| self.expression(ty, depth));
                format!("{name} {sums}, {a}, {b}")
            }
            _ => {
                let source = ty.with_lanes(self.pick(&[lanes, lanes, self.lanes.max(2), 2]));
                let (all, pattern) = (2 * source.lanes(), self.below(5));
                let first = self.below(all);
                let pick = |lane: usize| match pattern {
                    0 => first + lane,
                    1 => first + 2 * lane,
                    2 => first + lane / 2 + lane % 2 * source.lanes(),
                    3 => lane ^ first,
                    _ => self.below(all),
                };
                let picks: Vec<String> = (0..lanes).map(pick).map(|lane| (lane % all).to_string()).collect();
                let [a, b] = [source; 2].map(|ty| self.expression(ty, depth));
                format!("shuffle {a}, {b}, [{}]", picks.join(", "))
            }
        };
        Some(self.value(ty, operation))
    }

    fn part_of_vector(&mut self, ty: Type, depth: u32) -> String {
        let (kind, whole) = (self.below(3), ty.with_lanes(self.lanes));
        let reduces = |opcode: &&Opcode| opcode.is_reduction() && opcode.domain().contains(ty);
        let reductions: Vec<&Opcode> = Opcode::ALL.iter().filter(reduces).collect();
        let operation = match kind {
            1 if !reductions.is_empty() => {
                format!("reduce {} {}", self.pick(&reductions), self.expression(whole, depth))
            }
            2 if ty == Type::I64 => format!("mask_bits {}", self.expression(whole.mask(), depth)),
            _ => format!("extract {}, {}", self.expression(whole, depth), self.below(self.lanes)),
        };
        self.value(ty, operation)
    }
}
