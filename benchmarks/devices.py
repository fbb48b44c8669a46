"""Whether adb and SSH distort a measurement, on the tests' phone and board, which are this machine.

Usage: EDGEGAUGE_TEST_TOOLS=... python benchmarks/devices.py MODEL.tflite [TRIALS]

Times: the same kind of worker here and there, on one core, in generations that alternate.
Precision: identical candidates at --time 3, here and there by turns.
"""

import contextlib
import math
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import edgegauge
from edgegauge.check.input_selection import plain_choice
from edgegauge.data.generate import distinct_spreads
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.session import open_session
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.runners.pool import Turn
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.runtimes.setup import make_setup
from edgegauge.sources.resolve import resolve
from edgegauge.stats.intervals import mean_interval
from edgegauge.targets.choice import choose_target

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from rigs.board import Board
from rigs.phone import Phone
from rigs.rig import CORES

GENERATIONS, ROUNDS, CALLS = 40, 12, 16


def paired_medians(model: str, candidate: str, target: str) -> str:
    under_test = ModelUnderTest(resolve(model), model, ModelOptions())
    tensors = under_test.fixed.tensors
    samples = plain_choice(distinct_spreads(tensors)[0], under_test.facts, tensors).samples(
        tensors, 0
    )
    (asked,), core, logs = parse_candidates([candidate], [1]), CORES[-1:], []
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(open_session(choose_target(t))) for t in (target, "local")]
        for generation in range(GENERATIONS):
            workers, medians = [], defaultdict(list)
            for session in sessions:
                setup = make_setup(
                    session.locate(asked.runtime),
                    "xnnpack",
                    ConversionCache(under_test).original(),
                    {},
                )
                worker = session.pool.acquire(setup.runtime)
                worker.set_samples(samples)
                worker.load(setup, core)
                workers.append((session, worker))
            for number in range(ROUNDS):
                for session, worker in workers[:: (-1) ** (number + generation)]:
                    (played,), _ = session.pool.play([Turn(worker, 0, CALLS, 0.1)], core)
                    medians[session].append(statistics.median(played.times[CALLS // 2 :]))
            pairs = zip(*(medians[session] for session in sessions), strict=True)
            logs.append(statistics.median(math.log(there / here) for there, here in pairs))
            for session, worker in workers:
                session.pool.stop([worker])
    centre, half = mean_interval(logs)
    return f"{math.exp(centre):.3f} [{math.exp(centre - half):.3f}, {math.exp(centre + half):.3f}]"


def main(model: str, trials: str = "16") -> None:
    tools = Path(os.environ["EDGEGAUGE_TEST_TOOLS"])
    with contextlib.ExitStack() as stack:
        for make, tree in ((Phone, tools / "phone"), (Board, tools)):
            rig = make(Path(tempfile.mkdtemp(prefix="rig")), tree)
            stack.callback(rig.stop)
            os.environ["PATH"] = f"{rig.bin}:{os.environ['PATH']}"
        cases = [(Phone.target, "litert,worker=native"), (Board.target, "litert,worker=python")]
        for target, candidate in cases:
            runs = [edgegauge.run(model, candidate, target=target, runs=1) for _ in range(2)]
            print(target, candidate, "pushed:", [run.machines[0].pushed_bytes for run in runs])
            print("  median over the local one:", paired_medians(model, candidate, target))
            errors = defaultdict(list)
            for place in (target, "local") * int(trials):
                record = edgegauge.run(model, [candidate] * 2, target=place, time=3)
                errors[place].append(math.log(record.rows[1].versus.ratio) ** 2)
            for place, squares in errors.items():
                print(
                    f"  identical pairs on {place}: {math.sqrt(statistics.fmean(squares)):.2%} rms"
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
