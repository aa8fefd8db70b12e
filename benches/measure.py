"""What one run of a program costs."""

import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LOG_TAIL_BYTES = 3000

Command = Sequence[str | Path]


class Failure(Exception):
    """A case cannot be measured."""


@dataclass(frozen=True)
class Sample:
    wall: float
    cpu: float
    """Seconds, children included."""
    megabytes: float
    """The peak of the largest single process."""
    requests: float = 0


def median(samples: Sequence[Sample]) -> Sample:
    columns = zip(*((s.wall, s.cpu, s.megabytes, s.requests) for s in samples))
    return Sample(*map(statistics.median, columns))


def measure(command: Command, folder: Path, home: Path, kubeconfig: Path | None = None) -> tuple[Sample, bytes]:
    """Runs `command` in `folder`, and gives its cost and its standard output.

    It gets no variable of the caller's but PATH, so every setting has its default and every cache is under `home`.
    """
    home.mkdir(exist_ok=True)
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(kubeconfig or home / "no-cluster")}
    report, stdout, stderr = (home / name for name in ("report", "stdout", "stderr"))
    with open(stdout, "wb") as out, open(stderr, "wb") as err:
        timed = [sys.executable, "-I", "-S", HERE / "stopwatch.py", report, *command]
        stopwatch = subprocess.run(timed, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
    code, *figures = report.read_text().split() if stopwatch.returncode == 0 else ["none"]
    if code != "0":
        log = stderr.read_bytes()[-LOG_TAIL_BYTES:].decode(errors="replace")
        raise Failure(f"`{shlex.join(map(str, command))}` failed with exit code {code}:\n{log}")
    wall, cpu, kibibytes = map(float, figures)
    return Sample(wall, cpu, kibibytes * 1024 / 1e6), stdout.read_bytes()


def output_of(command: Command, variables: dict[str, str] | None = None) -> str:
    """Runs a command that is not measured."""
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"`{shlex.join(map(str, command))}` failed:\n{done.stderr}")
    return done.stdout.strip()
