//! C's types, as far as memory and calls tell them apart.

use std::sync::Arc;

use crate::{Align, Extension, Type};

/// The most bytes that any C ABI passes in registers as one argument.
pub(super) const LARGEST_IN_REGISTERS: u64 = 64;

/// The size, alignment and fields of a C type on a 64-bit target.
///
/// ```
/// use hemi::{Layout, Type};
///
/// // struct { char tag; _Float16 xyz[3]; double weight; }
/// let xyz = Layout::array(&Layout::of(Type::F16), 3);
/// let point = Layout::structure(&[Layout::of(Type::I8), xyz, Layout::of(Type::F64)]);
/// assert_eq!((point.size(), point.offsets()), (16, &[0, 2, 8][..]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    size: u64,
    align: Align,
    offsets: Arc<[u64]>,
    /// The type of a scalar or vector, and how it is widened.
    pub(super) value: Option<(Type, Extension)>,
    /// Each distinct scalar and vector within, with its offset, unless the whole is too large for registers.
    pub(super) leaves: Arc<[(u64, Type)]>,
    /// Whether it is a union, or one lies within.
    pub(super) has_union: bool,
}

impl Layout {
    /// A scalar or a vector. An integer is signed.
    pub fn of(ty: Type) -> Layout {
        Layout::with_extension(ty, Extension::Sign)
    }

    /// An unsigned integer. The sign matters when one of fewer than 32 bits is passed.
    pub fn unsigned(ty: Type) -> Layout {
        Layout::with_extension(ty, Extension::Zero)
    }

    fn with_extension(ty: Type, extension: Extension) -> Layout {
        let size = u64::from(ty.bytes()).next_power_of_two();
        let extension = if ty == Type::I8 || ty == Type::I16 { extension } else { Extension::None };
        let align = Align::new(size).unwrap_or(Align::ONE);
        Layout {
            size,
            align,
            offsets: [].into(),
            value: Some((ty, extension)),
            leaves: [(0, ty)].into(),
            has_union: false,
        }
    }

    /// A struct of these fields, each at its own alignment.
    pub fn structure(fields: &[Layout]) -> Layout {
        Layout::aggregate(fields, largest_align(fields), |end, field| round_up(end, field.align))
    }

    /// A struct with no padding, as `__attribute__((packed))` makes it.
    pub fn packed(fields: &[Layout]) -> Layout {
        Layout::aggregate(fields, Align::ONE, |end, _| end)
    }

    /// A union of these members.
    pub fn union(members: &[Layout]) -> Layout {
        Layout { has_union: true, ..Layout::aggregate(members, largest_align(members), |_, _| 0) }
    }

    /// An array. As an argument it stands for a struct that holds it, since C passes no bare array.
    pub fn array(element: &Layout, count: u64) -> Layout {
        let size = element.size.saturating_mul(count);
        let listed = if (1..=LARGEST_IN_REGISTERS).contains(&size) { count as usize } else { 0 };
        Layout {
            size,
            align: element.align,
            offsets: [].into(),
            ..Layout::packed(&vec![element.clone(); listed])
        }
    }

    fn aggregate(fields: &[Layout], align: Align, place: impl Fn(u64, &Layout) -> u64) -> Layout {
        let (mut end, mut offsets) = (0, Vec::new());
        for field in fields {
            let offset = place(end, field);
            offsets.push(offset);
            end = end.max(offset.saturating_add(field.size));
        }
        let (size, mut leaves) = (round_up(end, align), Vec::new());
        for (field, start) in fields.iter().zip(&offsets).filter(|_| size <= LARGEST_IN_REGISTERS) {
            leaves.extend(field.leaves.iter().map(|&(offset, ty)| (start + offset, ty)));
        }
        leaves.sort_unstable();
        leaves.dedup();
        let has_union = fields.iter().any(|field| field.has_union);
        Layout { size, align, offsets: offsets.into(), value: None, leaves: leaves.into(), has_union }
    }

    /// `sizeof`. It saturates.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// `alignof`.
    pub fn align(&self) -> Align {
        self.align
    }

    /// `offsetof` each field of a struct or union.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }
}

fn largest_align(fields: &[Layout]) -> Align {
    fields.iter().map(Layout::align).max().unwrap_or(Align::ONE)
}

fn round_up(size: u64, align: Align) -> u64 {
    size.checked_next_multiple_of(align.bytes()).unwrap_or(u64::MAX)
}
