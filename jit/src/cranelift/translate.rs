//! Translates one legalized function to Cranelift's IR. A `bool` is 0 or 1 in an `i8`.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    self as clif, AbiParam, AtomicRmwOp, InstBuilder, MemFlagsData, TrapCode, types,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch};
use cranelift_jit::JITModule;
use cranelift_module::Module as _;
use hemi_ir::analysis::Cfg;
use hemi_ir::{
    AtomicOp, Block, Diagnostic, Edge, Extension, Flags, Function, Imm, Inst, InstData, Module, Opcode,
    Param, Passing, SecondaryMap, Signature, Slot, Symbol, Type, Value, ValueDef,
};

use super::Place;

/// The error says what Cranelift lacks.
type Result<T> = std::result::Result<T, String>;

fn ty(ty: Type) -> clif::Type {
    match ty {
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        _ => clif::Type::int_with_byte_size(ty.bytes() as u16).expect("a legal type is a small scalar"),
    }
}

pub(super) fn signature(signature: &Signature, code: &JITModule) -> clif::Signature {
    let param = |param: &Param| match (param.extension, param.passing) {
        (_, Passing::ByValue { size, .. }) => {
            AbiParam::special(types::I64, clif::ArgumentPurpose::StructArgument(size.next_multiple_of(8)))
        }
        (_, Passing::StructReturn) if signature.results.is_empty() => {
            AbiParam::special(types::I64, clif::ArgumentPurpose::StructReturn)
        }
        (Extension::Sign, _) if !param.ty.is_bool() => AbiParam::new(ty(param.ty)).sext(),
        (extension, _) if extension == Extension::Zero || param.ty.is_bool() => {
            AbiParam::new(ty(param.ty)).uext()
        }
        _ => AbiParam::new(ty(param.ty)),
    };
    let [params, returns] =
        [&signature.params, &signature.results].map(|list| list.iter().map(param).collect());
    clif::Signature { params, returns, ..code.make_signature() }
}

struct Translator<'a> {
    module: &'a Module,
    func: &'a Function,
    places: &'a SecondaryMap<Symbol, Place>,
    code: &'a mut JITModule,
    b: FunctionBuilder<'a>,
    blocks: SecondaryMap<Block, Option<clif::Block>>,
    values: SecondaryMap<Value, Option<clif::Value>>,
    slots: SecondaryMap<Slot, Option<clif::StackSlot>>,
}

pub(super) fn function(
    module: &Module,
    func: &Function,
    places: &SecondaryMap<Symbol, Place>,
    code: &mut JITModule,
    out: &mut clif::Function,
    scratch: &mut FunctionBuilderContext,
) -> std::result::Result<(), Diagnostic> {
    out.signature = signature(&func.signature, code);
    let (b, cfg, (blocks, values, slots)) =
        (FunctionBuilder::new(out, scratch), Cfg::new(func), Default::default());
    let mut this = Translator { module, func, places, code, b, blocks, values, slots };
    for &block in cfg.rpo() {
        let new = *this.blocks[block].insert(this.b.create_block());
        for &param in func.params(block) {
            this.values[param] = Some(this.b.append_block_param(new, ty(func.ty(param))));
        }
        if func.is_cold(block) && block != func.entry() {
            this.b.set_cold_block(new);
        }
    }
    for &block in cfg.rpo() {
        this.b.switch_to_block(this.block(block));
        for &inst in func.insts(block) {
            this.inst(inst).map_err(|what| {
                module.files.diagnostic(func.loc(inst), format!("Cranelift has no {what}"))
            })?;
        }
    }
    this.b.seal_all_blocks();
    this.b.finalize(this.code.target_config());
    Ok(())
}

impl Translator<'_> {
    fn block(&self, block: Block) -> clif::Block {
        self.blocks[block].expect("an edge leads to a reachable block")
    }

    fn value(&mut self, value: Value) -> Result<clif::Value> {
        if let Some(known) = self.values[value] {
            return Ok(known);
        }
        let bits = self.func.as_bits(value).unwrap_or(0);
        Ok(match (self.func.def(value), self.func.ty(value)) {
            (ValueDef::Symbol(symbol), _) => self.address(symbol)?,
            (ValueDef::Slot(slot), _) => {
                let data = self.func.slots[slot];
                // Cranelift does not align the frame beyond the ABI, so a slot gets room to be aligned in.
                let slack = if data.align.bytes() > 16 { data.align.bytes() as u32 } else { 0 };
                let described =
                    clif::StackSlotData::new(clif::StackSlotKind::ExplicitSlot, data.size + slack, 4);
                let slot = *self.slots[slot].get_or_insert_with(|| self.b.create_sized_stack_slot(described));
                let address = self.b.ins().stack_addr(types::I64, slot, slack as i32);
                if slack == 0 {
                    return Ok(address);
                }
                let mask = self.b.ins().iconst(types::I64, -i64::from(slack));
                self.b.ins().band(address, mask)
            }
            (_, Type::F32) => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            (_, Type::F64) => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            (_, integer) => self.b.ins().iconst(ty(integer), bits as i64),
        })
    }

    fn address(&mut self, symbol: Symbol) -> Result<clif::Value> {
        Ok(match self.places[symbol] {
            Place::Function(id) => {
                let function = self.code.declare_func_in_func(id, self.b.func);
                self.b.ins().func_addr(types::I64, function)
            }
            Place::Data(id) => {
                let data = self.code.declare_data_in_func(id, self.b.func);
                // The data may be mapped far from the code.
                if let clif::GlobalValueData::Symbol { colocated, .. } = &mut self.b.func.global_values[data]
                {
                    *colocated = false;
                }
                self.b.ins().symbol_value(types::I64, data)
            }
            Place::Host(address) => self.b.ins().iconst(types::I64, address as i64),
            Place::Missing => {
                return Err(format!(
                    "address for the import @{}",
                    self.module.symbols[symbol].name().escape_debug()
                ));
            }
        })
    }

    fn edge(&mut self, edge: &Edge) -> Result<(clif::Block, Vec<clif::BlockArg>)> {
        let args =
            edge.args.iter().map(|&arg| self.value(arg).map(clif::BlockArg::Value)).collect::<Result<_>>()?;
        Ok((self.block(edge.target), args))
    }

    fn inst(&mut self, inst: Inst) -> Result<()> {
        let (func, data) = (self.func, &self.func[inst]);
        let operands = if data.opcode == Opcode::Switch { &data.args[..1] } else { &data.args };
        let args = operands.iter().map(|&arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
        if data.opcode.is_terminator() {
            return self.terminator(data, &args, func.edges(func.inst_block(inst)));
        }
        if let Imm::Signature(callee) = &data.imm {
            if callee.fixed_params.is_some() || data.flags.intersects(Flags::TAIL | Flags::RETURNS_TWICE) {
                return Err("calls that are variadic, replace the frame or return twice".into());
            }
            let callee = self.b.import_signature(signature(callee, self.code));
            let call = self.b.ins().call_indirect(callee, args[0], &args[1..]);
            func.results(inst)
                .zip(self.b.inst_results(call))
                .for_each(|(old, &new)| self.values[old] = Some(new));
        } else if let Some(result) = func.results(inst).next() {
            let from = data.args.first().map(|&arg| func.ty(arg));
            self.values[result] =
                Some(self.compute(data, &args, from == Some(Type::BOOL), ty(func.ty(result)))?);
        } else {
            self.effect(data.opcode, &args)?;
        }
        Ok(())
    }

    fn terminator(&mut self, data: &InstData, args: &[clif::Value], edges: &[Edge]) -> Result<()> {
        let edges = edges.iter().map(|edge| self.edge(edge)).collect::<Result<Vec<_>>>()?;
        match data.opcode {
            Opcode::Jump => _ = self.b.ins().jump(edges[0].0, &edges[0].1),
            Opcode::Branch => {
                _ = self.b.ins().brif(args[0], edges[0].0, &edges[0].1, edges[1].0, &edges[1].1)
            }
            Opcode::Return => _ = self.b.ins().return_(args),
            Opcode::Trap | Opcode::Unreachable => _ = self.b.ins().trap(TrapCode::unwrap_user(1)),
            Opcode::Switch => {
                // Its edges take no arguments, so each goes through a block of its own.
                let (stops, mut switch): (Vec<_>, _) =
                    (edges.iter().map(|_| self.b.create_block()).collect(), Switch::new());
                for (&case, &stop) in data.args.iter().zip(&stops).skip(1) {
                    switch.set_entry(self.func.as_bits(case).expect("a case is a constant"), stop);
                }
                switch.emit(&mut self.b, args[0], stops[0]);
                for (stop, (target, args)) in stops.into_iter().zip(edges) {
                    self.b.switch_to_block(stop);
                    self.b.ins().jump(target, &args);
                }
            }
            opcode => return Err(format!("`{opcode}`")),
        }
        Ok(())
    }

    fn effect(&mut self, opcode: Opcode, args: &[clif::Value]) -> Result<()> {
        let config = self.code.target_config();
        match opcode {
            Opcode::Store => _ = self.b.ins().store(MemFlagsData::new(), args[1], args[0], 0),
            Opcode::AtomicStore => _ = self.b.ins().atomic_store(MemFlagsData::new(), args[1], args[0]),
            Opcode::Fence => _ = self.b.ins().fence(),
            Opcode::MemCopy | Opcode::MemMove => self.b.call_memmove(config, args[0], args[1], args[2]),
            Opcode::MemSet => self.b.call_memset(config, args[0], args[1], args[2]),
            Opcode::Prefetch => {}
            _ => return Err(format!("`{opcode}`")),
        }
        Ok(())
    }

    fn compute(
        &mut self,
        data: &InstData,
        args: &[clif::Value],
        from_bool: bool,
        to: clif::Type,
    ) -> Result<clif::Value> {
        use Opcode::*;
        let (Some(&x), Some(&y)) = (args.first(), args.get(1).or(args.first())) else {
            return Err(format!("`{}`", data.opcode));
        };
        let is_same_type = self.b.func.dfg.value_type(x) == to;
        if data.access().is_some_and(|access| access.volatile) {
            // Cranelift would merge the load with another, or forward a store to it.
            self.b.ins().fence();
        }
        let (ins, memory) = (self.b.ins(), MemFlagsData::new());
        Ok(match (data.opcode, &data.imm) {
            (Add | PtrAdd, _) => ins.iadd(x, y),
            (Sub, _) => ins.isub(x, y),
            (Mul, _) => ins.imul(x, y),
            (SMulHi, _) => ins.smulhi(x, y),
            (UMulHi, _) => ins.umulhi(x, y),
            (SDiv, _) => ins.sdiv(x, y),
            (UDiv, _) => ins.udiv(x, y),
            (SRem, _) => ins.srem(x, y),
            (URem, _) => ins.urem(x, y),
            (And, _) => ins.band(x, y),
            (Or, _) => ins.bor(x, y),
            (Xor, _) => ins.bxor(x, y),
            (Shl, _) => ins.ishl(x, y),
            (LShr, _) => ins.ushr(x, y),
            (AShr, _) => ins.sshr(x, y),
            (FAdd, _) => ins.fadd(x, y),
            (FSub, _) => ins.fsub(x, y),
            (FMul, _) => ins.fmul(x, y),
            (FDiv, _) => ins.fdiv(x, y),
            (Fma, _) => ins.fma(x, y, args[2]),
            (Sqrt, _) => ins.sqrt(x),
            (FNeg, _) => ins.fneg(x),
            (FAbs, _) => ins.fabs(x),
            (Select, _) => ins.select(x, y, args[2]),
            (SExt, _) if from_bool => ins.bmask(to, x),
            (ZExt | Bitcast, _) if is_same_type => x,
            (SExt, _) => ins.sextend(to, x),
            (ZExt, _) => ins.uextend(to, x),
            (Trunc, _) => ins.ireduce(to, x),
            (Bitcast, _) => ins.bitcast(to, memory, x),
            (FConvert, _) if to == types::F64 => ins.fpromote(to, x),
            (FConvert, _) => ins.fdemote(to, x),
            (SToF, _) => ins.fcvt_from_sint(to, x),
            // The plain conversion would trap where hemi's may be speculated.
            (FToS, _) => ins.fcvt_to_sint_sat(to, x),
            (Load, _) => ins.load(to, memory, x, 0),
            (AtomicLoad, _) => ins.atomic_load(to, memory, x),
            (CompareSwap, _) => ins.atomic_cas(memory, x, y, args[2]),
            (_, Imm::Atomic(update, _)) => {
                let name = if *update == AtomicOp::Swap { "xchg" } else { update.name() };
                ins.atomic_rmw(
                    to,
                    memory,
                    name.parse::<AtomicRmwOp>().expect("the updates have the same names"),
                    x,
                    y,
                )
            }
            (_, Imm::IntCond(cond)) => {
                ins.icmp(cond.name().parse::<IntCC>().expect("the relations have the same names"), x, y)
            }
            (_, Imm::FloatCond(cond)) => {
                let name = if cond.name() == "une" { "ne" } else { cond.name() };
                let relation = name.parse::<FloatCC>().or_else(|()| name[1..].parse());
                ins.fcmp(relation.expect("an ordered relation may lack its `o`"), x, y)
            }
            (opcode, _) => return Err(format!("`{opcode}`")),
        })
    }
}
