//! Builds random legal functions.

use std::sync::Arc;

use hemi_ir::{
    Access, Align, Block, Cursor, Flags, FloatCond, Form, Function, FunctionDecl, Imm, InstData, IntCond,
    Linkage, Loc, Module, Opcode, Signature, SymbolKind, Type, Value,
};
use hemi_microarch::{Detail, Shape};

use crate::Case;
use crate::random::Random;
use crate::shapes::Legal;

pub struct Program<'a> {
    pub module: &'a mut Module,
    pub legal: &'a Legal<'a>,
    pub random: &'a mut Random,
    pub func: Function,
    pub block: Block,
    /// The type and offset of each part of the buffer.
    fields: Vec<(Type, usize)>,
    size: usize,
    /// Values that may be used again.
    known: Vec<Value>,
}

pub fn declare(module: &mut Module, signature: Signature) -> Function {
    let name = format!("f{}", module.symbols.iter().len());
    let kind = SymbolKind::Function(FunctionDecl { signature: signature.clone(), ..FunctionDecl::default() });
    Function::new(module.symbols.declare(&name, Linkage::Global, kind).unwrap(), signature)
}

impl<'a> Program<'a> {
    pub fn new(module: &'a mut Module, legal: &'a Legal, random: &'a mut Random) -> Program<'a> {
        let func = declare(module, Signature::new(&[Type::PTR], &[]));
        Program {
            module,
            legal,
            random,
            block: func.entry(),
            func,
            fields: Vec::new(),
            size: 0,
            known: Vec::new(),
        }
    }

    pub fn cursor(&mut self) -> Cursor<'_> {
        Cursor::new(&mut self.func, self.block, Loc::UNKNOWN)
    }

    /// A new part of the buffer, aligned to its size or only to its lanes.
    fn field(&mut self, ty: Type) -> (Value, Access) {
        let align = self.random.pick(&[ty.bytes(), ty.lane_bytes()]) as usize;
        let offset = self.size.next_multiple_of(align);
        self.fields.push((ty, offset));
        self.size = offset + ty.bytes() as usize;
        let buffer = self.func.params(self.func.entry())[0];
        (self.cursor().ptradd(buffer, offset as i64), Access::aligned(Align::new(align as u64).unwrap()))
    }

    pub fn input(&mut self, ty: Type) -> Value {
        if ty.is_bool() {
            let (byte, limit) = (self.input(Type::I8), self.random.pick(&[0, 1]));
            return self.cursor().icmp(IntCond::Slt, byte, limit);
        }
        let (address, access) = self.field(ty);
        self.cursor().load(ty, address, access)
    }

    pub fn output(&mut self, mut value: Value) {
        let ty = self.func.ty(value);
        // An extension shows whether the bits above the value are as the back end believes.
        if !ty.is_vector() && (ty.is_bool() || ty.is_int() && self.random.one_in(2)) {
            let extension = self.random.pick(&[Opcode::SExt, Opcode::ZExt]);
            value = self.cursor().convert(extension, value, Type::I64);
        }
        let (address, access) = self.field(self.func.ty(value));
        self.cursor().store(address, value, access);
    }

    fn splat_constant(&mut self, ty: Type) -> Value {
        self.func.constant(ty, self.random.lane(ty))
    }

    /// Any value of the type, from at most `depth` levels of operations.
    pub fn operand(&mut self, ty: Type, depth: u32) -> Value {
        let known: Vec<_> = self.known.iter().copied().filter(|&value| self.func.ty(value) == ty).collect();
        let value = match self.random.below(if depth == 0 { 6 } else { 11 }) {
            0 => return self.splat_constant(ty),
            1 if self.random.one_in(2) => {
                let lanes: Vec<_> = (0..ty.lanes()).map(|_| self.random.lane(ty)).collect();
                return self.func.vector_constant(ty, lanes);
            }
            2 if !known.is_empty() => return self.random.pick(&known),
            1..6 => self.input(ty),
            _ => {
                let by_opcode = &self.legal.giving[&ty];
                let shapes = &by_opcode[self.random.below(by_opcode.len())];
                let shape = self.random.pick(shapes);
                self.compute(shape, depth - 1)
            }
        };
        self.known.push(value);
        value
    }

    /// A lane mask for `ty`, or a `bool` for a scalar.
    pub fn condition(&mut self, ty: Type, depth: u32) -> Value {
        let mask = if ty.is_vector() { ty.as_int() } else { Type::BOOL };
        let by_opcode = &self.legal.giving[&mask];
        let comparisons: Vec<_> =
            by_opcode.iter().flatten().filter(|shape| shape.opcode.form() == Form::Compare).collect();
        let other = mask.with_lane(self.random.pick(&[Type::I8, Type::I16, Type::I32, Type::I64]));
        match self.random.below(8) {
            0 => {
                let inner = self.condition(ty, depth);
                self.cursor().not(inner)
            }
            1 => {
                let (a, b) = (self.condition(ty, 0), self.condition(ty, 0));
                let opcode = self.random.pick(&[Opcode::And, Opcode::Or, Opcode::Xor]);
                self.cursor().binary(opcode, a, b)
            }
            2 if ty.is_vector() && self.legal.model.is_legal_type(other) => {
                let inner = self.condition(other, 0);
                self.cursor().resize(Opcode::SExt, inner, mask)
            }
            3 if ty.lanes() > 2 => {
                let halves = [(); 2].map(|()| self.condition(mask.with_lanes(ty.lanes() / 2), 0));
                self.cursor().shuffle(halves[0], halves[1], 0..ty.lanes())
            }
            4 if ty.is_vector()
                && self.random.one_in(2)
                && self.legal.model.is_legal_type(mask.with_lanes(2 * ty.lanes())) =>
            {
                let (whole, start) =
                    (self.condition(mask.with_lanes(2 * ty.lanes()), 0), self.random.pick(&[0, ty.lanes()]));
                self.cursor().permute(whole, start..start + ty.lanes())
            }
            _ => {
                let shape = *self.random.pick(&comparisons);
                self.compute(shape, depth)
            }
        }
    }

    /// A value of `from` that `to` can mostly hold, as a truncation with these flags needs.
    fn fitting(&mut self, from: Type, to: Type, flags: Flags, depth: u32) -> Value {
        let value = self.operand(from, depth);
        let (signed, half) = (flags == Flags::NSW, 1_i64 << (to.lane_bits() - 1));
        if self.random.one_in(2) && self.legal.model.is_legal(Shape::new(Opcode::SMin, from)) {
            let raised = self.cursor().smax(value, if signed { -half } else { 0 });
            return self.cursor().smin(raised, if signed { half - 1 } else { 2 * half - 1 });
        }
        self.cursor().binary(
            if signed { Opcode::AShr } else { Opcode::LShr },
            value,
            from.lane_bits() - to.lane_bits(),
        )
    }

    fn shuffle(&mut self, from: Type, to: Type, depth: u32) -> (Vec<Value>, Imm) {
        let wide = from.with_lane(self.random.pick(&[Type::I16, Type::I32, Type::I64]));
        let packs = from.is_int() && wide.bits() > from.bits() && to.lanes() == 2 * from.lanes();
        if packs && self.legal.model.is_legal_type(wide) {
            let flags = self.random.pick(&[Flags::NONE, Flags::NSW, Flags::NUW]);
            let shape = Shape::from_to(Opcode::Trunc, wide, from).with(if flags.is_empty() {
                Detail::None
            } else {
                Detail::Fits(flags)
            });
            let halves = vec![self.compute(shape, 0), self.compute(shape, 0)];
            return (halves, Imm::Shuffle(Arc::new((0..to.lanes() as u16).collect())));
        }
        let indices = self.random.shuffle(from.lanes(), to.lanes(), from.lane_bytes() as usize);
        (vec![self.operand(from, depth), self.operand(from, depth)], Imm::Shuffle(Arc::new(indices)))
    }

    /// Appends an instruction of the shape. A masked store gives what it stored.
    fn compute(&mut self, shape: Shape, depth: u32) -> Value {
        use Opcode::*;
        let Shape { opcode, operand: ty, result, detail } = shape;
        let lane = Imm::Lane(self.random.below(ty.lanes()) as u16);
        let mut operands =
            |types: &[Type]| types.iter().map(|&ty| self.operand(ty, depth)).collect::<Vec<_>>();
        let (args, imm) = match (opcode, detail) {
            (_, Detail::PlainSum) => {
                let ones = self.func.int(ty, 1);
                (vec![self.operand(result, depth), self.operand(ty, depth), ones], Imm::None)
            }
            (_, Detail::ConstantCount) => (vec![self.operand(ty, depth), self.splat_constant(ty)], Imm::None),
            (_, Detail::UniformCount) => {
                let (value, count) = (self.operand(ty, depth), self.input(ty.lane()));
                (vec![value, self.cursor().splat(count, ty.lanes())], Imm::None)
            }
            (_, Detail::Fits(flags)) => (vec![self.fitting(ty, result, flags, depth)], Imm::None),
            (_, Detail::Cond(cond)) => (operands(&[ty, ty]), Imm::IntCond(cond)),
            (_, Detail::Reduce(step)) => (operands(&[ty]), Imm::Reduce(step)),
            (FCmp, _) => (operands(&[ty, ty]), Imm::FloatCond(self.random.pick(FloatCond::ALL))),
            (Select, _) => {
                let condition =
                    self.condition(if detail == Detail::WholeValue { Type::BOOL } else { ty }, depth);
                let compared = self.func.def_data(condition).map_or(Vec::new(), |data| data.args.to_vec());
                let own = compared.len() == 2 && self.func.ty(compared[0]) == ty && self.random.one_in(2);
                let arms =
                    if own { compared } else { vec![self.operand(ty, depth), self.operand(ty, depth)] };
                let first = self.random.below(2);
                (vec![condition, arms[first], arms[1 - first]], Imm::None)
            }
            (PtrAdd, _) => (operands(&[ty, ty.as_int()]), Imm::None),
            (Extract, _) => (operands(&[ty]), lane),
            (Insert, _) => (operands(&[ty, ty.lane()]), lane),
            (Shuffle, _) => self.shuffle(ty, result, depth),
            (MaskBits, _) => (vec![self.condition(ty, depth)], Imm::None),
            (SDot | UDot | USDot, _) => (operands(&[result, ty, ty]), Imm::None),
            (MaskedLoad, _) => {
                let (address, access) = self.field(ty);
                (vec![address, self.condition(ty, depth)], Imm::Access(access))
            }
            (MaskedStore, _) => {
                let (value, mask, (address, access)) =
                    (self.operand(ty, depth), self.condition(ty, depth), self.field(ty));
                self.cursor()
                    .effect(InstData::new(opcode, &[address, value, mask]).with_imm(Imm::Access(access)));
                return value;
            }
            _ => (operands(&vec![ty; opcode.arity().unwrap().0]), Imm::None),
        };
        let flags = if let Detail::Fits(flags) = detail { flags } else { Flags::NONE };
        self.cursor().value(InstData::new(opcode, &args).with_imm(imm).with_flags(flags), result)
    }

    /// A function that computes the shape from plain operands, and again from computed ones.
    pub fn of_shape(mut self, shape: Shape) -> Case {
        for depth in [0, 2] {
            let value = self.compute(shape, depth);
            self.output(value);
        }
        self.finish(3)
    }

    pub fn finish(mut self, inputs: usize) -> Case {
        self.cursor().terminate(Opcode::Return, &[], []);
        let input = |_| {
            let mut bytes = vec![0x5a; (self.size + 1).next_multiple_of(64)];
            for &(ty, offset) in &self.fields {
                for lane in bytes[offset..][..ty.bytes() as usize].chunks_mut(ty.lane_bytes() as usize) {
                    lane.copy_from_slice(&self.random.lane(ty).to_le_bytes()[..lane.len()]);
                }
            }
            bytes
        };
        Case { inputs: (0..inputs).map(input).collect(), func: self.func }
    }
}
