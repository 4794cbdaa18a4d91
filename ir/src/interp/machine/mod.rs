//! Runs the steps of a [`Program`], on a stack of frames that lives on the heap.
//!
//! This file has the loop and control flow. `eval` does the arithmetic, `access` the memory, and `calls` the frames.

mod access;
mod calls;
mod thread;

use std::rc::Rc;

use smallvec::SmallVec;
pub(super) use thread::{Stop, Thread, Wait, run};

use super::program::{Exit, Kind, Place, Program, Step};
use super::workgroups::Position;
use super::{Datum, Fault, FaultKind, FloatEvent, Interpreter, Lane, events, varargs};
use crate::eval::{self, DivisionFault, Input, Lanes, Operation};
use crate::{Align, Diagnostic, Flags, Opcode, text};

struct Frame<'m> {
    program: Rc<Program<'m>>,
    /// The index of the running step.
    step: usize,
    /// Where its lanes start.
    base: usize,
    /// How many stack objects there were before the call.
    objects: usize,
    va_list: Option<varargs::VaList>,
}

struct Machine<'i, 'm> {
    world: &'i mut Interpreter<'m>,
    frames: Vec<Frame<'m>>,
    registers: Registers,
    /// The stack objects of all frames, the newest last.
    objects: Vec<u64>,
    position: Position,
    scratch: Lanes,
}

#[derive(Default)]
struct Registers {
    lanes: Vec<Lane>,
    /// Where the running frame starts.
    base: usize,
}

impl Registers {
    fn get<'a>(&'a self, program: &'a Program, place: Place) -> &'a [Lane] {
        let lanes = if place.constant { &program.constants[..] } else { &self.lanes[self.base..] };
        &lanes[place.start..place.start + place.ty.lanes()]
    }

    fn first(&self, program: &Program, place: Place) -> Lane {
        if place.constant { program.constants[place.start] } else { self.lanes[self.base + place.start] }
    }

    fn data(&self, program: &Program, places: &[Place]) -> Vec<Datum> {
        places.iter().map(|&place| Datum { ty: place.ty, lanes: self.get(program, place).into() }).collect()
    }

    fn set(&mut self, start: usize, lanes: &[Lane]) {
        self.lanes[self.base + start..][..lanes.len()].copy_from_slice(lanes);
    }
}

/// What follows a step.
enum Next {
    Step(usize),
    /// Another frame is on top.
    Frame,
    Wait,
    Done(Vec<Datum>),
}

fn relied_on(what: &str) -> Fault {
    Fault::new(FaultKind::OpenValue, format!("{what} is an open value"))
}

pub(super) fn known(lane: Lane, what: &str) -> Result<u128, Fault> {
    if lane.open == 0 { Ok(lane.bits) } else { Err(relied_on(what)) }
}

pub(super) fn address(lane: Lane, align: Align) -> Result<u64, Fault> {
    match (known(lane, "the address")? as u64, align.bytes()) {
        (address, align) if address.is_multiple_of(align) => Ok(address),
        (_, align) => {
            Err(Fault::new(FaultKind::Memory, format!("the address is not aligned to {align} bytes")))
        }
    }
}

impl From<DivisionFault> for Fault {
    fn from(fault: DivisionFault) -> Fault {
        let kind =
            if fault == DivisionFault::OpenDivisor { FaultKind::OpenValue } else { FaultKind::Division };
        Fault::new(kind, fault.to_string())
    }
}

impl<'m> Machine<'_, 'm> {
    fn frame(&mut self) -> &mut Frame<'m> {
        self.frames.last_mut().expect("a function is running")
    }

    fn run(&mut self) -> Result<Stop<'m>, Fault> {
        loop {
            let (program, mut index) = (self.frame().program.clone(), self.frame().step);
            loop {
                let step = &program.steps[index];
                match self.step(&program, step, index) {
                    Ok(Next::Step(next)) => index = next,
                    Ok(Next::Frame) => break,
                    Ok(Next::Wait) => return Ok(Stop::Wait(self.wait(&program, index))),
                    Ok(Next::Done(results)) => return Ok(Stop::Done(results)),
                    Err(fault) => {
                        let diagnostic = self.describe(&program, step, &fault.diagnostic.message).into();
                        return Err(Fault { diagnostic, ..fault });
                    }
                }
            }
        }
    }

    fn wait(&mut self, program: &Program<'m>, index: usize) -> Wait<'m> {
        self.frame().step = index + 1;
        let step = &program.steps[index];
        Wait {
            func: program.func,
            inst: step.inst,
            operand: step.args.first().map(|&arg| self.registers.first(program, arg)),
            path: self.frames.iter().map(|frame| (frame.program.func.symbol, frame.step)).collect(),
        }
    }

    fn describe(&self, program: &Program, step: &Step, cause: &str) -> Diagnostic {
        let (module, func) = (self.world.module, program.func);
        let name = module.symbols[func.symbol].name().escape_debug();
        let inst = text::print_inst(func, &module.symbols, step.inst);
        module.files.diagnostic(func.loc(step.inst), format!("in @{name}: {cause}\n    {inst}"))
    }

    fn step(&mut self, program: &Program<'m>, step: &Step<'m>, index: usize) -> Result<Next, Fault> {
        if self.world.fuel == 0 {
            return Err(Fault::new(FaultKind::OutOfFuel, "the limit on instructions is reached"));
        }
        self.world.fuel -= 1;
        let data = step.data;
        match step.kind {
            Kind::Scalar if !self.world.watch_floats && !self.world.flush_subnormals => {
                let mut args = [Lane::known(0); 3];
                for (arg, &place) in args.iter_mut().zip(&step.args) {
                    *arg = self.registers.first(program, place);
                }
                let (from, to) = (step.args[0].ty, step.results[0]);
                let lane = eval::lanewise(Operation::of(data, from, to.ty), args)?;
                self.registers.lanes[self.registers.base + to.start] = lane;
            }
            Kind::Scalar | Kind::Pure => self.evaluate(program, step)?,
            Kind::Other => return self.control(program, step, index),
        }
        if data.opcode == Opcode::PtrAdd && data.flags.contains(Flags::INBOUNDS) {
            for lane in 0..step.args[0].ty.lanes() {
                let from = self.registers.get(program, step.args[0])[lane];
                let to = &mut self.registers.lanes[self.registers.base + step.results[0].start + lane];
                if to.open != 0 || !self.world.memory.in_bounds(from.bits as u64, to.bits as u64) {
                    to.open = u64::MAX.into();
                }
            }
        }
        Ok(Next::Step(index + 1))
    }

    fn evaluate(&mut self, program: &Program, step: &Step) -> Result<(), Fault> {
        let inputs = step.args.iter().map(|&place| (place.ty, self.registers.get(program, place)));
        let (inputs, result): (SmallVec<[Input; 3]>, _) = (inputs.collect(), step.results[0]);
        self.scratch.clear();
        eval::evaluate_with(
            eval::arithmetic(self.world.flush_subnormals),
            step.data,
            &inputs,
            result.ty,
            &mut self.scratch,
        )?;
        if self.world.watch_floats {
            for (kind, cause) in events::detect(step.data, &inputs, (result.ty, &self.scratch)) {
                if self.world.events.iter().all(|event| event.kind != kind) {
                    let diagnostic = self.describe(program, step, &cause());
                    self.world.events.push(FloatEvent { kind, diagnostic });
                }
            }
        }
        drop(inputs);
        self.registers.set(result.start, &self.scratch);
        Ok(())
    }

    fn control(&mut self, program: &Program<'m>, step: &Step<'m>, index: usize) -> Result<Next, Fault> {
        let first = |what| known(self.registers.first(program, step.args[0]), what);
        let exit = match step.data.opcode {
            Opcode::Jump => 0,
            Opcode::Branch => usize::from(first("the condition")? == 0),
            Opcode::Switch => {
                let found = step.cases.binary_search_by_key(&first("the selector")?, |&(case, _)| case);
                found.map_or(0, |position| step.cases[position].1)
            }
            Opcode::Return => return self.leave(self.registers.data(program, &step.args)),
            Opcode::Call => return self.call(program, step, index),
            Opcode::Barrier | Opcode::SubgroupReduce => return Ok(Next::Wait),
            Opcode::Trap => return Err(Fault::new(FaultKind::Trap, "the program trapped")),
            Opcode::Unreachable => {
                return Err(Fault::new(FaultKind::Unreachable, "unreachable code was reached"));
            }
            _ => {
                self.scratch.clear();
                self.access(program, step)?;
                step.results.iter().for_each(|result| self.registers.set(result.start, &self.scratch));
                return Ok(Next::Step(index + 1));
            }
        };
        let Exit { step, params, ref args } = step.exits[exit];
        self.scratch.clear();
        args.iter().for_each(|&arg| self.scratch.extend_from_slice(self.registers.get(program, arg)));
        self.registers.set(params, &self.scratch);
        Ok(Next::Step(step))
    }
}
