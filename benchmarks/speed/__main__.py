"""Times Surefoot beside its peers and the arithmetic limit. docs/performance.md has the method and the results."""

import argparse
import os
import subprocess

import conditions
import exact
import headlines
import interfaces
import reports
import training
import using
from timing import IS_TRIAL, ROOT, in_rust

PARTS = {part.__name__: part for part in (headlines, interfaces, training, using, exact, reports, conditions)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument("--rows", nargs="+", default=[""], help="only the rows whose name has one of these words")
parser.add_argument("--rltools", help="RLtools' Pendulum PPO benchmark, built with OpenBLAS")
parser.add_argument("--rejax-python", help="a Python that has Rejax")
options = parser.parse_args()
options.wants = lambda name: any(word in name for word in options.rows)
programs = ["--bins", "--example", "speed", "--example", "random_steps"]
subprocess.run(["cargo", "build", "--quiet", *programs, *["--release"] * (not IS_TRIAL)], cwd=ROOT, check=True)
options.peak = 1e10 * os.cpu_count() / min(in_rust("peak") for _ in range(3))
print(f"The peak of all cores together is {options.peak / 1e9:.0f} GFLOP/s in f32.")
for name in options.parts or PARTS:
    PARTS[name].main(options)
