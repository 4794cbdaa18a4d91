//! Finds integers that are put together from the bytes of memory, or from those of another integer in reverse.
//!
//! Portable code reads a file's numbers that way. Each becomes one load, one byte swap, or both.

use hemi_ir::{Access, Align, Cursor, Effects, Function, Inst, Opcode, Type, Value};
use hemi_microarch::{Model, Shape};
use rustc_hash::FxHashSet;

use crate::analysis::alias::Location;
use crate::context::{Changed, Context};

/// Enough for eight bytes, each extended, masked and shifted.
const MOST_OPERATIONS: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Integer(Value),
    Memory(Value),
}

/// For each byte of an integer, from the lowest: its source and its place there, or `None` if it is zero.
type Bytes = [Option<(Source, i64)>; 8];

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let mut changed = false;
    for block in func.blocks().to_vec() {
        let is_or = |func: &Function, inst: Inst| func[inst].opcode == Opcode::Or;
        let ors = func.insts(block).iter().filter(|&&inst| is_or(func, inst));
        // Part of a number is left alone: a wider load of it may keep a loop from being vectorized.
        let parts: FxHashSet<Value> = ors.flat_map(|&inst| func[inst].args.iter().copied()).collect();
        if parts.is_empty() {
            continue;
        }
        let mut finder = Finder { model: cx.model, fresh_loads: FxHashSet::default() };
        for inst in func.take_insts(block) {
            func.resolve_args(inst);
            if func[inst].effects().contains(Effects::WRITES) {
                finder.fresh_loads.clear();
            } else if func[inst].opcode == Opcode::Load {
                finder.fresh_loads.insert(inst);
            } else if is_or(func, inst) && !parts.contains(&func.result(inst)) {
                let (whole, loc) = (func.result(inst), func.loc(inst));
                if let Some(joined) = finder.join(&mut Cursor::new(func, block, loc), whole) {
                    func.replace(whole, joined);
                    changed = true;
                    continue;
                }
            }
            func.append(block, inst);
        }
    }
    Changed::Code.when(changed)
}

struct Finder<'a> {
    model: &'a Model,
    /// The loads of this block since memory last changed.
    fresh_loads: FxHashSet<Inst>,
}

impl Finder<'_> {
    fn join(&self, at: &mut Cursor, whole: Value) -> Option<Value> {
        let bytes = self.bytes(at.func, whole, &mut { MOST_OPERATIONS })?;
        let count = bytes.iter().take_while(|byte| byte.is_some()).count();
        let ty = Type::int(8 * count as u32)
            .filter(|_| count > 1 && bytes[count..].iter().all(Option::is_none))?;
        let (source, first) = bytes[0]?;
        let goes =
            |step: i64| (0..count).all(|i| bytes[i] == Some((source, first.wrapping_add(step * i as i64))));
        let is_reversed = goes(-1) && self.model.is_legal(Shape::new(Opcode::ByteSwap, ty));
        let lowest = if is_reversed { first.wrapping_sub(count as i64 - 1) } else { first };
        let number = match source {
            Source::Integer(value) if is_reversed && lowest == 0 => at.convert(Opcode::Trunc, value, ty),
            Source::Memory(base) if is_reversed || goes(1) => {
                let address = at.ptradd(base, lowest);
                at.load(ty, address, Access::aligned(Align::ONE))
            }
            _ => return None,
        };
        let number = if is_reversed { at.unary(Opcode::ByteSwap, number) } else { number };
        Some(at.convert(Opcode::ZExt, number, at.ty(whole)))
    }

    /// `budget` is how many more values may be looked at.
    fn bytes(&self, func: &Function, value: Value, budget: &mut u32) -> Option<Bytes> {
        let ty = func.ty(value);
        *budget = budget.checked_sub(1)?;
        (ty.is_int() && !ty.is_vector() && (8..=64).contains(&ty.bits())).then_some(())?;
        let mut bytes = self
            .taken_apart(func, value, budget)
            .unwrap_or_else(|| std::array::from_fn(|i| Some((Source::Integer(value), i as i64))));
        bytes[ty.bytes() as usize..].fill(None);
        Some(bytes)
    }

    fn taken_apart(&self, func: &Function, value: Value, budget: &mut u32) -> Option<Bytes> {
        use Opcode::*;
        let (inst, size) = (func.def_inst(value)?, func.ty(value).bytes() as usize);
        let data = &func[inst];
        let constant = data.args.get(1).and_then(|&second| func.as_bits(second));
        let mut arg = |index: usize| self.bytes(func, data.args[index], budget);
        match data.opcode {
            ZExt | Trunc => arg(0),
            Or => {
                let (a, b) = (arg(0)?, arg(1)?);
                (0..8)
                    .all(|i| a[i].is_none() || b[i].is_none())
                    .then(|| std::array::from_fn(|i| a[i].or(b[i])))
            }
            And => {
                let mask = Some(constant?.to_le_bytes())
                    .filter(|mask| mask.iter().all(|byte| matches!(byte, 0 | 255)))?;
                arg(0).map(|a| std::array::from_fn(|i| a[i].filter(|_| mask[i] != 0)))
            }
            Shl | LShr => {
                let by = constant.filter(|&bits| bits % 8 == 0 && bits < 8 * size as u128)? as usize / 8;
                let from = |i: usize| if data.opcode == Shl { i.checked_sub(by) } else { Some(i + by) };
                arg(0).map(|a| std::array::from_fn(|i| *a.get(from(i)?)?))
            }
            Load if size == 1 && self.fresh_loads.contains(&inst) && self.model.loads_misaligned() => {
                Location::of(func, inst).map(|place| [Some((Source::Memory(place.base), place.offset)); 8])
            }
            _ => None,
        }
    }
}
