"""Run experiments, and write their tables and figures. Run it again to resume."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import joblib
import pandas as pd
from experiments import EXPERIMENTS, SOURCES
from tqdm import tqdm

from fairlearn_partial._parallel import run_all


def path_of(name: str, run: dict[str, Any], out: Path) -> Path:
    """Return the file for a run's result."""
    return out / "runs" / name / f"{joblib.hash(json.dumps(run, sort_keys=True))}.json"


def perform(name: str, run: dict[str, Any], folder: Path | None, out: Path) -> None:
    """Do one run. Its file appears whole or not at all."""
    start, path = process_time(), path_of(name, run, out)
    result = EXPERIMENTS[name].measure(folder=folder, **run)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(run | result | {"seconds": process_time() - start}, default=float))
    draft.replace(path)


def report(name: str, runs: list[dict[str, Any]], out: Path) -> None:
    """Write an experiment's results, table and figure, from the seeds that are complete."""
    open_seeds = {run["seed"] for run in runs if not path_of(name, run, out).exists()}
    paths = [path_of(name, run, out) for run in runs if run["seed"] not in open_seeds]
    if paths:
        results = pd.DataFrame([json.loads(path.read_text()) for path in paths])
        results.to_csv(out / f"{name}.csv", index=False)
        experiment = EXPERIMENTS[name]
        text = f"## {name}, {results['seed'].nunique()} seed(s)\n\n{experiment.table(results)}\n"
        (out / f"{name}.md").write_text(text, encoding="utf-8")
        if experiment.figure is not None:
            experiment.figure(results).savefig(out / f"papers-{name}.png", dpi=110)
        print(text)


def read_axis(text: str) -> tuple[str, list[Any]]:
    """Read ``name=first,second``."""
    name, values = text.split("=")

    def read(value: str) -> Any:
        with suppress(ValueError):
            return json.loads(value)
        return value

    return name, [read(value) for value in values.split(",")]


def main(arguments: Sequence[str] | None = None) -> None:
    """Do the runs that have no result yet, a seed at a time, and report."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="The files in --data:\n"
        + "\n".join(f"  {f}: {s}" for f, s in dict(SOURCES.values()).items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("experiments", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; by default all but faces")
    add("--data", type=Path, help="the folder of data sets other than Adult")
    add("--out", type=Path, default=Path("build/benchmarks"), help="empty it to start afresh")
    add("--size", choices=["quick", "docs", "full"], default="docs", help="full is as published")
    add("--seeds", type=int, help="how many seeds")
    add("--first-seed", type=int, default=0)
    add("--vary", nargs="+", type=read_axis, default=[], metavar="AXIS=A,B", help="as data=adult")
    add("--report", action="store_true", help="run nothing, and report what is finished")
    add("--jobs", type=int, default=-1)
    options = parser.parse_args(arguments)

    names = options.experiments or [n for n, e in EXPERIMENTS.items() if options.size in e.sizes]
    if strangers := set(names) - set(EXPERIMENTS):
        parser.error(f"{sorted(strangers)} are not among {list(EXPERIMENTS)}")
    axes, plans = dict(options.vary), {}
    for name in names:
        plans[name] = EXPERIMENTS[name].runs(options.size, axes, options.seeds, options.first_seed)
    runs = [(name, run) for name in names for run in plans[name]]
    if strangers := set(axes) - {axis for _, run in runs for axis in run}:
        parser.error(f"these experiments have no axis {sorted(strangers)}")

    todo = [job for job in runs if not (options.report or path_of(*job, options.out).exists())]
    for name in sorted({run["data"] for _, run in todo} & set(SOURCES)):
        file, source = SOURCES[name]
        if options.data is None or not (options.data / file).exists():
            parser.error(f"{name} needs {file} in the folder given as --data. Get it from {source}")
    todo.sort(key=lambda job: job[1]["seed"])
    done = run_all(
        (partial(perform, *job, options.data, options.out) for job in todo), options.jobs
    )
    list(tqdm(done, initial=len(runs) - len(todo), total=len(runs), disable=None))
    for name in names:
        report(name, plans[name], options.out)


if __name__ == "__main__":
    main()
