//! Truncation of vectors, by saturating packs.
//!
//! A pack takes two registers and gives one, so a tree of truncations and concatenations is selected
//! whole. Packs work within 16-byte parts; one shuffle at the end puts the parts in order. A clamp to
//! the result's range is what the packs do anyway, and is dropped. With AVX-512, a truncation
//! without a clamp is a permutation.

use hemi_ir::{Flags, Opcode, Type, Value};
use hemi_microarch::Feature;
use smallvec::SmallVec;

use super::operands::Arg;
use super::pattern::Pattern;
use super::table::*;
use super::vector::{lane, lane_pair};
use super::{Select, width};
use crate::machine::code::Reg;

type Leaves = SmallVec<[Value; 8]>;

/// What the packs may assume of the lanes, or must do to them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    /// Signed saturation is right.
    Signed,
    /// Saturation of signed lanes to the unsigned range is right.
    Unsigned,
    /// The upper bits must be dropped.
    Wraps,
}

impl Select<'_> {
    /// The vectors whose truncated lanes, one after the other, make up `root`, and the flags that
    /// all the truncations have.
    fn leaves(&self, root: Value) -> Option<(Leaves, Flags)> {
        let mut level: Leaves = SmallVec::from_slice(&[root]);
        let (mut flags, mut deepest) = (Flags::NO_WRAP, None);
        while level.iter().all(|&value| value == root || self.is_used_once(value) && self.is_local(value)) {
            let sources: Option<Leaves> = level
                .iter()
                .map(|&value| self.func.operands_of(Opcode::Trunc, value).map(|[source]| source))
                .collect();
            let halves: Option<SmallVec<[_; 4]>> =
                level.iter().map(|&value| self.as_concatenation(value)).collect();
            if let Some(sources) =
                sources.filter(|all| all.iter().all(|&value| self.ty(value) == self.ty(all[0])))
            {
                flags = level
                    .iter()
                    .filter_map(|&value| self.func.def_data(value))
                    .fold(flags, |flags, data| flags & data.flags);
                level = sources;
                if level.len() as u32 <= self.ty(level[0]).lane_bits() / self.ty(root).lane_bits() {
                    deepest = Some((level.clone(), flags));
                }
            } else if let Some(halves) = halves {
                level = halves.into_iter().flatten().collect();
            } else {
                break;
            }
        }
        deepest
    }

    /// Selects a truncation, or a concatenation of them if it can be packed.
    pub(super) fn truncate(&mut self, root: Value) -> Option<Reg> {
        let (mut leaves, flags) = self.leaves(root)?;
        let (from, to) = (self.ty(leaves[0]), self.ty(root));
        let half = 1 << (to.lane_bits() - 1);
        let unsigned_pack = to.lane_bits() == 8 || self.has(Feature::Sse41);
        let clamped = |low, high| -> Option<Leaves> {
            leaves
                .iter()
                .map(|&leaf| self.unclamped(leaf, low, high).filter(|_| from.lane_bits() < 64))
                .collect()
        };
        let fit = if let Some(inner) = clamped(-half, half - 1) {
            leaves = inner;
            Fit::Signed
        } else if let Some(inner) = clamped(0, 2 * half - 1).filter(|_| unsigned_pack) {
            leaves = inner;
            Fit::Unsigned
        } else if let Some(picked) = self.pick_fields(&leaves, to) {
            return Some(picked);
        } else if flags.contains(Flags::NSW)
            || leaves.iter().all(|&leaf| self.is_within(leaf, -half, half - 1))
        {
            Fit::Signed
        } else if unsigned_pack
            && (flags.contains(Flags::NUW)
                || leaves.iter().all(|&leaf| self.is_within(leaf, 0, 2 * half - 1)))
        {
            Fit::Unsigned
        } else {
            Fit::Wraps
        };
        Some(self.pack(&leaves, to, fit))
    }

    /// The value that `leaf` shifts right by whole lanes of `to`, and the number of those.
    fn as_field(&self, leaf: Value, to: Type) -> (Value, usize) {
        let shifted = self.sole(Opcode::LShr, leaf).or_else(|| self.sole(Opcode::AShr, leaf));
        let field = shifted.and_then(|[whole, count]| {
            let count =
                self.func.as_bits(count).filter(|&count| count < self.ty(leaf).lane_bits().into())? as u32;
            count.is_multiple_of(to.lane_bits()).then_some((whole, (count / to.lane_bits()) as usize))
        });
        field.unwrap_or((leaf, 0))
    }

    /// Truncates two registers at a time by a permutation, where any is one instruction.
    fn pick_fields(&mut self, leaves: &[Value], to: Type) -> Option<Reg> {
        let from = self.ty(leaves[0]);
        let (size, ratio) = (width(from), (from.lane_bytes() / to.lane_bytes()) as usize);
        let fields: SmallVec<[_; 4]> = leaves.iter().map(|&leaf| self.as_field(leaf, to)).collect();
        if size < 32 || !self.permutes_freely(to, size) || matches!(fields[..], [(_, 0)]) {
            return None;
        }
        let mut pick = |pair: &[(Value, usize)]| {
            let pattern = Pattern::new(size, to.lane_bytes(), |index| {
                pair.get(index / from.lanes()).map(|(_, field)| index * ratio + field)
            });
            self.permute(pair[0].0.into(), pair[pair.len() - 1].0.into(), pattern, false)
        };
        match fields.len() {
            1 | 2 => Some(pick(&fields)),
            4 if to.bytes() >= 32 => {
                let [low, high] = [&fields[..2], &fields[2..]].map(pick);
                Some(self.join(low, high.into(), to.bytes() / 2))
            }
            _ => None,
        }
    }

    fn pack(&mut self, leaves: &[Value], to: Type, mut fit: Fit) -> Reg {
        let from = self.ty(leaves[0]);
        let ratio = (from.lane_bytes() / to.lane_bytes()) as usize;
        let mut size = width(from);
        if let (&[leaf], Fit::Wraps, 16) = (leaves, fit, size)
            && self.has(Feature::Ssse3)
        {
            let pattern =
                Pattern::new(16, to.lane_bytes(), |index| (index < to.lanes()).then_some(index * ratio));
            return self.permute(leaf.into(), leaf.into(), pattern, false);
        }

        if let (&[leaf], Fit::Wraps | Fit::Signed, 32..) = (leaves, fit, size)
            && let Some(reg) = self.try_op(
                &(if fit == Fit::Signed { &PMOVS } else { &PMOV })[lane_pair(to, from)],
                size,
                leaf,
            )
        {
            return reg;
        }

        let mut regs: SmallVec<[Arg; 8]> = leaves.iter().map(|&leaf| leaf.into()).collect();
        if fit == Fit::Wraps && to.lane_bits() < 32 {
            let by_mask = to.lane_bits() == 8 || self.has(Feature::Sse41);
            for reg in &mut regs {
                *reg = Arg::Reg(if by_mask {
                    self.with_constant(&VAND[0], from, *reg, to.lane_ones() as u64)
                } else {
                    let high = self.op(&PSLL[2], size, (*reg, 16));
                    self.op(&PSRA[2], size, (high, 16))
                });
            }
            fit = if by_mask { Fit::Unsigned } else { Fit::Signed };
        }
        let mut leaf_bytes = from.bytes() as usize;
        if let (&[whole], 32..) = (&regs[..], size) {
            let whole = self.in_register(whole);
            (size, leaf_bytes) = (size / 2, leaf_bytes / 2);
            regs = [0, size].into_iter().map(|offset| self.part(whole, offset, size).into()).collect();
        }
        for step in (lane(to) + 1..=lane(from)).rev() {
            if let [only] = regs[..] {
                regs = SmallVec::from_elem(self.in_register(only).into(), 2);
            }
            let last_unsigned = fit == Fit::Unsigned && step == lane(to) + 1;
            let mut pack = |pair: &[Arg]| match step {
                3 => self.op(&SHUFPS, size, (pair[0], pair[1], 0b10_00_10_00)),
                _ => self.op(
                    if last_unsigned { &PACKUS[step] } else { &PACKSS[step] },
                    size,
                    (pair[0], pair[1]),
                ),
            };
            regs = regs.chunks(2).map(|pair| pack(pair).into()).collect();
        }

        // Each 16-byte part now holds a piece of every leaf in turn.
        let (chunk, piece) = (leaf_bytes / ratio, 16 / ratio);
        let pattern = Pattern::new(size, 1, |byte| {
            let (leaf, within) = (byte / chunk, byte % chunk);
            (byte < to.bytes() as usize).then_some(within / piece * 16 + leaf * piece + within % piece)
        });
        self.permute(regs[0], regs[0], pattern, false)
    }
}
