//! Where a relocation's value goes among the bits of the code, for the JIT, which does a linker's work.

use hemi_microarch::Arch;

/// The bits that a relocation fills, and what of the target's address they take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Four bytes, with the signed distance from them.
    Word,
    /// aarch64's `b` or `bl`.
    ArmBranch,
    /// aarch64's `adrp`, with the distance in pages.
    ArmPage,
    /// The offset within the page, for an aarch64 `add`, or for an access that shifts it left by so much.
    ArmLow(u8),
    /// No bits: it shows a linker the call in aarch64's sequence for thread-local data.
    ArmMark,
    /// RISC-V's `auipc`, and the 4-byte instruction directly after it: a store, or one of the I format.
    RiscvPair {
        /// Whether the second is a store.
        store: bool,
    },
}

/// Puts the signed `value` in a run of bits of the word that `bytes` starts with, if it fits.
fn insert(bytes: &mut [u8], lowest: u32, bits: u32, value: i64) -> bool {
    let word: &mut [u8; 4] = bytes.first_chunk_mut().expect("the field is within the code");
    let mask = u32::MAX >> (32 - bits) << lowest;
    *word = (u32::from_le_bytes(*word) & !mask | (value as u32) << lowest & mask).to_le_bytes();
    matches!(value >> (bits - 1), 0 | -1)
}

impl Field {
    /// Fills the field that `bytes` starts with, which lies at `place`. Says whether it reaches `target`.
    pub fn fill(self, bytes: &mut [u8], place: u64, target: u64) -> bool {
        let distance = target.wrapping_sub(place) as i64;
        match self {
            Field::Word => insert(bytes, 0, 32, distance),
            Field::ArmBranch => insert(bytes, 0, 26, distance >> 2),
            Field::ArmPage => {
                let pages = (target >> 12) as i64 - (place >> 12) as i64;
                insert(bytes, 29, 2, pages);
                insert(bytes, 5, 19, pages >> 2)
            }
            Field::ArmLow(shift) => {
                insert(bytes, 10, 12, (target as i64 & 0xfff) >> shift);
                target.is_multiple_of(1 << shift)
            }
            Field::ArmMark => true,
            Field::RiscvPair { store } => {
                if store {
                    insert(&mut bytes[4..], 7, 5, distance);
                    insert(&mut bytes[4..], 25, 7, distance >> 5);
                } else {
                    insert(&mut bytes[4..], 20, 12, distance);
                }
                // The low part is signed, so the high part rounds to nearest.
                insert(bytes, 12, 20, distance.wrapping_add(0x800) >> 12)
            }
        }
    }
}

/// The room for a [`jump_stub`].
pub const STUB_BYTES: usize = 16;

/// Code for the address `place` that jumps to where the cell at `cell`, within 2 GiB, points. It keeps every
/// register that passes arguments.
pub fn jump_stub(arch: Arch, place: u64, cell: u64) -> [u8; STUB_BYTES] {
    let mut stub = [0; STUB_BYTES];
    let mut words = |words: [u32; 4]| stub.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    match arch {
        Arch::Aarch64 => {
            // adrp x16; ldr x16, [x16]; br x16; udf
            words([0x9000_0010, 0xf940_0210, 0xd61f_0200, 0]);
            Field::ArmPage.fill(&mut stub, place, cell);
            Field::ArmLow(3).fill(&mut stub[4..], place + 4, cell);
        }
        Arch::Riscv64 => {
            // auipc t3; ld t3, (t3); jr t3; unimp
            words([0x0000_0e17, 0x000e_3e03, 0x000e_0067, 0xc000_1073]);
            Field::RiscvPair { store: false }.fill(&mut stub, place, cell);
        }
        _ => {
            // jmp [rip]; int3
            words([0x0000_25ff, 0xcccc_0000, 0xcccc_cccc, 0xcccc_cccc]);
            Field::Word.fill(&mut stub[2..], place + 6, cell);
        }
    }
    stub
}
