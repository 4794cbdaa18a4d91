//! Instructions that move lanes.
//!
//! A shuffle is followed through those that feed it, to the byte of a register that each of its bytes
//! comes from. If no one instruction does that, each register takes a table lookup.

use hemi_ir::{Imm, Opcode, Type, Value, ValueDef};
use smallvec::SmallVec;

use super::Select;
use super::encoding::Size;
use super::inst::Transfer;
use super::table::*;
use crate::machine::code::{Bank, Reg, Traits};

/// How many shuffles and bitcasts deep a byte is followed.
const MAX_DEPTH: u32 = 4;

/// For each byte of a result, the value and the byte of that from which it comes, unless any will do.
pub(super) type Picks = SmallVec<[Option<(Value, u32)>; 16]>;

/// For each lane of a result, the lane of the operands that it comes from.
type LaneMap<'a> = &'a dyn Fn(u32) -> u32;

/// The distinct values that are picked from.
pub(super) fn sources(picks: &Picks) -> SmallVec<[Value; 4]> {
    let mut all = SmallVec::new();
    for &(source, _) in picks.iter().flatten() {
        if !all.contains(&source) {
            all.push(source);
        }
    }
    all
}

/// Whether each lane of `size` comes from the lane that `from` gives, counting through both operands.
fn is_permutation(picks: &Picks, operands: [Value; 2], size: Size, from: impl Fn(u32) -> u32) -> bool {
    let (lane, length) = (1 << size.log, 8 << u32::from(size.full));
    picks.iter().zip(0..).all(|(pick, to)| {
        let byte = from(to / lane) * lane + to % lane;
        pick.is_none_or(|pick| {
            operands.get((byte / length) as usize).map(|&operand| (operand, byte % length)) == Some(pick)
        })
    })
}

impl Select<'_> {
    /// The vector and the lane that a scalar is taken from.
    pub(super) fn as_extraction(&self, value: Value) -> Option<(Value, u32)> {
        let data = self.func.def_data(value).filter(|_| self.is_in_same_loop(value))?;
        match (data.opcode, &data.imm) {
            (Opcode::Extract, &Imm::Lane(lane)) => Some((data.args[0], lane.into())),
            _ => None,
        }
    }

    /// The value in a vector register, and its lane, that every lane of `value` repeats.
    pub(super) fn as_broadcast(&self, value: Value) -> Option<(Value, u32)> {
        let data = self.func.def_data(value)?;
        match &data.imm {
            Imm::Shuffle(indices) if indices.iter().all(|&index| index == indices[0]) => {
                let (index, lanes) = (usize::from(indices[0]), self.ty(data.args[0]).lanes());
                Some((data.args[index / lanes], (index % lanes) as u32))
            }
            _ if data.opcode == Opcode::Splat => self.as_lane(data.args[0]),
            _ => None,
        }
    }

    /// Where in a vector register a scalar is, if it is in one.
    fn as_lane(&self, scalar: Value) -> Option<(Value, u32)> {
        self.as_extraction(scalar).or((self.bank(self.ty(scalar)) == Bank::Vector).then_some((scalar, 0)))
    }

    pub(super) fn splat(&mut self, result: Value, scalar: Value) -> Reg {
        let size = Size::of(self.ty(result));
        if let Some(bits) = self.func.as_bits(scalar) {
            self.splat_constant(size, bits as u64)
        } else if let Some(pointer) = self.foldable_load(scalar) {
            if self.func.operands_of::<2>(Opcode::PtrAdd, pointer).is_none() {
                return self.op_with(&LD1R, size, (pointer,), Traits::READS);
            }
            let address = self.address(pointer, Size::scalar(size.log));
            let loaded = self.load_as(Transfer::LoadFloat, Size::scalar(size.log), address);
            self.op(&DUP_LANE, size, (loaded, 0))
        } else if let Some((source, lane)) = self.as_lane(scalar) {
            self.op(&DUP_LANE, size, (source, lane))
        } else {
            self.op(&DUP, size, (scalar,))
        }
    }

    pub(super) fn extract(&mut self, vector: Value, lane: u32) -> Reg {
        let ty = self.ty(vector).lane();
        match (self.bank(ty), lane) {
            (Bank::Integer, 0) if ty.bytes() >= 4 => {
                let vector = self.reg(vector);
                self.transfer_out(vector, Size::of(ty))
            }
            (Bank::Integer, _) => {
                let reg = self.op(&UMOV, Size::of(ty), (vector, lane));
                self.narrowed(reg, 8 * ty.bytes())
            }
            (_, 0) => self.reg(vector),
            _ => self.op(&DUP_LANE, Size { full: ty.bytes() == 8, ..Size::of(ty) }, (vector, lane)),
        }
    }

    pub(super) fn insert(&mut self, vector: Value, scalar: Value, lane: u32) -> Reg {
        let size = Size::of(self.ty(scalar));
        let starts = lane == 0 && self.func.def(vector) == ValueDef::Undef;
        match (self.foldable_load(scalar), self.as_lane(scalar)) {
            (Some(pointer), _) if starts => {
                let address = self.address(pointer, size);
                self.load_as(Transfer::LoadFloat, size, address)
            }
            (Some(pointer), _) => self.op_with(&LD1_LANE, size, (vector, lane, pointer), Traits::READS),
            (_, Some((source, 0))) if starts => self.reg(source),
            (_, Some((source, from))) => self.op(&INS_LANE, size, (vector, lane, source, from)),
            _ if starts => self.transfer_in(scalar.into(), Size::alu(self.ty(scalar))),
            _ => self.op(&INS, size, (vector, lane, scalar)),
        }
    }

    pub(super) fn bitcast(&mut self, value: Value, to: Type) -> Reg {
        match (self.bank(self.ty(value)), self.bank(to), self.foldable_load(value)) {
            (from, to, _) if from == to => self.reg(value),
            (.., Some(pointer)) => self.load_from(to, pointer),
            (Bank::Integer, ..) => self.transfer_in(value.into(), Size::alu(to)),
            _ => {
                let reg = self.reg(value);
                self.transfer_out(reg, Size::alu(to))
            }
        }
    }

    /// Where a byte of a value comes from, at most `depth` steps back.
    fn origin(&self, value: Value, byte: u32, depth: u32) -> Option<(Value, u32)> {
        let data = self.func.def_data(value).filter(|_| depth > 0 && self.is_in_same_loop(value));
        match data.map(|data| (data, &data.imm)) {
            Some((data, Imm::Shuffle(indices))) => {
                let from = self.ty(data.args[0]);
                let byte = u32::from(indices[(byte / from.lane_bytes()) as usize]) * from.lane_bytes()
                    + byte % from.lane_bytes();
                self.origin(data.args[(byte / from.bytes()) as usize], byte % from.bytes(), depth - 1)
            }
            Some((data, _)) if data.opcode == Opcode::Bitcast && self.ty(data.args[0]).is_vector() => {
                self.origin(data.args[0], byte, depth - 1)
            }
            _ => (self.func.def(value) != ValueDef::Undef).then_some((value, byte)),
        }
    }

    pub(super) fn shuffle(&mut self, result: Value) -> Reg {
        if let Some(joined) = self.as_concatenation(result).and_then(|halves| self.join_narrowed(halves)) {
            return joined;
        }
        let ty = self.ty(result);
        let [deep, direct]: [Picks; 2] = [MAX_DEPTH, 1]
            .map(|depth| (0..ty.bytes()).map(|byte| self.origin(result, byte, depth)).collect());
        if let Some(reg) = self.permute_at_once(&deep).or_else(|| self.load_interleaved(&deep, ty)) {
            return reg;
        }
        // Lookups in the operands' own sources pay if they leave the operands unused.
        let (leaves, operands) = (sources(&deep), sources(&direct));
        let spared = operands
            .iter()
            .filter(|&&operand| self.is_used_once(operand) && !leaves.contains(&operand))
            .count();
        let at_once =
            (spared == 0 || leaves.len() > 1 + spared).then(|| self.permute_at_once(&direct)).flatten();
        at_once.unwrap_or_else(|| {
            self.look_up(if leaves.len() <= operands.len() + spared { &deep } else { &direct })
        })
    }

    /// Selects a shuffle that takes at most one instruction and no table.
    fn permute_at_once(&mut self, picks: &Picks) -> Option<Reg> {
        let (a, b) = match sources(picks)[..] {
            [] => return Some(self.splat_constant(Size::scalar(0), 0)),
            [a] => (a, a),
            [a, b] => (a, b),
            _ => return None,
        };
        if is_permutation(picks, [a, a], Size::BYTES, |byte| byte) {
            return Some(self.reg(a));
        }
        let sizes =
            [false, true].into_iter().flat_map(|full| (0..4).rev().map(move |log| Size::lanes(log, full)));
        let sizes = sizes.filter(|&size| size != Size::X && (size.full || picks.len() <= 8));
        let mut forms = sizes.flat_map(|size| [(size, [a, b]), (size, [b, a])]);
        forms.find_map(|(size, operands)| self.permute(picks, operands, size))
    }

    fn permute(&mut self, picks: &Picks, [a, b]: [Value; 2], size: Size) -> Option<Reg> {
        let is = |from: LaneMap| is_permutation(picks, [a, b], size, from);
        let lanes = 8 << u32::from(size.full) >> size.log;
        // The first byte that matters decides which lane a form must start from.
        let (to, (source, byte)) = (0..).zip(picks).find_map(|(to, pick)| Some((to, (*pick)?)))?;
        let (to, from) = (to >> size.log, byte >> size.log);
        if source == a && is_permutation(picks, [a, a], Size { full: true, ..size }, |_| from) {
            return Some(self.op(&DUP_LANE, size, (a, from)));
        }
        for odd in 0..2 {
            let forms: [(_, LaneMap); 3] = [
                (&ZIP, &|lane| odd * lanes / 2 + lane / 2 + lane % 2 * lanes),
                (&UZP, &|lane| 2 * lane + odd),
                (&TRN, &|lane| lane - lane % 2 + odd + lane % 2 * lanes),
            ];
            if let Some((rows, _)) = forms.into_iter().find(|(_, from)| is(from)) {
                return Some(self.op(&rows[odd as usize], size, (a, b)));
            }
        }
        let cut = from.wrapping_sub(to) % lanes;
        if size.log == 0 && is(&|byte| byte + cut) {
            return Some(self.op(&EXT, size, (a, b, cut)));
        }
        if let Some(group) =
            (size.log + 1..=3).find(|group| is(&|lane| lane ^ ((1 << (group - size.log)) - 1)))
        {
            return Some(self.op(&VREV[usize::from(group) - 1], size, (a,)));
        }
        let (moved, (other, byte)) =
            (0..).zip(picks).find_map(|(to, pick)| Some((to, pick.filter(|&pick| pick != (a, to))?)))?;
        let (moved, from) = (moved >> size.log, byte >> size.log);
        let inserts = size.full
            && is_permutation(
                picks,
                [a, other],
                size,
                |lane| if lane == moved { lanes + from } else { lane },
            );
        inserts.then(|| self.op(&INS_LANE, Size::scalar(size.log), (a, moved, other, from)))
    }

    fn look_up(&mut self, picks: &Picks) -> Reg {
        let (size, all) = (Size::lanes(0, picks.len() > 8), sources(picks));
        let in_place = |source| {
            picks
                .iter()
                .zip(0..)
                .all(|(pick, to)| pick.is_none_or(|(from, byte)| from != source || byte == to))
        };
        // An index beyond the table keeps what `tbx` finds in its result.
        let kept = all.iter().copied().find(|&source| in_place(source) && self.is_sole(source));
        let mut result = kept.map(|kept| self.reg(kept));
        for &source in all.iter().filter(|&&source| Some(source) != kept) {
            let index = |pick: &Option<(Value, u32)>| {
                pick.filter(|&(from, _)| from == source).map_or(0xff, |(_, byte)| byte as u8)
            };
            let indices = self.vector_constant(picks.iter().map(index).collect());
            result = Some(match result {
                Some(earlier) => self.op(&TBX, size, (earlier, source, indices)),
                None => self.op(&TBL, size, (source, indices)),
            });
        }
        result.expect("a byte is picked")
    }
}
