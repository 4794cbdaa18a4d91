//! Operations that mix lanes: reductions, dot products and masked accesses.

use hemi_ir::{Access, Align, Cursor, Flags, Imm, InstData, Opcode, Type, Value};
use hemi_microarch::Shape;

use super::{Target, as_mask, int_type};

pub(super) fn expand(c: &mut Cursor, target: Target, data: &InstData, result: Type) -> Value {
    match (data.opcode, &data.imm) {
        (_, &Imm::Reduce(step)) => halve(c, target, step, data.flags, data.args[0]),
        (Opcode::SDot | Opcode::UDot | Opcode::USDot, _) => dot(c, target, data),
        (Opcode::MaskBits, _) => {
            let (mask, none) = (as_mask(c, data.args[0]), c.func.int(result, 0));
            (0..c.ty(mask).lanes()).fold(none, |bits, lane| {
                let on = c.extract(mask, lane);
                let bit = c.convert(Opcode::ZExt, on, result);
                let bit = c.shl(bit, lane as u32);
                c.or(bits, bit)
            })
        }
        (opcode, _) => unreachable!("every model has `{opcode}`"),
    }
}

/// One step of a reduction, in the order that the IR defines, and the reduction of what is left.
fn halve(c: &mut Cursor, target: Target, step: Opcode, flags: Flags, a: Value) -> Value {
    let lanes = c.ty(a).lanes();
    if lanes == 2 && c.ty(a).is_int() && target.has(step, c.ty(a)) {
        // Only one integer then leaves the vector registers.
        let high = c.permute(a, [1, 1]);
        let both = c.op(step, flags, &[a, high]);
        return c.extract(both, 0);
    }
    let (pairs, left) = (lanes / 2, lanes.div_ceil(2));
    let (low, high) = (c.permute(a, 0..pairs), c.permute(a, left..lanes));
    let mut rest = c.op(step, flags, &[low, high]);
    if left == 1 {
        return rest;
    }
    if left > pairs {
        let roomy = if pairs == 1 { c.splat(rest, left) } else { c.permute(rest, (0..pairs).chain([0])) };
        let unpaired = c.extract(a, pairs);
        rest = c.insert(roomy, pairs, unpaired);
    }
    c.reduce(step, flags, rest)
}

/// Extends the even and the odd lanes in place to twice their width, and adds the products of each.
fn dot(c: &mut Cursor, target: Target, data: &InstData) -> Value {
    let (sums, factors) = (c.ty(data.args[0]), c.ty(data.args[1]));
    let width = factors.lane_bits();
    if data.opcode == Opcode::USDot && target.needs_no_expansion(Shape::from_to(Opcode::SDot, factors, sums))
    {
        // With its top bit flipped, an unsigned factor reads as a signed one that is less by half the range.
        let (top_bit, zero) = (c.like(data.args[1], 1 << (width - 1)), c.func.int(sums, 0));
        let lowered = c.xor(data.args[1], top_bit);
        let sum = c.op(Opcode::SDot, Flags::NONE, &[data.args[0], lowered, data.args[2]]);
        let lack = c.op(Opcode::SDot, Flags::NONE, &[zero, top_bit, data.args[2]]);
        return c.sub(sum, lack);
    }
    let pairs = int_type(factors, 2 * width).with_lanes(factors.lanes() / 2);
    let signs = [data.opcode == Opcode::SDot, data.opcode != Opcode::UDot];
    let [a, b] = [0, 1].map(|index| {
        let both = c.bitcast(data.args[1 + index], pairs);
        if !signs[index] {
            return [c.and(both, factors.lane_ones()), c.lshr(both, width)];
        }
        [c.shl(both, width), both].map(|upper| c.ashr(upper, width))
    });
    a.into_iter().zip(b).fold(data.args[0], |sum, (a, b)| {
        if pairs != sums {
            return c.op(Opcode::SDot, Flags::NONE, &[sum, a, b]);
        }
        let products = c.mul(a, b);
        c.add(sum, products)
    })
}

/// Does masked accesses lane by lane without branches: a lane that is off goes to a spare slot.
#[derive(Default)]
pub(super) struct Masked {
    spare: Option<Value>,
}

impl Masked {
    /// Expands a load or store of a `ty`, and gives the result of a load.
    pub fn expand(&mut self, c: &mut Cursor, data: &InstData, ty: Type) -> Option<Value> {
        let lane_align = Align::of_lane(Type::I128);
        let spare = *self.spare.get_or_insert_with(|| c.func.create_slot(Type::I128.bytes(), lane_align));
        let whole = data.access().expect("a masked access has its facts");
        let mut access = Access::aligned(whole.align.at_offset(ty.lane_bytes().into()));
        access.volatile = whole.volatile;
        let mask = as_mask(c, data.args[data.args.len() - 1]);
        let mut loaded = Vec::new();
        for lane in 0..ty.lanes() {
            let (on, address) =
                (c.extract(mask, lane), c.ptradd(data.args[0], lane as u32 * ty.lane_bytes()));
            let address = c.select(on, address, spare);
            if data.opcode == Opcode::MaskedLoad {
                loaded.push(c.load(ty.lane(), address, access));
            } else {
                let value = c.extract(data.args[1], lane);
                c.store(address, value, access);
            }
        }
        (!loaded.is_empty()).then(|| {
            let loaded = c.pack(&loaded);
            c.select(mask, loaded, 0)
        })
    }
}
