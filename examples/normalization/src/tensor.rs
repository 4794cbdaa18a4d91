//! Elements, and arrays with a shape.

use hemi::{Error, FloatKind, Result};

mod sealed {
    pub trait Sealed {}
}

/// What a tensor holds: `f32`, [`F16`] or [`Bf16`].
pub trait Element: Copy + sealed::Sealed {
    /// Its format.
    const FORMAT: FloatKind;

    /// The nearest element.
    fn from_f64(value: f64) -> Self;

    /// Its exact value.
    fn to_f64(self) -> f64;
}

impl sealed::Sealed for f32 {}

impl Element for f32 {
    const FORMAT: FloatKind = FloatKind::F32;

    fn from_f64(value: f64) -> f32 {
        value as f32
    }

    fn to_f64(self) -> f64 {
        self.into()
    }
}

macro_rules! halves {
    ($($name:ident $format:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(transparent)]
        pub struct $name(pub u16);

        impl sealed::Sealed for $name {}

        impl Element for $name {
            const FORMAT: FloatKind = FloatKind::$format;

            fn from_f64(value: f64) -> $name {
                $name(Self::FORMAT.encode(value) as u16)
            }

            fn to_f64(self) -> f64 {
                Self::FORMAT.decode(self.0.into())
            }
        }
    )*};
}

halves! {
    F16 F16 "The bits of an IEEE binary16.",
    Bf16 BF16 "The bits of a bfloat16.",
}

/// A slice, shared or mutable, with a shape. A *row* runs along the last axis, and is contiguous.
#[derive(Debug)]
pub struct Tensor<'s, Slice> {
    pub(crate) data: Slice,
    pub(crate) shape: &'s [usize],
    pub(crate) row_stride: usize,
}

impl<'s, Slice> Tensor<'s, Slice> {
    /// A tensor whose rows follow each other.
    pub fn new(data: Slice, shape: &'s [usize]) -> Self {
        Tensor { data, shape, row_stride: shape.last().copied().unwrap_or(0) }
    }

    /// The same tensor, with so many elements from the start of one row to that of the next.
    pub fn with_row_stride(self, row_stride: usize) -> Self {
        Tensor { row_stride, ..self }
    }

    /// Checks that the data holds the shape, and gives the number of rows and their length.
    pub(crate) fn check<T>(&self, name: &str) -> Result<(usize, usize)>
    where
        Slice: AsRef<[T]>,
    {
        let (shape, stride, length) = (self.shape, self.row_stride, self.data.as_ref().len());
        let fault = |cause: String| Err(Error::new(format!("{name} has the shape {shape:?}, {cause}")));
        let Some((&hidden @ 1.., leading)) = shape.split_last() else {
            return fault("but needs a last axis that is not empty".into());
        };
        if stride < hidden {
            return fault(format!("so a row stride of {stride} makes its rows overlap"));
        }
        let rows = leading.iter().try_fold(1usize, |rows, &axis| rows.checked_mul(axis));
        let needed =
            rows.and_then(|rows| rows.checked_mul(stride)).map(|all| all.saturating_sub(stride - hidden));
        match rows.zip(needed) {
            Some((rows, needed)) if needed <= length => Ok((rows, hidden)),
            Some((_, needed)) => fault(format!("which needs {needed} elements, but it has {length}")),
            None => fault("which is too large".into()),
        }
    }
}
