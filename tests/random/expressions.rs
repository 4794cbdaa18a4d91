//! Random values, leaning towards what the simplifier and the vectorizers look for.

use hemi_ir::Type;

use crate::program::{ARRAYS, Amount, Counter, INTEGERS, Reach, STRUCT_BYTES, Writer};

const INT_CONDS: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];

impl Writer {
    pub fn constant(&mut self, ty: Type) -> String {
        if ty.is_float() {
            return format!(
                "{ty} {}",
                self.pick(&["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.25", "3.0", "-1.5", "100.0"])
            );
        }
        let bits = match self.random.u8(..4) {
            0 => self.random.i128(-2..4),
            1 => self.random.i128(0..70),
            2 => {
                (self.pick(&[1, -1]) << self.pick(&[3, 7, 7, 8, 8, 15, 16, 31, 32, 63]))
                    + self.random.i128(-1..=1)
            }
            _ => self.random.i128(..) >> self.random.u32(64..128),
        };
        literal(ty, bits)
    }

    /// Converts a value to another type, by any extension.
    pub fn convert(&mut self, value: String, from: Type, to: Type) -> String {
        let opcode = match (from.is_float(), to.is_float()) {
            _ if from == to => return value,
            (true, true) => "fconvert",
            (true, false) => self.pick(&["ftos_sat", "ftou_sat"]),
            (false, true) => self.pick(&["stof", "stof", "utof"]),
            _ if to.bits() < from.bits() => "trunc",
            _ => self.pick(&["sext", "zext"]),
        };
        self.value(to, format!("{opcode} {value}"))
    }

    /// The address of an element of an array.
    pub fn element(&mut self, array: usize) -> String {
        let size = i64::from(self.elements[array].bytes());
        let offset = self.pick(&[0, 0, 0, 0, 0, 1, -1, 2, 9]) + if self.one_in(8) { 0 } else { self.lane };
        let mut reach = Reach { array, terms: Vec::new(), bytes: [offset * size, (offset + 1) * size] };
        let mut index = literal(Type::I64, offset.into());
        let counters = self.counters.clone();
        for (depth, counter) in counters.iter().enumerate() {
            if self.one_in(14) {
                let term = self.quotient_or_remainder(counter, size, &mut reach);
                index = self.value(Type::I64, format!("add nsw {index}, {term}"));
                continue;
            }
            let usual = self.stride.unwrap_or(1);
            let constant = if self.one_in(5) { self.pick(&[0, 0, -1, -1, 2, 3, 4, -2, 11]) } else { usual };
            let by_n = counters.len() == 2 && depth == array % 2 && !self.one_in(4);
            let factor = if by_n { Amount { of_n: 1, constant: 0 } } else { Amount { of_n: 0, constant } };
            reach
                .terms
                .push((counter.range, Amount { of_n: factor.of_n * size, constant: factor.constant * size }));
            let (count, ty) = (self.value(counter.ty, format!("load {}", counter.slot)), counter.ty);
            let scale = |writer: &mut Writer, count, ty| {
                let factor = if by_n { writer.size(ty) } else { literal(ty, constant.into()) };
                writer.value(ty, format!("mul nsw {count}, {factor}"))
            };
            let term = match (ty, counter.is_signed) {
                (Type::I64, _) => scale(self, count, ty),
                (_, true) => {
                    let scaled = scale(self, count, ty);
                    self.value(Type::I64, format!("sext {scaled}"))
                }
                (_, false) if constant >= 0 && self.random.bool() => {
                    let factor = if by_n { self.size(ty) } else { literal(ty, constant.into()) };
                    let scaled = self.value(ty, format!("mul {count}, {factor}"));
                    self.value(Type::I64, format!("zext {scaled}"))
                }
                (_, false) => {
                    let wide = self.value(Type::I64, format!("zext {count}"));
                    scale(self, wide, Type::I64)
                }
            };
            index = self.value(Type::I64, format!("add nsw {index}, {term}"));
        }
        if self.one_in(25) {
            let any = self.expression(Type::I64, 0);
            let low = self.value(Type::I64, format!("and {any}, 3"));
            index = self.value(Type::I64, format!("add nsw {index}, {low}"));
            reach.bytes[1] += 3 * size;
        }
        self.reaches.push(reach);
        let bytes = self.value(Type::I64, format!("mul nsw {index}, {size}"));
        self.value(Type::PTR, format!("ptradd inbounds %a{array}, {bytes}"))
    }

    /// An index that trips share, in runs or in turns. Widens `reach` by it, for elements of `size` bytes.
    fn quotient_or_remainder(&mut self, counter: &Counter, size: i64, reach: &mut Reach) -> String {
        let count = self.value(counter.ty, format!("load {}", counter.slot));
        let narrow = if self.random.bool() {
            let (zero, size) = (Amount { of_n: 0, constant: 0 }, Amount { of_n: 0, constant: size });
            reach.terms.extend(counter.range.map(|end| ([zero, end], size)));
            let (shift, bits) = (if counter.is_signed { "ashr" } else { "lshr" }, self.random.u8(1..=4));
            self.value(counter.ty, format!("{shift} {count}, {bits}"))
        } else {
            let mask = self.pick(&[1, 3, 3, 5, 7, 15]);
            reach.bytes[1] += mask * size;
            self.value(counter.ty, format!("and {count}, {mask}"))
        };
        let extension = if counter.is_signed { "sext" } else { "zext" };
        if counter.ty == Type::I64 { narrow } else { self.value(Type::I64, format!("{extension} {narrow}")) }
    }

    /// `n` at an integer type.
    pub fn size(&mut self, ty: Type) -> String {
        if ty == Type::I64 { "%n".into() } else { self.value(ty, "trunc %n".into()) }
    }

    /// The address of `bytes` bytes within one of the two structs.
    pub fn field(&mut self, bytes: u32) -> String {
        let offset = self.random.u32(..=STRUCT_BYTES - bytes);
        let offset = if self.one_in(6) { offset } else { offset - offset % bytes.clamp(1, 8) };
        let slot = self.random.u8(1..=2);
        self.value(Type::PTR, format!("ptradd inbounds $s{slot}, {offset}"))
    }

    fn leaf(&mut self, ty: Type) -> String {
        let (address, from) = match self.random.u8(..24) {
            0..4 => return self.constant(ty),
            4 => return self.convert("%x".into(), Type::I32, ty),
            5 | 6 if !self.counters.is_empty() => {
                let counter = self.pick(&self.counters.clone());
                (counter.slot, counter.ty)
            }
            7 | 8 => self.pick(&self.variables.clone()),
            9 => {
                let from = self.pick(&INTEGERS);
                (self.field(from.bytes()), from)
            }
            _ => {
                let least = usize::from(!self.one_in(6));
                let array = self.random.usize(least..ARRAYS);
                (self.element(array), self.elements[array])
            }
        };
        let value = self.value(from, format!("load {address}, align 1"));
        self.convert(value, from, ty)
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let ty = self.any_type();
        let a = self.expression(ty, depth.saturating_sub(1));
        let first = self.compare(&a, ty, depth);
        if depth == 0 || !self.one_in(3) {
            return first;
        }
        let second = if self.random.bool() { self.compare(&a, ty, 0) } else { self.condition(depth - 1) };
        let opcode = self.pick(&["and", "or", "xor"]);
        self.value(Type::BOOL, format!("{opcode} {first}, {second}"))
    }

    fn compare(&mut self, a: &str, ty: Type, depth: u32) -> String {
        let b =
            if self.random.bool() { self.constant(ty) } else { self.expression(ty, depth.saturating_sub(1)) };
        let test = match ty.is_float() {
            true => format!("fcmp {}", self.pick(&["olt", "ogt", "oge", "oeq", "une", "ule", "uno"])),
            false => format!("icmp {}", self.pick(&INT_CONDS)),
        };
        self.value(Type::BOOL, format!("{test} {a}, {b}"))
    }

    pub fn expression(&mut self, ty: Type, depth: u32) -> String {
        self.has_floats |= ty.is_float();
        if depth == 0 || self.one_in(8) {
            return self.leaf(ty);
        }
        match self.random.u8(..12) {
            0 | 1 => {
                let from = if ty.is_int() && self.random.bool() { Type::I32 } else { self.any_type() };
                let value = self.expression(from, depth - 1);
                self.convert(value, from, ty)
            }
            2 => {
                let (condition, a, b) = (
                    self.condition(depth - 1),
                    self.expression(ty, depth - 1),
                    self.expression(ty, depth - 1),
                );
                self.value(ty, format!("select {condition}, {a}, {b}"))
            }
            _ if ty.is_float() => self.float_operation(ty, depth - 1),
            3 | 4 => self.idiom(ty, depth - 1),
            _ => self.integer_operation(ty, depth - 1),
        }
    }

    fn float_operation(&mut self, ty: Type, depth: u32) -> String {
        let (opcode, operands) = self.pick(&[
            ("fadd", 2),
            ("fadd contract", 2),
            ("fsub contract", 2),
            ("fmul contract", 2),
            ("fmul", 2),
            ("fdiv", 2),
            ("fmuladd", 3),
            ("fneg", 1),
            ("fabs", 1),
            ("fmin", 2),
            ("sqrt", 1),
            ("floor", 1),
        ]);
        let operands: Vec<String> = (0..operands).map(|_| self.expression(ty, depth)).collect();
        self.value(ty, format!("{opcode} {}", operands.join(", ")))
    }

    fn integer_operation(&mut self, ty: Type, depth: u32) -> String {
        let a = self.expression(ty, depth);
        let mut b = if self.random.bool() { self.constant(ty) } else { self.expression(ty, depth) };
        let opcode = self.pick(&[
            "add", "add", "add", "sub", "sub", "mul", "mul", "and", "and", "or", "xor", "shl", "lshr",
            "ashr", "rotl", "smin", "smax", "umin", "umax", "sdiv", "udiv", "srem", "urem", "abs", "call",
        ]);
        match opcode {
            "abs" => return self.value(ty, format!("abs {a}")),
            "call" if ty == Type::I32 => return self.value(ty, format!("call @pick({a}, {b})")),
            "call" => return self.value(ty, format!("xor {a}, -1")),
            "shl" | "lshr" | "ashr" if !self.one_in(4) => {
                b = literal(ty, self.pick(&[1, 1, 2, 4, 7, 8, 8, 16, 24]))
            }
            "sdiv" | "udiv" | "srem" | "urem" => {
                let next = self.value(ty, format!("add {b}, 1"));
                let faults = self.value(Type::BOOL, format!("icmp ult {next}, 2"));
                b = self.value(ty, format!("select {faults}, 7, {b}"));
            }
            _ => {}
        }
        self.value(ty, format!("{opcode} {a}, {b}"))
    }

    /// Something that is, or nearly is, a minimum, a clamp, an absolute value, an average or a rotation.
    fn idiom(&mut self, ty: Type, depth: u32) -> String {
        let wide = if ty.bits() < 32 && !self.one_in(4) { Type::I32 } else { ty };
        let extension = self.pick(&["sext", "zext"]);
        let [a, b] = [depth, 0].map(|depth| match self.expression(ty, depth) {
            narrow if wide != ty => self.value(wide, format!("{extension} {narrow}")),
            same => same,
        });
        let cond = self.pick(&INT_CONDS);
        let choose = |writer: &mut Writer, cond: &str, [x, y, if_true, if_false]: [&str; 4]| {
            let test = writer.value(Type::BOOL, format!("icmp {cond} {x}, {y}"));
            writer.value(wide, format!("select {test}, {if_true}, {if_false}"))
        };
        let near =
            |writer: &mut Writer, number: i128| literal(wide, number + writer.pick(&[0, 0, 0, 0, 1, -1]));
        let [sum, difference, reverse] = [("add", &a, &b), ("sub", &a, &b), ("sub", &b, &a)]
            .map(|(op, x, y)| self.value(wide, format!("{op} {x}, {y}")));
        let result = match self.random.u8(..9) {
            0 => choose(self, cond, [&a, &b, &a, &b]),
            1 => choose(self, cond, [&a, &b, &difference, &reverse]),
            2 => {
                let (zero, other) = (near(self, 0), near(self, 0));
                let negated = self.value(wide, format!("sub {other}, {difference}"));
                choose(self, cond, [&difference, &zero, &difference, &negated])
            }
            3 | 4 => {
                let (x, bits) = (self.pick(&[sum, difference]), ty.bits().min(16));
                let least = if extension == "sext" { -1 << (bits - 1) } else { 0 };
                let [low, low_again, high, high_again] =
                    [least, least, least + (1 << bits) - 1, least + (1 << bits) - 1].map(|n| near(self, n));
                let [above, below] =
                    if self.one_in(4) { [cond, self.pick(&INT_CONDS)] } else { ["sgt", "slt"] };
                let capped = choose(self, above, [&x, &high, &high_again, &x]);
                choose(self, below, [&x, &low, &low_again, &capped])
            }
            5 => {
                let one = near(self, 1);
                let rounded = self.value(wide, format!("add {sum}, {one}"));
                self.value(wide, format!("ashr {rounded}, 1"))
            }
            6 => {
                let (product, count) =
                    (self.value(wide, format!("mul {a}, {b}")), near(self, ty.bits().into()));
                self.value(wide, format!("ashr {product}, {count}"))
            }
            7 => {
                let (zero, step) = (near(self, 0), near(self, 1));
                let stepped = self.value(wide, format!("add {a}, {step}"));
                let arms = self.pick(&[[&difference, &zero], [&stepped, &a], [&a, &stepped]]);
                choose(self, cond, [&a, &b, arms[0], arms[1]])
            }
            _ => {
                let (count, width) = (
                    if self.random.bool() { self.constant(wide) } else { b },
                    near(self, wide.bits().into()),
                );
                let rest = self.value(wide, format!("sub {width}, {count}"));
                let [up, down] = [("shl", count), ("lshr", rest)]
                    .map(|(op, count)| self.value(wide, format!("{op} {a}, {count}")));
                self.value(wide, format!("or {up}, {down}"))
            }
        };
        self.convert(result, wide, ty)
    }
}

pub fn literal(ty: Type, bits: i128) -> String {
    format!("{ty} {}", hemi_ir::sign_extend(bits as u128, ty.bits()))
}
