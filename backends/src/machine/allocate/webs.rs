//! Decisions about whole values, which the walk takes as hints.
//!
//! A *web* is a block parameter with those of its arguments, and of theirs, whose lives do not overlap. Its
//! members share a slot, and try to share a register. A web that lives across calls may get a *home*: a preserved
//! register for which no web that overlaps it asks.

use hemi_ir::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lives::{Lives, Span};
use super::timeline::{Point, Timeline};
use super::{RegisterFile, members};
use crate::machine::code::{Code, Constraint, Reg};

type Spans = SmallVec<[Span; 6]>;

pub(super) struct Webs {
    /// The member that stands for each value's web.
    roots: Vec<Reg>,
    /// The lives of the webs that have several members.
    joined: FxHashMap<Reg, Spans>,
    homes: Vec<Option<u8>>,
    /// The value that each becomes, by overwriting or passing it. It is last in such a chain.
    heirs: Vec<Reg>,
    /// The first use of each value that needs a particular register.
    pinned: Vec<Option<(Point, u8)>>,
}

impl Webs {
    pub(super) fn new<I>(code: &Code<I>, file: &RegisterFile, timeline: &Timeline, lives: &Lives) -> Webs {
        let own: Vec<Reg> = code.regs.keys().collect();
        let count = own.len();
        let mut webs = Webs {
            roots: own.clone(),
            joined: FxHashMap::default(),
            homes: vec![None; count],
            heirs: own,
            pinned: vec![None; count],
        };
        webs.join(code, timeline, lives);
        webs.find_heirs(code, timeline, lives);
        if timeline.has_calls() {
            webs.give_homes(code, file, timeline, lives);
        }
        webs
    }

    pub(super) fn root(&self, reg: Reg) -> Reg {
        self.roots[reg.index()]
    }

    pub(super) fn home(&self, reg: Reg) -> Option<u8> {
        self.homes[self.root(reg).index()]
    }

    pub(super) fn heir(&self, reg: Reg) -> Reg {
        self.heirs[reg.index()]
    }

    pub(super) fn pinned(&self, reg: Reg) -> Option<(Point, u8)> {
        self.pinned[reg.index()]
    }

    pub(super) fn spans<'a>(&'a self, lives: &'a Lives, root: Reg) -> &'a [Span] {
        self.joined.get(&root).map_or(lives.spans(root), Spans::as_slice)
    }

    fn find(&mut self, mut reg: Reg) -> Reg {
        while self.root(reg) != reg {
            self.roots[reg.index()] = self.root(self.root(reg));
            reg = self.root(reg);
        }
        reg
    }

    fn join<I>(&mut self, code: &Code<I>, timeline: &Timeline, lives: &Lives) {
        let mut jumps: Vec<usize> =
            (0..code.order.len()).filter(|&block| !code.blocks[code.order[block]].args.is_empty()).collect();
        self.joined.reserve(jumps.len());
        jumps.sort_by(|&a, &b| timeline.weights[b].total_cmp(&timeline.weights[a]));
        for from in jumps.iter().map(|&block| &code.blocks[code.order[block]]) {
            for (&arg, &param) in from.args.iter().zip(&code.blocks[from.successors[0]].params) {
                let mut pair = [self.find(arg), self.find(param)];
                if pair[0] == pair[1] {
                    continue;
                }
                let (mut small, mut large) = (self.spans(lives, pair[0]), self.spans(lives, pair[1]));
                if small.len() > large.len() {
                    (small, large, pair) = (large, small, [pair[1], pair[0]]);
                }
                let overlaps = |span: &Span| {
                    large
                        .get(large.partition_point(|other| other.end <= span.start))
                        .is_some_and(|other| other.start < span.end)
                };
                if small.iter().any(overlaps) {
                    continue;
                }
                let added = self.joined.remove(&pair[0]);
                let all =
                    self.joined.entry(pair[1]).or_insert_with(|| Spans::from_slice(lives.spans(pair[1])));
                for &span in added.as_deref().unwrap_or(lives.spans(pair[0])) {
                    insert(all, span);
                }
                self.roots[pair[0].index()] = pair[1];
            }
        }
        if !jumps.is_empty() {
            code.regs.keys().for_each(|reg| self.roots[reg.index()] = self.find(reg));
        }
    }

    fn find_heirs<I>(&mut self, code: &Code<I>, timeline: &Timeline, lives: &Lives) {
        for (position, data) in code.order.iter().map(|&block| &code.blocks[block]).enumerate().rev() {
            let mut point = timeline.end(position);
            for (&arg, &param) in
                data.args.iter().zip(data.successors.iter().flat_map(|&next| &code.blocks[next].params))
            {
                if !lives.is_live(arg, point - 1) {
                    self.heirs[arg.index()] = param;
                }
            }
            for &inst in data.insts.iter().rev() {
                point -= 2;
                let operands = code.operands(inst);
                for operand in operands {
                    let source = match operand.constraint {
                        Constraint::Fixed(number) if !operand.is_def() => {
                            self.pinned[operand.reg.index()] = Some((point, number));
                            continue;
                        }
                        Constraint::Tied(index) => operands[usize::from(index)].reg,

                        _ => continue,
                    };
                    if !lives.is_live(source, point + 1) {
                        self.heirs[source.index()] = self.heir(operand.reg);
                    }
                }
            }
        }
    }

    /// The webs that gain most choose first.
    fn give_homes<I>(&mut self, code: &Code<I>, file: &RegisterFile, timeline: &Timeline, lives: &Lives) {
        let weight = |block: u32| timeline.weights[block as usize];
        // For each web: how many calls it crosses, how often they run, and how often it is read or written.
        let mut traffic = vec![(0, 0.0, 0.0); code.regs.len()];
        for reg in code.regs.keys().filter(|&reg| !lives.uses(reg).is_empty()) {
            let (count, calls, accesses) = &mut traffic[self.root(reg).index()];
            let crossed = lives.calls_crossed(reg, timeline);
            (*count, *calls) = (*count + crossed.0, *calls + crossed.1);
            *accesses += lives
                .uses(reg)
                .iter()
                .filter(|each| !each.is_passed)
                .map(|each| weight(each.block))
                .sum::<f32>();
            *accesses += if lives.def(reg).point % 2 == 1 { weight(lives.def(reg).block) } else { 0.0 };
        }
        let gain = |(reg, &(count, calls, accesses)): (Reg, &(usize, f32, f32))| {
            (count > 0).then(|| (reg, accesses.min(2.0 * calls), count))
        };
        let mut ranked: Vec<_> = code.regs.keys().zip(&traffic).filter_map(gain).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.2.cmp(&b.2)));

        /// Below this gain, saving one more register for the whole function does not pay.
        const WORTH_SAVING: f32 = 0.5;
        let mut occupied: [Vec<Spans>; 3] = Default::default();
        for (root, gain, _) in ranked {
            let (bank, spans) = (code.regs[root].bank as usize, self.spans(lives, root));
            let is_free = |taken: &Spans| {
                spans.iter().all(|span| {
                    taken
                        .get(taken.partition_point(|other| other.end <= span.start))
                        .is_none_or(|other| other.start >= span.end)
                })
            };
            let index = occupied[bank].iter().position(is_free).unwrap_or(occupied[bank].len());
            let Some(number) = members(file.kept(bank)).nth(index) else { continue };
            if index == occupied[bank].len() {
                if gain < WORTH_SAVING {
                    continue;
                }
                occupied[bank].push(Spans::new());
            }
            spans.iter().for_each(|&span| insert(&mut occupied[bank][index], span));
            self.homes[root.index()] = Some(number);
        }
    }
}

/// Adds a span to others that it does not overlap, and joins it with those that it touches.
fn insert(spans: &mut Spans, span: Span) {
    let index = spans.partition_point(|other| other.start < span.start);
    let follows = index > 0 && spans[index - 1].end == span.start;
    match (follows, spans.get(index).is_some_and(|next| next.start == span.end)) {
        (true, true) => spans[index - 1].end = spans.remove(index).end,
        (true, false) => spans[index - 1].end = span.end,
        (false, true) => spans[index].start = span.start,
        (false, false) => spans.insert(index, span),
    }
}
