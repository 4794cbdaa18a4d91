//! Where each value is used and where it is live.
//!
//! In SSA a value is live on the paths from its uses back to its definition, so it takes no fixed point to find those.

use std::ops::Range;

use hemi_ir::EntityRef;

use super::Lists;
use super::timeline::{Point, Timeline};
use crate::machine::code::{Code, Reg};

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) point: Point,
    pub(super) block: u32,
    /// Whether an edge passes the value on, which takes no register if it is in a slot.
    pub(super) is_passed: bool,
}

/// The points from `start` up to `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) start: Point,
    pub(super) end: Point,
}

pub(super) struct Lives {
    /// A parameter is defined at its block's first point.
    defs: Vec<Use>,
    uses: Lists<Use>,
    /// For each value, disjoint and in order. One that is never used lives for one point.
    spans: Lists<Span>,
    /// For each loop, the values from outside that are live in it, but for those from outside the loop around it too.
    entering: Lists<Reg>,
    /// For each block, the most values of each bank that are live at once, if the function has a loop.
    pub(super) pressures: Vec<[u32; 3]>,
}

const UNDEFINED: Use = Use { point: Point::MAX, block: u32::MAX, is_passed: false };

impl Lives {
    pub(super) fn new<I>(code: &Code<I>, timeline: &Timeline) -> Lives {
        let mut defs = vec![UNDEFINED; code.regs.len()];
        let mut uses = Vec::with_capacity(timeline.end(code.order.len() - 1) as usize * 3 / 2);
        for (data, block) in code.order.iter().map(|&block| &code.blocks[block]).zip(0..) {
            let (mut point, at) =
                (timeline.start(block as usize), |point| Use { point, block, is_passed: false });
            data.params.iter().for_each(|param| defs[param.index()] = at(point));
            for &inst in &data.insts {
                uses.extend(code.uses(inst).map(|reg| (reg.as_u32(), at(point))));
                code.defs(inst).for_each(|reg| defs[reg.index()] = at(point + 1));
                point += 2;
            }
            uses.extend(data.args.iter().map(|arg| (arg.as_u32(), Use { is_passed: true, ..at(point - 2) })));
        }
        let uses = Lists::grouped(defs.len(), &uses);

        let mut search = Search {
            timeline,
            marks: vec![u32::MAX; code.order.len()],
            pending: Vec::with_capacity(code.order.len()),
            found: Vec::with_capacity(code.order.len()),
            entering: Vec::with_capacity(16 * code.loops.len()),
        };
        let mut spans = Lists::with_capacity(defs.len());
        for (reg, &def) in code.regs.keys().zip(&defs) {
            match uses.get(reg.index()).last() {
                None if def.point == UNDEFINED.point => {}
                None => spans.items.push(Span { start: def.point, end: def.point + 1 }),
                Some(last) if last.block == def.block => {
                    spans.items.push(Span { start: def.point, end: last.point + 1 })
                }
                Some(_) => search.follow(code, reg, def, uses.get(reg.index()), &mut spans.items),
            }
            spans.close();
        }
        let entering = Lists::grouped(code.loops.len(), &search.entering);
        let mut lives = Lives { defs, uses, spans, entering, pressures: Vec::new() };
        if !code.loops.is_empty() {
            lives.pressures = lives.measure(code, timeline);
        }
        lives
    }

    fn measure<I>(&self, code: &Code<I>, timeline: &Timeline) -> Vec<[u32; 3]> {
        let mut changes = vec![[0_i32; 3]; timeline.end(code.order.len() - 1) as usize + 1];
        for (reg, data) in code.regs.iter() {
            for span in self.spans(reg) {
                changes[span.start as usize][data.bank as usize] += 1;
                changes[span.end as usize][data.bank as usize] -= 1;
            }
        }
        let mut live = [0; 3];
        let peak = |block: usize| {
            let mut most = [0; 3];
            for change in &changes[timeline.start(block) as usize..timeline.end(block) as usize] {
                for bank in 0..3 {
                    live[bank] += change[bank];
                    most[bank] = most[bank].max(live[bank] as u32);
                }
            }
            most
        };
        (0..code.order.len()).map(peak).collect()
    }

    pub(super) fn def(&self, reg: Reg) -> Use {
        self.defs[reg.index()]
    }

    pub(super) fn uses(&self, reg: Reg) -> &[Use] {
        self.uses.get(reg.index())
    }

    pub(super) fn uses_in(&self, reg: Reg, points: Range<Point>) -> &[Use] {
        let uses = self.uses(reg);
        let [first, end] =
            [points.start, points.end].map(|point| uses.partition_point(|each| each.point < point));
        &uses[first..end]
    }

    pub(super) fn spans(&self, reg: Reg) -> &[Span] {
        self.spans.get(reg.index())
    }

    /// The end of the span that holds a point, if the value is live there.
    pub(super) fn live_until(&self, reg: Reg, point: Point) -> Option<Point> {
        let spans = self.spans(reg);
        let span = spans.get(spans.partition_point(|span| span.end <= point))?;
        (span.start <= point).then_some(span.end)
    }

    #[inline]
    pub(super) fn is_live(&self, reg: Reg, point: Point) -> bool {
        match self.spans(reg) {
            [only] => (only.start <= point) & (point < only.end),
            _ => self.live_until(reg, point).is_some(),
        }
    }

    /// How many calls a value lives across, and how often they run in all.
    pub(super) fn calls_crossed(&self, reg: Reg, timeline: &Timeline) -> (usize, f32) {
        let long = self.spans(reg).iter().filter(|span| span.end - span.start > 2);
        long.map(|span| timeline.calls_in(span.start..span.end - 1))
            .fold((0, 0.0), |all, more| (all.0 + more.0, all.1 + more.1))
    }

    /// The values from outside that are live in the loop that a block heads.
    pub(super) fn entering(&self, header: usize, timeline: &Timeline) -> impl Iterator<Item = Reg> {
        timeline.loops_around(header).flat_map(|index| self.entering.get(index)).copied()
    }
}

/// The search for the spans of values that outlive their block.
struct Search<'a> {
    timeline: &'a Timeline,
    /// For each block, the last value that was found live at its start.
    marks: Vec<u32>,
    pending: Vec<usize>,
    found: Vec<Span>,
    entering: Vec<(u32, Reg)>,
}

impl Search<'_> {
    fn note(&mut self, span: Span) {
        // The search mostly goes back block by block.
        match self.found.last_mut() {
            Some(last) if span.start <= last.end && last.start <= span.end => {
                *last = Span { start: span.start.min(last.start), end: last.end.max(span.end) }
            }
            _ => self.found.push(span),
        }
    }

    fn follow<I>(&mut self, code: &Code<I>, reg: Reg, def: Use, uses: &[Use], spans: &mut Vec<Span>) {
        let timeline = self.timeline;
        let start_in =
            |block: usize| if block == def.block as usize { def.point } else { timeline.start(block) };
        for each in uses {
            self.note(Span { start: start_in(each.block as usize), end: each.point + 1 });
            self.pending.push(each.block as usize);
        }
        while let Some(mut block) = self.pending.pop() {
            if block == def.block as usize || self.marks[block] == reg.as_u32() {
                continue;
            }
            // A value from outside a loop is live in all of it, and so the search goes on before the loop.
            let is_outside = |&index: &usize| !code.loops[index].blocks.contains(&(def.block as usize));
            let outermost = timeline.loops_around(block).take_while(is_outside).last();
            let blocks = outermost.map_or(0..0, |index| code.loops[index].blocks.clone());
            block = outermost.map_or(block, |_| blocks.start);
            if std::mem::replace(&mut self.marks[block], reg.as_u32()) == reg.as_u32() {
                continue;
            }
            if let Some(index) = outermost {
                self.entering.push((index as u32, reg));
                let Range { start, end } = timeline.span(blocks.clone());
                self.note(Span { start, end });
            }
            for pred in timeline.preds(block).filter(|pred| !blocks.contains(pred)) {
                self.note(Span { start: start_in(pred), end: timeline.end(pred) });
                self.pending.push(pred);
            }
        }
        self.found.sort_unstable();
        let first = spans.len();
        for span in self.found.drain(..) {
            match spans[first..].last_mut() {
                Some(last) if last.end >= span.start => last.end = last.end.max(span.end),
                _ => spans.push(span),
            }
        }
    }
}
