//! Repeats a call at no cost but the call's own: a compiled loop, with its arguments in place.

use hemi::{
    Argument, Call, Compiler, Datum, Error, Jit, Level, Linkage, Module, Options, Result, Signature, Target,
    Type,
};

const PAGE: usize = 4096;
/// Arrays start so far apart within their pages, so that they do not share their low address bits.
const STAGGER: usize = 320;

pub struct Driver {
    jit: Jit,
    _arrays: Vec<Vec<u8>>,
}

impl Driver {
    pub fn new(call: &Call, signature: &Signature, target: &Target) -> Result<Driver> {
        let (mut arrays, mut addresses) = (Vec::new(), Vec::new());
        for argument in call.arguments() {
            if let Argument::Array(contents) = argument {
                let mut buffer = vec![0; contents.as_bytes().len() + 2 * PAGE];
                let start = buffer.as_ptr().align_offset(PAGE) + arrays.len() * STAGGER % PAGE;
                buffer[start..][..contents.as_bytes().len()].copy_from_slice(contents.as_bytes());
                addresses.push(buffer.as_mut_ptr() as usize + start);
                arrays.push(buffer);
            }
        }

        let mut module = Module::new();
        let repeat = module.declare_function(
            "repeat",
            Linkage::Global,
            Signature::new(&[Type::PTR, Type::I64], &[]),
        )?;
        let mut b = module.build(repeat);
        let [function, count] = b.params();
        let (mut values, mut next_address) = (Vec::new(), addresses.iter());
        for (argument, ty) in call.arguments().iter().zip(signature.param_types()) {
            let lanes = |value: &Datum| (0..value.len()).map(|lane| value.bits(lane)).collect();
            let bits: Vec<u128> = match argument {
                Argument::Value(value) => lanes(value),
                Argument::Array(_) => {
                    next_address.next().map(|&address| address as u128).into_iter().collect()
                }
                &Argument::Inside { array, offset } => vec![(addresses[array] + offset) as u128],
                _ => return Err(Error::new("this kind of argument cannot be timed")),
            };
            values.push(b.constant_bits(ty, &bits));
        }
        b.for_range(0, count, |b, _| _ = b.call_indirect(function, signature, &values));
        b.ret(&[]);
        b.finish()?;
        let jit = Compiler::new(target.clone(), Options::default().level(Level::O1)).jit(module)?;
        Ok(Driver { jit, _arrays: arrays })
    }

    /// Something that makes the call a given number of times. From round to round, it takes the next of `copies`.
    ///
    /// # Safety
    ///
    /// Each copy of the function must take the call, and stay loaded while the result is in use.
    #[expect(unsafe_code, reason = "it runs generated code")]
    pub unsafe fn repeater(&self, copies: &[*const u8]) -> Result<impl Fn(u32, u64)> {
        // SAFETY: this is the signature that `new` gave it.
        let repeat: extern "C" fn(*const u8, u64) =
            unsafe { std::mem::transmute(self.jit.address("repeat")?) };
        Ok(move |round: u32, count| repeat(copies[round as usize % copies.len()], count))
    }
}
