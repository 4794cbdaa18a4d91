//! Appends instructions to a block, and infers the types of their results.

use std::sync::Arc;

use crate::{
    Access, Block, Edge, Flags, FloatCond, Function, Imm, Inst, InstData, IntCond, Loc, Opcode, Signature,
    Type, Value,
};

/// A value, or a number that stands for a constant of the other operand's type.
pub trait Operand {
    /// The operand as a value of type `ty`.
    fn into_value(self, func: &mut Function, ty: Type) -> Value;
}

impl Operand for Value {
    fn into_value(self, _: &mut Function, _: Type) -> Value {
        self
    }
}

macro_rules! number_operands {
    ($($number:ty)*) => {$(
        impl Operand for $number {
            fn into_value(self, func: &mut Function, ty: Type) -> Value {
                func.constant(ty, self as u128)
            }
        }
    )*};
}

number_operands!(i32 u32 i64 u64 i128 u128);

/// The end of a block, or the place just before its terminator. It checks nothing.
pub struct Cursor<'a> {
    /// The function that is edited.
    pub func: &'a mut Function,
    /// The block that gets new instructions.
    pub block: Block,
    /// The location that they get.
    pub loc: Loc,
}

macro_rules! binary_shorthands {
    ($($method:ident $opcode:ident,)*) => {$(
        #[doc = concat!("Appends [`Opcode::", stringify!($opcode), "`].")]
        pub fn $method(&mut self, a: Value, b: impl Operand) -> Value {
            self.binary(Opcode::$opcode, a, b)
        }
    )*};
}

impl<'a> Cursor<'a> {
    /// A cursor at the end of `block`.
    pub fn new(func: &'a mut Function, block: Block, loc: Loc) -> Cursor<'a> {
        Cursor { func, block, loc }
    }

    /// The type of a value.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.func.ty(value)
    }

    /// Appends an instruction that has one result.
    pub fn value(&mut self, data: InstData, ty: Type) -> Value {
        let inst = self.func.append_new(self.block, data, [ty], self.loc);
        self.func.result(inst)
    }

    /// Appends an instruction that has no result.
    pub fn effect(&mut self, data: InstData) -> Inst {
        self.func.append_new(self.block, data, [], self.loc)
    }

    /// Appends an operation whose result has the type of its first operand.
    pub fn op(&mut self, opcode: Opcode, flags: Flags, args: &[Value]) -> Value {
        self.value(InstData::new(opcode, args).with_flags(flags), self.ty(args[0]))
    }

    /// Appends an operation of one operand.
    pub fn unary(&mut self, opcode: Opcode, a: Value) -> Value {
        self.op(opcode, Flags::NONE, &[a])
    }

    /// Appends an operation of two operands.
    pub fn binary(&mut self, opcode: Opcode, a: Value, b: impl Operand) -> Value {
        let b = self.like(a, b);
        self.op(opcode, Flags::NONE, &[a, b])
    }

    /// `operand` as a value with the type of `other`.
    pub fn like(&mut self, other: Value, operand: impl Operand) -> Value {
        let ty = self.ty(other);
        operand.into_value(self.func, ty)
    }

    binary_shorthands! {
        add Add, sub Sub, mul Mul, and And, or Or, xor Xor, shl Shl, lshr LShr, ashr AShr,
        smin SMin, smax SMax, umin UMin, umax UMax, fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv,
    }

    /// Appends the bitwise complement.
    pub fn not(&mut self, a: Value) -> Value {
        self.xor(a, -1)
    }

    /// Appends the integer negation.
    pub fn neg(&mut self, a: Value) -> Value {
        let zero = self.like(a, 0);
        self.sub(zero, a)
    }

    /// Appends an integer comparison.
    pub fn icmp(&mut self, cond: IntCond, a: Value, b: impl Operand) -> Value {
        let data = InstData::new(Opcode::ICmp, &[a, self.like(a, b)]).with_imm(Imm::IntCond(cond));
        self.value(data, self.ty(a).mask())
    }

    /// Appends a float comparison. A number stands for a bit pattern.
    pub fn fcmp(&mut self, cond: FloatCond, a: Value, b: impl Operand) -> Value {
        let data = InstData::new(Opcode::FCmp, &[a, self.like(a, b)]).with_imm(Imm::FloatCond(cond));
        self.value(data, self.ty(a).mask())
    }

    /// Appends a selection.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: impl Operand) -> Value {
        let if_false = self.like(if_true, if_false);
        self.value(InstData::new(Opcode::Select, &[condition, if_true, if_false]), self.ty(if_true))
    }

    /// Appends a conversion of each lane to the lane type of `to`, unless they have it already.
    pub fn convert(&mut self, opcode: Opcode, a: Value, to: Type) -> Value {
        let ty = self.ty(a).with_lane(to);
        if ty == self.ty(a) { a } else { self.value(InstData::new(opcode, &[a]), ty) }
    }

    /// Brings integer lanes to the width of `to`, by truncation or by `extension`.
    pub fn resize(&mut self, extension: Opcode, a: Value, to: Type) -> Value {
        let narrows = to.lane_bits() < self.ty(a).lane_bits();
        self.convert(if narrows { Opcode::Trunc } else { extension }, a, to)
    }

    /// Appends a bitcast, unless `a` has the type already.
    pub fn bitcast(&mut self, a: Value, to: Type) -> Value {
        if to == self.ty(a) { a } else { self.value(InstData::new(Opcode::Bitcast, &[a]), to) }
    }

    /// Appends an address computation, unless the offset is zero.
    pub fn ptradd(&mut self, base: Value, offset: impl Operand) -> Value {
        let ty = self.ty(base).as_int();
        let offset = offset.into_value(self.func, ty);
        if self.func.as_bits(offset) == Some(0) { base } else { self.binary(Opcode::PtrAdd, base, offset) }
    }

    /// A vector with the scalar `a` in every lane. One lane gives `a` itself.
    pub fn splat(&mut self, a: Value, lanes: usize) -> Value {
        let ty = self.ty(a).with_lanes(lanes);
        match self.func.as_bits(a) {
            Some(bits) => self.func.constant(ty, bits),
            None if lanes == 1 => a,
            None => self.value(InstData::new(Opcode::Splat, &[a]), ty),
        }
    }

    /// One lane of `a`. A scalar is its own lane 0.
    pub fn extract(&mut self, a: Value, lane: usize) -> Value {
        let ty = self.ty(a);
        match self.func.as_constant(a).map(|constant| constant.lane(lane)) {
            Some(bits) => self.func.constant(ty.lane(), bits),
            None if !ty.is_vector() => a,
            None => {
                self.value(InstData::new(Opcode::Extract, &[a]).with_imm(Imm::Lane(lane as u16)), ty.lane())
            }
        }
    }

    /// Appends the replacement of one lane.
    pub fn insert(&mut self, vector: Value, lane: usize, scalar: Value) -> Value {
        let data = InstData::new(Opcode::Insert, &[vector, scalar]).with_imm(Imm::Lane(lane as u16));
        self.value(data, self.ty(vector))
    }

    /// A vector of these scalars. One scalar gives itself.
    pub fn pack(&mut self, scalars: &[Value]) -> Value {
        if scalars.iter().all(|&scalar| scalar == scalars[0]) {
            return self.splat(scalars[0], scalars.len());
        }
        let ty = self.ty(scalars[0]).with_lanes(scalars.len());
        let known: Vec<_> = scalars.iter().map(|&scalar| self.func.as_bits(scalar)).collect();
        let mut vector = match known.iter().any(Option::is_some) {
            true => self.func.vector_constant(ty, known.iter().map(|bits| bits.unwrap_or(0))),
            false => self.func.undef(ty),
        };
        for lane in (0..scalars.len()).filter(|&lane| known[lane].is_none()) {
            vector = self.insert(vector, lane, scalars[lane]);
        }
        vector
    }

    /// Picks lanes from `a` and `b`, whose lanes follow those of `a`. One index gives a scalar.
    pub fn shuffle(&mut self, a: Value, b: Value, indices: impl IntoIterator<Item = usize>) -> Value {
        let indices: Vec<u16> = indices.into_iter().map(|index| index as u16).collect();
        let lanes = self.ty(a).lanes();
        if let [index] = indices[..] {
            return self.extract([a, b][usize::from(index) / lanes], usize::from(index) % lanes);
        }
        if indices.iter().copied().eq(0..lanes as u16) {
            return a;
        }
        let ty = self.ty(a).with_lanes(indices.len());
        self.value(InstData::new(Opcode::Shuffle, &[a, b]).with_imm(Imm::Shuffle(Arc::new(indices))), ty)
    }

    /// Picks lanes from one vector.
    pub fn permute(&mut self, a: Value, indices: impl IntoIterator<Item = usize>) -> Value {
        self.shuffle(a, a, indices)
    }

    /// Appends the combination of all lanes.
    pub fn reduce(&mut self, opcode: Opcode, flags: Flags, a: Value) -> Value {
        let data = InstData::new(Opcode::Reduce, &[a]).with_imm(Imm::Reduce(opcode)).with_flags(flags);
        self.value(data, self.ty(a).lane())
    }

    /// Appends a load.
    pub fn load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        self.value(InstData::new(Opcode::Load, &[address]).with_imm(Imm::Access(access)), ty)
    }

    /// Appends a store.
    pub fn store(&mut self, address: Value, value: Value, access: Access) -> Inst {
        self.effect(InstData::new(Opcode::Store, &[address, value]).with_imm(Imm::Access(access)))
    }

    /// Appends a call.
    pub fn call(&mut self, callee: Value, signature: Arc<Signature>, args: &[Value]) -> Inst {
        let mut data = InstData::new(Opcode::Call, &[callee]).with_imm(Imm::Signature(signature.clone()));
        data.args.extend_from_slice(args);
        self.func.append_new(self.block, data, signature.result_types(), self.loc)
    }

    /// Ends the block, in place of any terminator that it had.
    pub fn terminate(
        &mut self,
        opcode: Opcode,
        args: &[Value],
        edges: impl IntoIterator<Item = Edge>,
    ) -> Inst {
        self.func.set_terminator(self.block, InstData::new(opcode, args), edges, self.loc)
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: Block, args: &[Value]) -> Inst {
        self.terminate(Opcode::Jump, &[], [Edge::new(target, args)])
    }

    /// Ends the block with a conditional branch.
    pub fn branch(&mut self, condition: Value, if_true: Edge, if_false: Edge) -> Inst {
        self.terminate(Opcode::Branch, &[condition], [if_true, if_false])
    }
}
