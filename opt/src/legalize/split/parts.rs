//! How a value is held in registers, and how to hold it another way.

use hemi_ir::{Constant, Flags, InstData, Opcode, Type, Value, ValueDef, Values};

use super::{Splitter, has_spare_bits};

/// A value as several of one legal type, lowest lanes first. The last may have spare lanes, which
/// hold anything. A lane of `i128` is two `i64`.
#[derive(Clone)]
pub(super) struct Parts {
    /// The type of the whole, in its *form*: a mask is a lane mask, and fp4 is `i8`.
    pub ty: Type,
    pub values: Values,
}

impl Splitter<'_, '_> {
    /// The form in which a value crosses edges and calls. A mask is as wide as fills a register.
    pub(super) fn standard_form(&self, ty: Type) -> Type {
        if ty.is_bool() && ty.is_vector() {
            let fits = |lanes: &Type| self.target.part_lanes(*lanes) >= ty.lanes();
            [Type::I64, Type::I32, Type::I16]
                .map(|lane| ty.with_lane(lane))
                .into_iter()
                .find(fits)
                .unwrap_or(ty.as_int())
        } else if has_spare_bits(ty) {
            ty.as_int()
        } else {
            ty
        }
    }

    /// The type of each part of a `form` that fills registers.
    pub(super) fn full_part(&self, form: Type) -> Type {
        if form.lane() == Type::I128 { Type::I64 } else { form.with_lanes(self.target.part_lanes(form)) }
    }

    pub(super) fn standard_types(&self, ty: Type) -> std::iter::RepeatN<Type> {
        let form = self.standard_form(ty);
        let part = self.full_part(form);
        std::iter::repeat_n(part, form.bits().div_ceil(part.bits()) as usize)
    }

    pub(super) fn standard(&mut self, value: Value) -> Parts {
        self.full(value, self.standard_form(self.c.ty(value)))
    }

    /// The form that a value has now, unless it is a constant mask, which suits any.
    pub(super) fn form(&self, value: Value) -> Option<Type> {
        let ty = self.c.ty(value);
        self.parts
            .get(&value)
            .map(|parts| parts.ty)
            .or((!ty.is_bool() || !ty.is_vector()).then(|| self.standard_form(ty)))
    }

    /// The form in which values of one type are combined: for masks, the narrowest that one has.
    pub(super) fn common_form(&self, values: &[Value]) -> Type {
        let narrowest = values.iter().filter_map(|&value| self.form(value)).min_by_key(|form| form.bits());
        narrowest.unwrap_or_else(|| self.standard_form(self.c.ty(values[0])))
    }

    /// The value in whatever grouping it has.
    pub(super) fn as_is(&mut self, value: Value) -> Parts {
        self.parts.get(&value).cloned().unwrap_or_else(|| self.standard(value))
    }

    /// The value in a form, in parts that fill registers.
    pub(super) fn full(&mut self, value: Value, form: Type) -> Parts {
        self.grouped(value, self.full_part(form), form)
    }

    /// The value in a form, in parts of type `part`.
    pub(super) fn grouped(&mut self, value: Value, part: Type, form: Type) -> Parts {
        let known = match self.parts.get(&value) {
            Some(parts) if self.c.ty(parts.values[0]) == part => return parts.clone(),
            Some(parts) => parts.clone(),
            None if self.c.ty(value) == part => {
                return Parts { ty: form, values: Values::from_elem(value, 1) };
            }
            None if self.c.func.def_block(value).is_none() => return self.literal(value, part, form),
            None => Parts { ty: form, values: Values::from_elem(value, 1) },
        };
        if let Some(parts) = self.regrouped.get(&(value, part)) {
            return parts.clone();
        }
        let parts = self.reload(value, part).unwrap_or_else(|| {
            let resized = match known.ty.bits().cmp(&form.bits()) {
                std::cmp::Ordering::Equal => known,
                std::cmp::Ordering::Less => {
                    self.convert_parts(&InstData::new(Opcode::SExt, &[]), known, form)
                }
                std::cmp::Ordering::Greater => self.truncate(known, Flags::NSW, form),
            };
            self.regroup(resized, part.lanes())
        });
        self.regrouped.insert((value, part), parts.clone());
        parts
    }

    /// The parts of a constant or of `undef`.
    fn literal(&mut self, value: Value, part: Type, form: Type) -> Parts {
        let (ty, count) = (self.c.ty(value), form.bits().div_ceil(part.bits()) as usize);
        if self.c.func.def(value) == ValueDef::Undef {
            return Parts { ty: form, values: Values::from_elem(self.c.func.undef(part), count) };
        }
        let constant: Constant = self.c.func.as_constant(value).expect("an address is never split").clone();
        let lane = |index: usize| match ty.lane() {
            Type::I128 => constant.lane(index / 2) >> (index % 2 * 64),
            Type::BOOL => constant.lane(index.min(ty.lanes() - 1)).wrapping_neg(),
            _ => constant.lane(index.min(ty.lanes() - 1)),
        };
        let lanes = |index: usize| (index * part.lanes()..).take(part.lanes()).map(lane);
        Parts {
            ty: form,
            values: (0..count).map(|index| self.c.func.vector_constant(part, lanes(index))).collect(),
        }
    }

    /// The same lanes, so many to a part.
    pub(super) fn regroup(&mut self, mut parts: Parts, lanes: usize) -> Parts {
        loop {
            let held = self.c.ty(parts.values[0]).lanes();
            let c = &mut self.c;
            parts.values = match held.cmp(&lanes) {
                std::cmp::Ordering::Equal => return parts,
                std::cmp::Ordering::Less => parts
                    .values
                    .chunks(2)
                    .map(|pair| c.shuffle(pair[0], pair[pair.len() - 1], 0..2 * held))
                    .collect(),
                std::cmp::Ordering::Greater => (0..parts.ty.lanes())
                    .step_by(lanes)
                    .map(|first| c.permute(parts.values[first / held], (first % held..).take(lanes)))
                    .collect(),
            };
        }
    }

    /// How many lanes one instruction converts from one form to the other.
    pub(super) fn converted_lanes(&self, from: Type, to: Type) -> usize {
        self.target.part_lanes(from).min(self.target.part_lanes(to))
    }

    /// Applies a conversion to each part.
    pub(super) fn convert_parts(&mut self, conversion: &InstData, parts: Parts, to: Type) -> Parts {
        let lanes = self.converted_lanes(parts.ty, to);
        let convert = |part| InstData { args: Values::from_elem(part, 1), ..conversion.clone() };
        let values = self.regroup(parts, lanes).values.into_iter();
        Parts {
            ty: to,
            values: values.map(|part| self.c.value(convert(part), to.with_lanes(lanes))).collect(),
        }
    }

    /// Narrows integers. While there are several parts it halves the lanes and joins pairs, each of
    /// which the back end selects as one pack.
    pub(super) fn truncate(&mut self, parts: Parts, mut flags: Flags, to: Type) -> Parts {
        let mut parts = self.regroup(parts.clone(), self.target.part_lanes(parts.ty));
        while parts.ty != to {
            let half = Type::int(parts.ty.lane_bits() / 2).expect("the lanes are wider than others");
            let next = if parts.values.len() > 1 { to.with_lane(half) } else { to };
            if flags.is_empty() && next != to && half == Type::I16 {
                // Clearing the upper bits once lets both steps pack.
                parts.values.iter_mut().for_each(|part| *part = self.c.and(*part, to.lane_ones()));
                flags = Flags::NUW;
            }
            let fits = if next != to && flags.contains(Flags::NUW) { Flags::NO_WRAP } else { flags };
            let narrowed =
                self.convert_parts(&InstData::new(Opcode::Trunc, &[]).with_flags(fits), parts, next);
            parts = self.regroup(narrowed, self.target.part_lanes(next));
        }
        parts
    }
}
