//! Moves of lanes with the V extension.

use hemi_ir::{Imm, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Forms;
use crate::machine::code::Reg;
use crate::riscv64::Select;
use crate::riscv64::operands::Arg;
use crate::riscv64::table::*;

impl Select<'_> {
    /// Of the forms for integers and for floats, those that take a lane of the type.
    fn forms_for(&self, ty: Type, integers: Forms, floats: Forms) -> Forms {
        if self.computes(ty) { floats } else { integers }
    }

    pub(super) fn splat(&mut self, scalar: Value, ty: Type) -> Reg {
        let (row, source) = self.with_source(self.forms_for(ty, &VMV, &VFMV), scalar);
        self.at(row, ty, ty, (source,))
    }

    pub(super) fn extract(&mut self, vector: Reg, ty: Type, lane: u32) -> Reg {
        let vector = if lane == 0 { vector } else { self.at(&VSLIDEDOWN[2], ty, ty, (vector, lane)) };
        if self.computes(ty) {
            return self.at(&VFMV_OUT, ty, ty.lane(), (vector,));
        }
        let bits = self.at(&VMV_OUT, ty, Type::I64, (vector,));
        self.signed(bits, ty.lane_bits());
        self.move_bits(bits, Type::I64, ty.lane())
    }

    pub(super) fn vector_bitcast(&mut self, a: Value, to: Type) -> Reg {
        if !self.ty(a).is_vector() {
            return self.splat(a, self.ty(a).with_lanes(2));
        }
        let vector = self.reg(a);
        if to.is_vector() { vector } else { self.extract(vector, to.with_lanes(2), 0) }
    }

    /// Every lane of a vector, if a chain of insertions gives them all.
    fn inserted_lanes(&self, mut vector: Value) -> Option<SmallVec<[Value; 8]>> {
        let mut lanes: SmallVec<[Value; 8]> = SmallVec::new();
        for lane in (0..self.ty(vector).lanes()).rev() {
            let is_next = |data: &&hemi_ir::InstData| {
                data.opcode == Opcode::Insert && data.imm == Imm::Lane(lane as u16)
            };
            let data = self.func.def_data(vector).filter(is_next)?;
            lanes.push(data.args[1]);
            vector = data.args[0];
        }
        lanes.reverse();
        Some(lanes)
    }

    pub(super) fn insert(&mut self, result: Value, vector: Value, scalar: Value, lane: i64) -> Reg {
        let ty = self.ty(vector);
        if let Some(lanes) = self.inserted_lanes(result) {
            let first = self.splat(lanes[0], ty);
            return lanes[1..].iter().fold(first, |vector, &next| {
                let (row, next) = self.with_source(self.forms_for(ty, &VSLIDE1DOWN, &VFSLIDE1DOWN), next);
                self.at(row, ty, ty, (vector, next))
            });
        }
        let (numbers, (row, lane)) =
            (self.constant(ty.as_int(), |lane| lane as u64), self.with_number(&VMSEQ, lane));
        let (vector, scalar) = (self.reg(vector), self.merged(scalar));
        self.merge_by_comparison((row, numbers, lane), ty, vector, scalar)
    }

    pub(super) fn reduce(&mut self, step: Opcode, a: Value) -> Reg {
        let (ty, vector) = (self.ty(a), self.reg(a));
        let row = match step {
            Opcode::Add => &VREDSUM,
            Opcode::Xor => &VREDXOR,
            Opcode::And => &VREDAND,
            Opcode::Or => &VREDOR,
            Opcode::SMin => &VREDMIN,
            Opcode::SMax => &VREDMAX,
            Opcode::UMin => &VREDMINU,
            Opcode::UMax => &VREDMAXU,
            _ => unreachable!("a reduction by `{step}` is not legal"),
        };
        // The other operations may meet the first lane twice.
        let start =
            if matches!(step, Opcode::Add | Opcode::Xor) { self.splat_constant(ty, 0) } else { vector };
        let total = self.at(row, ty, ty, (vector, start));
        self.extract(total, ty, 0)
    }

    pub(super) fn shuffle(&mut self, ty: Type, sources: [Value; 2], indices: &[u16]) -> Reg {
        let (from, regs) = (self.ty(sources[0]), sources.map(|source| self.reg(source)));
        let picks: SmallVec<[(Reg, usize); 32]> = indices
            .iter()
            .map(|&index| (regs[usize::from(index) / from.lanes()], usize::from(index) % from.lanes()))
            .collect();
        if let Some(reg) = self.regular(from, &picks) {
            return reg;
        }
        // Two regular runs, which meet in the middle or where the source changes.
        let change = picks.iter().position(|pick| pick.0 != picks[0].0);
        let fits = |run: &[(Reg, usize)]| {
            stride(from, run).is_some_and(|stride| stride < 2 || run.len().is_power_of_two())
        };
        let meeting =
            change.into_iter().chain([picks.len() / 2]).find(|&at| fits(&picks[..at]) && fits(&picks[at..]));
        if let Some(at) = meeting {
            let [low, high] =
                [&picks[..at], &picks[at..]].map(|run| self.regular(from, run).expect("it has a stride"));
            return self.at(&VSLIDEUP[2], ty, ty, (Arg::Overwritten(low), Arg::Apart(high), at as u32));
        }
        self.interleaved(from, &picks).unwrap_or_else(|| self.gathered(from, &picks))
    }

    /// The lanes of one register that have a [`stride`].
    fn regular(&mut self, from: Type, picks: &[(Reg, usize)]) -> Option<Reg> {
        let ((source, first), ty) = (picks[0], from.with_lanes(picks.len().next_power_of_two().max(2)));
        Some(match stride(from, picks)? {
            0 => {
                let wider = from.with_lanes(from.lanes().max(picks.len().next_power_of_two()));
                self.at(&VRGATHER[2], wider, wider, (Arg::Apart(source), first as u32))
            }
            1 if first == 0 => source,
            1 => self.at(&VSLIDEDOWN[2], from, from, (source, first as u32)),
            _ => {
                let (row, count) = self.with_number(&VNSRL, first as i64 * i64::from(ty.lane_bits()));
                self.at(row, ty, ty, (source, count))
            }
        })
    }

    /// Two runs of lanes in turn, as wider lanes: `a + b`, and `b` times the largest number.
    fn interleaved(&mut self, from: Type, picks: &[(Reg, usize)]) -> Option<Reg> {
        let runs =
            [0, 1].map(|first| picks[first..].iter().copied().step_by(2).collect::<SmallVec<[_; 16]>>());
        if from.lane_bits() == 64 || picks.len() < 4 || runs.iter().any(|run| stride(from, run) != Some(1)) {
            return None;
        }
        let (half, ty) = (from.with_lanes(picks.len() / 2), from.with_lanes(picks.len()));
        let (a, b) = (self.regular(from, &runs[0])?, self.regular(from, &runs[1])?);
        let (sum, largest) =
            (self.at(&VWADDU[0], half, ty, (Arg::Apart(a), Arg::Apart(b))), self.integer_constant(-1));
        Some(self.at(&VWMACCU[1], half, ty, (Arg::Overwritten(sum), largest, Arg::Apart(b))))
    }

    /// Any lanes: each source is put in order, and then the two are merged.
    fn gathered(&mut self, from: Type, picks: &[(Reg, usize)]) -> Reg {
        let ty = from.with_lanes(from.lanes().max(picks.len()));
        let order = self.constant(ty.as_int(), |lane| picks[lane % picks.len()].1 as u64);
        let mut arrange = |source: Reg| match picks
            .iter()
            .enumerate()
            .all(|(to, &(reg, lane))| reg != source || lane == to)
        {
            true => source,
            false => self.at(&VRGATHER[0], ty, ty, (Arg::Apart(source), Arg::Apart(order))),
        };
        let first = arrange(picks[0].0);
        let Some(second) = picks.iter().find(|&&(reg, _)| reg != picks[0].0).map(|&(reg, _)| arrange(reg))
        else {
            return first;
        };
        let sides = self.constant(ty.as_int(), |lane| u64::from(picks[lane % picks.len()].0 != picks[0].0));
        self.merge_by_comparison((&VMSNE[2], sides, 0.into()), ty, first, (&VMERGE[0], second.into()))
    }
}

/// The distance between lanes that are picked from one register, if one instruction picks them: 0, 1, or 2
/// for all the even or odd ones.
fn stride(from: Type, picks: &[(Reg, usize)]) -> Option<usize> {
    let (source, first) = picks[0];
    let fits =
        |stride: usize| picks.iter().enumerate().all(|(to, &pick)| pick == (source, first + to * stride));
    [1, 0, 2].into_iter().find(|&stride| fits(stride) && (stride < 2 || first < 2 && from.lane_bits() < 64))
}
