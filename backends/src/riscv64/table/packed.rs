//! The ET-SOC's own instructions. Mask `m0` says which lanes they work on.

use hemi_microarch::Class::{self, *};
use hemi_microarch::Feature::Xaifet;

use super::*;
use crate::riscv64::encoding::rows;

const MD: Field = Field::new(Syntax::Mask, &[(0, 3, 7)]);
const BYTE: Field = Field::new(Syntax::Unsigned, &[(0, 3, 12), (3, 5, 20)]);
const COUNT: Field = RS2.spelled(Syntax::Unsigned);
const LANE: Field = Field::new(Syntax::Unsigned, &[(0, 3, 20)]);
const SMALL: Field = Field::new(Syntax::Signed, &[(0, 5, 20), (5, 5, 27)]);
const LARGE: Field = Field::new(Syntax::Signed, &[(0, 20, 12)]);
const INDEXED: Field = RS2.spelled(Syntax::Base);
const CONTROL: Field = Field::new(Syntax::Unsigned, &[(0, 12, 20)]);

const fn row(name: &'static str, bits: u32, fields: &'static [Field], class: Class) -> Row {
    Row::new(name, bits, fields, class).of(Xaifet)
}

const fn binary(name: &'static str, funct7: u32, funct3: u32, class: Class) -> Row {
    row(name, word(0x7b, funct3, funct7), &[FD, FS1, FS2], class)
}

const fn unary(name: &'static str, funct7: u32, funct3: u32, selector: u32, class: Class) -> Row {
    row(name, word(0x7b, funct3, funct7) | selector << 20, &[FD, FS1], class)
}

const fn rounding(name: &'static str, funct7: u32, selector: u32) -> Row {
    row(name, word(0x7b, 0, funct7) | selector << 20, &[FD, FS1, ROUNDING], FloatConvert)
}

const fn shift(name: &'static str, funct3: u32) -> Row {
    row(name, word(0x7b, funct3, 0x27), &[FD, FS1, COUNT], VectorShift)
}

const fn fused(name: &'static str, signs: u32) -> Row {
    row(name, word(0x5b, DYNAMIC, signs), &[FD, FS1, FS2, FS3], FloatFma)
}

const fn indexed(name: &'static str, funct7: u32, class: Class) -> Row {
    row(name, word(0x0b, 1, funct7), &[FD, FS1, INDEXED], class)
}

/// The forms for 64 bits and for 32, which the whole chip sees.
const fn atomic(name: &'static str, funct7: u32) -> [Row; 2] {
    let row = row(name, word(0x3b, 2, funct7 + 1), &[RD, RS2, BASE], Call);
    [row.variant([".d", ""], 1 << 12), row.variant([".w", ""], 0)]
}

rows! {
    single {
        CSRRW = row("csrrw", word(0x73, 1, 0), &[RD, CONTROL, RS1], Call);
        CSRRS = row("csrrs", word(0x73, 2, 0), &[RD, CONTROL, RS1], Call);

        FLQ2 = row("flq2", word(0x07, 5, 0), &[FD, LOAD_OFFSET, BASE], VectorLoad);
        FSQ2 = row("fsq2", word(0x27, 5, 0), &[FS2, STORE_OFFSET, BASE], VectorStore);
        FLW_PS = row("flw.ps", word(0x0b, 2, 0), &[FD, LOAD_OFFSET, BASE], VectorLoad);
        FSW_PS = row("fsw.ps", word(0x0b, 6, 0), &[FS2, STORE_OFFSET, BASE], VectorStore);
        FBC_PS = row("fbc.ps", word(0x0b, 0, 0), &[FD, LOAD_OFFSET, BASE], VectorLoad);
        FBCX_PS = row("fbcx.ps", word(0x0b, 3, 0), &[FD, RS1], Transfer);
        FBCI_PI = row("fbci.pi", 0x5f, &[FD, LARGE], VectorAlu);
        FMVS_X_PS = row("fmvs.x.ps", word(0x7b, 2, 0x70), &[RD, FS1, LANE], Transfer);
        FSWIZZ_PS = row("fswizz.ps", word(0x7b, 0, 0x73), &[FD, FS1, BYTE], Shuffle);
        FCMOV_PS = row("fcmov.ps", word(0x3f, 2, 2), &[FD, FS1, FS2, FS3], VectorBlend);
        FCMOVM_PS = row("fcmovm.ps", word(0x77, 0, 0), &[FD, FS1, FS2], VectorBlend);
        MOV_M_X = row("mov.m.x", word(0x7b, 0, 0x2b), &[MD, RS1, BYTE], IntAlu);
        MOVA_X_M = row("mova.x.m", word(0x7b, 0, 0x6b), &[RD], Transfer);
        FSETM_PI = row("fsetm.pi", word(0x7b, 4, 0x53), &[MD, FS1], VectorAlu);

        FADD_PS = binary("fadd.ps", 0x00, DYNAMIC, FloatAdd);
        FSUB_PS = binary("fsub.ps", 0x04, DYNAMIC, FloatAdd);
        FMUL_PS = binary("fmul.ps", 0x08, DYNAMIC, FloatMul);
        FMADD_PS = fused("fmadd.ps", 0);
        FMSUB_PS = fused("fmsub.ps", 1);
        FNMSUB_PS = fused("fnmsub.ps", 2);
        FNMADD_PS = fused("fnmadd.ps", 3);
        FSGNJ_PS = binary("fsgnj.ps", 0x10, 0, VectorAlu);
        FSGNJN_PS = binary("fsgnjn.ps", 0x10, 1, VectorAlu);
        FSGNJX_PS = binary("fsgnjx.ps", 0x10, 2, VectorAlu);
        FMIN_PS = binary("fmin.ps", 0x14, 0, FloatCompare);
        FMAX_PS = binary("fmax.ps", 0x14, 1, FloatCompare);
        FLE_PS = binary("fle.ps", 0x50, 0, FloatCompare);
        FLT_PS = binary("flt.ps", 0x50, 1, FloatCompare);
        FEQ_PS = binary("feq.ps", 0x50, 2, FloatCompare);
        FROUND_PS = rounding("fround.ps", 0x2c, 1);
        FCVT_PW_PS = rounding("fcvt.pw.ps", 0x60, 0);
        FCVT_PWU_PS = rounding("fcvt.pwu.ps", 0x60, 1);
        FCVT_PS_PW = unary("fcvt.ps.pw", 0x68, DYNAMIC, 0, FloatConvert);
        FCVT_PS_PWU = unary("fcvt.ps.pwu", 0x68, DYNAMIC, 1, FloatConvert);
        FCVT_PS_F16 = unary("fcvt.ps.f16", 0x68, 0, 10, FloatConvert);
        FCVT_F16_PS = unary("fcvt.f16.ps", 0x6c, 0, 9, FloatConvert);

        FADDI_PI = row("faddi.pi", word(0x3f, 0, 2), &[FD, FS1, SMALL], VectorAlu);
        FANDI_PI = row("fandi.pi", word(0x3f, 1, 2), &[FD, FS1, SMALL], VectorAlu);
        FADD_PI = binary("fadd.pi", 0x03, 0, VectorAlu);
        FSUB_PI = binary("fsub.pi", 0x07, 0, VectorAlu);
        FNOT_PI = unary("fnot.pi", 0x03, 2, 0, VectorAlu);
        FXOR_PI = binary("fxor.pi", 0x03, 4, VectorAlu);
        FOR_PI = binary("for.pi", 0x03, 6, VectorAlu);
        FAND_PI = binary("fand.pi", 0x03, 7, VectorAlu);
        FSLL_PI = binary("fsll.pi", 0x03, 1, VectorShift);
        FSRL_PI = binary("fsrl.pi", 0x03, 5, VectorShift);
        FSRA_PI = binary("fsra.pi", 0x07, 5, VectorShift);
        FSLLI_PI = shift("fslli.pi", 1);
        FSRLI_PI = shift("fsrli.pi", 5);
        FSRAI_PI = shift("fsrai.pi", 7);
        FMUL_PI = binary("fmul.pi", 0x0b, 0, VectorMul);
        FMULH_PI = binary("fmulh.pi", 0x0b, 1, VectorMul);
        FMULHU_PI = binary("fmulhu.pi", 0x0b, 2, VectorMul);
        FMIN_PI = binary("fmin.pi", 0x17, 0, VectorAlu);
        FMAX_PI = binary("fmax.pi", 0x17, 1, VectorAlu);
        FMINU_PI = binary("fminu.pi", 0x17, 2, VectorAlu);
        FMAXU_PI = binary("fmaxu.pi", 0x17, 3, VectorAlu);
        FLT_PI = binary("flt.pi", 0x53, 1, VectorAlu);
        FEQ_PI = binary("feq.pi", 0x53, 2, VectorAlu);
        FLTU_PI = binary("fltu.pi", 0x53, 3, VectorAlu);
    }
    families {
        // By the logarithm of the lane's size.
        GATHER = [indexed("fgb.ps", 0x24, MaskedLoad), indexed("fgh.ps", 0x28, MaskedLoad), indexed("fgw.ps", 0x30, MaskedLoad)];
        SCATTER = [indexed("fscb.ps", 0x64, MaskedStore), indexed("fsch.ps", 0x68, MaskedStore)];

        AMOADDG = atomic("amoaddg", 0x00);
        AMOSWAPG = atomic("amoswapg", 0x04);
        AMOXORG = atomic("amoxorg", 0x10);
        AMOORG = atomic("amoorg", 0x20);
        AMOANDG = atomic("amoandg", 0x30);
        AMOCMPSWAPG = atomic("amocmpswapg", 0x78);
    }
}
