//! One tile of a matrix product, on the ET-SOC's tensor unit.
//!
//! The optimizer leaves only these `matmul`s: C has 16 dense rows of 16 elements; the rows of A and B are dense,
//! and lie a multiple of 64 bytes apart; A starts at such a multiple, and B at one of its rows' size; and the depth
//! is a positive multiple of the elements in four bytes. To requantize there is a bias and a scale for each column.
//!
//! The sums fill all 32 float registers, two for each row. One instruction, [`Kind::Tensor`], loops over the depth
//! and has those registers as its results, so the allocator moves every other value out of its way.

use hemi_ir::{Element, InstData, Matmul, MatmulOperands, Requantization, Type};
use hemi_microarch::Class;

use super::Select;
use super::emit::{Emit, put};
use super::inst::{Kind, SCRATCH, Test, ZERO};
use super::memory::Address;
use super::packed::WORDS;
use super::setting::Need;
use super::table::*;
use crate::machine::code::{Operand, Reg, Traits};

/// The rows of a tile, and the most groups of factors that one operation takes.
const SIDE: i64 = 16;
const LINE: i32 = 64;

/// The control registers.
const MACHINE_CACHE: i32 = 0x7e0;
const EVICT_WAY: i32 = 0x7f9;
const FMA: i32 = 0x801;
const QUANTIZE: i32 = 0x806;
const ERRORS: i32 = 0x808;
const USER_CACHE: i32 = 0x810;
const WAIT: i32 = 0x830;
const LOAD: i32 = 0x83f;
const EVICT: i32 = 0x89f;

/// The events to wait for.
const LOADED: i64 = 0;
const EVICTED: i64 = 6;
const MULTIPLIED: i64 = 7;
const QUANTIZED: i64 = 10;

/// The first lines of the scratchpad for B and for the parameters of requantization. A starts at 0.
const B_LINE: i64 = 16;
const PARAMETER_LINE: i64 = 32;
/// The fields of a descriptor that ask for 16 rows of 16 columns.
const WHOLE_TILE: i64 = 3 << 55 | (SIDE - 1) << 51;

/// The logarithm of how many factors of each matrix one step takes.
fn group_log(form: Matmul) -> u32 {
    2 - form.a.ty().bytes().ilog2()
}

impl Select<'_> {
    pub(super) fn tile(&mut self, data: &InstData, form: Matmul) {
        let MatmulOperands { c, a, b, k, requantization, .. } = MatmulOperands::of(&data.args);
        let (log, is_integer) = (group_log(form), form.sum_type() == Type::I32);
        let [depth, b_stride, c_stride] = [k, b.row_stride, c.row_stride].map(|value| self.reg(value));
        let parameters = requantization.map(|parameters| self.parameter_lines(parameters));
        // Integer sums always start from zero, in a buffer of the unit's own.
        let loads_sums = form.accumulate && !is_integer;
        let unsigned = i64::from(form.a == Element::U8) << 21 | i64::from(form.b == Element::U8) << 22;
        let operation =
            WHOLE_TILE | unsigned | B_LINE << 12 | [0, 1, 3][log as usize] << 1 | i64::from(!loads_sums);

        let changed = [
            self.reg(a.address),
            self.reg(b.address),
            self.op(&SRLI[0], (depth, log)),
            self.integer_constant(operation),
        ];
        let kept = [
            self.reg(a.row_stride),
            b_stride,
            self.op(&SLLI[0], (b_stride, log)),
            self.integer_constant([0, 2, 1][log as usize] << 59 | B_LINE << 53),
            self.integer_constant(1 << 58),
        ];
        let mut operands: Vec<Operand> = (0..6).map(|_| Operand::write(self.new_reg(Type::I64))).collect();
        operands.extend(changed.into_iter().chain(kept).chain(parameters).map(Operand::read_late));
        if loads_sums {
            self.for_each_part(c.address, c_stride, |s, number, place| {
                operands.push(Operand::read(s.load(WORDS, place, true)).fixed(number));
            });
        }
        let sums: [Reg; 32] = std::array::from_fn(|_| self.new_reg(WORDS));
        operands.extend(sums.iter().zip(0..).map(|(&sum, number)| Operand::write(sum).fixed(number)));
        self.pseudo(Kind::Tensor(form), Need::Nothing, &operands, Traits::BARRIER, Class::Call);

        self.for_each_part(c.address, c_stride, |s, number, place| {
            let mut sum = sums[usize::from(number)];
            if form.accumulate && is_integer {
                let old = s.load(WORDS, place, true);
                sum = s.packed(&FADD_PI, WORDS, (sum, old));
            }
            match form.requantizes() {
                true if number % 2 == 1 => {}
                true => s.store(Type::I32.with_lanes(4), place, sum.into(), true),
                false => s.store(WORDS, place, sum.into(), true),
            }
        });
    }

    /// Visits the half rows of a tile of sums, with the numbers of their registers.
    fn for_each_part(
        &mut self,
        start: hemi_ir::Value,
        stride: Reg,
        mut visit: impl FnMut(&mut Self, u8, Address),
    ) {
        let mut row = self.reg(start);
        for number in (0..32).step_by(2) {
            visit(self, number, Address::at(row));
            visit(self, number + 1, Address { offset: WORDS.bytes() as i32, ..Address::at(row) });
            row = self.op(&ADD[0], (row, stride));
        }
    }

    /// The address of three lines: the biases, the scales, and copies of the zero point.
    fn parameter_lines(&mut self, Requantization { bias, scale, zero_point, .. }: Requantization) -> Reg {
        let area = self.code.needs.new_slot(3 * LINE as u32, LINE as u32);
        let arrays = [bias.expect("a tile has biases"), scale].map(|array| self.reg(array));
        let zero_point = self.reg(zero_point);
        let zero_points = self.packed(&FBCX_PS, WORDS, (zero_point,));
        for part in 0..6 {
            let offset = (part % 2 * WORDS.bytes()) as i32;
            let words = match arrays.get(part as usize / 2) {
                Some(&array) => self.load(WORDS, Address { offset, ..Address::at(array) }, true),
                None => zero_points,
            };
            self.store(WORDS, Address::on_stack(area, part * WORDS.bytes()), words.into(), true);
        }
        self.address_in_register(Address::on_stack(area, 0))
    }
}

impl Emit<'_> {
    fn command(&mut self, register: i32, value: u8) {
        put!(self, CSRRW, ZERO, register, value);
    }

    fn command_constant(&mut self, register: i32, value: i64) {
        if value != 0 {
            self.integer(SCRATCH, value);
        }
        self.command(register, if value == 0 { ZERO } else { SCRATCH });
    }

    /// Encodes a [`Kind::Tensor`]. The unit takes each stride from the scratch register.
    pub(super) fn tensor(&mut self, form: Matmul, operand: impl Fn(usize) -> u8) {
        let [a, b, groups_left, operation, groups, descriptor] = std::array::from_fn(&operand);
        let [a_stride, b_stride, group_stride, b_load, eviction] =
            std::array::from_fn(|index| operand(10 + index));
        let [ready, again, counted, done] = [(); 4].map(|()| self.assembler.new_label());
        let equal = |a, b| Test(Test::<u8>::EQUAL, [a, b]);

        (0..4).for_each(|index| put!(self, ADDI[0], operand(index), operand(6 + index)));
        // Only machine mode can turn the scratchpad on, so other modes must find it so.
        put!(self, CSRRS, descriptor, USER_CACHE, ZERO);
        put!(self, ANDI, descriptor, descriptor, 2);
        self.assembler.branch(equal(descriptor, ZERO).not(), ready);
        // The scratchpad takes the place of the cache, whose four ways of 16 sets must be empty by then.
        put!(self, FENCE, 3, 3);
        for way in 0..4 {
            put!(self, ADDI[0], descriptor, eviction, way << 6 | 15);
            self.command(EVICT_WAY, descriptor);
        }
        self.command_constant(WAIT, EVICTED);
        [1, 3].into_iter().for_each(|mode| self.command_constant(MACHINE_CACHE, mode));
        self.assembler.bind(ready);
        self.command(ERRORS, ZERO);
        put!(self, FENCE, 3, 3);

        self.assembler.bind(again);
        put!(self, ADDI[0], groups, ZERO, SIDE as i32);
        self.assembler.branch(Test(Test::<u8>::LESS, [groups, groups_left]), counted);
        put!(self, ADDI[0], groups, groups_left);
        if form.sum_type() == Type::I32 {
            // The last operation moves the sums to the registers.
            put!(self, LUI, descriptor, 1 << 11);
            put!(self, OR, operation, operation, descriptor);
        }
        self.assembler.bind(counted);
        put!(self, SUB[0], groups_left, groups_left, groups);
        put!(self, ADDI[0], groups, groups, -1);

        // The unit reads past the first-level cache, which may hold newer bytes.
        put!(self, ADDI[0], SCRATCH, group_stride);
        put!(self, ANDI, descriptor, b, -LINE);
        put!(self, OR, descriptor, descriptor, groups);
        put!(self, OR, descriptor, descriptor, eviction);
        for row in 0..1 << group_log(form) {
            if row > 0 {
                put!(self, ADD[0], descriptor, descriptor, b_stride);
            }
            self.command(EVICT, descriptor);
        }
        self.load_lines([a, a_stride, descriptor, eviction], SIDE as i32, 0);
        put!(self, ADDI[0], SCRATCH, b_stride);
        put!(self, OR, descriptor, b, b_load);
        put!(self, OR, descriptor, descriptor, groups);
        self.command(LOAD, descriptor);
        self.command_constant(WAIT, LOADED);

        put!(self, SLLI[0], descriptor, groups, 47);
        put!(self, OR, descriptor, descriptor, operation);
        self.command(FMA, descriptor);
        put!(self, ANDI, operation, operation, -2);
        put!(self, ADDI[0], a, a, LINE);
        put!(self, SLLI[0], descriptor, group_stride, SIDE.ilog2() as i32);
        put!(self, ADD[0], b, b, descriptor);
        self.command_constant(WAIT, MULTIPLIED);
        self.assembler.branch(equal(groups_left, ZERO).not(), again);

        if form.requantizes() {
            put!(self, ADDI[0], groups, ZERO, LINE);
            self.load_lines([operand(15), groups, descriptor, eviction], 3, PARAMETER_LINE);
            self.command_constant(WAIT, LOADED);
            self.command_constant(QUANTIZE, WHOLE_TILE | PARAMETER_LINE << 45 | quantization_steps(form));
            self.command_constant(WAIT, QUANTIZED);
        }
        put!(self, CSRRS, descriptor, ERRORS, ZERO);
        self.assembler.branch(equal(descriptor, ZERO), done);
        put!(self, UNIMP);
        self.assembler.bind(done);
    }

    /// Writes so many lines back from the cache, and starts to load them into the scratchpad from line `first` on.
    fn load_lines(&mut self, [address, stride, descriptor, eviction]: [u8; 4], count: i32, first: i64) {
        put!(self, ADDI[0], SCRATCH, stride);
        put!(self, OR, descriptor, address, eviction);
        put!(self, ADDI[0], descriptor, descriptor, count - 1);
        self.command(EVICT, descriptor);
        self.command_constant(WAIT, EVICTED);
        put!(self, XOR, descriptor, descriptor, eviction);
        if first != 0 {
            self.integer(SCRATCH, first << 53);
            put!(self, OR, descriptor, descriptor, SCRATCH);
        }
        put!(self, ADDI[0], SCRATCH, stride);
        self.command(LOAD, descriptor);
    }
}

/// The steps of requantization, four bits each and the first lowest. Each that needs a line takes the next.
fn quantization_steps(form: Matmul) -> i64 {
    const TO_FLOAT: i64 = 1;
    const TO_INTEGER: i64 = 2;
    const RECTIFY: i64 = 3;
    const ADD_LINE: i64 = 4;
    const MULTIPLY_LINE: i64 = 6;
    const PACK: i64 = 10;
    let saturate = if form.c == Element::U8 { 9 } else { 8 };
    let steps = [ADD_LINE, RECTIFY, TO_FLOAT, MULTIPLY_LINE, TO_INTEGER, ADD_LINE, saturate, PACK];
    steps
        .into_iter()
        .rev()
        .filter(|&step| step != RECTIFY || form.relu)
        .fold(0, |later, step| later << 4 | step)
}
