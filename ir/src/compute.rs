//! Kernels: functions that many invocations run at once, in workgroups.

use crate::Signature;
use crate::inst::named_enum;

/// What makes a function a kernel: the invocations that run it together, and the memory that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Workgroup {
    /// How many invocations it has along x, y and z.
    pub size: [u32; 3],
    /// The bytes at the address that `workgroup_memory` gives.
    pub memory: u32,
}

impl Workgroup {
    const MOST_INVOCATIONS: u32 = 1 << 12;
    const MOST_MEMORY: u32 = 1 << 24;

    /// The workgroup of a function that is no kernel.
    #[doc(hidden)]
    pub const ALONE: Workgroup = Workgroup::new([1; 3]);

    /// A workgroup with no memory.
    pub const fn new(size: [u32; 3]) -> Workgroup {
        Workgroup { size, memory: 0 }
    }

    /// The same workgroup with so many bytes of memory.
    #[must_use]
    pub const fn with_memory(self, memory: u32) -> Workgroup {
        Workgroup { memory, ..self }
    }

    /// How many invocations it has.
    pub fn invocations(self) -> u32 {
        self.size.into_iter().fold(1, u32::saturating_mul)
    }

    /// Checks that a function with this signature can be such a kernel.
    pub(crate) fn check(self, signature: &Signature) -> Result<(), String> {
        Err(if !(1..=Workgroup::MOST_INVOCATIONS).contains(&self.invocations()) {
            format!("a workgroup has from 1 to {} invocations", Workgroup::MOST_INVOCATIONS)
        } else if self.memory > Workgroup::MOST_MEMORY {
            format!("a workgroup has {} bytes of memory at most", Workgroup::MOST_MEMORY)
        } else if !signature.results.is_empty() || signature.fixed_params.is_some() {
            "a kernel has no results and no variable arguments".into()
        } else {
            return Ok(());
        })
    }
}

named_enum! {
    /// A number that tells an invocation where it is.
    #[non_exhaustive]
    InvocationId {
        /// Its place along x among all invocations of the dispatch.
        GlobalX = "global_x",
        /// The same along y.
        GlobalY = "global_y",
        /// The same along z.
        GlobalZ = "global_z",
        /// Its place along x in its workgroup.
        LocalX = "local_x",
        /// The same along y.
        LocalY = "local_y",
        /// The same along z.
        LocalZ = "local_z",
        /// Its workgroup's place along x.
        GroupX = "group_x",
        /// The same along y.
        GroupY = "group_y",
        /// The same along z.
        GroupZ = "group_z",
        /// How many workgroups the dispatch has along x.
        GroupsX = "groups_x",
        /// The same along y.
        GroupsY = "groups_y",
        /// The same along z.
        GroupsZ = "groups_z",
        /// Its number in its workgroup, where x changes fastest.
        LocalIndex = "local_index",
        /// The number of its native subgroup in its workgroup.
        Subgroup = "subgroup",
        /// How many native subgroups its workgroup has.
        Subgroups = "subgroups",
        /// Its number in its native subgroup.
        Lane = "lane",
    }
}

impl InvocationId {
    /// 0, 1 or 2, if it is along x, y or z.
    pub fn axis(self) -> Option<usize> {
        Some(self as usize).filter(|&index| index < InvocationId::LocalIndex as usize).map(|index| index % 3)
    }
}
