//! Writes the structurizer's steps as SPIR-V's loops and selections.
//!
//! A block that can be left is a loop of one trip. SPIR-V can leave or restart only the innermost loop, so a jump
//! that goes further notes its goal in a variable and leaves, and the code after each loop passes it on.

use hemi_ir::{Block, Cursor, Function, InstData, Opcode};
use rspirv::dr::Operand;
use rspirv::spirv::{LoopControl, Op, SelectionControl, Word};

use super::assembly::Kind;
use super::entry::{Entry, kind_of};
use crate::Error;
use crate::structured::{Step, structure, terminator};

/// SPIR-V allows 1023 levels, and drivers recurse on them.
const DEEPEST: usize = 200;

/// The structurizer writes a block that returns inside the loop that it leaves, where the invocations have not
/// come together again. So a block that waits gets another to return from.
pub(super) fn separate_returns(func: &mut Function) {
    for block in func.blocks().to_vec() {
        if func.edges(block).is_empty() && func.insts(block).iter().any(|&inst| func[inst].opcode.waits()) {
            let (last, loc) = (func.create_block(), func.loc(terminator(func, block)));
            func.set_terminator(last, InstData::new(Opcode::Return, &[]), [], loc);
            Cursor::new(func, block, loc).jump(last, &[]);
        }
    }
}

struct Loop {
    /// The labels of its `Break` and its `Continue`. Only a real loop has the second.
    names: [Option<Block>; 2],
    /// Where each of those goes.
    goals: [Word; 2],
    header: Word,
    /// Whether each comes from within another loop.
    from_within: [bool; 2],
    /// The depth of the outermost loop that a jump from within it goes to.
    reach: usize,
}

enum Construct {
    Loop,
    If {
        otherwise: Option<Word>,
        merge: Word,
    },
    /// Each arm is a selection of its own, and the last is for when none before it was `taken`.
    Switch {
        selector: (Kind, Word),
        taken: Word,
        merge: Option<Word>,
    },
}

struct Nest {
    constructs: Vec<Construct>,
    loops: Vec<Loop>,
    /// The variables for the goal of a jump that is under way, and for `Step::Choose`.
    pending: Option<Word>,
    choice: Option<Word>,
}

impl Entry<'_> {
    pub fn body(&mut self) -> Result<(), Error> {
        let func = self.func;
        let steps = structure(func, |steps| {
            let mut depth = 0;
            steps.iter().all(|step| {
                depth = depth + usize::from(step.opens()) - usize::from(*step == Step::End);
                depth <= DEEPEST
            })
        });
        if steps.iter().any(|step| matches!(step, Step::Choose(_)))
            && let Some(inst) = func.all_insts().find(|&inst| func[inst].opcode.waits())
        {
            let reason = "invocations cannot wait for each other in a function that enters a loop at several \
                          places, or nests very deep";
            return Err(self.refusal(inst, reason));
        }
        let nest = &mut Nest { constructs: Vec::new(), loops: Vec::new(), pending: None, choice: None };
        steps.iter().try_for_each(|step| self.step(nest, step))?;
        self.end(Op::Return, &[]);
        Ok(())
    }

    fn step(&mut self, nest: &mut Nest, step: &Step) -> Result<(), Error> {
        match *step {
            Step::Code(block) => return self.code(block),
            Step::Moves(from, edge) => self.moves(from, edge),
            Step::Block(label) => self.open_loop(nest, [Some(label), None]),
            Step::Loop { header, exit } => self.open_loop(nest, [exit, Some(header)]),
            Step::Break(label) => self.jump(nest, 0, label),
            Step::Continue(label) => self.jump(nest, 1, label),
            // Nothing can stop a dispatch, so a trap ends only its invocation.
            Step::Leave(_) => self.end(Op::Return, &[]),
            Step::Choose(choice) => {
                let variable = *nest.choice.get_or_insert_with(|| self.variable(Kind::U32));
                let choice = self.out.word(choice);
                self.assign(variable, choice);
            }
            Step::If { condition, negated } => {
                let mut condition = self.value(condition);
                if negated {
                    condition = self.op(Op::LogicalNot, Kind::Bool, &[condition]);
                }
                let otherwise = self.out.id();
                let merge = self.open_selection(condition, Some(otherwise));
                nest.constructs.push(Construct::If { otherwise: Some(otherwise), merge });
            }
            Step::Switch { selector, .. } => {
                let selector = match selector {
                    Some(value) => (kind_of(self.func.ty(value)), self.value(value)),
                    None => {
                        let variable = *nest.choice.get_or_insert_with(|| self.variable(Kind::U32));
                        (Kind::U32, self.op(Op::Load, Kind::U32, &[variable]))
                    }
                };
                let taken = self.out.constant(Kind::Bool, 0);
                nest.constructs.push(Construct::Switch { selector, taken, merge: None });
            }
            Step::Else => self.next_arm(nest, &[]),
            Step::Case(ref values) => self.next_arm(nest, values),
            Step::End => {
                if let Some(Construct::If { otherwise: Some(_), .. }) = nest.constructs.last() {
                    self.next_arm(nest, &[]);
                }
                match nest.constructs.pop().expect("constructs are balanced") {
                    Construct::Loop => self.close_loop(nest),
                    Construct::If { merge, .. } => self.begin(merge),
                    Construct::Switch { merge, .. } => merge.into_iter().for_each(|merge| self.begin(merge)),
                }
            }
        }
        Ok(())
    }

    /// Begins the arm for a true condition, and gives the label where the arms meet.
    fn open_selection(&mut self, condition: Word, otherwise: Option<Word>) -> Word {
        let (then, merge) = (self.out.id(), self.out.id());
        self.effect(Op::SelectionMerge, vec![Operand::IdRef(merge), SelectionControl::NONE.into()]);
        self.end(Op::BranchConditional, &[condition, then, otherwise.unwrap_or(merge)]);
        self.begin(then);
        merge
    }

    pub fn when(&mut self, condition: Word, body: impl FnOnce(&mut Self)) {
        let merge = self.open_selection(condition, None);
        body(self);
        self.begin(merge);
    }

    fn next_arm(&mut self, nest: &mut Nest, values: &[u128]) {
        match nest.constructs.last_mut() {
            Some(Construct::If { otherwise, merge }) => {
                self.branch(*merge);
                self.begin(otherwise.take().expect("an `If` has one `Else`"));
            }
            Some(Construct::Switch { selector: (kind, selector), taken, merge }) => {
                merge.iter().for_each(|&merge| self.begin(merge));
                let mut condition = None;
                for &value in values {
                    let value = self.out.constant(*kind, value as u64);
                    let same = self.op(Op::IEqual, Kind::Bool, &[*selector, value]);
                    condition =
                        Some(condition.map_or(same, |any| self.op(Op::LogicalOr, Kind::Bool, &[any, same])));
                }
                let condition = condition.unwrap_or_else(|| self.op(Op::LogicalNot, Kind::Bool, &[*taken]));
                *taken = self.op(Op::LogicalOr, Kind::Bool, &[*taken, condition]);
                *merge = Some(self.open_selection(condition, None));
            }
            _ => unreachable!("an arm is within a choice"),
        }
    }

    fn open_loop(&mut self, nest: &mut Nest, names: [Option<Block>; 2]) {
        let [header, body, merge, again] = [(); 4].map(|()| self.out.id());
        self.begin(header);
        self.effect(
            Op::LoopMerge,
            vec![Operand::IdRef(merge), Operand::IdRef(again), LoopControl::NONE.into()],
        );
        self.begin(body);
        nest.loops.push(Loop {
            names,
            goals: [merge, again],
            header,
            from_within: [false; 2],
            reach: usize::MAX,
        });
        nest.constructs.push(Construct::Loop);
    }

    /// `way` is 0 for a `Break`, and 1 for a `Continue`.
    fn jump(&mut self, nest: &mut Nest, way: usize, label: Block) {
        let depth = nest.loops.iter().rposition(|around| around.names[way] == Some(label));
        let (depth, innermost) = (depth.expect("the label is that of a construct"), nest.loops.len() - 1);
        if depth == innermost {
            return self.branch(nest.loops[depth].goals[way]);
        }
        nest.loops[depth].from_within[way] = true;
        nest.loops[innermost].reach = nest.loops[innermost].reach.min(depth);
        let pending = *nest.pending.get_or_insert_with(|| self.variable(Kind::U32));
        let goal = self.out.word(nest.loops[depth].goals[way]);
        self.assign(pending, goal);
        self.branch(nest.loops[innermost].goals[0]);
    }

    fn close_loop(&mut self, nest: &mut Nest) {
        let Loop { names, goals, header, reach, .. } = nest.loops.pop().expect("a loop is open");
        self.branch(goals[usize::from(names[1].is_some())]);
        self.begin(goals[1]);
        self.branch(header);
        self.begin(goals[0]);

        let depth = nest.loops.len();
        let (Some(pending), Some(outer)) = (nest.pending.filter(|_| reach < depth), nest.loops.last_mut())
        else {
            return;
        };
        let (goal, none) = (self.op(Op::Load, Kind::U32, &[pending]), self.out.word(0));
        for (label, _) in outer.goals.into_iter().zip(outer.from_within).filter(|&(_, is_used)| is_used) {
            let has_arrived = self.with_word(Op::IEqual, Kind::Bool, goal, label);
            self.when(has_arrived, |this| {
                this.assign(pending, none);
                this.branch(label);
            });
        }
        if reach + 1 < depth {
            outer.reach = outer.reach.min(reach);
            let goes_further = self.op(Op::INotEqual, Kind::Bool, &[goal, none]);
            self.when(goes_further, |this| this.branch(outer.goals[0]));
        }
    }
}
