//! What a row of the tables says, and how it is encoded and decoded.
//!
//! An instruction is its fixed bits and a list of [`Field`]s, in the order in which assembly text has its
//! operands. A register is its number. A row also lists its compressed forms, so the choice of one needs
//! no other table, and a listing can spell it as the full instruction.

use hemi_microarch::{Class, Feature};

/// The most operands that an instruction has.
pub(super) const MAX_FIELDS: usize = 4;

pub(super) type Values = [i32; MAX_FIELDS];

/// How an operand is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Integer,
    Float,
    Vector,
    /// One of the ET-SOC's masks.
    Mask,
    Signed,
    Unsigned,
    /// The upper 20 bits of a word.
    Upper,
    /// A number that is added to the [`Syntax::Base`] after it.
    Offset,
    /// An integer register that holds an address.
    Base,
    /// The distance to a label.
    Target,
    Rounding,
    VectorType,
    /// The accesses that a fence orders.
    Accesses,
    /// The `aq` and `rl` bits, which end the mnemonic.
    Ordering,
    /// An operand that has no bits.
    Text(&'static str),
}

/// Where an operand's bits are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub(super) syntax: Syntax,
    /// Runs of bits: the lowest in the value, how many, and the lowest in the instruction.
    pieces: &'static [(u8, u8, u8)],
    /// What is added to those bits.
    bias: i32,
    /// Whether zero is reserved for another instruction.
    nonzero: bool,
}

impl Field {
    pub(super) const fn new(syntax: Syntax, pieces: &'static [(u8, u8, u8)]) -> Field {
        Field { syntax, pieces, bias: 0, nonzero: false }
    }

    /// One of the eight registers that three bits can name.
    pub(super) const fn popular(syntax: Syntax, pieces: &'static [(u8, u8, u8)]) -> Field {
        Field { bias: 8, ..Field::new(syntax, pieces) }
    }

    pub(super) const fn nonzero(self) -> Field {
        Field { nonzero: true, ..self }
    }

    pub(super) const fn spelled(self, syntax: Syntax) -> Field {
        Field { syntax, ..self }
    }

    fn encode(&self, value: i32) -> u32 {
        let value = value.wrapping_sub(self.bias) as u32;
        self.pieces.iter().fold(0, |word, &(from, bits, to)| word | (value >> from & ((1 << bits) - 1)) << to)
    }

    fn decode(&self, word: u32) -> i32 {
        let (mut value, mut width) = (0, 1);
        for &(to, bits, from) in self.pieces {
            value |= (word >> from & ((1 << bits) - 1)) << to;
            width = width.max(to + bits);
        }
        match self.syntax {
            Syntax::Signed | Syntax::Upper | Syntax::Offset | Syntax::Target => {
                (value as i32) << (32 - width) >> (32 - width)
            }
            _ => value as i32 + self.bias,
        }
    }

    pub(super) fn holds(&self, value: i64) -> bool {
        i64::from(self.decode(self.encode(value as i32))) == value && !(self.nonzero && value == 0)
    }

    fn mask(&self) -> u32 {
        self.encode(self.bias - 1)
    }
}

/// What a compressed form makes of an operand of the full instruction.
#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    In(Field),
    /// It must have this value.
    Is(i32),
    /// It must equal the first.
    Same,
}

/// A 16-bit form.
#[derive(Clone, Copy, Debug)]
pub(super) struct Short(pub(super) u16, pub(super) &'static [Part]);

impl Short {
    pub(super) fn encode(&self, values: &Values) -> Option<u16> {
        self.1.iter().zip(values).try_fold(self.0, |word, (part, &value)| match part {
            Part::In(field) => field.holds(value.into()).then(|| word | field.encode(value) as u16),
            Part::Is(fixed) => (value == *fixed).then_some(word),
            Part::Same => (value == values[0]).then_some(word),
        })
    }

    pub(super) fn decode(&self, word: u16) -> Option<Values> {
        let mut values = Values::default();
        for (index, part) in self.1.iter().enumerate() {
            values[index] = match part {
                Part::In(field) => field.decode(word.into()),
                Part::Is(fixed) => *fixed,
                Part::Same => values[0],
            };
        }
        (self.encode(&values) == Some(word)).then_some(values)
    }
}

/// An instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    /// The parts of the mnemonic.
    pub(super) name: [&'static str; 3],
    bits: u32,
    pub(super) fields: &'static [Field],
    pub(super) shorts: &'static [Short],
    pub(super) class: Class,
    /// The extension that has it.
    pub(super) feature: Option<Feature>,
}

impl Row {
    /// Stands for a form that an instruction does not have.
    pub(super) const ABSENT: Row = Row::new("", 0, &[], Class::IntAlu);

    pub(super) const fn new(name: &'static str, bits: u32, fields: &'static [Field], class: Class) -> Row {
        Row { name: [name, "", ""], bits, fields, shorts: &[], class, feature: None }
    }

    pub(super) const fn of(self, feature: Feature) -> Row {
        Row { feature: Some(feature), ..self }
    }

    pub(super) const fn short(self, shorts: &'static [Short]) -> Row {
        Row { shorts, ..self }
    }

    /// A variant whose mnemonic goes on with two more parts, and that has more bits set.
    pub(super) const fn variant(self, [middle, end]: [&'static str; 2], bits: u32) -> Row {
        Row { name: [self.name[0], middle, end], bits: self.bits | bits, ..self }
    }

    pub(super) const fn exists(&self) -> bool {
        self.bits != 0
    }

    pub(super) fn encode(&self, values: &Values) -> u32 {
        self.fields.iter().zip(values).fold(self.bits, |word, (field, &value)| {
            debug_assert!(field.holds(value.into()), "{value} fits in {}", self.name.concat());
            word | field.encode(value)
        })
    }

    /// Appends the instruction, in a compressed form if that is allowed and one fits.
    pub(super) fn write(&self, values: &Values, may_compress: bool, code: &mut Vec<u8>) {
        match self.shorts.iter().filter(|_| may_compress).find_map(|short| short.encode(values)) {
            Some(half) => code.extend(half.to_le_bytes()),
            None => code.extend(self.encode(values).to_le_bytes()),
        }
    }

    pub(super) fn decode(&self, word: u32) -> Option<Values> {
        let fixed = || self.fields.iter().fold(word, |word, field| word & !field.mask());
        (word & self.bits == self.bits && self.exists() && fixed() == self.bits).then(|| {
            std::array::from_fn(|index| self.fields.get(index).map_or(0, |field| field.decode(word)))
        })
    }
}

/// Defines a static for each instruction and for each family of forms, and `ALL` of them.
macro_rules! rows {
    (single { $($row:ident = $value:expr;)* } families { $($family:ident = $forms:expr;)* }) => {
        $(pub(in crate::riscv64) static $row: Row = $value;)*
        $(pub(in crate::riscv64) static $family: [Row; $forms.len()] = $forms;)*
        pub(super) static ALL: &[&[Row]] = &[$(std::slice::from_ref(&$row),)* $(&$family,)*];
    };
}
pub(super) use rows;
