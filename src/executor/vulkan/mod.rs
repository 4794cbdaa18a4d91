//! Runs SPIR-V on a Vulkan device.
//!
//! A call is one dispatch of its function's own entry point, with a buffer for each array. Only a call with
//! an address that starts no array of its own gets an entry point added, which computes that address.

mod device;

use std::collections::HashMap;
use std::process::Command;

use hemi_opt::Record;

use super::{Scratch, run_tool};
use crate::{Argument, Call, Compiler, Datum, Error, Linkage, Module, Outcome, Result, Signature, Type};
pub(super) use device::Device;
use device::Dispatch;

/// Makes checked calls. `within` adds to an error the call that it belongs to.
pub(super) fn run(
    validator: &[String],
    compiler: &mut Compiler,
    mut module: Module,
    calls: &[Call],
    within: impl Fn(usize, Error) -> Error,
) -> Result<Vec<Outcome>> {
    let device = Device::shared()?;
    device.check_has(compiler.target())?;
    for (index, call) in calls.iter().enumerate() {
        let workgroup = module.symbol(call.function()).and_then(|symbol| module.inner.workgroup(symbol));
        workgroup
            .map_or(Ok(()), |workgroup| device.check_fits(workgroup))
            .map_err(|error| within(index, error))?;
    }
    let mut adapters = HashMap::new();
    let calls =
        calls.iter().map(|call| adapted(&mut module, call, &mut adapters)).collect::<Result<Vec<_>>>()?;
    let signatures: Vec<Signature> =
        calls.iter().filter_map(|call| module.signature(call.function())).cloned().collect();
    // What is not called need not be something that SPIR-V can express.
    for symbol in module.inner.functions.iter().map(|func| func.symbol).collect::<Vec<_>>() {
        let name = module.inner.symbols[symbol].name();
        let is_called = calls.iter().any(|call| call.function() == name);
        module.set_linkage(symbol, if is_called { Linkage::Global } else { Linkage::Local })?;
    }
    let code = compiler.object(module)?;
    if let [program, options @ ..] = validator {
        let scratch = Scratch::new()?;
        let file = scratch.write("module.spv", &code)?;
        run_tool(Command::new(program).args(options).args(["--target-env", "vulkan1.2"]).arg(file))?;
    }

    let mut shader = device.load(&code)?;
    let mut make = |call: &Call, signature: &Signature| {
        let mut dispatch = dispatch_of(call, signature);
        shader.dispatch(&mut dispatch)?;
        Ok(outcome(call, signature, &dispatch.buffers))
    };
    let numbered = calls.iter().zip(&signatures).enumerate();
    numbered
        .map(|(index, (call, signature))| make(call, signature).map_err(|error| within(index, error)))
        .collect()
}

/// How an adapter gets one argument of its callee.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Own,
    /// An offset from one of the arrays.
    Inside(usize),
    /// Bits that are no array's address, such as null.
    Bits(u128),
}

/// The same call, in which every address is that of an array.
fn adapted(
    module: &mut Module,
    call: &Call,
    adapters: &mut HashMap<(String, Vec<Source>), String>,
) -> Result<Call> {
    let (callee, signature) = module
        .symbol(call.function())
        .zip(module.signature(call.function()).cloned())
        .expect("the call was checked");
    let (mut sources, mut types, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for (argument, ty) in call.arguments().iter().zip(signature.param_types()) {
        let (source, ty, argument) = match *argument {
            Argument::Inside { array, offset } => {
                (Source::Inside(array), Type::I32, Argument::Value((offset as i32).into()))
            }
            Argument::Value(ref bits) if ty == Type::PTR => {
                (Source::Bits(bits.bits(0)), Type::I32, Argument::Value(0.into()))
            }
            _ => (Source::Own, ty, argument.clone()),
        };
        sources.push(source);
        types.push(ty);
        arguments.push(argument);
    }
    if sources.iter().all(|&source| source == Source::Own) {
        return Ok(call.clone());
    }
    let (key, fresh) = ((call.function().to_owned(), sources), format!("hemi_call_{}", adapters.len()));
    if !adapters.contains_key(&key) {
        let results: Vec<Type> = signature.result_types().collect();
        let adapter = module.declare_function(&fresh, Linkage::Global, Signature::new(&types, &results))?;
        module
            .inner
            .workgroup(callee)
            .map_or(Ok(()), |workgroup| module.set_workgroup(adapter, workgroup))?;
        let mut b = module.build(adapter);
        let params = b.all_params().to_vec();
        let arrays: Vec<_> =
            params.iter().copied().filter(|&param| b.type_of(param) == Some(Type::PTR)).collect();
        let pass = |(&source, param)| match source {
            Source::Own => param,
            Source::Bits(bits) => b.constant_bits(Type::PTR, &[bits]),
            Source::Inside(array) => b.element(Type::I8, arrays[array], param),
        };
        let passed: Vec<_> = key.1.iter().zip(params).map(pass).collect();
        let results = b.call(callee, &passed);
        b.ret(&results);
        b.finish()?;
    }
    let adapter = Call::new(adapters.entry(key).or_insert(fresh)).in_workgroups(call.workgroups());
    Ok(arguments.into_iter().fold(adapter, Call::argument))
}

fn dispatch_of<'a>(call: &'a Call, signature: &Signature) -> Dispatch<'a> {
    let mut buffers: Vec<Vec<u8>> = call.arrays().map(|array| array.as_bytes().to_vec()).collect();
    let (record, results) = (Record::of_arguments(signature), Record::new(signature.result_types()));
    let mut constants = vec![0; record.size as usize];
    let values = call.arguments().iter().filter_map(|argument| match argument {
        Argument::Value(value) => Some(value.as_bytes()),
        _ => None,
    });
    for (bytes, &offset) in values.zip(&record.offsets) {
        constants[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    buffers.extend((!record.fits_push_constants()).then(|| std::mem::take(&mut constants)));
    buffers.extend((results.size > 0).then(|| vec![0; results.size as usize]));
    Dispatch { entry: call.function(), groups: call.workgroups(), constants, buffers }
}

fn outcome(call: &Call, signature: &Signature, buffers: &[Vec<u8>]) -> Outcome {
    let arrays: Vec<Datum> =
        call.arrays().zip(buffers).map(|(array, bytes)| Datum::from_bytes(array.ty(), bytes)).collect();
    let result = |(ty, offset): (Type, u32)| {
        Datum::from_bytes(ty, &buffers[buffers.len() - 1][offset as usize..][..ty.bytes() as usize])
    };
    let results =
        signature.result_types().zip(Record::new(signature.result_types()).offsets).map(result).collect();
    let addresses: Vec<u64> = (1..=arrays.len() as u64).map(|number| number << 32).collect();
    Outcome::new(results, arrays, &addresses)
}
