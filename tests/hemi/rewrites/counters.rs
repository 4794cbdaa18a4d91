//! Loops whose counter of one byte may wrap, with every test, step and promise, for trip counts and widening.

use fastrand::Rng;
use hemi_ir::Type;
use hemi_ir::interp::Datum;
use hemi_opt::Level;

use super::{Versions, rounds};

/// A loop that never ends runs off its array, and so has no meaning.
const MOST_TRIPS: usize = 256;

/// Each trip stores and sums what shows the sign of its counter, and the loop is worth unrolling and vectorizing.
fn source(cond: &str, step: i8, promise: &str, extension: &str, [first, bound]: [&str; 2]) -> String {
    format!(
        "func @f(%out: ptr, %first: i8, %bound: i8) -> i64 {{
    jump loop({first}, 0, 0)
loop(%i: i8, %trip: i64, %sum: i64):
    %wide: i64 = {extension} %i
    %more = add %sum, %wide
    %place = ptradd inbounds %out, %trip
    %half = ashr %i, 1
    store %place, %half
    %trips = add nsw %trip, 1
    %next = add {promise} %i, {step}
    %again = icmp {cond} %next, {bound}
    branch %again, loop(%next, %trips, %more), done
done:
    return %more
}}"
    )
}

#[test]
fn loops_make_their_trips_when_counters_wrap() {
    let (mut random, mut calls, mut defined) = (Rng::with_seed(3), 0, 0);
    let rising = ["slt", "sle", "ult", "ule", "ne"].map(|cond| (cond, 1));
    let falling = ["sgt", "sge", "ugt", "uge", "ne"].map(|cond| (cond, -1));
    // Near an end of the signed or of the unsigned range.
    let edge = |random: &mut Rng| {
        [0, i8::MIN][random.usize(..2)].wrapping_add(random.i8(-3..3) << (3 * random.u8(..2)))
    };
    for (cond, sign) in rising.into_iter().chain(falling).cycle().take(rounds(10)) {
        for (promise, step) in
            ["", "nsw", "nuw"].into_iter().flat_map(|promise| [(promise, sign), (promise, 5 * sign)])
        {
            // The extension that the promise does not cover is the one at risk.
            let is_signed = if promise.is_empty() { random.bool() } else { promise == "nuw" };
            let extension = if is_signed { "sext" } else { "zext" };
            let fixed = [(); 2].map(|()| edge(&mut random).to_string());
            let fixed =
                [[&*fixed[0], "%bound"], ["%first", &fixed[1]], [&fixed[0], &fixed[1]]][random.usize(..3)];
            let towards_edge = [if sign > 0 { "120" } else { "-120" }, "%bound"];
            for (ends, count) in [(["%first", "%bound"], 16), (fixed, 3), (towards_edge, 4)] {
                let versions =
                    Versions::new(&source(cond, step, promise, extension, ends), "x86-64-v3", Level::O2);
                for _ in 0..count {
                    let ends = [(); 2].map(|()| Datum::new(Type::I8, edge(&mut random) as u128));
                    let args = |buffer| [&[Datum::address(buffer)], &ends[..]].concat();
                    defined += usize::from(versions.check(&[0; MOST_TRIPS], args));
                    calls += 1;
                }
            }
        }
    }
    assert!(defined > calls / 2, "only {defined} of {calls} calls have a meaning");
}
