//! Finds the sums that dot-product instructions can do. Such an instruction adds the products of
//! neighbouring trips into one lane, so the accumulator has fewer lanes than the step has trips.

use hemi_ir::Opcode::{self, Add, Mul, SDot, SExt, UDot, USDot, ZExt};
use hemi_ir::{Function, Inst, Type, Value};
use hemi_microarch::{Detail, Model, Shape};

use super::subject::{Pattern, Subject, Variance};
use crate::analysis::ranges::Ranges;
use crate::analysis::recurrences::Reduction;

/// The forms, best first.
const FORMS: [(Opcode, Type); 4] = [(SDot, Type::I8), (UDot, Type::I8), (USDot, Type::I8), (SDot, Type::I16)];

/// One addition as a dot product.
#[derive(Clone, Copy)]
pub(super) struct Dot {
    pub(super) opcode: Opcode,
    /// The lane type of the factors.
    pub(super) factor: Type,
    /// Whether a product may be negative.
    pub(super) is_signed: bool,
    /// The sum so far.
    pub(super) partial: Value,
    /// A factor that is missing is 1.
    pub(super) factors: [Option<Value>; 2],
}

/// An `i32` or `i64` sum of narrow integers, or of their products.
pub(super) struct NarrowSum {
    pub(super) chain: Vec<Inst>,
    ty: Type,
    /// Its additions in each form that all their factors fit.
    forms: Vec<Vec<(Inst, Dot)>>,
}

impl NarrowSum {
    pub(super) fn find(func: &Function, subject: &Subject, sum: &Reduction) -> Option<NarrowSum> {
        let form = subject.counted.form;
        let ty = Some(func.ty(func.result(*sum.chain.first()?)))
            .filter(|ty| [Type::I32, Type::I64].contains(ty))?;
        // A join would have to choose between accumulators lane by lane.
        let has_joins = subject.blocks()[1..]
            .iter()
            .flat_map(|&block| func.params(block))
            .any(|&param| func.ty(param) == ty);
        if has_joins || sum.chain.iter().any(|&inst| func[inst].opcode != Add) {
            return None;
        }
        let mut ranges = Ranges::default();
        for &block in [form.preheader].iter().chain(subject.blocks()) {
            func.body(block).iter().for_each(|&inst| ranges.record(func, inst));
        }
        let params = func.params(form.header).iter().zip(form.next_values(func));
        let is_partial = |next: &Value| func.def_inst(*next).is_some_and(|def| sum.chain.contains(&def));
        let own = *params.into_iter().find(|(_, next)| is_partial(next))?.0;
        let terms = sum.chain.iter().map(|&inst| {
            let args = &func[inst].args;
            let side = args.iter().position(|arg| *arg == own || is_partial(arg))?;
            let term =
                Some(args[1 - side]).filter(|term| subject.variance.get(term) == Some(&Variance::Data))?;
            // A product of two factors that fit 16 bits is exact in 32.
            let inner = match func.def_data(term) {
                Some(data)
                    if data.opcode == SExt
                        || data.opcode == ZExt && ranges.is_non_negative(func, data.args[0]) =>
                {
                    Some(data.args[0]).filter(|&inner| func.ty(inner) == Type::I32)
                }
                _ => None,
            };
            let factors = func.operands_of(Mul, inner.unwrap_or(term));
            Some((inst, args[side], factors.map_or([Some(term), None], |factors| factors.map(Some))))
        });
        let terms: Vec<_> = terms.collect::<Option<_>>()?;
        let in_form = |(opcode, factor): (Opcode, Type)| {
            let fits = |value: Option<Value>, signed| {
                value.is_none_or(|value| ranges.fits(func, value, factor.bits(), signed))
            };
            let suits = |&[a, b]: &[Option<Value>; 2]| fits(a, opcode == SDot) && fits(b, opcode != UDot);
            let dot = |&(inst, partial, [a, b]): &(Inst, Value, [Option<Value>; 2])| {
                Some((
                    inst,
                    Dot {
                        opcode,
                        factor,
                        is_signed: [a, b].iter().flatten().any(|&value| !ranges.is_non_negative(func, value)),
                        partial,
                        factors: [[a, b], [b, a]].into_iter().find(suits)?,
                    },
                ))
            };
            terms.iter().map(dot).collect()
        };
        // Packing wider data down to the factors would cost more than the dot product saves.
        let varying =
            subject.accesses.iter().filter(|access| !access.is_store && access.pattern != Pattern::Uniform);
        let narrowest = varying.map(|access| access.ty.lane_bits()).min().unwrap_or(0);
        let forms = FORMS.into_iter().filter(|(_, factor)| factor.bits() >= narrowest);
        let forms: Vec<_> = forms.filter_map(in_form).collect();
        (!forms.is_empty()).then(|| NarrowSum { chain: sum.chain.clone(), ty, forms })
    }

    /// Its additions in the best form that the model has for so many trips.
    pub(super) fn select(&self, trips: usize, model: &Model) -> Option<Vec<(Inst, Dot)>> {
        let is_legal = |&(_, Dot { opcode, factor, factors, .. }): &(Inst, Dot)| {
            let bits = (trips as u32 * factor.bits()).min(model.vector_bits());
            let [factor, sums] =
                [factor, Type::I32].map(|lane| lane.try_with_lanes((bits / lane.bits()) as usize));
            let detail = if factors[1].is_none() { Detail::PlainSum } else { Detail::None };
            let shape =
                factor.zip(sums).map(|(factor, sums)| Shape::from_to(opcode, factor, sums).with(detail));
            bits > self.ty.bits() && shape.is_some_and(|shape| model.is_legal(shape))
        };
        self.forms.iter().find(|dots| dots.iter().all(is_legal)).cloned()
    }
}
