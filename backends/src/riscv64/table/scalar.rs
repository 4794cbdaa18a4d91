//! RV64GC, Zba, Zbb, Zbs, Zicond, Zicbop and Zfh.

use hemi_microarch::Class::{self, *};
use hemi_microarch::Feature::{self, A, D, F, M, Zba, Zbb, Zbs, Zfh, Zfhmin, Zicbop, Zicond};

use super::*;
use crate::riscv64::encoding::Part::{self, In, Is, Same};
use crate::riscv64::encoding::{Short, rows};

const IMMEDIATE: Field = LOAD_OFFSET.spelled(Syntax::Signed);
const COUNT: Field = Field::new(Syntax::Unsigned, &[(0, 6, 20)]);
const WORD_COUNT: Field = RS2.spelled(Syntax::Unsigned);
const UPPER: Field = Field::new(Syntax::Upper, &[(0, 20, 12)]);
const NEAR: Field = Field::new(Syntax::Target, &[(1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31)]);
const FAR: Field = Field::new(Syntax::Target, &[(1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31)]);
const ORDERING: Field = Field::new(Syntax::Ordering, &[(0, 2, 25)]);
const BEFORE: Field = Field::new(Syntax::Accesses, &[(0, 4, 24)]).nonzero();
const AFTER: Field = Field::new(Syntax::Accesses, &[(0, 4, 20)]).nonzero();
const LINE_OFFSET: Field = Field::new(Syntax::Offset, &[(5, 7, 25)]);

/// The operands of compressed forms. An offset has no sign there.
const FIRST: Part = In(RD.nonzero());
const SECOND: Field = Field::new(Syntax::Integer, &[(0, 5, 2)]);
const HIGH_POPULAR: Part = In(Field::popular(Syntax::Integer, &[(0, 3, 7)]));
const LOW_POPULAR: Part = In(Field::popular(Syntax::Integer, &[(0, 3, 2)]));
const SMALL: Field = Field::new(Syntax::Signed, &[(0, 5, 2), (5, 1, 12)]);
const SMALL_COUNT: Part = In(SMALL.spelled(Syntax::Unsigned).nonzero());
const STACK: Part = Is(2);
const ZERO: Part = Is(0);
const WORD_OFFSET: Part = unsigned(&[(2, 1, 6), (3, 3, 10), (6, 1, 5)]);
const LONG_OFFSET: Part = unsigned(&[(3, 3, 10), (6, 2, 5)]);
const WORD_RELOAD: Part = unsigned(&[(2, 3, 4), (5, 1, 12), (6, 2, 2)]);
const LONG_RELOAD: Part = unsigned(&[(3, 2, 5), (5, 1, 12), (6, 3, 2)]);
const WORD_SPILL: Part = unsigned(&[(2, 4, 9), (6, 2, 7)]);
const LONG_SPILL: Part = unsigned(&[(3, 3, 10), (6, 3, 7)]);
const STACK_STEP: Part =
    In(Field::new(Syntax::Signed, &[(4, 1, 6), (5, 1, 2), (6, 1, 5), (7, 2, 3), (9, 1, 12)]).nonzero());
const STACK_OFFSET: Part =
    In(Field::new(Syntax::Unsigned, &[(2, 1, 6), (3, 1, 5), (4, 2, 11), (6, 4, 7)]).nonzero());
const SHORT_NEAR: Part =
    In(Field::new(Syntax::Target, &[(1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12)]));
const SHORT_FAR: Part = In(Field::new(
    Syntax::Target,
    &[(1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)],
));
const POPULAR_PAIR: &[Part] = &[HIGH_POPULAR, Same, LOW_POPULAR];

const fn unsigned(pieces: &'static [(u8, u8, u8)]) -> Part {
    In(Field::new(Syntax::Unsigned, pieces))
}

const OP: u32 = 0x33;
const OP_WORD: u32 = 0x3b;
const OP_IMMEDIATE: u32 = 0x13;
const OP_IMMEDIATE_WORD: u32 = 0x1b;
const OP_FLOAT: u32 = 0x53;

const fn binary(name: &'static str, opcode: u32, funct3: u32, funct7: u32, class: Class) -> Row {
    Row::new(name, word(opcode, funct3, funct7), &[RD, RS1, RS2], class)
}

const fn immediate(name: &'static str, opcode: u32, funct3: u32) -> Row {
    Row::new(name, word(opcode, funct3, 0), &[RD, RS1, IMMEDIATE], IntAlu)
}

const fn shift(name: &'static str, funct3: u32, funct7: u32) -> Row {
    Row::new(name, word(OP_IMMEDIATE, funct3, funct7), &[RD, RS1, COUNT], IntShift)
}

const fn word_shift(name: &'static str, funct3: u32, funct7: u32) -> Row {
    Row::new(name, word(OP_IMMEDIATE_WORD, funct3, funct7), &[RD, RS1, WORD_COUNT], IntShift)
}

const fn unary(name: &'static str, opcode: u32, funct3: u32, funct12: u32, class: Class) -> Row {
    Row::new(name, word(opcode, funct3, 0) | funct12 << 20, &[RD, RS1], class).of(Zbb)
}

/// An instruction on 64 bits, and its form for 32 that extends the result with its sign.
const fn and_word(row: Row) -> [Row; 2] {
    [row, row.variant(["w", ""], OP ^ OP_WORD)]
}

const fn load(name: &'static str, funct3: u32) -> Row {
    Row::new(name, word(0x03, funct3, 0), &[RD, LOAD_OFFSET, BASE], Load)
}

const fn store(name: &'static str, funct3: u32) -> Row {
    Row::new(name, word(0x23, funct3, 0), &[RS2, STORE_OFFSET, BASE], Store)
}

const fn float_load(name: &'static str, funct3: u32, feature: Feature) -> Row {
    Row::new(name, word(0x07, funct3, 0), &[FD, LOAD_OFFSET, BASE], Load).of(feature)
}

const fn float_store(name: &'static str, funct3: u32, feature: Feature) -> Row {
    Row::new(name, word(0x27, funct3, 0), &[FS2, STORE_OFFSET, BASE], Store).of(feature)
}

const fn branch(name: &'static str, funct3: u32) -> Row {
    Row::new(name, word(0x63, funct3, 0), &[RS1, RS2, NEAR], Branch)
}

/// The forms for 64 bits and for 32.
const fn atomic(name: &'static str, funct5: u32, fields: &'static [Field]) -> [Row; 2] {
    let row = Row::new(name, word(0x2f, 2, funct5 << 2), fields, Call).of(A);
    [row.variant([".d", ""], 1 << 12), row.variant([".w", ""], 0)]
}

const UPDATE: &[Field] = &[RD, RS2, BASE, ORDERING];

/// The forms for f16, f32 and f64. The mnemonic goes on with `end` after the format's letter.
const fn formats(row: Row, end: &'static str) -> [Row; 3] {
    [
        row.variant([".h", end], 2 << 25).of(Zfh),
        row.variant([".s", end], 0).of(F),
        row.variant([".d", end], 1 << 25).of(D),
    ]
}

const fn float(name: &'static str, funct3: u32, funct7: u32, class: Class) -> [Row; 3] {
    formats(Row::new(name, word(OP_FLOAT, funct3, funct7), &[FD, FS1, FS2], class), "")
}

const fn fused(name: &'static str, opcode: u32) -> [Row; 3] {
    formats(Row::new(name, word(opcode, DYNAMIC, 0), &[FD, FS1, FS2, FS3], FloatFma), "")
}

const fn comparison(name: &'static str, funct3: u32) -> [Row; 3] {
    formats(Row::new(name, word(OP_FLOAT, funct3, 0x50), &[RD, FS1, FS2], FloatCompare), "")
}

const fn to_integer(name: &'static str, kind: u32) -> [Row; 3] {
    formats(Row::new(name, word(OP_FLOAT, 0, 0x60) | kind << 20, &[RD, FS1, ROUNDING], FloatConvert), "")
}

/// Assemblers give a conversion that cannot round no rounding mode.
const fn from_integer(end: &'static str, kind: u32) -> [Row; 3] {
    let [half, single, double] =
        formats(Row::new("fcvt", word(OP_FLOAT, 0, 0x68) | kind << 20, &[FD, RS1], FloatConvert), end);
    const ROUNDS: u32 = DYNAMIC << 12;
    let double = double.variant([".d", end], if kind < 2 { 0 } else { ROUNDS });
    [half.variant([".h", end], ROUNDS), single.variant([".s", end], ROUNDS), double]
}

const fn resize(name: &'static str, to: u32, from: u32, funct3: u32, feature: Feature) -> Row {
    Row::new(name, word(OP_FLOAT, funct3, 0x20 | to) | from << 20, &[FD, FS1], FloatConvert).of(feature)
}

const fn move_out(name: &'static str, format: u32, feature: Feature) -> Row {
    Row::new(name, word(OP_FLOAT, 0, 0x70 | format), &[RD, FS1], Transfer).of(feature)
}

const fn move_in(name: &'static str, format: u32, feature: Feature) -> Row {
    Row::new(name, word(OP_FLOAT, 0, 0x78 | format), &[FD, RS1], Transfer).of(feature)
}

const fn shifted_sum(name: &'static str, funct3: u32) -> [Row; 2] {
    let row = binary(name, OP, funct3, 0x10, IntAlu).of(Zba);
    [row, row.variant([".uw", ""], OP ^ OP_WORD)]
}

rows! {
    single {
        LUI = Row::new("lui", 0x37, &[RD, UPPER], IntAlu)
            .short(&[Short(0x6001, &[FIRST, In(SMALL.nonzero())])]);
        AUIPC = Row::new("auipc", 0x17, &[RD, UPPER], IntAlu);
        JAL = Row::new("jal", 0x6f, &[RD, FAR], Branch).short(&[Short(0xa001, &[ZERO, SHORT_FAR])]);
        JALR = Row::new("jalr", 0x67, &[RD, LOAD_OFFSET, BASE], Branch)
            .short(&[Short(0x8002, &[ZERO, ZERO, FIRST]), Short(0x9002, &[Is(1), ZERO, FIRST])]);
        UNIMP = Row::new("unimp", 0xc000_1073, &[], Branch).short(&[Short(0, &[])]);
        FENCE = Row::new("fence", 0x0f, &[BEFORE, AFTER], Call);
        PREFETCH = Row::new("prefetch.r", word(OP_IMMEDIATE, 6, 0) | 1 << 20, &[LINE_OFFSET, BASE], Load).of(Zicbop);

        ANDI = immediate("andi", OP_IMMEDIATE, 7).short(&[Short(0x8801, &[HIGH_POPULAR, Same, In(SMALL)])]);
        ORI = immediate("ori", OP_IMMEDIATE, 6);
        XORI = immediate("xori", OP_IMMEDIATE, 4);
        SLTI = immediate("slti", OP_IMMEDIATE, 2);
        SLTIU = immediate("sltiu", OP_IMMEDIATE, 3);
        AND = binary("and", OP, 7, 0, IntAlu).short(&[Short(0x8c61, POPULAR_PAIR)]);
        OR = binary("or", OP, 6, 0, IntAlu).short(&[Short(0x8c41, POPULAR_PAIR)]);
        XOR = binary("xor", OP, 4, 0, IntAlu).short(&[Short(0x8c21, POPULAR_PAIR)]);
        SLT = binary("slt", OP, 2, 0, IntAlu);
        SLTU = binary("sltu", OP, 3, 0, IntAlu);
        MULH = binary("mulh", OP, 1, 1, IntMul).of(M);
        MULHU = binary("mulhu", OP, 3, 1, IntMul).of(M);

        ADD_UW = binary("add.uw", OP_WORD, 0, 0x04, IntAlu).of(Zba);
        SLLI_UW = Row::new("slli.uw", word(OP_IMMEDIATE_WORD, 1, 0x04), &[RD, RS1, COUNT], IntShift).of(Zba);
        ANDN = binary("andn", OP, 7, 0x20, IntAlu).of(Zbb);
        ORN = binary("orn", OP, 6, 0x20, IntAlu).of(Zbb);
        XNOR = binary("xnor", OP, 4, 0x20, IntAlu).of(Zbb);
        MIN = binary("min", OP, 4, 0x05, IntAlu).of(Zbb);
        MINU = binary("minu", OP, 5, 0x05, IntAlu).of(Zbb);
        MAX = binary("max", OP, 6, 0x05, IntAlu).of(Zbb);
        MAXU = binary("maxu", OP, 7, 0x05, IntAlu).of(Zbb);
        SEXT_B = unary("sext.b", OP_IMMEDIATE, 1, 0x604, IntAlu);
        SEXT_H = unary("sext.h", OP_IMMEDIATE, 1, 0x605, IntAlu);
        ZEXT_H = unary("zext.h", OP_WORD, 4, 0x080, IntAlu);
        REV8 = unary("rev8", OP_IMMEDIATE, 5, 0x6b8, IntAlu);
        BCLRI = shift("bclri", 1, 0x24).of(Zbs);
        BEXTI = shift("bexti", 5, 0x24).of(Zbs);
        BINVI = shift("binvi", 1, 0x34).of(Zbs);
        BSETI = shift("bseti", 1, 0x14).of(Zbs);
        CZERO_EQZ = binary("czero.eqz", OP, 5, 0x07, IntSelect).of(Zicond);
        CZERO_NEZ = binary("czero.nez", OP, 7, 0x07, IntSelect).of(Zicond);
    }
    families {
        // By `funct3`, in which the lowest bit negates.
        BRANCH = [
            branch("beq", 0).short(&[Short(0xc001, &[HIGH_POPULAR, ZERO, SHORT_NEAR])]),
            branch("bne", 1).short(&[Short(0xe001, &[HIGH_POPULAR, ZERO, SHORT_NEAR])]),
            Row::ABSENT,
            Row::ABSENT,
            branch("blt", 4),
            branch("bge", 5),
            branch("bltu", 6),
            branch("bgeu", 7),
        ];

        // By the logarithm of the size.
        LOAD_SIGNED = [
            load("lb", 0),
            load("lh", 1),
            load("lw", 2).short(&[
                Short(0x4000, &[LOW_POPULAR, WORD_OFFSET, HIGH_POPULAR]),
                Short(0x4002, &[FIRST, WORD_RELOAD, STACK]),
            ]),
            load("ld", 3).short(&[
                Short(0x6000, &[LOW_POPULAR, LONG_OFFSET, HIGH_POPULAR]),
                Short(0x6002, &[FIRST, LONG_RELOAD, STACK]),
            ]),
        ];
        LOAD_UNSIGNED = [load("lbu", 4), load("lhu", 5), load("lwu", 6)];
        STORE = [
            store("sb", 0),
            store("sh", 1),
            store("sw", 2).short(&[
                Short(0xc000, &[LOW_POPULAR, WORD_OFFSET, HIGH_POPULAR]),
                Short(0xc002, &[In(SECOND), WORD_SPILL, STACK]),
            ]),
            store("sd", 3).short(&[
                Short(0xe000, &[LOW_POPULAR, LONG_OFFSET, HIGH_POPULAR]),
                Short(0xe002, &[In(SECOND), LONG_SPILL, STACK]),
            ]),
        ];

        // For 64 bits, and for 32.
        ADDI = [
            immediate("addi", OP_IMMEDIATE, 0).short(&[
                Short(0x0001, &[ZERO, ZERO, ZERO]),
                Short(0x0001, &[FIRST, Same, In(SMALL.nonzero())]),
                Short(0x4001, &[FIRST, ZERO, In(SMALL)]),
                Short(0x8002, &[FIRST, In(SECOND.nonzero()), ZERO]),
                Short(0x6101, &[STACK, STACK, STACK_STEP]),
                Short(0x0000, &[LOW_POPULAR, STACK, STACK_OFFSET]),
            ]),
            immediate("addiw", OP_IMMEDIATE_WORD, 0).short(&[Short(0x2001, &[FIRST, Same, In(SMALL)])]),
        ];
        SLLI = [shift("slli", 1, 0).short(&[Short(0x0002, &[FIRST, Same, SMALL_COUNT])]), word_shift("slliw", 1, 0)];
        SRLI = [shift("srli", 5, 0).short(&[Short(0x8001, &[HIGH_POPULAR, Same, SMALL_COUNT])]), word_shift("srliw", 5, 0)];
        SRAI = [
            shift("srai", 5, 0x20).short(&[Short(0x8401, &[HIGH_POPULAR, Same, SMALL_COUNT])]),
            word_shift("sraiw", 5, 0x20),
        ];
        RORI = [shift("rori", 5, 0x30).of(Zbb), word_shift("roriw", 5, 0x30).of(Zbb)];
        ADD = [
            binary("add", OP, 0, 0, IntAlu).short(&[Short(0x9002, &[FIRST, Same, In(SECOND.nonzero())])]),
            binary("addw", OP_WORD, 0, 0, IntAlu).short(&[Short(0x9c21, POPULAR_PAIR)]),
        ];
        SUB = [
            binary("sub", OP, 0, 0x20, IntAlu).short(&[Short(0x8c01, POPULAR_PAIR)]),
            binary("subw", OP_WORD, 0, 0x20, IntAlu).short(&[Short(0x9c01, POPULAR_PAIR)]),
        ];
        SLL = and_word(binary("sll", OP, 1, 0, IntShift));
        SRL = and_word(binary("srl", OP, 5, 0, IntShift));
        SRA = and_word(binary("sra", OP, 5, 0x20, IntShift));
        ROL = and_word(binary("rol", OP, 1, 0x30, IntShift).of(Zbb));
        ROR = and_word(binary("ror", OP, 5, 0x30, IntShift).of(Zbb));
        MUL = and_word(binary("mul", OP, 0, 1, IntMul).of(M));
        DIV = and_word(binary("div", OP, 4, 1, IntDiv).of(M));
        DIVU = and_word(binary("divu", OP, 5, 1, IntDiv).of(M));
        REM = and_word(binary("rem", OP, 6, 1, IntDiv).of(M));
        REMU = and_word(binary("remu", OP, 7, 1, IntDiv).of(M));
        CLZ = and_word(unary("clz", OP_IMMEDIATE, 1, 0x600, BitCount));
        CTZ = and_word(unary("ctz", OP_IMMEDIATE, 1, 0x601, BitCount));
        CPOP = and_word(unary("cpop", OP_IMMEDIATE, 1, 0x602, BitCount));
        SH1ADD = shifted_sum("sh1add", 2);
        SH2ADD = shifted_sum("sh2add", 4);
        SH3ADD = shifted_sum("sh3add", 6);
        LR = atomic("lr", 0x02, &[RD, BASE, ORDERING]);
        SC = atomic("sc", 0x03, UPDATE);
        AMOSWAP = atomic("amoswap", 0x01, UPDATE);
        AMOADD = atomic("amoadd", 0x00, UPDATE);
        AMOXOR = atomic("amoxor", 0x04, UPDATE);
        AMOAND = atomic("amoand", 0x0c, UPDATE);
        AMOOR = atomic("amoor", 0x08, UPDATE);

        // For f16, f32 and f64.
        FLOAD = [
            float_load("flh", 1, Zfhmin),
            float_load("flw", 2, F),
            float_load("fld", 3, D).short(&[
                Short(0x2000, &[LOW_POPULAR, LONG_OFFSET, HIGH_POPULAR]),
                Short(0x2002, &[In(FD), LONG_RELOAD, STACK]),
            ]),
        ];
        FSTORE = [
            float_store("fsh", 1, Zfhmin),
            float_store("fsw", 2, F),
            float_store("fsd", 3, D).short(&[
                Short(0xa000, &[LOW_POPULAR, LONG_OFFSET, HIGH_POPULAR]),
                Short(0xa002, &[In(SECOND), LONG_SPILL, STACK]),
            ]),
        ];
        FMV_OUT = [move_out("fmv.x.h", 2, Zfhmin), move_out("fmv.x.w", 0, F), move_out("fmv.x.d", 1, D)];
        FMV_IN = [move_in("fmv.h.x", 2, Zfhmin), move_in("fmv.w.x", 0, F), move_in("fmv.d.x", 1, D)];
        FADD = float("fadd", DYNAMIC, 0x00, FloatAdd);
        FSUB = float("fsub", DYNAMIC, 0x04, FloatAdd);
        FMUL = float("fmul", DYNAMIC, 0x08, FloatMul);
        FDIV = float("fdiv", DYNAMIC, 0x0c, FloatDiv);
        FSQRT = formats(Row::new("fsqrt", word(OP_FLOAT, DYNAMIC, 0x2c), &[FD, FS1], FloatSqrt), "");
        FSGNJ = float("fsgnj", 0, 0x10, FloatAdd);
        FSGNJN = float("fsgnjn", 1, 0x10, FloatAdd);
        FSGNJX = float("fsgnjx", 2, 0x10, FloatAdd);
        FMIN = float("fmin", 0, 0x14, FloatCompare);
        FMAX = float("fmax", 1, 0x14, FloatCompare);
        FMADD = fused("fmadd", 0x43);
        FMSUB = fused("fmsub", 0x47);
        FNMSUB = fused("fnmsub", 0x4b);
        FNMADD = fused("fnmadd", 0x4f);
        FLE = comparison("fle", 0);
        FLT = comparison("flt", 1);
        FEQ = comparison("feq", 2);
        FCLASS = formats(Row::new("fclass", word(OP_FLOAT, 1, 0x70), &[RD, FS1], FloatCompare), "");
        FCVT_TO_W = to_integer("fcvt.w", 0);
        FCVT_TO_WU = to_integer("fcvt.wu", 1);
        FCVT_TO_L = to_integer("fcvt.l", 2);
        FCVT_TO_LU = to_integer("fcvt.lu", 3);
        FCVT_FROM_W = from_integer(".w", 0);
        FCVT_FROM_WU = from_integer(".wu", 1);
        FCVT_FROM_L = from_integer(".l", 2);
        FCVT_FROM_LU = from_integer(".lu", 3);
        FCVT_TO_H = [Row::ABSENT, resize("fcvt.h.s", 2, 0, DYNAMIC, Zfhmin), resize("fcvt.h.d", 2, 1, DYNAMIC, Zfhmin)];
        FCVT_TO_S = [resize("fcvt.s.h", 0, 2, 0, Zfhmin), Row::ABSENT, resize("fcvt.s.d", 0, 1, DYNAMIC, D)];
        FCVT_TO_D = [resize("fcvt.d.h", 1, 2, 0, Zfhmin), resize("fcvt.d.s", 1, 0, 0, D), Row::ABSENT];
    }
}
