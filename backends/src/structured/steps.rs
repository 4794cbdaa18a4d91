//! Nests the blocks of any control-flow graph into loops, conditionals and blocks that can be left.
//!
//! The method is Ramsey's, "Beyond Relooper" (ICFP 2022). A block that one edge leads to is written at that
//! edge. Any other *follows* its immediate dominator, whose code is wrapped so that a jump forward is a
//! `Break`. A block that a loop exits to follows the whole loop. The result is a flat list, so neither this
//! pass nor its users recurse.
//!
//! Values are variables here: `Moves` assigns a block's parameters, and a value may be read outside the
//! construct that defines it.

use hemi_ir::analysis::{Cfg, Dominators, Loops};
use hemi_ir::{Block, EntityRef, EntitySet, Function, Inst, Opcode, SecondaryMap, Value};
use rustc_hash::FxHashMap;

use super::{reducible, terminator};

/// From this depth on an `If` takes only the smaller of its arms, so that chains of them do not nest.
const SHALLOW: usize = 16;

/// One step of a structured function. `Block`, `Loop`, `If` and `Switch` each last until their `End`.
/// Control that reaches an `End`, an `Else` or a `Case` goes on after the construct, but for a loop's,
/// which repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// A construct that a `Break` of this label leaves.
    Block(Block),
    /// A loop, which a `Continue` of the header restarts, and a `Break` of the exit leaves.
    Loop {
        header: Block,
        exit: Option<Block>,
    },
    If {
        condition: Value,
        negated: bool,
    },
    Else,
    /// Goes to the `Case` that has the selector's value. Without a selector, it tests the last `Choose`.
    /// `arms` lists the values of each `Case`.
    Switch {
        selector: Option<Value>,
        arms: Vec<Vec<u128>>,
    },
    /// An arm of a `Switch`. The last has no values, and takes all others.
    Case(Vec<u128>),
    End,
    /// The instructions of a block, without its terminator.
    Code(Block),
    /// Assigns the arguments of one of a block's edges to its target's parameters, all at once.
    Moves(Block, usize),
    /// Sets the variable by which a cycle with several entries is entered.
    Choose(u32),
    Break(Block),
    Continue(Block),
    /// A `return`, `trap` or `unreachable`.
    Leave(Inst),
}

impl Step {
    pub fn opens(&self) -> bool {
        matches!(self, Step::Block(_) | Step::Loop { .. } | Step::If { .. } | Step::Switch { .. })
    }

    /// Whether control never goes on to the next step.
    pub fn jumps(&self) -> bool {
        matches!(self, Step::Break(_) | Step::Continue(_) | Step::Leave(_))
    }
}

/// Structures a function. If the result does not suit, as when it nests too deep, it becomes
/// one loop around a switch.
pub(crate) fn structure(func: &Function, suits: impl FnOnce(&[Step]) -> bool) -> Vec<Step> {
    let cfg = Cfg::new(func);
    let dominators = Dominators::new(&cfg);
    let of_skeleton = |graph: Function| {
        let cfg = Cfg::new(&graph);
        Nester::new(func, &graph, &cfg, &Dominators::new(&cfg)).run()
    };
    let steps = match reducible::is_reducible(func, &cfg, &dominators) {
        true => Nester::new(func, func, &cfg, &dominators).run(),
        false => of_skeleton(reducible::with_dispatchers(func, &cfg, &dominators)),
    };
    if suits(&steps) { steps } else { of_skeleton(reducible::flattened(func)) }
}

#[derive(Clone, Default)]
struct Node {
    is_header: bool,
    /// Whether it is written at the one edge that leads forward to it.
    at_edge: bool,
    /// The blocks that follow its own code, and those that follow its loop, in reverse postorder.
    followers: Vec<Block>,
    exits: Vec<Block>,
    /// The instructions in it and in all that is written within or after it.
    size: usize,
}

/// What is left to write. Each names the block, if any, that control reaches by running off its end.
enum Task {
    Tree(Block, Option<Block>),
    Terminator(Block, Option<Block>),
    Edge(Block, usize, Option<Block>),
    Step(Step),
}

struct Nester<'a> {
    func: &'a Function,
    /// The function, or its skeleton with dispatchers.
    graph: &'a Function,
    cfg: &'a Cfg,
    nodes: SecondaryMap<Block, Node>,
    steps: Vec<Step>,
    depth: usize,
}

impl<'a> Nester<'a> {
    fn new(func: &'a Function, graph: &'a Function, cfg: &'a Cfg, dominators: &Dominators) -> Nester<'a> {
        let mut this = Nester { func, graph, cfg, nodes: SecondaryMap::new(), steps: Vec::new(), depth: 0 };
        let loops = Loops::new(cfg, dominators);
        let mut forward_edges = SecondaryMap::<Block, u32>::new();
        for &block in cfg.rpo() {
            for (edge, _) in this.arms(block) {
                let target = graph.edges(block)[edge].target;
                forward_edges[target] += u32::from(cfg.position(target) > cfg.position(block));
            }
        }
        for &block in cfg.rpo().iter().rev() {
            let own = loops.headed_by(block);
            let size = if this.is_dispatcher(block) { 1 } else { func.insts(block).len() };
            let node = &mut this.nodes[block];
            node.is_header = own.is_some();
            node.size += size;
            node.followers.reverse();
            node.exits.reverse();
            let Some(mut owner) = dominators.parent(block) else { continue };
            let home = own.map_or(loops.innermost(block), |own| loops[own].parent);
            let left = loops.enclosing(owner).take_while(|&around| Some(around) != home).last();
            // An early return stays where it is, but a loop's last test keeps its place at the bottom.
            let is_early_return = graph.edges(block).is_empty()
                && graph.successors(owner).all(|target| cfg.position(target) > cfg.position(owner));
            match left {
                _ if forward_edges[block] == 1 && (left.is_none() || is_early_return) => node.at_edge = true,
                Some(left) => {
                    owner = loops[left].header;
                    this.nodes[owner].exits.push(block);
                }
                None => this.nodes[owner].followers.push(block),
            }
            this.nodes[owner].size += this.nodes[block].size;
        }
        this
    }

    fn is_dispatcher(&self, block: Block) -> bool {
        block.index() >= self.func.block_capacity()
    }

    /// The distinct ways out of a block, each as an edge and the values of a switch that take it.
    fn arms(&self, block: Block) -> Vec<(usize, Vec<u128>)> {
        if self.is_dispatcher(block) {
            let choices = self.graph.successors(block).map(|target| vec![target.index() as u128]);
            let mut arms: Vec<_> = choices.enumerate().collect();
            arms.last_mut().into_iter().for_each(|(_, values)| values.clear());
            return arms;
        }
        let (edges, end) = (self.func.edges(block), &self.func[terminator(self.func, block)]);
        if end.opcode != Opcode::Switch {
            return (0..edges.len()).map(|edge| (edge, Vec::new())).collect();
        }
        let (mut arms, mut known) = (Vec::new(), FxHashMap::default());
        for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| **edge != edges[0]) {
            let arm = *known.entry((edge.target, &edge.args)).or_insert_with(|| {
                arms.push((index, Vec::new()));
                arms.len() - 1
            });
            arms[arm].1.extend(self.func.as_bits(end.args[index]));
        }
        arms.push((0, Vec::new()));
        arms
    }

    fn run(mut self) -> Vec<Step> {
        let (mut pending, mut next) = (vec![Task::Tree(self.graph.entry(), None)], Vec::new());
        while let Some(task) = pending.pop() {
            match task {
                Task::Tree(block, after) => self.tree(block, after, &mut next),
                Task::Terminator(block, after) => self.terminator(block, after, &mut next),
                Task::Edge(block, edge, after) => self.edge(block, edge, after, &mut next),
                Task::Step(step) => {
                    self.depth = self.depth + usize::from(step.opens()) - usize::from(step == Step::End);
                    self.steps.push(step);
                }
            }
            pending.extend(next.drain(..).rev());
        }
        without_unused_blocks(self.steps)
    }

    fn tree(&self, block: Block, after: Option<Block>, out: &mut Vec<Task>) {
        let Node { is_header, followers, exits, .. } = &self.nodes[block];
        let open = |label: &Block| Task::Step(Step::Block(*label));
        let close = |labels: &[Block], after: Option<Block>, out: &mut Vec<Task>| {
            for (index, &label) in labels.iter().enumerate() {
                out.extend([
                    Task::Step(Step::End),
                    Task::Tree(label, labels.get(index + 1).copied().or(after)),
                ]);
            }
        };
        if *is_header {
            out.extend(exits.iter().skip(1).rev().map(open));
            out.push(Task::Step(Step::Loop { header: block, exit: exits.first().copied() }));
        }
        let after_followers = if *is_header { Some(block) } else { after };
        out.extend(followers.iter().rev().map(open));
        out.extend((!self.is_dispatcher(block)).then_some(Task::Step(Step::Code(block))));
        out.push(Task::Terminator(block, followers.first().copied().or(after_followers)));
        close(followers, after_followers, out);
        out.extend((*is_header && exits.is_empty()).then_some(Task::Step(Step::End)));
        close(exits, after, out);
    }

    fn terminator(&self, block: Block, after: Option<Block>, out: &mut Vec<Task>) {
        let end = (!self.is_dispatcher(block)).then(|| terminator(self.func, block));
        let operand = end.and_then(|end| self.func[end].args.first().copied());
        let arms = self.arms(block);
        match (&arms[..], end) {
            ([], Some(end)) => out.push(Task::Step(Step::Leave(end))),
            (&[(edge, _)], _) => out.push(Task::Edge(block, edge, after)),
            (_, Some(end)) if self.func[end].opcode == Opcode::Branch => {
                self.branch(block, self.func[end].args[0], after, out);
            }
            _ => {
                let values = arms.iter().map(|(_, values)| values.clone()).collect();
                out.push(Task::Step(Step::Switch { selector: operand, arms: values }));
                for (edge, values) in arms {
                    out.extend([Task::Step(Step::Case(values)), Task::Edge(block, edge, after)]);
                }
                out.push(Task::Step(Step::End));
            }
        }
    }

    fn branch(&self, block: Block, condition: Value, after: Option<Block>, out: &mut Vec<Task>) {
        let target = |edge: usize| self.graph.edges(block)[edge].target;
        let is_here = |edge: usize| self.is_written_at(block, target(edge));
        // Of two jumps, the one that needs no `Break` or `Continue` goes last.
        let weight = |edge: usize| match is_here(edge) {
            true => 1 + self.nodes[target(edge)].size,
            false => usize::from(Some(target(edge)) == after),
        };
        let (small, large) = if weight(1) < weight(0) { (1, 0) } else { (0, 1) };
        let open = |edge: usize| Task::Step(Step::If { condition, negated: edge == 1 });
        let joins = match is_here(small) {
            true => self.graph.successors(target(small)).any(|next| Some(next) == after),
            false => Some(target(small)) == after,
        };
        if !joins || self.depth >= SHALLOW {
            out.extend([open(small), Task::Edge(block, small, None), Task::Step(Step::End)]);
            return out.push(Task::Edge(block, large, after));
        }
        let (first, second) = if is_here(small) { (0, 1) } else { (large, small) };
        out.extend([open(first), Task::Edge(block, first, after), Task::Step(Step::Else)]);
        out.extend([Task::Edge(block, second, after), Task::Step(Step::End)]);
    }

    fn is_written_at(&self, from: Block, to: Block) -> bool {
        self.nodes[to].at_edge && self.cfg.position(to) > self.cfg.position(from)
    }

    fn edge(&self, from: Block, index: usize, after: Option<Block>, out: &mut Vec<Task>) {
        let to = self.graph.edges(from)[index].target;
        if !self.is_dispatcher(from) {
            let edge = &self.func.edges(from)[index];
            out.extend(
                (edge.args[..] != *self.func.params(edge.target))
                    .then_some(Task::Step(Step::Moves(from, index))),
            );
            out.extend((edge.target != to).then_some(Task::Step(Step::Choose(edge.target.index() as u32))));
        }
        if self.is_written_at(from, to) {
            out.push(Task::Tree(to, after));
        } else if Some(to) != after {
            let is_forward = self.cfg.position(to) > self.cfg.position(from);
            out.push(Task::Step(if is_forward { Step::Break(to) } else { Step::Continue(to) }));
        }
    }
}

/// Drops each `Block` that no `Break` names, and each `Else` with nothing after it.
fn without_unused_blocks(mut steps: Vec<Step>) -> Vec<Step> {
    let mut left = EntitySet::new();
    left.extend(
        steps.iter().filter_map(|step| if let Step::Break(label) = step { Some(*label) } else { None }),
    );
    let mut kept = Vec::new();
    steps.retain(|step| match step {
        Step::End => kept.pop().expect("constructs are balanced"),
        _ if !step.opens() => true,
        _ => {
            kept.push(!matches!(step, Step::Block(label) if !left.contains(*label)));
            kept[kept.len() - 1]
        }
    });
    steps.dedup_by(|next, step| {
        (&*step, &*next) == (&Step::Else, &Step::End) && {
            *step = Step::End;
            true
        }
    });
    steps
}
