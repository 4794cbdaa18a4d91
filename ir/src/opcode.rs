//! The table of operations. The text, the bitcode, the verifier and the passes all follow it.

use crate::{Effects, Flags, Type};

/// How an operation's operands and results relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `T -> T`, lane by lane.
    Unary,
    /// `T, T -> T`, lane by lane.
    Binary,
    /// `T, T, T -> T`, lane by lane.
    Ternary,
    /// `T -> bool`, lane by lane.
    Test,
    /// `T, T -> bool`, lane by lane. On vectors the result may instead be a *lane mask*: integers
    /// as wide as the operands' lanes, all ones for true and zero for false.
    Compare,
    /// `T -> U`, lane by lane, with `U` in this domain.
    Convert(Domain),
    /// So many operands and results, typed as the opcode's own documentation says.
    Fixed(u8, u8),
    /// Any number of operands.
    Variadic,
}

/// A set of lane types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Integers.
    Int,
    /// Integers and `bool`.
    Bits,
    /// Integers and `ptr`.
    Ordered,
    /// Float formats that have arithmetic.
    Real,
    /// Every float format.
    Float,
    /// Everything but `bool`: the types that have a form in memory.
    Stored,
    /// Every type.
    Any,
}

impl Domain {
    /// Whether the lanes of `ty` are in the set.
    pub fn contains(self, ty: Type) -> bool {
        match self {
            Domain::Int => ty.is_int(),
            Domain::Bits => ty.is_int() || ty.is_bool(),
            Domain::Ordered => ty.is_int() || ty.is_ptr(),
            Domain::Real => ty.float_kind().is_some_and(|kind| kind.has_arithmetic()),
            Domain::Float => ty.is_float(),
            Domain::Stored => !ty.is_bool(),
            Domain::Any => true,
        }
    }
}

/// Which variant of [`Imm`](crate::Imm) an operation carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants mirror those of `Imm`")]
pub enum ImmKind {
    None,
    IntCond,
    FloatCond,
    FloatClass,
    Lane,
    Shuffle,
    Reduce,
    Access,
    Align,
    Order,
    Atomic,
    Signature,
    Matmul,
    Invocation,
    Subgroup,
}

struct Row {
    name: &'static str,
    form: Form,
    domain: Domain,
    imm: ImmKind,
    flags: Flags,
    effects: Effects,
}

macro_rules! opcodes {
    ($($(#[$doc:meta])* $opcode:ident = $name:literal, $form:expr, $domain:ident, $imm:ident, $flags:ident, $effects:ident;)*) => {
        /// An operation. `docs/ir.md` is the reference for what each one means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Opcode {
            $($(#[$doc])* $opcode,)*
        }

        impl Opcode {
            /// Every operation, in the table's order.
            pub const ALL: &[Opcode] = &[$(Opcode::$opcode,)*];

            /// The operation that the IR text spells so.
            pub fn from_name(name: &str) -> Option<Opcode> {
                match name {
                    $($name => Some(Opcode::$opcode),)*
                    _ => None,
                }
            }
        }

        const ROWS: &[Row] = {
            use Form::*;
            &[$(Row {
                name: $name,
                form: $form,
                domain: Domain::$domain,
                imm: ImmKind::$imm,
                flags: Flags::$flags,
                effects: Effects::$effects,
            },)*]
        };
    };
}

// name, form, lane types of the main operand, immediate, flags that it may carry, effects
opcodes! {
    /// Wrapping addition.
    Add = "add", Binary, Int, None, NO_WRAP, PURE;
    /// Wrapping subtraction.
    Sub = "sub", Binary, Int, None, NO_WRAP, PURE;
    /// Wrapping multiplication.
    Mul = "mul", Binary, Int, None, NO_WRAP, PURE;
    /// The high half of the signed product.
    SMulHi = "smulhi", Binary, Int, None, NONE, PURE;
    /// The high half of the unsigned product.
    UMulHi = "umulhi", Binary, Int, None, NONE, PURE;
    /// Signed division toward zero. A zero divisor and `MIN / -1` are faults.
    SDiv = "sdiv", Binary, Int, None, EXACT, FAULTS;
    /// Unsigned division. A zero divisor is a fault.
    UDiv = "udiv", Binary, Int, None, EXACT, FAULTS;
    /// The remainder of `sdiv`, with the same faults.
    SRem = "srem", Binary, Int, None, NONE, FAULTS;
    /// The remainder of `udiv`, with the same fault.
    URem = "urem", Binary, Int, None, NONE, FAULTS;
    /// Bitwise and.
    And = "and", Binary, Bits, None, NONE, PURE;
    /// Bitwise or.
    Or = "or", Binary, Bits, None, NONE, PURE;
    /// Bitwise exclusive or.
    Xor = "xor", Binary, Bits, None, NONE, PURE;
    /// Shift left. Like every shift and rotation, it takes the count modulo the lane's width.
    Shl = "shl", Binary, Int, None, NO_WRAP, PURE;
    /// Shift right, filling with zeros.
    LShr = "lshr", Binary, Int, None, EXACT, PURE;
    /// Shift right, filling with the sign.
    AShr = "ashr", Binary, Int, None, EXACT, PURE;
    /// Rotate left.
    RotL = "rotl", Binary, Int, None, NONE, PURE;
    /// Rotate right.
    RotR = "rotr", Binary, Int, None, NONE, PURE;
    /// Signed minimum.
    SMin = "smin", Binary, Int, None, NONE, PURE;
    /// Signed maximum.
    SMax = "smax", Binary, Int, None, NONE, PURE;
    /// Unsigned minimum.
    UMin = "umin", Binary, Int, None, NONE, PURE;
    /// Unsigned maximum.
    UMax = "umax", Binary, Int, None, NONE, PURE;
    /// Addition that clamps to the signed range.
    SAddSat = "sadd_sat", Binary, Int, None, NONE, PURE;
    /// Addition that clamps to the unsigned range.
    UAddSat = "uadd_sat", Binary, Int, None, NONE, PURE;
    /// Subtraction that clamps to the signed range.
    SSubSat = "ssub_sat", Binary, Int, None, NONE, PURE;
    /// Subtraction that clamps at zero.
    USubSat = "usub_sat", Binary, Int, None, NONE, PURE;
    /// `(a + b + 1) / 2` on unsigned numbers, without overflow.
    UAvg = "uavg", Binary, Int, None, NONE, PURE;
    /// Absolute value. `MIN` stays `MIN`.
    Abs = "abs", Unary, Int, None, NONE, PURE;
    /// The count of leading zeros: the width for zero.
    Clz = "clz", Unary, Int, None, NONE, PURE;
    /// The count of trailing zeros: the width for zero.
    Ctz = "ctz", Unary, Int, None, NONE, PURE;
    /// The count of ones.
    PopCount = "popcount", Unary, Int, None, NONE, PURE;
    /// Reverses the bytes.
    ByteSwap = "byteswap", Unary, Int, None, NONE, PURE;
    /// Compares integers or addresses.
    ICmp = "icmp", Compare, Ordered, IntCond, NONE, PURE;

    /// Float addition. Like all float arithmetic it rounds once, to nearest even.
    FAdd = "fadd", Binary, Real, None, FAST_MATH, PURE;
    /// Float subtraction.
    FSub = "fsub", Binary, Real, None, FAST_MATH, PURE;
    /// Float multiplication.
    FMul = "fmul", Binary, Real, None, FAST_MATH, PURE;
    /// Float division.
    FDiv = "fdiv", Binary, Real, None, FAST_MATH, PURE;
    /// `a * b + c` with one rounding.
    Fma = "fma", Ternary, Real, None, FAST_MATH, PURE;
    /// `a * b + c` with two roundings, unless the contraction pass makes an `fma` of it.
    FMulAdd = "fmuladd", Ternary, Real, None, FAST_MATH, PURE;
    /// Square root.
    Sqrt = "sqrt", Unary, Real, None, FAST_MATH, PURE;
    /// IEEE 754 `minimumNumber`: a NaN loses to a number, and -0 is below +0.
    FMin = "fmin", Binary, Real, None, FAST_MATH, PURE;
    /// IEEE 754 `maximumNumber`.
    FMax = "fmax", Binary, Real, None, FAST_MATH, PURE;
    /// IEEE 754 `minimum`: a NaN wins, and -0 is below +0.
    FMinimum = "fminimum", Binary, Real, None, FAST_MATH, PURE;
    /// IEEE 754 `maximum`.
    FMaximum = "fmaximum", Binary, Real, None, FAST_MATH, PURE;
    /// Rounds down to an integer.
    Floor = "floor", Unary, Real, None, FAST_MATH, PURE;
    /// Rounds up to an integer.
    Ceil = "ceil", Unary, Real, None, FAST_MATH, PURE;
    /// Rounds toward zero to an integer.
    FTrunc = "ftrunc", Unary, Real, None, FAST_MATH, PURE;
    /// Rounds to the nearest integer, ties to even.
    RoundEven = "round_even", Unary, Real, None, FAST_MATH, PURE;
    /// Rounds to the nearest integer, ties away from zero.
    RoundAway = "round_away", Unary, Real, None, FAST_MATH, PURE;
    /// Flips the sign bit.
    FNeg = "fneg", Unary, Float, None, FAST_MATH, PURE;
    /// Clears the sign bit.
    FAbs = "fabs", Unary, Float, None, FAST_MATH, PURE;
    /// The first operand with the sign bit of the second.
    CopySign = "copysign", Binary, Float, None, FAST_MATH, PURE;
    /// Compares floats.
    FCmp = "fcmp", Compare, Real, FloatCond, FAST_MATH, PURE;
    /// Whether a float is in one of the given classes.
    FClass = "fclass", Test, Float, FloatClass, NONE, PURE;

    /// Widens with copies of the sign. True gives all ones.
    SExt = "sext", Convert(Domain::Int), Bits, None, NONE, PURE;
    /// Widens with zeros. True gives 1.
    ZExt = "zext", Convert(Domain::Int), Bits, None, NONE, PURE;
    /// Keeps the low bits. `nsw` and `nuw` promise that `sext` or `zext` would restore the operand.
    Trunc = "trunc", Convert(Domain::Int), Int, None, NO_WRAP, PURE;
    /// Converts to another float format. Overflow gives infinity, or NaN in e4m3; e2m1 saturates.
    FConvert = "fconvert", Convert(Domain::Float), Float, None, FAST_MATH, PURE;
    /// Like `fconvert`, but overflow and infinity give the largest finite value.
    FConvertSat = "fconvert_sat", Convert(Domain::Float), Float, None, FAST_MATH, PURE;
    /// Converts a signed integer to a float. It overflows like `fconvert`.
    SToF = "stof", Convert(Domain::Float), Int, None, NONE, PURE;
    /// Converts an unsigned integer to a float. It overflows like `fconvert`.
    UToF = "utof", Convert(Domain::Float), Int, None, NONE, PURE;
    /// Like `stof`, but overflow gives the largest finite value.
    SToFSat = "stof_sat", Convert(Domain::Float), Int, None, NONE, PURE;
    /// Like `utof`, but overflow gives the largest finite value.
    UToFSat = "utof_sat", Convert(Domain::Float), Int, None, NONE, PURE;
    /// Converts a float to a signed integer, toward zero. Out of range, the result is open.
    FToS = "ftos", Convert(Domain::Int), Float, None, NONE, PURE;
    /// Converts a float to an unsigned integer, toward zero. Out of range, the result is open.
    FToU = "ftou", Convert(Domain::Int), Float, None, NONE, PURE;
    /// Like `ftos`, but it clamps, and NaN gives 0.
    FToSSat = "ftos_sat", Convert(Domain::Int), Float, None, NONE, PURE;
    /// Like `ftou`, but it clamps, and NaN gives 0.
    FToUSat = "ftou_sat", Convert(Domain::Int), Float, None, NONE, PURE;
    /// `T -> U` of the same size, as if stored and loaded. It also converts addresses to and from `i64`.
    Bitcast = "bitcast", Fixed(1, 1), Stored, None, NONE, PURE;

    /// `condition, T, T -> T`. The condition is one `bool` for the whole value, a mask, or a lane
    /// mask as wide as `T`.
    Select = "select", Fixed(3, 1), Any, None, FAST_MATH, PURE;
    /// `ptr, i64 -> ptr`, lane by lane: adds bytes. The result points into the same object.
    PtrAdd = "ptradd", Fixed(2, 1), Ordered, None, INBOUNDS, PURE;

    /// `T -> TxN`: the scalar in every lane.
    Splat = "splat", Fixed(1, 1), Any, None, NONE, PURE;
    /// `TxN -> T`: one lane.
    Extract = "extract", Fixed(1, 1), Any, Lane, NONE, PURE;
    /// `TxN, T -> TxN`: replaces one lane.
    Insert = "insert", Fixed(2, 1), Any, Lane, NONE, PURE;
    /// `TxN, TxN -> TxM`: picks each of `M >= 2` lanes from the `2N` lanes of both operands.
    Shuffle = "shuffle", Fixed(2, 1), Any, Shuffle, NONE, PURE;
    /// `TxN -> T`: while `n > 1` lanes remain, lane `i` absorbs lane `i + ceil(n / 2)`.
    Reduce = "reduce", Fixed(1, 1), Any, Reduce, FAST_MATH, PURE;
    /// `boolxN -> i64`, for `N <= 64`: lane `i` becomes bit `i`. It also takes a lane mask.
    MaskBits = "mask_bits", Fixed(1, 1), Bits, None, NONE, PURE;
    /// `i32xN, T, T -> i32xN`, where `T` is `i8x4N` or `i16x2N`: each lane adds the signed products
    /// of its own group of adjacent lanes, wrapping.
    SDot = "sdot", Fixed(3, 1), Int, None, NONE, PURE;
    /// Like `sdot`, with both factors unsigned.
    UDot = "udot", Fixed(3, 1), Int, None, NONE, PURE;
    /// Like `sdot`, with the first factor unsigned.
    USDot = "usdot", Fixed(3, 1), Int, None, NONE, PURE;

    /// `ptr -> T`.
    Load = "load", Fixed(1, 1), Stored, Access, NONE, READS;
    /// `ptr, T`.
    Store = "store", Fixed(2, 0), Stored, Access, NONE, WRITES;
    /// `ptr, mask -> TxN`. Lanes that are off read no memory, and are zero. It also takes a lane mask.
    MaskedLoad = "masked_load", Fixed(2, 1), Stored, Access, NONE, READS;
    /// `ptr, TxN, mask`. Lanes that are off write no memory. It also takes a lane mask.
    MaskedStore = "masked_store", Fixed(3, 0), Stored, Access, NONE, WRITES;
    /// `ptr destination, ptr source, i64 bytes`. The ranges are the same, or disjoint.
    MemCopy = "memcopy", Fixed(3, 0), Any, Access, NONE, ALL;
    /// `ptr destination, ptr source, i64 bytes`. The ranges may overlap.
    MemMove = "memmove", Fixed(3, 0), Any, Access, NONE, ALL;
    /// `ptr destination, i8, i64 bytes`.
    MemSet = "memset", Fixed(3, 0), Any, Access, NONE, WRITES;
    /// `ptr`: a hint that the address will be read. Any address will do.
    Prefetch = "prefetch", Fixed(1, 0), Any, None, NONE, KEPT;
    /// The matrix product. [`MatmulOperands`](crate::MatmulOperands) names its operands.
    Matmul = "matmul", Variadic, Any, Matmul, FAST_MATH, ALL;

    /// `ptr, arguments... -> results...`. The call is direct when the first operand is a symbol.
    Call = "call", Variadic, Any, Signature, CALL, ALL;

    /// Takes the block's one edge.
    Jump = "jump", Fixed(0, 0), Any, None, NONE, TERMINATOR;
    /// `bool`: takes the first edge if true, and else the second.
    Branch = "branch", Fixed(1, 0), Any, None, NONE, TERMINATOR;
    /// `T, distinct constants...`: takes edge `i` if operand `i` equals the first, and else edge 0.
    Switch = "switch", Variadic, Int, None, NONE, TERMINATOR;
    /// `results...`.
    Return = "return", Variadic, Any, None, NONE, TERMINATOR;
    /// Stops the program.
    Trap = "trap", Fixed(0, 0), Any, None, NONE, TERMINATOR;
    /// A promise that control never gets here.
    Unreachable = "unreachable", Fixed(0, 0), Any, None, NONE, TERMINATOR;

    /// `i64 bytes -> ptr`: stack space that lasts until the return, or a `stack_restore`.
    StackAlloc = "stack_alloc", Fixed(1, 1), Any, Align, NONE, ALL;
    /// `-> ptr`: a mark for `stack_restore`.
    StackSave = "stack_save", Fixed(0, 1), Any, None, NONE, ALL;
    /// `ptr`: frees what `stack_alloc` gave since the mark.
    StackRestore = "stack_restore", Fixed(1, 0), Any, None, NONE, ALL;
    /// `ptr`: fills the target's C `va_list` with the function's variable arguments.
    VaStart = "va_start", Fixed(1, 0), Any, None, NONE, ALL;
    /// `symbol -> ptr`: this thread's copy of thread-local data.
    ThreadLocal = "thread_local", Fixed(1, 1), Any, None, NONE, PURE;
    /// `ptr -> T`. Atomic types are scalars of at most 64 bits, aligned to their size.
    AtomicLoad = "atomic_load", Fixed(1, 1), Ordered, Order, NONE, ALL;
    /// `ptr, T`.
    AtomicStore = "atomic_store", Fixed(2, 0), Ordered, Order, NONE, ALL;
    /// `ptr, T -> T`: combines memory with the operand, and gives the old value.
    AtomicUpdate = "atomic_update", Fixed(2, 1), Int, Atomic, NONE, ALL;
    /// `ptr, T expected, T new -> T`: stores if memory holds what is expected, and gives the old value.
    CompareSwap = "compare_swap", Fixed(3, 1), Ordered, Order, NONE, ALL;
    /// Orders memory accesses between threads.
    Fence = "fence", Fixed(0, 0), Any, Order, NONE, ALL;

    /// `-> i32`: where the invocation is.
    Invocation = "invocation", Fixed(0, 1), Any, Invocation, NONE, READS;
    /// `-> ptr`: the memory that the workgroup shares.
    WorkgroupMemory = "workgroup_memory", Fixed(0, 1), Any, None, NONE, READS;
    /// Waits for the whole workgroup, whose earlier stores can then be read.
    Barrier = "barrier", Fixed(0, 0), Any, None, NONE, ALL;
    /// `T -> T`: combines a scalar over a subgroup. The whole workgroup must get here together.
    SubgroupReduce = "subgroup_reduce", Fixed(1, 1), Stored, Subgroup, NONE, ALL;
}

impl Opcode {
    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The name in IR text.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Whether only a target with workgroups has the operation.
    #[inline]
    pub fn needs_workgroups(self) -> bool {
        self.waits() || matches!(self, Opcode::Invocation | Opcode::WorkgroupMemory)
    }

    /// Whether the operation is an atomic access or a fence.
    pub fn is_atomic(self) -> bool {
        matches!(self.imm_kind(), ImmKind::Order | ImmKind::Atomic)
    }

    /// Whether all invocations of a workgroup must reach the instruction together.
    pub fn waits(self) -> bool {
        matches!(self, Opcode::Barrier | Opcode::SubgroupReduce)
    }

    /// How the operands and results relate.
    #[inline]
    pub fn form(self) -> Form {
        self.row().form
    }

    /// How many operands and results it has, unless that varies.
    pub fn arity(self) -> Option<(usize, usize)> {
        match self.form() {
            Form::Unary | Form::Test | Form::Convert(_) => Some((1, 1)),
            Form::Binary | Form::Compare => Some((2, 1)),
            Form::Ternary => Some((3, 1)),
            Form::Fixed(operands, results) => Some((operands.into(), results.into())),
            Form::Variadic => None,
        }
    }

    /// The lane types that the main operand may have.
    pub fn domain(self) -> Domain {
        self.row().domain
    }

    /// The immediate that the operation carries.
    pub fn imm_kind(self) -> ImmKind {
        self.row().imm
    }

    /// The flags that the operation may carry.
    #[inline]
    pub fn allowed_flags(self) -> Flags {
        self.row().flags
    }

    /// The effects of the operation. [`InstData::effects`](crate::InstData::effects) refines them.
    #[inline]
    pub fn effects(self) -> Effects {
        self.row().effects
    }

    /// Whether the operation ends a block.
    #[inline]
    pub fn is_terminator(self) -> bool {
        self.effects().contains(Effects::TERMINATOR)
    }

    /// Whether each result lane depends on that lane of the operands alone.
    #[inline]
    pub fn is_lanewise(self) -> bool {
        !matches!(self.form(), Form::Fixed(..) | Form::Variadic)
            || matches!(self, Opcode::Select | Opcode::PtrAdd)
    }

    /// Whether the first two operands may swap.
    #[inline]
    pub fn is_commutative(self) -> bool {
        use Opcode::*;
        self.is_reduction() || matches!(self, SMulHi | UMulHi | SAddSat | UAddSat | UAvg | Fma | FMulAdd)
    }

    /// Whether `reduce` can combine lanes with the operation.
    #[inline]
    pub fn is_reduction(self) -> bool {
        use Opcode::*;
        matches!(self, Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax)
            || matches!(self, FAdd | FMul | FMin | FMax | FMinimum | FMaximum)
    }
}

impl std::fmt::Display for Opcode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
