//! Orders the parts of split instructions so that few registers are live at once.
//!
//! Splitting emits all parts of one operation, then all parts of the next, which keeps every part of
//! every value alive. Between two effects, this sorts the instructions by the lanes that they work
//! on: everything for the first lanes, then everything for the next.

use hemi_ir::{Block, Effects, Function, Inst, SecondaryMap, Value};

/// How far into its whole value a part starts, from 1 up. Zero is for an instruction that is no part.
type Rank = u16;

#[derive(Default)]
pub(super) struct Order {
    ranks: SecondaryMap<Inst, Rank>,
    /// The stretch between effects that each instruction is in, counted from 1.
    stretches: SecondaryMap<Inst, u32>,
    stretch: u32,
    has_parts: bool,
}

impl Order {
    /// Notes the parts of one value.
    pub fn note(&mut self, func: &Function, parts: &[Value]) {
        const SCALE: usize = 4096;
        self.ranks.resize(func.inst_capacity());
        for (index, &part) in parts.iter().enumerate().filter(|_| parts.len() > 1) {
            if let Some(inst) = func.def_inst(part).filter(|&inst| self.ranks[inst] == 0) {
                self.ranks[inst] = (1 + index * SCALE / parts.len()) as Rank;
                self.has_parts = true;
            }
        }
    }

    pub fn apply(&mut self, func: &mut Function, block: Block) {
        if !std::mem::take(&mut self.has_parts) {
            return;
        }
        self.ranks.resize(func.inst_capacity());
        self.stretches.resize(func.inst_capacity());
        let mut insts = func.take_insts(block);
        for stretch in insts.split_mut(|&inst| func[inst].effects().contains(Effects::KEPT)) {
            self.sort(func, stretch);
        }
        insts.into_iter().for_each(|inst| func.append(block, inst));
    }

    fn sort(&mut self, func: &Function, insts: &mut [Inst]) {
        self.stretch += 1;
        insts.iter().for_each(|&inst| self.stretches[inst] = self.stretch);
        let (ranks, stretches, stretch) = (&mut self.ranks, &self.stretches, self.stretch);
        let inputs = |inst: Inst| {
            let defs = func[inst].args.iter().filter_map(|&arg| func.def_inst(func.resolve(arg)));
            defs.filter(|&def| stretches[def] == stretch)
        };
        // An instruction follows its inputs. One that depends on no part waits for its first user.
        for &inst in &*insts {
            ranks[inst] = inputs(inst).map(|input| ranks[input]).fold(ranks[inst], Rank::max);
        }
        for &inst in &*insts {
            ranks[inst] = if ranks[inst] == 0 { Rank::MAX } else { ranks[inst] };
        }
        for &inst in insts.iter().rev() {
            inputs(inst).for_each(|input| ranks[input] = ranks[input].min(ranks[inst]));
        }
        insts.sort_by_key(|&inst| ranks[inst]);
    }
}
