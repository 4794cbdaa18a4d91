//! Seeded operands that lean towards the edges.

use hemi_ir::float::Format;
use hemi_ir::{FloatKind, Type, text};

pub struct Random(fastrand::Rng);

impl Random {
    pub fn named(name: &str) -> Random {
        let seed = std::env::var("HEMI_SEED").unwrap_or_default();
        let hash =
            name.bytes().chain(seed.bytes()).fold(0u64, |hash, byte| hash.rotate_left(7) ^ u64::from(byte));
        Random(fastrand::Rng::with_seed(hash))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit)
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Up to `width` bits, often with a run of zeros at the bottom, give or take one: near a tie.
    fn pattern(&mut self, width: u32) -> u128 {
        let bits = self.0.u128(..) >> (128 - width);
        let zeros = match self.below(3) {
            0 => return bits,
            1 => self.below(width as usize) as u32,
            _ => width.saturating_sub(*self.pick(&[2, 3, 4, 5, 8, 9, 11, 12, 24, 25, 54])),
        };
        ((bits >> zeros | 1) << zeros).wrapping_add_signed(*self.pick(&[-1, 0, 0, 1]))
            & u128::MAX >> (128 - width)
    }
}

/// The bits of one lane. It is sometimes close to `related`, the same lane of the operand before.
pub fn lane(random: &mut Random, ty: Type, related: Option<u128>) -> u128 {
    let (width, sign) = (ty.lane_bits(), 1 << (ty.lane_bits() - 1));
    let bits = match (related, ty.float_kind()) {
        (Some(other), _) if random.below(4) == 0 => other ^ *random.pick(&[0, 0, 1, sign]),
        (_, Some(kind)) if kind.bits() > 8 => float(random, kind).into(),
        _ if random.below(4) == 0 => *random.pick(&[0, 1, u128::MAX, sign, sign - 1, sign + 1]),
        _ => {
            let length = if random.below(3) == 0 { width } else { 1 + random.below(width as usize) as u32 };
            let magnitude = random.pattern(length);
            if random.below(2) == 0 { magnitude } else { magnitude.wrapping_neg() }
        }
    };
    bits & ty.lane_ones()
}

fn float(random: &mut Random, kind: FloatKind) -> u64 {
    let format = Format::of(kind);
    let other = *random.pick(FloatKind::ALL);
    let scale = match random.below(8) {
        0 => {
            let infinity = format.exponent_mask();
            let edges =
                [0, 0, 1, format.largest(), infinity, infinity + 1, format.nan(), format.magnitude_mask()];
            return random.pick(&edges) | (random.0.u64(..) & format.sign());
        }
        1 => return random.pattern(kind.bits()) as u64,
        2 => *random.pick(&[
            other.max_finite(),
            other.min_normal(),
            other.min_subnormal(),
            other.min_subnormal() / 2.0,
        ]),
        3 => 2f64
            .powi(*random.pick(&[7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127, 128]) - random.below(2) as i32),
        4 => 2f64.powi(random.below(160) as i32 - 30),
        _ => 2f64.powi(random.below(12) as i32 - 3),
    };
    let fraction = if random.below(5) == 0 { 0 } else { random.pattern(format.fraction_bits) as u64 };
    kind.encode(scale) & format.exponent_mask() | fraction | (random.0.u64(..) & format.sign())
}

/// A literal of the IR text.
pub fn literal(random: &mut Random, ty: Type) -> String {
    let mask = ty.float_kind().map_or(u128::MAX, |kind| (1 << kind.bits()) - 1);
    let lanes: Vec<_> =
        (0..ty.lanes()).map(|_| text::print_literal(ty, lane(random, ty, None) & mask)).collect();
    format!("[{}]", lanes.join(", "))
}

/// The lanes of a value at the start of `bytes`.
pub fn lanes_in(ty: Type, bytes: &[u8]) -> Vec<u128> {
    let lanes = bytes.chunks(ty.lane_bytes() as usize).take(ty.lanes());
    lanes.map(|lane| lane.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))).collect()
}
