//! How integers and addresses change from one trip of a loop to the next.
//!
//! A value becomes a [`Polynomial`] in the counters of one loop and of those within it. Narrow
//! arithmetic is seen through only where its no-wrap flags make it equal to 64-bit arithmetic.

use hemi_ir::analysis::Loop;
use hemi_ir::{Block, Flags, Function, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;

use super::polynomial::{Atom, Polynomial};
use crate::context::Flow;

/// How many operations deep a value is taken apart.
const MOST_DEPTH: u32 = 16;
/// Most loops have no more integers and addresses than these.
const USUAL_VALUES: usize = 11;

/// Which 64-bit number stands for a narrower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum View {
    /// Any with the same low bits.
    Wrapping,
    /// Its extension by the sign.
    Signed,
    /// Its extension by zeros.
    Unsigned,
}

impl View {
    /// The flag under which narrow arithmetic agrees with the view.
    pub(crate) fn promise(self) -> Flags {
        match self {
            View::Wrapping => Flags::NONE,
            View::Signed => Flags::NSW,
            View::Unsigned => Flags::NUW,
        }
    }
}

/// `start + step * trips`, where neither part depends on the loop's trips.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Affine {
    pub(crate) start: Polynomial,
    pub(crate) step: Polynomial,
}

impl Affine {
    /// Whether it depends on no inner loop's counter.
    pub(crate) fn is_fixed(&self) -> bool {
        self.start.atoms().all(|atom| atom.value().is_some())
    }

    /// The value itself, in the counter of its loop.
    pub(crate) fn whole(&self, id: Loop) -> Polynomial {
        self.start.plus(1, &self.step.times(&Atom::Counter(id).into()))
    }
}

/// The extension of a 32-bit value is affine, if that stays within the 2^32 numbers from `least` up.
#[derive(Clone, Debug)]
pub(crate) struct Assumption {
    pub(crate) affine: Affine,
    pub(crate) least: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Values are taken apart as far as they go, so that equal ones look alike.
    Comparing,
    /// What is computed before the loop stays whole, but for constants, so that new code uses it as it is.
    Rewriting,
    /// Like `Comparing`, but any step may be assumed not to wrap, and inner loops are followed to their ends.
    Nest,
}

/// The analysis of one loop, which has a preheader and one latch.
pub(crate) struct Evolution<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) scope: Loop,
    /// Indices into `polynomials`.
    known: FxHashMap<(Value, View), u32>,
    polynomials: Vec<Polynomial>,
    /// While this is a list, 32-bit arithmetic without flags is taken not to wrap, and noted here.
    pub(crate) assumed: Option<Vec<Assumption>>,
    purpose: Purpose,
    /// Parameters that are known to equal another value.
    pub(crate) same: FxHashMap<Value, Value>,
    /// The number of the last trip of loops in scope. With it, what such a loop leaves behind is known too.
    pub(crate) last_trips: FxHashMap<Loop, Polynomial>,
}

impl<'a> Evolution<'a> {
    pub(crate) fn new(flow: &'a Flow, scope: Loop) -> Evolution<'a> {
        let (known, polynomials, same, last_trips) = Default::default();
        Evolution {
            flow,
            scope,
            known,
            polynomials,
            assumed: None,
            purpose: Purpose::Comparing,
            same,
            last_trips,
        }
    }

    /// The analysis for a pass that computes the loop's values in another way.
    pub(crate) fn for_rewriting(flow: &'a Flow, scope: Loop) -> Evolution<'a> {
        Evolution { purpose: Purpose::Rewriting, ..Evolution::new(flow, scope) }
    }

    /// The analysis of a whole nest, for a pass that checks at run time all that it assumes.
    pub(crate) fn for_nest(flow: &'a Flow, scope: Loop) -> Evolution<'a> {
        Evolution { assumed: Some(Vec::new()), purpose: Purpose::Nest, ..Evolution::new(flow, scope) }
    }

    /// Records the number of a loop's last trip.
    pub(crate) fn set_last_trip(&mut self, id: Loop, last: Polynomial) {
        self.last_trips.insert(id, last);
        self.known.clear();
    }

    /// A value as a block sees it: in the counters of the loops around that block.
    pub(crate) fn at_use(
        &mut self,
        func: &Function,
        value: Value,
        view: View,
        block: Block,
    ) -> Option<Polynomial> {
        let polynomial = is_word(func.ty(value)).then(|| self.polynomial(func, value, view, MOST_DEPTH))?;
        self.settle(polynomial, block)
    }

    /// Puts in the last trip of each loop that has ended when a block runs. In a nest, it must be known.
    fn settle(&self, mut polynomial: Polynomial, block: Block) -> Option<Polynomial> {
        let has_ended = |atom| match atom {
            Atom::Counter(id) if self.purpose == Purpose::Nest && !self.flow.loops.contains(id, block) => {
                Some(id)
            }
            _ => None,
        };
        while let Some(id) = { polynomial.atoms().find_map(has_ended) } {
            let (start, step) = polynomial.split_counter(id)?;
            polynomial = start.plus(1, &step.times(self.last_trips.get(&id)?));
        }
        Some(polynomial)
    }

    /// Whether a polynomial is the same on all trips of all loops in scope.
    pub(crate) fn is_fixed(&self, func: &Function, polynomial: &Polynomial) -> bool {
        polynomial.atoms().all(|atom| {
            atom.value().is_some_and(|value| self.flow.loops.is_invariant(self.scope, func, value))
        })
    }

    /// A value as a linear function of the loop's trips. Its start may depend on the counters of
    /// inner loops; all else in it is defined outside the loop.
    pub(crate) fn affine(&mut self, func: &Function, value: Value, view: View) -> Option<Affine> {
        if !is_word(func.ty(value)) {
            return None;
        }
        let polynomial = self.polynomial(func, value, view, MOST_DEPTH);
        self.as_affine(func, &polynomial)
    }

    fn as_affine(&self, func: &Function, polynomial: &Polynomial) -> Option<Affine> {
        let is_outside = |value| self.flow.loops.is_invariant(self.scope, func, value);
        let (start, step) = polynomial.split_counter(self.scope)?;
        let is_linear = polynomial.atoms().filter_map(Atom::value).all(is_outside)
            && step.atoms().all(|atom| atom.value().is_some());
        is_linear.then_some(Affine { start, step })
    }

    fn polynomial(&mut self, func: &Function, value: Value, view: View, depth: u32) -> Polynomial {
        let view = if func.ty(value).bits() == 64 { View::Wrapping } else { view };
        if let Some(bits) = if view == View::Unsigned {
            func.as_bits(value).map(|bits| bits as i128)
        } else {
            func.as_signed(value)
        } {
            return Polynomial::from(bits as i64);
        }
        if let Some(&index) = self.known.get(&(value, view)) {
            return self.polynomials[index as usize].clone();
        }
        let atom = if view == View::Unsigned { Atom::Unsigned(value) } else { Atom::Signed(value) };
        let expanded = depth.checked_sub(1).and_then(|depth| self.expand(func, value, view, depth));
        let expanded = expanded.and_then(|polynomial| self.settle(polynomial, func.def_block(value)?));
        let polynomial = expanded.filter(Polynomial::is_small).unwrap_or_else(|| atom.into());
        if self.polynomials.is_empty() {
            self.known.reserve(USUAL_VALUES);
            self.polynomials.reserve(USUAL_VALUES);
        }
        self.known.insert((value, view), self.polynomials.len() as u32);
        self.polynomials.push(polynomial.clone());
        polynomial
    }

    fn expand(&mut self, func: &Function, value: Value, view: View, depth: u32) -> Option<Polynomial> {
        use Opcode::*;
        // What another loop leaves behind is taken whole, so that no further value of it is used outside.
        let loops = &self.flow.loops;
        let home = func.def_block(value)?;
        let is_elsewhere =
            |id| !loops.contains(id, loops[self.scope].header) && !loops.contains(self.scope, home);
        if loops.innermost(home).is_some_and(is_elsewhere) {
            return None;
        }
        if self.purpose == Purpose::Rewriting && !loops.contains(self.scope, home) {
            let data = func.def_data(value).filter(|data| matches!(data.opcode, Add | PtrAdd))?;
            func.as_constant(data.args[1])?;
        }
        if let Some(&same) = self.same.get(&value) {
            return Some(self.polynomial(func, same, view, depth));
        }
        let Some(data) = func.def_data(value) else {
            return self
                .expand_induction(func, value, view, depth)
                .or_else(|| self.expand_follower(func, value, view, depth));
        };
        let keeps_view = data.flags.contains(view.promise());
        let source = func.ty(*data.args.first()?);
        let mut arg = |index: usize, view| self.polynomial(func, data.args[index], view, depth);
        Some(match data.opcode {
            Add | PtrAdd if keeps_view => arg(0, view).plus(1, &arg(1, view)),
            Sub if keeps_view => arg(0, view).plus(-1, &arg(1, view)),
            Mul if keeps_view => arg(0, view).times(&arg(1, view)),
            Shl if keeps_view => {
                arg(0, view).times(&(1i64 << (func.as_bits(data.args[1])? as u32 % source.bits())).into())
            }
            Xor if view != View::Unsigned && source.is_int() && func.as_signed(data.args[1])? == -1 => {
                Polynomial::from(-1).plus(-1, &arg(0, view))
            }
            SExt if source.is_int() && view != View::Unsigned => {
                self.expand_extension(func, data.args[0], View::Signed, depth)
            }
            ZExt if source.is_int() => self.expand_extension(func, data.args[0], View::Unsigned, depth),
            Trunc if keeps_view && source.bits() <= 64 => arg(0, view),
            _ => return None,
        })
    }

    /// A header's parameter that is what an induction was one trip earlier, on the first trip too.
    fn expand_follower(
        &mut self,
        func: &Function,
        param: Value,
        view: View,
        depth: u32,
    ) -> Option<Polynomial> {
        let (id, [first, next]) = self.incoming(func, param)?;
        let later =
            self.expand_induction(func, next, view, depth).filter(|_| func.def(next) == func.def(param))?;
        let (start, step) = later.split_counter(id)?;
        (start.plus(-1, &step) == self.polynomial(func, first, view, depth)).then(|| later.plus(-1, &step))
    }

    /// For a parameter of a header in scope: its loop, its first value and its next.
    fn incoming(&self, func: &Function, param: Value) -> Option<(Loop, [Value; 2])> {
        let Flow { cfg, loops, .. } = self.flow;
        let ValueDef::Param(header) = func.def(param) else { return None };
        let id = loops.headed_by(header).filter(|_| loops.contains(self.scope, header))?;
        let index = func.params(header).iter().position(|&other| other == param)?;
        let [entry, back] = cfg.preds(header) else { return None };
        Some((id, [entry, back].map(|pred| func.edges(pred.block)[pred.edge].args[index])))
    }

    /// The extension of a narrow value, taking it not to wrap if that may be assumed and is needed.
    fn expand_extension(&mut self, func: &Function, narrow: Value, view: View, depth: u32) -> Polynomial {
        let exact = self.polynomial(func, narrow, view, depth);
        if self.assumed.is_none() || self.as_affine(func, &exact).is_some() {
            return exact;
        }
        let wrapping = self.polynomial(func, narrow, View::Wrapping, depth);
        let is_short = |affine: &Affine| {
            self.purpose == Purpose::Nest
                || affine.step.as_constant().is_some_and(|step| step.unsigned_abs() <= 1 << 16)
        };
        // A narrower index is meant to wrap.
        let Some(affine) =
            self.as_affine(func, &wrapping).filter(|affine| is_short(affine) && func.ty(narrow).bits() == 32)
        else {
            return exact;
        };
        let least = if view == View::Signed { i32::MIN.into() } else { 0 };
        self.assumed
            .iter_mut()
            .for_each(|assumed| assumed.push(Assumption { affine: affine.clone(), least }));
        wrapping
    }

    /// A header's parameter to which each trip adds the same amount.
    fn expand_induction(
        &mut self,
        func: &Function,
        param: Value,
        view: View,
        depth: u32,
    ) -> Option<Polynomial> {
        let (id, [first, _]) = self.incoming(func, param)?;
        let step = self.step_of(func, param, view, depth)?;
        // The first value is what the block before the loop sees.
        let (start, before) = (
            self.polynomial(func, first, view, depth),
            self.flow.cfg.preds(self.flow.loops[id].header)[0].block,
        );
        Some(self.settle(start, before)?.plus(1, &step.times(&Atom::Counter(id).into())))
    }

    /// What each trip adds to a header's parameter, in inner loops too.
    fn step_of(&mut self, func: &Function, param: Value, view: View, depth: u32) -> Option<Polynomial> {
        let (loops, (id, [_, mut next])) = (&self.flow.loops, self.incoming(func, param)?);
        let mut step = Polynomial::default();
        for _ in 0..MOST_DEPTH {
            next = self.same.get(&next).copied().unwrap_or(next);
            if next == param {
                return Some(step);
            }
            if let Some((inner, [first, _])) = self.incoming(func, next) {
                let last = self
                    .last_trips
                    .get(&inner)
                    .filter(|_| inner != id && loops.contains(id, loops[inner].header))?
                    .clone();
                let each = self.step_of(func, next, view, depth).filter(|each| self.is_fixed(func, each))?;
                (step, next) = (step.plus(1, &each.times(&last)), first);
                continue;
            }
            let data = func.def_data(next).filter(|data| data.flags.contains(view.promise()))?;
            let is_fixed = |value| loops.is_invariant(id, func, value);
            let (rest, amount, sign) = match (data.opcode, &data.args[..]) {
                (Opcode::Add | Opcode::PtrAdd, &[rest, amount]) if is_fixed(amount) => (rest, amount, 1),
                (Opcode::Add, &[amount, rest]) if is_fixed(amount) => (rest, amount, 1),
                (Opcode::Sub, &[rest, amount]) if is_fixed(amount) => (rest, amount, -1),
                _ => return None,
            };
            let amount = self.polynomial(func, amount, view, depth);
            step = step.plus(sign, &self.settle(amount, loops[id].header)?);
            next = rest;
        }
        None
    }
}

fn is_word(ty: hemi_ir::Type) -> bool {
    !ty.is_vector() && (ty.is_int() || ty.is_ptr()) && ty.bits() <= 64
}
