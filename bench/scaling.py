"""Shows how hemi's time and memory grow with the size of its input. `docs/limits.md` has the figures.

It fails if ten times the size costs more than fifteen times the time or the memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

MOST_GROWTH = 15
OPERATIONS = ["add", "xor", "mul", "sub", "or"]


def block(size: int) -> Iterator[str]:
    """One block of loads, arithmetic and stores."""
    yield "func @f(%p: ptr, %q: ptr, %v0: i32) -> i32 {"
    for i in range(size // 5):
        yield f"%a{i} = ptradd %p, {4 * i}\n%x{i}: i32 = load %a{i}"
        yield f"%v{i + 1} = {OPERATIONS[i % 5]} %v{i}, %x{i}"
        yield f"%b{i} = ptradd %q, {4 * i}\nstore %b{i}, %v{i + 1}"
    yield f"return %v{size // 5}\n}}"


def branches(size: int) -> Iterator[str]:
    """One `if` after another, on a variable in a slot."""
    yield "func @g(i32) -> i32\nfunc @f(%x: i32) -> i32 {\n$s = slot 4\nstore $s, %x"
    for i in range(size // 6):
        yield f"%v{i}: i32 = load $s\n%c{i} = icmp slt %v{i}, {i}\nbranch %c{i}, yes{i}, next{i}"
        yield f"yes{i}:\n%w{i} = call @g(%v{i})\nstore $s, %w{i}\njump next{i}\nnext{i}:"
    yield "%last: i32 = load $s\nreturn %last\n}"


def loop(i: int) -> str:
    """Ten instructions that scale an array."""
    return f"""jump loop{i}(0)
loop{i}(%i{i}: i64):
%o{i} = shl nsw %i{i}, 2
%p{i} = ptradd inbounds %p, %o{i}
%x{i}: i32 = load %p{i}
%y{i} = mul %x{i}, {2 * i + 3}
%z{i} = xor %y{i}, {i}
store %p{i}, %z{i}
%j{i} = add nsw %i{i}, 1
%c{i} = icmp slt %j{i}, %n
branch %c{i}, loop{i}(%j{i}), done{i}
done{i}:"""


def loops(size: int) -> Iterator[str]:
    """One function of many loops that vectorize."""
    yield "func @f(%p: ptr, %n: i64) {"
    yield from map(loop, range(size // 10))
    yield "return\n}"


def module(size: int) -> Iterator[str]:
    """Many functions, each of one loop and a call to the one before.

    In a tree of calls, the last depth would decide how much half of the functions inline.
    """
    for i in range(size // 12):
        yield f"func @f{i}(%p: ptr, %n: i64) {{\n{loop(i)}\ncall @f{max(i - 1, 0)}(%p, %n)\nreturn\n}}"


SHAPES: dict[str, Callable[[int], Iterator[str]]] = {
    shape.__name__: shape for shape in [block, branches, loops, module]
}


def measure(command: list[str], lines: Iterator[str]) -> tuple[float, float]:
    """The seconds of CPU time and the peak MiB of one compilation."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.hemi")
        with source.open("w") as file:
            file.writelines(line + "\n" for line in lines)
        child = subprocess.Popen([*command, str(source), "-o", os.devnull])
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit("the compilation failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `hemi compile`.")
    parser.add_argument("--hemi", default="target/release/hemi")
    parser.add_argument("--size", type=int, default=1_000_000, help="instructions in the larger input")
    parser.add_argument("--only", choices=SHAPES)
    arguments, options = parser.parse_known_args()
    command = [arguments.hemi, "compile", *options]
    worst = 0.0
    for name, shape in SHAPES.items():
        if arguments.only in (None, name):
            small, large = (measure(command, shape(arguments.size // share)) for share in (10, 1))
            time, memory = large[0] / small[0], large[1] / small[1]
            print(f"{name:9}{large[0]:7.2f} s {time:5.1f}x {large[1]:7.0f} MiB {memory:5.1f}x", flush=True)
            worst = max(worst, time, memory)
    if worst > MOST_GROWTH:
        sys.exit(f"a cost grew {worst:.1f} times")


if __name__ == "__main__":
    main()
