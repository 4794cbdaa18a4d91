//! The kernels against their formulas in f64. `onnx_runtime.py` checks them against ONNX Runtime.

use hemi_normalization::{Bf16, Element, Extras, F16, Normalizer, Tensor};

/// A value that the kernels must leave in the gaps between rows.
const GAP: f64 = -64.0;

fn wave<T: Element>(count: usize, seed: f64, amplitude: f64) -> Vec<T> {
    (0..count).map(|index| T::from_f64(amplitude * (seed * (index * index + 1) as f64).sin() + 0.5)).collect()
}

fn assert_close(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs().max(1.0),
        "{what}: {found} for {expected}"
    );
}

fn agrees_with_the_formulas<T: Element>(tolerance: f64) {
    let normalizer = Normalizer::<T>::new().unwrap();
    // Each shape of skip, with the row of it that goes with each of the input's 2 x 3.
    let skips: [(&[usize], [usize; 6]); 4] = [
        (&[2, 3], [0, 1, 2, 3, 4, 5]),
        (&[3], [0, 1, 2, 0, 1, 2]),
        (&[2, 1], [0, 0, 0, 1, 1, 1]),
        (&[], [0; 6]),
    ];
    for hidden in [1, 13, 257, 4096] {
        for (variant, skip) in skips.iter().map(Some).chain([None; 2]).enumerate() {
            let (shape, stride) = ([2, 3, hidden], hidden + variant);
            // The squares of such inputs overflow f16.
            let (input, skipped) = (wave::<T>(6 * stride, 0.7, 300.0), wave::<T>(6 * stride, 1.3, 2.0));
            let (gamma, bias) = (wave::<T>(hidden, 2.1, 1.0), wave::<T>(hidden, 0.2, 1.0));
            let [mut output, mut sum] = [(); 2].map(|()| vec![T::from_f64(GAP); 6 * stride]);
            let (mut means, mut inverses, has_bias, has_sum) =
                ([9.0; 6], [9.0; 6], variant % 2 == 0, variant < 2);
            let extras = Extras {
                bias: has_bias.then_some(&bias[..]),
                mean: Some(&mut means),
                inverse_deviation: Some(&mut inverses),
                sum: has_sum.then(|| Tensor::new(&mut sum[..], &shape).with_row_stride(stride)),
                ..Extras::default()
            };
            let (from, to) = (Tensor::new(&input[..], &shape), Tensor::new(&mut output[..], &shape));
            let (from, to) = (from.with_row_stride(stride), to.with_row_stride(stride));
            match skip {
                Some((leading, _)) => {
                    let skip_shape = [leading, &[hidden][..]].concat();
                    let skip = Tensor::new(&skipped[..], &skip_shape).with_row_stride(stride);
                    normalizer.skip_norm(from, skip, &gamma, to, extras).unwrap();
                }
                None => normalizer.layer_norm(from, &gamma, to, extras).unwrap(),
            }

            for row in 0..6 {
                let bias = |i: usize| if has_bias { bias[i].to_f64() } else { 0.0 };
                let added = |i: usize| {
                    skip.map_or(0.0, |(_, rows)| skipped[rows[row] * stride + i].to_f64() + bias(i))
                };
                let x: Vec<f64> = (0..hidden).map(|i| input[row * stride + i].to_f64() + added(i)).collect();
                let mean = if skip.is_some() { 0.0 } else { x.iter().sum::<f64>() / hidden as f64 };
                let inverse =
                    (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / hidden as f64 + 1e-5).sqrt().recip();
                assert_close("mean", means[row].into(), mean, 1e-4);
                assert_close("inverse deviation", f64::from(inverses[row]) / inverse, 1.0, 1e-5);
                for i in 0..stride {
                    let y = || {
                        (x[i] - mean) * inverse * gamma[i].to_f64()
                            + if skip.is_some() { 0.0 } else { bias(i) }
                    };
                    let place = row * stride + i;
                    assert_close(
                        "output",
                        output[place].to_f64(),
                        if i < hidden { y() } else { GAP },
                        tolerance,
                    );
                    assert_close(
                        "sum",
                        sum[place].to_f64(),
                        if i < hidden && has_sum { x[i] } else { GAP },
                        tolerance,
                    );
                }
            }
        }
    }
}

#[test]
fn f32_agrees() {
    agrees_with_the_formulas::<f32>(1e-5);
}

#[test]
fn f16_agrees() {
    agrees_with_the_formulas::<F16>(2e-3);
}

#[test]
fn bf16_agrees() {
    agrees_with_the_formulas::<Bf16>(1e-2);
}

#[test]
fn wrong_shapes_get_a_clear_error_and_no_output() {
    let (normalizer, data) = (Normalizer::<f32>::new().unwrap(), [1.0; 12]);
    let error = |input: &[usize], stride, skip: &[usize], gamma: usize, output: &[usize]| {
        let mut written = [0.0; 12];
        let (input, output) =
            (Tensor::new(&data[..], input).with_row_stride(stride), Tensor::new(&mut written[..], output));
        let error =
            normalizer.skip_norm(input, Tensor::new(&data, skip), &data[..gamma], output, Extras::default());
        assert_eq!(written, [0.0; 12]);
        error.unwrap_err().message
    };
    for (found, expected) in [
        (error(&[], 4, &[4], 4, &[3, 4]), "input has the shape [], but needs a last axis that is not empty"),
        (
            error(&[3, 4], 5, &[4], 4, &[3, 4]),
            "input has the shape [3, 4], which needs 14 elements, but it has 12",
        ),
        (
            error(&[3, 4], 3, &[4], 4, &[3, 4]),
            "input has the shape [3, 4], so a row stride of 3 makes its rows overlap",
        ),
        (
            error(&[3, 4], 4, &[2, 4], 4, &[3, 4]),
            "skip has the shape [2, 4], which does not broadcast to the input's [3, 4]",
        ),
        (error(&[3, 4], 4, &[4], 4, &[4, 3]), "output has the shape [4, 3], but the input has [3, 4]"),
        (error(&[3, 4], 4, &[4], 3, &[3, 4]), "gamma has 3 elements, but the input has 4 columns"),
    ] {
        assert_eq!(found, expected);
    }
}
