//! What a call did, and whether two runs of it agree.

use super::Datum;
use crate::{Error, FloatKind, Result, Type};

/// The results of a [`Call`](crate::Call), and what it left in its arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The results. Addresses differ from run to run, so one within the call's array number `k`, counted
    /// from 1, is given as `k << 32` plus its offset. Any other beyond 32 bits is open.
    pub results: Vec<Datum>,
    /// The contents of each array, in the order of the arguments.
    pub arrays: Vec<Datum>,
}

impl Outcome {
    pub(crate) fn new(mut results: Vec<Datum>, arrays: Vec<Datum>, addresses: &[u64]) -> Outcome {
        for result in results.iter_mut().filter(|result| result.is_of_type(Type::PTR)) {
            let address = result.bits(0) as u64;
            let offsets = addresses.iter().map(|&start| address.wrapping_sub(start));
            let within = offsets
                .zip(&arrays)
                .zip(1u64..)
                .find(|((offset, array), _)| *offset <= array.as_bytes().len() as u64);
            *result = match within {
                Some(((offset, _), number)) => Datum::from_bits(Type::PTR, [(number << 32 | offset).into()]),
                None if address >> 32 != 0 => result.clone().with_open_bits(&[0xff; 8]),
                None => continue,
            };
        }
        Outcome { results, arrays }
    }

    /// Checks that another run gave the same bits as this one, the reference. Bits that the reference
    /// has open, such as a NaN's payload, may differ.
    ///
    /// # Errors
    ///
    /// With the first lane that differs.
    pub fn check_same(&self, other: &Outcome) -> Result<()> {
        self.check(other, |_, _, _| false)
    }

    /// Like [`Outcome::check_same`], but floats may differ as much as contraction and regrouping
    /// usually make them: by a share of the larger of 1 and their size. The share is 1e-11 for f64,
    /// 1e-4 for f32, and two steps of a narrower format.
    ///
    /// # Errors
    ///
    /// With the first lane that differs by more.
    pub fn check_near(&self, other: &Outcome) -> Result<()> {
        self.check(other, |kind, expected, found| {
            let share = match kind {
                FloatKind::F64 => 1e-11,
                FloatKind::F32 => 1e-4,
                _ => 2.0 * kind.epsilon(),
            };
            expected.is_finite() && (expected - found).abs() <= share * expected.abs().max(1.0)
        })
    }

    fn check(&self, other: &Outcome, is_near: impl Fn(FloatKind, f64, f64) -> bool) -> Result<()> {
        for (what, expected, found) in
            [("result", &self.results, &other.results), ("array", &self.arrays, &other.arrays)]
        {
            let shape = |datum: &Datum| (datum.ty(), datum.len());
            if !expected.iter().map(shape).eq(found.iter().map(shape)) {
                return Err(Error::new(format!("the {what}s differ in number, type or length")));
            }
            for ((expected, found), number) in
                expected.iter().zip(found).zip(1..).filter(|((a, b), _)| a != b)
            {
                let ty = expected.ty();
                let agrees = |&lane: &usize| {
                    let (wanted, given) = (expected.lane(lane), found.lane(lane));
                    let is_settled = given.open & !wanted.open == 0 || given.is_nan(ty) && wanted.open != 0;
                    let near = |kind| is_near(kind, expected.number(lane), found.number(lane));
                    is_settled && (wanted.admits(ty, given.bits) || ty.float_kind().is_some_and(near))
                };
                if let Some(lane) = (0..expected.len()).find(|lane| !agrees(lane)) {
                    let [expected, found] = [expected, found]
                        .map(|datum| format!("{} ({:#x})", datum.show_lane(lane), datum.bits(lane)));
                    return Err(Error::new(format!(
                        "lane {lane} of {what} {number} is {found}, not {expected}"
                    )));
                }
            }
        }
        Ok(())
    }
}
