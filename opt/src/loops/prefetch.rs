//! Asks for the memory that a later trip will read, where the hardware would not see it coming.
//!
//! That is so for a stride beyond the hardware prefetcher's reach, and for `table[f(index[i])]` when
//! the table outgrows the caches and a trip is too long for the core to overlap enough of them.

use hemi_ir::{Cursor, Function, Inst, InstData, IntCond, Opcode, Type, Value};
use hemi_microarch::Model;
use rustc_hash::FxHashMap;

use super::form::{self, Form};
use crate::analysis::cost::Estimate;
use crate::analysis::evolution::{Affine, Evolution, View};
use crate::analysis::ranges::Ranges;
use crate::analysis::trips::Trips;
use crate::context::{Changed, Context};
use crate::{RemarkKind, edit};

/// How many misses a core can have outstanding. With fewer trips than this in its window, it leaves some unused.
const OUTSTANDING_MISSES: f32 = 24.0;
/// The most operations between an index and its address that are repeated for a later trip.
const MOST_REPEATED: usize = 8;
const MOST_PREFETCHES: usize = 4;

enum Request {
    /// The address is affine, with this stride.
    Strided { load: Inst, stride: i64 },
    /// The address follows, by these instructions in their order, from a load whose address is affine.
    Indirect { index: Inst, index_address: Affine, slice: Vec<Inst> },
}

pub(crate) fn run(func: &mut Function, cx: &mut Context) -> Changed {
    let flow = form::prepare(func, cx);
    let candidates: Vec<Form> =
        Form::innermost(&flow).filter(|form| cx.is_untuned(func, form.header)).collect();
    let ranges = std::cell::OnceCell::new();
    let mut plans = Vec::new();
    for form in candidates {
        let mut evolution = Evolution::new(&flow, form.id);
        let Some(trips) = Trips::of(func, &form, &mut evolution) else { continue };
        let certain =
            flow.loops[form.id].blocks.iter().filter(|&&block| flow.dominators.dominates(block, form.latch));
        let insts: Vec<Inst> = certain.flat_map(|&block| func.body(block)).copied().collect();
        // A call may end the loop early, before an index that lies ahead is there to be read.
        if flow.loops[form.id]
            .blocks
            .iter()
            .flat_map(|&block| func.body(block))
            .any(|&inst| func[inst].effects() == hemi_ir::Effects::ALL)
        {
            continue;
        }
        let (mut requests, estimate) = (Vec::new(), std::cell::OnceCell::new());
        for &load in insts.iter().filter(|&&inst| func[inst].opcode == Opcode::Load) {
            let Some(request) = request(func, load, &insts, &mut evolution, cx.model) else { continue };
            let estimate = estimate.get_or_init(|| Estimate::of(func, &flow, form.id, cx.model));
            let footprint = match request {
                Request::Strided { .. } => {
                    trips.constant(func).map(|trips| u128::from(trips) * u128::from(cx.model.caches.line))
                }
                Request::Indirect { ref slice, .. } => {
                    table_size(func, slice, ranges.get_or_init(|| Ranges::new(func, &flow.cfg)))
                }
            };
            let distance = (cx.model.caches.memory_latency as f32 / estimate.cycles(cx.model, 1, false))
                .clamp(4.0, 64.0) as i64;
            match judge(estimate, footprint, requests.len(), cx.model) {
                Ok(()) => {
                    cx.remark(RemarkKind::Applied, func.loc(load), || {
                        format!("prefetched {distance} trips ahead")
                    });
                    requests.push((request, distance));
                }
                Err(reason) => {
                    cx.remark(RemarkKind::Declined, func.loc(load), || format!("not prefetched: {reason}"))
                }
            }
        }
        plans.extend((!requests.is_empty()).then_some((form, trips, requests)));
    }
    for (form, trips, requests) in &plans {
        requests.iter().for_each(|(request, distance)| emit(func, *form, trips, request, *distance));
    }
    Changed::Code.when(!plans.is_empty())
}

fn request(
    func: &Function,
    load: Inst,
    certain: &[Inst],
    evolution: &mut Evolution,
    model: &Model,
) -> Option<Request> {
    if let Some(affine) = evolution.affine(func, func[load].args[0], View::Wrapping) {
        let stride = affine.step.as_constant()?;
        let is_missed =
            stride.unsigned_abs() > model.caches.prefetched_stride.max(model.caches.line / 4).into();
        return is_missed.then_some(Request::Strided { load, stride });
    }
    let (mut slice, mut index, mut pending) = (Vec::new(), None, vec![func[load].args[0]]);
    while let Some(value) = pending.pop() {
        if evolution.flow.loops.is_invariant(evolution.scope, func, value) {
            continue;
        }
        let inst = func.def_inst(value).filter(|_| slice.len() < MOST_REPEATED)?;
        if func[inst].opcode == Opcode::Load {
            (*index.get_or_insert(inst) == inst).then_some(())?;
        } else if !slice.contains(&inst) {
            func.is_speculatable(inst).then_some(())?;
            slice.push(inst);
            pending.extend(&func[inst].args);
        }
    }
    let position = |inst| certain.iter().position(|&other| other == inst);
    let index = index.filter(|&index| position(index).is_some())?;
    slice.sort_by_key(|&inst| position(inst));
    Some(Request::Indirect {
        index,
        index_address: evolution.affine(func, func[index].args[0], View::Wrapping)?,
        slice,
    })
}

/// The bytes that the addresses span, if a mask or a remainder bounds them, or the index is of 16 bits at most.
fn table_size(func: &Function, slice: &[Inst], ranges: &Ranges) -> Option<u128> {
    let mut offsets =
        slice.iter().filter(|&&inst| func[inst].opcode == Opcode::PtrAdd).map(|&inst| func[inst].args[1]);
    let (min, max) = ranges.get(func, offsets.find(|&offset| func.as_bits(offset).is_none())?)?.bounds(true);
    Some((max - min) as u128).filter(|&span| span < u32::MAX.into())
}

fn judge(
    estimate: &Estimate,
    footprint: Option<u128>,
    issued: usize,
    model: &Model,
) -> Result<(), &'static str> {
    let window = model.core.reorder_buffer as f32 / estimate.work.micro_ops();
    match footprint {
        _ if issued == MOST_PREFETCHES => Err("the loop has enough prefetches"),
        Some(bytes) if bytes <= model.caches.l2.max(model.caches.l3 / 4).into() => {
            Err("its data fits the caches")
        }
        _ if window >= OUTSTANDING_MISSES => Err("the core overlaps enough trips by itself"),
        // If the data is cached after all, the prefetch must be lost in the rest of the trip.
        None if window >= 2.0 => Err("its data may fit the caches"),
        _ => Ok(()),
    }
}

fn emit(func: &mut Function, form: Form, trips: &Trips, request: &Request, distance: i64) {
    let address = match request {
        Request::Strided { load, stride } => {
            let now = func[*load].args[0];
            edit::cursor_at_end(func, form.latch).ptradd(now, stride.wrapping_mul(distance))
        }
        Request::Indirect { index, index_address, slice } => {
            let mut at = edit::cursor_at_end(func, form.preheader);
            let (count, first) = (trips.emit(&mut at), at.func.int(Type::I64, distance));
            let ahead = form.add_carried(func, first, |at, ahead| at.add(ahead, 1));
            later_address(
                &mut edit::cursor_at_end(func, form.latch),
                *index,
                index_address,
                slice,
                ahead,
                count,
            )
        }
    };
    edit::cursor_at_end(func, form.latch).effect(InstData::new(Opcode::Prefetch, &[address]));
}

/// The address that trip number `ahead` reads, or that this trip reads if the loop ends before that one.
fn later_address(
    at: &mut Cursor,
    index: Inst,
    index_address: &Affine,
    slice: &[Inst],
    ahead: Value,
    count: Value,
) -> Value {
    let first = index_address.start.emit_as(at, Type::PTR);
    let later = crate::analysis::recurrences::induction_after(at, first, &index_address.step, ahead);
    let exists = at.icmp(IntCond::Ult, ahead, count);
    let now = at.func[index].args[0];
    let mut last = at.select(exists, later, now);
    let mut copies = FxHashMap::from_iter([(now, last)]);
    for &inst in [index].iter().chain(slice) {
        let (mut data, result) =
            (at.func[inst].clone().with_flags(hemi_ir::Flags::NONE), at.func.result(inst));
        data.args.iter_mut().for_each(|arg| *arg = copies.get(arg).copied().unwrap_or(*arg));
        last = at.value(data, at.ty(result));
        copies.insert(result, last);
    }
    last
}
