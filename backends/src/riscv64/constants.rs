//! The recipes for constants, and for the addresses of symbols and slots.

use hemi_ir::{Type, Value, ValueDef, sign_extend};
use hemi_microarch::{Class, Feature};
use smallvec::SmallVec;

use super::Select;
use super::encoding::Row;
use super::float::format;
use super::inst::{Base, Kind};
use super::memory::Address;
use super::operands::{Arg, takes};
use super::packed::ALL_LANES;
use super::setting::{Need, Setting};
use super::table::*;
use crate::machine::code::{Bank, Operand, Reg, Traits};

pub(super) type Bytes = SmallVec<[u8; 32]>;

/// The immediates of a `lui` or an `auipc`, and of the instruction that adds the rest.
pub(super) fn split(word: i32) -> (i32, i32) {
    (word.wrapping_add(0x800) >> 12, word << 20 >> 20)
}

/// How an integer is made: a word, and then perhaps a shift.
pub(super) struct Plan {
    pub(super) word: i32,
    pub(super) shift: Option<(&'static Row, i32)>,
}

impl Plan {
    /// The shortest plan, unless the constant is better loaded.
    pub(super) fn of(constant: i64) -> Option<Plan> {
        let (trailing, leading) = (constant.trailing_zeros() % 64, constant.leading_zeros() % 64);
        let raised = constant << leading;
        let candidates = [
            (constant, None),
            (constant >> trailing, Some((&SLLI[0], trailing))),
            (raised | ((1_u64 << leading) - 1) as i64, Some((&SRLI[0], leading))),
            (raised, Some((&SRLI[0], leading))),
        ];
        let plan = |(word, shift): (i64, Option<(_, u32)>)| {
            Some(Plan { word: word.try_into().ok()?, shift: shift.map(|(row, count)| (row, count as i32)) })
        };
        candidates.into_iter().filter_map(plan).min_by_key(Plan::length)
    }

    fn length(&self) -> u32 {
        let (high, low) = split(self.word);
        1 + u32::from(high != 0 && low != 0) + u32::from(self.shift.is_some())
    }
}

fn is_within(constant: i64, instructions: u32) -> bool {
    Plan::of(constant).is_some_and(|plan| plan.length() <= instructions)
}

impl Select<'_> {
    pub(super) fn materialize(&mut self, value: Value) -> Reg {
        let (func, ty) = (self.func, self.ty(value));
        let lane = |index| func.as_constant(value).map_or(0, |constant| constant.lane(index)) as u64;
        match func.def(value) {
            ValueDef::Slot(slot) => {
                let area = self.code.needs.area_of(func, slot);
                self.address_in_register(Address::on_stack(area, 0))
            }
            ValueDef::Symbol(symbol) if self.is_near(symbol) => {
                self.address_in_register(Address { base: Base::Symbol(symbol), offset: 0 })
            }
            ValueDef::Symbol(symbol) => {
                self.constant_load(&LOAD_SIGNED[3], Need::Nothing, ty, Base::Cell(symbol))
            }
            ValueDef::Constant(_) | ValueDef::Undef => self.constant(ty, lane),
            _ => unreachable!("a definition comes before its uses"),
        }
    }

    pub(super) fn integer_constant(&mut self, constant: i64) -> Reg {
        if let Some(&reg) = self.state.integers.get(&constant) {
            return reg;
        }
        let reg = self.made_by(Kind::Integer(constant), Need::Nothing, Type::I64, is_within(constant, 1));
        self.narrowed(reg, 64 - constant.leading_zeros());
        self.signed(reg, 65 - (constant ^ constant >> 63).leading_zeros());
        self.state.integers.insert(constant, reg);
        reg
    }

    /// A constant as a source that must be an integer register.
    pub(super) fn integer_source(&mut self, constant: i64) -> Arg {
        if constant == 0 { Arg::Number(0) } else { self.integer_constant(constant).into() }
    }

    fn made_by(&mut self, kind: Kind, need: Need, ty: Type, cheap: bool) -> Reg {
        self.recipe(None, cheap, |s| {
            let reg = s.new_reg(ty);
            s.pseudo(kind, need, &[Operand::write(reg)], Traits::empty(), Class::IntAlu);
            reg
        })
    }

    fn constant_load(&mut self, row: &'static Row, need: Need, ty: Type, base: Base<Reg>) -> Reg {
        self.recipe(None, false, |s| s.read(row, need, ty, Address { base, offset: 0 }, Traits::empty()))
    }

    /// A constant whose every lane has these bits.
    pub(super) fn splat_constant(&mut self, ty: Type, bits: i64) -> Reg {
        self.constant(ty, |_| bits as u64)
    }

    /// A constant of any type, whose lanes have the low bits of what `lane` gives.
    pub(super) fn constant(&mut self, ty: Type, lane: impl Fn(usize) -> u64) -> Reg {
        let lane = |index| sign_extend(lane(index).into(), 8 * ty.lane_bytes()) as i64;
        if self.bank(ty) == Bank::Integer {
            return self.integer_constant(lane(0));
        }
        // A packed vector has eight lanes of 32 bits, whatever its type says.
        let held = if self.is_packed() && ty.is_vector() { Type::I32.with_lanes(8) } else { ty };
        let bytes =
            |index| lane(index % ty.lanes()).to_le_bytes().into_iter().take(held.lane_bytes() as usize);
        let key = (held, (0..held.lanes()).flat_map(bytes).collect::<Bytes>());
        if let Some(&reg) = self.state.constants.get(&key) {
            return self.signed(reg, if held == ty { 64 } else { ty.lane_bits() });
        }
        let is_uniform = (1..ty.lanes()).all(|index| lane(index) == lane(0));
        let made = match ty.is_vector() {
            _ if !is_uniform => None,
            true => Some(self.uniform_vector(ty, lane(0))),
            false => self.float_from_integer(ty, lane(0)),
        };
        let reg = made.unwrap_or_else(|| {
            let literal = Base::Literal(self.code.literals.push(key.1.clone()));
            match ty.is_vector() {
                true if self.is_packed() => self.constant_load(&FLQ2, Need::Nothing, ty, literal),
                true => {
                    let row = &VLOAD[ty.lane_bytes().ilog2() as usize];
                    self.constant_load(row, Need::Lanes(Setting::of(ty)), ty, literal)
                }
                false => self.constant_load(&FLOAD[format(ty)], Need::Nothing, ty, literal),
            }
        });
        self.state.constants.insert(key, reg);
        self.signed(reg, if held == ty { 64 } else { ty.lane_bits() })
    }

    fn uniform_vector(&mut self, ty: Type, bits: i64) -> Reg {
        let (need, [from_register, from_immediate]) = match self.is_packed() {
            true => (ALL_LANES, [&FBCX_PS, &FBCI_PI]),
            false => (Need::Exactly(Setting::of(ty)), [&VMV[1], &VMV[2]]),
        };
        match takes(from_immediate, bits) {
            true => self.recipe(None, true, |s| s.value(from_immediate, need, ty, (bits,), Traits::empty())),
            false => self.made_by(Kind::FromInteger(from_register, bits), need, ty, false),
        }
    }

    fn float_from_integer(&mut self, ty: Type, bits: i64) -> Option<Reg> {
        let (row, bits) = match format(ty) {
            0 if !self.has(Feature::Zfhmin) => (&FMV_IN[1], bits | !0xffff),
            format if format == 0 || is_within(bits, 2) => (&FMV_IN[format], bits),
            _ => return None,
        };
        Some(self.made_by(Kind::FromInteger(row, bits), Need::Nothing, ty, bits == 0))
    }
}
