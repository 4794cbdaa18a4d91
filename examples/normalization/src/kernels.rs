//! The kernels, as plain scalar loops. hemi's ordinary passes vectorize them.
//!
//! Both have one C signature, in which a null pointer leaves an optional array out, and strides
//! count elements:
//!
//! ```c
//! void kernel(int64_t rows, int64_t hidden, float epsilon, const T *gamma, const T *bias,
//!             const T *input, int64_t input_stride, const T *skip, int64_t skip_stride,
//!             T *output, int64_t output_stride, T *sum, int64_t sum_stride,
//!             float *mean, float *inverse_deviation);
//! ```
//!
//! LayerNorm adds `bias` last, as ONNX's `B`, and ignores `skip` and `sum`.

use hemi::{Flags, FunctionBuilder, IntCond, Linkage, Module, Param, Signature, Type, Value};

/// The name of the LayerNorm kernel for an element type, such as `layer_norm_f16`.
pub fn layer_norm_name(element: Type) -> String {
    format!("layer_norm_{element}")
}

/// The name of the skip normalization kernel for an element type, such as `skip_norm_f16`.
pub fn skip_norm_name(element: Type) -> String {
    format!("skip_norm_{element}")
}

/// Adds both kernels for an element type to a module.
///
/// # Errors
///
/// If the type is no float, or the module has them already.
pub fn build(module: &mut Module, element: Type) -> hemi::Result<()> {
    kernel(module, &layer_norm_name(element), element, Row::layer_norm)?;
    kernel(module, &skip_norm_name(element), element, Row::skip_norm)
}

/// Builds the loop over rows. `normalize` gives a row's mean and inverse deviation.
fn kernel(
    module: &mut Module,
    name: &str,
    element: Type,
    normalize: fn(&Row, &mut FunctionBuilder) -> [Value; 2],
) -> hemi::Result<()> {
    let (count, array) = (Type::I64, Type::PTR);
    let strided = [array, count].repeat(4);
    let mut signature =
        Signature::new(&[&[count, count, Type::F32, array, array], &strided[..], &[array; 2]].concat(), &[]);
    signature.params.iter_mut().for_each(|param: &mut Param| param.noalias = param.ty == array);
    let symbol = module.declare_function(name, Linkage::Global, signature)?;

    let mut b = module.build(symbol);
    let [rows, hidden, epsilon, gamma, bias, arrays @ .., means, inverse_deviations] = b.params::<15>();
    b.for_range(0, rows, |b, index| {
        let [input, skip, output, sum] = [0, 2, 4, 6].map(|first| {
            let elements = b.mul(index, arrays[first + 1]);
            let bytes = b.mul(elements, element.bytes());
            b.ptradd(arrays[first], bytes)
        });
        let [has_bias, has_sum] = [bias, arrays[6]].map(|array| is_given(b, array));
        let row = Row { element, hidden, epsilon, gamma, bias, input, skip, output, sum, has_bias, has_sum };
        for (statistic, array) in normalize(&row, b).into_iter().zip([means, inverse_deviations]) {
            let wanted = is_given(b, array);
            b.if_then(wanted, |b| b.store_element(array, index, statistic));
        }
    });
    b.ret(&[]);
    b.finish()
}

fn is_given(b: &mut FunctionBuilder, array: Value) -> Value {
    b.icmp(IntCond::Ne, array, 0)
}

/// Builds `body` twice, so that no loop in it tests the condition.
fn specialize(b: &mut FunctionBuilder, condition: Value, body: impl Fn(&mut FunctionBuilder, bool)) {
    b.if_else(condition, |b| body(b, true), |b| body(b, false));
}

/// The operands of one row.
struct Row {
    element: Type,
    hidden: Value,
    epsilon: Value,
    gamma: Value,
    bias: Value,
    input: Value,
    skip: Value,
    output: Value,
    sum: Value,
    has_bias: Value,
    has_sum: Value,
}

impl Row {
    /// `y = (x - mean) / sqrt(variance + epsilon) * gamma + bias`. The variance takes a pass of its
    /// own, since `mean(x²) - mean²` cancels badly.
    fn layer_norm(&self, b: &mut FunctionBuilder) -> [Value; 2] {
        let mean = self.mean(b, |b, i| self.load(b, self.input, i));
        let centred = |b: &mut FunctionBuilder, i| {
            let x = self.load(b, self.input, i);
            b.fsub(x, mean)
        };
        let inverse = self.inverse_deviation(b, centred);
        specialize(b, self.has_bias, |b, has_bias| {
            b.for_range(0, self.hidden, |b, i| {
                let delta = centred(b, i);
                let y = self.scaled(b, delta, inverse, i);
                let y = if has_bias { self.plus(b, y, self.bias, i) } else { y };
                self.store(b, self.output, i, y);
            });
        });
        [mean, inverse]
    }

    /// `sum = input + skip + bias` and `y = sum / sqrt(mean(sum²) + epsilon) * gamma`. Adding again
    /// in the second pass needs no f32 buffer, and the row is still in the cache.
    fn skip_norm(&self, b: &mut FunctionBuilder) -> [Value; 2] {
        let zero = b.constant(Type::F32, 0.0);
        let result = b.variable(zero);
        specialize(b, self.has_bias, |b, has_bias| {
            let sum = |b: &mut FunctionBuilder, i| {
                let x = self.load(b, self.input, i);
                let sum = self.plus(b, x, self.skip, i);
                if has_bias { self.plus(b, sum, self.bias, i) } else { sum }
            };
            let inverse = self.inverse_deviation(b, sum);
            b.set(result, inverse);
            specialize(b, self.has_sum, |b, has_sum| {
                b.for_range(0, self.hidden, |b, i| {
                    let sum = sum(b, i);
                    let y = self.scaled(b, sum, inverse, i);
                    self.store(b, self.output, i, y);
                    if has_sum {
                        self.store(b, self.sum, i, sum);
                    }
                });
            });
        });
        [zero, b.get(result)]
    }

    /// The mean of `term` over the row, in f32 and in any order.
    fn mean(&self, b: &mut FunctionBuilder, term: impl Fn(&mut FunctionBuilder, Value) -> Value) -> Value {
        let zero = b.constant(Type::F32, 0.0);
        let total = b.variable(zero);
        b.for_range(0, self.hidden, |b, i| {
            let (so_far, term) = (b.get(total), term(b, i));
            let more = b.with(Flags::REASSOC | Flags::CONTRACT).fadd(so_far, term);
            b.set(total, more);
        });
        let (total, count) = (b.get(total), b.stof(self.hidden, Type::F32));
        b.fdiv(total, count)
    }

    /// `1 / sqrt(mean(term²) + epsilon)`.
    fn inverse_deviation(
        &self,
        b: &mut FunctionBuilder,
        term: impl Fn(&mut FunctionBuilder, Value) -> Value,
    ) -> Value {
        let variance = self.mean(b, |b, i| {
            let term = term(b, i);
            b.with(Flags::CONTRACT).fmul(term, term)
        });
        let padded = b.fadd(variance, self.epsilon);
        let (one, deviation) = (b.constant(Type::F32, 1.0), b.sqrt(padded));
        b.fdiv(one, deviation)
    }

    fn scaled(&self, b: &mut FunctionBuilder, value: Value, inverse: Value, i: Value) -> Value {
        let (normal, gamma) = (b.fmul(value, inverse), self.load(b, self.gamma, i));
        b.fmul(normal, gamma)
    }

    fn plus(&self, b: &mut FunctionBuilder, value: Value, array: Value, i: Value) -> Value {
        let other = self.load(b, array, i);
        b.fadd(value, other)
    }

    fn load(&self, b: &mut FunctionBuilder, array: Value, i: Value) -> Value {
        let element = b.load_element(self.element, array, i);
        b.fconvert(element, Type::F32)
    }

    fn store(&self, b: &mut FunctionBuilder, array: Value, i: Value, value: Value) {
        let element = b.fconvert(value, self.element);
        b.store_element(array, i, element);
    }
}
