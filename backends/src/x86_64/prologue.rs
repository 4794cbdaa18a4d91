//! Sets up and tears down the stack frame, and describes it for unwinding.
//!
//! ```text
//! incoming arguments
//! return address
//! rbp                  if the stack pointer is realigned or moves later; rbp points here
//! saved registers
//! padding
//! slots, spills        from rsp, or from rbx if the stack pointer moves
//! outgoing arguments   from rsp
//! ```

use gimli::write::{CallFrameInstruction as Rule, CommonInformationEntry};
use iced_x86::{Code, Instruction, MemoryOperand, Register};

use super::emit::{Emit, register};
use super::inst::{Cond, R11, RBP, RBX, RSP};
use crate::machine::allocate::members;
use crate::machine::code::Bank;
use crate::machine::frame::{Area, Frame};

/// The alignment of the stack pointer at a call.
pub(super) const STACK_ALIGN: u32 = 16;
/// The bytes below the stack pointer that signal handlers leave alone.
const RED_ZONE: u32 = 128;
/// The smallest guard region below a stack. The stack pointer never skips so many bytes untouched.
const PAGE: u32 = 4096;

/// How DWARF numbers an integer register.
pub(super) fn dwarf(number: u8) -> gimli::Register {
    gimli::Register([0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(number)).copied().unwrap_or(number.into()))
}

pub(super) fn unwind_rules_at_entry() -> CommonInformationEntry {
    let encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 1, address_size: 8 };
    let mut rules = CommonInformationEntry::new(encoding, 1, -8, gimli::X86_64::RA);
    rules.add_instruction(Rule::Cfa(dwarf(RSP), 8));
    rules.add_instruction(Rule::Offset(gimli::X86_64::RA, -8));
    rules
}

/// What the unwinding rules so far say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Described {
    Entry,
    Frame,
    /// The frame is gone, but the saved registers are still said to be in it.
    Epilogue,
}

/// How x86-64 realizes a [`Frame`].
pub(super) struct Shape {
    /// Whether `rbp` points to the frame.
    pointer: bool,
    dynamic: bool,
    /// The registers that are pushed after any frame pointer, as a bit set.
    pushed: u64,
    /// How far the stack pointer then moves.
    lowered: u32,
    /// How much of the frame lies in the red zone.
    below: u32,
}

impl Shape {
    pub(super) fn of(frame: &Frame, dynamic: bool) -> Shape {
        let pointer = dynamic || frame.align > STACK_ALIGN;
        let pushed = frame.saved[Bank::Integer as usize] | u64::from(dynamic) << RBX;
        let above = 8 * (1 + u32::from(pointer) + pushed.count_ones());
        let aligns = frame.makes_calls || dynamic || frame.align > 8;
        let bytes =
            if aligns { (above + frame.bytes).next_multiple_of(STACK_ALIGN) - above } else { frame.bytes };
        let below = if !frame.makes_calls && !pointer && bytes <= RED_ZONE { bytes } else { 0 };
        Shape { pointer, dynamic, pushed, lowered: bytes - below, below }
    }

    /// Every register that is pushed, with the distance from the incoming arguments down to it.
    fn saved(&self) -> impl Iterator<Item = (u8, i32)> + use<> {
        self.pointer.then_some(RBP).into_iter().chain(members(self.pushed)).zip((16..).step_by(8))
    }

    /// The distance from the incoming arguments down to the last register that is pushed.
    fn pushed_bytes(&self) -> i32 {
        self.saved().last().map_or(8, |(_, depth)| depth)
    }
}

impl Emit<'_> {
    /// The register and the offset at which an area starts.
    pub(super) fn locate(&self, area: Area) -> (Register, i64) {
        let shape = &self.shape;
        match self.frame.offset(area) {
            None if shape.pointer => (Register::RBP, 16),
            None => (Register::RSP, i64::from(shape.lowered) + i64::from(shape.pushed_bytes())),
            Some(offset) if shape.dynamic && area != Area::Outgoing => (Register::RBX, offset.into()),
            Some(offset) => (Register::RSP, i64::from(offset) - i64::from(shape.below)),
        }
    }

    /// Makes the unwinding rules true of the block that starts here.
    pub(super) fn describe_frame(&mut self) {
        let wanted = if self.framed { Described::Frame } else { Described::Entry };
        let was = std::mem::replace(&mut self.described, wanted);
        if was == wanted {
            return;
        }
        self.assembler.unwind(match (self.framed, self.shape.pointer) {
            (false, _) => Rule::Cfa(dwarf(RSP), 8),
            (true, false) => Rule::Cfa(dwarf(RSP), self.shape.pushed_bytes() + self.shape.lowered as i32),
            (true, true) => Rule::Cfa(dwarf(RBP), 16),
        });
        for (number, depth) in self.shape.saved().filter(|_| was == Described::Entry || !self.framed) {
            self.assembler.unwind(if self.framed {
                Rule::Offset(dwarf(number), -depth)
            } else {
                Rule::Restore(dwarf(number))
            });
        }
    }

    fn with_constant(&mut self, [short, long]: [Code; 2], target: Register, constant: i32) {
        self.raw(Instruction::with2(
            if i8::try_from(constant).is_ok() { short } else { long },
            target,
            constant,
        ));
    }

    fn add(&mut self, target: Register, bytes: i32) {
        match bytes {
            0 => {}
            1.. => self.with_constant([Code::Add_rm64_imm8, Code::Add_rm64_imm32], target, bytes),
            _ => self.with_constant([Code::Sub_rm64_imm8, Code::Sub_rm64_imm32], target, -bytes),
        }
    }

    fn align_down(&mut self, target: Register, align: u32) {
        self.with_constant([Code::And_rm64_imm8, Code::And_rm64_imm32], target, -(align as i32));
    }

    fn assign(&mut self, target: Register, source: Register) {
        self.raw(Instruction::with2(Code::Mov_r64_rm64, target, source));
    }

    pub(super) fn set_up_frame(&mut self) {
        (self.framed, self.described) = (true, Described::Frame);
        let Shape { pointer, dynamic, lowered, .. } = self.shape;
        for (number, depth) in self.shape.saved() {
            self.raw(Instruction::with1(Code::Push_r64, register(Bank::Integer, number, 8)));
            if !pointer || number == RBP {
                self.assembler.unwind(Rule::CfaOffset(depth));
            }
            self.assembler.unwind(Rule::Offset(dwarf(number), -depth));
            if pointer && number == RBP {
                self.assign(Register::RBP, Register::RSP);
                self.assembler.unwind(Rule::CfaRegister(dwarf(RBP)));
            }
        }
        let depth = self.shape.pushed_bytes() + lowered as i32;
        let probes = lowered + self.frame.align + 8 > PAGE;
        let bottom = if probes { Register::R11 } else { Register::RSP };
        if probes {
            self.assign(bottom, Register::RSP);
        }
        self.add(bottom, -(lowered as i32));
        if self.frame.align > STACK_ALIGN {
            self.align_down(bottom, self.frame.align);
        }
        if probes {
            if !pointer {
                self.assembler.unwind(Rule::Cfa(dwarf(R11), depth));
            }
            self.descend_to(bottom);
        }
        if !pointer && lowered > 0 {
            self.assembler.unwind(Rule::Cfa(dwarf(RSP), depth));
        }
        if dynamic {
            self.assign(Register::RBX, Register::RSP);
        }
    }

    /// Lowers the stack pointer to `bottom`, and touches every page on the way.
    fn descend_to(&mut self, bottom: Register) {
        let [touch, step] = [(); 2].map(|()| self.assembler.new_label());
        let probe =
            Instruction::with2(Code::Test_rm32_r32, MemoryOperand::with_base(Register::RSP), Register::ESP);
        self.assembler.jump(step);
        self.assembler.bind(touch);
        self.raw(probe.clone());
        self.assembler.bind(step);
        self.add(Register::RSP, -(PAGE as i32));
        self.raw(Instruction::with2(Code::Cmp_r64_rm64, Register::RSP, bottom));
        self.assembler.branch(Cond::BELOW_EQUAL.not(), touch);
        self.assign(Register::RSP, bottom);
        self.raw(probe);
    }

    pub(super) fn tear_down_frame(&mut self) {
        let Shape { pointer, lowered, .. } = self.shape;
        let pushed_bytes = self.shape.pushed_bytes();
        if !self.framed || pushed_bytes == 8 && lowered == 0 {
            return;
        }
        self.described = Described::Epilogue;
        if pointer {
            let last_pushed = MemoryOperand::with_base_displ(Register::RBP, (16 - pushed_bytes).into());
            self.raw(Instruction::with2(Code::Lea_r64_m, Register::RSP, last_pushed));
        } else if lowered > 0 {
            self.add(Register::RSP, lowered as i32);
            self.assembler.unwind(Rule::CfaOffset(pushed_bytes));
        }
        for (number, depth) in self.shape.saved().collect::<Vec<_>>().into_iter().rev() {
            self.raw(Instruction::with1(Code::Pop_r64, register(Bank::Integer, number, 8)));
            if !pointer || number == RBP {
                self.assembler.unwind(Rule::Cfa(dwarf(RSP), depth - 8));
            }
        }
    }

    /// Takes `bytes` from the stack, and leaves new room for outgoing arguments below them.
    pub(super) fn stack_alloc(&mut self, result: Register, bytes: Register, align: u32) {
        let stack_align = self.frame.align.max(STACK_ALIGN);
        let outgoing = self.frame.outgoing_bytes.next_multiple_of(stack_align) as i32;
        self.assign(result, Register::RSP);
        self.raw(Instruction::with2(Code::Sub_r64_rm64, result, bytes));
        self.align_down(result, align.max(stack_align));
        self.add(result, -outgoing);
        self.descend_to(result);
        self.add(result, outgoing);
    }
}
