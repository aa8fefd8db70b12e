"""Runs a command, and writes its exit code, wall time, CPU time and peak memory to a file.

A child's peak memory starts at its parent's, so the parent is this process, which imports next to nothing.
"""

import os
import sys
import time


def main(report: str, command: list[str]) -> None:
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    wall = time.perf_counter() - started
    with open(report, "w") as file:
        print(os.waitstatus_to_exitcode(status), wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
