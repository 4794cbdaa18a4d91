//! What an instruction holds besides its place in a function.

use std::sync::Arc;

use bitflags::bitflags;

use crate::function::list;
use crate::{InvocationId, Matmul, Opcode, Passing, Signature, Type, Value, Values};

/// An operation with its operands. It refers to no side table, so it can be hashed and copied whole.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct InstData {
    /// The operation.
    pub opcode: Opcode,
    /// Promises and permissions.
    pub flags: Flags,
    /// The operands.
    pub args: Values,
    /// What the operation needs besides its operands.
    pub imm: Imm,
}

// The derived one would copy the operands one by one.
impl Clone for InstData {
    #[inline]
    fn clone(&self) -> InstData {
        InstData { args: list(&self.args), imm: self.imm.clone(), ..*self }
    }
}

impl InstData {
    /// An operation with no flags and no immediate.
    #[inline]
    pub fn new(opcode: Opcode, args: &[Value]) -> InstData {
        InstData { opcode, flags: Flags::NONE, args: list(args), imm: Imm::None }
    }

    /// Sets the immediate.
    pub fn with_imm(self, imm: Imm) -> InstData {
        InstData { imm, ..self }
    }

    /// Sets those of `flags` that the operation may carry.
    pub fn with_flags(self, flags: Flags) -> InstData {
        InstData { flags: flags & self.opcode.allowed_flags(), ..self }
    }

    /// The facts about the memory that the instruction touches, if it is a plain access.
    #[inline]
    pub fn access(&self) -> Option<Access> {
        match self.imm {
            Imm::Access(access) => Some(access),
            _ => None,
        }
    }

    /// What the instruction does besides computing its results.
    #[inline]
    pub fn effects(&self) -> Effects {
        match self.imm {
            Imm::Access(access) if access.volatile => Effects::ALL,
            Imm::Signature(ref signature) if self.flags.contains(Flags::PURE) => {
                // The call itself copies what it passes by value.
                let copies =
                    signature.params.iter().any(|param| matches!(param.passing, Passing::ByValue { .. }));
                if copies { Effects::READS } else { Effects::FAULTS }
            }
            Imm::Signature(_) if self.flags.contains(Flags::READ_ONLY) => Effects::READS,
            _ => self.opcode.effects(),
        }
    }
}

/// What an operation needs besides its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Imm {
    /// Nothing.
    None,
    /// The relation that `icmp` tests.
    IntCond(IntCond),
    /// The relation that `fcmp` tests.
    FloatCond(FloatCond),
    /// The classes that `fclass` accepts.
    FloatClass(FloatClass),
    /// The lane of an `extract` or `insert`.
    Lane(u16),
    /// For each lane of a `shuffle`, its index among the lanes of both operands.
    Shuffle(Arc<Vec<u16>>),
    /// The operation of a `reduce`.
    Reduce(Opcode),
    /// Facts about a memory access.
    Access(Access),
    /// The alignment of a `stack_alloc`.
    Align(Align),
    /// The order of an atomic access or a fence.
    Order(MemoryOrder),
    /// The operation and order of an `atomic_update`.
    Atomic(AtomicOp, MemoryOrder),
    /// The signature of a call. For a variadic callee it lists every argument that is passed.
    Signature(Arc<Signature>),
    /// What a `matmul` computes.
    Matmul(Matmul),
    /// The number that an `invocation` gives.
    Invocation(InvocationId),
    /// The operation of a `subgroup_reduce`, and its width unless that is the device's.
    Subgroup(Opcode, Option<u16>),
}

bitflags! {
    /// Promises and permissions on an instruction. Dropping one is always correct, but for `TAIL`
    /// and `RETURNS_TWICE`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        /// The signed result does not wrap.
        const NSW = 1 << 0;
        /// The unsigned result does not wrap.
        const NUW = 1 << 1;
        /// A division or right shift drops no set bit.
        const EXACT = 1 << 2;
        /// An address stays within its object, or just past its end.
        const INBOUNDS = 1 << 3;
        /// A multiplication and an addition that both have this flag may fuse.
        const CONTRACT = 1 << 4;
        /// Operations that all have this flag may be regrouped.
        const REASSOC = 1 << 5;
        /// No operand or result is NaN.
        const NO_NAN = 1 << 6;
        /// No operand or result is infinite.
        const NO_INF = 1 << 7;
        /// The sign of a zero does not matter.
        const NO_SIGNED_ZERO = 1 << 8;
        /// The result may be approximate, as when a division becomes a multiplication.
        const APPROX = 1 << 9;
        /// The callee returns, and writes no memory that the caller can see.
        const READ_ONLY = 1 << 10;
        /// The callee returns, and its results depend on its arguments alone.
        const PURE = 1 << 11;
        /// The call must replace the caller's frame. Its results are returned at once, and the
        /// callee touches none of the caller's stack.
        const TAIL = 1 << 12;
        /// The call may return again later, as `setjmp` does.
        const RETURNS_TWICE = 1 << 13;
    }
}

impl Flags {
    /// No flag.
    pub const NONE: Flags = Flags::empty();
    /// Both promises not to wrap.
    pub const NO_WRAP: Flags = Flags::NSW.union(Flags::NUW);
    /// Every float permission.
    pub const FAST_MATH: Flags = Flags::CONTRACT
        .union(Flags::REASSOC)
        .union(Flags::NO_NAN)
        .union(Flags::NO_INF)
        .union(Flags::NO_SIGNED_ZERO)
        .union(Flags::APPROX);
    pub(crate) const CALL: Flags =
        Flags::READ_ONLY.union(Flags::PURE).union(Flags::TAIL).union(Flags::RETURNS_TWICE);
}

bitflags! {
    /// What an instruction does besides computing its results.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u8 {
        /// It may fault, so it cannot run where it would not have. Unused, it may still be removed.
        const FAULTS = 1 << 0;
        /// It reads memory.
        const READS = 1 << 1 | Self::FAULTS.bits();
        /// It stays even when its results are unused.
        const KEPT = 1 << 2;
        /// It writes memory.
        const WRITES = 1 << 3 | Self::KEPT.bits() | Self::FAULTS.bits();
        /// It ends a block.
        const TERMINATOR = 1 << 4 | Self::KEPT.bits();
    }
}

impl Effects {
    /// No effect: the instruction may be moved, merged, speculated or removed.
    pub const PURE: Effects = Effects::empty();
    /// It reads and writes memory.
    pub const ALL: Effects = Effects::READS.union(Effects::WRITES);
}

/// An alignment in bytes: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Align(u8);

impl Align {
    /// No alignment.
    pub const ONE: Align = Align(0);

    /// The alignment of so many bytes, if that is a power of two of at most 2^29.
    pub const fn new(bytes: u64) -> Option<Align> {
        if bytes.is_power_of_two() && bytes <= 1 << 29 { Some(Align(bytes.ilog2() as u8)) } else { None }
    }

    /// The alignment of one lane of `ty`.
    pub const fn of_lane(ty: Type) -> Align {
        Align(ty.lane_bytes().ilog2() as u8)
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// What is left of this alignment `offset` bytes further on.
    pub fn at_offset(self, offset: i64) -> Align {
        Align(self.0.min(offset.trailing_zeros() as u8))
    }
}

/// A type-based alias class. Accesses of two different classes never overlap, unless one is `ANY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AliasClass(pub u16);

impl AliasClass {
    /// The class that may overlap every other.
    pub const ANY: AliasClass = AliasClass(0);

    /// Whether accesses of the two classes may overlap.
    pub fn may_overlap(self, other: AliasClass) -> bool {
        self == other || self == AliasClass::ANY || other == AliasClass::ANY
    }
}

/// Facts about a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// A promise about the address.
    pub align: Align,
    /// A promise about what else touches the same bytes.
    pub class: AliasClass,
    /// The access happens as written: it is never removed, merged, or reordered with another.
    pub volatile: bool,
}

impl Access {
    /// An ordinary access at this alignment.
    pub const fn aligned(align: Align) -> Access {
        Access { align, class: AliasClass::ANY, volatile: false }
    }

    /// An ordinary access, aligned to one lane of `ty`.
    pub const fn of(ty: Type) -> Access {
        Access::aligned(Align::of_lane(ty))
    }
}

/// Defines an enum whose variants have names in the IR text.
macro_rules! named_enum {
    ($(#[$meta:meta])* $enum:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($(#[$doc])* $variant,)*
        }

        impl $enum {
            /// Every variant, in the order of declaration.
            pub const ALL: &[$enum] = &[$($enum::$variant,)*];

            /// The name in IR text.
            pub const fn name(self) -> &'static str {
                match self {
                    $($enum::$variant => $name,)*
                }
            }

            /// The variant that the IR text spells so.
            pub fn from_name(name: &str) -> Option<$enum> {
                $enum::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }
    };
}

pub(crate) use named_enum;

named_enum! {
    /// A relation between two integers or addresses.
    IntCond {
        /// Equal.
        Eq = "eq",
        /// Not equal.
        Ne = "ne",
        /// Signed less than.
        Slt = "slt",
        /// Signed less than or equal.
        Sle = "sle",
        /// Signed greater than.
        Sgt = "sgt",
        /// Signed greater than or equal.
        Sge = "sge",
        /// Unsigned less than.
        Ult = "ult",
        /// Unsigned less than or equal.
        Ule = "ule",
        /// Unsigned greater than.
        Ugt = "ugt",
        /// Unsigned greater than or equal.
        Uge = "uge",
    }
}

impl IntCond {
    /// The relation that holds exactly when this one does not.
    pub const fn inverse(self) -> IntCond {
        use IntCond::*;
        [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self as usize]
    }

    /// The same relation with its operands swapped.
    pub const fn swapped(self) -> IntCond {
        use IntCond::*;
        [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self as usize]
    }

    /// The same relation between unsigned numbers.
    pub const fn unsigned(self) -> IntCond {
        use IntCond::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Ult, Ule, Ugt, Uge][self as usize]
    }

    /// Whether the relation orders its operands as signed numbers.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, IntCond::Slt | IntCond::Sle | IntCond::Sgt | IntCond::Sge)
    }

    /// Whether the relation holds between operands that are so ordered.
    #[inline]
    pub const fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            IntCond::Eq => order.is_eq(),
            IntCond::Ne => order.is_ne(),
            IntCond::Slt | IntCond::Ult => order.is_lt(),
            IntCond::Sle | IntCond::Ule => order.is_le(),
            IntCond::Sgt | IntCond::Ugt => order.is_gt(),
            IntCond::Sge | IntCond::Uge => order.is_ge(),
        }
    }
}

named_enum! {
    /// A relation between two floats. With a NaN operand, the ordered ones are false and the
    /// unordered ones true.
    // A variant's index plus one is the set of outcomes that satisfy it:
    // 1 for equal, 2 for greater, 4 for less, 8 for unordered.
    FloatCond {
        /// Equal.
        Oeq = "oeq",
        /// Greater than.
        Ogt = "ogt",
        /// Greater than or equal.
        Oge = "oge",
        /// Less than.
        Olt = "olt",
        /// Less than or equal.
        Ole = "ole",
        /// Less than or greater than.
        One = "one",
        /// Neither operand is NaN.
        Ord = "ord",
        /// An operand is NaN.
        Uno = "uno",
        /// Unordered or equal.
        Ueq = "ueq",
        /// Unordered or greater than.
        Ugt = "ugt",
        /// Unordered, greater than or equal.
        Uge = "uge",
        /// Unordered or less than.
        Ult = "ult",
        /// Unordered, less than or equal.
        Ule = "ule",
        /// Not equal.
        Une = "une",
    }
}

impl FloatCond {
    const fn outcomes(self) -> usize {
        self as usize + 1
    }

    /// The relation that holds exactly when this one does not.
    pub const fn inverse(self) -> FloatCond {
        FloatCond::ALL[(self.outcomes() ^ 0b1111) - 1]
    }

    /// The same relation with its operands swapped.
    pub const fn swapped(self) -> FloatCond {
        let set = self.outcomes();
        FloatCond::ALL[(set & 0b1001 | (set & 0b10) << 1 | (set & 0b100) >> 1) - 1]
    }

    /// Whether the relation holds between operands that are so ordered, or unordered for `None`.
    #[inline]
    pub const fn holds(self, order: Option<std::cmp::Ordering>) -> bool {
        let outcome = match order {
            Some(std::cmp::Ordering::Equal) => 1,
            Some(std::cmp::Ordering::Greater) => 2,
            Some(std::cmp::Ordering::Less) => 4,
            None => 8,
        };
        self.outcomes() & outcome != 0
    }
}

bitflags! {
    /// A set of classes of floats.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct FloatClass: u16 {
        /// A signalling NaN.
        const SIGNALLING_NAN = 1 << 0;
        /// A quiet NaN.
        const QUIET_NAN = 1 << 1;
        /// Negative infinity.
        const NEG_INFINITY = 1 << 2;
        /// A negative normal number.
        const NEG_NORMAL = 1 << 3;
        /// A negative subnormal number.
        const NEG_SUBNORMAL = 1 << 4;
        /// Negative zero.
        const NEG_ZERO = 1 << 5;
        /// Positive zero.
        const POS_ZERO = 1 << 6;
        /// A positive subnormal number.
        const POS_SUBNORMAL = 1 << 7;
        /// A positive normal number.
        const POS_NORMAL = 1 << 8;
        /// Positive infinity.
        const POS_INFINITY = 1 << 9;
    }
}

named_enum! {
    /// How an atomic access orders others, as in C11.
    #[non_exhaustive]
    MemoryOrder {
        /// Atomicity alone.
        Relaxed = "relaxed",
        /// Later accesses stay later.
        Acquire = "acquire",
        /// Earlier accesses stay earlier.
        Release = "release",
        /// Both acquire and release.
        AcqRel = "acq_rel",
        /// One total order with all other such accesses.
        SeqCst = "seq_cst",
    }
}

impl MemoryOrder {
    /// Whether later accesses stay later.
    pub const fn acquires(self) -> bool {
        matches!(self, MemoryOrder::Acquire | MemoryOrder::AcqRel | MemoryOrder::SeqCst)
    }

    /// Whether earlier accesses stay earlier.
    pub const fn releases(self) -> bool {
        matches!(self, MemoryOrder::Release | MemoryOrder::AcqRel | MemoryOrder::SeqCst)
    }
}

named_enum! {
    /// How `atomic_update` combines memory with its operand.
    #[non_exhaustive]
    AtomicOp {
        /// Stores the operand.
        Swap = "swap",
        /// Adds.
        Add = "add",
        /// Bitwise and.
        And = "and",
        /// Bitwise or.
        Or = "or",
        /// Bitwise exclusive or.
        Xor = "xor",
    }
}

impl AtomicOp {
    /// The operation on the old value and the operand. A swap has none.
    #[doc(hidden)]
    pub const fn opcode(self) -> Option<Opcode> {
        match self {
            AtomicOp::Swap => None,
            AtomicOp::Add => Some(Opcode::Add),
            AtomicOp::And => Some(Opcode::And),
            AtomicOp::Or => Some(Opcode::Or),
            AtomicOp::Xor => Some(Opcode::Xor),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{self, Equal, Greater, Less};

    use super::*;

    #[test]
    fn conditions_invert_and_swap() {
        for order in [Less, Equal, Greater] {
            for &cond in IntCond::ALL {
                assert_ne!(cond.inverse().holds(order), cond.holds(order));
                assert_eq!(cond.swapped().holds(order.reverse()), cond.holds(order));
                assert_eq!(cond.inverse().is_signed(), cond.is_signed());
                assert_eq!(cond.swapped().is_signed(), cond.is_signed());
            }
        }
        for order in [Some(Less), Some(Equal), Some(Greater), None] {
            for &cond in FloatCond::ALL {
                assert_ne!(cond.inverse().holds(order), cond.holds(order));
                assert_eq!(cond.swapped().holds(order.map(Ordering::reverse)), cond.holds(order));
            }
        }
    }

    #[test]
    fn an_instruction_stays_small() {
        assert!(size_of::<InstData>() <= 48);
    }
}
