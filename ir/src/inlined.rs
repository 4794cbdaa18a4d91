//! The calls that were inlined into a function, which debuggers show as frames.
//!
//! A [`Loc`] names the innermost such call. The place of that call names the next one, and so on out
//! to the function itself. A call comes after the one around it. IR text and bitcode hold none of this.

use std::num::NonZeroU32;

use cranelift_entity::EntityRef;

use crate::{Loc, Symbol};

/// The handle of an [`InlinedCall`]. It is never zero, so that an absent one takes no room in a [`Loc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlineSite(NonZeroU32);

impl EntityRef for InlineSite {
    fn new(index: usize) -> InlineSite {
        InlineSite(NonZeroU32::MIN.saturating_add(index as u32))
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A call that was replaced by the body of its callee.
#[derive(Clone, Copy, Debug)]
pub struct InlinedCall {
    /// What was called. The module need not hold its body any more.
    pub callee: Symbol,
    /// Where the call was.
    pub loc: Loc,
}
