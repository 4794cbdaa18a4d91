//! Constants and constant expressions, folded to bits and addresses wherever that can be done.

use hemi_ir::{Initializer, Relocation, Symbol, sign_extend};

use super::scanner::{Position, Result, unescape};
use super::types::{Kind, MAX_DEPTH, Ty};
use super::{Reader, float_literals, wide_integers};

/// The most bytes that an initializer may spell out. Zeros at its end do not count.
const MAX_INITIALIZED_BYTES: u64 = 1 << 31;

#[derive(Clone)]
pub enum Const<'s> {
    Undef,
    /// A scalar, or a vector with the same bits in every lane. Zero is a constant of every type.
    Bits(u128),
    /// An integer of more than 128 bits, lowest limb first.
    Wide(Vec<u64>),
    Address(Symbol, i64),
    /// The elements of an `i8` array, still escaped.
    String(&'s str),
    Members(Vec<Const<'s>>),
    /// A cast or an operation on addresses, which only the running program can compute.
    Operation(&'s str, Vec<(Ty, Const<'s>)>),
}

impl<'s> Reader<'s> {
    pub(super) fn constant(&mut self, ty: Ty) -> Result<Const<'s>> {
        self.nested_constant(ty, 0)
    }

    fn typed_constant(&mut self, depth: u32) -> Result<(Ty, Const<'s>)> {
        let ty = self.ty()?;
        Ok((ty, self.nested_constant(ty, depth + 1)?))
    }

    fn nested_constant(&mut self, ty: Ty, depth: u32) -> Result<Const<'s>> {
        let start = self.scan.position();
        if depth > MAX_DEPTH {
            return Err(start.unsupported(format_args!("a constant that nests more than {MAX_DEPTH} deep")));
        }
        let word = self.scan.peek_word();
        let constant = match (word, &self.types[ty].kind) {
            ("zeroinitializer", _) | ("null", _) | ("false", Kind::Int(1)) => Const::Bits(0),
            ("true", Kind::Int(1)) => Const::Bits(1),
            ("undef" | "poison", _) => Const::Undef,
            ("", _) if ty == Ty::PTR && self.scan.peek() == b'@' => {
                let name = self.scan.name(b'@')?;
                return self.global(name, start).map(|global| Const::Address(global.symbol, global.offset));
            }
            ("", Kind::Array(..) | Kind::Struct { .. } | Kind::Vector(..)) => return self.members(ty, depth),
            ("c", &Kind::Array(Ty::I8, _)) => {
                self.scan.pass(word);
                return self.scan.string().map(Const::String);
            }
            (
                "getelementptr" | "blockaddress" | "splat" | "ptrtoint" | "ptrtoaddr" | "inttoptr"
                | "bitcast" | "trunc" | "add" | "sub" | "mul" | "xor" | "shl",
                _,
            ) => return self.expression(ty, depth),
            (_, &Kind::Int(bits @ ..=128)) => {
                let value = word.parse::<i128>().map(|value| value as u128).or_else(|_| word.parse());
                Const::Bits(low_bits(value.map_err(|_| self.scan.expected("an integer"))?, bits))
            }
            (_, &Kind::Int(bits)) if self.types.is_wide(ty) => {
                Const::Wide(wide_integers::parse(word, bits).ok_or_else(|| self.scan.expected("an integer"))?)
            }
            // A struct that holds a `long double` is often only cleared.
            ("0.000000e+00" | "0xK00000000000000000000", Kind::Foreign(..)) => Const::Bits(0),
            _ => {
                let Some(kind) = self.types.single(ty, start)?.float_kind() else {
                    return Err(self
                        .scan
                        .expected(format_args!("a constant of type `{}`", self.types.name(ty))));
                };
                return float_literals::read(&mut self.scan, kind).map(Const::Bits);
            }
        };
        self.scan.pass(word);
        Ok(constant)
    }

    fn members(&mut self, ty: Ty, depth: u32) -> Result<Const<'s>> {
        let start = self.scan.position();
        let (open, close, packed) = match self.types[ty].kind {
            Kind::Struct { packed, .. } => (b'{', b'}', packed),
            Kind::Array(..) => (b'[', b']', false),
            _ => (b'<', b'>', false),
        };
        if packed {
            self.scan.expect(b'<')?;
        }
        self.scan.expect(open)?;
        let mut members = Vec::new();
        let mismatch = || start.fault("the constant's members do not match its type");
        while self.scan.list_continues(members.len(), close)? {
            let (found, member) = self.typed_constant(depth)?;
            self.types
                .member(ty, members.len() as u64)
                .filter(|member| member.ty == found)
                .ok_or_else(mismatch)?;
            members.push(member);
        }
        if packed {
            self.scan.expect(b'>')?;
        }
        if self.types.member_count(ty) != Some(members.len() as u64) {
            return Err(mismatch());
        }
        Ok(Const::Members(members))
    }

    fn expression(&mut self, ty: Ty, depth: u32) -> Result<Const<'s>> {
        let start = self.scan.position();
        let operation = self.scan.word();
        while let flag @ ("inbounds" | "nuw" | "nsw" | "nusw" | "inrange") = self.scan.peek_word() {
            self.scan.pass(flag);
            if flag == "inrange" {
                self.scan.skip_group(b'(', b')')?;
            }
        }
        self.scan.expect(b'(')?;
        let mismatch = || start.fault(format!("the `{operation}` constant is ill-typed"));
        let constant = match operation {
            "getelementptr" | "blockaddress" if ty != Ty::PTR => return Err(mismatch()),
            "getelementptr" => self.constant_address(start, depth)?,
            "blockaddress" => {
                let function = self.scan.name(b'@')?;
                self.scan.expect(b',')?;
                let label = self.scan.name(b'%')?;
                Const::Bits(self.block_number(function, label).into())
            }
            "splat" => match (self.typed_constant(depth)?, self.types.single(ty, start)?.lanes()) {
                ((lane, _), _) if lane == ty || lane != self.types.lane(ty) => return Err(mismatch()),
                ((_, uniform @ (Const::Bits(_) | Const::Undef)), _) => uniform,
                ((_, lane), lanes) => Const::Members(vec![lane; lanes]),
            },
            _ => {
                let mut operands = vec![self.typed_constant(depth)?];
                if matches!(operation, "add" | "sub" | "mul" | "xor" | "shl") {
                    self.scan.expect(b',')?;
                    operands.push(self.typed_constant(depth)?);
                    if operands.iter().any(|&(found, _)| found != ty) {
                        return Err(mismatch());
                    }
                } else if !self.scan.eat_word("to") || self.ty()? != ty {
                    return Err(mismatch());
                }
                self.types.single(ty, start)?;
                let bits = self.types[ty].lane_bits;
                fold(operation, operands, bits, ty == Ty::PTR || bits == 8 * self.module.address_bytes())
            }
        };
        self.scan.expect(b')')?;
        Ok(constant)
    }

    /// The number that stands for a label's address. `indirectbr` becomes a `switch` on these.
    pub(super) fn block_number(&mut self, function: &'s str, label: &'s str) -> u64 {
        let numbers = self.block_numbers.entry(function).or_default();
        let next = numbers.len() as u64 + 1;
        *numbers.entry(label).or_insert(next)
    }

    fn constant_address(&mut self, start: Position, depth: u32) -> Result<Const<'s>> {
        let mut pointee = self.ty()?;
        self.scan.expect(b',')?;
        let (_, base) = self.typed_constant(depth)?;
        let (mut offset, mut first) = (0i64, true);
        let not_constant = || start.unsupported("a constant `getelementptr` with a computed operand");
        while self.scan.eat(b',') {
            let (index_ty, Const::Bits(index)) = self.typed_constant(depth)? else {
                return Err(not_constant());
            };
            let index = sign_extend(index, self.types.single(index_ty, start)?.lane_bits()) as i64;
            let step = self.index_into(&mut pointee, std::mem::take(&mut first), Some(index), start)?;
            offset = offset.wrapping_add(step);
        }
        match base {
            Const::Address(symbol, addend) => Ok(Const::Address(symbol, addend.wrapping_add(offset))),
            Const::Bits(bits) => Ok(Const::Bits((bits as u64).wrapping_add_signed(offset).into())),
            Const::Undef => Ok(Const::Undef),
            _ => Err(not_constant()),
        }
    }

    /// Follows one index of a `getelementptr`. Returns the offset of a constant index, and else the stride.
    pub(super) fn index_into(
        &self,
        ty: &mut Ty,
        first: bool,
        index: Option<i64>,
        at: Position,
    ) -> Result<i64> {
        match self.types[*ty].kind {
            _ if first => {}
            Kind::Array(element, _) | Kind::Vector(element, _) => *ty = element,
            _ => {
                let member = index.and_then(|index| self.types.member(*ty, index as u64));
                let member =
                    member.ok_or_else(|| at.fault("an index of the `getelementptr` names no member"))?;
                *ty = member.ty;
                return Ok(member.offset as i64);
            }
        }
        Ok((self.types[*ty].size as i64).wrapping_mul(index.unwrap_or(1)))
    }

    /// Puts a constant into an initializer. Calls come by rising offset.
    pub(super) fn write_constant(
        &self,
        data: &mut Initializer,
        offset: u64,
        ty: Ty,
        constant: &Const<'s>,
        at: Position,
    ) -> Result<()> {
        let layout = &self.types[ty];
        let mut write = |bytes: &[u8]| {
            if offset > MAX_INITIALIZED_BYTES {
                return Err(at.unsupported("an initializer of more than 2 GiB"));
            }
            data.bytes.resize(offset as usize, 0);
            data.bytes.extend_from_slice(bytes);
            Ok(())
        };
        let is_vector = matches!(layout.kind, Kind::Vector(..));
        match constant {
            Const::Undef | Const::Bits(0) => Ok(()),
            _ if is_vector && self.types[self.types.lane(ty)].size * 8 != layout.lane_bits.into() => {
                Err(at.unsupported(format_args!("an initializer of type `{}`", self.types.name(ty))))
            }
            Const::Bits(bits) => {
                let lane =
                    &bits.to_le_bytes()[..u64::from(layout.lane_bits.div_ceil(8)).min(layout.size) as usize];
                if is_vector { write(&lane.repeat(self.types.single(ty, at)?.lanes())) } else { write(lane) }
            }
            Const::Wide(limbs) => write(
                &limbs
                    .iter()
                    .flat_map(|limb| limb.to_le_bytes())
                    .take(layout.lane_bits as usize / 8)
                    .collect::<Vec<_>>(),
            ),
            Const::String(string) => match unescape(string) {
                bytes if bytes.len() as u64 == layout.size => write(&bytes),
                bytes => {
                    Err(at.fault(format!("a string has {} bytes, and its type {}", bytes.len(), layout.size)))
                }
            },
            &Const::Address(target, addend) => {
                let bytes = self.module.address_bytes();
                write(&[0; 8][..bytes as usize])?;
                data.relocations.push(Relocation { offset, target, addend, bytes });
                Ok(())
            }
            Const::Members(members) => {
                self.types.members(ty).zip(members).try_for_each(|(member, constant)| {
                    self.write_constant(data, offset + member.offset, member.ty, constant, at)
                })
            }
            Const::Operation(name, _) => {
                Err(at.unsupported(format_args!("`{name}` of an address in an initializer")))
            }
        }
    }
}

pub fn low_bits(value: u128, bits: u32) -> u128 {
    value & u128::MAX >> (128 - bits)
}

fn fold<'s>(operation: &'s str, operands: Vec<(Ty, Const<'s>)>, bits: u32, holds_address: bool) -> Const<'s> {
    use Const::{Address, Bits};
    let wrap = |value| Bits(low_bits(value, bits));
    match (operation, &operands[..]) {
        ("ptrtoint" | "ptrtoaddr" | "inttoptr", &[(_, Address(symbol, addend))]) if holds_address => {
            Address(symbol, addend)
        }
        ("ptrtoint" | "ptrtoaddr" | "inttoptr" | "trunc", &[(_, Bits(a))]) => wrap(a),
        ("add", &[(_, Bits(a)), (_, Bits(b))]) => wrap(a.wrapping_add(b)),
        ("sub", &[(_, Bits(a)), (_, Bits(b))]) => wrap(a.wrapping_sub(b)),
        ("add", &[(_, Address(symbol, a)), (_, Bits(b))] | &[(_, Bits(b)), (_, Address(symbol, a))]) => {
            Address(symbol, a.wrapping_add(b as i64))
        }
        ("sub", &[(_, Address(symbol, a)), (_, Bits(b))]) => Address(symbol, a.wrapping_sub(b as i64)),
        ("sub", &[(_, Address(left, a)), (_, Address(right, b))]) if left == right => {
            wrap(a.wrapping_sub(b) as u128)
        }
        _ => Const::Operation(operation, operands),
    }
}
