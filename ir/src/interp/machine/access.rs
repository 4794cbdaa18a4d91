//! Steps that touch memory, the stack or the invocation's place. Each leaves any result in `scratch`.

use super::{Machine, address, known, relied_on};
use crate::eval::{self, Operation};
use crate::interp::memory::Role;
use crate::interp::program::{Program, Step};
use crate::interp::{Fault, FaultKind, Lane, matmul};
use crate::{Align, Imm, Opcode};

impl Machine<'_, '_> {
    pub(super) fn access(&mut self, program: &Program, step: &Step) -> Result<(), Fault> {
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
        let new = match (step.data.opcode, &step.data.imm) {
            (Opcode::AtomicLoad, _) => return Ok(()),
            (Opcode::CompareSwap, _) => {
                match known(old, "the old value")? == known(arg(1), "the expected value")? {
                    true => arg(2),
                    false => old,
                }
            }
            (_, Imm::Atomic(update, _)) if let Some(opcode) = update.opcode() => {
                eval::lanewise(Operation::plain(opcode, ty, ty), [old, arg(1), old])?
            }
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

    pub(super) fn push_object(&mut self, size: u64, align: Align) -> Result<u64, Fault> {
        self.world.memory.create(size, align, Role::Stack).inspect(|&object| self.objects.push(object))
    }

    pub(super) fn free_objects(&mut self, kept: usize) {
        self.objects.drain(kept..).for_each(|object| self.world.memory.release(object));
    }
}
