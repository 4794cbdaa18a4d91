//! The entry that an executor adds to a module.
//!
//! It takes the address of a frame: the next frame's address or 0, the number of a function, and then that
//! function's results and its arguments, packed. It makes the calls of a whole chain of frames.

use crate::call::packed;
use crate::{
    Access, Align, Call, Data, FunctionBuilder, Inlining, IntCond, Linkage, Module, Result, Signature,
    Symbol, Type, Value,
};

/// The entry's name. It is `void (void *)` in C.
pub(super) const ENTRY: &str = "hemi_run_frames";
/// The bytes of a frame before its results.
pub(super) const HEADER: usize = 16;

/// Adds the entry, and gives the number of each call's function. The calls must suit the module.
pub(super) fn add(module: &mut Module, calls: &[Call]) -> Result<Vec<u32>> {
    let variables = variables(module)?;
    let mut callers: Vec<Symbol> = Vec::new();
    let mut known = std::collections::HashMap::new();
    let mut numbers = Vec::new();
    for name in calls.iter().map(Call::function) {
        if !known.contains_key(name) {
            known.insert(name, callers.len() as u32);
            callers.push(add_caller(module, name, callers.len())?);
        }
        numbers.push(known[name]);
    }

    let entry = module.declare_function(ENTRY, Linkage::Global, Signature::new(&[Type::PTR], &[]))?;
    let mut b = module.build(entry);
    let [first] = b.params();
    variables.iter().for_each(|variable| variable.copy(&mut b, false));
    let (start, end) = (b.create_block(&[Type::PTR]), b.create_block(&[]));
    b.jump(start, &[first]);
    b.switch_to(start);
    let frame = b.block_params(start)[0];
    let number = b.ptradd(frame, 8);
    let number = b.load(Type::I32, number);
    let cases: Vec<_> = (0..callers.len()).map(|number| (number as i128, b.create_block(&[]))).collect();
    b.switch(number, &cases, end);
    for (&(_, block), &caller) in cases.iter().zip(&callers) {
        b.switch_to(block);
        b.call(caller, &[frame]);
        b.jump(end, &[]);
    }
    b.switch_to(end);
    variables.iter().for_each(|variable| variable.copy(&mut b, true));
    let next = b.load(Type::I64, frame);
    let (goes_on, next, done) =
        (b.icmp(IntCond::Ne, next, 0), b.bitcast(next, Type::PTR), b.create_block(&[]));
    b.branch_with(goes_on, (start, &[next]), (done, &[]));
    b.switch_to(done);
    b.ret(&[]);
    b.finish().map(|()| numbers)
}

/// Adds a function that calls another with what a frame holds.
fn add_caller(module: &mut Module, name: &str, number: usize) -> Result<Symbol> {
    let (callee, signature) =
        module.symbol(name).zip(module.signature(name).cloned()).expect("the call was checked");
    let caller = module.declare_function(
        &format!("hemi_call_{number}"),
        Linkage::Local,
        Signature::new(&[Type::PTR], &[]),
    )?;
    module.set_inlining(caller, Inlining::Never)?;
    let mut b = module.build(caller);
    let [frame] = b.params();
    // The optimizer must not see the callee, or it would test an inlined copy.
    let (hidden, address) = (b.slot(8, Align::of_lane(Type::I64)), b.address_of(callee));
    let mut volatile = Access::of(Type::PTR);
    volatile.volatile = true;
    b.store_with(hidden, address, volatile);
    let address = b.load_with(Type::PTR, hidden, volatile);
    let results = b.ptradd(frame, HEADER as u64);
    let arguments = b.ptradd(results, packed::size(signature.result_types()) as u64);
    packed::call(&mut b, address, &signature, arguments, results);
    b.ret(&[]);
    b.finish().map(|()| caller)
}

/// Data that a call may change, and where its first contents are kept.
struct Variable {
    symbol: Symbol,
    size: u64,
    backup: Symbol,
}

fn variables(module: &mut Module) -> Result<Vec<Variable>> {
    let size = |data: &hemi_ir::Data| Some(data.initializer.as_ref().filter(|_| data.writable)?.size);
    let all: Vec<_> = module
        .inner
        .symbols
        .iter()
        .filter_map(|(symbol, data)| Some((symbol, size(data.data()?)?)))
        .collect();
    let keep = |(symbol, size): (Symbol, u64)| {
        let backup =
            module.declare_data(&format!("hemi_first_{symbol}"), Linkage::Local, Data::zeroed(size))?;
        Ok(Variable { symbol, size, backup })
    };
    all.into_iter().map(keep).collect()
}

impl Variable {
    fn copy(&self, b: &mut FunctionBuilder<'_>, restore: bool) {
        let (data, backup): (Value, Value) = (b.address_of(self.symbol), b.address_of(self.backup));
        let (to, from) = if restore { (data, backup) } else { (backup, data) };
        b.memcopy(to, from, self.size);
    }
}
