//! LayerNorm, and ONNX Runtime's SkipSimplifiedLayerNormalization, for f32, f16 and bf16.
//!
//! This is an example of a library on top of hemi: [`kernels`] writes scalar loops with the builder,
//! and [`Normalizer`] compiles them for this machine and checks the shapes of each call. Both
//! normalize over the last axis, and compute in f32.
//!
//! ```
//! use hemi_normalization::{Extras, Normalizer, Tensor};
//!
//! let (input, skip, gamma) = ([1.0, 2.0, 7.0, -8.0], [1.0, 0.0], [1.0, 10.0]);
//! let mut output = [0.0f32; 4];
//! Normalizer::new()?.skip_norm(
//!     Tensor::new(&input, &[2, 2]),
//!     Tensor::new(&skip, &[2]),
//!     &gamma,
//!     Tensor::new(&mut output, &[2, 2]),
//!     Extras { epsilon: 0.0, ..Extras::default() },
//! )?;
//! assert_eq!(output, [1.0, 10.0, 1.0, -10.0]);
//! # Ok::<(), hemi::Error>(())
//! ```

pub mod kernels;
mod tensor;

use std::ptr::{null, null_mut};

use hemi::{Compiler, Error, Jit, Module, Options, Result, Target, Type};
pub use tensor::{Bf16, Element, F16, Tensor};

/// The optional operands and outputs of a normalization.
#[derive(Debug)]
pub struct Extras<'a, T> {
    /// What is added to the variance: 1e-5 by default.
    pub epsilon: f32,
    /// One for each column. Skip normalization adds it first, and LayerNorm last.
    pub bias: Option<&'a [T]>,
    /// Gets the mean of each row, which is zero for skip normalization.
    pub mean: Option<&'a mut [f32]>,
    /// Gets `1 / sqrt(variance + epsilon)` of each row.
    pub inverse_deviation: Option<&'a mut [f32]>,
    /// Gets `input + skip + bias`. Only skip normalization has it.
    pub sum: Option<Tensor<'a, &'a mut [T]>>,
}

impl<T> Default for Extras<'_, T> {
    fn default() -> Self {
        Extras { epsilon: 1e-5, bias: None, mean: None, inverse_deviation: None, sum: None }
    }
}

/// The signature that [`kernels`] describes.
#[rustfmt::skip]
type Kernel<T> = unsafe extern "C" fn(
    usize, usize, f32, *const T, *const T,
    *const T, usize, *const T, usize,
    *mut T, usize, *mut T, usize,
    *mut f32, *mut f32,
);

/// The kernels for one element type, compiled for this machine.
pub struct Normalizer<T> {
    layer_norm: Kernel<T>,
    skip_norm: Kernel<T>,
    _code: Jit,
}

#[expect(unsafe_code, reason = "it runs generated code")]
impl<T: Element> Normalizer<T> {
    /// Compiles the kernels.
    ///
    /// # Errors
    ///
    /// If hemi generates no code for this machine.
    pub fn new() -> Result<Self> {
        let (mut module, element) = (Module::new(), Type::float(T::FORMAT));
        kernels::build(&mut module, element)?;
        let code = Compiler::new(Target::host(), Options::default()).jit(module)?;
        let kernel = |name: String| {
            // SAFETY: this is the kernels' signature, and the code lives as long as the pointers.
            Ok::<_, Error>(unsafe { std::mem::transmute::<*const u8, Kernel<T>>(code.address(&name)?) })
        };
        let (layer_norm, skip_norm) =
            (kernel(kernels::layer_norm_name(element))?, kernel(kernels::skip_norm_name(element))?);
        Ok(Normalizer { layer_norm, skip_norm, _code: code })
    }

    /// `output = (input - mean) / sqrt(variance + epsilon) * gamma + bias`.
    ///
    /// # Errors
    ///
    /// If the shapes do not agree. Nothing is written then.
    pub fn layer_norm(
        &self,
        input: Tensor<&[T]>,
        gamma: &[T],
        output: Tensor<&mut [T]>,
        extras: Extras<T>,
    ) -> Result<()> {
        if extras.sum.is_some() {
            return Err(Error::new("LayerNorm has no sum to give"));
        }
        Self::run(self.layer_norm, &input, &input, gamma, output, extras)
    }

    /// `sum = input + skip + bias` and `output = sum / sqrt(mean(sum²) + epsilon) * gamma`.
    /// The leading axes of `skip` broadcast from the right, as in NumPy.
    ///
    /// # Errors
    ///
    /// If the shapes do not agree. Nothing is written then.
    pub fn skip_norm(
        &self,
        input: Tensor<&[T]>,
        skip: Tensor<&[T]>,
        gamma: &[T],
        output: Tensor<&mut [T]>,
        extras: Extras<T>,
    ) -> Result<()> {
        Self::run(self.skip_norm, &input, &skip, gamma, output, extras)
    }

    fn run(
        kernel: Kernel<T>,
        input: &Tensor<&[T]>,
        skip: &Tensor<&[T]>,
        gamma: &[T],
        output: Tensor<&mut [T]>,
        extras: Extras<T>,
    ) -> Result<()> {
        let (rows, hidden) = check_shapes(input, skip, gamma, &output, &extras)?;
        let bias = extras.bias.map_or(null(), <[T]>::as_ptr);
        let [mean, inverse] = [extras.mean, extras.inverse_deviation]
            .map(|array| array.map_or(null_mut(), <[f32]>::as_mut_ptr));
        let (sum, sum_stride) =
            extras.sum.map_or((null_mut(), 0), |sum| (sum.data.as_mut_ptr(), sum.row_stride));
        let offset = |array: *mut f32, row| if array.is_null() { array } else { array.wrapping_add(row) };

        // One call takes the rows along the second axis from the right, over which `skip` moves evenly.
        let axis = |shape: &[usize]| shape.iter().rev().nth(1).copied().unwrap_or(1);
        let (run, skip_stride) = (axis(input.shape), if axis(skip.shape) == 1 { 0 } else { skip.row_stride });
        for row in (0..rows).step_by(run.max(1)) {
            let skip_row = broadcast_row(row, input.shape, skip.shape);
            // SAFETY: `check_shapes` found every row within its array, and the borrows keep the outputs apart.
            #[rustfmt::skip]
            unsafe {
                kernel(
                    run, hidden, extras.epsilon, gamma.as_ptr(), bias,
                    input.data.as_ptr().add(row * input.row_stride), input.row_stride,
                    skip.data.as_ptr().add(skip_row * skip.row_stride), skip_stride,
                    output.data.as_mut_ptr().add(row * output.row_stride), output.row_stride,
                    sum.wrapping_add(row * sum_stride), sum_stride,
                    offset(mean, row), offset(inverse, row),
                );
            };
        }
        Ok(())
    }
}

/// The row of a tensor of the shape `part` that goes with this row of one of the shape `whole`.
fn broadcast_row(mut row: usize, whole: &[usize], part: &[usize]) -> usize {
    let (mut found, mut step) = (0, 1);
    for (&length, &own_length) in whole.iter().rev().zip(part.iter().rev()).skip(1) {
        found += row % length % own_length * step;
        (row, step) = (row / length, step * own_length);
    }
    found
}

/// Gives the number of rows and their length.
fn check_shapes<T>(
    input: &Tensor<&[T]>,
    skip: &Tensor<&[T]>,
    gamma: &[T],
    output: &Tensor<&mut [T]>,
    extras: &Extras<T>,
) -> Result<(usize, usize)> {
    let (shape, (rows, hidden)) = (input.shape, input.check("input")?);
    let axes = shape.iter().rev().zip(skip.shape.iter().rev());
    if skip.check("skip")?.1 != hidden
        || skip.shape.len() > shape.len()
        || axes.clone().any(|(whole, &own)| own != *whole && own != 1)
    {
        return Err(Error::new(format!(
            "skip has the shape {:?}, which does not broadcast to the input's {shape:?}",
            skip.shape
        )));
    }
    for (name, tensor) in [("output", output)].into_iter().chain(extras.sum.as_ref().map(|sum| ("sum", sum)))
    {
        if tensor.shape != shape {
            return Err(Error::new(format!(
                "{name} has the shape {:?}, but the input has {shape:?}",
                tensor.shape
            )));
        }
        tensor.check(name)?;
    }
    for (name, length, wanted, what) in [
        ("gamma", Some(gamma.len()), hidden, "columns"),
        ("bias", extras.bias.map(<[T]>::len), hidden, "columns"),
        ("mean", extras.mean.as_deref().map(<[f32]>::len), rows, "rows"),
        ("inverse_deviation", extras.inverse_deviation.as_deref().map(<[f32]>::len), rows, "rows"),
    ] {
        if let Some(length) = length.filter(|&length| length != wanted) {
            return Err(Error::new(format!(
                "{name} has {length} elements, but the input has {wanted} {what}"
            )));
        }
    }
    Ok((rows, hidden))
}
