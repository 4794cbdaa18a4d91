//! Arithmetic, comparisons, casts, and the instructions that only move values.

use hemi_ir::{Flags, FloatCond, Imm, InstData, IntCond, Opcode, Type, Value, ValueDef};

use super::body::{Body, Outcome, Typed, one};
use super::integers;
use super::scanner::Result;
use super::types::{Kind, Ty};

impl Body<'_, '_> {
    /// The promises and permissions that follow an instruction's name.
    pub fn flags(&mut self) -> Flags {
        let mut flags = Flags::NONE;
        loop {
            let word = self.reader.scan.peek_word();
            flags |= match word {
                "nsw" | "nusw" => Flags::NSW,
                "nuw" => Flags::NUW,
                "inbounds" => Flags::INBOUNDS | Flags::NSW,
                "exact" => Flags::EXACT,
                "disjoint" => Flags::NO_WRAP,
                "contract" => Flags::CONTRACT,
                "reassoc" => Flags::REASSOC,
                "nnan" => Flags::NO_NAN,
                "ninf" => Flags::NO_INF,
                "nsz" => Flags::NO_SIGNED_ZERO,
                "arcp" => Flags::APPROX,
                "fast" => Flags::FAST_MATH,
                "afn" | "nneg" | "samesign" => Flags::NONE,
                _ => return flags,
            };
            self.reader.scan.pass(word);
        }
    }

    fn two_operands(&mut self) -> Result<(Typed, Typed)> {
        let a = self.typed()?;
        self.reader.scan.expect(b',')?;
        Ok((a, self.value(a.ty)?))
    }

    pub fn is_integer(&self, ty: Ty) -> bool {
        matches!(self.reader.types[self.reader.types.lane(ty)].kind, Kind::Int(_))
    }

    pub fn binary(&mut self, name: &str) -> Result<Outcome> {
        let flags = self.flags();
        if self.wide_type_follows()? {
            return self.wide_binary(name);
        }
        let (a, b) = self.two_operands()?;
        Ok(one(a.ty, self.emit_binary(name, flags, a, b)?))
    }

    pub fn emit_binary(&mut self, name: &str, flags: Flags, a: Typed, b: Typed) -> Result<Value> {
        let is_float = name.starts_with('f');
        self.require(if is_float { self.func.ty(a.value).is_float() } else { self.is_integer(a.ty) })?;
        let opcode = match Opcode::from_name(name) {
            // LLVM writes an addition that cannot carry so. The loop analyses want the addition.
            Some(Opcode::Or)
                if flags == Flags::NO_WRAP && a.bits > 1 && self.func.as_bits(b.value).is_some() =>
            {
                Opcode::Add
            }
            Some(opcode) => opcode,
            None => return self.library_call("fmod", &[a.value, b.value]),
        };
        let at = &mut self.cursor();
        Ok(match is_float {
            true => at.op(opcode, flags, &[a.value, b.value]),
            false => integers::binary(at, opcode, flags, a.value, b.value, a.bits),
        })
    }

    pub fn negate(&mut self) -> Result<Outcome> {
        let (flags, a) = (self.flags(), self.typed()?);
        Ok(one(a.ty, self.cursor().op(Opcode::FNeg, flags, &[a.value])))
    }

    pub fn int_compare(&mut self) -> Result<Outcome> {
        self.flags();
        let at = self.reader.scan.position();
        let cond = IntCond::from_name(self.reader.scan.word());
        let cond = cond.ok_or_else(|| self.reader.scan.expected_at(at, "a relation between integers"))?;
        if self.wide_type_follows()? {
            return self.wide_compare(cond);
        }
        let (a, b) = self.two_operands()?;
        let result = integers::compare(&mut self.cursor(), cond, a.value, b.value, a.bits);
        Ok(one(self.reader.types.with_lane(a.ty, Ty::I1), result))
    }

    pub fn float_compare(&mut self) -> Result<Outcome> {
        let flags = self.flags();
        let (at, relation) = (self.reader.scan.position(), self.reader.scan.word());
        let (a, b) = self.two_operands()?;
        let mask = self.func.ty(a.value).mask();
        let result = match (FloatCond::from_name(relation), relation) {
            (Some(cond), _) => {
                let data = InstData::new(Opcode::FCmp, &[a.value, b.value]).with_imm(Imm::FloatCond(cond));
                self.cursor().value(data.with_flags(flags), mask)
            }
            (_, "true" | "false") => self.func.constant(mask, (relation == "true").into()),
            _ => return Err(self.reader.scan.expected_at(at, "a relation between floats")),
        };
        Ok(one(self.reader.types.with_lane(a.ty, Ty::I1), result))
    }

    pub fn cast(&mut self, name: &str) -> Result<Outcome> {
        let (flags, (ty, values)) = (self.flags(), self.of_any_type()?);
        self.reader.scan.expect_word("to")?;
        let to = self.reader.ty()?;
        if self.reader.types.is_wide(ty) || self.reader.types.is_wide(to) {
            return self.wide_cast(name, (ty, values), to);
        }
        self.single(ty)?;
        let from = Typed { ty, value: values[0], bits: self.reader.types[ty].lane_bits };
        Ok(one(to, self.emit_cast(name, flags, from, to)?))
    }

    pub fn emit_cast(&mut self, name: &str, flags: Flags, from: Typed, to_ty: Ty) -> Result<Value> {
        let (value, to, to_bits) = (from.value, self.single(to_ty)?, self.reader.types[to_ty].lane_bits);
        if name == "bitcast" {
            return self.reinterpret(from, to, to_bits);
        }
        let held = self.func.ty(value);
        let (from_int, to_int) = (self.is_integer(from.ty), self.is_integer(to_ty));
        let kinds_fit = match name {
            "trunc" => from_int && to_int && to_bits < from.bits,
            "zext" | "sext" => from_int && to_int && to_bits > from.bits,
            "ptrtoint" | "ptrtoaddr" => held.is_ptr() && to_int,
            "inttoptr" => from_int && to.is_ptr(),
            "fptrunc" | "fpext" => held.is_float() && to.is_float(),
            "uitofp" | "sitofp" => from_int && to.is_float(),
            _ => held.is_float() && to_int,
        };
        self.require(kinds_fit && held.lanes() == to.lanes())?;
        let is_short = self.reader.module.address_bytes() == 4;
        let at = &mut self.cursor();
        Ok(match name {
            "trunc" if to.is_int() && to.lane_bits() == to_bits && held.lane_bits() == from.bits => {
                at.value(InstData::new(Opcode::Trunc, &[value]).with_flags(flags), to)
            }
            "trunc" | "zext" | "sext" => integers::resize(at, value, from.bits, to, to_bits, name == "sext"),
            "ptrtoint" | "ptrtoaddr" => {
                let address = at.bitcast(value, held.as_int());
                integers::resize(at, address, 64, to, to_bits, false)
            }
            "inttoptr" => {
                let address = integers::resize(at, value, from.bits, to.as_int(), 64, false);
                let address = if is_short && from.bits > 32 { at.and(address, u32::MAX) } else { address };
                at.bitcast(address, to)
            }
            "fptrunc" | "fpext" => at.value(InstData::new(Opcode::FConvert, &[value]).with_flags(flags), to),
            "uitofp" | "sitofp" => {
                let value = integers::extended(at, value, from.bits, name == "sitofp");
                at.convert(if name == "sitofp" { Opcode::SToF } else { Opcode::UToF }, value, to)
            }
            _ => {
                let opcode = if name == "fptosi" { Opcode::FToS } else { Opcode::FToU };
                let wide = at.convert(opcode, value, integers::container(to));
                integers::wrap(at, wide, to_bits)
            }
        })
    }

    /// A bitcast. LLVM packs masks and odd integers densely, and hemi does not.
    fn reinterpret(&mut self, from: Typed, to: Type, to_bits: u32) -> Result<Value> {
        let held = self.func.ty(from.value);
        let total = from.bits * held.lanes() as u32;
        self.require(total == to_bits * to.lanes() as u32)?;
        let start = self.start;
        let at = &mut self.cursor();
        if held == to || (held.bits() == total && to.bits() == total && !held.is_bool() && !to.is_bool()) {
            return Ok(at.bitcast(from.value, to));
        }
        // The rest goes through one integer of all the bits.
        let whole = Type::int(total.next_power_of_two().max(8))
            .filter(|_| total <= 64 || !(held.is_bool() || to.is_bool()));
        let whole = whole
            .ok_or_else(|| start.unsupported(format_args!("a `bitcast` of {total} bits in odd lanes")))?;
        let packed = match held.lanes() {
            1 => at.bitcast(from.value, whole),
            _ if held.is_bool() => integers::mask_to_int(at, from.value, whole),
            lanes => {
                let integers = at.bitcast(from.value, held.as_int());
                (0..lanes).fold(at.func.constant(whole, 0), |packed, lane| {
                    let piece = at.extract(integers, lane);
                    let piece = at.resize(Opcode::ZExt, piece, whole);
                    let piece = at.shl(piece, lane as u32 * from.bits);
                    at.or(packed, piece)
                })
            }
        };
        Ok(match to.lanes() {
            1 => at.bitcast(packed, to),
            lanes if to.is_bool() => integers::int_to_mask(at, packed, lanes),
            lanes => {
                let piece = |lane: usize| {
                    let shifted = at.lshr(packed, lane as u32 * to_bits);
                    integers::resize(at, shifted, total, to.lane().as_int(), to_bits, false)
                };
                let pieces: Vec<Value> = (0..lanes).map(piece).collect();
                let vector = at.pack(&pieces);
                at.bitcast(vector, to)
            }
        })
    }

    pub fn select(&mut self) -> Result<Outcome> {
        let (flags, condition) = (self.flags(), self.typed()?);
        let ((ty, mut values), (other_ty, others)) = (self.next_of_any_type()?, self.next_of_any_type()?);
        self.require(ty == other_ty && self.func.ty(condition.value).is_bool())?;
        for (value, other) in values.iter_mut().zip(others) {
            let (data, held) =
                (InstData::new(Opcode::Select, &[condition.value, *value, other]), self.func.ty(other));
            *value =
                self.cursor().value(data.with_flags(if held.is_float() { flags } else { Flags::NONE }), held);
        }
        Ok((ty, values))
    }

    pub fn of_any_type(&mut self) -> Result<Outcome> {
        let ty = self.reader.ty()?;
        Ok((ty, self.values(ty)?))
    }

    fn next_of_any_type(&mut self) -> Result<Outcome> {
        self.reader.scan.expect(b',')?;
        self.of_any_type()
    }

    /// An open value is already some bits. Dropping the promises that could make it open keeps
    /// passes from assuming different bits at different uses.
    pub fn freeze(&mut self) -> Result<Outcome> {
        let is_local = self.reader.scan.after_last("%").is_some();
        let (ty, mut values) = self.of_any_type()?;
        for value in &mut values {
            match self.func.def(*value) {
                ValueDef::Undef if !is_local => *value = self.func.constant(self.func.ty(*value), 0),
                ValueDef::Result(inst) if self.func[inst].opcode != Opcode::Call => {
                    self.func[inst].flags = Flags::NONE
                }
                _ => {}
            }
        }
        Ok((ty, values))
    }

    /// `extractvalue` and `insertvalue`, which only pick among parts.
    pub fn aggregate_member(&mut self, inserts: bool) -> Result<Outcome> {
        let (whole, mut values) = self.of_any_type()?;
        let inserted = if inserts { Some(self.next_of_any_type()?) } else { None };
        let (mut ty, mut parts) = (whole, 0..values.len());
        while self.reader.operand_follows() {
            let (at, index) = (self.reader.scan.position(), self.reader.scan.number()?);
            let member =
                self.reader.types.member(ty, index).filter(|_| self.reader.types[ty].single.is_none());
            let member = member.ok_or_else(|| at.fault(format!("the value has no member {index}")))?;
            (ty, parts) = (member.ty, parts.start + member.parts.start..parts.start + member.parts.end);
        }
        let Some((inserted_ty, inserted)) = inserted else { return Ok((ty, values[parts].into())) };
        self.require(inserted_ty == ty)?;
        values[parts].copy_from_slice(&inserted);
        Ok((whole, values))
    }
}
