//! The V extension. Most families have three forms, whose last source is a vector, a scalar and an immediate.

use hemi_microarch::Class::{self, *};
use hemi_microarch::Feature::V;

use super::*;
use crate::riscv64::encoding::rows;

const VD: Field = RD.spelled(Syntax::Vector);
const VS1: Field = RS1.spelled(Syntax::Vector);
const VS2: Field = RS2.spelled(Syntax::Vector);
const SIGNED: Field = RS1.spelled(Syntax::Signed);
const UNSIGNED: Field = RS1.spelled(Syntax::Unsigned);
const CHOOSER: Field = Field::new(Syntax::Text("v0"), &[]);
const MASKED: Field = Field::new(Syntax::Text("v0.t"), &[]);
const VECTOR_TYPE: Field = Field::new(Syntax::VectorType, &[(0, 8, 20)]);

/// The values of `funct3`, which say what the operands are.
const INTEGERS: u32 = 0;
const FLOATS: u32 = 1;
const OTHERS: u32 = 2;
const IMMEDIATE: u32 = 3;
/// Added to one of the first three, it makes the last source a scalar.
const SCALAR: u32 = 4;

const fn masked(name: &'static str, funct3: u32, funct6: u32, fields: &'static [Field], class: Class) -> Row {
    Row::new(name, word(0x57, funct3, funct6 << 1), fields, class).of(V)
}

const fn row(name: &'static str, funct3: u32, funct6: u32, fields: &'static [Field], class: Class) -> Row {
    masked(name, funct3, funct6, fields, class).variant(["", ""], 1 << 25)
}

/// `stem` is `.v`, or `.w` if the first source has lanes of twice the width.
const fn forms(name: &'static str, stem: &'static str, kind: u32, funct6: u32, class: Class) -> [Row; 3] {
    let scalar = match kind {
        FLOATS => row(name, kind + SCALAR, funct6, &[VD, VS2, FS1], class).variant([stem, "f"], 0),
        _ => row(name, kind + SCALAR, funct6, &[VD, VS2, RS1], class).variant([stem, "x"], 0),
    };
    [row(name, kind, funct6, &[VD, VS2, VS1], class).variant([stem, "v"], 0), scalar, Row::ABSENT]
}

const fn with_immediate(name: &'static str, funct6: u32, class: Class) -> [Row; 3] {
    let [vector, scalar, _] = forms(name, ".v", INTEGERS, funct6, class);
    [vector, scalar, row(name, IMMEDIATE, funct6, &[VD, VS2, SIGNED], class).variant([".v", "i"], 0)]
}

const fn with_count(name: &'static str, stem: &'static str, funct6: u32, class: Class) -> [Row; 3] {
    let [vector, scalar, _] = forms(name, stem, INTEGERS, funct6, class);
    [vector, scalar, row(name, IMMEDIATE, funct6, &[VD, VS2, UNSIGNED], class).variant([stem, "i"], 0)]
}

const fn integer(name: &'static str, funct6: u32) -> [Row; 3] {
    forms(name, ".v", INTEGERS, funct6, VectorAlu)
}

const fn other(name: &'static str, funct6: u32, class: Class) -> [Row; 3] {
    forms(name, ".v", OTHERS, funct6, class)
}

const fn float(name: &'static str, funct6: u32, class: Class) -> [Row; 3] {
    forms(name, ".v", FLOATS, funct6, class)
}

const fn only_scalar([_, scalar, immediate]: [Row; 3]) -> [Row; 3] {
    [Row::ABSENT, scalar, immediate]
}

/// These name the source that may be a scalar first.
const fn accumulating(name: &'static str, kind: u32, funct6: u32) -> [Row; 3] {
    let class = if kind == FLOATS { FloatFma } else { VectorMul };
    let [mut vector, mut scalar, absent] = forms(name, ".v", kind, funct6, class);
    vector.fields = &[VD, VS1, VS2];
    scalar.fields = if kind == FLOATS { &[VD, FS1, VS2] } else { &[VD, RS1, VS2] };
    [vector, scalar, absent]
}

const fn unary(name: &'static str, kind: u32, funct6: u32, selector: u32, class: Class) -> Row {
    row(name, kind, funct6, &[VD, VS2], class).variant(["", ""], selector << 15)
}

/// The forms whose result is as wide as the source, twice as wide, and half as wide.
const fn conversion(middle: &'static str, selector: u32) -> [Row; 3] {
    [
        unary("vfcvt", FLOATS, 0x12, selector, FloatConvert).variant([middle, ".v"], 0),
        unary("vfwcvt", FLOATS, 0x12, selector + 8, FloatResize).variant([middle, ".v"], 0),
        unary("vfncvt", FLOATS, 0x12, selector + 16, FloatResize).variant([middle, ".w"], 0),
    ]
}

/// The forms that make lanes two, four and eight times as wide.
const fn extension(name: &'static str, signed: u32) -> [Row; 3] {
    let row = unary(name, OTHERS, 0x12, signed, VectorAlu);
    [
        row.variant([".vf2", ""], 6 << 15),
        row.variant([".vf4", ""], 4 << 15),
        row.variant([".vf8", ""], 2 << 15),
    ]
}

const fn reduction(name: &'static str, funct6: u32) -> Row {
    row(name, OTHERS, funct6, &[VD, VS2, VS1], WideShuffle)
}

const fn logic(name: &'static str, funct6: u32) -> Row {
    row(name, OTHERS, funct6, &[VD, VS2, VS1], VectorAlu)
}

/// The forms for each size of lane.
const fn access(name: &'static str, bits: u32, fields: &'static [Field], class: Class) -> [Row; 4] {
    let row = Row::new(name, bits, fields, class).of(V);
    [
        row.variant(["8", ".v"], 0),
        row.variant(["16", ".v"], 5 << 12),
        row.variant(["32", ".v"], 6 << 12),
        row.variant(["64", ".v"], 7 << 12),
    ]
}

rows! {
    single {
        VSETVLI = masked("vsetvli", 7, 0, &[RD, RS1, VECTOR_TYPE], IntAlu);
        VSETIVLI = masked("vsetivli", 7, 0x30, &[RD, UNSIGNED, VECTOR_TYPE], IntAlu);
        VMV1R = unary("vmv1r.v", IMMEDIATE, 0x27, 0, VectorAlu);
        VMV2R = unary("vmv2r.v", IMMEDIATE, 0x27, 1, VectorAlu);
        VMV_OUT = row("vmv.x.s", OTHERS, 0x10, &[RD, VS2], Transfer);
        VFMV_OUT = row("vfmv.f.s", FLOATS, 0x10, &[FD, VS2], Transfer);
        VFSQRT = unary("vfsqrt.v", FLOATS, 0x13, 0, FloatSqrt);
        VFWCVT = conversion(".f.f", 4)[1];
        VFNCVT = conversion(".f.f", 4)[2];
        VREDSUM = reduction("vredsum.vs", 0);
        VREDAND = reduction("vredand.vs", 1);
        VREDOR = reduction("vredor.vs", 2);
        VREDXOR = reduction("vredxor.vs", 3);
        VREDMINU = reduction("vredminu.vs", 4);
        VREDMIN = reduction("vredmin.vs", 5);
        VREDMAXU = reduction("vredmaxu.vs", 6);
        VREDMAX = reduction("vredmax.vs", 7);
        VMANDN = logic("vmandn.mm", 0x18);
        VMAND = logic("vmand.mm", 0x19);
        VMOR = logic("vmor.mm", 0x1a);
        VMXOR = logic("vmxor.mm", 0x1b);
        VMNAND = logic("vmnand.mm", 0x1d);
    }
    families {
        VLOAD = access("vle", 0x0200_0007, &[VD, BASE], VectorLoad);
        VSTORE = access("vse", 0x0200_0027, &[VD, BASE], VectorStore);
        VLOAD_MASKED = access("vle", 0x07, &[VD, BASE, MASKED], MaskedLoad);
        VSTORE_MASKED = access("vse", 0x27, &[VD, BASE, MASKED], MaskedStore);

        VMV = [
            Row::ABSENT,
            row("vmv.v.x", INTEGERS + SCALAR, 0x17, &[VD, RS1], Transfer),
            row("vmv.v.i", IMMEDIATE, 0x17, &[VD, SIGNED], VectorAlu),
        ];
        VFMV = [Row::ABSENT, row("vfmv.v.f", FLOATS + SCALAR, 0x17, &[VD, FS1], Transfer), Row::ABSENT];
        VMERGE = [
            masked("vmerge.vvm", INTEGERS, 0x17, &[VD, VS2, VS1, CHOOSER], VectorBlend),
            masked("vmerge.vxm", INTEGERS + SCALAR, 0x17, &[VD, VS2, RS1, CHOOSER], VectorBlend),
            masked("vmerge.vim", IMMEDIATE, 0x17, &[VD, VS2, SIGNED, CHOOSER], VectorBlend),
        ];
        VFMERGE = [
            Row::ABSENT,
            masked("vfmerge.vfm", FLOATS + SCALAR, 0x17, &[VD, VS2, FS1, CHOOSER], VectorBlend),
            Row::ABSENT,
        ];
        VRGATHER = with_count("vrgather", ".v", 0x0c, WideShuffle);
        VSLIDEUP = only_scalar(with_count("vslideup", ".v", 0x0e, Shuffle));
        VSLIDEDOWN = only_scalar(with_count("vslidedown", ".v", 0x0f, Shuffle));
        VSLIDE1DOWN = only_scalar(other("vslide1down", 0x0f, Shuffle));
        VFSLIDE1DOWN = only_scalar(float("vfslide1down", 0x0f, Shuffle));

        VADD = with_immediate("vadd", 0x00, VectorAlu);
        VSUB = integer("vsub", 0x02);
        VRSUB = only_scalar(with_immediate("vrsub", 0x03, VectorAlu));
        VMINU = integer("vminu", 0x04);
        VMIN = integer("vmin", 0x05);
        VMAXU = integer("vmaxu", 0x06);
        VMAX = integer("vmax", 0x07);
        VAND = with_immediate("vand", 0x09, VectorAlu);
        VOR = with_immediate("vor", 0x0a, VectorAlu);
        VXOR = with_immediate("vxor", 0x0b, VectorAlu);
        VMSEQ = with_immediate("vmseq", 0x18, VectorAlu);
        VMSNE = with_immediate("vmsne", 0x19, VectorAlu);
        VMSLTU = integer("vmsltu", 0x1a);
        VMSLT = integer("vmslt", 0x1b);
        VMSLEU = with_immediate("vmsleu", 0x1c, VectorAlu);
        VMSLE = with_immediate("vmsle", 0x1d, VectorAlu);
        VSADDU = with_immediate("vsaddu", 0x20, VectorAlu);
        VSADD = with_immediate("vsadd", 0x21, VectorAlu);
        VSSUBU = integer("vssubu", 0x22);
        VSSUB = integer("vssub", 0x23);
        VSLL = with_count("vsll", ".v", 0x25, VectorShift);
        VSRL = with_count("vsrl", ".v", 0x28, VectorShift);
        VSRA = with_count("vsra", ".v", 0x29, VectorShift);
        VNSRL = with_count("vnsrl", ".w", 0x2c, VectorShift);
        VNSRA = with_count("vnsra", ".w", 0x2d, VectorShift);
        VNCLIPU = with_count("vnclipu", ".w", 0x2e, VectorShift);
        VNCLIP = with_count("vnclip", ".w", 0x2f, VectorShift);
        VZEXT = extension("vzext", 0);
        VSEXT = extension("vsext", 1);
        VDIVU = other("vdivu", 0x20, IntDiv);
        VDIV = other("vdiv", 0x21, IntDiv);
        VREMU = other("vremu", 0x22, IntDiv);
        VREM = other("vrem", 0x23, IntDiv);
        VMULHU = other("vmulhu", 0x24, VectorMul);
        VMUL = other("vmul", 0x25, VectorMul);
        VMULH = other("vmulh", 0x27, VectorMul);
        VMACC = accumulating("vmacc", OTHERS, 0x2d);
        VWADDU = other("vwaddu", 0x30, VectorMul);
        VWADD = other("vwadd", 0x31, VectorMul);
        VWSUBU = other("vwsubu", 0x32, VectorMul);
        VWSUB = other("vwsub", 0x33, VectorMul);
        VWADDU_W = forms("vwaddu", ".w", OTHERS, 0x34, VectorMul);
        VWADD_W = forms("vwadd", ".w", OTHERS, 0x35, VectorMul);
        VWMULU = other("vwmulu", 0x38, VectorMul);
        VWMULSU = other("vwmulsu", 0x3a, VectorMul);
        VWMUL = other("vwmul", 0x3b, VectorMul);
        VWMACCU = accumulating("vwmaccu", OTHERS, 0x3c);
        VWMACC = accumulating("vwmacc", OTHERS, 0x3d);

        VFADD = float("vfadd", 0x00, FloatAdd);
        VFSUB = float("vfsub", 0x02, FloatAdd);
        VFRSUB = only_scalar(float("vfrsub", 0x27, FloatAdd));
        VFMUL = float("vfmul", 0x24, FloatMul);
        VFDIV = float("vfdiv", 0x20, FloatDiv);
        VFRDIV = only_scalar(float("vfrdiv", 0x21, FloatDiv));
        VFMIN = float("vfmin", 0x04, FloatCompare);
        VFMAX = float("vfmax", 0x06, FloatCompare);
        VFSGNJ = float("vfsgnj", 0x08, VectorAlu);
        VFSGNJN = float("vfsgnjn", 0x09, VectorAlu);
        VFSGNJX = float("vfsgnjx", 0x0a, VectorAlu);
        VMFEQ = float("vmfeq", 0x18, FloatCompare);
        VMFLE = float("vmfle", 0x19, FloatCompare);
        VMFLT = float("vmflt", 0x1b, FloatCompare);
        VMFGT = only_scalar(float("vmfgt", 0x1d, FloatCompare));
        VMFGE = only_scalar(float("vmfge", 0x1f, FloatCompare));
        VFMADD = accumulating("vfmadd", FLOATS, 0x28);
        VFNMADD = accumulating("vfnmadd", FLOATS, 0x29);
        VFMSUB = accumulating("vfmsub", FLOATS, 0x2a);
        VFNMSUB = accumulating("vfnmsub", FLOATS, 0x2b);
        VFMACC = accumulating("vfmacc", FLOATS, 0x2c);
        VFNMACC = accumulating("vfnmacc", FLOATS, 0x2d);
        VFMSAC = accumulating("vfmsac", FLOATS, 0x2e);
        VFNMSAC = accumulating("vfnmsac", FLOATS, 0x2f);
        VFWADD = float("vfwadd", 0x30, FloatAdd);
        VFWSUB = float("vfwsub", 0x32, FloatAdd);
        VFWMUL = float("vfwmul", 0x38, FloatMul);
        VFWMACC = accumulating("vfwmacc", FLOATS, 0x3c);
        VFCVT_NEAREST = conversion(".x.f", 1);
        VFCVT_TO_UNSIGNED = conversion(".rtz.xu.f", 6);
        VFCVT_TO_SIGNED = conversion(".rtz.x.f", 7);
        VFCVT_FROM_UNSIGNED = conversion(".f.xu", 2);
        VFCVT_FROM_SIGNED = conversion(".f.x", 3);
    }
}
