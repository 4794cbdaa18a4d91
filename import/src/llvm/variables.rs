//! Source variables, from `#dbg_declare` records. Those of scalars, pointers and plain arrays of
//! them are kept. Like all metadata, what has another shape is ignored.

use hemi_ir::{Type, Variable};

use super::Reader;
use super::scanner::unescape;

/// A longer chain of typedefs and qualifiers has met a cycle.
const MAX_TYPE_DEPTH: usize = 32;

impl Reader<'_> {
    /// The variable that a `DILocalVariable` describes.
    pub(super) fn variable(&self, number: u64) -> Option<Variable> {
        let node = self.node(number)?;
        let name = String::from_utf8(unescape(node.after_last("(name:")?.string().ok()?)).ok()?;
        let mut next = node.after_last(" type: !")?.number().ok()?;
        for _ in 0..MAX_TYPE_DEPTH {
            let node = self.node(next)?;
            let word = |field| node.after_last(field).map(|mut scan| scan.word());
            let bits = node.after_last(" size:").and_then(|mut scan| scan.number().ok()).unwrap_or(0) as u32;
            let (ty, unsigned) = match (word("(tag:"), word(" encoding:"), bits) {
                (Some("DW_TAG_pointer_type"), ..) => (Type::PTR, false),
                (_, Some("DW_ATE_float"), 16) if node.after_last("\"__bf16\"").is_some() => {
                    (Type::BF16, false)
                }
                (_, Some("DW_ATE_float"), ..) => {
                    ([Type::F16, Type::F32, Type::F64].into_iter().find(|ty| ty.bits() == bits)?, false)
                }
                (_, Some("DW_ATE_signed" | "DW_ATE_signed_char"), ..) => (Type::int(bits)?, false),
                (_, Some("DW_ATE_unsigned" | "DW_ATE_unsigned_char" | "DW_ATE_boolean"), ..) => {
                    (Type::int(bits)?, true)
                }
                _ => {
                    next = node.after_last(" baseType: !")?.number().ok()?;
                    continue;
                }
            };
            return Some(Variable { name: name.into(), ty, unsigned });
        }
        None
    }
}
