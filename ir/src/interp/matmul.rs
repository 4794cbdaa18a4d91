//! The meaning of `matmul`, as three plain loops.

use super::machine::{address, known};
use super::{Fault, FaultKind, Lane, Memory};
use crate::eval::{self, Arithmetic, Lanes, Operation};
use crate::{Align, Element, EntityRef, Matmul, MatmulOperands, Matrix, Opcode, Type, Value};

struct Product<'a> {
    memory: &'a mut Memory,
    args: &'a [Lane],
    /// The addresses of C's elements in rising order, and their size.
    written: (Vec<u64>, u64),
    scratch: Lanes,
}

fn apply(opcode: Opcode, from: Type, to: Type, args: &[Lane]) -> Result<Lane, Fault> {
    apply_with(eval::lanewise, opcode, from, to, args)
}

fn apply_with(
    arithmetic: Arithmetic,
    opcode: Opcode,
    from: Type,
    to: Type,
    args: &[Lane],
) -> Result<Lane, Fault> {
    let args = [0, 1, 2].map(|index| args.get(index).copied().unwrap_or(Lane::known(0)));
    Ok(arithmetic(Operation::plain(opcode, from, to), args)?)
}

/// Runs a product. Each multiplication and each element of C takes one unit of fuel.
pub(super) fn run(
    memory: &mut Memory,
    fuel: &mut u64,
    form: Matmul,
    args: &[Lane],
    arithmetic: Arithmetic,
) -> Result<(), Fault> {
    // Here a value is the index of an operand.
    let operands = MatmulOperands::of(&(0..args.len()).map(Value::new).collect::<Vec<_>>());
    let size = |value: Value| known(args[value.index()], "a size").map(|bits| (bits as i64).max(0) as u64);
    let (m, n, k) = (size(operands.m)?, size(operands.n)?, size(operands.k)?);
    let left = fuel.checked_sub(m.saturating_mul(n).saturating_mul(k + 1));
    *fuel = left.ok_or_else(|| Fault::new(FaultKind::OutOfFuel, "the limit on instructions is reached"))?;
    let places = || (0..if n == 0 { 0 } else { m }).flat_map(|i| (0..n).map(move |j| (i, j)));

    let mut product = Product { memory, args, written: (Vec::new(), 0), scratch: Lanes::new() };
    let (mut written, mut starts) = (Vec::new(), Vec::new());
    for (i, j) in places() {
        written.push(product.place(operands.c, form.c, i, j)?);
        let old = product.load(form.c.ty(), written[written.len() - 1])?;
        starts.push(if form.accumulate { old } else { Lane::known(0) });
    }
    written.sort_unstable();
    if written.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Fault::new(FaultKind::Memory, "two elements of the result are in one place"));
    }
    product.written = (written, form.c.ty().bytes().into());

    let ty = form.sum_type();
    let apply = |opcode, args: &[Lane]| apply_with(arithmetic, opcode, ty, ty, args);
    for ((i, j), mut sum) in places().zip(starts) {
        for step in 0..k {
            let a = product.factor(operands.a, form.a, ty, i, step)?;
            let b = product.factor(operands.b, form.b, ty, step, j)?;
            let [multiply, add] =
                if ty.is_int() { [Opcode::Mul, Opcode::Add] } else { [Opcode::FMul, Opcode::FAdd] };
            sum = match form.fused {
                true => apply(Opcode::Fma, &[a, b, sum])?,
                false => apply(add, &[sum, apply(multiply, &[a, b])?])?,
            };
        }
        if let Some(parameters) = operands.requantization {
            sum = product.requantize(form, parameters, sum, j)?;
        }
        let place = product.place(operands.c, form.c, i, j)?;
        product.memory.store_lanes(form.c.ty(), place, &[sum])?;
    }
    Ok(())
}

impl Product<'_> {
    fn offset(&self, base: Value, element: Element, bytes: u64) -> Result<u64, Fault> {
        let base = address(self.args[base.index()], Align::ONE)?;
        address(Lane::known(base.wrapping_add(bytes).into()), Align::of_lane(element.ty()))
    }

    fn place(&self, matrix: Matrix, element: Element, row: u64, column: u64) -> Result<u64, Fault> {
        let times = |stride: Value, count| {
            known(self.args[stride.index()], "a stride").map(|bits| (bits as u64).wrapping_mul(count))
        };
        let bytes = times(matrix.row_stride, row)?.wrapping_add(times(matrix.column_stride, column)?);
        self.offset(matrix.address, element, bytes)
    }

    fn load(&mut self, ty: Type, place: u64) -> Result<Lane, Fault> {
        let (written, size) = &self.written;
        let next = written.partition_point(|&start| start + size <= place);
        if written.get(next).is_some_and(|&start| start < place.saturating_add(ty.bytes().into())) {
            return Err(Fault::new(FaultKind::Memory, "the result overlaps what the product reads"));
        }
        self.scratch.clear();
        self.memory.load_lanes(ty, place, &mut self.scratch).map(|()| self.scratch[0])
    }

    fn factor(
        &mut self,
        matrix: Matrix,
        element: Element,
        to: Type,
        row: u64,
        column: u64,
    ) -> Result<Lane, Fault> {
        let lane = self.load(element.ty(), self.place(matrix, element, row, column)?)?;
        if element.ty() == to { Ok(lane) } else { apply(element.widening(), element.ty(), to, &[lane]) }
    }

    fn requantize(
        &mut self,
        form: Matmul,
        parameters: crate::Requantization,
        mut sum: Lane,
        column: u64,
    ) -> Result<Lane, Fault> {
        let (int, float) = (Type::I32, Type::F32);
        let with = |opcode, a, b: i32| apply(opcode, int, int, &[a, Lane::known((b as u32).into())]);
        if let Some(bias) = parameters.bias {
            let bias = self.load(int, self.offset(bias, Element::I32, 4 * column)?)?;
            sum = apply(Opcode::Add, int, int, &[sum, bias])?;
        }
        if form.relu {
            sum = with(Opcode::SMax, sum, 0)?;
        }
        let scale = match form.column_scales {
            true => self.load(float, self.offset(parameters.scale, Element::F32, 4 * column)?)?,
            false => self.args[parameters.scale.index()],
        };
        let scaled = apply(Opcode::FMul, float, float, &[apply(Opcode::SToF, int, float, &[sum])?, scale])?;
        let rounded =
            apply(Opcode::FToSSat, float, int, &[apply(Opcode::RoundEven, float, float, &[scaled])?])?;
        let moved = apply(Opcode::SAddSat, int, int, &[rounded, self.args[parameters.zero_point.index()]])?;
        let least = if form.c == Element::U8 { 0 } else { -128 };
        let clamped = with(Opcode::SMin, with(Opcode::SMax, moved, least)?, least + 255)?;
        apply(Opcode::Trunc, int, Type::I8, &[clamped])
    }
}
