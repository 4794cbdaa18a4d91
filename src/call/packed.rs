//! Calls from generated code whose arguments and results lie packed in memory, as [`Datum`]s do.

use crate::{Access, Align, Datum, FunctionBuilder, IntCond, Signature, Type, Value};

/// The type that stands for `ty` in memory, the same on every target.
fn stored(ty: Type) -> Type {
    if ty.is_ptr() {
        ty.with_lane(Type::I64)
    } else if ty.is_bool() {
        ty.with_lane(Type::I8)
    } else {
        ty
    }
}

/// Appends a call of `function` with the arguments at `from`, whose results go to `to`.
pub(crate) fn call(
    b: &mut FunctionBuilder<'_>,
    function: Value,
    signature: &Signature,
    from: Value,
    to: Value,
) {
    let unaligned = Access::aligned(Align::ONE);
    let (mut arguments, mut offset) = (Vec::new(), 0);
    for ty in signature.param_types() {
        let address = b.ptradd(from, offset);
        let value = b.load_with(stored(ty), address, unaligned);
        arguments.push(match ty {
            _ if ty.is_bool() => b.icmp(IntCond::Ne, value, 0),
            _ if ty.is_ptr() => b.bitcast(value, ty),
            _ => value,
        });
        offset += stored(ty).bytes();
    }
    offset = 0;
    for (value, ty) in
        b.call_indirect(function, signature, &arguments).into_iter().zip(signature.result_types())
    {
        let value = match ty {
            _ if ty.is_bool() => b.zext(value, Type::I8),
            _ if ty.is_ptr() => b.bitcast(value, stored(ty)),
            _ => value,
        };
        let address = b.ptradd(to, offset);
        b.store_with(address, value, unaligned);
        offset += stored(ty).bytes();
    }
}

/// The bytes that values of these types take.
pub(crate) fn size(types: impl Iterator<Item = Type>) -> usize {
    types.map(|ty| stored(ty).bytes() as usize).sum()
}

/// The results that [`call`] left in `bytes`.
pub(crate) fn results(signature: &Signature, mut bytes: &[u8]) -> Vec<Datum> {
    let next = |ty| {
        let (value, rest) = bytes.split_at(stored(ty).bytes() as usize);
        bytes = rest;
        Datum::from_bytes(ty, value)
    };
    signature.result_types().map(next).collect()
}
