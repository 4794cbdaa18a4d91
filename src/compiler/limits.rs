//! Refuses a function that would take the passes far longer than its text suggests. `docs/limits.md` lists all limits.

use hemi_ir::analysis::{Cfg, Dominators};
use hemi_ir::{Block, Function, Module, SecondaryMap};

use crate::Result;

const MOST_INSTRUCTIONS: usize = 1 << 22;
/// No register holds more. An operation on such a vector counts once for each lane, as it may be split into them.
const WIDEST_REGISTER_BITS: u32 = 512;
/// The passes take time in step with a block's depth.
const MOST_LOOP_DEPTH: usize = 1000;

pub(super) fn check(module: &Module) -> Result<()> {
    for func in &module.functions {
        let size = size(func);
        let cause = if size > MOST_INSTRUCTIONS {
            format!(
                "it has {size} instructions, counting each lane of a vector of over {WIDEST_REGISTER_BITS} bits, \
                 and the limit is {MOST_INSTRUCTIONS}"
            )
        } else if func.blocks().len() > MOST_LOOP_DEPTH && loop_depth(func) > MOST_LOOP_DEPTH {
            format!("its loops nest {} deep, and the limit is {MOST_LOOP_DEPTH}", loop_depth(func))
        } else {
            continue;
        };
        let symbol = &module.symbols[func.symbol];
        return Err(module
            .files
            .diagnostic(symbol.loc, format!("in @{}: {cause}", symbol.name().escape_debug())));
    }
    Ok(())
}

fn size(func: &Function) -> usize {
    let weight = |inst| {
        let types = func.results(inst).chain(func[inst].args.first().copied()).map(|value| func.ty(value));
        types.filter(|ty| ty.bits() > WIDEST_REGISTER_BITS).map(|ty| ty.lanes()).max().unwrap_or(1)
    };
    func.all_insts().map(weight).sum()
}

/// The depth of the deepest natural loop. Each loop is collapsed into its header, the inner ones first, so that this
/// takes nearly linear time at any depth (Tarjan, "Testing flow graph reducibility", 1974).
fn loop_depth(func: &Function) -> usize {
    let cfg = Cfg::new(func);
    let dominators = Dominators::new(&cfg);
    let (mut merged, mut depths) =
        (SecondaryMap::<Block, Option<Block>>::new(), SecondaryMap::<Block, usize>::new());
    let sources = |block| cfg.preds(block).iter().map(|pred| pred.block);
    for &header in cfg.rpo().iter().rev() {
        let mut pending: Vec<Block> =
            sources(header).filter(|&source| dominators.dominates(header, source)).collect();
        depths[header] = usize::from(!pending.is_empty());
        while let Some(mut block) = pending.pop() {
            while block != header
                && let Some(next) = merged[block].replace(header)
            {
                block = next;
            }
            if block != header {
                depths[header] = depths[header].max(depths[block] + 1);
                pending.extend(sources(block));
            }
        }
    }
    depths.values().copied().max().unwrap_or(0)
}
