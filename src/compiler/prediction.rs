//! What the cost model expects a call to take.
//!
//! The model prices one trip of each innermost loop of the lowered code. A copy of that code adds those
//! prices to a meter as it runs, on the interpreter, so any model can be asked on any machine.

use hemi_ir::{Access, Cursor, Function, Loc, Symbol};

use crate::{Call, Compiler, Data, Interpreter, Linkage, Module, Result, Signature, Type};

/// The cycles that a call spends in innermost loops, if all its data is in the first cache and every
/// branch is predicted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// In loops that compute on vectors.
    pub vector_cycles: f64,
    /// In the others.
    pub scalar_cycles: f64,
}

impl Compiler {
    /// Compiles a module, and predicts from the target's model how long a call takes.
    ///
    /// # Errors
    ///
    /// If the call faults, or passes a value that the target splits, such as an `i128`.
    pub fn predict(&mut self, module: Module, call: &Call) -> Result<Prediction> {
        let mut module = self.optimize(module)?;
        let meters = module.declare_data("hemi.meters", Linkage::Local, Data::zeroed(16))?;
        let model = &self.target.model().0;
        for func in &mut module.inner.functions {
            hemi_opt::lower(
                func,
                &module.inner.symbols,
                model,
                &self.options.passes,
                &mut Default::default(),
            );
            add_metering(func, model, meters);
        }
        let reader = module.declare_function(
            "hemi.read_meters",
            Linkage::Global,
            Signature::new(&[], &[Type::F64; 2]),
        )?;
        let mut b = module.build(reader);
        let address = b.address_of(meters);
        let readings = [0, 1].map(|index| b.load_element(Type::F64, address, index));
        b.ret(&readings);
        b.finish()?;

        let mut interpreter = Interpreter::new(&module)?;
        interpreter.run(call)?;
        let readings = interpreter.run(&Call::new("hemi.read_meters"))?.results;
        Ok(Prediction { scalar_cycles: readings[0].number(0), vector_cycles: readings[1].number(0) })
    }
}

fn add_metering(func: &mut Function, model: &hemi_microarch::Model, meters: Symbol) {
    let meters = func.symbol_address(meters);
    for estimate in hemi_opt::predict(func, model) {
        let mut at = Cursor::new(func, estimate.header, Loc::UNKNOWN);
        let meter = at.ptradd(meters, 8 * u32::from(estimate.is_vector));
        let so_far = at.load(Type::F64, meter, Access::of(Type::F64));
        let total = at.fadd(so_far, f64::from(estimate.cycles).to_bits());
        at.store(meter, total, Access::of(Type::F64));
    }
}
