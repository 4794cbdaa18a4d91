//! Finds the sums that dot-product instructions can do. Such an instruction adds the products of
//! neighbouring trips into one lane, so the accumulator has fewer lanes than the step has trips.

use hemi_ir::Opcode::{self, Add, Mul, SDot, UDot, USDot};
use hemi_ir::{Function, Inst, Type, Value};
use hemi_microarch::{Model, Shape};

use super::subject::{Subject, Variance};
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
    /// The sum so far.
    pub(super) partial: Value,
    /// A factor that is missing is 1.
    pub(super) factors: [Option<Value>; 2],
}

/// An `i32` sum of narrow integers, or of their products.
pub(super) struct NarrowSum {
    pub(super) chain: Vec<Inst>,
    /// Its additions in each form that all their factors fit.
    forms: Vec<Vec<(Inst, Dot)>>,
}

impl NarrowSum {
    pub(super) fn find(func: &Function, subject: &Subject, sum: &Reduction) -> Option<NarrowSum> {
        let form = subject.counted.form;
        // A join would have to choose between accumulators lane by lane.
        let has_joins = subject.blocks()[1..]
            .iter()
            .flat_map(|&block| func.params(block))
            .any(|&param| func.ty(param) == Type::I32);
        if has_joins
            || sum
                .chain
                .iter()
                .any(|&inst| func[inst].opcode != Add || func.ty(func.result(inst)) != Type::I32)
        {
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
            Some((
                inst,
                args[side],
                func.operands_of(Mul, term).map_or([Some(term), None], |factors| factors.map(Some)),
            ))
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
                    Dot { opcode, factor, partial, factors: [[a, b], [b, a]].into_iter().find(suits)? },
                ))
            };
            terms.iter().map(dot).collect()
        };
        let forms: Vec<_> = FORMS.into_iter().filter_map(in_form).collect();
        (!forms.is_empty()).then(|| NarrowSum { chain: sum.chain.clone(), forms })
    }

    /// Its additions in the best form that the model has for so many trips.
    pub(super) fn select(&self, trips: usize, model: &Model) -> Option<Vec<(Inst, Dot)>> {
        let is_legal = |Dot { opcode, factor, .. }: Dot| {
            let lanes = trips.min((model.vector_bits() / factor.bits()) as usize);
            let sums =
                Type::I32.try_with_lanes(lanes * factor.bits() as usize / 32).filter(|sums| sums.is_vector());
            sums.is_some_and(|sums| model.is_legal(Shape::from_to(opcode, factor.with_lanes(lanes), sums)))
        };
        self.forms.iter().find(|dots| is_legal(dots[0].1)).cloned()
    }
}
