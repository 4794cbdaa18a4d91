//! Writes the steps of a structured function.

use hemi_ir::{Block, Inst, Opcode, SecondaryMap, Type, Value};
use wasm_encoder::BlockType;

use super::function::Emitter;
use crate::structured::{Step, ends_in_tail_call};

/// So few cases are tested one by one.
const FEW_CASES: usize = 3;
/// A table has at most so many entries for each case, and in all what engines allow.
const ENTRIES_PER_CASE: u128 = 8;
const LARGEST_TABLE: u128 = 65_000;

/// The open constructs, and the height at which each label lies.
#[derive(Default)]
struct Labels {
    height: u32,
    exits: SecondaryMap<Block, u32>,
    headers: SecondaryMap<Block, u32>,
}

impl Labels {
    fn open(&mut self) -> u32 {
        self.height += 1;
        self.height
    }

    /// The operand of the `br` that a step is.
    fn depth(&self, step: &Step) -> Option<u32> {
        match *step {
            Step::Break(label) => Some(self.height - self.exits[label]),
            Step::Continue(label) => Some(self.height - self.headers[label]),
            _ => None,
        }
    }
}

impl Emitter<'_, '_> {
    pub fn steps(&mut self, steps: &[Step]) {
        let Emitter { func, trees, .. } = *self;
        // Each open construct, with the height that its end brings back.
        let (mut labels, mut open, mut index) = (Labels::default(), Vec::new(), 0);
        while let Some(step) = steps.get(index) {
            let is_reached = index == 0 || !steps[index - 1].jumps();
            open.extend(step.opens().then_some((step, labels.height)));
            index += 1;
            match *step {
                Step::Block(label) => {
                    self.code().block(BlockType::Empty);
                    labels.exits[label] = labels.open();
                }
                Step::Loop { header, exit } => {
                    if let Some(exit) = exit {
                        self.code().block(BlockType::Empty);
                        labels.exits[exit] = labels.open();
                    }
                    self.code().loop_(BlockType::Empty);
                    labels.headers[header] = labels.open();
                }
                Step::If { condition, negated } => {
                    self.push_condition(condition, negated);
                    if let Some(depth) = labels.depth(&steps[index]).filter(|_| steps[index + 1] == Step::End)
                    {
                        self.code().br_if(depth);
                        open.pop();
                        index += 2;
                    } else {
                        self.code().if_(BlockType::Empty);
                        labels.open();
                    }
                }
                Step::Else => _ = self.code().else_(),
                Step::Switch { selector, ref arms } => {
                    (0..=arms.len()).for_each(|_| _ = (self.code().block(BlockType::Empty), labels.open()));
                    let cases = (0..)
                        .zip(arms)
                        .flat_map(|(arm, values)| values.iter().map(move |&value| (value, arm)));
                    let mut cases: Vec<(u128, u32)> = cases.collect();
                    cases.sort_unstable();
                    self.dispatch(selector, &cases, arms.len() as u32 - 1, 0);
                }
                Step::Case(_) => {
                    if is_reached && !steps[index - 2].opens() {
                        self.code().br(labels.height - open[open.len() - 1].1 - 1);
                    }
                    self.code().end();
                    labels.height -= 1;
                }
                Step::End => {
                    let (construct, height) = open.pop().expect("constructs are balanced");
                    if is_reached && matches!(construct, Step::Loop { .. }) {
                        self.code().br(0);
                    }
                    (height..std::mem::replace(&mut labels.height, height))
                        .for_each(|_| _ = self.code().end());
                }
                Step::Code(block) => trees.statements(func, block).for_each(|inst| self.statement(inst)),
                Step::Moves(block, edge) => {
                    let edge = &func.edges(block)[edge];
                    let moves =
                        func.params(edge.target).iter().zip(&edge.args).filter(|(param, arg)| param != arg);
                    moves.clone().for_each(|(_, &arg)| self.push(arg));
                    moves.rev().for_each(|(&param, _)| self.pop(param));
                }
                Step::Choose(number) => {
                    let choice = self.locals.choice;
                    self.code().i32_const(number as i32).local_set(choice);
                }
                Step::Break(_) | Step::Continue(_) => {
                    _ = self.code().br(labels.depth(step).expect("the step jumps"))
                }
                Step::Leave(inst) => self.leave(inst),
            }
        }
    }

    fn leave(&mut self, inst: Inst) {
        let func = self.func;
        if func[inst].opcode == Opcode::Return && !ends_in_tail_call(func, func.inst_block(inst)) {
            self.push_passed(&func[inst].args, &func.signature.results);
            self.code().return_();
        } else {
            self.code().unreachable();
        }
    }

    /// Branches to the arm of one of some sorted cases, by binary search, tables and single tests. Arm 0 is
    /// `depth` constructs out.
    fn dispatch(&mut self, selector: Option<Value>, cases: &[(u128, u32)], default: u32, depth: u32) {
        let is_long = selector.is_some_and(|selector| self.func.ty(selector) == Type::I64);
        let push_with = |this: &mut Self, constant: u128| {
            let choice = this.locals.choice;
            match selector {
                Some(selector) => this.push_extended(selector, false),
                None => _ = this.code().local_get(choice),
            }
            this.push_bits(if is_long { Type::I64 } else { Type::I32 }, constant);
        };
        if cases.len() <= FEW_CASES {
            for &(value, arm) in cases {
                push_with(self, value);
                let mut code = self.code();
                if is_long { code.i64_eq() } else { code.i32_eq() }.br_if(depth + arm);
            }
            self.code().br(depth + default);
            return;
        }
        let (first, span) = (cases[0].0, cases[cases.len() - 1].0 - cases[0].0 + 1);
        if span > (ENTRIES_PER_CASE * cases.len() as u128).min(LARGEST_TABLE) {
            let (low, high) = cases.split_at(cases.len() / 2);
            push_with(self, high[0].0);
            let mut code = self.code();
            if is_long { code.i64_lt_u() } else { code.i32_lt_u() }.if_(BlockType::Empty);
            self.dispatch(selector, low, default, depth + 1);
            self.code().end();
            return self.dispatch(selector, high, default, depth);
        }
        if is_long {
            push_with(self, first);
            self.code().i64_sub().i64_const(span as i64).i64_ge_u().br_if(depth + default);
        }
        let mut table = vec![depth + default; span as usize];
        cases.iter().for_each(|&(value, arm)| table[(value - first) as usize] = depth + arm);
        push_with(self, first);
        let mut code = self.code();
        if is_long { code.i64_sub().i32_wrap_i64() } else { code.i32_sub() }.br_table(table, depth + default);
    }
}
