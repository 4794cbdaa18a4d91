//! Splits shuffles.
//!
//! Each register of the result gathers its lanes from those of the sources. Some machines have registers of two
//! *segments*, of 128 bits each, and move single lanes cheaply only within a segment. There the segments are
//! moved whole, in a step of their own: first when fields are taken apart, and last when they are interleaved.
//!
//! ```text
//! memory    [s0 s1] [s2 s3] [s4 s5]     three fields in turn
//! segments  [s0 s3] [s1 s4] [s2 s5]     each column now holds whole strides
//! fields    [x  x ] [y  y ] [z  z ]
//! ```

use hemi_ir::{Imm, InstData, Opcode, Type, Value, Values};
use hemi_microarch::{Detail, Shape, ShuffleKind};
use smallvec::SmallVec;

use super::moves::parts_per_lane;
use super::{Parts, Splitter};

const SEGMENT_BITS: u32 = 128;

/// A register, and one of its lanes.
type Pick = (Value, usize);

/// The registers that some picks name, in the order in which they first do.
fn sources(picks: &[Pick]) -> Values {
    let mut sources = Values::new();
    for &(source, _) in picks {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

impl Splitter<'_, '_> {
    pub(super) fn shuffle(&mut self, data: &InstData, result: Type) -> Parts {
        let Imm::Shuffle(indices) = &data.imm else { unreachable!("a shuffle has indices") };
        let from = self.common_form(&data.args);
        let (form, lanes, held) = (result.with_lane(from), from.lanes(), self.target.part_lanes(from));
        let operands = [0, 1].map(|operand| {
            let used = indices.iter().any(|&index| usize::from(index) / lanes == operand);
            if used { self.full(data.args[operand], from).values } else { Values::new() }
        });
        let places =
            indices.iter().map(|&index| (&operands[usize::from(index) / lanes], usize::from(index) % lanes));
        if held == 1 {
            let width = parts_per_lane(form);
            let values = places.flat_map(|(parts, lane)| &parts[lane * width..][..width]);
            return Parts { ty: form, values: values.copied().collect() };
        }
        let picks: Vec<Pick> = places.map(|(parts, lane)| (parts[lane / held], lane % held)).collect();
        let part_lanes = self.target.part_lanes(form);
        if !picks.len().is_multiple_of(held) || !self.has_segments(from.with_lanes(held)) {
            let values = picks.chunks(part_lanes).map(|picks| self.gather(picks, part_lanes)).collect();
            return Parts { ty: form, values };
        }
        let values = self.segments_last(&picks, held).unwrap_or_else(|| {
            picks.chunks(held).map(|picks| self.segments_first(picks, data, &operands)).collect()
        });
        Parts { ty: form, values }
    }

    /// The micro-operations of any shuffle of two registers.
    fn price(&self, part: Type, crosses_parts: bool) -> Option<usize> {
        let kind = ShuffleKind::General { two_inputs: true, crosses_parts, is_regular: false };
        let shape = Shape::new(Opcode::Shuffle, part).with(Detail::Shuffle(kind));
        self.target.0.micro_ops(shape).map(<[_]>::len)
    }

    /// Whether a register has two segments, and lanes cross between them at a price.
    fn has_segments(&self, part: Type) -> bool {
        part.bits() == 2 * SEGMENT_BITS && self.price(part, true) > self.price(part, false)
    }

    /// A vector of `lanes` lanes, of which the first are these. Each two sources take one shuffle, and each
    /// further pair a blend. Where any shuffle is one instruction, a last odd source needs no blend.
    fn gather(&mut self, picks: &[Pick], lanes: usize) -> Value {
        let held = self.c.ty(picks[0].0).lanes();
        let mut gathered = None;
        for pair in sources(picks).chunks(2) {
            let index = |lane: usize| {
                let (source, from) = *picks.get(lane)?;
                Some(pair.iter().position(|&part| part == source)? * held + from)
            };
            if let (Some(earlier), &[last]) = (gathered, pair)
                && lanes == held
                && self.price(self.c.ty(last), true) == Some(1)
            {
                return self.c.shuffle(
                    earlier,
                    last,
                    (0..lanes).map(|lane| index(lane).map_or(lane, |from| lanes + from)),
                );
            }
            let indices = (0..lanes).map(|lane| index(lane).unwrap_or(lane % held));
            let picked = self.c.shuffle(pair[0], pair[pair.len() - 1], indices);
            let blend = (0..lanes).map(|lane| if index(lane).is_some() { lanes + lane } else { lane });
            gathered = Some(gathered.map_or(picked, |earlier| self.c.shuffle(earlier, picked, blend)));
        }
        gathered.expect("a part has a lane")
    }

    /// A register of two segments, each named by its first lane.
    fn join_segments(&mut self, [low, high]: [Pick; 2]) -> Value {
        let half = self.c.ty(low.0).lanes() / 2;
        let second = high.1 + if high.0 == low.0 { 0 } else { 2 * half };
        self.c.shuffle(low.0, high.0, (low.1..low.1 + half).chain(second..second + half))
    }

    /// Brings the segments that each half of a register needs to that half, and then picks the lanes.
    fn segments_first(&mut self, picks: &[Pick], shuffle: &InstData, operands: &[Values; 2]) -> Value {
        let half = picks.len() / 2;
        let segment = |&(source, lane): &Pick| (source, lane / half * half);
        // The operand that a segment belongs to, and its index there.
        let place = |&(source, lane): &Pick| {
            let index = |operand: usize| operands[operand].iter().position(|&part| part == source);
            (0..2).find_map(|operand| Some((operand, 2 * index(operand)? + lane / half)))
        };
        let needs = [&picks[..half], &picks[half..]].map(|picks| {
            let mut needs: SmallVec<[Pick; 8]> = SmallVec::new();
            for needed in picks.iter().map(segment) {
                needs.extend((!needs.contains(&needed)).then_some(needed));
            }
            needs.sort_by_key(place);
            needs
        });
        let count = needs[0].len().max(needs[1].len());
        let column = |index: usize| {
            let beside = |side: usize| (needs[1 - side][index].0, side * half);
            [0, 1].map(|side| needs[side].get(index).copied().unwrap_or_else(|| beside(side)))
        };
        let is_in_place = |[low, high]: [Pick; 2]| (low.1, high.1) == (0, half);
        let is_loaded =
            |needed| place(needed).is_some_and(|(operand, _)| self.is_in_memory(shuffle.args[operand]));
        // A segment comes from memory to either half for about the price of a blend.
        let reloads = !(0..count).map(column).any(is_in_place) && needs.iter().flatten().all(is_loaded);
        let (registers, part) = (sources(picks).len(), self.c.ty(picks[0].0));
        let crosses = picks.iter().enumerate().any(|(to, pick)| pick.1 / half != to / half);
        if !crosses {
            return self.within_segments(picks, picks);
        }
        if registers == 1 || registers == 2 && part.lane_bits() >= 32 && !reloads {
            return self.gather(picks, picks.len());
        }
        let mut join = |segments: [Pick; 2]| {
            if !reloads {
                return self.join_segments(segments);
            }
            let [low, high] = segments.each_ref().map(|needed| {
                let (operand, index) = place(needed).expect("a segment is an operand's");
                let whole = shuffle.args[operand];
                let halves = self.grouped(whole, part.with_lanes(half), self.c.ty(whole)).values;
                // A spare segment holds anything.
                halves[index.min(halves.len() - 1)]
            });
            self.c.shuffle(low, high, 0..2 * half)
        };
        let columns: Values = (0..count).map(|index| join(column(index))).collect();
        let moved = picks.iter().enumerate().map(|(to, pick)| {
            let index = needs[to / half].iter().position(|&needed| needed == segment(pick));
            (columns[index.expect("its segment is needed")], to / half * half + pick.1 % half)
        });
        let moved: Vec<Pick> = moved.collect();
        self.within_segments(&moved, &moved)
    }

    /// Picks the lanes and then puts the segments in order, if for each segment of the result that reads only low
    /// segments another reads the high ones alike.
    fn segments_last(&mut self, picks: &[Pick], held: usize) -> Option<Values> {
        let half = held / 2;
        let segments: Vec<&[Pick]> = picks.chunks(half).collect();
        if segments.len() < 4 || segments.iter().any(|segment| sources(segment).len() < 2) {
            return None;
        }
        // For each segment of the result, its first lane among those of `paired`.
        let (mut places, mut paired) = (vec![None; segments.len()], Vec::with_capacity(picks.len()));
        for (index, low) in segments.iter().enumerate().filter(|(_, low)| low[0].1 < half) {
            let is_twin = |other: &usize| {
                let raised = low.iter().map(|&(source, lane)| (source, lane + half));
                places[*other].is_none() && segments[*other].iter().copied().eq(raised)
            };
            let twin = (0..segments.len()).find(is_twin)?;
            for index in [index, twin] {
                places[index] = Some(paired.len());
                paired.extend_from_slice(segments[index]);
            }
        }
        let places: Vec<usize> = places.into_iter().collect::<Option<_>>()?;
        let picked: Values = paired.chunks(held).map(|picks| self.within_segments(picks, &paired)).collect();
        let segment = |place: usize| (picked[place / held], place % held);
        Some(places.chunks(2).map(|pair| self.join_segments([segment(pair[0]), segment(pair[1])])).collect())
    }

    /// Picks lanes of which none leaves its half of the register. `all` has those of every register that
    /// is made from the same sources, so that they can share their first steps.
    fn within_segments(&mut self, picks: &[Pick], all: &[Pick]) -> Value {
        let (lanes, sources) = (picks.len(), sources(picks));
        if sources.len() <= 2 {
            return self.gather(picks, lanes);
        }
        let mut owners = vec![None; lanes];
        if picks.iter().all(|&(source, lane)| *owners[lane].get_or_insert(source) == source) {
            let blended = self.blend(&sources, |lane| owners[lane]);
            return self.c.permute(blended, picks.iter().map(|pick| pick.1));
        }
        if let Some(zipped) = self.zipped(picks, &sources) {
            return self.within_segments(&zipped, &zipped);
        }
        let mut permute = |&source: &Value| {
            let mut indices: Vec<usize> = (0..lanes).collect();
            for (to, pick) in all.iter().chain(picks).enumerate().filter(|(_, pick)| pick.0 == source) {
                indices[to % lanes] = pick.1;
            }
            self.c.permute(source, indices)
        };
        let permuted: Values = sources.iter().map(&mut permute).collect();
        self.blend(&permuted, |lane| Some(permuted[sources.iter().position(|&each| each == picks[lane].0)?]))
    }

    /// Takes each lane from the one of `sources` that `owner` names.
    fn blend(&mut self, sources: &[Value], owner: impl Fn(usize) -> Option<Value>) -> Value {
        let lanes = self.c.ty(sources[0]).lanes();
        sources[1..].iter().fold(sources[0], |rest, &source| {
            let indices =
                (0..lanes).map(|lane| if owner(lane) == Some(source) { lanes + lane } else { lane });
            self.c.shuffle(rest, source, indices)
        })
    }

    /// The same picks from half as many sources, if zipping those in pairs keeps all that is needed.
    fn zipped(&mut self, picks: &[Pick], sources: &[Value]) -> Option<Vec<Pick>> {
        let (lanes, half, quarter) = (picks.len(), picks.len() / 2, picks.len() / 4);
        let side = |lane: usize| lane % half / quarter;
        let side_of = |pair: &[Value]| {
            let mut sides = picks.iter().filter(|pick| pair.contains(&pick.0)).map(|pick| side(pick.1));
            sides.next().filter(|&first| pair.len() == 2 && sides.all(|side| side == first))
        };
        let sides: SmallVec<[usize; 4]> = sources.chunks(2).map(side_of).collect::<Option<_>>()?;
        // Lanes that an earlier round put side by side stay together.
        let is_run = |run: &[Pick]| run.iter().zip(run[0].1..).all(|(&pick, lane)| pick == (run[0].0, lane));
        let runs = (0..=quarter.ilog2()).rev().map(|log| 1 << log);
        let run = runs.into_iter().find(|&run| picks.chunks(run).all(is_run))?;
        let place = |second: usize, lane: usize| {
            lane / half * half + (lane % quarter / run * 2 + second) * run + lane % run
        };
        let mut zip = |(pair, wanted): (&[Value], usize)| {
            let mut indices = vec![0; lanes];
            for index in (0..2 * lanes).filter(|index| side(index % lanes) == wanted) {
                indices[place(index / lanes, index % lanes)] = index;
            }
            self.c.shuffle(pair[0], pair[1], indices)
        };
        let zips: Values = sources.chunks(2).zip(sides).map(&mut zip).collect();
        let moved = |&(source, lane): &Pick| {
            let index = sources.iter().position(|&each| each == source)?;
            Some((zips[index / 2], place(index % 2, lane)))
        };
        picks.iter().map(moved).collect()
    }
}
