//! The frames of targets whose calls leave the return address in a link register.
//!
//! This module decides what a prologue and an epilogue do, as [`FrameStep`]s, and how they are described
//! for unwinding. The target only encodes the steps.
//!
//! ```text
//! incoming arguments
//! homed registers      `FrameNeeds::homed_bytes`
//! link register        if the function makes calls, or has a frame pointer
//! frame pointer        if the stack pointer is realigned or moves later, or the target keeps a chain
//! saved registers      8 bytes of each
//! slots, spills        from the stack pointer, or from the base register if that moves
//! outgoing arguments   from the stack pointer, which is a multiple of 16 at all times
//! ```

use gimli::write::{CallFrameInstruction as Rule, CommonInformationEntry};
use smallvec::SmallVec;

use super::allocate::members;
use super::code::Bank;
use super::frame::{Area, Frame, FrameNeeds};

/// The alignment of the stack pointer.
pub(crate) const STACK_ALIGN: u32 = 16;
/// The smallest guard region below a stack. The stack pointer never skips so many bytes untouched.
pub(crate) const PAGE: u32 = 4096;
/// A call touches no memory, so two frames and a callee's saved registers together must stay under a page.
const MAX_UNTOUCHED: u32 = PAGE / 2 - 256;

/// The integer registers, by number, that frames give a role, and what the target prefers.
pub(crate) struct FrameRoles {
    pub(crate) stack: u8,
    pub(crate) pointer: u8,
    pub(crate) link: u8,
    /// A preserved register for the bottom of the fixed frame, where the stack pointer moves.
    pub(crate) base: u8,
    /// One that is free at the entry, and that the encoding of no step uses as a scratch register.
    pub(crate) bottom: u8,
    /// How far above its own saved value the frame pointer points.
    pub(crate) pointer_bias: u32,
    /// Whether every function that makes calls has a frame pointer.
    pub(crate) keeps_chain: bool,
    /// Whether one instruction moves two registers, and can move the stack pointer too.
    pub(crate) pairs: bool,
    /// The largest frame that is taken in one step, before its registers are saved.
    pub(crate) max_single_step: u32,
    pub(crate) dwarf: fn(Bank, u8) -> gimli::Register,
}

impl FrameRoles {
    fn integer(&self, number: u8) -> gimli::Register {
        (self.dwarf)(Bank::Integer, number)
    }

    /// The integer registers besides the stack pointer that such a frame may need for itself.
    pub(crate) fn reserved(&self, needs: &FrameNeeds) -> u64 {
        let may_realign = needs.align.max(needs.vector_bytes) > STACK_ALIGN;
        let pointer = self.keeps_chain || may_realign || needs.dynamic;
        u64::from(pointer) << self.pointer | u64::from(needs.dynamic) << self.base
    }

    /// The rules for unwinding at the entry of a function. Instructions are multiples of `code_unit` bytes.
    pub(crate) fn rules_at_entry(&self, code_unit: u8) -> CommonInformationEntry {
        let encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 1, address_size: 8 };
        let mut rules = CommonInformationEntry::new(encoding, code_unit, -8, self.integer(self.link));
        rules.add_instruction(Rule::Cfa(self.integer(self.stack), 0));
        rules
    }
}

/// One register, or with [`FrameRoles::pairs`] two of one bank, in adjacent words above the stack pointer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Saved {
    pub(crate) bank: Bank,
    pub(crate) first: u8,
    pub(crate) second: Option<u8>,
    pub(crate) offset: u32,
}

/// A part of a prologue, an epilogue or a `stack_alloc`. Registers are integer ones, and may be the stack pointer.
#[derive(Clone, Debug)]
pub(crate) enum FrameStep {
    /// `to = from + bytes`. The stack pointer must not pass through a higher value than it ends with.
    Add { to: u8, from: u8, bytes: i64 },
    /// `to = stack pointer - bytes`.
    Below { to: u8, bytes: u8 },
    /// Rounds a register other than the stack pointer down to a multiple.
    AlignDown { register: u8, align: u32 },
    /// Lowers the stack pointer by `pushed`, which is 0 without [`FrameRoles::pairs`], and stores.
    Save { saved: Saved, pushed: u32 },
    /// Loads, and raises the stack pointer by `popped`, which is 0 without [`FrameRoles::pairs`].
    Restore { saved: Saved, popped: u32 },
    /// Reads the word at the stack pointer.
    Touch,
    /// Lowers the stack pointer to the address in a register, and touches it at every [`PAGE`] and at the end.
    Descend { bottom: u8 },
    /// Takes no bytes: a rule for the assembler.
    Unwind(Rule),
}

pub(crate) type FrameSteps = SmallVec<[FrameStep; 12]>;

/// How a [`Frame`] is realized, and whether the current instruction runs within it.
pub(crate) struct LinkFrame<'a> {
    roles: &'static FrameRoles,
    frame: &'a Frame,
    pointer: bool,
    dynamic: bool,
    homed: u32,
    /// Their offsets are from the stack pointer after the first step.
    saved: SmallVec<[Saved; 12]>,
    /// How far the stack pointer moves before the registers are saved, and after that.
    first_step: u32,
    second_step: u32,
    framed: bool,
    /// Whether the unwinding rules so far describe the frame.
    described: bool,
}

impl<'a> LinkFrame<'a> {
    pub(crate) fn new(roles: &'static FrameRoles, frame: &'a Frame, needs: &FrameNeeds) -> LinkFrame<'a> {
        let (dynamic, homed) = (needs.dynamic, needs.homed_bytes.next_multiple_of(STACK_ALIGN));
        let moves = dynamic || frame.align > STACK_ALIGN;
        let pointer = moves || roles.keeps_chain && frame.makes_calls;
        let mut sets = frame.saved;
        sets[0] |= u64::from(dynamic) << roles.base | u64::from(frame.makes_calls) << roles.link;
        sets[0] &= !(u64::from(pointer) << roles.link);

        let mut saved: SmallVec<[Saved; 12]> = SmallVec::new();
        let mut end = 0;
        let mut save = |bank, number, offset| match saved.last_mut() {
            Some(last @ Saved { second: None, .. })
                if roles.pairs && last.bank == bank && last.offset + 8 == offset && offset % 16 == 8 =>
            {
                last.second = Some(number);
            }
            _ => saved.push(Saved { bank, first: number, second: None, offset }),
        };
        for bank in Bank::ALL {
            for number in members(sets[bank as usize]) {
                save(bank, number, end);
                end += 8;
            }
        }
        end = end.next_multiple_of(STACK_ALIGN);
        if pointer {
            save(Bank::Integer, roles.pointer, end);
            save(Bank::Integer, roles.link, end + 8);
            end += 16;
        }
        let (mut first_step, mut second_step) = (end + homed, frame.bytes.next_multiple_of(STACK_ALIGN));
        if first_step + second_step <= roles.max_single_step.min(MAX_UNTOUCHED) {
            saved.iter_mut().for_each(|each| each.offset += second_step);
            (first_step, second_step) = (first_step + second_step, 0);
        }
        let (framed, described) = (false, false);
        LinkFrame { roles, frame, pointer, dynamic, homed, saved, first_step, second_step, framed, described }
    }

    /// Whether the distance from the stack pointer to the incoming arguments is unknown.
    fn floats(&self) -> bool {
        self.dynamic || self.frame.align > STACK_ALIGN
    }

    /// The distance from the frame pointer up to the incoming arguments.
    fn pointer_depth(&self) -> i64 {
        i64::from(self.homed + 16 - self.roles.pointer_bias)
    }

    /// The register and the offset at which an area starts, for code within the frame.
    pub(crate) fn locate(&self, area: Area) -> (u8, i64) {
        let below = if area == Area::Homed { i64::from(self.frame.homed_bytes) } else { 0 };
        match self.frame.offset(area) {
            None if self.floats() => (self.roles.pointer, self.pointer_depth() - below),
            None => (self.roles.stack, i64::from(self.first_step + self.second_step) - below),
            Some(offset) if self.dynamic && area != Area::Outgoing => (self.roles.base, offset.into()),
            Some(offset) => (self.roles.stack, offset.into()),
        }
    }

    /// [`LinkFrame::locate`], by DWARF's numbers.
    pub(crate) fn debug_location(&self, area: Area) -> (gimli::Register, i64) {
        let (register, offset) = self.locate(area);
        (self.roles.integer(register), offset)
    }

    /// Each register of `saved`, with its distance from the incoming arguments.
    fn places(&self, saved: Saved) -> impl Iterator<Item = (gimli::Register, i32)> + use<> {
        let (dwarf, start) = (self.roles.dwarf, saved.offset as i32 - self.first_step as i32);
        let numbers = [saved.first].into_iter().chain(saved.second);
        numbers.map(move |number| dwarf(saved.bank, number)).zip((start..).step_by(8))
    }

    fn stack_rule(&self, bytes: u32) -> FrameStep {
        FrameStep::Unwind(Rule::Cfa(self.roles.integer(self.roles.stack), bytes as i32))
    }

    fn frame_rule(&self) -> FrameStep {
        match self.pointer {
            true => FrameStep::Unwind(Rule::Cfa(
                self.roles.integer(self.roles.pointer),
                self.pointer_depth() as i32,
            )),
            false => self.stack_rule(self.first_step + self.second_step),
        }
    }

    fn move_stack(&self, bytes: i64) -> FrameStep {
        FrameStep::Add { to: self.roles.stack, from: self.roles.stack, bytes }
    }

    /// Whether the first step is part of the access to the lowest saved registers.
    fn pushes(&self) -> bool {
        self.roles.pairs && self.saved.first().is_some_and(|saved| saved.offset == 0)
    }

    /// Says whether the next block runs within the frame, and gives the rules that make that true.
    pub(crate) fn enter_block(&mut self, framed: bool) -> FrameSteps {
        self.framed = framed;
        let was = std::mem::replace(&mut self.described, framed);
        let mut steps = FrameSteps::new();
        if was == framed || self.first_step + self.second_step == 0 {
            return steps;
        }
        steps.push(if framed { self.frame_rule() } else { self.stack_rule(0) });
        let places = self.saved.iter().flat_map(|&saved| self.places(saved));
        steps.extend(places.map(|(register, offset)| {
            FrameStep::Unwind(if framed { Rule::Offset(register, offset) } else { Rule::Restore(register) })
        }));
        steps
    }

    pub(crate) fn prologue(&mut self) -> FrameSteps {
        (self.framed, self.described) = (true, true);
        let &FrameRoles { stack, pointer, base, bottom, .. } = self.roles;
        let (first, second, align) = (self.first_step, self.second_step, self.frame.align);
        let mut steps = FrameSteps::new();
        if first > 0 && !self.pushes() {
            steps.extend([self.move_stack(-i64::from(first)), self.stack_rule(first)]);
        }
        for (index, &saved) in self.saved.iter().enumerate() {
            let pushed = if index == 0 && self.pushes() { first } else { 0 };
            steps.push(FrameStep::Save { saved, pushed });
            steps.extend((pushed > 0).then(|| self.stack_rule(first)));
        }
        let places = self.saved.iter().flat_map(|&saved| self.places(saved));
        steps.extend(places.map(|(register, offset)| FrameStep::Unwind(Rule::Offset(register, offset))));
        if self.pointer {
            let bytes = i64::from(first) - self.pointer_depth();
            steps.extend([FrameStep::Add { to: pointer, from: stack, bytes }, self.frame_rule()]);
        }

        let depth = second + align.saturating_sub(STACK_ALIGN);
        if depth > PAGE / 2 || align > STACK_ALIGN {
            steps.push(FrameStep::Add { to: bottom, from: stack, bytes: -i64::from(second) });
            steps.extend((align > STACK_ALIGN).then_some(FrameStep::AlignDown { register: bottom, align }));
            let rule = Rule::Cfa(self.roles.integer(bottom), (first + second) as i32);
            steps.extend((!self.pointer).then_some(FrameStep::Unwind(rule)));
            steps.push(match depth > MAX_UNTOUCHED {
                true => FrameStep::Descend { bottom },
                false => FrameStep::Add { to: stack, from: bottom, bytes: 0 },
            });
        } else if second > 0 {
            steps.push(self.move_stack(-i64::from(second)));
        }
        steps.extend((second > 0 && !self.pointer).then(|| self.frame_rule()));
        let untouched = align <= STACK_ALIGN && (MAX_UNTOUCHED + 1..=PAGE / 2).contains(&depth);
        steps.extend(untouched.then_some(FrameStep::Touch));
        steps.extend(self.dynamic.then_some(FrameStep::Add { to: base, from: stack, bytes: 0 }));
        steps
    }

    /// Frees the frame, if the current block has one.
    pub(crate) fn epilogue(&mut self) -> FrameSteps {
        let (first, second) = (self.first_step, self.second_step);
        let mut steps = FrameSteps::new();
        if !self.framed || first + second == 0 {
            return steps;
        }
        if self.floats() || self.pointer && second > 0 {
            let bytes = self.pointer_depth() - i64::from(first);
            steps.push(FrameStep::Add { to: self.roles.stack, from: self.roles.pointer, bytes });
        } else if second > 0 {
            steps.push(self.move_stack(second.into()));
        }
        steps.extend((self.pointer || second > 0).then(|| self.stack_rule(first)));
        for (index, &saved) in self.saved.iter().enumerate().rev() {
            steps.push(FrameStep::Restore {
                saved,
                popped: if index == 0 && self.pushes() { first } else { 0 },
            });
        }
        if first > 0 {
            steps.extend((!self.pushes()).then(|| self.move_stack(first.into())));
            steps.push(self.stack_rule(0));
            // Nothing keeps what lies below the stack pointer.
            let places = self.saved.iter().flat_map(|&saved| self.places(saved));
            steps.extend(places.map(|(register, _)| FrameStep::Unwind(Rule::Restore(register))));
        }
        self.described = false;
        steps
    }

    /// Takes `bytes` from the stack for `result`, and leaves new room for outgoing arguments below them.
    pub(crate) fn stack_alloc(&self, result: u8, bytes: u8, align: u32) -> FrameSteps {
        let stack_align = self.frame.align.max(STACK_ALIGN);
        let outgoing = i64::from(self.frame.outgoing_bytes.next_multiple_of(stack_align));
        let add = |bytes| (bytes != 0).then_some(FrameStep::Add { to: result, from: result, bytes });
        let lower = [
            FrameStep::Below { to: result, bytes },
            FrameStep::AlignDown { register: result, align: align.max(stack_align) },
        ];
        let descend = [FrameStep::Descend { bottom: result }];
        lower.into_iter().chain(add(-outgoing)).chain(descend).chain(add(outgoing)).collect()
    }
}
