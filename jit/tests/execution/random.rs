//! Seeded values that lean towards the edges.

use hemi_ir::Type;

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn named(name: &str) -> Random {
        let seed = std::env::var("HEMI_SEED").unwrap_or_default();
        Random(
            format!("{name}{seed}").bytes().fold(7, |hash: u64, byte| hash.rotate_left(5) ^ u64::from(byte)),
        )
    }

    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)]
            .into_iter()
            .fold(self.0, |word, (shift, factor)| (word ^ word >> shift).wrapping_mul(factor))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.word() % limit as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The bits of one lane.
    pub fn lane(&mut self, ty: Type) -> u128 {
        let power = 1_u64 << self.below(ty.lane_bits() as usize);
        let bits = match (ty.float_kind(), self.below(6)) {
            (_, 0) => self.word(),
            (Some(kind), 1) => kind.encode(self.pick(&[0.0, -0.0, 1.0, f64::INFINITY, f64::NAN])),
            (Some(kind), 2) => kind.encode(self.below(9) as f64 / 2.0 - 2.0),
            (Some(kind), _) => kind.encode(self.word() as i64 as f64 / 2f64.powi(24 + self.below(44) as i32)),
            (None, 1) => self.pick(&[0, 1, 2, 3, 5, 9, u64::MAX]),
            (None, 2) => self.pick(&[power, power - 1, power.wrapping_neg()]),
            (None, 3) => self.pick(&[0x7f, 0xff, 0x7fff, 0xffff, 0xffff_ffff, !0x7f, !0x7fff]),
            (None, _) => (self.word() as i64 >> (63 - power.ilog2())) as u64,
        };
        u128::from(bits) & ty.lane_ones()
    }

    /// The indices of a shuffle of two vectors of `lanes`, mostly of a kind that instructions have.
    pub fn shuffle(&mut self, lanes: usize, count: usize, lane_bytes: usize) -> Vec<u16> {
        // Lanes move in groups, within parts of the register or across them.
        let group = (1 << self.below(lanes.min(count).ilog2() as usize + 1)).min(self.pick(&[1, 2, 32]));
        let (groups, wanted) = (lanes / group, count / group);
        let part = if self.one_in(3) { groups } else { (16 / lane_bytes / group).clamp(1, groups) };
        let (kind, offset, sources) = (self.below(9), self.below(2 * groups), self.pick(&[1, 2, 2]));
        let table: Vec<_> = (0..part).map(|_| self.below(2 * part)).collect();
        let flip = self.pick(&[0, groups]);
        let mut pick = |to: usize| {
            let (start, within) = (to / part * part % groups, to % part);
            let in_part = |from: usize| from / part % 2 * groups + start + from % part;
            match kind {
                0 => offset,
                1 => to + offset / wanted * wanted,
                2 => to % groups + self.pick(&[0, groups]),
                3 => in_part(within % 2 * part + offset % 2 * part / 2 + within / 2),
                4 => in_part(2 * within + offset % 2),
                5 => in_part(within + offset % part),
                6 => in_part(table[within]),
                7 => in_part(self.below(2 * part)),
                _ => self.below(2 * groups),
            }
        };
        let picks: Vec<_> = (0..wanted).map(|to| (pick(to) % (sources * groups)) ^ flip).collect();
        picks.into_iter().flat_map(|from| (0..group).map(move |lane| (from * group + lane) as u16)).collect()
    }
}
