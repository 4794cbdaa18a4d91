//! The code as one line of *points*, with a guess of how often each part runs.
//!
//! Here a block is its position in [`Code::order`]. An instruction reads at an even point, and writes at the next.

use std::ops::Range;

use hemi_ir::SecondaryMap;

use super::Lists;
use crate::machine::code::{BlockId, Code, Constraint, Traits};

pub(super) type Point = u32;

/// The trips that a loop is taken to make, and how much rarer a cold block is than its neighbour.
const TRIPS: f32 = 8.0;
const RARITY: f32 = 64.0;
const HEAVIEST: f32 = 1e12;

/// An instruction that needs particular registers.
#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub(super) point: Point,
    pub(super) registers: [u64; 3],
    pub(super) is_call: bool,
}

pub(super) struct Timeline {
    pub(super) positions: SecondaryMap<BlockId, u32>,
    /// The first point of each block, and the one after the last.
    starts: Vec<Point>,
    preds: Lists<u32>,
    /// How often each block runs in one call.
    pub(super) weights: Vec<f32>,
    /// Indices into [`Code::loops`]: the innermost around each block, and the one around each loop.
    innermost: Vec<Option<u32>>,
    parents: Vec<Option<u32>>,
    pub(super) pins: Vec<Pin>,
    /// The point of each call, and the weight of all calls before each.
    calls: Vec<Point>,
    call_weights: Vec<f64>,
}

impl Timeline {
    pub(super) fn new<I>(code: &Code<I>) -> Timeline {
        let count = code.order.len();
        let mut positions = hemi_ir::sized_map(code.blocks.len());
        code.order.iter().zip(0..).for_each(|(&block, position)| positions[block] = position);
        let mut edges = Vec::with_capacity(2 * count);
        for (&block, from) in code.order.iter().zip(0..) {
            edges.extend(code.blocks[block].successors.iter().map(|&next| (positions[next], from)));
        }
        let (mut innermost, mut parents) = (vec![None; count], vec![None; code.loops.len()]);
        for (index, each) in code.loops.iter().enumerate().rev() {
            parents[index] = innermost[each.blocks.start];
            innermost[each.blocks.clone()].fill(Some(index as u32));
        }
        let mut timeline = Timeline {
            positions,
            starts: Vec::with_capacity(count + 1),
            preds: Lists::grouped(count, &edges),
            weights: vec![0.0; count],
            innermost,
            parents,
            pins: Vec::new(),
            calls: Vec::new(),
            call_weights: vec![0.0],
        };
        timeline.weigh(code);
        timeline.number(code);
        timeline
    }

    fn weigh<I>(&mut self, code: &Code<I>) {
        self.weights[0] = 1.0;
        for (position, &block) in code.order.iter().enumerate() {
            let around = self.loops_around(position).next().map(|index| code.loops[index].blocks.clone());
            // The exits of a loop may add up to more than entered it.
            let weight = match &around {
                Some(blocks) if blocks.start == position => (self.weights[position] * TRIPS).min(HEAVIEST),
                _ => {
                    self.weights[position].min(self.weights[around.as_ref().map_or(0, |blocks| blocks.start)])
                }
            };
            self.weights[position] = weight.max(f32::MIN_POSITIVE.sqrt());
            let share = |next: BlockId| match &around {
                _ if code.blocks[next].cold && !code.blocks[block].cold => 1.0 / RARITY,
                Some(blocks) if !blocks.contains(&(self.positions[next] as usize)) => 1.0 / (TRIPS - 1.0),
                _ => 1.0,
            };
            let successors = &code.blocks[block].successors;
            let total: f32 = successors.iter().copied().map(share).sum();
            for &next in successors.iter().filter(|&&next| self.positions[next] as usize > position) {
                self.weights[self.positions[next] as usize] += weight * share(next) / total;
            }
        }
    }

    fn number<I>(&mut self, code: &Code<I>) {
        let (mut point, mut total) = (0, 0.0);
        for (position, &block) in code.order.iter().enumerate() {
            self.starts.push(point);
            for &inst in &code.blocks[block].insts {
                let mut pin = Pin { point, registers: [0; 3], is_call: code.has(inst, Traits::CALL) };
                for operand in code.operands(inst) {
                    if let Constraint::Fixed(number) = operand.constraint {
                        pin.registers[code.regs[operand.reg].bank as usize] |= 1 << number;
                    }
                }
                if pin.is_call {
                    total += f64::from(self.weights[position]);
                    self.calls.push(point);
                    self.call_weights.push(total);
                }
                if pin.is_call || pin.registers != [0; 3] {
                    self.pins.push(pin);
                }
                point += 2;
            }
        }
        self.starts.push(point);
    }

    /// The points of adjacent blocks.
    pub(super) fn span(&self, blocks: Range<usize>) -> Range<Point> {
        self.starts[blocks.start]..self.starts[blocks.end]
    }

    pub(super) fn start(&self, block: usize) -> Point {
        self.starts[block]
    }

    pub(super) fn end(&self, block: usize) -> Point {
        self.starts[block + 1]
    }

    pub(super) fn preds(&self, block: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.preds.get(block).iter().map(|&pred| pred as usize)
    }

    /// The loops that contain a block, from the innermost outwards.
    pub(super) fn loops_around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[block], |&index| self.parents[index as usize])
            .map(|index| index as usize)
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// How many calls are among some points, and how often they run in all.
    pub(super) fn calls_in(&self, points: Range<Point>) -> (usize, f32) {
        let [first, end] =
            [points.start, points.end].map(|point| self.calls.partition_point(|&call| call < point));
        (end.saturating_sub(first), (self.call_weights[end.max(first)] - self.call_weights[first]) as f32)
    }
}
