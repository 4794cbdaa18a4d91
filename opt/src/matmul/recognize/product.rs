//! Finds out whether a nest does nothing but multiply two matrices into a third, element by element.
//!
//! All its stores must go to one grid, C. Following the path for one element then gives what C holds at each
//! point, so it does not matter whether the sum lives in a value or in memory.

use hemi_ir::analysis::Loop;
use hemi_ir::{Access, Align, Block, Effects, Element, Flags, Function, Inst, Matmul, Opcode, Type, Value};
use rustc_hash::FxHashMap;

use super::checks::Elements;
use super::grid::Grid;
use super::nest::{Miss, Nest};
use super::slice::Slice;
use crate::analysis::alias::{Aliases, Location};
use crate::loops::form::Form;

/// Products with a constant size below these are better unrolled.
const LEAST_SIZES: [i64; 3] = [2, 8, 8];

/// An instruction that adds a product of two loaded numbers to a sum.
#[derive(Clone, Copy)]
pub(super) struct Update {
    pub(super) inst: Inst,
    addend: Value,
    factors: [(Inst, Element); 2],
    flags: Flags,
}

impl Update {
    pub(super) fn of(func: &Function, inst: Inst) -> Option<Update> {
        let data = &func[inst];
        let with = |factors: &[Value], addend, flags| {
            Some(Update {
                inst,
                addend,
                factors: [factor(func, factors[0])?, factor(func, factors[1])?],
                flags,
            })
        };
        let multiply = match data.opcode {
            Opcode::Fma => return with(&data.args, data.args[2], data.flags),
            Opcode::FMulAdd => return with(&data.args, data.args[2], data.flags | Flags::CONTRACT),
            Opcode::FAdd => Opcode::FMul,
            Opcode::Add => Opcode::Mul,
            _ => return None,
        };
        (0..2).find_map(|side| {
            let product = func.def_data(data.args[side]).filter(|product| product.opcode == multiply)?;
            with(&product.args, data.args[1 - side], data.flags & product.flags)
        })
    }
}

/// The load that a factor is an exact widening of.
fn factor(func: &Function, mut value: Value) -> Option<(Inst, Element)> {
    let (mut is_unsigned, mut is_signed) = (false, false);
    loop {
        let (inst, ty) = (func.def_inst(value)?, func.ty(value));
        let source = *func[inst].args.first()?;
        match func[inst].opcode {
            Opcode::Load if is_unsigned => {
                return (ty == Type::I8 && !is_signed).then_some((inst, Element::U8));
            }
            Opcode::Load => return Some((inst, Element::of(ty)?)),
            Opcode::FConvert if func.ty(source).bits() < ty.bits() => {}
            Opcode::SExt => is_signed = true,
            Opcode::ZExt => is_unsigned = true,
            _ => return None,
        }
        value = source;
    }
}

/// What the sums start from.
pub(super) enum Start {
    Zero,
    /// What C held before.
    Memory,
    Computed(Slice),
}

/// A nest that is a product.
pub(super) struct Product {
    /// Its C holds sums, and it does not accumulate.
    pub(super) form: Matmul,
    pub(super) flags: Flags,
    /// The axes of the rows, of the columns and of the depth.
    pub(super) axes: [usize; 3],
    pub(super) a: Grid,
    pub(super) b: Grid,
    pub(super) c: Elements,
    pub(super) store: Access,
    pub(super) start: Start,
    /// What C gets in the end.
    pub(super) finish: Slice,
}

/// The value that was last stored to an element, with the block of that store. `None` is its first content.
type Content = Option<(Value, Block)>;

/// One element of C on its way along the path.
pub(super) struct Trace {
    pub(super) sum: Value,
    pub(super) depth: Loop,
    pub(super) c: Grid,
    /// What each load of the element finds.
    pub(super) loads: FxHashMap<Inst, Content>,
    location: Location,
}

impl Trace {
    /// Has the nest check that a load of other memory does not reach C.
    pub(super) fn add_read(
        &self,
        func: &Function,
        nest: &mut Nest,
        aliases: &Aliases,
        load: Inst,
    ) -> Result<Option<Grid>, Miss> {
        let grid = nest.grid(func, func[load].args[0], func.inst_block(load));
        if Location::of(func, load).is_none_or(|location| aliases.may_share(func, location, self.location)) {
            let grid = grid.clone().ok_or("it reads, at an unknown address, memory that it may write")?;
            nest.checks.reads.push((grid, func.ty(func.result(load)).bytes()));
        }
        Ok(grid)
    }
}

impl Product {
    pub(super) fn new(
        func: &Function,
        nest: &mut Nest,
        aliases: &Aliases,
        update: Update,
    ) -> Result<(Product, Trace), Miss> {
        const NOT_LINEAR: Miss = "an address is not linear in the loops' counters";
        let sum = func.result(update.inst);
        let (inner, block) = (Form::of(nest.flow, nest.loops[2]), func.inst_block(update.inst));
        let carried = func.params(inner.header).iter().position(|&param| param == update.addend);
        let carried = carried.filter(|&index| nest.resolve(inner.next_values(func)[index]) == sum);
        let old = func.def_inst(update.addend).filter(|&load| func[load].opcode == Opcode::Load);
        let depth = match (carried, old) {
            (Some(_), _) => 2,
            (None, Some(load)) => {
                let grid = nest.grid(func, func[load].args[0], block).ok_or(NOT_LINEAR)?;
                (0..3)
                    .rfind(|&axis| !grid.moves_along(axis))
                    .ok_or("no loop adds to the same element again")?
            }
            (None, None) => return Err("its products are not added to a running sum"),
        };
        nest.align_side_loops(if depth == 2 { 1 } else { 2 })?;

        let (trace, [before, after], store) = trace(func, nest, sum, depth)?;
        let first = match (carried, old) {
            (Some(index), _) => Some((inner.first_values(func)[index], inner.preheader)),
            (None, Some(load))
                if trace.loads.get(&load) == Some(&before)
                    && after != before
                    && nest.flow.loops.contains(trace.depth, func.inst_block(load)) =>
            {
                let is_stored_at_once =
                    |&inst: &Inst| func[inst].opcode == Opcode::Store && func.inst_block(inst) == block;
                if !func.body(block).iter().any(is_stored_at_once) {
                    return Err("its sum is not stored where it was loaded");
                }
                before
            }
            _ => return Err("its sum is not stored where it was loaded"),
        };
        let start = match first.map(|(value, block)| (nest.resolve(value), block)) {
            None => Start::Memory,
            Some((value, _)) if func.as_bits(value) == Some(0) => Start::Zero,
            Some((value, block)) => match Slice::new(func, nest, aliases, &trace, value, block)? {
                slice if slice.is_first_content(func, &trace) => Start::Memory,
                slice => Start::Computed(slice),
            },
        };
        let (last, last_block) = after.ok_or("it stores nothing")?;
        let finish = Slice::new(func, nest, aliases, &trace, last, last_block)?;
        if !finish.uses_sum {
            return Err("its sums are not what it stores");
        }

        // The columns are where C's elements are nearest to each other.
        let mut axes = [(depth + 1) % 3, (depth + 2) % 3, depth];
        axes[..2].sort_by_key(|&axis| {
            std::cmp::Reverse(trace.c.steps[axis].as_constant().map_or(u64::MAX, i64::unsigned_abs))
        });
        let mut factors = Vec::new();
        for (load, element) in update.factors {
            let loops = &nest.flow.loops;
            if loops.innermost(func.inst_block(load)).is_some_and(|id| !loops.contains(id, block)) {
                return Err("a factor is what an earlier loop loaded last");
            }
            if func[load].access().is_none_or(|access| access.align < Align::of_lane(element.ty()))
                || nest.is_invariant(func, func.result(load))
            {
                return Err("a factor is not an aligned element of a matrix");
            }
            factors.push((trace.add_read(func, nest, aliases, load)?.ok_or(NOT_LINEAR)?, element));
            if trace.loads.contains_key(&load) {
                return Err("a factor is an element of the result");
            }
        }
        factors.sort_by_key(|(grid, _)| grid.moves_along(axes[1]));
        let ((b, b_element), (a, a_element)) =
            factors.pop().zip(factors.pop()).expect("there are two factors");
        if a.moves_along(axes[1]) || b.moves_along(axes[0]) {
            return Err("a factor changes with both the row and the column");
        }
        let sums = Element::of(func.ty(sum)).filter(|element| element.ty().bits() >= 32);
        let mut form = Matmul::new(a_element, b_element, sums.ok_or("its sums are not f32, f64 or i32")?);
        form.fused = func[update.inst].opcode == Opcode::Fma;
        let is_short = |(&axis, least): (&usize, i64)| {
            nest.last_trip(axis).as_constant().is_some_and(|last| last < least - 1)
        };
        if axes.iter().zip(LEAST_SIZES).any(is_short) {
            return Err("it is too small for tiles");
        }
        let c = (trace.c.clone(), func.ty(last).bytes());
        Ok((Product { form, flags: update.flags, axes, a, b, c, store, start, finish }, trace))
    }
}

/// Follows an element along the path. Also gives what it holds before the loop over the depth and at the end,
/// and the access that stores it.
fn trace(
    func: &Function,
    nest: &mut Nest,
    sum: Value,
    depth: usize,
) -> Result<(Trace, [Content; 2], Access), Miss> {
    let (path, depth_loop, loops) = (nest.path.clone(), nest.loops[depth], &nest.flow.loops);
    let is_plain = |inst: Inst| match func[inst].opcode {
        Opcode::Load | Opcode::Store => Location::of(func, inst).is_some(),
        _ => Effects::FAULTS.contains(func[inst].effects()),
    };
    if !path.iter().all(|&inst| is_plain(inst)) {
        return Err("it has other effects than plain loads and stores");
    }
    let &last = path.iter().rfind(|&&inst| func[inst].opcode == Opcode::Store).ok_or("it stores nothing")?;
    let (ty, location) = (func.ty(func[last].args[1]), Location::of(func, last).expect("the store is plain"));
    let c = nest
        .grid(func, func[last].args[0], func.inst_block(last))
        .ok_or("it stores at an address that is not linear in the loops' counters")?;
    if (0..3).any(|axis| c.moves_along(axis) == (axis == depth)) {
        return Err("it does not store one element for each row and column");
    }
    let access = func[last]
        .access()
        .filter(|access| access.align >= Align::of_lane(ty))
        .ok_or("its result is not aligned")?;

    let mut trace = Trace { sum, depth: depth_loop, c, loads: FxHashMap::default(), location };
    let (mut before, mut content) = (None, None);
    for inst in path.into_iter().filter(|&inst| matches!(func[inst].opcode, Opcode::Load | Opcode::Store)) {
        let block = func.inst_block(inst);
        let is_element = crate::analysis::alias::accessed_type(func, inst) == Some(ty)
            && nest.grid(func, func[inst].args[0], block).as_ref() == Some(&trace.c);
        if func[inst].opcode == Opcode::Load {
            trace.loads.extend(is_element.then_some((inst, content)));
            continue;
        }
        let value = nest.resolve(func[inst].args[1]);
        if !is_element || (loops.contains(depth_loop, block) && value != sum) {
            return Err("it stores something besides its result");
        }
        content = Some((value, block));
        if nest.flow.cfg.position(block) < nest.flow.cfg.position(loops[depth_loop].header) {
            before = content;
        }
    }
    Ok((trace, [before, content], access))
}
