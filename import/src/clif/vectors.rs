//! Operations that move lanes, or change their width.

use hemi_ir::{Access, Align, Flags, InstData, IntCond, Opcode, Type, Value};

use super::body::Translator;
use super::literal;
use super::syntax::Result;

impl Translator<'_, '_> {
    /// Reads `N` vectors of one type.
    fn vectors<const N: usize>(&mut self) -> Result<([Value; N], Type)> {
        let operands = self.operands::<N>()?;
        let ty = self.c.ty(operands[0]);
        self.check(
            ty.is_vector() && ty.lanes() <= 128 && operands.iter().all(|&operand| self.c.ty(operand) == ty),
        )?;
        Ok((operands, ty))
    }

    fn lane(&mut self, of: Value) -> Result<usize> {
        let lane = self.words.require(",").and_then(|()| self.number("the number of a lane"))?;
        self.check(lane < self.c.ty(of).lanes()).map(|()| lane)
    }

    pub fn vector(&mut self, operation: &str) -> Result<Option<Value>> {
        Ok(Some(match operation {
            "splat" | "scalar_to_vector" => {
                let (a, ty) = (self.value()?, self.stated_type()?);
                self.check(self.c.ty(a) == ty.lane())?;
                let zeros = self.c.func.int(ty, 0);
                if operation == "splat" { self.c.splat(a, ty.lanes()) } else { self.c.insert(zeros, 0, a) }
            }
            "extractlane" => {
                let a = self.value()?;
                self.lane(a).map(|lane| self.c.extract(a, lane))?
            }
            "insertlane" => {
                let [a, b] = self.operands()?;
                self.lane(a).map(|lane| self.c.insert(a, lane, b))?
            }
            "shuffle" => {
                let (([a, b], ty), ()) = (self.vectors()?, self.words.require(",")?);
                let picks = literal::read(&mut self.words, ty)?;
                self.check(picks.iter().all(|&pick| pick < 2 * ty.lanes() as u128))?;
                self.c.shuffle(a, b, picks.into_iter().map(|pick| pick as usize))
            }
            "swizzle" => self.swizzle()?,
            "vany_true" | "vall_true" | "vhigh_bits" => {
                let bits = self.vectors().map(|([a], _)| self.bits(a))?;
                if operation == "vhigh_bits" {
                    let negative = self.c.icmp(IntCond::Slt, bits, 0);
                    let bits = self.c.value(InstData::new(Opcode::MaskBits, &[negative]), Type::I64);
                    return Ok(Some(self.c.resize(Opcode::ZExt, bits, self.stated_type()?)));
                }
                let truths = self.truth(bits);
                let truth = self.c.reduce(
                    if operation == "vany_true" { Opcode::Or } else { Opcode::And },
                    Flags::NONE,
                    truths,
                );
                self.condition(truth, Type::I8)
            }
            "iadd_pairwise" => {
                let ([a, b], ty) = self.vectors()?;
                let [even, odd] =
                    [0, 1].map(|first| self.c.shuffle(a, b, (first..2 * ty.lanes()).step_by(2)));
                self.c.add(even, odd)
            }
            _ => return self.resizing(operation),
        }))
    }

    fn resizing(&mut self, operation: &str) -> Result<Option<Value>> {
        Ok(Some(match operation {
            "swiden_low" | "swiden_high" | "uwiden_low" | "uwiden_high" | "fvpromote_low" => {
                let ([a], ty) = self.vectors()?;
                let first = if operation.ends_with("high") { ty.lanes() / 2 } else { 0 };
                let half = self.c.permute(a, first..first + ty.lanes() / 2);
                let wide = match &operation[..1] {
                    "f" => self.c.convert(Opcode::FConvert, half, Type::F64),
                    sign => self.c.convert(
                        if sign == "s" { Opcode::SExt } else { Opcode::ZExt },
                        half,
                        self.resized(ty, 2, 1)?,
                    ),
                };
                self.canonical(wide)
            }
            "fvdemote" => {
                let ([a], ty) = self.vectors()?;
                let narrow = self.c.convert(Opcode::FConvert, a, Type::F32);
                let (narrow, zeros) = (self.canonical(narrow), self.c.like(narrow, 0));
                self.c.shuffle(narrow, zeros, 0..2 * ty.lanes())
            }
            "snarrow" | "unarrow" | "uunarrow" => {
                let ([a, b], ty) = self.vectors()?;
                let (both, half) = (self.c.shuffle(a, b, 0..2 * ty.lanes()), self.resized(ty, 1, 2)?);
                let largest = half.lane_ones() >> u32::from(operation == "snarrow");
                let clamped = match operation {
                    "snarrow" => self.c.smax(both, !largest),
                    "unarrow" => self.c.smax(both, 0),
                    _ => both,
                };
                let clamped = if operation == "snarrow" {
                    self.c.smin(clamped, largest)
                } else {
                    self.c.umin(clamped, largest)
                };
                self.c.convert(Opcode::Trunc, clamped, half)
            }
            "sqmul_round_sat" => {
                let (factors, ty) = self.vectors::<2>()?;
                let wide = self.resized(ty, 2, 1)?;
                let [a, b] = factors.map(|factor| self.c.convert(Opcode::SExt, factor, wide));
                let product = self.c.mul(a, b);
                let biased = self.c.add(product, 1u64 << (ty.lane_bits() - 2));
                let rounded = self.c.ashr(biased, ty.lane_bits() - 1);
                let clamped = self.c.smin(rounded, ty.lane_ones() >> 1);
                self.c.convert(Opcode::Trunc, clamped, ty)
            }
            _ => return Ok(None),
        }))
    }

    /// Looks each lane up in memory, where a zero follows the table for indices beyond it.
    fn swizzle(&mut self) -> Result<Value> {
        let ([table, picks], ty) = self.vectors()?;
        self.check(ty.lane() == Type::I8)?;
        let (slot, access) = (self.c.func.create_slot(ty.bytes() + 1, Align::ONE), Access::of(ty));
        let (end, zero) = (self.c.ptradd(slot, ty.bytes()), self.c.func.int(Type::I8, 0));
        self.c.store(slot, table, access);
        self.c.store(end, zero, access);
        let picks = self.c.umin(picks, ty.bytes());
        let lanes = (0..ty.lanes()).map(|lane| {
            let pick = self.c.extract(picks, lane);
            let offset = self.c.convert(Opcode::ZExt, pick, Type::I64);
            let address = self.c.ptradd(slot, offset);
            self.c.load(Type::I8, address, access)
        });
        let lanes: Vec<Value> = lanes.collect();
        Ok(self.c.pack(&lanes))
    }
}
