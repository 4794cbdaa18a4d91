//! Runs steps: control flow, calls and memory accesses. `eval` does the arithmetic.

use std::rc::Rc;

use smallvec::SmallVec;

use super::memory::Role;
use super::program::{Exit, Kind, Place, Program, Step};
use super::workgroups::Position;
use super::{Datum, Fault, FaultKind, FloatEvent, Interpreter, Lane, events, matmul, varargs};
use crate::eval::{self, DivisionFault, Input, Lanes};
use crate::{
    Align, AtomicOp, Diagnostic, Flags, Function, Imm, Inst, Opcode, Param, Passing, Symbol, Type, text,
};

const MAX_DEPTH: usize = 1 << 20;
/// The most lanes in all frames: a gigabyte's worth.
const MAX_LANES: usize = 1 << 25;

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

/// Why a thread stopped running.
pub(super) enum Stop<'m> {
    Done(Vec<Datum>),
    Wait(Wait<'m>),
}

/// A thread at an instruction that waits for its workgroup.
pub(super) struct Wait<'m> {
    pub func: &'m Function,
    pub inst: Inst,
    pub operand: Option<Lane>,
    /// The function and the step of each frame.
    pub path: Vec<(Symbol, usize)>,
}

/// A call that can be set aside while others run.
pub(super) struct Thread<'m> {
    frames: Vec<Frame<'m>>,
    registers: Registers,
    objects: Vec<u64>,
    position: Position,
}

impl<'m> Thread<'m> {
    pub fn new(position: Position) -> Thread<'m> {
        Thread { frames: Vec::new(), registers: Registers::default(), objects: Vec::new(), position }
    }

    fn with<T>(&mut self, world: &mut Interpreter<'m>, work: impl FnOnce(&mut Machine<'_, 'm>) -> T) -> T {
        let Thread { frames, registers, objects, position } =
            std::mem::replace(self, Thread::new(self.position));
        let mut machine = Machine { world, frames, registers, objects, position, scratch: Lanes::new() };
        let outcome = work(&mut machine);
        (self.frames, self.registers, self.objects) = (machine.frames, machine.registers, machine.objects);
        outcome
    }

    pub fn start(
        &mut self,
        world: &mut Interpreter<'m>,
        func: &'m Function,
        args: &[Datum],
    ) -> Result<(), Fault> {
        let mut params = func.signature.params.clone();
        params.extend(args[params.len()..].iter().map(|arg| Param::from(arg.ty)));
        self.with(world, |machine| machine.enter(func, &params, args.to_vec()))
    }

    pub fn resume(&mut self, world: &mut Interpreter<'m>) -> Result<Stop<'m>, Fault> {
        self.with(world, |machine| machine.run())
    }

    /// Sets the result of the instruction at which it waits.
    pub fn give(&mut self, result: Lane) {
        let frame = self.frames.last().expect("a function is running");
        self.registers.set(frame.program.steps[frame.step - 1].results[0].start, &[result]);
    }

    pub fn end(mut self, world: &mut Interpreter<'m>) {
        self.with(world, |machine| machine.free_objects(0));
    }
}

/// Runs a function that is no kernel, as a workgroup of one.
pub(super) fn run<'m>(
    world: &mut Interpreter<'m>,
    func: &'m Function,
    args: &[Datum],
) -> Result<Vec<Datum>, Fault> {
    let mut thread = Thread::new(Position::ALONE);
    let outcome = thread.start(world, func, args).and_then(|()| {
        loop {
            match thread.resume(world)? {
                Stop::Done(results) => break Ok(results),
                Stop::Wait(wait) => wait.operand.into_iter().for_each(|own| thread.give(own)),
            }
        }
    });
    thread.end(world);
    outcome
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
                let lane = eval::lanewise(data.opcode, data.flags, &data.imm, from, to.ty, args)?;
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

/// Memory. Each leaves any result in `scratch`.
impl Machine<'_, '_> {
    fn access(&mut self, program: &Program, step: &Step) -> Result<(), Fault> {
        use Opcode::*;
        let lanes = |index: usize| self.registers.get(program, step.args[index]);
        let (memory, opcode) = (&mut self.world.memory, step.data.opcode);
        let align = step.data.access().map_or(Align::ONE, |access| access.align);
        let pointer = |index: usize| address(lanes(index)[0], align);
        match opcode {
            Load => memory.load_lanes(step.results[0].ty, pointer(0)?, &mut self.scratch)?,
            Store => memory.store_lanes(step.args[1].ty, pointer(0)?, lanes(1))?,
            MaskedLoad | MaskedStore => {
                let (ty, mask) =
                    (step.results.first().unwrap_or(&step.args[1]).ty.lane(), step.args.len() - 1);
                for (lane, on) in lanes(mask).iter().enumerate() {
                    let place =
                        || pointer(0).map(|base| base.wrapping_add(lane as u64 * u64::from(ty.bytes())));
                    match (on.truth(step.args[mask].ty).ok_or_else(|| relied_on("the mask"))?, opcode) {
                        (true, MaskedLoad) => memory.load_lanes(ty, place()?, &mut self.scratch)?,
                        (true, _) => memory.store_lanes(ty, place()?, &lanes(1)[lane..=lane])?,
                        (false, _) => self.scratch.push(Lane::known(0)),
                    }
                }
            }
            MemCopy | MemMove | MemSet => match known(lanes(2)[0], "the size")? as u64 {
                0 => {}
                size if opcode == MemSet => memory.fill(pointer(0)?, lanes(1)[0], size)?,
                size if opcode == MemCopy && (1..size).contains(&pointer(0)?.abs_diff(pointer(1)?)) => {
                    return Err(Fault::new(FaultKind::Memory, "the ranges of a `memcopy` overlap"));
                }
                size => memory.copy(pointer(0)?, pointer(1)?, size)?,
            },
            Matmul => {
                let Imm::Matmul(form) = step.data.imm else { unreachable!("the instruction is verified") };
                let args: Vec<Lane> = (0..step.args.len()).map(|index| lanes(index)[0]).collect();
                matmul::run(
                    memory,
                    &mut self.world.fuel,
                    form,
                    &args,
                    eval::arithmetic(self.world.flush_subnormals),
                )?;
            }
            Prefetch | Fence => {}
            WorkgroupMemory => self.scratch.push(Lane::known(self.position.memory.into())),
            Invocation => {
                let Imm::Invocation(id) = step.data.imm else { unreachable!("the instruction is verified") };
                self.scratch.push(Lane::known(self.position.id(id, self.world.subgroup_size.get()).into()));
            }
            ThreadLocal => self.scratch.push(lanes(0)[0]),
            AtomicLoad | AtomicStore | AtomicUpdate | CompareSwap => return self.atomic(program, step),
            VaStart => {
                let list =
                    self.frames.last().and_then(|frame| frame.va_list).expect("the function is variadic");
                memory.write(pointer(0)?, &list.bytes())?;
            }
            _ => return self.stack(step, step.args.first().map(|&arg| self.registers.first(program, arg))),
        }
        Ok(())
    }

    fn atomic(&mut self, program: &Program, step: &Step) -> Result<(), Fault> {
        let arg = |index: usize| self.registers.first(program, step.args[index]);
        let ty = step.results.first().unwrap_or_else(|| &step.args[1]).ty;
        let place = address(arg(0), Align::of_lane(ty))?;
        self.world.memory.load_lanes(ty, place, &mut self.scratch)?;
        let old = self.scratch[0];
        let combine = |opcode| eval::lanewise(opcode, Flags::NONE, &Imm::None, ty, ty, [old, arg(1), old]);
        let new = match (step.data.opcode, &step.data.imm) {
            (Opcode::AtomicLoad, _) => return Ok(()),
            (Opcode::CompareSwap, _) => {
                match known(old, "the old value")? == known(arg(1), "the expected value")? {
                    true => arg(2),
                    false => old,
                }
            }
            (_, Imm::Atomic(AtomicOp::Add, _)) => combine(Opcode::Add)?,
            (_, Imm::Atomic(AtomicOp::And, _)) => combine(Opcode::And)?,
            (_, Imm::Atomic(AtomicOp::Or, _)) => combine(Opcode::Or)?,
            (_, Imm::Atomic(AtomicOp::Xor, _)) => combine(Opcode::Xor)?,
            _ => arg(1),
        };
        self.world.memory.store_lanes(ty, place, &[new])
    }

    fn stack(&mut self, step: &Step, operand: Option<Lane>) -> Result<(), Fault> {
        let operand = operand.map(|lane| known(lane, "the operand")).transpose()?.unwrap_or(0) as u64;
        if step.data.opcode == Opcode::StackRestore {
            let oldest = self.frame().objects;
            let mark = self.objects[oldest..].iter().rposition(|&object| object == operand);
            let mark =
                mark.ok_or_else(|| Fault::new(FaultKind::Memory, "the mark is not from this call's stack"))?;
            self.free_objects(oldest + mark + 1);
        } else {
            // A mark is an object of no bytes.
            let align = if let Imm::Align(align) = step.data.imm { align } else { Align::ONE };
            let object = self.push_object(operand, align)?;
            self.scratch.push(Lane::known(object.into()));
        }
        Ok(())
    }

    fn push_object(&mut self, size: u64, align: Align) -> Result<u64, Fault> {
        self.world.memory.create(size, align, Role::Stack).inspect(|&object| self.objects.push(object))
    }

    fn free_objects(&mut self, kept: usize) {
        self.objects.drain(kept..).for_each(|object| self.world.memory.release(object));
    }
}

/// Calls.
impl<'m> Machine<'_, 'm> {
    fn call(&mut self, program: &Program, step: &Step, index: usize) -> Result<Next, Fault> {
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

    fn enter(&mut self, func: &'m Function, passed: &[Param], args: Vec<Datum>) -> Result<(), Fault> {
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

    fn leave(&mut self, results: Vec<Datum>) -> Result<Next, Fault> {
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
