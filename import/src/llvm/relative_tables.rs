//! For position-independent code, LLVM turns a table of pointers into one of 32-bit distances, read by
//! `llvm.load.relative`. hemi's data holds whole addresses only, so the reader turns the table back.

use hemi_ir::{Access, Flags, Opcode, Symbol, Type, Value, ValueDef};

use super::Reader;
use super::body::Body;
use super::constants::Const;
use super::types::{Kind, Ty};

impl<'s> Reader<'s> {
    /// The table of pointers that an initializer stands for, if it holds distances from `table`.
    pub(super) fn absolute_table(&mut self, table: Symbol, constant: &Const<'s>) -> Option<(Ty, Const<'s>)> {
        let Const::Members(distances) = constant else { return None };
        let target = |distance: &Const<'s>| {
            let Const::Operation("trunc", operand) = distance else { return None };
            let [(_, Const::Operation("sub", ends))] = &operand[..] else { return None };
            matches!(ends[1].1, Const::Address(base, 0) if base == table).then(|| ends[0].1.clone())
        };
        let targets: Vec<_> =
            distances.iter().map(target).collect::<Option<_>>().filter(|_| !distances.is_empty())?;
        self.relative_tables.insert(table);
        Some((self.types.intern(Kind::Array(Ty::PTR, targets.len() as u64)), Const::Members(targets)))
    }
}

impl Body<'_, '_> {
    pub fn load_relative(&mut self, table: Value, offset: Value) -> Option<Value> {
        let ValueDef::Symbol(symbol) = self.func.def(table) else { return None };
        self.reader.relative_tables.contains(&symbol).then(|| {
            let at = &mut self.cursor();
            let offset = at.resize(Opcode::SExt, offset, Type::I64);
            let doubled = at.add(offset, offset);
            let entry = at.op(Opcode::PtrAdd, Flags::INBOUNDS, &[table, doubled]);
            at.load(Type::PTR, entry, Access::of(Type::PTR))
        })
    }
}
