//! The interpreter's memory: separate objects, each far from all others.
//!
//! An address is `generation : index : offset`, so finding its object takes no search, and an
//! address that outlives its object does not reach the next one in that place. An object is aligned
//! as asked and no better, so that a false promise of alignment shows.
//!
//! Addresses of 32 bits have no room for that. There objects follow each other with gaps between, and an
//! address is used again only when all others have been.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::{Datum, Fault, FaultKind, Lane};
use crate::eval::{JUNK, Lanes};
use crate::{Align, Symbol, Type};

const OFFSET_BITS: u32 = 33;
const INDEX_BITS: u32 = 22;
/// The most bytes that all objects together may have.
const MAX_BYTES: u64 = 1 << 31;
/// The free bytes before each object that has a 32-bit address.
const SHORT_GAP: u64 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Heap,
    Stack,
    Global,
    Constant,
    /// Data that another module defines.
    Imported,
    Function(Symbol),
    Freed,
}

#[derive(Debug)]
struct Object {
    base: u64,
    role: Role,
    bytes: Vec<u8>,
    /// The open bits of each byte.
    open: Vec<u8>,
}

/// The memory of an interpreted program. Every access is checked.
#[derive(Debug, Default)]
pub struct Memory {
    objects: Vec<Object>,
    /// The indices of freed objects, the oldest first.
    freed: VecDeque<usize>,
    total_bytes: u64,
    short: Option<ShortAddresses>,
}

#[derive(Debug, Default)]
struct ShortAddresses {
    /// The index and the end of each live object, by its address.
    objects: BTreeMap<u64, (usize, u64)>,
    /// The end of the newest.
    next: u64,
}

impl ShortAddresses {
    fn place(&mut self, index: usize, size: u64, align: Align) -> Option<u64> {
        let mut has_wrapped = false;
        loop {
            let base = (self.next + SHORT_GAP).next_multiple_of(2 * align.bytes()) + align.bytes();
            let in_the_way = self
                .objects
                .range(..base + size + SHORT_GAP)
                .next_back()
                .filter(|(_, (_, end))| *end > self.next);
            self.next = in_the_way.map_or(base + size, |(_, &(_, end))| end);
            if self.next + SHORT_GAP > 1 << 32 {
                self.next = (!std::mem::replace(&mut has_wrapped, true)).then_some(0)?;
            } else if in_the_way.is_none() {
                self.objects.insert(base, (index, base + size));
                return Some(base);
            }
        }
    }
}

fn fault(message: String) -> Fault {
    Fault::new(FaultKind::Memory, message)
}

impl Memory {
    pub(super) fn new(address_bytes: u32) -> Memory {
        Memory { short: (address_bytes == 4).then(ShortAddresses::default), ..Memory::default() }
    }

    /// The bytes that the program's C library takes an address, a `long` and a `size_t` to have.
    pub fn address_bytes(&self) -> u32 {
        if self.short.is_some() { 4 } else { 8 }
    }

    /// The index of the object that an address may belong to.
    fn index_of(&self, address: u64) -> usize {
        let Some(short) = &self.short else { return (address >> OFFSET_BITS) as usize % (1 << INDEX_BITS) };
        let nearest = short.objects.range(..=address.saturating_add(SHORT_GAP / 2)).next_back();
        nearest
            .filter(|(_, (_, end))| address < end + SHORT_GAP / 2)
            .map_or(usize::MAX, |(_, &(index, _))| index)
    }

    /// Makes an object whose bytes are open until they are written, and gives its address.
    ///
    /// # Errors
    ///
    /// If the program takes too much memory.
    pub fn allocate(&mut self, size: u64, align: Align) -> Result<u64, Fault> {
        self.create(size, align, Role::Heap)
    }

    /// Frees an object that [`Memory::allocate`] made.
    ///
    /// # Errors
    ///
    /// If none starts at the address.
    pub fn free(&mut self, address: u64) -> Result<(), Fault> {
        self.size_of(address).map(|_| self.release(address))
    }

    /// The size of an object that [`Memory::allocate`] made.
    ///
    /// # Errors
    ///
    /// If none starts at the address.
    pub fn size_of(&self, address: u64) -> Result<u64, Fault> {
        let object =
            self.object(address).filter(|object| object.base == address && object.role == Role::Heap);
        let object =
            object.ok_or_else(|| fault(format!("{address:#x} is not the address of an allocation")))?;
        Ok(object.bytes.len() as u64)
    }

    /// Reads bytes, open or not.
    ///
    /// # Errors
    ///
    /// If they are not all in one object. Every other access fails likewise.
    pub fn read(&self, address: u64, size: u64) -> Result<&[u8], Fault> {
        Ok(self.bytes(address, size)?.0)
    }

    /// The open bits of each of some bytes.
    pub fn open_bits(&self, address: u64, size: u64) -> Result<&[u8], Fault> {
        Ok(self.bytes(address, size)?.1)
    }

    /// Reads bytes up to a zero, which is left out.
    pub fn read_c_string(&self, address: u64) -> Result<&[u8], Fault> {
        let (index, range) = self.locate(address, 1)?;
        let rest = &self.objects[index].bytes[range.start..];
        let length = rest.iter().position(|&byte| byte == 0);
        Ok(&rest[..length.ok_or_else(|| fault("a string runs past the end of its object".into()))?])
    }

    /// Writes bytes.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        let (target, open) = self.bytes_mut(address, bytes.len() as u64)?;
        target.copy_from_slice(bytes);
        open.fill(0);
        Ok(())
    }

    /// Reads a value.
    pub fn load(&self, ty: Type, address: u64) -> Result<Datum, Fault> {
        let mut lanes = Lanes::new();
        self.load_lanes(ty, address, &mut lanes).map(|()| Datum { ty, lanes })
    }

    /// Writes a value.
    pub fn store(&mut self, address: u64, value: &Datum) -> Result<(), Fault> {
        self.store_lanes(value.ty, address, &value.lanes)
    }

    /// Copies bytes with their open bits. The ranges may overlap.
    pub fn copy(&mut self, to: u64, from: u64, size: u64) -> Result<(), Fault> {
        let (bytes, open) = self.bytes(from, size).map(|(bytes, open)| (bytes.to_vec(), open.to_vec()))?;
        let target = self.bytes_mut(to, size)?;
        target.0.copy_from_slice(&bytes);
        target.1.copy_from_slice(&open);
        Ok(())
    }

    /// Sets every byte of a range to the low byte of a lane.
    pub fn fill(&mut self, address: u64, byte: Lane, size: u64) -> Result<(), Fault> {
        let (bytes, open) = self.bytes_mut(address, size)?;
        bytes.fill(byte.bits as u8);
        open.fill(byte.open as u8);
        Ok(())
    }

    pub(super) fn load_lanes(&self, ty: Type, address: u64, out: &mut Lanes) -> Result<(), Fault> {
        let (bytes, open) = self.bytes(address, ty.bytes().into())?;
        let size = ty.lane_bytes() as usize;
        for (bytes, open) in bytes.chunks(size).zip(open.chunks(size)) {
            out.push(Lane::from_bytes(ty, bytes, open));
        }
        Ok(())
    }

    pub(super) fn store_lanes(&mut self, ty: Type, address: u64, lanes: &[Lane]) -> Result<(), Fault> {
        let (bytes, open) = self.bytes_mut(address, ty.bytes().into())?;
        let size = ty.lane_bytes() as usize;
        for ((bytes, open), lane) in bytes.chunks_mut(size).zip(open.chunks_mut(size)).zip(lanes) {
            bytes.copy_from_slice(&lane.bits.to_le_bytes()[..size]);
            open.copy_from_slice(&lane.open.to_le_bytes()[..size]);
        }
        Ok(())
    }

    pub(super) fn create(&mut self, size: u64, align: Align, role: Role) -> Result<u64, Fault> {
        let exhausted =
            || Fault::new(FaultKind::OutOfMemory, format!("no memory is left for {size} more bytes"));
        if size > MAX_BYTES - self.total_bytes || self.objects.len() - self.freed.len() == 1 << INDEX_BITS {
            return Err(exhausted());
        }
        self.total_bytes += size;
        let index = self.freed.pop_front().unwrap_or_else(|| {
            let base = (self.objects.len() as u64) << OFFSET_BITS;
            self.objects.push(Object { base, role, bytes: Vec::new(), open: Vec::new() });
            self.objects.len() - 1
        });
        let object = &mut self.objects[index];
        // Generations run from 1 to 255, so that an address is never null and never negative.
        let generation = (object.base >> (OFFSET_BITS + INDEX_BITS)) % 255 + 1;
        let middle = 1 << (OFFSET_BITS - 1);
        let base = match &mut self.short {
            Some(short) => short.place(index, size, align).ok_or_else(exhausted)?,
            None => (generation << INDEX_BITS | index as u64) << OFFSET_BITS | middle | align.bytes(),
        };
        *object = Object { base, role, bytes: vec![JUNK; size as usize], open: vec![u8::MAX; size as usize] };
        Ok(base)
    }

    pub(super) fn release(&mut self, base: u64) {
        let index = self.index_of(base);
        self.short.iter_mut().for_each(|short| _ = short.objects.remove(&base));
        let object = &mut self.objects[index];
        self.total_bytes -= object.bytes.len() as u64;
        *object = Object { base, role: Role::Freed, bytes: Vec::new(), open: Vec::new() };
        self.freed.push_back(index);
    }

    pub(super) fn protect(&mut self, base: u64) {
        let index = self.index_of(base);
        self.objects[index].role = Role::Constant;
    }

    pub(super) fn supply(&mut self, base: u64, bytes: &[u8]) {
        if self.object(base).is_some_and(|object| object.role == Role::Imported) {
            let object =
                Object { base, role: Role::Global, bytes: bytes.to_vec(), open: vec![0; bytes.len()] };
            let index = self.index_of(base);
            self.objects[index] = object;
        }
    }

    pub(super) fn function_at(&self, address: u64) -> Option<Symbol> {
        match *self.object(address)? {
            Object { base, role: Role::Function(symbol), .. } if base == address => Some(symbol),
            _ => None,
        }
    }

    /// Whether both addresses are in one object, or just past its end.
    pub(super) fn in_bounds(&self, from: u64, to: u64) -> bool {
        let within =
            |object: &Object, address: u64| address.wrapping_sub(object.base) <= object.bytes.len() as u64;
        from == to
            || self.object(from).is_some_and(|object| {
                object.role == Role::Imported || within(object, from) && within(object, to)
            })
    }

    fn object(&self, address: u64) -> Option<&Object> {
        self.objects.get(self.index_of(address)).filter(|object| (object.base ^ address) >> OFFSET_BITS == 0)
    }

    fn locate(&self, address: u64, size: u64) -> Result<(usize, Range<usize>), Fault> {
        let Some(object) = self.object(address) else {
            return Err(fault(match address {
                0 => "the address is null".into(),
                _ => format!("{address:#x} is not the address of an object"),
            }));
        };
        let (offset, length) = (address.wrapping_sub(object.base), object.bytes.len() as u64);
        if offset <= length && size <= length - offset {
            return Ok((self.index_of(address), offset as usize..(offset + size) as usize));
        }
        Err(fault(match object.role {
            Role::Freed => "the object at this address no longer exists".into(),
            Role::Imported => "the data at this address is imported, and was not supplied".into(),
            Role::Function(_) => "the address is that of a function".into(),
            _ => format!("{size} bytes at offset {} are outside an object of {length} bytes", offset as i64),
        }))
    }

    fn bytes(&self, address: u64, size: u64) -> Result<(&[u8], &[u8]), Fault> {
        if size == 0 {
            return Ok((&[], &[]));
        }
        let (index, range) = self.locate(address, size)?;
        Ok((&self.objects[index].bytes[range.clone()], &self.objects[index].open[range]))
    }

    fn bytes_mut(&mut self, address: u64, size: u64) -> Result<(&mut [u8], &mut [u8]), Fault> {
        if size == 0 {
            return Ok((&mut [], &mut []));
        }
        let (index, range) = self.locate(address, size)?;
        match &mut self.objects[index] {
            Object { role: Role::Constant, .. } => Err(fault("the data at this address is constant".into())),
            Object { bytes, open, .. } => Ok((&mut bytes[range.clone()], &mut open[range])),
        }
    }
}
