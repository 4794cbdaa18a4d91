//! Ways to make a module smaller. They need not keep its meaning, or even keep it valid: the caller tests each.

use hemi_ir::analysis::Cfg;
use hemi_ir::{Block, Cursor, Function, Inst, Module, Opcode, Value, text, verify};

#[derive(Clone, Copy)]
enum Edit {
    /// Leaves a declaration.
    RemoveBody,
    /// Ends a block with a jump along one of its edges.
    Follow(Block, usize),
    /// Removes an instruction. Its results become an operand, or else a constant.
    Remove(Inst, Option<Value>),
    /// Replaces a block's parameter by a constant.
    Settle(Block, Value),
}

/// The kinds of edit, those that remove most first.
#[derive(Clone, Copy)]
pub enum Kind {
    Bodies,
    Edge(usize),
    Instructions,
    Operand(usize),
    Parameters,
}

pub const KINDS: [Kind; 8] = {
    use Kind::*;
    [Bodies, Edge(1), Edge(0), Instructions, Operand(0), Operand(1), Operand(2), Parameters]
};

/// The edits of one kind that a module allows. Any run of them can be made together.
pub struct Edits {
    module: Module,
    edits: Vec<(usize, Edit)>,
}

impl Edits {
    pub fn new(source: &str, kind: Kind) -> Edits {
        let module = text::parse("reduced", source).expect("printed IR parses");
        let of_function = |(index, func)| edits_of(func, kind).into_iter().map(move |edit| (index, edit));
        let edits = module.functions.iter().enumerate().flat_map(of_function).collect();
        Edits { module, edits }
    }

    pub fn count(&self) -> usize {
        self.edits.len()
    }

    /// The text of the module after some of the edits, if it is still valid.
    pub fn apply(&self, which: std::ops::Range<usize>) -> Option<String> {
        let mut module = self.module.clone();
        for &(index, edit) in self.edits[which].iter().rev() {
            match edit {
                Edit::RemoveBody => _ = module.functions.remove(index),
                Edit::Follow(block, edge) => follow(&mut module.functions[index], block, edge),
                Edit::Remove(inst, operand) => remove(&mut module.functions[index], inst, operand),
                Edit::Settle(block, param) => settle(&mut module.functions[index], block, param),
            }
        }
        module.functions.iter_mut().for_each(tidy);
        verify::module(&module).ok()?;
        Some(without_unused_lines(&text::print(&module)))
    }
}

fn edits_of(func: &Function, kind: Kind) -> Vec<Edit> {
    let blocks = func.blocks().iter().copied();
    let insts = blocks.clone().flat_map(|block| func.body(block)).copied();
    let passing_on = |inst: Inst, index: usize| {
        let operand = *func[inst].args.get(index)?;
        let fits = func.results(inst).map(|result| func.ty(result)).eq([func.ty(operand)]);
        fits.then_some(Edit::Remove(inst, Some(operand)))
    };
    match kind {
        Kind::Bodies => vec![Edit::RemoveBody],
        Kind::Edge(edge) => blocks
            .filter(|&block| func.edges(block).len() > 1)
            .map(|block| Edit::Follow(block, edge))
            .collect(),
        Kind::Instructions => insts.map(|inst| Edit::Remove(inst, None)).collect(),
        Kind::Operand(index) => insts.filter_map(|inst| passing_on(inst, index)).collect(),
        Kind::Parameters => blocks
            .skip(1)
            .flat_map(|block| func.params(block).iter().map(move |&param| Edit::Settle(block, param)))
            .collect(),
    }
}

fn follow(func: &mut Function, block: Block, edge: usize) {
    let edge = func.edges(block)[edge].clone();
    func.remove_terminator(block);
    Cursor::new(func, block, hemi_ir::Loc::UNKNOWN).jump(edge.target, &edge.args);
}

fn remove(func: &mut Function, inst: Inst, operand: Option<Value>) {
    for result in func.results(inst) {
        let new = operand.unwrap_or_else(|| func.constant(func.ty(result), 0));
        func.replace(result, new);
    }
    func.retain_insts(func.inst_block(inst), |_, other| other != inst);
}

fn settle(func: &mut Function, block: Block, param: Value) {
    let mut params = func.take_params(block);
    let index = params.iter().position(|&other| other == param).expect("the block has the parameter");
    params.remove(index);
    params.into_iter().for_each(|kept| func.attach_param(block, kept));
    for from in func.blocks().to_vec() {
        let edges = func.edges_mut(from).iter_mut();
        edges.filter(|edge| edge.target == block).for_each(|edge| _ = edge.args.remove(index));
    }
    let zero = func.constant(func.ty(param), 0);
    func.replace(param, zero);
}

/// Drops the blocks that nothing reaches, and joins each that only one jump reaches to the block of that jump.
fn tidy(func: &mut Function) {
    let cfg = Cfg::new(func);
    let mut blocks: Vec<Block> =
        func.blocks().iter().copied().filter(|&block| cfg.is_reachable(block)).collect();
    for block in blocks.clone() {
        while func.terminator(block).is_some_and(|end| func[end].opcode == Opcode::Jump)
            && let edge = func.edges(block)[0].clone()
            && cfg.preds(edge.target).len() == 1
            && edge.target != block
        {
            func.remove_terminator(block);
            func.take_params(edge.target)
                .into_iter()
                .zip(edge.args)
                .for_each(|(old, new)| func.replace(old, new));
            func.take_insts(edge.target).into_iter().for_each(|inst| func.append(block, inst));
            *func.edges_mut(block) = std::mem::take(func.edges_mut(edge.target));
            blocks.retain(|&other| other != edge.target);
        }
    }
    func.set_blocks(blocks);
    func.resolve_aliases();
}

/// Drops the slots, data and declarations whose names appear nowhere else.
fn without_unused_lines(source: &str) -> String {
    let is_name = |word: &&str| word.starts_with(['@', '$']) && word.len() > 1;
    let ends_name = |character: char| character.is_whitespace() || "(),\"".contains(character);
    let mut counts = std::collections::HashMap::<&str, usize>::new();
    source.split(ends_name).filter(is_name).for_each(|name| *counts.entry(name).or_default() += 1);
    let is_unused = |line: &str| {
        let declares =
            line.contains(" = slot ") || !(line.starts_with(' ') || line.trim_end().ends_with('{'));
        declares && line.split(ends_name).find(is_name).is_some_and(|name| counts[name] == 1)
    };
    let kept: String = source.split_inclusive('\n').filter(|line| !is_unused(line)).collect();
    text::parse("reduced", &kept).map_or_else(|_| source.to_owned(), |module| text::print(&module))
}
