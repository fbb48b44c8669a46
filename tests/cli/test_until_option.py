"""`--until` reaches the timing from every front end."""

import pytest
from support import cli, quick

import edgegauge
from edgegauge.commands.suite.command import _Runner, plan_suite
from edgegauge.commands.suite.layout import Suite
from edgegauge.errors import InputError
from edgegauge.flags import timing
from edgegauge.flags.commands import RUN
from edgegauge.lab.job_requests import Arguments, JobRequest
from edgegauge.record.schema import Settings
from edgegauge.record.timing import Timing


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "relu.param").write_text("7767517\n2 2\nInput x 0 1 x 0=16\nReLU relu 1 1 x y\n")

    def plan(settings, *, time=None, runs=None, until=None):
        model = '[[models]]\npath = "relu.param"\nshapes = { x = [16] }\n'
        (tmp_path / "suite.toml").write_text(f'runtimes = ["ncnn"]\n{settings}\n{model}')
        return plan_suite(tmp_path / "suite.toml", (), time, runs, until)

    return plan


def journal_key(plan):
    return _Runner(plan, lambda text, done: None)._keys[0]["local"]


def test_every_front_end_takes_every_timing_option():
    """So a new option needs only its flag, its field and the code that reads it."""
    options = {*Timing.__struct_fields__}
    assert (
        options == {flag.keyword for flag in timing.FLAGS} == timing.TimingFlags.__optional_keys__
    )
    assert options <= {flag.keyword for flag in RUN}
    assert options <= {*Suite.__struct_fields__} & {*Settings.__struct_fields__}
    # A lab's device keeps its own clocks.
    assert options - {*Arguments.model_fields} == {"lock_clocks"}


def test_another_precision_is_other_work(suite):
    assert len({journal_key(suite(text)) for text in ("", 'until = "1%"', 'until = "2%"')}) == 3


def test_a_suite_takes_it_and_flags_replace_it(suite):
    assert suite('until = "1%"').timing.until == suite("until = 0.01").timing.until == 0.01
    assert suite('until = "1%"', time=5).timing.until == 0.01
    assert suite('until = "1%"', runs=5).timing.until is None
    assert suite("runs = 3", until="2%").timing.until == 0.02
    with pytest.raises(InputError, match="--until and --runs"):
        suite("", until="2%", runs=3)


def test_the_record_holds_it(net):
    done = cli("run", net, "-r", "litert", "--until", "50%", "--time", "0.1", "--json", "-")
    assert done.returncode == 0 and '"until":0.5' in done.stdout.replace(" ", "")


@pytest.mark.parametrize("until", ["0%", 0, "100%", -0.01, "0.5", "soon", float("nan")])
def test_a_bad_value_is_refused(net, until):
    with pytest.raises(InputError, match="--until"):
        edgegauge.run(net, until=until)


def test_it_does_not_go_with_runs(net):
    with pytest.raises(InputError, match="--until and --runs"):
        quick(net, until="1%")


def test_a_lab_takes_it_only_for_run():
    arguments = {"models": ["zoo:resnet50"], "until": "1%"}
    assert JobRequest(kind="run", arguments=arguments).given["until"] == "1%"
    with pytest.raises(ValueError, match="tune does not take until"):
        JobRequest(kind="tune", arguments=arguments)
