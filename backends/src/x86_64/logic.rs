//! `vpternlog`, which is any bitwise function of three vectors.

use hemi_ir::{Opcode, Value};
use smallvec::SmallVec;

use super::operands::Request;
use super::table::TERNLOG;
use super::{Select, width};
use crate::machine::code::Reg;

/// The truth table of each source alone.
const COLUMNS: [u8; 3] = [0xf0, 0xcc, 0xaa];
/// How often the sources are searched for logic to absorb.
const ROUNDS: u32 = 3;

type Sources = SmallVec<[Value; 4]>;

fn is_logic(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::And | Opcode::Or | Opcode::Xor)
}

impl Select<'_> {
    /// One instruction for an operation and the logic that only it uses, if that has three sources.
    pub(super) fn ternary_logic(&mut self, opcode: Opcode, operands: [Value; 2]) -> Option<Reg> {
        let mut sources = Sources::new();
        operands
            .into_iter()
            .filter(|_| is_logic(opcode))
            .for_each(|operand| self.add_source(&mut sources, operand));
        for _ in 0..ROUNDS {
            for source in sources.clone() {
                let Some((_, inner)) = self.absorbed(source) else { continue };
                let mut deeper: Sources = sources.iter().copied().filter(|&other| other != source).collect();
                inner.into_iter().for_each(|operand| self.add_source(&mut deeper, operand));
                if deeper.len() <= 3 {
                    sources = deeper;
                }
            }
        }
        let &[a, b, c] = &sources[..] else { return None };
        let requests = [[a, b, c], [b, a, c], [a, c, b], [c, a, b], [b, c, a], [c, b, a]].map(|order| {
            let table = self.truth_table(opcode, operands, order);
            Request::new(&TERNLOG, width(self.ty(a)), (order[0], order[1], order[2], table))
        });
        let best = requests
            .iter()
            .min_by_key(|request| self.choose(request).map_or(u32::MAX, |choice| choice.cost))?;
        Some(self.compute(best))
    }

    /// The logic that computes a value, if nothing else needs it. That of masks is done in their registers.
    fn absorbed(&self, value: Value) -> Option<(Opcode, [Value; 2])> {
        let opcode = self.func.def_data(value).map(|data| data.opcode).filter(|&opcode| is_logic(opcode))?;
        Some((opcode, self.sole(opcode, value).filter(|_| !self.state.masks.contains_key(&value))?))
    }

    fn is_all_ones(&self, value: Value) -> bool {
        self.func.as_bits(value) == Some(self.ty(value).lane_ones())
    }

    fn add_source(&self, sources: &mut Sources, value: Value) {
        if !sources.contains(&value) && !self.is_all_ones(value) {
            sources.push(value);
        }
    }

    fn truth_table(&self, opcode: Opcode, operands: [Value; 2], sources: [Value; 3]) -> u8 {
        let [a, b] = operands.map(|operand| match sources.iter().position(|&source| source == operand) {
            Some(index) => COLUMNS[index],
            None if self.is_all_ones(operand) => 0xff,
            None => {
                let (opcode, inner) = self.absorbed(operand).expect("what is no source was absorbed");
                self.truth_table(opcode, inner, sources)
            }
        });
        match opcode {
            Opcode::And => a & b,
            Opcode::Or => a | b,
            _ => a ^ b,
        }
    }
}
