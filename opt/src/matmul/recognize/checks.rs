//! What must hold at run time for a `matmul` to stand for a nest. Where it does not, the nest runs.

use std::ops::Range;

use hemi_ir::{Cursor, IntCond, Opcode, Type, Value};

use super::grid::Grid;
use crate::analysis::polynomial::Polynomial;

/// With counts and steps below these, no sum of three of their products wraps.
const MOST_TRIPS: u64 = 1 << 31;
const LONGEST_STEP: u64 = 1 << 29;
/// Fewer multiplications than this take less time than setting up the tiles does.
const LEAST_WORK: u64 = 128;

/// Elements of so many bytes.
pub(super) type Elements = (Grid, u32);

#[derive(Default)]
pub(super) struct Checks {
    /// Values, with the truth that each must have. A comparison may lie in the nest.
    pub(super) conditions: Vec<(Value, bool)>,
    /// Numbers, with how each must compare to 0.
    pub(super) signs: Vec<(Polynomial, IntCond)>,
    /// The first values of counters, which must be far from wrapping. They end up in `ranges`.
    pub(super) small: Vec<Polynomial>,
    pub(super) ranges: Vec<(Grid, Range<i64>)>,
    /// What the nest reads, and may overlap with what it writes.
    pub(super) reads: Vec<Elements>,
    last_trips: Vec<Polynomial>,
}

impl Checks {
    pub(super) fn add_count(&mut self, last_trip: Polynomial) {
        self.last_trips.push(last_trip);
    }

    /// Appends the test, for a nest that writes `output` along two axes.
    pub(super) fn emit(
        &self,
        at: &mut Cursor,
        last_trips: [Value; 3],
        output: &Elements,
        axes: [usize; 2],
    ) -> Value {
        let mut all = Vec::new();
        for &(condition, holds) in &self.conditions {
            let test = at.func.def_data(condition).filter(|test| test.opcode == Opcode::ICmp).cloned();
            let condition = test.map_or(condition, |test| at.value(test, Type::BOOL));
            all.push(if holds { condition } else { at.not(condition) });
        }
        for (number, cond) in &self.signs {
            let number = number.emit(at);
            all.push(at.icmp(*cond, number, 0));
        }
        for last in &self.last_trips {
            let last = last.emit(at);
            all.push(at.icmp(IntCond::Ult, last, MOST_TRIPS));
        }
        let counts = last_trips.map(|last| at.add(last, 1));
        let area = at.mul(counts[0], counts[1]);
        let work = at.mul(area, counts[2]);
        all.push(at.icmp(IntCond::Uge, work, LEAST_WORK));

        for (grid, range) in &self.ranges {
            for step in &grid.steps {
                let shifted = step.plus(1, &(LONGEST_STEP as i64).into()).emit(at);
                all.push(at.icmp(IntCond::Ult, shifted, 2 * LONGEST_STEP));
            }
            for end in grid.emit_ends(at, last_trips) {
                let above = at.sub(end, range.start);
                all.push(at.icmp(IntCond::Ult, above, range.end - range.start));
            }
        }

        all.push(are_distinct(at, output, axes, counts));
        let written = extent(at, output, last_trips);
        for read in &self.reads {
            let read = extent(at, read, last_trips);
            let (below, above) =
                (at.icmp(IntCond::Ule, read[1], written[0]), at.icmp(IntCond::Ule, written[1], read[0]));
            all.push(at.or(below, above));
        }
        let holds = at.func.constant(Type::BOOL, 1);
        all.into_iter().fold(holds, |so_far, next| at.and(so_far, next))
    }
}

/// The first address, and the one after the last byte.
fn extent(at: &mut Cursor, (grid, bytes): &Elements, last_trips: [Value; 3]) -> [Value; 2] {
    let [low, high] = grid.emit_ends(at, last_trips);
    [low, at.add(high, *bytes)]
}

/// Whether no two elements overlap: those of a line do not, and the lines lie a whole line apart.
fn are_distinct(at: &mut Cursor, (grid, bytes): &Elements, axes: [usize; 2], counts: [Value; 3]) -> Value {
    let steps = axes.map(|axis| {
        let step = grid.steps[axis].emit(at);
        at.unary(Opcode::Abs, step)
    });
    let [by_rows, by_columns] = [0, 1].map(|along| {
        let line = at.mul(steps[along], counts[axes[along]]);
        let (within, between) =
            (at.icmp(IntCond::Uge, steps[along], *bytes), at.icmp(IntCond::Uge, steps[1 - along], line));
        at.and(within, between)
    });
    at.or(by_rows, by_columns)
}
