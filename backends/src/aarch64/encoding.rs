//! What a row of the instruction table is, and how it becomes a word and text.
//!
//! A word is the row's fixed bits, those that its [`Sizing`] gives for a [`Size`], and one value for each
//! of its [`Slot`]s. A slot's bits are a mask, into which the value is deposited from the lowest bit up.

use hemi_ir::Type;
use hemi_microarch::{Class, Feature};

use super::immediates::{Cond, float_from_byte, mask_from_bits};
use crate::machine::code::Bank;

/// The width at which an instruction works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    /// The logarithm of the bytes in a lane, a scalar or an access. Where lanes widen or narrow, the narrow ones.
    pub(super) log: u8,
    /// Whether it takes all 16 bytes, or the upper half of a narrow operand, or a 64-bit integer to convert.
    pub(super) full: bool,
}

impl Size {
    pub(super) const W: Size = Size::scalar(2);
    pub(super) const X: Size = Size::scalar(3);
    pub(super) const BYTES: Size = Size::lanes(0, true);

    pub(super) const fn scalar(log: u8) -> Size {
        Size { log, full: false }
    }

    pub(super) const fn lanes(log: u8, full: bool) -> Size {
        Size { log, full }
    }

    /// That of a vector's lanes, or of a scalar.
    pub(super) fn of(ty: Type) -> Size {
        Size { log: ty.lane_bytes().ilog2() as u8, full: ty.bytes() == 16 }
    }

    /// That of an access of so many bytes.
    pub(super) fn access(bytes: u32) -> Size {
        Size::scalar(bytes.ilog2() as u8)
    }

    /// That of the operation that computes an integer of the type.
    pub(super) fn alu(ty: Type) -> Size {
        Size::access(ty.bytes().max(4))
    }

    /// The same register, as bytes.
    pub(super) fn bytes(self) -> Size {
        Size { log: 0, ..self }
    }

    pub(super) fn bits(self) -> u32 {
        8 << self.log
    }
}

/// Where a row keeps its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sizing {
    /// It has only one.
    Fixed,
    /// 32 or 64 bits, in bit 31.
    Integer,
    /// The same, repeated in bit 22.
    Bitfield,
    /// A load or store of 1 to 16 bytes.
    Access,
    /// One of two floats or vectors.
    FloatPair,
    Float,
    /// A float and an integer of 32 or 64 bits.
    Conversion,
    Lanes,
    /// Float lanes with three registers, with two, and with a single lane for the last factor.
    FloatThree,
    FloatTwo,
    FloatByLane,
    /// Floats that widen or narrow.
    FloatResize,
    /// A vector whose lanes the row itself fixes.
    Whole,
    /// Lanes whose size is the highest bit of a shift's count.
    Shift,
    /// Lanes whose size is the lowest bit of an index, in a vector of either length or in a whole register.
    Indexed,
    IndexedLane,
    /// One lane that goes to an integer register.
    LaneOut,
    /// Whole vectors, or one lane, in memory.
    Structure,
    StructureLane,
}

impl Sizing {
    fn bits(self, fixed: u32, Size { log, full }: Size) -> u32 {
        let (log, q) = (u32::from(log), u32::from(full) << 30);
        let (double, format) = (u32::from(log == 3), [0, 3, 0, 1, 0][log as usize] << 22);
        match self {
            Sizing::Fixed => fixed,
            Sizing::Integer => fixed | double << 31,
            Sizing::Bitfield => fixed | double << 31 | double << 22,
            Sizing::Access => fixed | (log & 3) << 30 | (log >> 2) << 23,
            Sizing::FloatPair => fixed | (log - 2) << 30,
            Sizing::Float => fixed | format,
            Sizing::Conversion => fixed | format | q << 1,
            Sizing::Lanes => fixed | q | log << 22,
            Sizing::FloatThree if log == 1 => fixed & !0x0020_c000 | q | 1 << 22,
            Sizing::FloatTwo if log == 1 => fixed | q | 0x0058_0000,
            Sizing::FloatThree | Sizing::FloatTwo => fixed | q | double << 22,
            Sizing::FloatByLane => fixed | q | if log == 1 { 0 } else { log << 22 },
            Sizing::FloatResize => fixed | q | (log - 1) << 22,
            Sizing::Whole => fixed | q,
            Sizing::Shift => fixed | q | 8 << log << 16,
            Sizing::Indexed => fixed | q | 1 << log << 16,
            Sizing::IndexedLane => fixed | 1 << log << 16,
            Sizing::LaneOut => fixed | double << 30 | 1 << log << 16,
            Sizing::Structure => fixed | q | log << 10,
            Sizing::StructureLane => fixed | log.min(2) << 14 | double << 10,
        }
    }

    fn has_two_lengths(self) -> bool {
        use Sizing::*;
        matches!(self, Conversion | Lanes | Whole | Shift | Indexed | Structure)
            || matches!(self, FloatThree | FloatTwo | FloatByLane | FloatResize)
    }
}

/// How a register is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// An integer register of the row's size, of 32 or 64 bits, or as a conversion says. Number 31 is zero.
    Int,
    W,
    X,
    Converted,
    /// The same where number 31 is the stack pointer: plain, opening an address, and as a whole address.
    IntOrStack,
    Base,
    Address,
    /// A scalar float of the row's size, or of so many bytes, by their logarithm.
    Float,
    FloatOf(u8),
    /// A vector of the row's lanes, or of lanes twice as wide in 16 bytes or in as many as the row's.
    Lanes,
    Wide,
    Paired,
    /// A vector of 32-bit sums.
    Sums,
    /// A vector whose lane the next slot names, bare or in braces, or among the first 16 if that is 16-bit.
    Lane,
    ListedLane,
    Factor,
    /// So many vectors in a row, in braces; and all 16 bytes of one.
    List(u8),
    Table,
}

impl View {
    pub(super) fn bank(self) -> Bank {
        use View::*;
        if matches!(self, Int | W | X | Converted | IntOrStack | Base | Address) {
            Bank::Integer
        } else {
            Bank::Vector
        }
    }

    /// Whether number 31 reads as zero.
    pub(super) fn has_zero(self) -> bool {
        matches!(self, View::Int | View::W | View::X | View::Converted)
    }

    fn text(self, number: u32, size: Size) -> String {
        let letter = |log: u8| ['b', 'h', 's', 'd', 'q'][usize::from(log)];
        let lanes = |number: u32, log: u8, full: bool| {
            format!("v{}.{}{}", number % 32, 8 << u32::from(full) >> log, letter(log))
        };
        let integer = |wide: bool, last: &str| match (number, wide, last) {
            (31, true, "sp") => last.to_owned(),
            (31, ..) => format!("{}{last}", if wide { 'x' } else { 'w' }),
            _ => format!("{}{number}", if wide { 'x' } else { 'w' }),
        };
        match self {
            View::Int => integer(size.log == 3, "zr"),
            View::W | View::X => integer(self == View::X, "zr"),
            View::Converted => integer(size.full, "zr"),
            View::IntOrStack => integer(size.log == 3, "sp"),
            View::Base => format!("[{}", integer(true, "sp")),
            View::Address => format!("[{}]", integer(true, "sp")),
            View::Float => format!("{}{number}", letter(size.log)),
            View::FloatOf(log) => format!("{}{number}", letter(log)),
            View::Lanes => lanes(number, size.log, size.full),
            View::Wide => lanes(number, size.log + 1, true),
            View::Paired => lanes(number, size.log + 1, size.full),
            View::Sums => lanes(number, 2, size.full),
            View::Lane | View::Factor => format!("v{number}.{}", letter(size.log)),
            View::ListedLane => format!("{{ v{number}.{} }}", letter(size.log)),
            View::List(count) => {
                let all = (number..number + u32::from(count)).map(|each| lanes(each, size.log, size.full));
                format!("{{ {} }}", all.collect::<Vec<_>>().join(", "))
            }
            View::Table => format!("{{ {} }}", lanes(number, 0, true)),
        }
    }
}

/// An operand. Its value is the number that assembly would show, unless its description says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// A register whose number starts at this bit.
    Register(View, u8),
    /// Text that takes no bits and no value.
    Word(&'static str),
    /// An unsigned number: its lowest bit and its width.
    Number(u8, u8),
    /// A bit of an integer register, at this place.
    Position(u8),
    /// 12 bits, shifted left by 12 if bit 12 is set.
    Addend,
    /// 16 bits, and above them which quarter of the register they go to.
    Halfword,
    /// What `immediates::mask_bits` gives.
    Mask,
    /// A count, and from bit 6 on the kind of shift: left, right, or right with the sign.
    Shift,
    /// A count, and from bit 3 on the kind of extension.
    Extend,
    /// A condition at this place, and one that is encoded as its opposite.
    Cond(u8),
    Inverse,
    /// A branch's distance in bytes, in a field of this lowest bit and width.
    Distance(u8, u8),
    /// The bit that a branch tests.
    TestedBit,
    /// Offsets in bytes, with the text that ends the address: unsigned and scaled, signed, or that of a pair.
    Scaled,
    Unscaled(&'static str),
    PairOffset(&'static str),
    /// An index: whether it is scaled, from bit 1 on the kind of extension, and from bit 4 on the register.
    Index,
    /// Whether an atomic operation acquires, and whether it releases, in these bits.
    Acquire(u8),
    Release(u8),
    /// The counts of vector shifts.
    Left,
    Right,
    /// The lane of the register before: as the only one, as a second one, as a factor, and in memory.
    Lane,
    SourceLane,
    FactorLane,
    StoredLane,
    /// The byte at which a vector is taken out of two.
    Cut,
    /// The byte of a vector constant: as a number, as a float, and as a bit for each byte.
    Byte,
    FloatByte,
    ByteMask,
    /// By how many bytes that is shifted.
    ByteShift,
}

const fn run(lowest: u8, width: u8) -> u32 {
    ((1 << width) - 1) << lowest
}

fn signed(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}

impl Slot {
    pub(super) fn mask(self, Size { log, full }: Size) -> u32 {
        match self {
            Slot::Register(View::Factor, at) if log == 1 => run(at, 4),
            Slot::Register(_, at) => run(at, 5),
            Slot::Word(_) => 0,
            Slot::Number(at, width) | Slot::Distance(at, width) => run(at, width),
            Slot::Position(at) => run(at, 3 + log),
            Slot::Addend => run(10, 13),
            Slot::Halfword => run(5, 15 + log),
            Slot::Mask => run(10, 10 + log),
            Slot::Shift => run(10, 6) | run(22, 2),
            Slot::Extend => run(10, 6),
            Slot::Cond(at) => run(at, 4),
            Slot::Inverse => run(12, 4),
            Slot::TestedBit => run(19, 5),
            Slot::Scaled => run(10, 12),
            Slot::Unscaled(_) => run(12, 9),
            Slot::PairOffset(_) => run(15, 7),
            Slot::Index => run(12, 9),
            Slot::Acquire(at) | Slot::Release(at) => 1 << at,
            Slot::Left | Slot::Right => run(16, 3 + log),
            Slot::Lane => run(17 + log, 4 - log),
            Slot::SourceLane => run(11 + log, 4 - log),
            Slot::FactorLane => 1 << 11 | run(19 + log, 3 - log),
            Slot::StoredLane => run(10 + log, 3 - log) | 1 << 30,
            Slot::Cut => run(11, 3 + u8::from(full)),
            Slot::Byte | Slot::FloatByte | Slot::ByteMask => run(5, 5) | run(16, 3),
            Slot::ByteShift => run(13, log),
        }
    }

    /// The bits of a value, before they are spread over the mask.
    fn pack(self, value: u32, size: Size) -> u32 {
        match self {
            Slot::Inverse => value ^ 1,
            Slot::Distance(..) => value >> 2,
            Slot::Scaled | Slot::PairOffset(_) => value >> size.log,
            Slot::Right => size.bits() - value,
            // The index's highest bit is the lowest in the word.
            Slot::FactorLane => value << 1 | value >> (3 - size.log),
            _ => value,
        }
    }

    fn unpack(self, bits: u32, size: Size) -> u32 {
        match self {
            Slot::Inverse => bits ^ 1,
            Slot::Distance(_, width) => (signed(bits, width.into()) << 2) as u32,
            Slot::Scaled => bits << size.log,
            Slot::Unscaled(_) => signed(bits, 9) as u32,
            Slot::PairOffset(_) => (signed(bits, 7) << size.log) as u32,
            Slot::Right => size.bits() - bits,
            Slot::FactorLane => bits >> 1 | (bits & 1) << (3 - size.log),
            _ => bits,
        }
    }

    /// The text of a value, with the comma before it. A distance is left to the caller.
    fn text(self, value: u32, size: Size) -> String {
        const EXTENSIONS: [&str; 8] = ["uxtb", "uxth", "uxtw", "lsl", "sxtb", "sxth", "sxtw", "sxtx"];
        let shifted =
            |kind: &str, count: u32| if count == 0 { String::new() } else { format!(", {kind} #{count}") };
        match self {
            Slot::Register(view, _) => format!(", {}", view.text(value, size)),
            Slot::Word(word) => format!(", {word}"),
            Slot::Number(..) | Slot::Position(_) | Slot::Left | Slot::Right | Slot::Cut | Slot::Byte => {
                format!(", #{value}")
            }
            Slot::TestedBit => format!(", #{}", value + if size.log == 3 { 32 } else { 0 }),
            Slot::Addend => format!(", #{}{}", value & 0xfff, shifted("lsl", 12 * (value >> 12))),
            Slot::Halfword => format!(", #{}{}", value & 0xffff, shifted("lsl", 16 * (value >> 16))),
            Slot::Mask => format!(", #{:#x}", mask_from_bits(value) & u64::MAX >> (64 - size.bits())),
            Slot::Shift => shifted(["lsl", "lsr", "asr", "ror"][value as usize >> 6], value & 63),
            Slot::Extend => {
                format!(", {}{}", EXTENSIONS[value as usize >> 3], &shifted("", value & 7).replace(", ", ""))
            }
            Slot::Cond(_) | Slot::Inverse => format!(", {}", Cond(value as u8).name()),
            Slot::Distance(..) => ", ".into(),
            Slot::Scaled | Slot::Unscaled("]") | Slot::PairOffset("]") if value == 0 => "]".into(),
            Slot::Scaled => format!(", #{value}]"),
            Slot::Unscaled(end) | Slot::PairOffset(end) => format!(", #{}{end}", value as i32),
            Slot::Index => {
                let (kind, scaled) = (value >> 1 & 7, value & 1 != 0);
                let index = if kind & 1 == 0 { View::W } else { View::X }.text(value >> 4, size);
                match (EXTENSIONS[kind as usize], scaled) {
                    ("lsl", false) => format!(", {index}]"),
                    (kind, false) => format!(", {index}, {kind}]"),
                    (kind, true) => format!(", {index}, {kind} #{}]", size.log),
                }
            }
            Slot::Acquire(_) | Slot::Release(_) => String::new(),
            Slot::Lane | Slot::SourceLane | Slot::FactorLane | Slot::StoredLane => format!("[{value}]"),
            Slot::FloatByte => format!(", #{:.8}", float_from_byte(value as u8)),
            Slot::ByteMask => {
                let bytes = std::array::from_fn(|bit| (value as u8 >> bit & 1).wrapping_neg());
                format!(", #{:#x}", u64::from_le_bytes(bytes))
            }
            Slot::ByteShift => shifted("lsl", 8 * value),
        }
    }
}

fn deposit(mut bits: u32, mut mask: u32) -> u32 {
    let mut word = 0;
    while mask != 0 {
        let (lowest, width) = (mask.trailing_zeros(), (mask >> mask.trailing_zeros()).trailing_ones());
        let field = run(lowest as u8, width as u8);
        word |= bits << lowest & field;
        (bits, mask) = (bits >> width, mask & !field);
    }
    word
}

fn extract(word: u32, mask: u32) -> u32 {
    (0..32).rev().filter(|bit| mask >> bit & 1 != 0).fold(0, |bits, bit| bits << 1 | word >> bit & 1)
}

/// What is added to a row's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suffix {
    None,
    /// `b` or `h` for a narrow access, and for one that extends the sign also `w`.
    Narrow,
    Signed,
    /// `2` for the upper half.
    Upper,
}

pub(super) const MAX_SLOTS: usize = 5;

/// An instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(super) name: &'static str,
    pub(super) bits: u32,
    pub(super) sizing: Sizing,
    /// The values of [`Size::log`] that it has, as a bit set.
    pub(super) logs: u8,
    pub(super) suffix: Suffix,
    pub(super) class: Class,
    pub(super) feature: Option<Feature>,
    /// Whether it reads the register that it writes. One that fills an upper half always does.
    pub(super) accumulates: bool,
    pub(super) slots: [Slot; MAX_SLOTS],
    pub(super) count: u8,
}

impl Row {
    pub(super) fn slots(&self) -> &[Slot] {
        &self.slots[..usize::from(self.count)]
    }

    pub(super) fn has_size(&self, size: Size) -> bool {
        let one_lane = size == Size::X && self.sizing.has_two_lengths() && self.sizing != Sizing::Conversion;
        // Across a vector, two lanes are too few.
        let across = self.sizing == Sizing::Lanes && self.slots[0] == Slot::Register(View::Float, 0);
        self.logs >> size.log & 1 != 0
            && (!size.full || self.sizing.has_two_lengths())
            && !one_lane
            && !(across && size == Size::W)
    }

    pub(super) fn sizes(&self) -> impl Iterator<Item = Size> + '_ {
        (0..10).map(|index| Size::lanes(index / 2, index % 2 == 1)).filter(|&size| self.has_size(size))
    }

    /// The feature that it needs at a size.
    pub(super) fn needs(&self, size: Size) -> Option<Feature> {
        use Sizing::*;
        let computes = matches!(self.sizing, Float | Conversion | FloatThree | FloatTwo | FloatByLane);
        let is_vector = |slot: &Slot| {
            let scalar =
                |view: View| view.bank() == Bank::Integer || matches!(view, View::Float | View::FloatOf(_));
            matches!(*slot, Slot::Register(view, _) if !scalar(view))
        };
        let halves =
            (computes && size.log == 1 && self.class != Class::FloatResize).then_some(Feature::FullFp16);
        self.feature.or(halves).or(self.slots().iter().any(is_vector).then_some(Feature::Neon))
    }

    /// The word for these values of the slots that take one.
    pub(super) fn encode(&self, size: Size, values: &[u32]) -> u32 {
        debug_assert!(self.has_size(size), "`{}` has no {size:?}", self.name);
        let slots = self.slots().iter().filter(|slot| !matches!(slot, Slot::Word(_)));
        debug_assert_eq!(slots.clone().count(), values.len(), "the operands of `{}`", self.name);
        slots.zip(values).fold(self.sizing.bits(self.bits, size), |word, (slot, &value)| {
            let field = deposit(slot.pack(value, size), slot.mask(size));
            debug_assert_eq!(
                slot.unpack(extract(field, slot.mask(size)), size),
                value,
                "{slot:?} of `{}`",
                self.name
            );
            word | field
        })
    }

    /// The bits that all its words of a size share, and their values.
    pub(super) fn pattern(&self, size: Size) -> (u32, u32) {
        (
            self.slots().iter().fold(!0, |mask, slot| mask & !slot.mask(size)),
            self.sizing.bits(self.bits, size),
        )
    }

    /// Each slot, with its value in a word.
    pub(super) fn decode(&self, size: Size, word: u32) -> impl Iterator<Item = (Slot, u32)> + '_ {
        self.slots().iter().map(move |&slot| (slot, slot.unpack(extract(word, slot.mask(size)), size)))
    }

    /// The text of one of its words. That of a branch ends where the label goes.
    pub(super) fn text(&self, size: Size, word: u32) -> String {
        let (mut name, mut operands) = (self.name.to_owned(), String::new());
        for (slot, value) in self.decode(size, word) {
            match slot {
                Slot::Acquire(_) if value != 0 => name.push('a'),
                Slot::Release(_) if value != 0 => name.push('l'),
                Slot::Cond(0) => name += Cond(value as u8).name(),
                _ => operands += &slot.text(value, size),
            }
        }
        name += match (self.suffix, size.log) {
            (Suffix::Narrow | Suffix::Signed, 0) => "b",
            (Suffix::Narrow | Suffix::Signed, 1) => "h",
            (Suffix::Signed, _) => "w",
            (Suffix::Upper, _) if size.full => "2",
            _ => "",
        };
        name + operands.strip_prefix(',').unwrap_or_default()
    }
}
