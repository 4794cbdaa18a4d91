//! Analyses of control flow. Each covers the blocks that the entry reaches, and none recurses.

mod cfg;
mod dominators;
mod loops;

pub use cfg::{Cfg, Pred};
pub use dominators::Dominators;
pub use loops::{Loop, LoopData, Loops};
