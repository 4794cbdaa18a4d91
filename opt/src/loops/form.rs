//! The form that loop passes rely on: a preheader that only jumps to the header, and one back edge.

use std::rc::Rc;

use hemi_ir::analysis::{Loop, Loops, Pred};
use hemi_ir::{Block, Cursor, Function, Loc, Opcode, Value, Values};

use smallvec::SmallVec;

use crate::context::{Changed, Context, Flow};
use crate::edit;

/// Puts every loop into form, and returns the analyses of the result.
pub(crate) fn prepare(func: &mut Function, cx: &mut Context) -> Rc<Flow> {
    let flow = cx.flow(func);
    edit::drop_unreachable_blocks(func, &flow.cfg);
    let mut changed = false;
    for id in flow.loops.inner_first() {
        let header = flow.loops[id].header;
        let (back, entering): (SmallVec<[Pred; 2]>, SmallVec<[Pred; 2]>) =
            flow.cfg.preds(header).iter().copied().partition(|pred| flow.loops.contains(id, pred.block));
        if entering.len() > 1 || func.edges(entering[0].block).len() > 1 {
            funnel(func, header, &entering);
            changed = true;
        }
        if back.len() > 1 || flow.loops.innermost(back[0].block) != Some(id) {
            funnel(func, header, &back);
            changed = true;
        }
    }
    cx.note(Changed::Flow.when(changed));
    cx.flow(func)
}

/// Leads edges to their target through one new block.
fn funnel(func: &mut Function, target: Block, edges: &[Pred]) {
    if let [only] = edges {
        func.split_edge(only.block, only.edge);
        return;
    }
    let (block, loc) = (func.create_block(), edit::cursor_at_end(func, target).loc);
    let params: Values = (0..func.params(target).len())
        .map(|index| func.add_param(block, func.ty(func.params(target)[index])))
        .collect();
    Cursor::new(func, block, loc).jump(target, &params);
    edges.iter().for_each(|pred| func.edges_mut(pred.block)[pred.edge].target = block);
}

/// A loop that is in form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub(crate) id: Loop,
    pub(crate) preheader: Block,
    pub(crate) header: Block,
    pub(crate) latch: Block,
    /// The index of the back edge among those of the latch.
    pub(crate) back_edge: usize,
}

impl Form {
    /// The form of a loop in analyses that [`prepare`] returned.
    pub(crate) fn of(flow: &Flow, id: Loop) -> Form {
        let header = flow.loops[id].header;
        let &[entry, back] = flow.cfg.preds(header) else { unreachable!("the loop was put into form") };
        Form { id, preheader: entry.block, header, latch: back.block, back_edge: back.edge }
    }

    /// The loops that hold no other.
    pub(crate) fn innermost(flow: &Flow) -> impl Iterator<Item = Form> + '_ {
        flow.loops
            .inner_first()
            .rev()
            .filter(|&id| flow.loops[id].children.is_empty())
            .map(|id| Form::of(flow, id))
    }

    /// What the header's parameters are on the first trip.
    pub(crate) fn first_values<'a>(&self, func: &'a Function) -> &'a [Value] {
        &func.edges(self.preheader)[0].args
    }

    /// What each trip hands to the next.
    pub(crate) fn next_values<'a>(&self, func: &'a Function) -> &'a [Value] {
        &func.edges(self.latch)[self.back_edge].args
    }

    /// Adds a parameter to the header that starts at `first`. `next` appends to the latch what it is on the next trip.
    pub(crate) fn add_carried(
        &self,
        func: &mut Function,
        first: Value,
        next: impl FnOnce(&mut Cursor, Value) -> Value,
    ) -> Value {
        let param = func.add_param(self.header, func.ty(first));
        let next = next(&mut edit::cursor_at_end(func, self.latch), param);
        func.edges_mut(self.preheader)[0].args.push(first);
        func.edges_mut(self.latch)[self.back_edge].args.push(next);
        param
    }

    /// The edges that leave the loop.
    pub(crate) fn exits<'a>(
        &self,
        func: &'a Function,
        loops: &'a Loops,
    ) -> impl Iterator<Item = Pred> + use<'a> {
        let id = self.id;
        let edges = loops[id]
            .blocks
            .iter()
            .flat_map(|&block| (0..func.edges(block).len()).map(move |edge| Pred { block, edge }));
        edges.filter(move |pred| !loops.contains(id, func.edges(pred.block)[pred.edge].target))
    }

    /// The index of the latch's other edge, if it is a branch and the only way out.
    pub(crate) fn only_exit(&self, func: &Function, loops: &Loops) -> Option<usize> {
        let mut exits = self.exits(func, loops);
        let exit = exits.next().filter(|exit| exit.block == self.latch && exits.next().is_none())?;
        (func[func.terminator(self.latch)?].opcode == Opcode::Branch).then_some(exit.edge)
    }

    /// Where the loop is in the source.
    pub(crate) fn loc(&self, func: &Function) -> Loc {
        func.terminator(self.latch).map_or(Loc::UNKNOWN, |end| func.loc(end))
    }
}
