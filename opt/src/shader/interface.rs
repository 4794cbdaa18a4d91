//! How an entry point gets its arguments and gives its results.
//!
//! Each `ptr` parameter is a buffer. The other parameters make one [`Record`], which is the push constants if
//! it is small, and else the next buffer. The results make another, in the last buffer.

use hemi_ir::{Access, Align, Cursor, Function, IntCond, Opcode, Param, Passing, Signature, Type, Value};

use super::flatten;

/// Values laid out as the members of a C struct. A vector is an array, and a `bool` a byte.
#[derive(Clone, Debug)]
pub struct Record {
    /// Where each value starts.
    pub offsets: Vec<u32>,
    /// The bytes of all, rounded up to whole words.
    pub size: u32,
}

impl Record {
    /// Lays out values of these types.
    pub fn new(types: impl Iterator<Item = Type>) -> Record {
        let mut end = 0u32;
        let place = |ty: Type| {
            let offset = end.next_multiple_of(ty.lane_bytes());
            end = offset + ty.bytes();
            offset
        };
        Record { offsets: types.map(place).collect(), size: end.next_multiple_of(4) }
    }

    /// The record of the parameters that are no buffers.
    pub fn of_arguments(signature: &Signature) -> Record {
        Record::new(signature.param_types().filter(|&ty| ty != Type::PTR))
    }

    /// Whether every Vulkan device has room for it in the push constants.
    pub fn fits_push_constants(&self) -> bool {
        self.size <= 128
    }
}

fn stored(ty: Type) -> Type {
    if ty.is_bool() { ty.with_lane(Type::I8) } else { ty }
}

/// The entry point that runs `body`.
pub(super) fn wrap(body: &Function) -> Function {
    let (arguments, results) =
        (Record::of_arguments(&body.signature), Record::new(body.signature.result_types()));
    let mut func = Function::new(body.symbol, Signature::default());
    let add_param = |func: &mut Function, passing| {
        let mut param = Param::from(Type::PTR);
        param.passing = passing;
        func.signature.params.push(param);
        func.add_param(func.entry(), Type::PTR)
    };
    let mut add_buffer = |is_needed: bool| is_needed.then(|| add_param(&mut func, Passing::Direct));
    let buffers: Vec<Option<Value>> =
        body.signature.param_types().map(|ty| add_buffer(ty == Type::PTR)).collect();
    let (from, to) = (add_buffer(!arguments.fits_push_constants()), add_buffer(results.size > 0));
    let by_value = Passing::ByValue { size: arguments.size, align: Align::of_lane(Type::I128) };
    let from = from.or_else(|| (arguments.size > 0).then(|| add_param(&mut func, by_value)));

    let (entry, mut offsets) = (func.entry(), arguments.offsets.into_iter());
    let at = &mut Cursor::new(&mut func, entry, body.loc(body.insts(body.entry())[0]));
    let argument = |(buffer, ty): (Option<Value>, Type)| {
        buffer.unwrap_or_else(|| {
            let (record, offset) = from.zip(offsets.next()).expect("the record has the argument");
            let address = at.ptradd(record, offset);
            let value = at.load(stored(ty), address, Access::of(stored(ty)));
            if ty.is_bool() { at.icmp(IntCond::Ne, value, 0) } else { value }
        })
    };
    let args: Vec<Value> = buffers.into_iter().zip(body.signature.param_types()).map(argument).collect();
    for (value, offset) in flatten::splice(at, body, &args).into_iter().zip(results.offsets) {
        let (ty, address) = (stored(at.ty(value)), at.ptradd(to.expect("results have a buffer"), offset));
        let value = at.convert(Opcode::ZExt, value, ty);
        at.store(address, value, Access::of(ty));
    }
    at.terminate(Opcode::Return, &[], []);
    func
}
