//! Calls and returns: frames, the values that cross between them, and host functions.

use std::rc::Rc;

use super::{Frame, Machine, Next, address, known, relied_on};
use crate::eval::Lanes;
use crate::interp::program::{Program, Step};
use crate::interp::{Datum, Fault, FaultKind, Lane, varargs};
use crate::{Align, Function, Imm, Param, Passing, Type};

const MAX_DEPTH: usize = 1 << 20;
/// The most lanes in all frames: a gigabyte's worth.
const MAX_LANES: usize = 1 << 25;

impl<'m> Machine<'_, 'm> {
    pub(super) fn call(&mut self, program: &Program, step: &Step, index: usize) -> Result<Next, Fault> {
        let Imm::Signature(signature) = &step.data.imm else { unreachable!("a call has a signature") };
        let callee = known(self.registers.first(program, step.args[0]), "the callee")? as u64;
        let symbol = self.world.memory.function_at(callee);
        let symbol = symbol.ok_or_else(|| Fault::new(FaultKind::Call, "the callee is not a function"))?;
        let args = self.registers.data(program, &step.args[1..]);
        self.frame().step = index;
        if let Some(func) = self.world.bodies[symbol] {
            return self.enter(func, &signature.params, args).map(|()| Next::Frame);
        }
        let Some(host) = self.world.hosts.get_mut(&symbol) else {
            let name = self.world.module.symbols[symbol].name().escape_debug();
            return Err(Fault::new(FaultKind::Call, format!("@{name} is imported, and was not supplied")));
        };
        if args.iter().any(Datum::is_open) {
            return Err(relied_on("an argument of a host function"));
        }
        let results = host(&mut self.world.memory, &args)?;
        self.receive(step, &results).map(|()| Next::Step(index + 1))
    }

    pub(super) fn enter(
        &mut self,
        func: &'m Function,
        passed: &[Param],
        args: Vec<Datum>,
    ) -> Result<(), Fault> {
        let world = &mut *self.world;
        let program = world.programs[func.symbol]
            .get_or_insert_with(|| Rc::new(Program::new(func, &world.addresses)))
            .clone();
        let base = self.frames.last().map_or(0, |caller| caller.base + caller.program.frame_lanes);
        let end = base + program.frame_lanes;
        if self.frames.len() == MAX_DEPTH || end > MAX_LANES {
            return Err(Fault::new(FaultKind::OutOfMemory, "calls nest too deep"));
        }
        let (wanted, given) = (func.signature.params.len(), args.len());
        if given < wanted {
            return Err(Fault::new(
                FaultKind::Call,
                format!("the callee takes {wanted} arguments, not {given}"),
            ));
        }
        let objects = self.objects.len();
        self.registers.lanes.resize(end.max(self.registers.lanes.len()), Lane::known(0));
        self.registers.base = base;
        let mut start = 0;
        for (param, arg) in func.signature.params.iter().zip(&args) {
            let mut lanes = passed_as(arg, param.ty)?;
            if let Passing::ByValue { size, align } = param.passing {
                let copy = self.push_object(size.into(), align)?;
                self.world.memory.copy(copy, address(lanes[0], Align::ONE)?, size.into())?;
                lanes[0] = Lane::known(copy.into());
            }
            self.registers.set(start, &lanes);
            start += lanes.len();
        }
        let va_list = match func.signature.fixed_params {
            Some(fixed) => {
                let convention = varargs::Convention::of(self.world.module.triple.as_deref());
                Some(varargs::spill(
                    &mut self.world.memory,
                    &mut self.objects,
                    passed,
                    &args,
                    fixed,
                    convention,
                )?)
            }
            None => None,
        };
        for &(start, slot) in &program.slots {
            let object = self.push_object(slot.size.into(), slot.align)?;
            self.registers.set(start, &[Lane::known(object.into())]);
        }
        self.frames.push(Frame { program, step: 0, base, objects, va_list });
        Ok(())
    }

    pub(super) fn leave(&mut self, results: Vec<Datum>) -> Result<Next, Fault> {
        let frame = self.frames.pop().expect("a function is running");
        self.free_objects(frame.objects);
        let Some(caller) = self.frames.last_mut() else {
            let open = !self.world.allow_open_results && results.iter().any(Datum::is_open);
            return if open { Err(relied_on("the result")) } else { Ok(Next::Done(results)) };
        };
        let (program, call) = (caller.program.clone(), caller.step);
        caller.step += 1;
        self.registers.base = caller.base;
        self.receive(&program.steps[call], &results).map(|()| Next::Frame)
    }

    /// Gives a call its results. Those that the callee does not return are open.
    fn receive(&mut self, call: &Step, results: &[Datum]) -> Result<(), Fault> {
        for (index, place) in call.results.iter().enumerate() {
            let lanes = match results.get(index) {
                Some(result) => passed_as(result, place.ty)?,
                None => Lanes::from_elem(Lane::unknown(place.ty), place.ty.lanes()),
            };
            self.registers.set(place.start, &lanes);
        }
        Ok(())
    }
}

/// A value as the other side of a call sees it. C lets the two sides disagree on an integer's type.
fn passed_as(value: &Datum, ty: Type) -> Result<Lanes, Fault> {
    let is_word = |ty: Type| !ty.is_float() && !ty.is_vector() && ty.bits() <= 64;
    if value.ty == ty {
        Ok(value.lanes.clone())
    } else if is_word(value.ty) && is_word(ty) {
        let Lane { bits, open } = value.lanes[0];
        let lane =
            Lane { bits: bits & ty.lane_ones(), open: (open | !value.ty.lane_ones()) & ty.lane_ones() };
        Ok(Lanes::from_elem(lane, 1))
    } else {
        Err(Fault::new(
            FaultKind::Call,
            format!("a value of type {} is passed where {ty} is expected", value.ty),
        ))
    }
}
