//! The instructions, as the Arm Architecture Reference Manual encodes them. A test has LLVM's assembler
//! and disassembler check every row at every size.
//!
//! Where rows come in twos, they are the signed and the unsigned form, or the scalar and the vector one.

use hemi_microarch::Class::{self, *};
use hemi_microarch::Feature;

use super::encoding::Slot::{Number, Register, Word};
use super::encoding::{MAX_SLOTS, Row, Sizing, Slot, Suffix, View};

/// Sizes, by the logarithm of their bytes.
const B: u8 = 1 << 0;
const H: u8 = 1 << 1;
const S: u8 = 1 << 2;
const D: u8 = 1 << 3;
const Q: u8 = 1 << 4;
const BHS: u8 = B | H | S;
const ANY: u8 = BHS | D;
const FLOATS: u8 = H | S | D;

/// The destination, and the first, second and third source.
const fn d(view: View) -> Slot {
    Register(view, 0)
}

const fn n(view: View) -> Slot {
    Register(view, 5)
}

const fn m(view: View) -> Slot {
    Register(view, 16)
}

const fn a(view: View) -> Slot {
    Register(view, 10)
}

use View::{Address, Base, Float, Int, IntOrStack, Lanes, W, Wide, X};

const fn row(name: &'static str, bits: u32, sizing: Sizing, logs: u8, class: Class, given: &[Slot]) -> Row {
    let mut slots = [Word(""); MAX_SLOTS];
    slots.split_at_mut(given.len()).0.copy_from_slice(given);
    let (suffix, count) = (Suffix::None, given.len() as u8);
    Row { name, bits, sizing, logs, suffix, class, feature: None, accumulates: false, slots, count }
}

impl Row {
    const fn accumulating(self) -> Row {
        Row { accumulates: true, ..self }
    }

    const fn with(self, feature: Feature) -> Row {
        Row { feature: Some(feature), ..self }
    }

    const fn suffixed(self, suffix: Suffix) -> Row {
        Row { suffix, ..self }
    }

    /// The same but for its name and some bits.
    const fn variant(self, name: &'static str, bits: u32) -> Row {
        Row { name, bits: self.bits | bits, ..self }
    }

    /// It, and the vector instruction that takes the lanes as unsigned.
    const fn and_unsigned(self, name: &'static str) -> [Row; 2] {
        [self, self.variant(name, 1 << 29)]
    }
}

const fn fixed(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Fixed, D, class, slots)
}

const fn int(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Integer, S | D, class, slots)
}

const THREE: &[Slot] = &[d(Int), n(Int), m(Int)];
const SHIFTED: &[Slot] = &[d(Int), n(Int), m(Int), Slot::Shift];
const SELECTED: &[Slot] = &[d(Int), n(Int), m(Int), Slot::Cond(12)];
const BITFIELD: &[Slot] = &[d(Int), n(Int), Slot::Position(16), Slot::Position(10)];
const LONG: &[Slot] = &[d(X), n(W), m(W), a(X)];

/// With an immediate, a shifted register and an extended one.
const fn arithmetic(name: &'static str, bits: u32) -> [Row; 3] {
    [
        int(name, bits | 0x1100_0000, IntAlu, &[d(IntOrStack), n(IntOrStack), Slot::Addend]),
        int(name, bits | 0x0b00_0000, IntAlu, SHIFTED),
        int(name, bits | 0x0b20_0000, IntAlu, &[d(IntOrStack), n(IntOrStack), m(W), Slot::Extend]),
    ]
}

const fn comparison(name: &'static str, bits: u32) -> [Row; 3] {
    [
        int(name, bits | 0x3100_001f, IntAlu, &[n(IntOrStack), Slot::Addend]),
        int(name, bits | 0x2b00_001f, IntAlu, &[n(Int), m(Int), Slot::Shift]),
        int(name, bits | 0x2b20_001f, IntAlu, &[n(IntOrStack), m(W), Slot::Extend]),
    ]
}

/// With an immediate, a shifted register and an inverted one.
const fn logic(name: &'static str, inverted: &'static str, bits: u32) -> [Row; 3] {
    let plain = int(name, bits | 0x0a00_0000, IntAlu, SHIFTED);
    [
        int(name, bits | 0x1200_0000, IntAlu, &[d(IntOrStack), n(Int), Slot::Mask]),
        plain,
        plain.variant(inverted, 1 << 21),
    ]
}

/// The forms of a load or store, in the order of their rows. A prefetch has the first three.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    Scaled,
    Unscaled,
    Indexed,
    After,
    Before,
}

const fn access(
    [name, unscaled]: [&'static str; 2],
    bits: u32,
    logs: u8,
    class: Class,
    value: Slot,
    suffix: Suffix,
) -> [Row; 5] {
    let sizing = Sizing::Access;
    [
        row(name, bits | 0x3900_0000, sizing, logs, class, &[value, n(Base), Slot::Scaled]).suffixed(suffix),
        row(unscaled, bits | 0x3800_0000, sizing, logs, class, &[value, n(Base), Slot::Unscaled("]")])
            .suffixed(suffix),
        row(name, bits | 0x3820_0800, sizing, logs, class, &[value, n(Base), Slot::Index]).suffixed(suffix),
        row(name, bits | 0x3800_0400, sizing, logs, class, &[value, n(Address), Slot::Unscaled("")])
            .suffixed(suffix),
        row(name, bits | 0x3800_0c00, sizing, logs, class, &[value, n(Base), Slot::Unscaled("]!")])
            .suffixed(suffix),
    ]
}

/// At an offset, and moving the base after and before the access.
const fn pair(name: &'static str, bits: u32, class: Class, view: View) -> [Row; 3] {
    let (sizing, logs) =
        if matches!(view, Int) { (Sizing::Integer, S | D) } else { (Sizing::FloatPair, S | D | Q) };
    [
        row(
            name,
            bits | 0x2900_0000,
            sizing,
            logs,
            class,
            &[d(view), a(view), n(Base), Slot::PairOffset("]")],
        ),
        row(
            name,
            bits | 0x2880_0000,
            sizing,
            logs,
            class,
            &[d(view), a(view), n(Address), Slot::PairOffset("")],
        ),
        row(
            name,
            bits | 0x2980_0000,
            sizing,
            logs,
            class,
            &[d(view), a(view), n(Base), Slot::PairOffset("]!")],
        ),
    ]
}

const fn ordered(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Access, ANY, class, slots).suffixed(Suffix::Narrow)
}

const fn update(name: &'static str, bits: u32) -> Row {
    ordered(name, bits, Call, &[m(Int), d(Int), n(Address), Slot::Acquire(23), Slot::Release(22)])
        .with(Feature::Lse)
}

const fn scalar(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Float, FLOATS, class, slots)
}

const FLOAT_THREE: &[Slot] = &[d(Float), n(Float), m(Float)];
const FLOAT_FOUR: &[Slot] = &[d(Float), n(Float), m(Float), a(Float)];
const LANES_TWO: &[Slot] = &[d(Lanes), n(Lanes)];
const LANES_THREE: &[Slot] = &[d(Lanes), n(Lanes), m(Lanes)];

const fn float_lanes(name: &'static str, bits: u32, class: Class) -> Row {
    row(name, bits, Sizing::FloatThree, FLOATS, class, LANES_THREE)
}

const fn float_binary(name: &'static str, bits: [u32; 2], class: Class) -> [Row; 2] {
    [scalar(name, bits[0], class, FLOAT_THREE), float_lanes(name, bits[1], class)]
}

const fn float_unary(name: &'static str, bits: [u32; 2], class: Class) -> [Row; 2] {
    [
        scalar(name, bits[0], class, &[d(Float), n(Float)]),
        row(name, bits[1], Sizing::FloatTwo, FLOATS, class, LANES_TWO),
    ]
}

const fn by_lane(name: &'static str, bits: u32, class: Class) -> Row {
    row(
        name,
        bits,
        Sizing::FloatByLane,
        FLOATS,
        class,
        &[d(Lanes), n(Lanes), m(View::Factor), Slot::FactorLane],
    )
}

/// Signed and unsigned for a scalar, and then for a vector.
const fn conversion(names: [&'static str; 2], bits: [u32; 2], slots: &[Slot]) -> [Row; 4] {
    let one = row(names[0], bits[0], Sizing::Conversion, FLOATS, FloatConvert, slots);
    let [signed, unsigned] =
        row(names[0], bits[1], Sizing::FloatTwo, FLOATS, FloatConvert, LANES_TWO).and_unsigned(names[1]);
    [one, one.variant(names[1], 1 << 16), signed, unsigned]
}

const TO_INTEGER: &[Slot] = &[d(View::Converted), n(Float)];

const fn lanes(name: &'static str, bits: u32, logs: u8, class: Class) -> Row {
    row(name, bits, Sizing::Lanes, logs, class, LANES_THREE)
}

const fn unary(name: &'static str, bits: u32, logs: u8, class: Class) -> Row {
    row(name, bits, Sizing::Lanes, logs, class, LANES_TWO)
}

const fn bytes(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Whole, B, class, slots)
}

/// One whose narrow operand is either half of a register.
const fn halves(name: &'static str, bits: u32, class: Class, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Lanes, BHS, class, slots).suffixed(Suffix::Upper)
}

const WIDENING: &[Slot] = &[d(Wide), n(Lanes), m(Lanes)];
const NARROWING: &[Slot] = &[d(Lanes), n(Wide)];

const fn across(name: &'static str, bits: u32) -> Row {
    row(name, bits, Sizing::Lanes, BHS, VectorShift, &[d(Float), n(Lanes)])
}

const fn shift(name: &'static str, bits: u32, logs: u8, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Shift, logs, VectorShift, slots)
}

const fn dot(name: &'static str, bits: u32, feature: Feature) -> Row {
    bytes(name, bits, VectorDot, &[d(View::Sums), n(Lanes), m(Lanes)]).accumulating().with(feature)
}

const fn constant(name: &'static str, bits: u32, log: u8, slots: &[Slot]) -> Row {
    row(name, bits, Sizing::Whole, log, VectorAlu, slots)
}

const SHIFTED_BYTE: &[Slot] = &[d(Lanes), Slot::Byte, Slot::ByteShift];

const fn structure(name: &'static str, bits: u32, count: u8, class: Class) -> Row {
    row(name, bits, Sizing::Structure, ANY, class, &[d(View::List(count)), n(Address)])
}

const fn one_lane(name: &'static str, bits: u32, class: Class) -> Row {
    row(name, bits, Sizing::StructureLane, ANY, class, &[d(View::ListedLane), Slot::StoredLane, n(Address)])
}

macro_rules! table {
    (@type) => { Row };
    (@type $count:literal) => { [Row; $count] };
    (@rows $name:ident) => { std::slice::from_ref(&$name) };
    (@rows $name:ident $count:literal) => { &$name };
    ($($name:ident $([$count:literal])? = $rows:expr;)*) => {
        $(pub(super) static $name: table!(@type $($count)?) = $rows;)*
        static ALL: &[&[Row]] = &[$(table!(@rows $name $($count)?)),*];
    };
}

/// Every row.
pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
    ALL.iter().copied().flatten()
}

table! {
    ADD[3] = arithmetic("add", 0);
    SUB[3] = arithmetic("sub", 1 << 30);
    CMN[3] = comparison("cmn", 0);
    CMP[3] = comparison("cmp", 1 << 30);
    ADD_TO_STACK = fixed("add", 0x8b20_6000, IntAlu, &[d(IntOrStack), n(IntOrStack), m(X), Word("uxtx")]);
    SUB_FROM_STACK = fixed("sub", 0xcb20_6000, IntAlu, &[d(IntOrStack), n(IntOrStack), m(X), Word("uxtx")]);
    CMP_STACK = fixed("cmp", 0xeb20_63ff, IntAlu, &[Word("sp"), m(X)]);
    NEG = int("neg", 0x4b00_03e0, IntAlu, &[d(Int), m(Int), Slot::Shift]);
    AND[3] = logic("and", "bic", 0);
    ORR[3] = logic("orr", "orn", 1 << 29);
    EOR[3] = logic("eor", "eon", 2 << 29);
    TST[2] = [int("tst", 0x7200_001f, IntAlu, &[n(Int), Slot::Mask]), int("tst", 0x6a00_001f, IntAlu, &[n(Int), m(Int), Slot::Shift])];
    MOV = int("mov", 0x2a00_03e0, IntAlu, &[d(Int), m(Int)]);
    MVN = int("mvn", 0x2a20_03e0, IntAlu, &[d(Int), m(Int), Slot::Shift]);
    MOVN = int("movn", 0x1280_0000, IntAlu, &[d(Int), Slot::Halfword]);
    MOVZ = int("movz", 0x5280_0000, IntAlu, &[d(Int), Slot::Halfword]);
    MOVK = int("movk", 0x7280_0000, IntAlu, &[d(Int), Slot::Halfword]);
    BFM[2] = [row("sbfm", 0x1300_0000, Sizing::Bitfield, S | D, IntShift, BITFIELD), row("ubfm", 0x5300_0000, Sizing::Bitfield, S | D, IntShift, BITFIELD)];
    EXTR = row("extr", 0x1380_0000, Sizing::Bitfield, S | D, IntShift, &[d(Int), n(Int), m(Int), Slot::Position(10)]);
    LSL = int("lsl", 0x1ac0_2000, IntShift, THREE);
    LSR = int("lsr", 0x1ac0_2400, IntShift, THREE);
    ASR = int("asr", 0x1ac0_2800, IntShift, THREE);
    ROR = int("ror", 0x1ac0_2c00, IntShift, THREE);
    DIV[2] = [int("sdiv", 0x1ac0_0c00, IntDiv, THREE), int("udiv", 0x1ac0_0800, IntDiv, THREE)];
    MUL = int("mul", 0x1b00_7c00, IntMul, THREE);
    MADD = int("madd", 0x1b00_0000, IntMul, &[d(Int), n(Int), m(Int), a(Int)]);
    MSUB = int("msub", 0x1b00_8000, IntMul, &[d(Int), n(Int), m(Int), a(Int)]);
    MADDL[2] = [fixed("smaddl", 0x9b20_0000, IntMul, LONG), fixed("umaddl", 0x9ba0_0000, IntMul, LONG)];
    MSUBL[2] = [fixed("smsubl", 0x9b20_8000, IntMul, LONG), fixed("umsubl", 0x9ba0_8000, IntMul, LONG)];
    MULH[2] = [fixed("smulh", 0x9b40_7c00, IntMul, THREE), fixed("umulh", 0x9bc0_7c00, IntMul, THREE)];
    CLZ = int("clz", 0x5ac0_1000, BitCount, &[d(Int), n(Int)]);
    RBIT = int("rbit", 0x5ac0_0000, IntAlu, &[d(Int), n(Int)]);
    REV[3] = [
        row("rev16", 0x5ac0_0400, Sizing::Fixed, S, IntAlu, &[d(Int), n(Int)]),
        row("rev", 0x5ac0_0800, Sizing::Fixed, S, IntAlu, &[d(Int), n(Int)]),
        fixed("rev", 0xdac0_0c00, IntAlu, &[d(Int), n(Int)]),
    ];
    CSEL = int("csel", 0x1a80_0000, IntSelect, SELECTED);
    CSINC = int("csinc", 0x1a80_0400, IntSelect, SELECTED);
    CSINV = int("csinv", 0x5a80_0000, IntSelect, SELECTED);
    CSNEG = int("csneg", 0x5a80_0400, IntSelect, SELECTED);
    CSET = int("cset", 0x1a9f_07e0, IntSelect, &[d(Int), Slot::Inverse]);
    CSETM = int("csetm", 0x5a9f_03e0, IntSelect, &[d(Int), Slot::Inverse]);
    CCMP[2] = [
        int("ccmp", 0x7a40_0800, IntSelect, &[n(Int), Number(16, 5), Number(0, 4), Slot::Cond(12)]),
        int("ccmp", 0x7a40_0000, IntSelect, &[n(Int), m(Int), Number(0, 4), Slot::Cond(12)]),
    ];

    JUMP = fixed("b", 0x1400_0000, Branch, &[Slot::Distance(0, 26)]);
    BL = fixed("bl", 0x9400_0000, Call, &[Slot::Distance(0, 26)]);
    B_IF = fixed("b.", 0x5400_0000, Branch, &[Slot::Cond(0), Slot::Distance(5, 19)]);
    CBZ[2] = [int("cbz", 0x3400_0000, Branch, &[d(Int), Slot::Distance(5, 19)]), int("cbnz", 0x3500_0000, Branch, &[d(Int), Slot::Distance(5, 19)])];
    TBZ[2] = [
        int("tbz", 0x3600_0000, Branch, &[d(Int), Slot::TestedBit, Slot::Distance(5, 14)]),
        int("tbnz", 0x3700_0000, Branch, &[d(Int), Slot::TestedBit, Slot::Distance(5, 14)]),
    ];
    BR = fixed("br", 0xd61f_0000, Branch, &[n(X)]);
    BLR = fixed("blr", 0xd63f_0000, Call, &[n(X)]);
    RET = fixed("ret", 0xd65f_03c0, Branch, &[]);
    NOP = fixed("nop", 0xd503_201f, IntAlu, &[]);
    UDF = fixed("udf", 0, Branch, &[Word("#0")]);
    ADRP = fixed("adrp", 0x9000_0000, IntAlu, &[d(X), Word("#0")]);
    THREAD_POINTER = fixed("mrs", 0xd53b_d040, IntAlu, &[d(X), Word("tpidr_el0")]);
    FENCE = fixed("dmb", 0xd503_3bbf, Call, &[Word("ish")]);
    LOAD_FENCE = fixed("dmb", 0xd503_39bf, Call, &[Word("ishld")]);

    STR[5] = access(["str", "stur"], 0, ANY, Store, d(Int), Suffix::Narrow);
    LDR[5] = access(["ldr", "ldur"], 1 << 22, ANY, Load, d(Int), Suffix::Narrow);
    LDRS[5] = access(["ldrs", "ldurs"], 2 << 22, BHS, Load, d(X), Suffix::Signed);
    STR_FLOAT[5] = access(["str", "stur"], 1 << 26, ANY | Q, VectorStore, d(Float), Suffix::None);
    LDR_FLOAT[5] = access(["ldr", "ldur"], 1 << 26 | 1 << 22, ANY | Q, VectorLoad, d(Float), Suffix::None);
    PRFM[3] = *access(["prfm", "prfum"], 2 << 22, D, Load, Word("pldl1keep"), Suffix::None).first_chunk().unwrap();
    STP[3] = pair("stp", 0, Store, Int);
    LDP[3] = pair("ldp", 1 << 22, Load, Int);
    STP_FLOAT[3] = pair("stp", 1 << 26, VectorStore, Float);
    LDP_FLOAT[3] = pair("ldp", 1 << 26 | 1 << 22, VectorLoad, Float);
    LD1R = structure("ld1r", 0x0d40_c000, 1, VectorLoad);
    LD1_LANE = one_lane("ld1", 0x0d40_0000, VectorLoad).accumulating();
    ST1_LANE = one_lane("st1", 0x0d00_0000, VectorStore);
    LD_INTERLEAVED[2] = [structure("ld3", 0x0c40_4000, 3, VectorLoad), structure("ld4", 0x0c40_0000, 4, VectorLoad)];

    LDAR = ordered("ldar", 0x08df_fc00, Load, &[d(Int), n(Address)]);
    LDAPR = ordered("ldapr", 0x38bf_c000, Load, &[d(Int), n(Address)]).with(Feature::Rcpc);
    STLR = ordered("stlr", 0x089f_fc00, Store, &[d(Int), n(Address)]);
    LDXR[2] = [ordered("ldxr", 0x085f_7c00, Load, &[d(Int), n(Address)]), ordered("ldaxr", 0x085f_fc00, Load, &[d(Int), n(Address)])];
    STXR[2] = [ordered("stxr", 0x0800_7c00, Store, &[m(W), d(Int), n(Address)]), ordered("stlxr", 0x0800_fc00, Store, &[m(W), d(Int), n(Address)])];
    CAS = ordered("cas", 0x08a0_7c00, Call, &[m(Int), d(Int), n(Address), Slot::Acquire(22), Slot::Release(15)]).accumulating().with(Feature::Lse);
    LDADD = update("ldadd", 0x3820_0000);
    LDCLR = update("ldclr", 0x3820_1000);
    LDEOR = update("ldeor", 0x3820_2000);
    LDSET = update("ldset", 0x3820_3000);
    SWP = update("swp", 0x3820_8000);

    FADD[2] = float_binary("fadd", [0x1e20_2800, 0x0e20_d400], FloatAdd);
    FSUB[2] = float_binary("fsub", [0x1e20_3800, 0x0ea0_d400], FloatAdd);
    FMUL[2] = float_binary("fmul", [0x1e20_0800, 0x2e20_dc00], FloatMul);
    FDIV[2] = float_binary("fdiv", [0x1e20_1800, 0x2e20_fc00], FloatDiv);
    FMAX[2] = float_binary("fmax", [0x1e20_4800, 0x0e20_f400], FloatCompare);
    FMIN[2] = float_binary("fmin", [0x1e20_5800, 0x0ea0_f400], FloatCompare);
    FMAXNM[2] = float_binary("fmaxnm", [0x1e20_6800, 0x0e20_c400], FloatCompare);
    FMINNM[2] = float_binary("fminnm", [0x1e20_7800, 0x0ea0_c400], FloatCompare);
    FABS[2] = float_unary("fabs", [0x1e20_c000, 0x0ea0_f800], VectorAlu);
    FNEG[2] = float_unary("fneg", [0x1e21_4000, 0x2ea0_f800], VectorAlu);
    FSQRT[2] = float_unary("fsqrt", [0x1e21_c000, 0x2ea1_f800], FloatSqrt);
    FRINTN[2] = float_unary("frintn", [0x1e24_4000, 0x0e21_8800], FloatConvert);
    FRINTP[2] = float_unary("frintp", [0x1e24_c000, 0x0ea1_8800], FloatConvert);
    FRINTM[2] = float_unary("frintm", [0x1e25_4000, 0x0e21_9800], FloatConvert);
    FRINTZ[2] = float_unary("frintz", [0x1e25_c000, 0x0ea1_9800], FloatConvert);
    FRINTA[2] = float_unary("frinta", [0x1e26_4000, 0x2e21_8800], FloatConvert);
    FNMUL = scalar("fnmul", 0x1e20_8800, FloatMul, FLOAT_THREE);
    FMADD = scalar("fmadd", 0x1f00_0000, FloatFma, FLOAT_FOUR);
    FMSUB = scalar("fmsub", 0x1f00_8000, FloatFma, FLOAT_FOUR);
    FNMADD = scalar("fnmadd", 0x1f20_0000, FloatFma, FLOAT_FOUR);
    FNMSUB = scalar("fnmsub", 0x1f20_8000, FloatFma, FLOAT_FOUR);
    FMLA[2] = [float_lanes("fmla", 0x0e20_cc00, FloatFma).accumulating(), by_lane("fmla", 0x0f00_1000, FloatFma).accumulating()];
    FMLS[2] = [float_lanes("fmls", 0x0ea0_cc00, FloatFma).accumulating(), by_lane("fmls", 0x0f00_5000, FloatFma).accumulating()];
    FMUL_BY_LANE = by_lane("fmul", 0x0f00_9000, FloatMul);
    FABD = float_lanes("fabd", 0x2ea0_d400, FloatAdd);
    FCMEQ = float_lanes("fcmeq", 0x0e20_e400, FloatCompare);
    FCMGE = float_lanes("fcmge", 0x2e20_e400, FloatCompare);
    FCMGT = float_lanes("fcmgt", 0x2ea0_e400, FloatCompare);
    FCMP = scalar("fcmp", 0x1e20_2000, FloatCompare, &[n(Float), m(Float)]);
    FCMP_ZERO = scalar("fcmp", 0x1e20_2008, FloatCompare, &[n(Float), Word("#0.0")]);
    FCCMP = scalar("fccmp", 0x1e20_0400, FloatCompare, &[n(Float), m(Float), Number(0, 4), Slot::Cond(12)]);
    FCSEL = scalar("fcsel", 0x1e20_0c00, VectorBlend, &[d(Float), n(Float), m(Float), Slot::Cond(12)]);
    FMOV = fixed("fmov", 0x1e60_4000, VectorAlu, &[d(Float), n(Float)]);
    FMOV_IN[2] = [row("fmov", 0x1e27_0000, Sizing::Fixed, S, Transfer, &[d(Float), n(Int)]), fixed("fmov", 0x9e67_0000, Transfer, &[d(Float), n(Int)])];
    FMOV_OUT[2] = [row("fmov", 0x1e26_0000, Sizing::Fixed, S, Transfer, &[d(Int), n(Float)]), fixed("fmov", 0x9e66_0000, Transfer, &[d(Int), n(Float)])];
    FCVT[3] = [
        row("fcvt", 0x1e23_c000, Sizing::Float, S | D, FloatResize, &[d(View::FloatOf(1)), n(Float)]),
        row("fcvt", 0x1e22_4000, Sizing::Float, H | D, FloatResize, &[d(View::FloatOf(2)), n(Float)]),
        row("fcvt", 0x1e22_c000, Sizing::Float, H | S, FloatResize, &[d(View::FloatOf(3)), n(Float)]),
    ];
    BFCVT = row("bfcvt", 0x1e63_4000, Sizing::Fixed, S, FloatResize, &[d(View::FloatOf(1)), n(Float)]).with(Feature::Bf16);
    FCVTL = row("fcvtl", 0x0e21_7800, Sizing::FloatResize, H | S, FloatResize, &[d(Wide), n(Lanes)]).suffixed(Suffix::Upper);
    FCVTN = row("fcvtn", 0x0e21_6800, Sizing::FloatResize, H | S, FloatResize, NARROWING).suffixed(Suffix::Upper);
    FCVTXN = row("fcvtxn", 0x2e61_6800, Sizing::Whole, S, FloatResize, NARROWING).suffixed(Suffix::Upper);
    BFCVTN = row("bfcvtn", 0x0ea1_6800, Sizing::Whole, H, FloatResize, NARROWING).suffixed(Suffix::Upper).with(Feature::Bf16);
    CVTF[4] = conversion(["scvtf", "ucvtf"], [0x1e22_0000, 0x0e21_d800], &[d(Float), n(View::Converted)]);
    FCVT_EVEN[4] = conversion(["fcvtns", "fcvtnu"], [0x1e20_0000, 0x0e21_a800], TO_INTEGER);
    FCVT_UP[4] = conversion(["fcvtps", "fcvtpu"], [0x1e28_0000, 0x0ea1_a800], TO_INTEGER);
    FCVT_DOWN[4] = conversion(["fcvtms", "fcvtmu"], [0x1e30_0000, 0x0e21_b800], TO_INTEGER);
    FCVT_ZERO[4] = conversion(["fcvtzs", "fcvtzu"], [0x1e38_0000, 0x0ea1_b800], TO_INTEGER);
    FCVT_AWAY[4] = conversion(["fcvtas", "fcvtau"], [0x1e24_0000, 0x0e21_c800], TO_INTEGER);

    VADD = lanes("add", 0x0e20_8400, ANY, VectorAlu);
    VSUB = lanes("sub", 0x2e20_8400, ANY, VectorAlu);
    VMUL = lanes("mul", 0x0e20_9c00, BHS, VectorMul);
    MLA = lanes("mla", 0x0e20_9400, BHS, VectorMul).accumulating();
    MLS = lanes("mls", 0x2e20_9400, BHS, VectorMul).accumulating();
    QADD[2] = lanes("sqadd", 0x0e20_0c00, ANY, VectorAlu).and_unsigned("uqadd");
    QSUB[2] = lanes("sqsub", 0x0e20_2c00, ANY, VectorAlu).and_unsigned("uqsub");
    URHADD = lanes("urhadd", 0x2e20_1400, BHS, VectorAlu);
    CMGT[2] = lanes("cmgt", 0x0e20_3400, ANY, VectorAlu).and_unsigned("cmhi");
    CMGE[2] = lanes("cmge", 0x0e20_3c00, ANY, VectorAlu).and_unsigned("cmhs");
    CMEQ = lanes("cmeq", 0x2e20_8c00, ANY, VectorAlu);
    CMTST = lanes("cmtst", 0x0e20_8c00, ANY, VectorAlu);
    SHL_BY[2] = lanes("sshl", 0x0e20_4400, ANY, VectorShift).and_unsigned("ushl");
    MAX[2] = lanes("smax", 0x0e20_6400, BHS, VectorAlu).and_unsigned("umax");
    MIN[2] = lanes("smin", 0x0e20_6c00, BHS, VectorAlu).and_unsigned("umin");
    ABD[2] = lanes("sabd", 0x0e20_7400, BHS, VectorAlu).and_unsigned("uabd");
    MAXP[2] = lanes("smaxp", 0x0e20_a400, BHS, VectorAlu).and_unsigned("umaxp");
    MINP[2] = lanes("sminp", 0x0e20_ac00, BHS, VectorAlu).and_unsigned("uminp");
    ADDP = lanes("addp", 0x0e20_bc00, ANY, VectorAlu);
    ADDV = across("addv", 0x0e31_b800);
    MAXV[2] = across("smaxv", 0x0e30_a800).and_unsigned("umaxv");
    MINV[2] = across("sminv", 0x0e31_a800).and_unsigned("uminv");
    VAND = bytes("and", 0x0e20_1c00, VectorAlu, LANES_THREE);
    VBIC = bytes("bic", 0x0e60_1c00, VectorAlu, LANES_THREE);
    VORR = bytes("orr", 0x0ea0_1c00, VectorAlu, LANES_THREE);
    VORN = bytes("orn", 0x0ee0_1c00, VectorAlu, LANES_THREE);
    VEOR = bytes("eor", 0x2e20_1c00, VectorAlu, LANES_THREE);
    BSL = bytes("bsl", 0x2e60_1c00, VectorBlend, LANES_THREE).accumulating();
    BIT = bytes("bit", 0x2ea0_1c00, VectorBlend, LANES_THREE).accumulating();
    BIF = bytes("bif", 0x2ee0_1c00, VectorBlend, LANES_THREE).accumulating();
    VMVN = bytes("mvn", 0x2e20_5800, VectorAlu, LANES_TWO);
    CNT = bytes("cnt", 0x0e20_5800, VectorAlu, LANES_TWO);
    VABS = unary("abs", 0x0e20_b800, ANY, VectorAlu);
    VNEG = unary("neg", 0x2e20_b800, ANY, VectorAlu);
    VCLZ = unary("clz", 0x2e20_4800, BHS, VectorAlu);
    VREV[3] = [unary("rev16", 0x0e20_1800, B, Shuffle), unary("rev32", 0x2e20_0800, B | H, Shuffle), unary("rev64", 0x0e20_0800, BHS, Shuffle)];
    ADDLP[2] = row("saddlp", 0x0e20_2800, Sizing::Lanes, BHS, VectorAlu, &[d(View::Paired), n(Lanes)]).and_unsigned("uaddlp");
    ADDL[2] = halves("saddl", 0x0e20_0000, VectorAlu, WIDENING).and_unsigned("uaddl");
    SUBL[2] = halves("ssubl", 0x0e20_2000, VectorAlu, WIDENING).and_unsigned("usubl");
    ADDW[2] = halves("saddw", 0x0e20_1000, VectorAlu, &[d(Wide), n(Wide), m(Lanes)]).and_unsigned("uaddw");
    SUBW[2] = halves("ssubw", 0x0e20_3000, VectorAlu, &[d(Wide), n(Wide), m(Lanes)]).and_unsigned("usubw");
    ABDL[2] = halves("sabdl", 0x0e20_7000, VectorAlu, WIDENING).and_unsigned("uabdl");
    MULL[2] = halves("smull", 0x0e20_c000, VectorMul, WIDENING).and_unsigned("umull");
    MLAL[2] = halves("smlal", 0x0e20_8000, VectorMul, WIDENING).accumulating().and_unsigned("umlal");
    MLSL[2] = halves("smlsl", 0x0e20_a000, VectorMul, WIDENING).accumulating().and_unsigned("umlsl");
    XTN = halves("xtn", 0x0e21_2800, Shuffle, NARROWING);
    QXTN[2] = halves("sqxtn", 0x0e21_4800, VectorShift, NARROWING).and_unsigned("uqxtn");
    SQXTUN = halves("sqxtun", 0x2e21_2800, VectorShift, NARROWING);
    VSHL = shift("shl", 0x0f00_5400, ANY, &[d(Lanes), n(Lanes), Slot::Left]);
    SHR[2] = shift("sshr", 0x0f00_0400, ANY, &[d(Lanes), n(Lanes), Slot::Right]).and_unsigned("ushr");
    SRA[2] = shift("ssra", 0x0f00_1400, ANY, &[d(Lanes), n(Lanes), Slot::Right]).accumulating().and_unsigned("usra");
    SHRN = shift("shrn", 0x0f00_8400, BHS, &[d(Lanes), n(Wide), Slot::Right]).suffixed(Suffix::Upper);
    SHLL[2] = shift("sshll", 0x0f00_a400, BHS, &[d(Wide), n(Lanes), Slot::Left]).suffixed(Suffix::Upper).and_unsigned("ushll");
    DOT[2] = dot("sdot", 0x0e80_9400, Feature::DotProd).and_unsigned("udot");
    USDOT = dot("usdot", 0x0e80_9c00, Feature::I8mm);

    UZP[2] = [lanes("uzp1", 0x0e00_1800, ANY, Shuffle), lanes("uzp2", 0x0e00_5800, ANY, Shuffle)];
    TRN[2] = [lanes("trn1", 0x0e00_2800, ANY, Shuffle), lanes("trn2", 0x0e00_6800, ANY, Shuffle)];
    ZIP[2] = [lanes("zip1", 0x0e00_3800, ANY, Shuffle), lanes("zip2", 0x0e00_7800, ANY, Shuffle)];
    EXT = bytes("ext", 0x2e00_0000, Shuffle, &[d(Lanes), n(Lanes), m(Lanes), Slot::Cut]);
    TBL = bytes("tbl", 0x0e00_0000, Shuffle, &[d(Lanes), n(View::Table), m(Lanes)]);
    TBX = bytes("tbx", 0x0e00_1000, Shuffle, &[d(Lanes), n(View::Table), m(Lanes)]).accumulating();
    DUP_LANE = row("dup", 0x0e00_0400, Sizing::Indexed, ANY, Shuffle, &[d(Lanes), n(View::Lane), Slot::Lane]);
    DUP = row("dup", 0x0e00_0c00, Sizing::Indexed, ANY, Transfer, &[d(Lanes), n(Int)]);
    INS = row("mov", 0x4e00_1c00, Sizing::IndexedLane, ANY, Transfer, &[d(View::Lane), Slot::Lane, n(Int)]).accumulating();
    INS_LANE = row("mov", 0x6e00_0400, Sizing::IndexedLane, ANY, Shuffle, &[d(View::Lane), Slot::Lane, n(View::Lane), Slot::SourceLane]).accumulating();
    UMOV = row("umov", 0x0e00_3c00, Sizing::LaneOut, ANY, Transfer, &[d(Int), n(View::Lane), Slot::Lane]);
    MOVI[3] = [constant("movi", 0x0f00_e400, B, SHIFTED_BYTE), constant("movi", 0x0f00_8400, H, SHIFTED_BYTE), constant("movi", 0x0f00_0400, S, SHIFTED_BYTE)];
    MVNI[2] = [constant("mvni", 0x2f00_8400, H, SHIFTED_BYTE), constant("mvni", 0x2f00_0400, S, SHIFTED_BYTE)];
    MOVI_MASK = constant("movi", 0x2f00_e400, D, &[d(Lanes), Slot::ByteMask]);
    FMOV_LANES[2] = [constant("fmov", 0x0f00_f400, S, &[d(Lanes), Slot::FloatByte]), constant("fmov", 0x2f00_f400, D, &[d(Lanes), Slot::FloatByte])];
}
