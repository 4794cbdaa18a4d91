//! What the legalizer asks of the model.

use hemi_ir::{Form, Opcode, Type};
use hemi_microarch::{Detail, Model, Shape};

#[derive(Clone, Copy)]
pub(super) struct Target<'a>(pub &'a Model);

/// Whether the lanes take fewer bits than their bytes have, so that the rest must be cleared.
pub(super) fn has_spare_bits(ty: Type) -> bool {
    ty.float_kind().is_some_and(|kind| kind.bits() < ty.lane_bits())
}

impl Target<'_> {
    /// Whether a value of the type reaches the back end as it is.
    pub fn holds(self, ty: Type) -> bool {
        self.0.is_legal_type(ty) && !has_spare_bits(ty)
    }

    /// How many lanes of `ty` go in each register. The last register may have lanes to spare.
    pub fn part_lanes(self, ty: Type) -> usize {
        let lane = if ty.is_bool() { Type::I8 } else { ty.lane() };
        let room = (self.0.registers().vector_bits / lane.bits()).max(1) as usize;
        let mut lanes = ty.lanes().next_power_of_two().min(room);
        while lanes > 1 && !self.0.is_legal_type(lane.with_lanes(lanes)) {
            lanes /= 2;
        }
        lanes
    }

    /// A scalar shape on full registers.
    pub fn widened(self, shape: Shape) -> Shape {
        let [operand, result] = [shape.operand, shape.result].map(|ty| ty.with_lanes(Type::MAX_LANES));
        Shape { operand, result, ..shape }
    }

    /// Whether the target has a lane-wise operation, once its values are split into registers.
    pub fn computes(self, shape: Shape) -> bool {
        if !shape.operand.is_vector() {
            return self.0.is_legal(shape);
        }
        let lanes = self.part_lanes(shape.operand).min(self.part_lanes(shape.result));
        let (operand, result) = (shape.operand.with_lanes(lanes), shape.result.with_lanes(lanes));
        lanes > 1
            && match shape.opcode.form() {
                // Lane masks are plain integers, which can be combined, selected and resized.
                _ if operand.is_bool() => true,
                Form::Compare => self.0.is_legal(Shape { operand, result: operand.as_int(), ..shape }),
                _ => self.0.is_legal(Shape { operand, result, ..shape }),
            }
    }

    /// Whether the target has a lane-wise operation whose operands and result are of one type.
    pub fn has(self, opcode: Opcode, ty: Type) -> bool {
        self.computes(Shape::new(opcode, ty))
    }

    /// Whether the target converts `from` to lanes like those of `to`.
    pub fn converts(self, opcode: Opcode, from: Type, to: Type) -> bool {
        self.computes(Shape::from_to(opcode, from, from.with_lane(to)))
    }

    /// Whether splitting alone makes an instruction of this shape legal.
    pub fn needs_no_expansion(self, shape: Shape) -> bool {
        use Opcode::*;
        let Shape { operand, result, detail, .. } = shape;
        let part = |ty: Type| ty.with_lanes(self.part_lanes(ty));
        match shape.opcode {
            opcode if opcode.needs_workgroups() && !self.0.has_workgroups() => false,
            Load | Store | Bitcast | Splat | Extract | Insert | Shuffle | Call | Return => true,
            Select if detail == Detail::WholeValue || operand == Type::I128 => true,
            MaskBits => part(operand).is_vector(),
            Reduce if operand.is_bool() => {
                detail != Detail::Reduce(Xor)
                    && operand.lanes().is_power_of_two()
                    && part(operand).is_vector()
            }
            Reduce => self.0.is_legal(shape),
            MaskedLoad | MaskedStore => {
                let fills_parts =
                    part(operand).is_vector() && operand.lanes().is_multiple_of(part(operand).lanes());
                fills_parts && self.0.is_legal(Shape::new(shape.opcode, part(operand)))
            }
            SDot | UDot | USDot => {
                part(result).is_vector()
                    && self.0.is_legal(Shape { operand: part(operand), result: part(result), ..shape })
            }
            // A spare lane could be a zero divisor.
            SDiv | UDiv | SRem | URem if !operand.lanes().is_power_of_two() => false,
            _ => self.computes(shape),
        }
    }
}
