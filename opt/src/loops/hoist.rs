//! Moves out of a loop what every trip would compute alike, and keeps in a value a location that
//! every trip writes.

use std::cell::OnceCell;

use hemi_ir::ssa::SsaBuilder;
use hemi_ir::{Block, Effects, EntitySet, Function, Inst, Opcode, Symbols, Value};

use smallvec::SmallVec;

use super::form::{self, Form};
use crate::analysis::alias::{Aliases, Location, accessed_type, split_offset};
use crate::context::{Changed, Context, Flow};
use crate::edit;

/// Loads are hoisted from loops with at most so many instructions that touch memory.
const MOST_ACCESSES: usize = 128;

/// What only some trips need may cost a register throughout for nothing, so a loop hoists no more of it than this.
const MOST_SPECULATED: usize = 12;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    if flow.loops.inner_first().len() == 0 {
        return Changed::Nothing;
    }
    let aliases = OnceCell::new();
    let (mut hoisted, mut stores) = (false, Vec::new());
    for id in flow.loops.inner_first() {
        let mut hoister = Hoister::new(func, &flow, (&aliases, cx.symbols), Form::of(&flow, id));
        hoisted |= hoister.hoist(func);
        if flow.loops[id].children.is_empty() {
            stores.extend(hoister.promotable(func).into_iter().map(|accesses| (hoister.form, accesses)));
        }
    }
    let promoted = !stores.is_empty();
    promote(func, &flow, stores);
    Changed::Code.when(hoisted).max(Changed::Flow.when(promoted))
}

struct Hoister<'a, 's> {
    flow: &'a Flow,
    /// Most loops ask nothing of the aliases, so those are analysed on demand.
    aliases: (&'a OnceCell<Aliases<'s>>, &'s Symbols),
    form: Form,
    /// The loop's instructions that touch memory, unless they are too many.
    accesses: OnceCell<Option<Vec<Inst>>>,
    /// The last block that runs whenever the loop is entered, calls aside.
    certain: Block,
    /// Invariant values that cost nothing where they are used, and move only with a user.
    lingering: EntitySet<Value>,
}

impl<'a, 's> Hoister<'a, 's> {
    fn new(
        func: &Function,
        flow: &'a Flow,
        aliases: (&'a OnceCell<Aliases<'s>>, &'s Symbols),
        form: Form,
    ) -> Hoister<'a, 's> {
        // An inner loop may never end, which is as good as leaving.
        let inner_headers = flow.loops[form.id].children.iter().map(|&inner| flow.loops[inner].header);
        let stops = form.exits(func, &flow.loops).map(|exit| exit.block).chain(inner_headers);
        let certain = stops.fold(form.latch, |certain, stop| flow.dominators.common(certain, stop));
        Hoister { flow, aliases, form, accesses: OnceCell::new(), certain, lingering: EntitySet::new() }
    }

    fn body(&self, func: &Function) -> impl Iterator<Item = Inst> {
        self.flow.loops[self.form.id].blocks.iter().flat_map(|&block| func.body(block)).copied()
    }

    fn accesses(&self, func: &Function) -> Option<&[Inst]> {
        let touches = |&inst: &Inst| {
            func[inst].effects().contains(Effects::READS) || func[inst].effects().contains(Effects::WRITES)
        };
        let find = || {
            Some(self.body(func).filter(touches).collect::<Vec<_>>()).filter(|all| all.len() <= MOST_ACCESSES)
        };
        self.accesses.get_or_init(find).as_deref()
    }

    fn aliases(&self, func: &Function) -> &Aliases<'s> {
        self.aliases.0.get_or_init(|| Aliases::new(func, &self.flow.cfg, self.aliases.1))
    }

    fn is_invariant(&self, func: &Function, value: Value) -> bool {
        self.lingering.contains(value) || self.flow.loops.is_invariant(self.form.id, func, value)
    }

    fn hoist(&mut self, func: &mut Function) -> bool {
        let (flow, id) = (self.flow, self.form.id);
        let own_blocks =
            || flow.loops[id].blocks.iter().filter(move |&&block| flow.loops.innermost(block) == Some(id));

        let (mut changed, mut may_have_left, mut speculated) = (false, false, 0);
        for &block in own_blocks() {
            // An inner loop's preheader holds what that loop needs, whether or not a guard may skip it.
            let is_on_every_trip = flow.dominators.dominates(block, self.form.latch)
                || func.successors(block).any(|next| flow.loops.depth(next) > flow.loops.depth(block));
            let is_rare = func.is_cold(block) && !func.is_cold(self.form.header);
            for index in 0..func.body(block).len() {
                let inst = func.body(block)[index];
                let data = &func[inst];
                let is_certain = !may_have_left && flow.dominators.dominates(block, self.certain);
                may_have_left |= data.effects() == Effects::ALL;
                if is_rare
                    || !data.args.iter().all(|&arg| self.is_invariant(func, arg))
                    || !self.may_move(func, inst, is_certain)
                {
                    continue;
                }
                let is_free = match data.opcode {
                    Opcode::PtrAdd => func.as_bits(data.args[1]).is_some(),
                    Opcode::ICmp => func.ty(func.result(inst)).bits() == 1,
                    _ => false,
                };
                if is_free {
                    self.lingering.insert(func.result(inst));
                } else if speculated < MOST_SPECULATED || is_on_every_trip {
                    speculated += usize::from(!is_on_every_trip);
                    self.move_out(func, inst);
                    changed = true;
                }
            }
        }
        for &block in own_blocks().filter(|_| changed) {
            func.retain_insts(block, |func, inst| func.inst_block(inst) == block);
        }
        changed
    }

    fn may_move(&self, func: &Function, inst: Inst, is_certain: bool) -> bool {
        match Location::of(func, inst).and_then(|location| Some((location, self.accesses(func)?))) {
            Some((location, accesses)) => {
                func[inst].opcode == Opcode::Load
                    && (is_certain || self.aliases(func).is_readable(func, inst))
                    && !accesses.iter().any(|&other| self.aliases(func).may_write(func, other, location))
            }
            None => func.is_speculatable(inst) || (is_certain && func[inst].effects() == Effects::FAULTS),
        }
    }

    /// Appends an instruction to the preheader, after its operands. It stays listed in its old block.
    fn move_out(&mut self, func: &mut Function, inst: Inst) {
        let mut pending = SmallVec::<[Inst; 4]>::from_elem(inst, 1);
        while let Some(&inst) = pending.last() {
            match func[inst].args.iter().find(|&&arg| self.lingering.contains(arg)) {
                Some(&arg) => {
                    self.lingering.remove(arg);
                    pending.extend(func.def_inst(arg));
                }
                None => {
                    func.append(self.form.preheader, inst);
                    pending.pop();
                }
            }
        }
    }

    /// For each location that can live in a value: its accesses, of which the first is a store that every trip runs.
    fn promotable(&mut self, func: &Function) -> Vec<Vec<Inst>> {
        let is_fixed_store = |inst: Inst| {
            func[inst].opcode == Opcode::Store
                && self.flow.loops.is_invariant(self.form.id, func, split_offset(func, func[inst].args[0]).0)
        };
        if !self.body(func).any(is_fixed_store) {
            return Vec::new();
        }
        let accesses =
            self.accesses(func).filter(|all| all.iter().all(|&inst| func[inst].effects() != Effects::ALL));
        let accesses: Vec<Inst> = accesses
            .into_iter()
            .flatten()
            .copied()
            .filter(|&inst| func.inst_block(inst) != self.form.preheader)
            .collect();
        let mut groups: Vec<Vec<Inst>> = Vec::new();
        for &store in accesses.iter().filter(|&&inst| func[inst].opcode == Opcode::Store) {
            let Some(location) = Location::of(func, store) else { continue };
            if !self.flow.loops.is_invariant(self.form.id, func, location.base)
                || !self.flow.dominators.dominates(func.inst_block(store), self.certain)
                || groups.iter().any(|group| group.contains(&store))
            {
                continue;
            }
            let touches = |&inst: &Inst| {
                self.aliases(func).may_write(func, inst, location)
                    || self.aliases(func).may_read(func, inst, location)
            };
            let is_alike = |&inst: &Inst| {
                matches!(func[inst].opcode, Opcode::Load | Opcode::Store)
                    && Location::of(func, inst) == Some(location)
                    && accessed_type(func, inst) == accessed_type(func, store)
            };
            let others = accesses.iter().copied().filter(|&inst| inst != store).filter(touches);
            let group: Vec<Inst> = [store].into_iter().chain(others).collect();
            groups.extend(group.iter().all(is_alike).then_some(group));
        }
        groups
    }
}

/// Loads each location before its loop, and stores it on every way out.
fn promote(func: &mut Function, flow: &Flow, locations: Vec<(Form, Vec<Inst>)>) {
    let mut ssa = SsaBuilder::default();
    for of_one_loop in locations.chunk_by(|a, b| a.0.id == b.0.id) {
        let form = of_one_loop[0].0;
        let exits: Vec<_> = form.exits(func, &flow.loops).collect();
        let exits: Vec<Block> =
            exits.into_iter().map(|exit| func.split_edge(exit.block, exit.edge)).collect();
        for (_, accesses) in of_one_loop {
            let store = accesses[0];
            let (Some(location), Some(access)) = (Location::of(func, store), func[store].access()) else {
                continue;
            };
            let ty = func.ty(func[store].args[1]);
            let variable = ssa.declare(ty);
            let mut at = edit::cursor_at_end(func, form.preheader);
            let address = at.ptradd(location.base, location.offset);
            ssa.write(form.preheader, variable, at.load(ty, address, access));
            for &block in &flow.loops[form.id].blocks {
                for inst in func.take_insts(block) {
                    match func[inst].opcode {
                        _ if !accesses.contains(&inst) => func.append(block, inst),
                        Opcode::Store => ssa.write(block, variable, func[inst].args[1]),
                        _ => {
                            let held = ssa.read(func, block, variable);
                            func.replace(func.result(inst), held);
                        }
                    }
                }
            }
            for &exit in &exits {
                let held = ssa.read(func, exit, variable);
                edit::cursor_at_end(func, exit).store(address, held, access);
            }
        }
    }
    ssa.finish(func);
}
