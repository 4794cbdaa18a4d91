//! Addresses, loads, stores and atomics, in either byte order.

use hemi_ir::{Access, Align, AtomicOp, Edge, Imm, InstData, IntCond, MemoryOrder, Opcode, Type, Value};

use super::body::Translator;
use super::literal;
use super::syntax::Result;

/// An access in CLIF may be at any address.
const ACCESS: Access = Access::aligned(Align::ONE);
const ORDER: MemoryOrder = MemoryOrder::SeqCst;

impl Translator<'_, '_> {
    /// An `i64` as an address. One that was an address stays that, so that slots can be promoted.
    pub fn as_address(&mut self, value: Value) -> Value {
        let original =
            self.c.func.operands_of(Opcode::Bitcast, value).filter(|&[from]| self.c.ty(from).is_ptr());
        original.map_or_else(|| self.c.bitcast(value, Type::PTR), |[address]| address)
    }

    pub fn as_integer(&mut self, value: Value) -> Value {
        if self.c.ty(value).is_ptr() { self.c.bitcast(value, Type::I64) } else { value }
    }

    /// Reads the flags of an access, and says whether it is big-endian. The others are hints.
    fn flags(&mut self) -> bool {
        let mut big = false;
        while self.words.peek().text.starts_with(|first: char| first.is_alphabetic())
            && !self
                .words
                .peek()
                .text
                .trim_start_matches(['v', 's'])
                .starts_with(|first: char| first.is_ascii_digit())
            && update_named(self.words.peek().text).is_none()
            && self.words.0.len() > 1
        {
            big |= self.words.next().text == "big";
        }
        big
    }

    /// Reads a value, slot or function, with any offset: `v1+8`.
    fn address(&mut self) -> Result<Value> {
        let place = self.words.next();
        let (name, mut offset) = place.text.split_at(place.text.find(['+', '-']).unwrap_or(place.text.len()));
        if offset.is_empty() && self.words.peek().text.starts_with(['+', '-']) {
            offset = self.words.next().text;
        }
        let offset = if offset.is_empty() { Some(0) } else { literal::integer(offset) };
        let offset = offset.ok_or_else(|| place.fault(format!("{place} has a malformed offset")))?;
        let base = self.named(place, name).map(|base| self.as_address(base))?;
        Ok(self.c.ptradd(base, offset))
    }

    fn swapped_if(&mut self, big: bool, value: Value) -> Value {
        if !big {
            return value;
        }
        let bits = self.bits(value);
        let swapped = self.c.unary(Opcode::ByteSwap, bits);
        self.c.bitcast(swapped, self.c.ty(value))
    }

    pub fn memory(&mut self, operation: &str) -> Result<Option<Vec<Value>>> {
        // `uload8x8` reads an `i8x8`, and `istore16` writes an `i16`.
        let in_memory = |prefix| Type::from_name(&format!("i{}", operation.strip_prefix(prefix)?));
        let result = match operation {
            "stack_addr" | "func_addr" => {
                if self.stated_type()? != Type::I64 {
                    return Err(self.name.unsupported("addresses have 64 bits, so"));
                }
                self.address().map(|address| self.as_integer(address))?
            }
            "bitcast" => {
                let (big, a, to) = (self.flags(), self.value()?, self.stated_type()?);
                let bytes = self.swapped_if(big, a);
                let bytes = self.c.bitcast(bytes, to);
                self.swapped_if(big, bytes)
            }
            "load" | "stack_load" => self.load(self.stated_type()?)?,
            _ if let Some(narrow) = in_memory("uload").or(in_memory("sload")) => {
                let wide = if narrow.is_vector() || narrow == Type::I32 {
                    self.resized(narrow, 2, 1)?
                } else {
                    self.stated_type()?
                };
                let loaded = self.load(narrow)?;
                self.c.convert(
                    if operation.starts_with('s') { Opcode::SExt } else { Opcode::ZExt },
                    loaded,
                    wide,
                )
            }
            _ if matches!(operation, "store" | "stack_store") || in_memory("istore").is_some() => {
                let (big, value, (), address) =
                    (self.flags(), self.value()?, self.words.require(",")?, self.address()?);
                let value =
                    in_memory("istore").map_or(value, |narrow| self.c.convert(Opcode::Trunc, value, narrow));
                let value = self.swapped_if(big, value);
                self.c.store(address, value, ACCESS);
                return Ok(Some(Vec::new()));
            }
            _ => return self.atomic(operation),
        };
        Ok(Some(vec![result]))
    }

    fn load(&mut self, ty: Type) -> Result<Value> {
        let (big, address) = (self.flags(), self.address()?);
        let loaded = self.c.load(ty, address, ACCESS);
        Ok(self.swapped_if(big, loaded))
    }

    fn ordered(&mut self, opcode: Opcode, operands: &[Value], ty: Type) -> Result<Option<Value>> {
        if ty == Type::I128 {
            return Err(self.name.fault("an atomic access of type i128 is not supported"));
        }
        let data = InstData::new(opcode, operands).with_imm(Imm::Order(ORDER));
        if matches!(opcode, Opcode::AtomicStore | Opcode::Fence) {
            self.c.effect(data);
            return Ok(None);
        }
        Ok(Some(self.c.value(data, ty)))
    }

    fn atomic(&mut self, operation: &str) -> Result<Option<Vec<Value>>> {
        if operation != "fence"
            && !matches!(operation.strip_prefix("atomic_"), Some("load" | "store" | "cas" | "rmw"))
        {
            return Ok(None);
        }
        let big = self.flags();
        let old = match operation {
            "fence" => self.ordered(Opcode::Fence, &[], Type::I8)?,
            "atomic_load" => self
                .address()
                .and_then(|address| self.ordered(Opcode::AtomicLoad, &[address], self.stated_type()?))?,
            "atomic_store" => {
                let [value, address] = self.operands()?;
                let operands = [self.as_address(address), self.swapped_if(big, value)];
                self.ordered(Opcode::AtomicStore, &operands, self.c.ty(value))?
            }
            "atomic_cas" => {
                let [address, expected, new] = self.operands()?;
                let operands =
                    [self.as_address(address), self.swapped_if(big, expected), self.swapped_if(big, new)];
                self.ordered(Opcode::CompareSwap, &operands, self.c.ty(new))?
            }
            _ => self.update(big)?,
        };
        Ok(Some(old.map(|old| self.swapped_if(big, old)).into_iter().collect()))
    }

    /// Gives the old contents of memory, in its own byte order.
    fn update(&mut self, big: bool) -> Result<Option<Value>> {
        let name = self.words.peek().text;
        let (opcode, native) =
            update_named(name).ok_or_else(|| self.words.expected("an update such as `add`"))?;
        self.words.next();
        let [address, operand] = self.operands()?;
        let (address, ty) = (self.as_address(address), self.c.ty(operand));
        if let Some(native) = native.filter(|_| !big && ty != Type::I128) {
            let operand = if name == "sub" { self.c.neg(operand) } else { operand };
            let data =
                InstData::new(Opcode::AtomicUpdate, &[address, operand]).with_imm(Imm::Atomic(native, ORDER));
            return Ok(Some(self.c.value(data, ty)));
        }
        let [retry, done] = [(); 2].map(|()| self.c.func.create_block());
        let (first, guess) =
            (self.ordered(Opcode::AtomicLoad, &[address], ty)?, self.c.func.add_param(retry, ty));
        self.c.jump(retry, first.as_slice());
        self.c.block = retry;
        let old = self.swapped_if(big, guess);
        let new = opcode.map_or(operand, |opcode| self.c.binary(opcode, old, operand));
        let new = if name == "nand" { self.c.not(new) } else { new };
        let new = self.swapped_if(big, new);
        let found = self.ordered(Opcode::CompareSwap, &[address, guess, new], ty)?;
        let stored = self.c.icmp(IntCond::Eq, guess, found.unwrap_or(guess));
        self.c.branch(stored, Edge::new(done, &[]), Edge::new(retry, found.as_slice()));
        self.c.block = done;
        Ok(found)
    }
}

/// How an `atomic_rmw` combines its operand with memory, and the update that does it in one step.
fn update_named(name: &str) -> Option<(Option<Opcode>, Option<AtomicOp>)> {
    Some(match name {
        "xchg" => (None, Some(AtomicOp::Swap)),
        "sub" => (Some(Opcode::Sub), Some(AtomicOp::Add)),
        "nand" => (Some(Opcode::And), None),
        "add" | "and" | "or" | "xor" | "smin" | "smax" | "umin" | "umax" => {
            (Opcode::from_name(name), AtomicOp::from_name(name))
        }
        _ => return None,
    })
}
