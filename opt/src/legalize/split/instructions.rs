//! Splits each kind of instruction that computes.

use hemi_ir::{Form, Imm, InstData, IntCond, Opcode, Type, Value, Values};

use super::{Parts, Splitter};

impl Splitter<'_, '_> {
    /// Emits the instruction on parts, and gives those of its result.
    pub(super) fn split(&mut self, data: &InstData, result: Option<Type>) -> Option<Parts> {
        use Opcode::*;
        let (a, Some(result)) = (data.args[0], result) else {
            self.store(data);
            return None;
        };
        let from = self.c.ty(a);
        Some(match data.opcode {
            Load | MaskedLoad => self.load(data, result),
            Bitcast => self.bitcast(a, result),
            Splat => self.splat(a, result),
            Extract | Insert => self.lane(data, result),
            Shuffle => self.shuffle(data, result),
            MaskBits | Reduce => {
                let value =
                    if data.opcode == MaskBits { self.mask_bits(a) } else { self.reduce(data, result) };
                Parts { ty: result, values: Values::from_elem(value, 1) }
            }
            Select => self.select(data),
            _ if from == Type::I128 || result == Type::I128 => self.wide(data, result),
            SExt | ZExt if from.is_bool() => {
                let mut mask = self.full(a, result);
                if data.opcode == ZExt {
                    mask.values.iter_mut().for_each(|part| *part = self.c.and(*part, 1));
                }
                mask
            }
            Trunc => {
                let parts = self.as_is(a);
                self.truncate(parts, data.flags, result)
            }
            opcode if matches!(opcode.form(), Form::Convert(_)) => {
                let parts = self.grouped(a, from.with_lanes(self.converted_lanes(from, result)), from);
                self.convert_parts(data, parts, result)
            }
            _ if from.is_bool() => {
                let form = self.common_form(&data.args);
                self.each_part(data, &[form, form], form)
            }
            _ => {
                let forms: Vec<Type> = data.args.iter().map(|&arg| self.c.ty(arg)).collect();
                self.each_part(data, &forms, if result.is_bool() { from.as_int() } else { result })
            }
        })
    }

    /// Does an operation on the first parts of all operands, then on the second, and so on. The
    /// operands take these forms, all as large as that of the result; one `bool` serves every part.
    fn each_part(&mut self, data: &InstData, forms: &[Type], result: Type) -> Parts {
        let operands: Vec<Parts> =
            data.args.iter().zip(forms).map(|(&arg, &form)| self.full(arg, form)).collect();
        let (part, count) = (self.full_part(result), operands[operands.len() - 1].values.len());
        let values = (0..count).map(|index| {
            let args = operands.iter().map(|parts| parts.values[index % parts.values.len()]).collect();
            self.c.value(InstData { args, ..data.clone() }, part)
        });
        Parts { ty: result, values: values.collect() }
    }

    fn select(&mut self, data: &InstData) -> Parts {
        let condition = self.c.ty(data.args[0]);
        let is_mask = self.c.ty(data.args[1]).is_bool() && condition.is_vector();
        let form = self.common_form(&data.args[usize::from(!is_mask)..]);
        self.each_part(
            data,
            &[if condition.is_vector() { form.as_int() } else { condition }, form, form],
            form,
        )
    }

    /// The primitive operations on `i128`.
    fn wide(&mut self, data: &InstData, result: Type) -> Parts {
        let (a, zero) = (self.as_is(data.args[0]).values, self.c.func.int(Type::I64, 0));
        let values = match data.opcode {
            Opcode::Trunc => Values::from_elem(self.c.convert(Opcode::Trunc, a[0], result), 1),
            Opcode::ZExt => Values::from_slice(&[self.c.convert(Opcode::ZExt, a[0], Type::I64), zero]),
            Opcode::Shl => Values::from_slice(&[zero, a[0]]),
            Opcode::LShr => Values::from_slice(&[a[1], zero]),
            opcode => {
                let halves = a.into_iter().zip(self.as_is(data.args[1]).values);
                let combine = |(a, b)| match opcode {
                    Opcode::Or if a == zero => b,
                    Opcode::Or if b == zero => a,
                    _ => self.c.binary(opcode, a, b),
                };
                halves.map(combine).collect()
            }
        };
        Parts { ty: result, values }
    }

    fn mask_bits(&mut self, mask: Value) -> Value {
        let parts = self.as_is(mask);
        let (lanes, part_lanes) = (parts.ty.lanes(), self.c.ty(parts.values[0]).lanes());
        let mut all = self.c.value(InstData::new(Opcode::MaskBits, &parts.values[..1]), Type::I64);
        for (index, &part) in parts.values.iter().enumerate().skip(1) {
            let bits = self.c.value(InstData::new(Opcode::MaskBits, &[part]), Type::I64);
            let bits = self.c.shl(bits, (index * part_lanes) as u32);
            all = self.c.or(all, bits);
        }
        if lanes.is_multiple_of(part_lanes) { all } else { self.c.and(all, (1u64 << lanes) - 1) }
    }

    /// Whether all or any lanes of a mask are true; or a reduction that the target has.
    fn reduce(&mut self, data: &InstData, result: Type) -> Value {
        let Imm::Reduce(step) = data.imm else { unreachable!("a reduction has an operation") };
        if !result.is_bool() {
            let whole = self.standard(data.args[0]).values[0];
            return self.c.reduce(step, data.flags, whole);
        }
        let parts = self.as_is(data.args[0]).values;
        let all = parts[1..].iter().fold(parts[0], |all, &part| self.c.binary(step, all, part));
        let bits = self.c.value(InstData::new(Opcode::MaskBits, &[all]), Type::I64);
        match step {
            Opcode::And => self.c.icmp(IntCond::Eq, bits, (1u128 << self.c.ty(all).lanes()) - 1),
            _ => self.c.icmp(IntCond::Ne, bits, 0),
        }
    }
}
