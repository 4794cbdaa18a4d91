//! Keeps stack slots, and the fields of structs and arrays in them, in SSA values.
//!
//! A slot is promoted when all its uses are accesses at constant offsets. It is cut into *pieces* at
//! every boundary of an access, and each piece becomes a variable. An access that spans several is
//! put together from them, so a struct that is copied whole, or read as a vector, costs nothing once
//! the simplifier has cancelled the packing against the unpacking.

mod pieces;

use hemi_ir::ssa::{SsaBuilder, Variable};
use hemi_ir::{Cursor, Function, Inst, Opcode, SecondaryMap, Slot, Type, Value, Values};
use smallvec::SmallVec;

use self::pieces::{Piece, Survey};
use crate::context::{Changed, Context};
use crate::edit;

/// A slot whose address another slot held is promoted in the round after that one.
const MOST_ROUNDS: usize = 3;

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    if func.slots.is_empty() {
        return Changed::Nothing;
    }
    let flow = cx.flow(func);
    let mut changed = edit::drop_unreachable_blocks(func, &flow.cfg);
    for _ in 0..MOST_ROUNDS {
        let survey = Survey::new(func, &flow.cfg);
        let mut promoter =
            Promoter { survey: &survey, ssa: SsaBuilder::default(), fields: SecondaryMap::new() };
        let mut any = false;
        for (slot, pieces) in survey.promotable() {
            promoter.fields[slot] =
                Some(pieces.into_iter().map(|piece| (piece, promoter.ssa.declare(piece.ty))).collect());
            any = true;
        }
        if !any {
            break;
        }
        for &block in flow.cfg.rpo() {
            for inst in func.take_insts(block) {
                let loc = func.loc(inst);
                if promoter.rewrite(&mut Cursor::new(func, block, loc), inst).is_none() {
                    func.append(block, inst);
                }
            }
        }
        promoter.ssa.finish(func);
        changed = true;
        if !survey.has_stored_addresses() {
            break;
        }
    }
    Changed::Code.when(changed)
}

type Fields = SmallVec<[(Piece, Variable); 1]>;

struct Promoter<'a> {
    survey: &'a Survey,
    ssa: SsaBuilder,
    /// The pieces of each promoted slot, by rising offset.
    fields: SecondaryMap<Slot, Option<Fields>>,
}

impl Promoter<'_> {
    /// The pieces in the `size` bytes at an address within a promoted slot, with offsets from there.
    fn fields_at(&self, func: &Function, address: Value, size: u32) -> Option<Fields> {
        let (slot, start) = self.survey.place(func, address)?;
        let fields = self.fields[slot].as_ref()?;
        let first = fields.partition_point(|(piece, _)| i64::from(piece.offset) < start);
        let relative = |&(piece, variable): &(Piece, _)| {
            (Piece { offset: piece.offset - start as u32, ..piece }, variable)
        };
        Some(fields[first..].iter().map(relative).take_while(|(piece, _)| piece.offset < size).collect())
    }

    /// Replaces an instruction if it works on a promoted slot.
    fn rewrite(&mut self, at: &mut Cursor, inst: Inst) -> Option<()> {
        let args = at.func[inst].args.clone();
        match at.func[inst].opcode {
            Opcode::PtrAdd | Opcode::Prefetch => drop(self.fields_at(at.func, args[0], 0)?),
            Opcode::Load => {
                let result = at.func.result(inst);
                let fields = self.fields_at(at.func, args[0], at.ty(result).bytes())?;
                let value = self.read(at, &fields, 0, at.ty(result));
                at.func.replace(result, value);
            }
            Opcode::Store => {
                let fields = self.fields_at(at.func, args[0], at.ty(args[1]).bytes())?;
                self.write(at, &fields, 0, args[1]);
            }
            Opcode::MemSet => {
                for (piece, variable) in self.fields_at(at.func, args[0], at.func.as_bits(args[2])? as u32)? {
                    let byte = at.resize(Opcode::ZExt, args[1], piece.ty.as_int());
                    let lane = at.mul(byte, u128::MAX / 0xff);
                    let lanes = at.splat(lane, piece.ty.lanes());
                    self.ssa.write(at.block, variable, at.bitcast(lanes, piece.ty));
                }
            }
            Opcode::MemCopy | Opcode::MemMove => {
                self.copy(at, inst, args[0], args[1], at.func.as_bits(args[2])? as u32)?
            }
            _ => return None,
        }
        Some(())
    }

    /// Reads every piece before it writes any, so the ranges may overlap.
    fn copy(&mut self, at: &mut Cursor, inst: Inst, to: Value, from: Value, size: u32) -> Option<()> {
        let (targets, sources) = (self.fields_at(at.func, to, size), self.fields_at(at.func, from, size));
        let pieces = targets.as_ref().or(sources.as_ref())?;
        let whole = at.func[inst].access()?;
        let in_memory = |at: &mut Cursor, base, piece: Piece| {
            let mut access = whole;
            access.align = whole.align.at_offset(piece.offset.into());
            (at.ptradd(base, piece.offset), access)
        };
        let mut values = Values::new();
        for (index, &(piece, _)) in pieces.iter().enumerate() {
            values.push(match &sources {
                Some(sources) => self.read(at, &sources[index..=index], piece.offset, piece.ty),
                None => {
                    let (address, access) = in_memory(at, from, piece);
                    at.load(piece.ty, address, access)
                }
            });
        }
        for (&(piece, variable), value) in pieces.iter().zip(values) {
            if targets.is_some() {
                self.ssa.write(at.block, variable, value);
            } else {
                let (address, access) = in_memory(at, to, piece);
                at.store(address, value, access);
            }
        }
        Some(())
    }

    /// Puts a value of type `ty` together from the pieces that fill it, which begin at offset `start`.
    fn read(&mut self, at: &mut Cursor, fields: &[(Piece, Variable)], start: u32, ty: Type) -> Value {
        if let [(_, variable)] = fields {
            let value = self.ssa.read(at.func, at.block, *variable);
            return at.bitcast(value, ty);
        }
        if ty.is_vector() {
            let lanes: Values = by_lane(fields, start, ty)
                .map(|lane| self.read(at, lane, lane[0].0.offset, ty.lane()))
                .collect();
            return at.pack(&lanes);
        }
        let mut whole = at.func.int(ty.as_int(), 0);
        for &(piece, variable) in fields {
            let part = self.read(at, &[(piece, variable)], piece.offset, piece.as_int());
            let widened = at.convert(Opcode::ZExt, part, ty.as_int());
            let placed = at.shl(widened, (piece.offset - start) * 8);
            whole = at.or(whole, placed);
        }
        at.bitcast(whole, ty)
    }

    /// Takes a value apart into the pieces that it fills, which begin at offset `start`.
    fn write(&mut self, at: &mut Cursor, fields: &[(Piece, Variable)], start: u32, value: Value) {
        let ty = at.ty(value);
        if let [(piece, variable)] = fields {
            self.ssa.write(at.block, *variable, at.bitcast(value, piece.ty));
        } else if ty.is_vector() {
            for (index, lane) in by_lane(fields, start, ty).enumerate() {
                let scalar = at.extract(value, index);
                self.write(at, lane, lane[0].0.offset, scalar);
            }
        } else {
            let whole = at.bitcast(value, ty.as_int());
            for &(piece, variable) in fields {
                let lowered = at.lshr(whole, (piece.offset - start) * 8);
                let part = at.convert(Opcode::Trunc, lowered, piece.as_int());
                self.ssa.write(at.block, variable, at.bitcast(part, piece.ty));
            }
        }
    }
}

fn by_lane(fields: &[(Piece, Variable)], start: u32, ty: Type) -> impl Iterator<Item = &[(Piece, Variable)]> {
    let lane = move |piece: Piece| (piece.offset - start) / ty.lane_bytes();
    fields.chunk_by(move |a, b| lane(a.0) == lane(b.0))
}
