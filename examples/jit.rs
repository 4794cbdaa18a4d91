//! Builds `y[i] += a * x[i]` as a plain loop, compiles it to vector code in memory, and calls it.

use hemi::{Compiler, Linkage, Module, Options, Signature, Target, Type};

#[expect(unsafe_code, reason = "it calls generated code")]
fn main() -> hemi::Result<()> {
    let mut module = Module::new();
    let signature = Signature::new(&[Type::I64, Type::F32, Type::PTR, Type::PTR], &[]);
    let function = module.declare_function("axpy", Linkage::Global, signature)?;

    let mut b = module.build(function);
    let [n, a, x, y] = b.params();
    b.for_range(0, n, |b, i| {
        let (xi, yi) = (b.load_element(Type::F32, x, i), b.load_element(Type::F32, y, i));
        let sum = b.fmuladd(a, xi, yi);
        b.store_element(y, i, sum);
    });
    b.ret(&[]);
    b.finish()?;

    let jit = Compiler::new(Target::host(), Options::default()).jit(module)?;
    // SAFETY: this is the signature declared above, and `jit` outlives the call.
    let axpy: extern "C" fn(i64, f32, *const f32, *mut f32) =
        unsafe { std::mem::transmute(jit.address("axpy")?) };

    let (x, mut y) = ([1.0, 2.0, 3.0], [10.0, 20.0, 30.0]);
    axpy(3, 0.5, x.as_ptr(), y.as_mut_ptr());
    println!("{y:?}");
    assert_eq!(y, [10.5, 21.0, 31.5]);
    Ok(())
}
