//! A running call as a value, so that the invocations of a workgroup can take turns.

use super::{Frame, Machine, Registers};
use crate::eval::Lanes;
use crate::interp::workgroups::Position;
use crate::interp::{Datum, Fault, Interpreter, Lane};
use crate::{Function, Inst, Param, Symbol};

/// Why a thread stopped running.
pub enum Stop<'m> {
    Done(Vec<Datum>),
    Wait(Wait<'m>),
}

/// A thread at an instruction that waits for its workgroup.
pub struct Wait<'m> {
    pub func: &'m Function,
    pub inst: Inst,
    pub operand: Option<Lane>,
    /// The function and the step of each frame.
    pub path: Vec<(Symbol, usize)>,
}

/// A call that can be set aside while others run.
pub struct Thread<'m> {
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
pub fn run<'m>(world: &mut Interpreter<'m>, func: &'m Function, args: &[Datum]) -> Result<Vec<Datum>, Fault> {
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
