//! Runs a kernel: one workgroup after another, and in each the invocations in turn, each until it waits or ends.

use super::machine::{Stop, Thread, Wait};
use super::memory::Role;
use super::{Datum, Fault, FaultKind, Interpreter, Lane};
use crate::{Align, Function, Imm, InvocationId, Type, Workgroup, eval, text};

/// Where an invocation is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub workgroup: Workgroup,
    /// The address of the workgroup's memory.
    pub memory: u64,
    groups: [u32; 3],
    group: [u32; 3],
    index: u32,
}

impl Position {
    pub const ALONE: Position =
        Position { workgroup: Workgroup::ALONE, memory: 0, groups: [1; 3], group: [0; 3], index: 0 };

    pub fn id(&self, id: InvocationId, subgroup_size: u32) -> u32 {
        use InvocationId::*;
        let (size, axis) = (self.workgroup.size, id.axis().unwrap_or(0));
        let local = self.index / size[..axis].iter().product::<u32>() % size[axis];
        match id {
            GlobalX | GlobalY | GlobalZ => self.group[axis].wrapping_mul(size[axis]).wrapping_add(local),
            LocalX | LocalY | LocalZ => local,
            GroupX | GroupY | GroupZ => self.group[axis],
            GroupsX | GroupsY | GroupsZ => self.groups[axis],
            LocalIndex => self.index,
            Subgroup => self.index / subgroup_size,
            Subgroups => self.workgroup.invocations().div_ceil(subgroup_size),
            Lane => self.index % subgroup_size,
        }
    }
}

pub(super) fn dispatch<'m>(
    world: &mut Interpreter<'m>,
    (func, workgroup): (&'m Function, Workgroup),
    args: &[Datum],
    groups: [u32; 3],
) -> Result<(), Fault> {
    if groups.contains(&0) {
        return Ok(());
    }
    let [columns, rows, layers] = groups;
    for group in (0..layers).flat_map(|z| (0..rows).flat_map(move |y| (0..columns).map(move |x| [x, y, z]))) {
        let memory = world.memory.create(workgroup.memory.into(), Align::of_lane(Type::I128), Role::Stack)?;
        let positions =
            (0..workgroup.invocations()).map(|index| Position { workgroup, memory, groups, group, index });
        let mut threads: Vec<Thread> = positions.map(Thread::new).collect();
        let started = threads.iter_mut().try_for_each(|thread| thread.start(world, func, args));
        let outcome = started.and_then(|()| run_together(world, &mut threads));
        threads.into_iter().for_each(|thread| thread.end(world));
        world.memory.release(memory);
        outcome?;
    }
    Ok(())
}

fn run_together<'m>(world: &mut Interpreter<'m>, threads: &mut [Thread<'m>]) -> Result<(), Fault> {
    loop {
        let mut waits: Vec<Wait> = Vec::new();
        for thread in threads.iter_mut() {
            if let Stop::Wait(wait) = thread.resume(world)? {
                waits.push(wait);
            }
        }
        let Some(first) = waits.first() else { return Ok(()) };
        if waits.len() < threads.len() || waits.iter().any(|wait| wait.path != first.path) {
            let (module, func) = (world.module, first.func);
            let message = format!(
                "in @{}: only some invocations of the workgroup get here\n    {}",
                module.symbols[func.symbol].name().escape_debug(),
                text::print_inst(func, &module.symbols, first.inst)
            );
            let diagnostic = module.files.diagnostic(func.loc(first.inst), message).into();
            return Err(Fault { kind: FaultKind::Divergence, diagnostic });
        }
        let Imm::Subgroup(step, width) = first.func[first.inst].imm else { continue };
        let (ty, arithmetic) =
            (first.func.ty(first.func.result(first.inst)), eval::arithmetic(world.flush_subnormals));
        let width = width.map_or(world.subgroup_size.get() as usize, usize::from);
        for (threads, waits) in threads.chunks_mut(width).zip(waits.chunks(width)) {
            let mut lanes: Vec<Lane> = waits.iter().filter_map(|wait| wait.operand).collect();
            while lanes.len() > 1 {
                let combine = |pair: &[Lane]| match *pair {
                    [a, b] => arithmetic(eval::Operation::plain(step, ty, ty), [a, b, b]),
                    _ => Ok(pair[0]),
                };
                lanes = lanes.chunks(2).map(combine).collect::<Result<_, _>>()?;
            }
            threads.iter_mut().for_each(|thread| thread.give(lanes[0]));
        }
    }
}
