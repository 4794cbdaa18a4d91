//! Calls, and how values cross a function's boundary.

use hemi_ir::{Extension, Flags, Imm, InstData, MemoryOrder, Opcode, Param, Signature, Value, Values};
use smallvec::SmallVec;

use super::attributes::ParamAttributes;
use super::body::{Body, Outcome, nothing};
use super::integers;
use super::scanner::Result;
use super::types::Ty;

pub struct Argument {
    pub ty: Ty,
    pub attributes: ParamAttributes,
    pub values: Values,
}

pub type Arguments = SmallVec<[Argument; 6]>;

impl Body<'_, '_> {
    /// Takes the parts of a parameter or result that another function has passed. It may have
    /// left anything above an odd width.
    pub fn received(&mut self, ty: Ty, incoming: &mut impl Iterator<Item = Value>) -> Result<Values> {
        let parts = self.reader.types.parts(ty, self.start)?;
        let at = &mut self.cursor();
        Ok(parts
            .iter()
            .zip(incoming)
            .map(|(part, value)| integers::wrap(at, value, part.lane_bits))
            .collect())
    }

    /// Gives an odd integer that leaves the function the extension that its receiver expects.
    pub fn extend_odd_width(&mut self, ty: Ty, attributes: ParamAttributes, values: &mut Values) {
        let bits = self.reader.types[ty].lane_bits;
        if attributes.extension == Extension::Sign && (2..=128).contains(&bits) && !values.is_empty() {
            values[0] = integers::signed(&mut self.cursor(), values[0], bits);
        }
    }

    /// Reads a call. `required` is [`Flags::TAIL`] for `musttail`.
    pub fn call(&mut self, mut required: Flags) -> Result<Outcome> {
        let math_flags = self.flags();
        let result_attributes = ParamAttributes { noalias: false, ..self.reader.param_attributes()? };
        let result = self.reader.ty()?;
        let fixed_count = self.fixed_parameter_count()?;
        if self.reader.scan.eat_word("asm") {
            return self.barrier(result);
        }
        let mut ahead = self.reader.scan;
        let name = if ahead.peek() == b'@' { ahead.name(b'@')? } else { "" };
        if let Some(intrinsic) = name.strip_prefix("llvm.") {
            self.reader.scan = ahead;
            return self.intrinsic(intrinsic, math_flags, result);
        }
        let mut target = self.value(Ty::PTR)?.value;
        let mut arguments = self.arguments()?;
        let attributes = self.reader.function_attributes()?;
        if self.reader.scan.peek() == b'[' {
            return Err(self.reader.scan.position().unsupported("an operand bundle"));
        }

        let mut signature = Signature::default();
        let mut values = Values::new();
        for (index, argument) in arguments.iter_mut().enumerate() {
            if Some(index) == fixed_count {
                signature.fixed_params = Some(values.len());
            }
            self.extend_odd_width(argument.ty, argument.attributes, &mut argument.values);
            let attributes = ParamAttributes { noalias: false, ..argument.attributes };
            self.reader.add_params(&mut signature, argument.ty, attributes, self.start)?;
            values.extend_from_slice(&argument.values);
        }
        signature.fixed_params = signature.fixed_params.or(fixed_count.map(|_| values.len()));
        let results = self.reader.types.parts(result, self.start)?;
        signature.results.extend(results.iter().map(|part| result_attributes.param(part.ty)));

        let callee = self.reader.globals.get(name).and_then(|global| global.callee.clone());
        if attributes.returns_twice || callee.as_ref().is_some_and(|callee| callee.returns_twice) {
            required |= Flags::RETURNS_TWICE;
        }
        if attributes.cold || callee.as_ref().is_some_and(|callee| callee.cold) {
            self.mark_cold();
        }
        let mut flags = attributes.call_flags();
        if let Some(callee) = &callee {
            target = self.func.symbol_address(callee.symbol);
            flags = if flags.is_empty() || callee.flags == Flags::PURE { callee.flags } else { flags };
        }
        // The call itself reads an argument that it copies, which LLVM does not count.
        if flags == Flags::PURE
            && signature.params.iter().any(|param| param.passing != hemi_ir::Passing::Direct)
        {
            flags = Flags::READ_ONLY;
        }
        let signature = match callee {
            Some(callee) if same_but_for_noalias(&callee.signature, &signature) => callee.signature,
            _ => self.reader.shared_signature(&signature),
        };
        let call = self.cursor().call(target, signature, &values);
        self.func[call].flags = if required.is_empty() { flags } else { required };
        Ok((result, self.received(result, &mut self.func.results(call))?))
    }

    /// Reads the callee's type, if the call spells it out. Returns how many parameters precede `...`.
    fn fixed_parameter_count(&mut self) -> Result<Option<usize>> {
        let mut count = 0;
        if self.reader.scan.eat(b'(') {
            while self.reader.scan.list_continues(count, b')')? {
                if self.reader.scan.eat_word("...") {
                    return self.reader.scan.expect(b')').map(|()| Some(count));
                }
                self.reader.ty()?;
                count += 1;
            }
        }
        Ok(None)
    }

    pub fn arguments(&mut self) -> Result<Arguments> {
        let mut arguments = Arguments::new();
        self.reader.scan.expect(b'(')?;
        while self.reader.scan.list_continues(arguments.len(), b')')? {
            let ty = self.reader.ty()?;
            let attributes = self.reader.param_attributes()?;
            arguments.push(Argument { ty, attributes, values: self.values(ty)? });
        }
        Ok(arguments)
    }

    /// The one kind of inline assembly that is read: an empty one, which only keeps accesses in order.
    fn barrier(&mut self, result: Ty) -> Result<Outcome> {
        while !self.reader.scan.word().is_empty() {}
        let is_empty = self.reader.scan.string()?.is_empty();
        self.reader.scan.expect(b',')?;
        self.reader.scan.string()?;
        if !is_empty || result != Ty::VOID || !self.arguments()?.is_empty() {
            return Err(self.start.unsupported("inline assembly"));
        }
        self.reader.function_attributes()?;
        self.cursor().effect(InstData::new(Opcode::Fence, &[]).with_imm(Imm::Order(MemoryOrder::AcqRel)));
        Ok(nothing())
    }
}

/// LLVM states `noalias` on a definition, and not on its calls.
fn same_but_for_noalias(a: &Signature, b: &Signature) -> bool {
    let essence = |param: &Param| (param.ty, param.extension, param.passing);
    a.fixed_params == b.fixed_params
        && a.results == b.results
        && a.params.iter().map(essence).eq(b.params.iter().map(essence))
}
