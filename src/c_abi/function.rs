//! Defines and calls functions of one C type, by the route that the convention chose for each value.

use super::{Layout, Piece, Route, temporary, value_at};
use crate::{Error, FunctionBuilder, Linkage, Module, Result, Signature, Symbol, Target, Type, Value};

/// The type of a C function: how to define one, and how to call one.
#[derive(Clone, Debug)]
pub struct CFunction {
    pub(super) triple: String,
    pub(super) signature: Signature,
    pub(super) params: Vec<(Layout, Route)>,
    pub(super) result: Option<(Layout, Route)>,
}

impl CFunction {
    /// The function's signature in the IR.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Declares a function of this type, and ties the module to the target's architecture.
    ///
    /// # Errors
    ///
    /// If the name is taken, or the module is tied to another architecture.
    pub fn declare(&self, module: &mut Module, name: &str, linkage: Linkage) -> Result<Symbol> {
        let triple = module.inner.triple.get_or_insert_with(|| self.triple.clone());
        if *triple != self.triple && Target::new(triple)?.arch() != Target::new(&self.triple)?.arch() {
            return Err(Error::new(format!(
                "the module was made for {triple}, and the function's type for {}",
                self.triple
            )));
        }
        module.declare_function(name, linkage, self.signature.clone())
    }

    /// The parameters of the function that is being built. An aggregate is the function's own copy.
    ///
    /// # Errors
    ///
    /// If that function has another type.
    #[track_caller]
    pub fn params(&self, b: &mut FunctionBuilder<'_>) -> Result<Vec<Value>> {
        let mut values = self.own_params(b)?.into_iter().skip(self.returns_in_memory().into());
        Ok(self.params.iter().filter_map(|(layout, route)| route.receive(b, layout, &mut values)).collect())
    }

    /// Returns from the function that is being built.
    ///
    /// # Errors
    ///
    /// If that function has another type, or a result is missing or unwanted.
    #[track_caller]
    pub fn ret(&self, b: &mut FunctionBuilder<'_>, result: Option<Value>) -> Result<()> {
        let params = self.own_params(b)?;
        let values = match (&self.result, result) {
            (None, None) => Vec::new(),
            (Some((layout, Route::Memory)), Some(address)) => {
                b.memmove(params[0], address, layout.size());
                Vec::new()
            }
            (Some((layout, route)), Some(value)) => route.send(b, layout, value),
            (None, Some(_)) => return Err(Error::new("the function returns nothing")),
            (Some(_), None) => return Err(Error::new("the function must return a value")),
        };
        b.ret(&values);
        Ok(())
    }

    /// Calls the function at an address. An aggregate result lasts until this call runs again.
    ///
    /// # Errors
    ///
    /// If the number of arguments is wrong.
    #[track_caller]
    pub fn call(
        &self,
        b: &mut FunctionBuilder<'_>,
        callee: Value,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        if arguments.len() != self.params.len() {
            return Err(Error::new(format!(
                "the function takes {} arguments, not {}",
                self.params.len(),
                arguments.len()
            )));
        }
        let room =
            self.result.as_ref().filter(|_| self.returns_in_memory()).map(|(layout, _)| temporary(b, layout));
        let mut values = Vec::from_iter(room);
        for ((layout, route), &argument) in self.params.iter().zip(arguments) {
            values.extend(route.send(b, layout, argument));
        }
        let mut results = room.into_iter().chain(b.call_indirect(callee, &self.signature, &values));
        Ok(self.result.as_ref().and_then(|(layout, route)| route.receive(b, layout, &mut results)))
    }

    fn returns_in_memory(&self) -> bool {
        matches!(self.result, Some((_, Route::Memory)))
    }

    fn own_params(&self, b: &FunctionBuilder<'_>) -> Result<Vec<Value>> {
        let params = b.all_params();
        let fits = params.iter().filter_map(|&param| b.type_of(param)).eq(self.signature.param_types());
        fits.then(|| params.to_vec())
            .ok_or_else(|| Error::new("the function that is being built has another type"))
    }
}

impl Route {
    /// The values of the IR that stand for one of C.
    #[track_caller]
    fn send(&self, b: &mut FunctionBuilder<'_>, layout: &Layout, value: Value) -> Vec<Value> {
        if matches!((self, layout.value), (Route::Value, _) | (Route::Memory, None)) {
            return vec![value];
        }
        // A whole eightbyte may reach past the value's own end.
        let copy = temporary(b, layout);
        match layout.value {
            Some(_) => b.store(copy, value),
            None => b.memcopy(copy, value, layout.size()),
        }
        let (Route::Registers(pieces) | Route::Members(pieces)) = self else { return vec![copy] };
        let load = |&(offset, ty): &Piece| {
            let (address, piece) = (b.ptradd(copy, offset), Layout::of(ty));
            // A packed struct may hold it anywhere.
            let aligned = temporary(b, &piece);
            b.memcopy(aligned, address, piece.size());
            value_at(b, &piece, aligned)
        };
        pieces.iter().map(load).collect()
    }

    #[track_caller]
    fn receive(
        &self,
        b: &mut FunctionBuilder<'_>,
        layout: &Layout,
        values: &mut impl Iterator<Item = Value>,
    ) -> Option<Value> {
        let (Route::Registers(pieces) | Route::Members(pieces)) = self else {
            let value = values.next()?;
            return Some(if let Route::Value = self { value } else { value_at(b, layout, value) });
        };
        let copy = temporary(b, layout);
        for &(offset, ty) in pieces {
            let (address, aligned) = (b.ptradd(copy, offset), temporary(b, &Layout::of(ty)));
            let value = values.next()?;
            let value = if ty.is_bool() { b.zext(value, Type::I8) } else { value };
            b.store(aligned, value);
            b.memcopy(address, aligned, ty.bytes());
        }
        Some(value_at(b, layout, copy))
    }
}
