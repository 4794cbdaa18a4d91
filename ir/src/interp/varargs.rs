//! Variable arguments, laid out as the C ABI of the module's triple has them, because C frontends turn
//! `va_arg` into plain loads from a `va_list`. Without a triple it is the System V x86-64 ABI (section 3.5.7).

use super::memory::Role;
use super::{Datum, Fault, Memory};
use crate::{Align, Param, Passing, Type};

/// Where the six general registers end in the save area, and the eight vector registers start.
const GENERAL_END: u32 = 48;
const VECTOR_END: u32 = GENERAL_END + 8 * 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    SystemV,
    /// Its list says that no register is left, so that all arguments come from the stack.
    Aapcs,
    /// Its list is one pointer.
    Riscv,
    /// Its list is one pointer of four bytes.
    Wasm32,
}

impl Convention {
    pub fn of(triple: Option<&str>) -> Convention {
        match triple.and_then(|triple| triple.split('-').next()) {
            Some("aarch64" | "arm64") => Convention::Aapcs,
            Some("riscv64" | "riscv64gc") => Convention::Riscv,
            Some("wasm32") => Convention::Wasm32,
            _ => Convention::SystemV,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct VaList {
    convention: Convention,
    general_offset: u32,
    vector_offset: u32,
    overflow_area: u64,
    save_area: u64,
}

impl VaList {
    pub fn bytes(self) -> Vec<u8> {
        let offsets = u64::from(self.general_offset) | u64::from(self.vector_offset) << 32;
        let words: &[u64] = match self.convention {
            Convention::SystemV => &[offsets, self.overflow_area, self.save_area],
            Convention::Aapcs => &[self.overflow_area, 0, 0, 0],
            Convention::Riscv => &[self.overflow_area],
            Convention::Wasm32 => return (self.overflow_area as u32).to_le_bytes().to_vec(),
        };
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

/// Puts the arguments of a call in a new stack object, and gives the list that starts after the
/// `fixed` ones.
pub(super) fn spill(
    memory: &mut Memory,
    objects: &mut Vec<u64>,
    params: &[Param],
    args: &[Datum],
    fixed: usize,
    convention: Convention,
) -> Result<VaList, Fault> {
    if convention == Convention::Wasm32 {
        return spill_words(memory, objects, &params[fixed..], &args[fixed..]);
    }
    const STACK: u64 = (VECTOR_END as u64).next_multiple_of(64);
    let mut next = VaList {
        convention,
        general_offset: 0,
        vector_offset: GENERAL_END,
        overflow_area: STACK,
        save_area: 0,
    };
    let mut states = vec![next];
    let mut offsets: Vec<u64> = Vec::new();
    // The parameters before this one lie directly behind another.
    let mut joined_until = 0;
    for (index, param) in params.iter().enumerate() {
        let is_joined = index < joined_until;
        let (size, align) = match param.passing {
            Passing::ByValue { size, align } => (size, align.bytes()),
            Passing::LowHalf => {
                joined_until = index + 2;
                (16, 16)
            }
            Passing::Members { count, align } if convention == Convention::Aapcs => {
                joined_until = index + usize::from(count);
                (u32::from(count) * param.ty.bytes(), align.bytes().min(16))
            }
            _ => (param.ty.bytes(), param.ty.bytes().next_power_of_two().into()),
        };
        let in_vector = param.ty.is_vector() || param.ty.is_float() && size > 1;
        let (register, step, end) = match in_vector {
            true => (&mut next.vector_offset, 16, VECTOR_END),
            false => (&mut next.general_offset, size.next_multiple_of(8), GENERAL_END),
        };
        let has_registers =
            convention == Convention::SystemV && !matches!(param.passing, Passing::ByValue { .. });
        offsets.push(if is_joined {
            offsets[index - 1] + u64::from(param.ty.bytes())
        } else if has_registers && size <= 16 && *register + step <= end {
            std::mem::replace(register, *register + step).into()
        } else {
            let offset = next.overflow_area.next_multiple_of(align);
            next.overflow_area = offset + u64::from(size).next_multiple_of(8);
            offset
        });
        states.push(next);
    }
    let area = memory.create(next.overflow_area, const { Align::new(64).unwrap() }, Role::Stack)?;
    objects.push(area);
    for ((param, arg), offset) in params.iter().zip(args).zip(offsets).skip(fixed) {
        match param.passing {
            Passing::ByValue { size, .. } => memory.copy(area + offset, arg.bits() as u64, size.into())?,
            _ => memory.store(area + offset, arg)?,
        }
    }
    Ok(VaList { overflow_area: area + states[fixed].overflow_area, save_area: area, ..states[fixed] })
}

/// On wasm32 each argument is aligned to its size and to four bytes. What is passed by value stays an address.
fn spill_words(
    memory: &mut Memory,
    objects: &mut Vec<u64>,
    params: &[Param],
    args: &[Datum],
) -> Result<VaList, Fault> {
    let (mut words, mut size) = (Vec::new(), 0u64);
    for (param, arg) in params.iter().zip(args) {
        let mut arg = arg.clone();
        if let Passing::ByValue { size, align } = param.passing {
            let copy = memory.create(size.into(), align, Role::Stack)?;
            objects.push(copy);
            memory.copy(copy, arg.bits() as u64, size.into())?;
            arg = Datum::address(copy);
        }
        arg.ty = if arg.ty == Type::PTR { Type::I32 } else { arg.ty };
        let bytes = u64::from(arg.ty.bytes()).max(4);
        let offset = size.next_multiple_of(if param.passing == Passing::LowHalf {
            16
        } else {
            bytes.next_power_of_two()
        });
        size = offset + bytes;
        words.push((offset, arg));
    }
    let area = memory.create(size, Align::of_lane(Type::I128), Role::Stack)?;
    objects.push(area);
    words.iter().try_for_each(|(offset, arg)| memory.store(area + offset, arg))?;
    Ok(VaList {
        convention: Convention::Wasm32,
        general_offset: 0,
        vector_offset: 0,
        overflow_area: area,
        save_area: 0,
    })
}
