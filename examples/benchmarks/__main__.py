"""Time minigrad beside other libraries: python examples/benchmarks

Every figure is a median over rounds, followed by the middle half of its spread.
"""

import argparse
import importlib.util
from pathlib import Path

import epochs
import features
import numpy
import objectives
import own_models
import scaling
import steps
import tables
import threadpoolctl
import waits
from contenders import CONTENDERS, NEEDS
from measure import FOLDERS, OTHER

PARTS = {
    "lessons": steps.first_course,
    "features": features.every_feature,
    "fit": epochs.whole_runs,
    "own": own_models.own_classes,
    "numpy": objectives.numpy_code,
    "steps": steps.training_steps,
    "tables": tables.beside_scikit_learn,
    "start": steps.start_up,
    "memory": steps.peak_memory,
    "age": scaling.age,
    "growth": waits.growth,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--against", type=Path, help="another checkout of minigrad, to time too")
    args = parser.parse_args()
    if args.against:
        if not (args.against / "minigrad/__init__.py").exists():
            parser.error(f"{args.against} has no minigrad folder. Give the top of a checkout.")
        FOLDERS[OTHER] = str(args.against.resolve())
    missing = [name for name, package in NEEDS.items() if not importlib.util.find_spec(package)]
    names = [n for n in CONTENDERS if n not in missing and (n != OTHER or args.against)]
    if missing:
        print(f'Left out: {", ".join(missing)}. To include them, run: pip install ".[bench]"')
    for blas in threadpoolctl.ThreadpoolController().select(user_api="blas").info():
        kernel = blas.get("architecture", "default")
        print(
            f"NumPy {numpy.__version__} multiplies with {blas['internal_api']}'s {kernel} kernel."
        )
    for part in args.only:
        print(f"\n{PARTS[part].__doc__}\n", flush=True)
        PARTS[part](names, args.rounds)
