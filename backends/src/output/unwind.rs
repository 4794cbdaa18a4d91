//! The `.eh_frame` table, by which exceptions, debuggers and profilers walk the stack.

use gimli::write::{
    Address, CommonInformationEntry, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable, RelocateWriter,
    Relocation, RelocationTarget,
};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, LittleEndian};
use hemi_ir::Diagnostic;
use hemi_microarch::Arch;

use crate::CompiledFunction;

/// The contents of an `.eh_frame` section, without the zero word that ends the last one.
#[derive(Clone, Debug)]
pub struct UnwindTable {
    /// The bytes.
    pub bytes: Vec<u8>,
    /// For each function, the offset of a 32-bit field for the distance from there to its code.
    pub starts: Vec<usize>,
}

/// A section that gimli writes, with the relocations that it asks for.
#[derive(Clone)]
pub(crate) struct DwarfSection {
    pub(crate) bytes: EndianVec<LittleEndian>,
    pub(crate) relocations: Vec<Relocation>,
}

impl Default for DwarfSection {
    fn default() -> DwarfSection {
        DwarfSection { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for DwarfSection {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// The rules for unwinding each function. The symbol of an address is the index of its function.
pub(crate) fn frame_table(functions: &[CompiledFunction], common: CommonInformationEntry) -> FrameTable {
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for (symbol, function) in functions.iter().enumerate() {
        let start = Address::Symbol { symbol, addend: 0 };
        let mut entry = FrameDescriptionEntry::new(start, function.code.len() as u32);
        function.unwind.iter().for_each(|(offset, step)| entry.add_instruction(*offset, step.clone()));
        table.add_fde(common, entry);
    }
    table
}

impl UnwindTable {
    /// Describes functions that were compiled for an architecture.
    ///
    /// # Errors
    ///
    /// If there is no back end for the architecture.
    pub fn new(functions: &[CompiledFunction], arch: Arch) -> Result<UnwindTable, Diagnostic> {
        Ok(UnwindTable::describe(functions, (crate::backend(arch).map_err(Diagnostic::new)?.unwind)()))
    }

    pub(crate) fn describe(
        functions: &[CompiledFunction],
        mut common: CommonInformationEntry,
    ) -> UnwindTable {
        common.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
        let table = frame_table(functions, common);
        let mut section = EhFrame(DwarfSection::default());
        table.write_eh_frame(&mut section).expect("frames are described by multiples of the word size");
        let mut starts = vec![0; functions.len()];
        for relocation in &section.0.relocations {
            if let RelocationTarget::Symbol(function) = relocation.target {
                starts[function] = relocation.offset;
            }
        }
        UnwindTable { bytes: section.0.bytes.into_vec(), starts }
    }
}
