//! Gives each variable a local, by linear scan over the steps. Engines limit how many a function has, and
//! their baseline compilers slow down with each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hemi_ir::{Function, Inst, SecondaryMap, Value, ValueDef};
use wasm_encoder::ValType;

use super::linker::value_type;
use crate::structured::{Step, Trees};

const TYPES: [ValType; 5] = [ValType::I32, ValType::I64, ValType::F32, ValType::F64, ValType::V128];

pub(super) struct Locals {
    pub indices: SecondaryMap<Value, u32>,
    /// The local that `Choose` sets.
    pub choice: u32,
    /// How many there are of each type, after the parameters.
    pub counts: [(u32, ValType); 5],
}

#[derive(Clone, Copy)]
struct Life {
    start: u32,
    end: u32,
    /// The last loop that it lasts through, because it is set before and used within.
    around: Option<usize>,
}

struct Scan<'a> {
    func: &'a Function,
    trees: &'a Trees,
    now: u32,
    lives: SecondaryMap<Value, Option<Life>>,
    /// The variables by their first use.
    order: Vec<Value>,
    /// The start and end of each loop, and those that are open.
    loops: Vec<(u32, u32)>,
    open_loops: Vec<usize>,
}

impl Scan<'_> {
    fn touch(&mut self, variable: Value) {
        let life = self.lives[variable].get_or_insert_with(|| {
            self.order.push(variable);
            Life { start: self.now, end: self.now, around: None }
        });
        let outer = self.open_loops.partition_point(|&open| self.loops[open].0 <= life.start);
        (life.end, life.around) = (self.now, self.open_loops.get(outer).copied().or(life.around));
    }

    /// All of a statement's operands are read before any of its results is written.
    fn statement(&mut self, reads: &[Value], writes: impl IntoIterator<Item = Value>) {
        let Scan { func, trees, .. } = *self;
        self.now += 1;
        reads.iter().for_each(|&value| trees.variables(func, value, &mut |variable| self.touch(variable)));
        self.now += 1;
        writes.into_iter().filter(|&value| trees.is_used(value)).for_each(|value| self.touch(value));
    }

    fn inst(&mut self, inst: Inst) {
        self.statement(&self.func[inst].args, self.func.results(inst));
    }

    fn steps(&mut self, steps: &[Step]) {
        let (Scan { func, trees, .. }, mut open) = (&*self, Vec::new());
        let (func, trees) = (*func, *trees);
        for step in steps {
            match *step {
                Step::Code(block) => trees.statements(func, block).for_each(|inst| self.inst(inst)),
                Step::Leave(inst) => self.inst(inst),
                Step::If { condition: value, .. } | Step::Switch { selector: Some(value), .. } => {
                    self.statement(&[value], [])
                }
                Step::Moves(block, edge) => {
                    let edge = &func.edges(block)[edge];
                    self.statement(&edge.args, func.params(edge.target).iter().copied());
                }
                Step::Loop { .. } => {
                    self.now += 1;
                    self.open_loops.push(self.loops.len());
                    self.loops.push((self.now, self.now));
                }
                Step::End if matches!(open.pop(), Some(&Step::Loop { .. })) => {
                    self.loops[self.open_loops.pop().expect("the loop is open")].1 = self.now;
                }
                _ => {}
            }
            open.extend(step.opens().then_some(step));
        }
    }
}

impl Locals {
    pub fn new(func: &Function, trees: &Trees, steps: &[Step]) -> Locals {
        let (lives, order, loops, open_loops) = Default::default();
        let mut scan = Scan { func, trees, now: 0, lives, order, loops, open_loops };
        scan.steps(steps);
        // Past a dispatcher, the order of the steps says nothing of what is set before what.
        let chooses = steps.iter().any(|step| matches!(step, Step::Choose(_)));
        let type_of = |value| {
            TYPES.iter().position(|&ty| ty == value_type(func.ty(value))).expect("locals have these types")
        };

        let (mut indices, mut counts) = (SecondaryMap::new(), [u32::from(chooses), 0, 0, 0, 0]);
        let mut ending: [BinaryHeap<Reverse<(u32, u32)>>; 5] = Default::default();
        scan.order.retain(|&value| func.def(value) != ValueDef::Param(func.entry()));
        for &value in &scan.order {
            let (life, ty) = (scan.lives[value].expect("the variable was seen"), type_of(value));
            let is_lasting = chooses && (trees.is_shared(value) || func.def_inst(value).is_none());
            indices[value] = match ending[ty].peek() {
                Some(&Reverse((end, local))) if end < life.start && !is_lasting => {
                    ending[ty].pop();
                    local
                }
                _ => {
                    counts[ty] += 1;
                    counts[ty] - 1
                }
            };
            let end = life.around.map_or(life.end, |around| scan.loops[around].1.max(life.end));
            ending[ty].extend((!is_lasting).then_some(Reverse((end, indices[value]))));
        }

        let params = func.params(func.entry());
        for &value in &scan.order {
            indices[value] += params.len() as u32 + counts[..type_of(value)].iter().sum::<u32>();
        }
        (0..).zip(params).for_each(|(index, &param)| indices[param] = index);
        Locals {
            indices,
            choice: params.len() as u32,
            counts: std::array::from_fn(|ty| (counts[ty], TYPES[ty])),
        }
    }
}
