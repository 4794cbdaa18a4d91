//! Encodes the steps that `link_frame` plans for the stack frame.

use super::emit::Emit;
use super::encoding::Size;
use super::immediates::{Cond, mask_bits};
use super::inst::{FRAME_POINTER, LINK, STACK, TEMPORARY, Test, Transfer, ZERO};
use super::table::{AND, CMP_STACK, SUB_FROM_STACK};
use crate::machine::code::Bank;
use crate::machine::link_frame::{FrameRoles, FrameStep, FrameSteps, LinkFrame, PAGE, Saved};

pub(super) static ROLES: FrameRoles = FrameRoles {
    stack: STACK,
    pointer: FRAME_POINTER,
    link: LINK,
    base: 19,
    bottom: TEMPORARY,
    pointer_bias: 0,
    keeps_chain: true,
    pairs: true,
    max_single_step: 0,
    dwarf: |bank, number| gimli::Register(u16::from(number) + if bank == Bank::Integer { 0 } else { 64 }),
};

impl<'a> Emit<'a> {
    pub(super) fn frame_steps(&mut self, plan: impl FnOnce(&mut LinkFrame<'a>) -> FrameSteps) {
        for step in plan(&mut self.frame) {
            match step {
                FrameStep::Add { to, from, bytes } => self.add(to, from, bytes),
                FrameStep::Below { to, bytes } => {
                    self.put(&SUB_FROM_STACK, Size::X, &[to.into(), STACK.into(), bytes.into()]);
                }
                FrameStep::AlignDown { register, align } => {
                    let mask = mask_bits(u64::from(align).wrapping_neg(), 64).expect("it is one run of ones");
                    self.put(&AND[0], Size::X, &[register.into(), register.into(), mask]);
                }
                FrameStep::Save { saved, pushed } => {
                    self.move_saved(saved, [Transfer::Store, Transfer::StoreFloat], -(pushed as i32));
                }
                FrameStep::Restore { saved, popped } => {
                    self.move_saved(saved, [Transfer::Load, Transfer::LoadFloat], popped as i32);
                }
                FrameStep::Touch => self.touch(),
                FrameStep::Descend { bottom } => self.descend_to(bottom),
                FrameStep::Unwind(rule) => self.assembler.unwind(rule),
            }
        }
    }

    fn move_saved(
        &mut self,
        Saved { bank, first, second, offset }: Saved,
        by_bank: [Transfer; 2],
        step: i32,
    ) {
        let both = [first, second.unwrap_or_default()].map(u32::from);
        let (transfer, registers) = (by_bank[bank as usize], &both[..1 + usize::from(second.is_some())]);
        match step {
            0 => self.access(transfer, Size::X, registers, STACK, offset.into()),
            _ => self.advancing_access(transfer, Size::X, registers, STACK, step, step < 0),
        }
    }

    fn touch(&mut self) {
        self.access(Transfer::Load, Size::X, &[ZERO.into()], STACK, 0);
    }

    fn descend_to(&mut self, bottom: u8) {
        let step = self.assembler.new_label();
        self.assembler.jump(step);
        let touch = self.label_here();
        self.touch();
        self.assembler.bind(step);
        self.add(STACK, STACK, -i64::from(PAGE));
        self.put(&CMP_STACK, Size::X, &[bottom.into()]);
        self.assembler.branch(Test::Flags(Cond::HIGHER), touch);
        self.add(STACK, bottom, 0);
        self.touch();
    }
}
