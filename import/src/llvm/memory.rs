//! Stack allocation, addresses, loads and stores.

use hemi_ir::{Access, Align, Cursor, Flags, Imm, InstData, Opcode, Type, Value, Values, sign_extend};

use super::body::{Body, Outcome, Typed, nothing, one};
use super::integers;
use super::scanner::Result;
use super::types::{Part, Ty};

impl Body<'_, '_> {
    pub fn address(&mut self) -> Result<Value> {
        let address = self.typed()?;
        self.require(address.ty == Ty::PTR)?;
        Ok(address.value)
    }

    pub fn alloca(&mut self) -> Result<Outcome> {
        let ty = self.reader.ty()?;
        let count = match self.reader.operand_follows() {
            true => self.typed()?.value,
            false => self.func.constant(Type::I64, 1),
        };
        self.require(self.func.ty(count).is_int() && !self.func.ty(count).is_vector())?;
        let align = self.reader.attachments()?.align.unwrap_or(self.reader.types.align(ty));
        let element_size = self.reader.types[ty].size;
        let address = match self.func.as_bits(count).filter(|_| self.in_entry()) {
            Some(count) => {
                let size = u32::try_from(count.saturating_mul(element_size.into()));
                self.func
                    .create_slot(size.map_err(|_| self.start.unsupported("a local of over 4 GiB"))?, align)
            }
            None => {
                let at = &mut self.cursor();
                let count = at.resize(Opcode::ZExt, count, Type::I64);
                let size = at.mul(count, element_size);
                at.value(InstData::new(Opcode::StackAlloc, &[size]).with_imm(Imm::Align(align)), Type::PTR)
            }
        };
        Ok(one(Ty::PTR, address))
    }

    /// `getelementptr`. Runs of constant indices add up; the steps keep their order, so that each
    /// stays in bounds.
    pub fn element_address(&mut self) -> Result<Outcome> {
        let flags = self.flags();
        let mut pointee = self.reader.ty()?;
        let Typed { mut ty, value: mut address, .. } = self.next_typed()?;
        self.require(self.func.ty(address).is_ptr())?;
        let (mut pending, mut first) = (0i64, true);
        while self.reader.operand_follows() {
            let index = self.typed()?;
            self.require(self.is_integer(index.ty))?;
            let lanes = self.func.ty(index.value).lanes();
            if ty == Ty::PTR && self.reader.types.lane(index.ty) != index.ty {
                (ty, address) =
                    (self.reader.types.with_lane(index.ty, Ty::PTR), self.cursor().splat(address, lanes));
            }
            let wide = self.func.ty(address).as_int();
            self.require(lanes == 1 || lanes == wide.lanes())?;
            let known = self.func.as_bits(index.value).map(|bits| sign_extend(bits, index.bits) as i64);
            let step = self.reader.index_into(&mut pointee, std::mem::take(&mut first), known, self.start)?;
            if known.is_some() || step == 0 {
                pending = pending.wrapping_add(step);
                continue;
            }
            let at = &mut self.cursor();
            address = add_bytes(at, address, std::mem::take(&mut pending), flags);
            let mut offset = integers::resize(at, index.value, index.bits, Type::I64, 64, true);
            if lanes == 1 {
                offset = at.splat(offset, wide.lanes());
            }
            if step != 1 {
                let stride = at.func.int(wide, step);
                offset = at.op(Opcode::Mul, flags, &[offset, stride]);
            }
            address = at.op(Opcode::PtrAdd, flags, &[address, offset]);
        }
        Ok(one(ty, add_bytes(&mut self.cursor(), address, pending, flags)))
    }

    /// Reads the end of a load or store of `ty`.
    fn access(&mut self, ty: Ty, volatile: bool) -> Result<Access> {
        let attachments = self.reader.attachments()?;
        let mut access = Access::aligned(attachments.align.unwrap_or(self.reader.types.align(ty)));
        (access.class, access.volatile) = (attachments.class, volatile);
        Ok(access)
    }

    pub fn load(&mut self) -> Result<Outcome> {
        let (atomic, volatile) = (self.reader.scan.eat_word("atomic"), self.reader.scan.eat_word("volatile"));
        let ty = self.reader.ty()?;
        self.reader.scan.expect(b',')?;
        let address = self.address()?;
        if atomic {
            let (held, order) = (self.single(ty)?, self.order()?);
            let (data, bits) = (InstData::new(Opcode::AtomicLoad, &[address]), self.atomic_type(ty)?);
            let value = self.cursor().value(data.with_imm(Imm::Order(order)), bits);
            return Ok(one(ty, self.cursor().bitcast(value, held)));
        }
        let access = self.access(ty, volatile)?;
        let mut values = Values::new();
        for part in self.reader.types.parts(ty, self.start)? {
            let bytes = self.odd_size(part)?;
            values.push(load_part(&mut self.cursor(), part, bytes, address, access));
        }
        Ok((ty, values))
    }

    pub fn store(&mut self) -> Result<Outcome> {
        let (atomic, volatile) = (self.reader.scan.eat_word("atomic"), self.reader.scan.eat_word("volatile"));
        let (ty, values) = self.of_any_type()?;
        self.reader.scan.expect(b',')?;
        let address = self.address()?;
        if atomic {
            let (bits, order) = (self.atomic_type(ty)?, self.order()?);
            let value = self.cursor().bitcast(values[0], bits);
            self.cursor()
                .effect(InstData::new(Opcode::AtomicStore, &[address, value]).with_imm(Imm::Order(order)));
            return Ok(nothing());
        }
        let access = self.access(ty, volatile)?;
        for (part, value) in self.reader.types.parts(ty, self.start)?.into_iter().zip(values) {
            let bytes = self.odd_size(part)?;
            store_part(&mut self.cursor(), part, bytes, address, value, access);
        }
        Ok(nothing())
    }

    /// The bytes that a mask or an odd integer takes in memory, or `None` for any other part.
    fn odd_size(&self, part: Part) -> Result<Option<u32>> {
        match part.ty {
            ty if ty.is_bool() && ty.lanes() <= 64 => Ok(Some(ty.bits().div_ceil(8))),
            ty if !ty.is_bool() && ty.lane_bits() == part.lane_bits => Ok(None),
            ty if !ty.is_vector() => Ok(Some(part.lane_bits.div_ceil(8))),
            ty => Err(self.start.unsupported(format_args!(
                "`<{} x i{}>` in memory",
                ty.lanes(),
                part.lane_bits
            ))),
        }
    }
}

fn add_bytes(at: &mut Cursor<'_>, address: Value, bytes: i64, flags: Flags) -> Value {
    if bytes == 0 {
        return address;
    }
    let offset = at.func.int(at.ty(address).as_int(), bytes);
    at.op(Opcode::PtrAdd, flags, &[address, offset])
}

/// The address and access `offset` bytes into an access.
fn within(at: &mut Cursor<'_>, address: Value, mut access: Access, offset: u64) -> (Value, Access) {
    access.align = Align::at_offset(access.align, offset as i64);
    (add_bytes(at, address, offset as i64, Flags::INBOUNDS), access)
}

/// The integers that cover so many bytes exactly, with their offsets: 7 is 4, 2 and 1.
fn pieces(bytes: u32) -> impl Iterator<Item = (Type, u32)> {
    let sizes = [Type::I128, Type::I64, Type::I32, Type::I16, Type::I8].into_iter();
    sizes.filter(move |ty| bytes & ty.bytes() != 0).map(move |ty| (ty, bytes & !(2 * ty.bytes() - 1)))
}

fn holder(bytes: u32) -> Type {
    Type::int(bytes.next_power_of_two() * 8).unwrap_or(Type::I128)
}

fn load_part(
    at: &mut Cursor<'_>,
    part: Part,
    odd_size: Option<u32>,
    address: Value,
    access: Access,
) -> Value {
    let Some(bytes) = odd_size else {
        let (address, access) = within(at, address, access, part.offset);
        return at.load(part.ty, address, access);
    };
    let whole = pieces(bytes).fold(at.func.constant(holder(bytes), 0), |whole, (ty, offset)| {
        let (address, access) = within(at, address, access, part.offset + u64::from(offset));
        let piece = at.load(ty, address, access);
        let piece = at.convert(Opcode::ZExt, piece, holder(bytes));
        if offset == 0 {
            return piece;
        }
        let piece = at.shl(piece, offset * 8);
        at.or(whole, piece)
    });
    match part.ty.lanes() {
        1 if part.lane_bits == bytes * 8 => whole,
        1 => integers::wrap(at, whole, part.lane_bits),
        lanes => integers::int_to_mask(at, whole, lanes),
    }
}

fn store_part(
    at: &mut Cursor<'_>,
    part: Part,
    odd_size: Option<u32>,
    address: Value,
    value: Value,
    access: Access,
) {
    let Some(bytes) = odd_size else {
        let (address, access) = within(at, address, access, part.offset);
        at.store(address, value, access);
        return;
    };
    let whole = match part.ty.is_vector() {
        true => integers::mask_to_int(at, value, holder(bytes)),
        false => integers::unsigned(at, value),
    };
    for (ty, offset) in pieces(bytes) {
        let piece = if offset == 0 { whole } else { at.lshr(whole, offset * 8) };
        let piece = at.convert(Opcode::Trunc, piece, ty);
        let (address, access) = within(at, address, access, part.offset + u64::from(offset));
        at.store(address, piece, access);
    }
}
