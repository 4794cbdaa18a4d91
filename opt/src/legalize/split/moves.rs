//! Splits the instructions that move one lane, or reinterpret all.

use hemi_ir::{Imm, InstData, IntCond, Opcode, Type, Value, Values};

use super::{Parts, Splitter};

/// How many parts each lane of a form takes, when its parts are scalars.
pub(super) fn parts_per_lane(form: Type) -> usize {
    if form.lane() == Type::I128 { 2 } else { 1 }
}

impl Splitter<'_, '_> {
    /// The parts of a scalar that becomes a lane of `form`.
    fn lane_parts(&mut self, scalar: Value, form: Type) -> Values {
        match self.c.ty(scalar) {
            Type::BOOL => Values::from_elem(self.c.convert(Opcode::SExt, scalar, form), 1),
            _ => self.as_is(scalar).values,
        }
    }

    pub(super) fn splat(&mut self, scalar: Value, ty: Type) -> Parts {
        let (form, types) = (self.standard_form(ty), self.standard_types(ty));
        let mut lane = self.lane_parts(scalar, form);
        lane[0] = self.c.splat(lane[0], self.target.part_lanes(form));
        Parts { ty: form, values: lane.iter().copied().cycle().take(types.len()).collect() }
    }

    /// An `extract` or an `insert`.
    pub(super) fn lane(&mut self, data: &InstData, result: Type) -> Parts {
        let Imm::Lane(lane) = data.imm else { unreachable!("the instruction names a lane") };
        let mut parts = self.as_is(data.args[0]);
        let (lane, held, width) =
            (usize::from(lane), self.c.ty(parts.values[0]).lanes(), parts_per_lane(parts.ty));
        let place = lane / held * width..(lane / held + 1) * width;
        if data.opcode == Opcode::Insert {
            let new = self.lane_parts(data.args[1], parts.ty);
            for (part, new) in parts.values[place].iter_mut().zip(new) {
                *part = if held == 1 { new } else { self.c.insert(*part, lane % held, new) };
            }
            return parts;
        }
        let mut values: Values =
            parts.values[place].iter().map(|&part| self.c.extract(part, lane % held)).collect();
        if result.is_bool() {
            values[0] = self.c.icmp(IntCond::Ne, values[0], 0);
        }
        Parts { ty: self.standard_form(result), values }
    }

    pub(super) fn bitcast(&mut self, value: Value, ty: Type) -> Parts {
        let (form, mut parts) = (self.standard_form(ty), self.as_is(value));
        let full = self.full_part(form);
        // A narrow grouping carries over if each of its parts is a vector of the new type too.
        if self.c.ty(parts.values[0]).bits() <= full.lane_bits() {
            parts = self.standard(value);
        }
        let bits = self.c.ty(parts.values[0]).bits();
        let cast = if bits == full.bits() || full.lane_bits() < bits && bits < full.bits() {
            let part = full.with_lanes((bits / full.lane_bits()) as usize);
            Parts { ty: form, values: parts.values.iter().map(|&old| self.c.bitcast(old, part)).collect() }
        } else {
            self.through_memory(&parts, form)
        };
        self.clear_spare_bits(cast, ty)
    }
}
