//! The addresses and contents of each call's frame and arrays.

use super::driver::HEADER;
use crate::call::packed;
use crate::{Call, Datum, Error, Outcome, Result, Signature};

/// The bytes beside an array that must stay as they are, and their value.
const MARGIN: usize = 64;
const UNTOUCHED: u8 = 0xa5;

/// How a platform keeps frames and arrays.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// One step at a time. Its `k`th segment ends at `base + (k + 1) * spacing`, where nothing is mapped.
    Guarded { base: u64, spacing: u64 },
    /// All steps at once, from `base` on, with their frames chained. The first frame lies at `base`.
    Dense { base: u64 },
}

/// Bytes and their address.
pub(super) struct Segment {
    pub(super) address: u64,
    pub(super) bytes: Vec<u8>,
}

/// The memory of one call: its frame, then each array with its margins.
pub(super) struct Step {
    pub(super) segments: Vec<Segment>,
}

impl Layout {
    pub(super) fn steps(self, calls: &[Call], signatures: &[Signature], numbers: &[u32]) -> Vec<Step> {
        let (mut steps, mut used) = (Vec::<Step>::new(), 0);
        for ((call, signature), &number) in calls.iter().zip(signatures).zip(numbers) {
            let results = packed::size(signature.result_types());
            let size = (HEADER + results + packed::size(signature.param_types())).next_multiple_of(MARGIN);
            let mut segments =
                vec![Segment { address: self.place(0, size, &mut used), bytes: vec![0; size] }];
            for array in call.arrays() {
                let behind = if let Layout::Guarded { .. } = self { 0 } else { MARGIN };
                let bytes = [&[UNTOUCHED; MARGIN], array.as_bytes(), &[UNTOUCHED; MARGIN][..behind]].concat();
                segments.push(Segment { address: self.place(segments.len(), bytes.len(), &mut used), bytes });
            }
            let mut step = Step { segments };
            let arguments: Vec<u8> =
                call.values(&step.addresses()).flat_map(|value| value.as_bytes().to_vec()).collect();
            let frame = &mut step.segments[0];
            frame.bytes[8..12].copy_from_slice(&number.to_le_bytes());
            frame.bytes[HEADER + results..][..arguments.len()].copy_from_slice(&arguments);
            if let (Layout::Dense { .. }, Some(last)) = (self, steps.last_mut()) {
                last.segments[0].bytes[..8].copy_from_slice(&frame.address.to_le_bytes());
            }
            steps.push(step);
        }
        steps
    }

    /// Either way a segment ends at a multiple of the margin, so an array is aligned as its size is.
    fn place(self, index: usize, size: usize, used: &mut u64) -> u64 {
        let end = match self {
            Layout::Guarded { base, spacing } => base + (index as u64 + 1) * spacing,
            Layout::Dense { base } => {
                *used += size.next_multiple_of(MARGIN) as u64;
                base + *used
            }
        };
        end - size as u64
    }
}

impl Step {
    fn addresses(&self) -> Vec<u64> {
        self.segments[1..].iter().map(|segment| segment.address + MARGIN as u64).collect()
    }

    /// What the call did, once the segments hold what it left.
    pub(super) fn outcome(&self, call: &Call, signature: &Signature) -> Result<Outcome> {
        let mut arrays = Vec::new();
        for (array, segment) in call.arrays().zip(&self.segments[1..]) {
            let (front, rest) = segment.bytes.split_at(MARGIN);
            let (contents, behind) = rest.split_at(array.as_bytes().len());
            if front.iter().chain(behind).any(|&byte| byte != UNTOUCHED) {
                return Err(Error::new(format!("it wrote beside array {}", arrays.len() + 1)));
            }
            arrays.push(Datum::from_bytes(array.ty(), contents));
        }
        let results = packed::results(signature, &self.segments[0].bytes[HEADER..]);
        Ok(Outcome::new(results, arrays, &self.addresses()))
    }
}

/// The memory from the first frame to the end of the last segment, for steps in a dense layout.
pub(super) fn image(steps: &[Step]) -> Vec<u8> {
    let (base, mut image) = (steps[0].segments[0].address, Vec::new());
    for segment in steps.iter().flat_map(|step| &step.segments) {
        image.resize((segment.address - base) as usize, 0);
        image.extend(&segment.bytes);
    }
    image
}

/// Puts what a run left of an [`image`] back into the steps.
pub(super) fn read_image(steps: &mut [Step], image: &[u8]) -> Result<()> {
    let base = steps[0].segments[0].address;
    for segment in steps.iter_mut().flat_map(|step| &mut step.segments) {
        let start = (segment.address - base) as usize;
        let bytes = image.get(start..start + segment.bytes.len());
        segment
            .bytes
            .copy_from_slice(bytes.ok_or_else(|| Error::new("the run gave back too little memory"))?);
    }
    Ok(())
}
