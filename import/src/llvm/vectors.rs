//! Lane operations, reductions and masked accesses. A vector of one lane is held as a scalar.

use hemi_ir::{Access, Cursor, Edge, Flags, Imm, InstData, IntCond, Opcode, Type, Value};

use super::body::{Body, Outcome, Typed, one};
use super::integers;
use super::scanner::Result;
use super::types::{Kind, Ty};

impl Body<'_, '_> {
    fn vector(&mut self) -> Result<(Typed, usize)> {
        let vector = self.typed()?;
        self.require(matches!(self.reader.types[vector.ty].kind, Kind::Vector(..)))?;
        Ok((vector, self.func.ty(vector.value).lanes()))
    }

    /// A lane's index: its number if it is a constant, and its value.
    fn lane_index(&mut self) -> Result<(Option<usize>, Value)> {
        let index = self.next_typed()?;
        self.require(matches!(self.reader.types[index.ty].kind, Kind::Int(_)))?;
        Ok((
            self.func.as_bits(index.value).map(|bits| bits.min(Type::MAX_LANES as u128) as usize),
            index.value,
        ))
    }

    pub fn extract_element(&mut self) -> Result<Outcome> {
        let ((vector, lanes), (known, index)) = (self.vector()?, self.lane_index()?);
        let at = &mut self.cursor();
        let result = match known {
            Some(lane) if lane < lanes => at.extract(vector.value, lane),
            Some(_) => at.func.constant(at.ty(vector.value).lane(), 0),
            None => {
                let index = at.resize(Opcode::ZExt, index, Type::I32);
                (1..lanes).fold(at.extract(vector.value, 0), |found, lane| {
                    let (is_lane, value) =
                        (at.icmp(IntCond::Eq, index, lane as u32), at.extract(vector.value, lane));
                    at.select(is_lane, value, found)
                })
            }
        };
        Ok(one(self.reader.types.lane(vector.ty), result))
    }

    pub fn insert_element(&mut self) -> Result<Outcome> {
        let ((vector, lanes), scalar, (known, index)) =
            (self.vector()?, self.next_typed()?, self.lane_index()?);
        self.require(scalar.ty == self.reader.types.lane(vector.ty))?;
        let at = &mut self.cursor();
        let result = match known {
            _ if lanes == 1 => scalar.value,
            Some(lane) if lane < lanes => at.insert(vector.value, lane, scalar.value),
            Some(_) => vector.value,
            None => {
                let index = at.resize(Opcode::ZExt, index, Type::I32);
                let numbers = at.func.vector_constant(Type::I32.with_lanes(lanes), 0..lanes as u128);
                let (indices, scalars) = (at.splat(index, lanes), at.splat(scalar.value, lanes));
                let is_lane = at.icmp(IntCond::Eq, indices, numbers);
                at.select(is_lane, scalars, vector.value)
            }
        };
        Ok(one(vector.ty, result))
    }

    pub fn shuffle(&mut self) -> Result<Outcome> {
        let ((a, lanes), b, picks) = (self.vector()?, self.next_typed()?, self.next_typed()?);
        let count = self.func.ty(picks.value).lanes();
        let constant = self.func.as_constant(picks.value);
        let indices: Vec<usize> =
            (0..count).map(|lane| constant.map_or(0, |picks| picks.lane(lane)) as usize).collect();
        let is_constant = self.func.def_block(picks.value).is_none();
        self.require(a.ty == b.ty && is_constant && indices.iter().all(|&index| index < 2 * lanes))?;
        let ty = self.reader.types.intern(Kind::Vector(self.reader.types.lane(a.ty), count as u64));
        let at = &mut self.cursor();
        // LLVM spells a splat as an insertion into lane 0 and a shuffle.
        let splat_of = at.func.def_data(a.value).filter(|data| {
            data.opcode == Opcode::Insert
                && data.imm == Imm::Lane(0)
                && indices.iter().all(|&index| index == 0)
        });
        let result = match splat_of.map(|data| data.args[1]) {
            Some(scalar) => at.splat(scalar, count),
            None if lanes == 1 => {
                at.pack(&indices.iter().map(|&index| [a, b][index].value).collect::<Vec<_>>())
            }
            None if indices.iter().all(|&index| index < lanes) => at.permute(a.value, indices),
            None => at.shuffle(a.value, b.value, indices),
        };
        Ok(one(ty, result))
    }

    /// Runs `action` for each lane that a mask has on, and returns what it makes of `state`.
    fn for_active_lanes(
        &mut self,
        mask: Value,
        mut state: Value,
        action: impl Fn(&mut Cursor<'_>, usize, Value) -> Value,
    ) -> Value {
        for lane in 0..self.func.ty(mask).lanes() {
            let is_on = self.cursor().extract(mask, lane);
            match self.func.as_bits(is_on) {
                Some(0) => {}
                Some(_) => state = action(&mut self.cursor(), lane, state),
                None => {
                    let [active, join] = [(); 2].map(|()| self.func.create_block());
                    self.cursor().branch(is_on, Edge::new(active, &[]), Edge::new(join, &[state]));
                    self.continue_in(active);
                    let changed = action(&mut self.cursor(), lane, state);
                    self.cursor().jump(join, &[changed]);
                    self.continue_in(join);
                    state = self.func.add_param(join, self.func.ty(state));
                }
            }
        }
        state
    }

    /// Checks a masked access. Returns whether it goes lane by lane, through a pointer for each.
    fn is_scattered(&self, address: Value, data: Typed, mask: Value) -> Result<bool> {
        let (pointers, ty) = (self.func.ty(address), self.func.ty(data.value));
        let fits = pointers.is_ptr() && (pointers.lanes() == ty.lanes() || pointers == Type::PTR);
        self.require(
            fits && self.func.ty(mask) == ty.mask() && !ty.is_bool() && ty.lane_bits() == data.bits,
        )?;
        Ok(pointers.lanes() == ty.lanes())
    }

    pub fn masked_load(
        &mut self,
        address: Value,
        mask: Value,
        otherwise: Typed,
        access: Access,
    ) -> Result<Value> {
        let ty = self.func.ty(otherwise.value);
        if self.is_scattered(address, otherwise, mask)? {
            return Ok(self.for_active_lanes(mask, otherwise.value, |at, lane, vector| {
                let address = at.extract(address, lane);
                let loaded = at.load(ty.lane(), address, access);
                if ty.is_vector() { at.insert(vector, lane, loaded) } else { loaded }
            }));
        }
        let at = &mut self.cursor();
        let loaded =
            at.value(InstData::new(Opcode::MaskedLoad, &[address, mask]).with_imm(Imm::Access(access)), ty);
        let zeros_do = otherwise.value == at.func.undef(ty) || at.func.as_bits(otherwise.value) == Some(0);
        Ok(if zeros_do { loaded } else { at.select(mask, loaded, otherwise.value) })
    }

    pub fn masked_store(&mut self, address: Value, data: Typed, mask: Value, access: Access) -> Result<()> {
        if self.is_scattered(address, data, mask)? {
            self.for_active_lanes(mask, data.value, |at, lane, unchanged| {
                let (address, value) = (at.extract(address, lane), at.extract(data.value, lane));
                at.store(address, value, access);
                unchanged
            });
        } else {
            let store = InstData::new(Opcode::MaskedStore, &[address, data.value, mask]);
            self.cursor().effect(store.with_imm(Imm::Access(access)));
        }
        Ok(())
    }

    /// `llvm.vector.reduce`. Sums and products of floats have a start value, and go in order unless
    /// they may be regrouped.
    pub fn reduce(&mut self, name: &str, flags: Flags, args: &[Typed], result: Ty) -> Result<Option<Value>> {
        let Some(opcode) = Opcode::from_name(name).filter(|opcode| opcode.is_reduction()) else {
            return Ok(None);
        };
        let Some(&vector) = args.last().filter(|vector| self.reader.types.lane(vector.ty) == result) else {
            return Ok(None);
        };
        let (lanes, is_integer) = (self.func.ty(vector.value).lanes(), self.is_integer(result));
        let at = &mut self.cursor();
        let whole =
            |at: &mut Cursor<'_>, value| if lanes == 1 { value } else { at.reduce(opcode, flags, value) };
        Ok(Some(match *args {
            [start, _] if flags.contains(Flags::REASSOC) => {
                let rest = whole(at, vector.value);
                at.op(opcode, flags, &[start.value, rest])
            }
            [start, _] => (0..lanes).fold(start.value, |total, lane| {
                let next = at.extract(vector.value, lane);
                at.op(opcode, flags, &[total, next])
            }),
            [_] if is_integer && !matches!(opcode, Opcode::And | Opcode::Or | Opcode::Xor) => {
                let wide = integers::extended(
                    at,
                    vector.value,
                    vector.bits,
                    matches!(opcode, Opcode::SMin | Opcode::SMax),
                );
                let total = whole(at, wide);
                integers::wrap(at, total, vector.bits)
            }
            [_] => whole(at, vector.value),
            _ => return Ok(None),
        }))
    }
}
