#!/usr/bin/env python3
"""Checks the skip normalization against ONNX Runtime's CPU kernel, and races the two on one thread.

Needs `pip install -r requirements.txt`, cargo and cc. bf16 is checked against the formula in f64.
Exits with 1 if a result is out of tolerance.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime

Array: TypeAlias = npt.NDArray[Any]
Run: TypeAlias = Callable[[], object]

EPSILON = 1e-5
HIDDEN_SIZES = (13, 257, 4096)
# Enough elements that the cost of a call from Python does not count.
ELEMENTS = 1 << 18
# The name, the NumPy type and the tolerance.
TYPES: tuple[tuple[str, Any, float], ...] = (
    ("f32", np.float32, 1e-5),
    ("f16", np.float16, 2e-3),
    ("bf16", ml_dtypes.bfloat16, 1e-2),
)


def load_kernels(folder: Path) -> ctypes.CDLL:
    manifest, obj, library = Path(__file__).with_name("Cargo.toml"), folder / "k.o", folder / "k.so"
    subprocess.run(["cargo", "run", "--quiet", "--manifest-path", manifest, "--", obj], check=True)
    subprocess.run(["cc", "-shared", obj, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def bind_hemi(kernel: Any, inputs: dict[str, Array], outputs: dict[str, Array]) -> Run:
    """A call of hemi's kernel that fills `outputs`."""
    arrays = inputs | outputs
    rows, hidden = (ctypes.c_int64(length) for length in inputs["input"].shape)

    def address(name: str) -> ctypes.c_void_p:
        return ctypes.c_void_p(arrays[name].ctypes.data if name in arrays else None)

    arguments = [rows, hidden, ctypes.c_float(EPSILON), address("gamma"), address("bias")]
    for name in ("input", "skip", "output", "sum"):
        arguments += [address(name), hidden]
    arguments += [address("mean"), address("inverse")]
    kernel.restype = None
    return lambda: kernel(*arguments)


def bind_onnx_runtime(inputs: dict[str, Array], outputs: dict[str, Array]) -> Run:
    """A call of ONNX Runtime's kernel that fills `outputs`, with no copying or allocation."""

    def described(arrays: dict[str, Array]) -> list[onnx.ValueInfoProto]:
        code = onnx.helper.np_dtype_to_tensor_dtype
        return [onnx.helper.make_tensor_value_info(n, code(a.dtype), a.shape) for n, a in arrays.items()]

    # As in a real model, the weights are constants, which ONNX Runtime may prepare ahead.
    varying = {name: inputs[name] for name in ("input", "skip")}
    weights = [onnx.numpy_helper.from_array(a, n) for n, a in inputs.items() if n not in varying]
    results = ["output", "", "", "sum"] if "sum" in outputs else ["output"]
    node = onnx.helper.make_node(
        "SkipSimplifiedLayerNormalization", list(inputs), results, domain="com.microsoft", epsilon=EPSILON
    )
    graph = onnx.helper.make_graph([node], "skip_norm", described(varying), described(outputs), weights)
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, varying), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
    return lambda: session.run_with_iobinding(binding)


def formula(inputs: dict[str, Array]) -> dict[str, Array]:
    exact = {name: array.astype(np.float64) for name, array in inputs.items()}
    total = exact["input"] + exact["skip"] + exact.get("bias", 0.0)
    deviation = np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + EPSILON)
    return {"output": total / deviation * exact["gamma"], "sum": total}


def best_times(runs: list[Run]) -> list[float]:
    """The shortest time of each, in microseconds. They take turns, so that noise hits all alike."""
    best = [float("inf")] * len(runs)
    for _ in range(30):
        for index, run in enumerate(runs):
            for _ in range(3):
                start = time.perf_counter()
                run()
                best[index] = min(best[index], (time.perf_counter() - start) * 1e6)
    return best


def compare(kernel: Any, dtype: Any, hidden: int, with_extras: bool) -> tuple[float, list[float]]:
    """The largest error relative to max(1, |reference|), and the times of hemi and any peer."""
    random, shape = np.random.default_rng(hidden), (ELEMENTS // hidden, hidden)
    shapes: dict[str, tuple[int, ...]] = {"input": shape, "skip": shape, "gamma": (hidden,)}
    if with_extras:
        shapes["bias"] = (hidden,)
    inputs = {name: random.normal(0, 2, size).astype(dtype) for name, size in shapes.items()}
    names = ("output", "sum") if with_extras else ("output",)
    ours, theirs = ({name: np.full(shape, np.nan, dtype) for name in names} for _ in range(2))
    runs = [bind_hemi(kernel, inputs, ours)]
    if dtype is ml_dtypes.bfloat16:
        theirs = formula(inputs)
    else:
        runs.append(bind_onnx_runtime(inputs, theirs))
    times = best_times(runs)
    found, reference = (np.stack([side[n].astype(np.float64) for n in names]) for side in (ours, theirs))
    return float(np.max(np.abs(found - reference) / np.maximum(1, np.abs(reference)))), times


def main() -> int:
    all_right = True
    print(f"ONNX Runtime {onnxruntime.__version__}, {ELEMENTS} elements, one thread")
    print("type  hidden  bias, sum    error    limit  hemi µs  peer µs  speed-up")
    with tempfile.TemporaryDirectory() as folder:
        kernels = load_kernels(Path(folder))
        for name, dtype, tolerance in TYPES:
            for hidden in HIDDEN_SIZES:
                for with_extras in (False, True):
                    error, times = compare(kernels[f"skip_norm_{name}"], dtype, hidden, with_extras)
                    race = "".join(f" {peer:8.0f} {peer / times[0]:9.2f}" for peer in times[1:])
                    verdict = "" if error <= tolerance else "  WRONG"
                    all_right &= not verdict
                    case = f"{name:5} {hidden:6}  {'yes' if with_extras else 'no':9}"
                    print(f"{case} {error:8.1e} {tolerance:8.0e} {times[0]:8.0f}{race}{verdict}")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
