//! The module that is being written. A type, constant or capability is declared when it is first asked for.

use rspirv::dr::{Instruction, Module, ModuleHeader, Operand};
use rspirv::spirv::{AddressingModel, Capability, Decoration, MemoryModel, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

/// The types of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    /// It is only loaded, stored and converted.
    U16,
    U32,
    U64,
    Half,
    Single,
    /// Two and three of `U32`, and two of `Half`.
    Pair,
    Triple,
    Halves,
}

#[derive(Default)]
pub(super) struct Assembly {
    pub module: Module,
    last_id: Word,
    declared: FxHashMap<Instruction, Word>,
    kinds: [Option<Word>; Kind::Halves as usize + 1],
    constants: FxHashMap<(Word, u64), Word>,
}

pub(super) fn ids(words: &[Word]) -> Vec<Operand> {
    words.iter().copied().map(Operand::IdRef).collect()
}

pub(super) fn statement(op: Op, operands: Vec<Operand>) -> Instruction {
    Instruction::new(op, None, None, operands)
}

fn add_once(list: &mut Vec<Instruction>, instruction: Instruction) {
    if !list.contains(&instruction) {
        list.push(instruction);
    }
}

impl Assembly {
    pub fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    pub fn require(&mut self, capability: Capability) {
        add_once(&mut self.module.capabilities, statement(Op::Capability, vec![capability.into()]));
    }

    pub fn extend(&mut self, extension: &str) {
        add_once(&mut self.module.extensions, statement(Op::Extension, vec![extension.into()]));
    }

    /// The set of extended instructions.
    pub fn glsl(&mut self) -> Word {
        self.module.ext_inst_imports.first().and_then(|import| import.result_id).unwrap_or_else(|| {
            let id = self.id();
            let import = Instruction::new(Op::ExtInstImport, None, Some(id), vec!["GLSL.std.450".into()]);
            self.module.ext_inst_imports.push(import);
            id
        })
    }

    /// Declares something that differs from all others, as a variable or a decorated type does.
    pub fn fresh(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.module.types_global_values.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    pub fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let key = Instruction::new(op, ty, None, operands);
        self.declared.get(&key).copied().unwrap_or_else(|| {
            let id = self.fresh(op, ty, key.operands.clone());
            self.declared.insert(key, id);
            id
        })
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration, detail: Option<Operand>) {
        let operands = [Operand::IdRef(id), decoration.into()].into_iter().chain(detail).collect();
        self.module.annotations.push(statement(Op::Decorate, operands));
    }

    pub fn ty(&mut self, kind: Kind) -> Word {
        if let Some(id) = self.kinds[kind as usize] {
            return id;
        }
        let number = Operand::LiteralBit32;
        let mut vector =
            |lane, count| (Op::TypeVector, vec![Operand::IdRef(self.ty(lane)), number(count)], None);
        let integer = |bits, capability| (Op::TypeInt, vec![number(bits), number(0)], capability);
        let (op, operands, capability) = match kind {
            Kind::Bool => (Op::TypeBool, Vec::new(), None),
            Kind::U16 => integer(16, Some(Capability::StorageBuffer16BitAccess)),
            Kind::U32 => integer(32, None),
            Kind::U64 => integer(64, Some(Capability::Int64)),
            Kind::Half => (Op::TypeFloat, vec![number(16)], Some(Capability::Float16)),
            Kind::Single => (Op::TypeFloat, vec![number(32)], None),
            Kind::Pair => vector(Kind::U32, 2),
            Kind::Triple => vector(Kind::U32, 3),
            Kind::Halves => vector(Kind::Half, 2),
        };
        capability.into_iter().for_each(|capability| self.require(capability));
        let id = self.fresh(op, None, operands);
        *self.kinds[kind as usize].insert(id)
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Word) -> Word {
        self.declare(Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    /// A constant that is no vector, or a `Pair`.
    pub fn constant(&mut self, kind: Kind, bits: u64) -> Word {
        let ty = self.ty(kind);
        if let Some(&id) = self.constants.get(&(ty, bits)) {
            return id;
        }
        let (op, operands) = match kind {
            Kind::Bool => (if bits == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, Vec::new()),
            Kind::U64 => (Op::Constant, vec![Operand::LiteralBit64(bits)]),
            Kind::Pair => {
                (Op::ConstantComposite, ids(&[bits, bits >> 32].map(|half| self.word(half as u32))))
            }
            _ => (Op::Constant, vec![Operand::LiteralBit32(bits as u32)]),
        };
        let id = self.fresh(op, Some(ty), operands);
        *self.constants.entry((ty, bits)).or_insert(id)
    }

    pub fn word(&mut self, bits: u32) -> Word {
        self.constant(Kind::U32, bits.into())
    }

    pub fn finish(mut self) -> Module {
        self.require(Capability::Shader);
        let model = vec![AddressingModel::Logical.into(), MemoryModel::GLSL450.into()];
        self.module.memory_model = Some(statement(Op::MemoryModel, model));
        let mut header = ModuleHeader::new(self.last_id + 1);
        header.set_version(1, 3);
        Module { header: Some(header), ..self.module }
    }
}
