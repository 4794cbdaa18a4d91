//! Register allocation. This is the only module that knows of `regalloc2`, whose checker replays
//! the result in builds with debug assertions.

use std::cell::Cell;
use std::ops::Range;

use hemi_ir::{EntityRef, SecondaryMap};
use regalloc2 as ra;

use super::code::{Bank, BlockId, Code, Constraint, InstId, Literal, Op, Operand, Reg, Role, Traits};

/// The registers that a function may use, as a bit set for each [`Bank`].
pub(crate) struct RegisterFile {
    pub(crate) usable: [u64; 3],
    /// Those that a callee must restore.
    pub(crate) preserved: [u64; 3],
    /// Those among them that a call destroys all the same: a link register, or one that is saved only in part.
    pub(crate) clobbered: [u64; 3],
    /// Those that are taken last: the preserved ones, and those with longer encodings.
    pub(crate) costly: [u64; 3],
}

impl RegisterFile {
    pub(super) fn count(&self, bank: Bank) -> u32 {
        self.usable[bank as usize].count_ones()
    }
}

/// The numbers in a set of registers.
pub(crate) fn members(set: u64) -> impl DoubleEndedIterator<Item = u8> + Clone {
    (0..64 - set.leading_zeros() as u8).filter(move |number| set >> number & 1 != 0)
}

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// In the register of its bank with this number.
    Register(u8),
    /// At this offset in the spill area.
    Spill(u32),
    /// In the constant pool.
    Literal(Literal),
}

/// An instruction, or a move that the allocator added.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// The operands' locations start at this index of [`Allocated::locations`].
    Inst(InstId, u32),
    Copy {
        bank: Bank,
        bytes: u8,
        from: Location,
        to: Location,
    },
}

/// The result of allocation.
pub(crate) struct Allocated {
    steps: Vec<Step>,
    blocks: SecondaryMap<BlockId, Range<u32>>,
    locations: Vec<Location>,
    pub(super) spill_bytes: u64,
}

impl Allocated {
    pub(crate) fn steps(&self, block: BlockId) -> &[Step] {
        let Range { start, end } = self.blocks[block];
        &self.steps[start as usize..end as usize]
    }

    /// The locations of the operands of a [`Step::Inst`].
    pub(super) fn locations<I>(&self, code: &Code<I>, inst: InstId, start: u32) -> &[Location] {
        &self.locations[start as usize..][..code.operands(inst).len()]
    }

    /// Calls `visit` with the bank and the location of everything that a step reads or writes.
    pub(super) fn visit<I>(&self, code: &Code<I>, step: Step, mut visit: impl FnMut(Bank, Location)) {
        match step {
            Step::Copy { bank, from, to, .. } => [from, to].into_iter().for_each(|at| visit(bank, at)),
            Step::Inst(inst, start) => {
                let pairs = code.operands(inst).iter().zip(self.locations(code, inst, start));
                pairs.for_each(|(operand, &at)| visit(code.regs[operand.reg].bank, at));
            }
        }
    }
}

const SLOT_BYTES: u32 = 8;
/// After a function of so many instructions, the allocator's buffers are too large to keep.
const MAX_KEPT_INSTS: usize = 4096;

thread_local! {
/// The allocator's buffers, kept from one function to the next.
static CONTEXT: Cell<Option<Box<ra::Ctx>>> = const { Cell::new(None) };
}

fn class(bank: Bank) -> ra::RegClass {
    [ra::RegClass::Int, ra::RegClass::Float, ra::RegClass::Vector][bank as usize]
}

fn register_set(bank: Bank, set: u64) -> ra::PRegSet {
    members(set).map(|number| ra::PReg::new(number.into(), class(bank))).collect()
}

/// Lists of items in one array.
struct Lists<T> {
    items: Vec<T>,
    ends: Vec<u32>,
}

impl<T> Lists<T> {
    fn with_capacity(lists: usize, items: usize) -> Lists<T> {
        let mut ends = Vec::with_capacity(lists + 1);
        ends.push(0);
        Lists { items: Vec::with_capacity(items), ends }
    }

    fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.ends.push(self.items.len() as u32);
    }

    fn get(&self, index: usize) -> &[T] {
        &self.items[self.ends[index] as usize..self.ends[index + 1] as usize]
    }
}

/// The code as the allocator wants it: blocks and instructions numbered in order, registers densely.
struct Problem<'a, I> {
    code: &'a Code<I>,
    insts: Lists<InstId>,
    /// For each terminator, whether it has successors.
    exits: Vec<Option<bool>>,
    operands: Lists<ra::Operand>,
    successors: Lists<ra::Block>,
    predecessors: Lists<ra::Block>,
    params: Lists<ra::VReg>,
    args: Lists<ra::VReg>,
    registers: usize,
    volatile: ra::PRegSet,
}

impl<'a, I> Problem<'a, I> {
    fn new(code: &'a Code<I>, file: &RegisterFile) -> Problem<'a, I> {
        let blocks = code.order.len();
        let count = code.order.iter().map(|&block| code.blocks[block].insts.len()).sum();
        let mut positions = SecondaryMap::with_capacity(code.blocks.len());
        code.order.iter().enumerate().for_each(|(position, &block)| positions[block] = position);
        let mut numbers = vec![u32::MAX; code.regs.len()];
        let mut registers = 0;
        let mut virtual_register = |reg: Reg| {
            if numbers[reg.index()] == u32::MAX {
                numbers[reg.index()] = registers;
                registers += 1;
            }
            ra::VReg::new(numbers[reg.index()] as usize, class(code.regs[reg].bank))
        };

        let volatile = |bank: Bank| {
            let kept = file.preserved[bank as usize] & !file.clobbered[bank as usize];
            register_set(bank, file.usable[bank as usize] & !kept)
        };
        let mut problem = Problem {
            code,
            insts: Lists::with_capacity(blocks, count),
            exits: Vec::with_capacity(count),
            operands: Lists::with_capacity(count, 3 * count),
            successors: Lists::with_capacity(blocks, 2 * blocks),
            predecessors: Lists::with_capacity(blocks, 2 * blocks),
            params: Lists::with_capacity(blocks, blocks),
            args: Lists::with_capacity(blocks, blocks),
            registers: 0,
            volatile: volatile(Bank::Integer) | volatile(Bank::Vector) | volatile(Bank::Auxiliary),
        };
        let mut edges = Vec::with_capacity(2 * blocks);
        for (position, block) in code.order.iter().map(|&block| &code.blocks[block]).enumerate() {
            problem.insts.push(block.insts.iter().copied());
            problem.exits.resize(problem.insts.items.len() - 1, None);
            problem.exits.push(Some(!block.successors.is_empty()));
            problem.successors.push(block.successors.iter().map(|&next| ra::Block::new(positions[next])));
            edges.extend(block.successors.iter().map(|&next| (positions[next], position)));
            problem.params.push(block.params.iter().copied().map(&mut virtual_register));
            for &inst in &block.insts {
                let operands = code.operands(inst).iter().filter(|o| o.constraint != Constraint::Literal);
                problem
                    .operands
                    .push(operands.map(|o| convert(o, virtual_register(o.reg), code.operands(inst))));
            }
            problem.args.push(block.args.iter().copied().map(&mut virtual_register));
        }
        edges.sort_unstable();
        let mut edges = edges.into_iter().peekable();
        for position in 0..blocks {
            let into = std::iter::from_fn(|| edges.next_if(|&(to, _)| to == position));
            problem.predecessors.push(into.map(|(_, from)| ra::Block::new(from)));
        }
        problem.registers = registers as usize;
        problem
    }
}

fn convert(operand: &Operand, reg: ra::VReg, all: &[Operand]) -> ra::Operand {
    let constraint = match operand.constraint {
        Constraint::Below(limit) => ra::OperandConstraint::Limit(limit.into()),
        Constraint::Fixed(number) => {
            ra::OperandConstraint::FixedReg(ra::PReg::new(number.into(), reg.class()))
        }
        Constraint::Tied(index) => {
            let before = all[..usize::from(index)].iter();
            ra::OperandConstraint::Reuse(
                before.filter(|other| other.constraint != Constraint::Literal).count(),
            )
        }
        _ if operand.memory => ra::OperandConstraint::Any,
        _ => ra::OperandConstraint::Reg,
    };
    let (kind, position) = match operand.role {
        Role::Use => (ra::OperandKind::Use, ra::OperandPos::Early),
        Role::LateUse => (ra::OperandKind::Use, ra::OperandPos::Late),
        Role::Def => (ra::OperandKind::Def, ra::OperandPos::Late),
    };
    ra::Operand::new(reg, constraint, kind, position)
}

impl<I> ra::Function for Problem<'_, I> {
    fn num_insts(&self) -> usize {
        self.insts.items.len()
    }

    fn num_blocks(&self) -> usize {
        self.code.order.len()
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block::new(0)
    }

    fn block_insns(&self, block: ra::Block) -> ra::InstRange {
        let bound = |index: usize| ra::Inst::new(self.insts.ends[index] as usize);
        ra::InstRange::new(bound(block.index()), bound(block.index() + 1))
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        self.successors.get(block.index())
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        self.predecessors.get(block.index())
    }

    fn block_params(&self, block: ra::Block) -> &[ra::VReg] {
        self.params.get(block.index())
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        self.exits[inst.index()] == Some(false)
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        self.exits[inst.index()] == Some(true)
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, _: usize) -> &[ra::VReg] {
        self.args.get(block.index())
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[ra::Operand] {
        self.operands.get(inst.index())
    }

    fn inst_clobbers(&self, inst: ra::Inst) -> ra::PRegSet {
        if !self.code.has(self.insts.items[inst.index()], Traits::CALL) {
            return ra::PRegSet::empty();
        }
        let mut clobbers = self.volatile;
        for operand in
            self.inst_operands(inst).iter().filter(|operand| operand.kind() == ra::OperandKind::Def)
        {
            if let ra::OperandConstraint::FixedReg(result) = operand.constraint() {
                clobbers.remove(result);
            }
        }
        clobbers
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn spillslot_size(&self, class: ra::RegClass) -> usize {
        let vector = self.code.needs.vector_bytes.max(SLOT_BYTES);
        if class == ra::RegClass::Float { (vector / SLOT_BYTES) as usize } else { 1 }
    }

    fn is_block_cold(&self, block: ra::Block) -> bool {
        self.code.blocks[self.code.order[block.index()]].cold
    }
}

/// Allocates registers. The error completes a sentence that starts with the function's name.
pub(super) fn allocate<I>(code: &Code<I>, file: &RegisterFile) -> Result<Allocated, String> {
    let problem = Problem::new(code, file);
    let sets = |mask: fn(u64) -> u64| {
        Bank::ALL
            .map(|bank| register_set(bank, file.usable[bank as usize] & mask(file.costly[bank as usize])))
    };
    let machine = ra::MachineEnv {
        preferred_regs_by_class: sets(|costly| !costly),
        non_preferred_regs_by_class: sets(|costly| costly),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let options = ra::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
    // A panic in the allocator leaves a fresh context behind.
    let mut context = CONTEXT.take().unwrap_or_default();
    let output = ra::run_with_ctx(&problem, &machine, &options, &mut context)
        .map_err(|error| format!("could not be given registers, which is a bug in hemi: {error}"))?;
    // The checker takes time that grows with the square of the size.
    if cfg!(debug_assertions) && problem.insts.items.len() < 2000 {
        let mut checker = ra::checker::Checker::new(&problem, &machine);
        checker.prepare(output);
        checker.run().expect("the allocation keeps every value");
    }
    let mut allocated = collect(&problem, output);
    CONTEXT.set(Some(context).filter(|_| problem.insts.items.len() < MAX_KEPT_INSTS));
    if code.needs.vector_bytes > 16 {
        size_vector_copies(code, &mut allocated);
    }
    Ok(allocated)
}

fn collect<I>(problem: &Problem<I>, output: &ra::Output) -> Allocated {
    let code = problem.code;
    let location = |allocation: ra::Allocation| match (allocation.as_reg(), allocation.as_stack()) {
        (Some(reg), _) => Location::Register(reg.hw_enc() as u8),
        (_, Some(slot)) => Location::Spill(slot.index() as u32 * SLOT_BYTES),
        _ => unreachable!("every operand is allocated"),
    };
    let copy =
        |bank, from, to| Step::Copy { bank, bytes: if bank == Bank::Vector { 16 } else { 8 }, from, to };
    let mut allocated = Allocated {
        steps: Vec::with_capacity(problem.insts.items.len() + output.edits.len()),
        blocks: SecondaryMap::with_capacity(code.blocks.len()),
        locations: Vec::with_capacity(output.allocs.len()),
        spill_bytes: output.num_spillslots as u64 * u64::from(SLOT_BYTES),
    };
    for (position, &block) in code.order.iter().enumerate() {
        let start = allocated.steps.len() as u32;
        for item in output.block_insts_and_edits(problem, ra::Block::new(position)) {
            allocated.steps.push(match item {
                ra::InstOrEdit::Edit(&ra::Edit::Move { from, to }) => {
                    let register = from.as_reg().or(to.as_reg()).expect("a move has a register at one end");
                    copy(Bank::ALL[register.class() as usize], location(from), location(to))
                }
                ra::InstOrEdit::Inst(index) => {
                    let inst = problem.insts.items[index.index()];
                    let first = allocated.locations.len() as u32;
                    let mut allocations = output.inst_allocs(index).iter().copied().map(location);
                    allocated.locations.extend(code.operands(inst).iter().filter_map(|operand| {
                        match operand.constraint {
                            Constraint::Literal => {
                                code.regs[operand.reg].recipe?.literal.map(Location::Literal)
                            }
                            _ => allocations.next(),
                        }
                    }));
                    match (&code.insts[inst].op, &allocated.locations[first as usize..]) {
                        (Op::Copy, &[to, from]) if to == from => continue,
                        (Op::Copy, &[to, from]) => copy(code.regs[code.operands(inst)[0].reg].bank, from, to),
                        _ => Step::Inst(inst, first),
                    }
                }
            });
        }
        allocated.blocks[block] = start..allocated.steps.len() as u32;
    }
    allocated
}

/// Finds how wide each copy of a vector register must be, which the allocator does not say.
///
/// A live value has the same type on every path to a block, so any one path tells its width.
fn size_vector_copies<I>(code: &Code<I>, allocated: &mut Allocated) {
    let mut in_slots = vec![16; (allocated.spill_bytes / u64::from(SLOT_BYTES)) as usize];
    let mut visited = vec![false; code.blocks.len()];
    let mut pending = vec![(code.order[0], [16_u8; 32])];
    while let Some((block, mut in_registers)) = pending.pop() {
        if std::mem::replace(&mut visited[block.index()], true) {
            continue;
        }
        let Range { start, end } = allocated.blocks[block];
        for step in &mut allocated.steps[start as usize..end as usize] {
            match step {
                Step::Inst(inst, first) => {
                    for (operand, at) in
                        code.operands(*inst).iter().zip(&allocated.locations[*first as usize..])
                    {
                        let data = code.regs[operand.reg];
                        if let (Location::Register(number), Role::Def, Bank::Vector) =
                            (at, operand.role, data.bank)
                        {
                            in_registers[usize::from(*number)] = data.bytes;
                        }
                    }
                }
                Step::Copy { bank: Bank::Vector, bytes, from, to } => {
                    *bytes = match *from {
                        Location::Register(number) => in_registers[usize::from(number)],
                        Location::Spill(offset) => in_slots[(offset / SLOT_BYTES) as usize],
                        Location::Literal(_) => unreachable!("the allocator moves no literal"),
                    };
                    match *to {
                        Location::Register(number) => in_registers[usize::from(number)] = *bytes,
                        Location::Spill(offset) => {
                            // A slot may serve values of several widths; it counts as the widest.
                            let slot = &mut in_slots[(offset / SLOT_BYTES) as usize];
                            *slot = (*slot).max(*bytes);
                            *bytes = *slot;
                        }
                        Location::Literal(_) => unreachable!("the allocator moves no literal"),
                    }
                }
                Step::Copy { .. } => {}
            }
        }
        pending.extend(code.blocks[block].successors.iter().map(|&next| (next, in_registers)));
    }
}
