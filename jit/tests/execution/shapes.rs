//! Enumerates the shapes that a model calls legal and that the verifier accepts.

use std::collections::HashMap;

use hemi_ir::{Flags, Form, IntCond, Opcode, Type};
use hemi_microarch::{Detail, Model, Shape, ShuffleKind};

pub struct Legal<'a> {
    pub model: &'a Model,
    pub types: Vec<Type>,
    pub all: Vec<Shape>,
    /// For each type, the shapes that give it, by opcode.
    pub giving: HashMap<Type, Vec<Vec<Shape>>>,
}

/// Whether an operation can take `from` and give `to`.
fn is_well_typed(opcode: Opcode, from: Type, to: Type) -> bool {
    use Opcode::*;
    let same_count = from.lanes() == to.lanes();
    opcode.domain().contains(from)
        && match (opcode, opcode.form()) {
            (PtrAdd, _) => from == to && from.is_ptr(),
            (Select, _) | (_, Form::Unary | Form::Binary | Form::Ternary) => from == to,
            (MaskedLoad | MaskedStore, _) => from == to && from.is_vector(),
            (_, Form::Compare) => to == if from.is_vector() { from.as_int() } else { Type::BOOL },
            (SExt | ZExt, _) => same_count && to.is_int() && to.lane_bits() > from.lane_bits(),
            (Trunc, _) => same_count && to.is_int() && to.lane_bits() < from.lane_bits(),
            (_, Form::Convert(domain)) => same_count && domain.contains(to) && from != to,
            (Bitcast, _) if from.is_ptr() || to.is_ptr() => {
                from != to && [from, to].contains(&from.as_int()) && from.as_int() == to.as_int()
            }
            (Bitcast, _) => from != to && from.bits() == to.bits(),
            (Splat, _) => to.is_vector() && from == to.lane(),
            (Extract | Reduce, _) => from.is_vector() && to == from.lane(),
            (Insert, _) => from.is_vector() && to == from,
            (Shuffle, _) => from.is_vector() && to.is_vector() && from.lane() == to.lane(),
            (MaskBits, _) => from.is_vector() && to == Type::I64,
            (SDot | UDot | USDot, _) => {
                to.lane() == Type::I32 && from.lane_bits() <= 16 && from.bits() == to.bits() && to.is_vector()
            }
            _ => false,
        }
}

fn details(opcode: Opcode, ty: Type) -> Vec<Detail> {
    use Opcode::*;
    let mut details = vec![Detail::None];
    match opcode {
        Shl | LShr | AShr | RotL | RotR => {
            details.extend(
                [Detail::ConstantCount].into_iter().chain(ty.is_vector().then_some(Detail::UniformCount)),
            );
        }
        SDot | UDot | USDot => details.push(Detail::PlainSum),
        Trunc => details.extend([Flags::NSW, Flags::NUW].map(Detail::Fits)),
        Select if ty.is_vector() => details.push(Detail::WholeValue),
        ICmp => details = IntCond::ALL.iter().copied().map(Detail::Cond).collect(),
        Reduce => {
            details = Opcode::ALL
                .iter()
                .copied()
                .filter(|step| step.is_reduction() && step.domain().contains(ty))
                .map(Detail::Reduce)
                .collect()
        }
        // The relation of an `fcmp` and the pattern of a shuffle are chosen at random.
        FCmp => details = vec![Detail::None; 14],
        Shuffle => details = vec![Detail::Shuffle(ShuffleKind::Blend); 3],
        _ => {}
    }
    details
}

impl Legal<'_> {
    pub fn new(model: &Model) -> Legal<'_> {
        // The legalizer turns fp4 into bytes, and the two fp8 formats are alike here.
        let scalars = Type::scalars().filter(|&ty| ty != Type::E2M1 && ty != Type::E5M2);
        let all_types = scalars.flat_map(|ty| (0..7).map(move |log| ty.with_lanes(1 << log)));
        let types: Vec<_> = all_types.filter(|&ty| model.is_legal_type(ty)).collect();
        let mut legal = Legal { model, types: types.clone(), all: Vec::new(), giving: HashMap::new() };
        for &opcode in Opcode::ALL {
            for &to in &types {
                let sources = types.iter().filter(|&&from| is_well_typed(opcode, from, to));
                let shapes = sources.flat_map(|&from| {
                    details(opcode, from)
                        .into_iter()
                        .map(move |detail| Shape::from_to(opcode, from, to).with(detail))
                });
                let shapes: Vec<_> = shapes.filter(|&shape| model.is_legal(shape)).collect();
                legal.all.extend(&shapes);
                if !shapes.is_empty() && opcode != Opcode::MaskedStore {
                    legal.giving.entry(to).or_default().push(shapes);
                }
            }
        }
        legal
    }
}
