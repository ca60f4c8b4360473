"""What the benchmark scripts share. SPECTAX names another binary than the release build."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def binary() -> str:
    """The spectax to measure, built if need be."""
    if "SPECTAX" in os.environ:
        return os.path.abspath(os.environ["SPECTAX"])
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/spectax")


def output(*argv: str) -> str:
    """What a program prints; it must succeed."""
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(argv)} failed:\n{done.stderr}")
    return done.stdout


def usage(*argv: str) -> tuple[float, float]:
    """The wall and the CPU seconds of a program and all that it waits for."""
    before = os.times()
    output(*argv)
    *_, user, system, wall = (end - start for start, end in zip(before, os.times(), strict=True))
    return wall, user + system


def spectax(verb: str, *args: str) -> Any:
    """The JSON that a verb prints. A run with no -o leaves no result file behind."""
    with tempfile.TemporaryDirectory() as state:
        env = f"XDG_STATE_HOME={state}"
        return json.loads(output("env", env, binary(), verb, "--format", "json", *args))


def repeated(command: list[str], times: int) -> list[str]:
    """A command that runs another so many times, with its output thrown away."""
    return ["sh", "-ec", f'for _ in $(seq {times}); do "$@"; done >/dev/null', "sh", *command]


def profile(*command: str) -> Any:
    """What `spectax estimate -o` saves of a command."""
    with tempfile.NamedTemporaryFile() as file:
        spectax("estimate", "-o", file.name, "--", *command)
        return json.loads(Path(file.name).read_text())


def compile_c(source: str, folder: str, name: str) -> str:
    """Builds a C program in folder, and gives its path."""
    path = Path(folder) / f"{name}.c"
    path.write_text(source)
    output("cc", "-O2", "-o", str(path.with_suffix("")), str(path))
    return str(path.with_suffix(""))


def kernel(series: str) -> str:
    """The image of Debian's 6.1 or 6.12 cloud kernel."""
    return output(str(ROOT / "scripts/fetch-kernels"), series).strip()
