//! Splits loads and stores. None touches a byte beyond those of the whole value.

use hemi_ir::{Access, Align, Imm, Inst, InstData, Opcode, Type, Value, Values};

use super::{Parts, Splitter, has_spare_bits};

/// Where a value was loaded from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    address: Value,
    access: Access,
}

/// The runs that cover the first `lanes` lanes, each a power of two and aligned to its length.
fn runs(lanes: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let lengths = (0..=lanes.ilog2()).rev().map(|bit| 1 << bit).filter(move |length| lanes & length != 0);
    lengths.scan(0, |start, length| Some(std::mem::replace(start, *start + length)..*start))
}

impl Splitter<'_, '_> {
    fn origin_of(data: &InstData) -> Origin {
        Origin { address: data.args[0], access: data.access().expect("the instruction is an access") }
    }

    fn at_offset(&mut self, Origin { address, mut access }: Origin, offset: usize) -> (Value, Access) {
        access.align = access.align.at_offset(offset as i64);
        (self.c.ptradd(address, offset as u64), access)
    }

    /// Remembers that the result of a load, or a bitcast of one, can be loaded again.
    pub(super) fn note_origin(&mut self, inst: Inst, data: &InstData) {
        let origin = match data.opcode {
            Opcode::Load => Some(Self::origin_of(data)).filter(|origin| !origin.access.volatile),
            Opcode::Bitcast => self.origins.get(&data.args[0]).copied(),
            _ => None,
        };
        let Some(origin) = origin else { return };
        let result = self.c.func.resolve(self.c.func.result(inst));
        if self.c.ty(result).is_vector() && !has_spare_bits(self.c.ty(result)) {
            self.origins.insert(result, origin);
        }
    }

    pub(super) fn is_in_memory(&self, value: Value) -> bool {
        self.origins.contains_key(&value)
    }

    /// Loads a value again in other parts, which is cheaper than taking registers apart.
    pub(super) fn reload(&mut self, value: Value, part: Type) -> Option<Parts> {
        let origin = *self.origins.get(&value)?;
        Some(self.load_parts(origin, self.c.ty(value), part))
    }

    pub(super) fn load(&mut self, data: &InstData, ty: Type) -> Parts {
        let form = self.standard_form(ty);
        let parts = match data.opcode {
            Opcode::Load => self.load_parts(Self::origin_of(data), form, self.full_part(form)),
            _ => Parts { ty: form, values: self.masked(data, form) },
        };
        self.clear_spare_bits(parts, ty)
    }

    pub(super) fn store(&mut self, data: &InstData) {
        if data.opcode == Opcode::Store {
            let parts = self.as_is(data.args[1]);
            self.store_parts(Self::origin_of(data), &parts);
        } else {
            self.masked(data, self.standard_form(self.c.ty(data.args[1])));
        }
    }

    /// A masked access that has no spare lanes. It gives the parts that it loads.
    fn masked(&mut self, data: &InstData, form: Type) -> Values {
        let masks = self.full(data.args[data.args.len() - 1], form.as_int()).values;
        let stored = (data.opcode == Opcode::MaskedStore).then(|| self.full(data.args[1], form).values);
        let (part, mut loaded) = (self.full_part(form), Values::new());
        for (index, mask) in masks.into_iter().enumerate() {
            let (address, access) = self.at_offset(Self::origin_of(data), index * part.bytes() as usize);
            let access = |args: &[Value]| InstData::new(data.opcode, args).with_imm(Imm::Access(access));
            match &stored {
                Some(stored) => _ = self.c.effect(access(&[address, stored[index], mask])),
                None => loaded.push(self.c.value(access(&[address, mask]), part)),
            }
        }
        loaded
    }

    /// For each part of a form, its offset in bytes and how many of its lanes are in use.
    fn extents(form: Type, part: Type) -> impl Iterator<Item = (usize, usize)> {
        let (total, lane_bytes) = (form.bytes() as usize, part.lane_bytes() as usize);
        let offsets = (0..total).step_by(part.bytes() as usize);
        offsets.map(move |offset| (offset, part.lanes().min((total - offset) / lane_bytes)))
    }

    fn load_parts(&mut self, origin: Origin, form: Type, part: Type) -> Parts {
        let mut values = Values::new();
        for (offset, lanes) in Self::extents(form, part) {
            let mut loaded = None;
            for run in runs(lanes) {
                let (address, access) =
                    self.at_offset(origin, offset + run.start * part.lane_bytes() as usize);
                let piece = self.c.load(part.with_lanes(run.len()), address, access);
                let spread = |this: &mut Self| match run.len() {
                    1 => this.c.splat(piece, part.lanes()),
                    length => this.c.permute(piece, (0..part.lanes()).map(|lane| lane % length)),
                };
                loaded = Some(match loaded {
                    None => spread(self),
                    Some(earlier) if run.len() == 1 => self.c.insert(earlier, run.start, piece),
                    Some(earlier) => {
                        let blend = (0..part.lanes())
                            .map(|lane| lane + if run.contains(&lane) { part.lanes() } else { 0 });
                        let piece = spread(self);
                        self.c.shuffle(earlier, piece, blend)
                    }
                });
            }
            values.extend(loaded);
        }
        Parts { ty: form, values }
    }

    fn store_parts(&mut self, origin: Origin, parts: &Parts) {
        let part = self.c.ty(parts.values[0]);
        for (&value, (offset, lanes)) in parts.values.iter().zip(Self::extents(parts.ty, part)) {
            for run in runs(lanes) {
                let (address, access) =
                    self.at_offset(origin, offset + run.start * part.lane_bytes() as usize);
                let piece = self.c.permute(value, run);
                self.c.store(address, piece, access);
            }
        }
    }

    /// The same bytes in another form, for when the parts of the two do not line up.
    pub(super) fn through_memory(&mut self, parts: &Parts, form: Type) -> Parts {
        let align = Align::of_lane(Type::I128);
        let origin =
            Origin { address: self.c.func.create_slot(form.bytes(), align), access: Access::aligned(align) };
        self.store_parts(origin, parts);
        self.load_parts(origin, form, self.full_part(form))
    }
}
