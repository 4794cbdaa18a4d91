//! Terminators, phis, and which blocks are cold.
//!
//! A phi becomes a block parameter. Its incoming values are kept by edge until the body ends, when
//! every edge exists.

use hemi_ir::{Block, Edge, EntityRef, Imm, IntCond, Opcode, Type, Value, Values, sign_extend};
use rustc_hash::FxHashMap;

use super::body::{Body, Outcome, nothing};
use super::integers;
use super::scanner::{Position, Result};
use super::types::Ty;

/// An edge is cold if the other is taken this many times as often. `__builtin_expect` gives 2,000.
const COLD_RATIO: u64 = 1000;
/// How many casts and comparisons may lie between `llvm.expect` and the branch.
const MAX_EXPECT_DISTANCE: u32 = 6;

pub struct Flow {
    /// The block that the current label names.
    head: Block,
    layout: Vec<Block>,
    /// For each label, its first and last block, and where its terminator is.
    ends: Vec<(Block, Block, Position)>,
    /// By the labels at the two ends of an edge.
    edge_args: FxHashMap<(Block, Block), Values>,
    unlikely_targets: Vec<Block>,
    last_terminator: Option<Position>,
    /// What `llvm.expect` says that values usually are.
    pub expected: FxHashMap<Value, u128>,
}

impl Flow {
    pub fn new(entry: Block) -> Flow {
        Flow {
            head: entry,
            layout: vec![entry],
            ends: Vec::new(),
            edge_args: FxHashMap::default(),
            unlikely_targets: Vec::new(),
            last_terminator: None,
            expected: FxHashMap::default(),
        }
    }
}

impl<'s> Body<'_, 's> {
    pub fn in_entry(&self) -> bool {
        self.flow.head == self.func.entry()
    }

    /// Says that the current label is rarely reached.
    pub fn mark_cold(&mut self) {
        if !self.in_entry() {
            self.func.set_cold(self.flow.head, true);
        }
    }

    /// Goes on in a block that belongs to the same label.
    pub fn continue_in(&mut self, block: Block) {
        self.flow.layout.push(block);
        self.block = block;
    }

    pub fn begin_block(&mut self, block: Block) -> Result<()> {
        self.end_block()?;
        self.flow.head = block;
        self.continue_in(block);
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let terminator = self.flow.last_terminator.take();
        let terminator =
            terminator.ok_or_else(|| self.start.fault("the block before this has no terminator"))?;
        self.flow.ends.push((self.flow.head, self.block, terminator));
        Ok(())
    }

    pub fn finish_flow(&mut self) -> Result<()> {
        self.end_block()?;
        let mut entries = vec![0u32; self.func.block_capacity()];
        for &(head, tail, position) in &self.flow.ends {
            for index in 0..self.func.edges(tail).len() {
                let target = self.func.edges(tail)[index].target;
                entries[target.index()] += 1;
                if target == self.func.entry() {
                    return Err(position.fault("a branch leads to the entry block"));
                }
                let count = self.func.params(target).len();
                if count > 0 {
                    let args = self.flow.edge_args.get(&(head, target)).filter(|args| args.len() == count);
                    let args = args.ok_or_else(|| position.fault("a `phi` has no value for this branch"))?;
                    self.func.edges_mut(tail)[index].args = args.clone();
                }
            }
        }
        for &target in self.flow.unlikely_targets.iter().filter(|target| entries[target.index()] == 1) {
            self.func.set_cold(target, true);
        }
        self.func.set_blocks(std::mem::take(&mut self.flow.layout));
        Ok(())
    }

    fn terminate(&mut self, opcode: Opcode, args: &[Value], targets: &[Block]) -> Outcome {
        self.cursor().terminate(opcode, args, targets.iter().map(|&target| Edge::new(target, &[])));
        self.flow.last_terminator = Some(self.start);
        nothing()
    }

    fn label(&mut self) -> Result<(&'s str, Block)> {
        self.reader.scan.expect_word("label")?;
        let at = self.reader.scan.position();
        let name = self.reader.scan.name(b'%')?;
        Ok((name, self.block_named(name, at)?))
    }

    fn next_label(&mut self) -> Result<Block> {
        self.reader.scan.expect(b',')?;
        Ok(self.label()?.1)
    }

    pub fn phi(&mut self) -> Result<Outcome> {
        self.flags();
        let ty = self.reader.ty()?;
        let head = self.flow.head;
        if self.in_entry() {
            return Err(self.start.fault("the entry block has a `phi`"));
        }
        let earlier = self.func.params(head).len();
        let parts = self.reader.types.parts(ty, self.start)?;
        let params = parts.iter().map(|part| self.func.add_param(head, part.ty)).collect();
        // A block that nothing branches to may have a phi with no values.
        let mut more = self.reader.scan.peek() == b'[';
        while more {
            self.reader.scan.expect(b'[')?;
            let constant =
                if self.reader.scan.peek() == b'%' { None } else { Some(self.reader.constant(ty)?) };
            let mut values = if constant.is_none() { self.values(ty)? } else { Values::new() };
            self.reader.scan.expect(b',')?;
            let at = self.reader.scan.position();
            let name = self.reader.scan.name(b'%')?;
            let from = self.block_named(name, at)?;
            self.reader.scan.expect(b']')?;
            if let Some(constant) = constant {
                let here = std::mem::replace(&mut self.block, from);
                values = self.materialize(ty, &constant)?;
                self.block = here;
            }
            // A block with several edges to this one is listed once for each.
            let args = self.flow.edge_args.entry((from, head)).or_default();
            if args.len() == earlier {
                args.extend(values);
            }
            more = self.reader.operand_follows();
        }
        Ok((ty, params))
    }

    pub fn branch(&mut self) -> Result<Outcome> {
        if !self.reader.scan.eat_word("i1") {
            let (_, target) = self.label()?;
            return Ok(self.terminate(Opcode::Jump, &[], &[target]));
        }
        let condition = self.value(Ty::I1)?.value;
        let targets = [self.next_label()?, self.next_label()?];
        let weights = self.reader.attachments()?.weights.and_then(|node| self.reader.branch_weights(node));
        let likely = match weights {
            Some([taken, other]) if taken / COLD_RATIO >= other.max(1) => Some(true),
            Some([taken, other]) if other / COLD_RATIO >= taken.max(1) => Some(false),
            _ if self.flow.expected.is_empty() => None,
            _ => self.expectation(condition, MAX_EXPECT_DISTANCE).map(|value| value != 0),
        };
        self.flow.unlikely_targets.extend(likely.map(|likely| targets[usize::from(likely)]));
        Ok(self.terminate(Opcode::Branch, &[condition], &targets))
    }

    /// What a value usually is, if it follows from an `llvm.expect`.
    fn expectation(&self, value: Value, distance: u32) -> Option<i128> {
        if let Some(&bits) = self.flow.expected.get(&value) {
            return Some(sign_extend(bits, self.func.ty(value).lane_bits()));
        }
        let data = self.func.def_data(value)?;
        let operand = self.expectation(*data.args.first()?, distance.checked_sub(1)?)?;
        match (data.opcode, &data.imm) {
            (Opcode::ZExt | Opcode::SExt | Opcode::Trunc, _) => Some(operand),
            (Opcode::Xor, _) if self.func.ty(value).is_bool() => {
                Some(((operand != 0) != (self.func.as_bits(data.args[1])? != 0)).into())
            }
            (_, &Imm::IntCond(cond @ (IntCond::Eq | IntCond::Ne))) => {
                Some(cond.holds(operand.cmp(&self.func.as_signed(data.args[1])?)).into())
            }
            _ => None,
        }
    }

    pub fn switch(&mut self) -> Result<Outcome> {
        let selector = self.typed()?;
        let mut targets = vec![self.next_label()?];
        let mut args = vec![integers::unsigned(&mut self.cursor(), selector.value)];
        let ty = self.func.ty(args[0]);
        self.reader.scan.expect(b'[')?;
        while self.reader.scan.skip_blank_lines() && !self.reader.scan.eat(b']') {
            let at = self.reader.scan.position();
            let case = self.typed()?;
            let bits = self.func.as_bits(case.value).filter(|_| case.ty == selector.ty);
            args.push(self.func.constant(
                ty,
                bits.ok_or_else(|| at.fault("a case must be a constant of the selector's type"))?,
            ));
            targets.push(self.next_label()?);
        }
        Ok(self.terminate(Opcode::Switch, &args, &targets))
    }

    pub fn indirect_branch(&mut self) -> Result<Outcome> {
        let address = self.address()?;
        let mut args = vec![self.cursor().bitcast(address, Type::I64)];
        let mut cases = Vec::new();
        self.reader.scan.expect(b',')?;
        self.reader.scan.expect(b'[')?;
        while self.reader.scan.list_continues(cases.len(), b']')? {
            let (name, block) = self.label()?;
            cases.push((self.reader.block_number(self.name, name), block));
        }
        cases.sort_unstable();
        cases.dedup();
        if cases.is_empty() {
            return Ok(self.unreachable());
        }
        args.extend(cases[1..].iter().map(|&(number, _)| self.func.constant(Type::I64, number.into())));
        let targets: Vec<Block> = cases.iter().map(|&(_, block)| block).collect();
        Ok(self.terminate(Opcode::Switch, &args, &targets))
    }

    pub fn ret(&mut self) -> Result<Outcome> {
        let ty = self.reader.ty()?;
        self.require(ty == self.result.0)?;
        let mut values = if ty == Ty::VOID { Values::new() } else { self.values(ty)? };
        self.extend_odd_width(ty, self.result.1, &mut values);
        Ok(self.terminate(Opcode::Return, &values, &[]))
    }

    pub fn unreachable(&mut self) -> Outcome {
        self.terminate(Opcode::Unreachable, &[], &[])
    }

    /// Ends the block with a trap. What the text has after it goes into a block that never runs.
    pub fn trap(&mut self) {
        self.mark_cold();
        self.cursor().terminate(Opcode::Trap, &[], []);
        let rest = self.func.create_block();
        self.continue_in(rest);
    }
}
