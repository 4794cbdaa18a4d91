//! Selects the SIMD128 operations that move lanes or change their width.
//!
//! A vector of under 128 bits sits in the low part of a `v128`, whose other bytes may be anything. Engines
//! make slow code of a shuffle of single bytes, so widths change by extensions and packs.

use hemi_ir::{Flags, Imm, InstData, Opcode, Type, Value};
use wasm_encoder::ValType;

use super::function::Emitter;
use super::linker::value_type;
use super::scalar::from_table;
use super::vector::{repeated, width};

impl Emitter<'_, '_> {
    pub fn move_lanes(&mut self, data: &InstData, from: Type, to: Type) {
        let a = data.args[0];
        match (data.opcode, &data.imm) {
            (Opcode::Bitcast | Opcode::Splat, _) if !from.is_vector() => self.splat(a),
            (Opcode::Bitcast, _) if to.is_vector() => self.push(a),
            (Opcode::Bitcast, _) => self.extract(a, to, 0),
            (Opcode::Extract, &Imm::Lane(lane)) => self.extract(a, to, lane as u8),
            (Opcode::Insert, &Imm::Lane(lane)) => self.insert(a, data.args[1], lane as u8),
            (_, Imm::Shuffle(indices)) => self.shuffle(a, data.args[1], indices),
            (Opcode::MaskBits, _) => {
                self.push(a);
                from_table!(self.code(), (), width(from), { () => i8x16_bitmask i16x8_bitmask i32x4_bitmask i64x2_bitmask, });
                if from.bits() < 128 {
                    self.code().i32_const((1 << from.lanes()) - 1).i32_and();
                }
                self.code().i64_extend_i32_u();
            }
            (Opcode::ByteSwap, _) => {
                self.push(a);
                self.code().v128_const(0);
                self.pick_lanes(Type::I8, |byte| byte ^ (from.lane_bytes() as usize - 1));
            }
            (Opcode::Trunc, _) => self.truncate(a, None, data.flags, to),
            (opcode, _) => self.extend(a, opcode == Opcode::ZExt, to),
        }
    }

    /// Shuffles the two vectors that are pushed, as lanes of a type.
    pub fn pick_lanes(&mut self, ty: Type, pick: impl Fn(usize) -> usize) {
        let size = ty.lane_bytes() as usize;
        self.code().i8x16_shuffle(std::array::from_fn(|byte| (pick(byte / size) * size + byte % size) as u8));
    }

    fn splat(&mut self, scalar: Value) {
        let ty = self.func.ty(scalar);
        if let Some(load) = self.nested(Opcode::Load, scalar) {
            let place = self.push_place(load);
            let mut code = self.code();
            match ty.bits() {
                8 => code.v128_load8_splat(place),
                16 => code.v128_load16_splat(place),
                32 => code.v128_load32_splat(place),
                _ => code.v128_load64_splat(place),
            };
            return;
        }
        self.push(scalar);
        from_table!(self.code(), (value_type(ty), ty.bits()), 0, {
            (ValType::F32, _) => f32x4_splat,
            (ValType::F64, _) => f64x2_splat,
            (_, 8) => i8x16_splat,
            (_, 16) => i16x8_splat,
            (_, 32) => i32x4_splat,
            _ => i64x2_splat,
        });
    }

    fn extract(&mut self, vector: Value, ty: Type, lane: u8) {
        self.push(vector);
        let mut code = self.code();
        match (value_type(ty), ty.bits()) {
            (ValType::F32, _) => code.f32x4_extract_lane(lane),
            (ValType::F64, _) => code.f64x2_extract_lane(lane),
            (_, 8) => code.i8x16_extract_lane_u(lane),
            (_, 16) => code.i16x8_extract_lane_u(lane),
            (_, 32) => code.i32x4_extract_lane(lane),
            _ => code.i64x2_extract_lane(lane),
        };
    }

    fn insert(&mut self, vector: Value, scalar: Value, lane: u8) {
        let ty = self.func.ty(scalar);
        if let Some(load) = self.nested(Opcode::Load, scalar) {
            let place = self.push_place(load);
            self.push(vector);
            let mut code = self.code();
            match ty.bits() {
                8 => code.v128_load8_lane(place, lane),
                16 => code.v128_load16_lane(place, lane),
                32 => code.v128_load32_lane(place, lane),
                _ => code.v128_load64_lane(place, lane),
            };
            return;
        }
        self.push_all(&[vector, scalar]);
        let mut code = self.code();
        match (value_type(ty), ty.bits()) {
            (ValType::F32, _) => code.f32x4_replace_lane(lane),
            (ValType::F64, _) => code.f64x2_replace_lane(lane),
            (_, 8) => code.i8x16_replace_lane(lane),
            (_, 16) => code.i16x8_replace_lane(lane),
            (_, 32) => code.i32x4_replace_lane(lane),
            _ => code.i64x2_replace_lane(lane),
        };
    }

    fn shuffle(&mut self, a: Value, b: Value, indices: &[u16]) {
        let (func, ty) = (self.func, self.func.ty(a));
        let is_in_order = indices.iter().copied().eq(0..indices.len() as u16);
        if is_in_order && indices.len() <= ty.lanes() {
            return self.push(a);
        }
        // Two full vectors that are halved and then joined are one pack.
        let halved = |value| {
            let data = &func[self.nested(Opcode::Trunc, value)?];
            Some(data).filter(|data| func.ty(data.args[0]).bits() == 128 && ty.bits() == 64)
        };
        if let (Some(low), Some(high), true) = (halved(a), halved(b), is_in_order) {
            return self.truncate(low.args[0], Some(high.args[0]), low.flags & high.flags, ty);
        }
        self.push_all(&[a, b]);
        let room = 16 / ty.lane_bytes() as usize;
        let pick = |lane: usize| usize::from(indices[lane % indices.len()]);
        self.pick_lanes(ty, |lane| pick(lane) / ty.lanes() * room + pick(lane) % ty.lanes());
    }

    /// Narrows the lanes of `low`, and puts those of `high` after them.
    fn truncate(&mut self, low: Value, high: Option<Value>, flags: Flags, to: Type) {
        let from = self.func.ty(low);
        let must_clear = !flags.intersects(Flags::NO_WRAP) && to.lane_bits() < 32;
        for operand in [Some(low), high].into_iter().flatten() {
            self.push(operand);
            if must_clear {
                self.code().v128_const(repeated(from, to.lane_ones())).v128_and();
            }
        }
        for step in (width(to)..width(from)).rev() {
            if high.is_none() {
                self.code().v128_const(0);
            }
            if step == width(Type::I32) {
                self.pick_lanes(Type::I32, |lane| if high.is_some() { 2 * lane } else { 2 * lane % 4 });
                continue;
            }
            from_table!(self.code(), flags.contains(Flags::NSW), step, {
                true => i8x16_narrow_i16x8_s i16x8_narrow_i32x4_s,
                false => i8x16_narrow_i16x8_u i16x8_narrow_i32x4_u,
            });
        }
    }

    fn extend(&mut self, a: Value, is_unsigned: bool, to: Type) {
        let (func, from) = (self.func, self.func.ty(a));
        let mut steps = width(from)..width(to);
        let upper_half_of = self.nested(Opcode::Shuffle, a).map(|inst| &func[inst]).filter(|data| {
            let Imm::Shuffle(indices) = &data.imm else { return false };
            let whole = func.ty(data.args[0]);
            whole.bits() == 128
                && (whole.lanes() as u16 / 2..whole.lanes() as u16)
                    .take(indices.len())
                    .eq(indices.iter().copied())
        });
        let mut is_high = upper_half_of.is_some();
        if let Some(load) = self.nested(Opcode::Load, a).filter(|_| from.bits() == 64) {
            let place = self.push_place(load);
            let mut code = self.code();
            match (steps.next(), is_unsigned) {
                (Some(0), false) => code.v128_load8x8_s(place),
                (Some(0), true) => code.v128_load8x8_u(place),
                (Some(1), false) => code.v128_load16x4_s(place),
                (Some(1), true) => code.v128_load16x4_u(place),
                (_, false) => code.v128_load32x2_s(place),
                (_, true) => code.v128_load32x2_u(place),
            };
        } else {
            self.push(upper_half_of.map_or(a, |shuffle| shuffle.args[0]));
        }
        for step in steps {
            from_table!(self.code(), (std::mem::take(&mut is_high), is_unsigned), step, {
                (false, false) => i16x8_extend_low_i8x16_s i32x4_extend_low_i16x8_s i64x2_extend_low_i32x4_s,
                (false, true) => i16x8_extend_low_i8x16_u i32x4_extend_low_i16x8_u i64x2_extend_low_i32x4_u,
                (true, false) => i16x8_extend_high_i8x16_s i32x4_extend_high_i16x8_s i64x2_extend_high_i32x4_s,
                (true, true) => i16x8_extend_high_i8x16_u i32x4_extend_high_i16x8_u i64x2_extend_high_i32x4_u,
            });
        }
    }
}
