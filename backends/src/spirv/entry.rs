//! One entry point.
//!
//! A value that only its own block uses is a result in SPIR-V too. The others, and the parameters of blocks, live
//! in variables, which drivers turn back into SSA: structured flow has paths that the IR has not, on which a
//! definition would not come first.

use hemi_ir::{Block, Function, Inst, Module, Opcode, SecondaryMap, Type, Value, ValueDef, Workgroup};
use hemi_microarch::Model;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{BuiltIn, ExecutionMode, ExecutionModel, FunctionControl, Op, StorageClass, Word};

use super::assembly::{Assembly, Kind, ids, statement};
use super::regions::Regions;
use crate::Error;
use crate::structured::{Trees, refusal};

/// An instruction has room for four times as many bytes.
const LONGEST_NAME: usize = 1 << 16;

pub(super) struct Entry<'a> {
    pub out: &'a mut Assembly,
    pub func: &'a Function,
    pub module: &'a Module,
    pub model: &'a Model,
    pub regions: Regions,
    /// The inputs in use, and their variables.
    pub inputs: Vec<(BuiltIn, Word)>,
    /// The widths of the floats that it computes with.
    pub float_widths: Vec<u32>,
    trees: &'a Trees,
    results: SecondaryMap<Value, Word>,
    homes: SecondaryMap<Value, Word>,
    variables: Vec<Instruction>,
    blocks: Vec<dr::Block>,
    /// Whether the last block has no terminator yet.
    pub is_open: bool,
}

pub(super) fn kind_of(ty: Type) -> Kind {
    match ty {
        Type::BOOL => Kind::Bool,
        Type::PTR => Kind::Pair,
        _ if ty.bits() == 64 => Kind::U64,
        _ => Kind::U32,
    }
}

pub(super) fn write(
    out: &mut Assembly,
    func: &Function,
    module: &Module,
    model: &Model,
) -> Result<(), Error> {
    let about = &module.symbols[func.symbol];
    if about.name().len() > LONGEST_NAME {
        return Err(Error::new(
            about.loc,
            format!("the name of an entry point has {LONGEST_NAME} bytes at most"),
        ));
    }
    let mut entry = Entry {
        out,
        func,
        module,
        model,
        regions: Regions::new(func, module)?,
        inputs: Vec::new(),
        float_widths: Vec::new(),
        trees: &Trees::new(func, 0, |_| false),
        results: SecondaryMap::new(),
        homes: SecondaryMap::new(),
        variables: Vec::new(),
        blocks: Vec::new(),
        is_open: false,
    };
    let start = entry.out.id();
    entry.begin(start);
    entry.body()?;
    entry.finish(about.name(), module.workgroup(func.symbol).unwrap_or(Workgroup::ALONE));
    Ok(())
}

/// Appending instructions.
impl Entry<'_> {
    /// Starts a block. One that is open runs on into it.
    pub fn begin(&mut self, label: Word) {
        self.branch(label);
        let label = Some(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.blocks.push(dr::Block { label, instructions: Vec::new() });
        self.is_open = true;
    }

    /// Ends the block, unless it has ended.
    pub fn end(&mut self, op: Op, operands: &[Word]) {
        if std::mem::take(&mut self.is_open) {
            self.effect(op, ids(operands));
        }
    }

    pub fn branch(&mut self, label: Word) {
        self.end(Op::Branch, &[label]);
    }

    fn push(&mut self, instruction: Instruction) {
        self.blocks.last_mut().expect("a block has begun").instructions.push(instruction);
    }

    pub fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.push(statement(op, operands));
    }

    pub fn typed(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.out.id();
        self.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    pub fn with_operands(&mut self, op: Op, kind: Kind, operands: Vec<Operand>) -> Word {
        let ty = self.out.ty(kind);
        self.typed(op, ty, operands)
    }

    pub fn op(&mut self, op: Op, kind: Kind, operands: &[Word]) -> Word {
        self.with_operands(op, kind, ids(operands))
    }

    /// An operation of a word and a constant.
    pub fn with_word(&mut self, op: Op, kind: Kind, a: Word, bits: u32) -> Word {
        let b = self.out.word(bits);
        self.op(op, kind, &[a, b])
    }

    pub fn part(&mut self, kind: Kind, vector: Word, index: u32) -> Word {
        self.with_operands(
            Op::CompositeExtract,
            kind,
            vec![Operand::IdRef(vector), Operand::LiteralBit32(index)],
        )
    }

    /// The words of a `Pair`.
    pub fn parts(&mut self, pair: Word) -> [Word; 2] {
        [0, 1].map(|index| self.part(Kind::U32, pair, index))
    }

    pub fn local(&mut self, ty: Word, first: Option<Word>) -> Word {
        let (id, pointer) = (self.out.id(), self.out.pointer(StorageClass::Function, ty));
        let operands = [StorageClass::Function.into()].into_iter().chain(first.map(Operand::IdRef)).collect();
        self.variables.push(Instruction::new(Op::Variable, Some(pointer), Some(id), operands));
        id
    }

    /// A variable that starts as zero.
    pub fn variable(&mut self, kind: Kind) -> Word {
        let (ty, zero) = (self.out.ty(kind), self.out.constant(kind, 0));
        self.local(ty, Some(zero))
    }

    pub fn assign(&mut self, variable: Word, value: Word) {
        self.effect(Op::Store, ids(&[variable, value]));
    }

    pub fn refusal(&self, inst: Inst, reason: &str) -> Error {
        refusal(self.func, &self.module.symbols, inst, reason)
    }
}

/// Values.
impl Entry<'_> {
    fn home(&mut self, value: Value) -> Word {
        if self.homes[value] == 0 {
            self.homes[value] = self.variable(kind_of(self.func.ty(value)));
        }
        self.homes[value]
    }

    pub fn value(&mut self, value: Value) -> Word {
        let kind = kind_of(self.func.ty(value));
        if let Some(region) = self.regions.starting_at(self.func, value) {
            return self.out.constant(kind, u64::from(region) << 32);
        }
        match self.func.def(value) {
            ValueDef::Result(_) if !self.trees.is_shared(value) => self.results[value],
            ValueDef::Result(_) | ValueDef::Param(_) => {
                let home = self.home(value);
                self.op(Op::Load, kind, &[home])
            }
            _ => self.out.constant(kind, self.func.as_bits(value).unwrap_or(0) as u64),
        }
    }

    pub fn moves(&mut self, from: Block, edge: usize) {
        let (edge, trees) = (&self.func.edges(from)[edge], self.trees);
        let pairs = self.func.params(edge.target).iter().zip(&edge.args);
        let pairs = pairs.filter(|&(param, arg)| param != arg && trees.is_used(*param));
        let moves: Vec<(Word, Word)> =
            pairs.map(|(&param, &arg)| (self.home(param), self.value(arg))).collect();
        moves.into_iter().for_each(|(home, value)| self.assign(home, value));
    }

    pub fn code(&mut self, block: Block) -> Result<(), Error> {
        for inst in self.trees.statements(self.func, block) {
            let Some(id) = self.inst(inst)? else { continue };
            let result = self.func.result(inst);
            self.results[result] = id;
            if self.trees.is_shared(result) {
                let home = self.home(result);
                self.assign(home, id);
            }
        }
        Ok(())
    }

    fn inst(&mut self, inst: Inst) -> Result<Option<Word>, Error> {
        use Opcode::*;
        Ok(Some(match self.func[inst].opcode {
            Prefetch | WorkgroupMemory => return Ok(None),
            Load | Store => return Ok(self.access(inst)),
            AtomicLoad | AtomicStore | AtomicUpdate | CompareSwap => return self.atomic(inst),
            Invocation | Barrier | Fence | SubgroupReduce => return self.cooperate(inst),
            FAdd | FSub | FMul | FCmp | FConvert | SToF | UToF | FToS | FToU => self.float(inst),
            _ => self.integer(inst).ok_or_else(|| self.refusal(inst, "SPIR-V has no such operation"))?,
        }))
    }

    fn finish(mut self, name: &str, workgroup: Workgroup) {
        self.decorate_buffers();
        let (id, void) = (self.out.id(), self.out.declare(Op::TypeVoid, None, Vec::new()));
        let signature = self.out.declare(Op::TypeFunction, None, ids(&[void]));
        let mut modes = vec![(ExecutionMode::LocalSize, workgroup.size.to_vec())];
        modes.extend(self.float_modes().into_iter().map(|(mode, width)| (mode, vec![width])));

        let module = &mut self.out.module;
        let mut operands = vec![ExecutionModel::GLCompute.into(), Operand::IdRef(id), name.into()];
        operands.extend(self.inputs.iter().map(|&(_, variable)| Operand::IdRef(variable)));
        module.entry_points.push(statement(Op::EntryPoint, operands));
        for (mode, numbers) in modes {
            let operands = [Operand::IdRef(id), mode.into()].into_iter();
            let operands = operands.chain(numbers.into_iter().map(Operand::LiteralBit32)).collect();
            module.execution_modes.push(statement(Op::ExecutionMode, operands));
        }
        self.blocks[0].instructions.splice(..0, self.variables);
        let operands = vec![FunctionControl::NONE.into(), Operand::IdRef(signature)];
        module.functions.push(dr::Function {
            def: Some(Instruction::new(Op::Function, Some(void), Some(id), operands)),
            end: Some(statement(Op::FunctionEnd, Vec::new())),
            parameters: Vec::new(),
            blocks: self.blocks,
        });
    }
}
