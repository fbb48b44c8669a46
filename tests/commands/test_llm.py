"""`llm` on a tiny generated checkpoint, through every real converter and runtime."""

import contextlib
import csv
import importlib.util
import io
import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checkpoints import CONTEXT, write_checkpoint, write_families
from shipping import run_example
from support import COMMAND, SCREENS, cli, cut_off, need_tool, repeat_of
from tracing import traced

import edgegauge
from edgegauge import InputError
from edgegauge.convert.checkpoint import convert_checkpoint
from edgegauge.engine.tokens.text import BUILT_IN
from edgegauge.envs.tools import LLAMA_CPP, LLM
from edgegauge.formats.llm.weights import Weights
from edgegauge.record.files import from_json
from edgegauge.sources.language_model import find_language_model
from edgegauge.stats.latency import median_call
from edgegauge.timing.turns import QueuedTurn

# They share their conversions, each of which imports PyTorch.
pytestmark = pytest.mark.xdist_group("llm")
RUNTIMES = ("llama.cpp", "onnxruntime-genai", "openvino", "mnn")
BENCH = f"llama.cpp,program={LLAMA_CPP.folder / 'bin' / 'llama-bench'}"


def quick(models, runtimes=(), **options):
    return edgegauge.llm(
        models, runtimes, **{"prompt": 12, "generate": 6, "runs": 1, "threads": 1, **options}
    )


def converted(checkpoint, model_format, bits=8):
    model = find_language_model(checkpoint).fetch()
    path = convert_checkpoint(model, model_format, Weights(bits), lambda text: None).files.path
    return path if model_format == "gguf" else path.parent


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    need_tool("llm", "llama.cpp")
    for module in ("onnxruntime_genai", "openvino", "MNN"):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs the package {module}")
    return write_checkpoint(tmp_path_factory.mktemp("llm") / "my tiny; model")


@pytest.fixture(scope="module")
def traced_run(checkpoint):
    command = [*COMMAND, "llm", checkpoint, "--prompt=16,200", "--generate=6", "--runs=2"]
    command += ["--threads=1", "--json=-"]
    output, attempts, _ = traced(command, checkpoint.parent, os.environ["EDGEGAUGE_CACHE_DIR"])
    return from_json(output, "stdout"), attempts


@pytest.fixture(scope="module")
def table(traced_run):
    return traced_run[0]


def test_four_runtimes_at_two_widths_and_no_network(traced_run):
    record, attempts = traced_run
    assert attempts == []
    found = [(row.runtime, row.llm.weights, row.outcome, row.reason) for row in record.rows]
    assert found == [(name, bits, "ok", None) for name in RUNTIMES for bits in (8, 4)]
    for eight, four in zip(record.rows[::2], record.rows[1::2], strict=True):
        assert 0 < 10 * eight.llm.kl < four.llm.kl
        assert eight.llm.top1_agreement > four.llm.top1_agreement
        assert eight.llm.group < four.llm.group
        assert eight.llm.bits_per_weight > 8 and eight.file_bytes > four.file_bytes
        assert eight.llm.scored_tokens >= 1000 and eight.memory_bytes and eight.llm.cache_type


def test_rates_are_the_tokens_over_the_raw_times(table):
    for row in table.rows:
        labels = [phase.label for phase in row.llm.phases]
        assert labels == ["prefill 16", "decode 6 after 16", "prefill 200", "decode 6 after 200"]
        for phase in (phase for phase in row.llm.phases if not phase.versus):
            times = np.array([[g.turns_ns[n][0] for n in phase.inputs] for g in row.generations])
            ns = sum(map(median_call, [times.ravel()] if phase.name == "prefill" else times.T))
            assert phase.tokens_per_s == pytest.approx(1e9 * phase.tokens / ns)
            assert phase.low <= phase.tokens_per_s <= phase.high
        first, second = row.llm.phases[:2]
        assert row.llm.prefill_tokens_per_s == first.tokens_per_s
        assert row.llm.decode_tokens_per_s == second.tokens_per_s


def test_only_rows_of_like_quality_are_ranked_together(table):
    rows = {row.id: row for row in table.rows}
    pairs = [(r, rows[p.versus.baseline]) for r in table.rows for p in r.llm.phases if p.versus]
    assert pairs and all(ours.llm.weights == theirs.llm.weights for ours, theirs in pairs)


def test_a_build_without_avx_is_flagged_and_not_ranked(table):
    row = table.rows[0]
    has_avx = "avx2" in table.machines[0].features and LLAMA_CPP.prebuilt.is_current
    assert row.llm.instruction_sets and row.llm.context == 256
    assert ("AVX2" in row.llm.missing_instruction_sets) == has_avx
    assert ("lacks AVX2" in edgegauge.render(table)) == has_avx
    assert any(other.llm.group == row.llm.group for other in table.rows[1:]) != has_avx


def test_every_format_of_report(table, browser):
    lines = list(csv.DictReader(io.StringIO(edgegauge.render(table, "csv"))))
    rates = [phase.tokens_per_s for row in table.rows for phase in row.llm.phases]
    assert [float(line["phase_tokens_per_s"]) for line in lines] == rates
    assert edgegauge.render(table, "junit").count("tokens/s") == len(rates)
    assert "mnn 4-bit" in edgegauge.render([table, table], "markdown")
    page = browser.new_page()
    page.set_content(edgegauge.render(table, "html"))
    assert page.locator("ol.points li").count() == 2 * len(table.rows)
    for width, media in SCREENS:
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media)
        assert cut_off(page) == []


def test_the_divergence_is_that_of_plain_transformers(table, checkpoint, tmp_path):
    """Computed without edgegauge's code, for weights that the test has changed."""
    other = write_checkpoint(tmp_path / "other", rms_norm_eps=0.003)
    script = f"""
import json, sys, torch
sys.modules["torchvision"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer
text = open(sys.argv[3]).read().strip()
ids = torch.tensor(AutoTokenizer.from_pretrained(sys.argv[1])(text).input_ids[:1025])
def predict(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    passages = ids[:-1].split({CONTEXT - 1})
    return torch.cat([model(p[None]).logits[0] for p in passages]).log_softmax(-1)
p, q = predict(sys.argv[1]), predict(sys.argv[2])
figures = (p.exp() * (p - q)).sum(-1).mean(), (p.argmax(-1) == q.argmax(-1)).float().mean()
print(json.dumps([x.item() for x in (*figures, torch.nn.functional.nll_loss(q, ids[1:]).exp())]))
"""
    command = [LLM.python, "-c", script, checkpoint, other, BUILT_IN]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    kl, top, perplexity = json.loads(subprocess.check_output(command, env=offline))
    (row,) = quick(other, "pytorch", reference=checkpoint, tolerance=10).rows
    assert row.llm.kl == pytest.approx(kl, rel=1e-3) and kl > 1e-3
    assert row.llm.top1_agreement == pytest.approx(top, abs=0.003)
    assert row.llm.perplexity == pytest.approx(perplexity, rel=1e-3)


def test_the_answer_is_one_sentence_on_the_quickest_row_of_the_best_quality(table):
    eights = [r for r in table.rows if r.llm.weights == 8 and not r.llm.missing_instruction_sets]
    best = min(
        eights, key=lambda r: 16 / r.llm.prefill_tokens_per_s + 6 / r.llm.decode_tokens_per_s
    )
    answer = edgegauge.render(table).strip().splitlines()[0]
    assert answer.startswith(f"Use {best.runtime} 8-bit: it picks the same next token")
    assert f"{best.llm.top1_agreement:.1%}" in answer and ". " not in answer


def test_limits_choose_a_row_or_name_the_nearest(table, checkpoint, tmp_path):
    eight, four = (row.file_bytes for row in table.rows if row.runtime == "mnn")
    fits = quick(checkpoint, "mnn", runs=3, max_size=four, max_latency="20s", export=tmp_path)
    assert fits.succeeded and [bool(row.exported) for row in fits.rows] == [False, True]
    assert "Within the limits, use mnn 4-bit" in edgegauge.render(fits) and eight > four
    none = quick(checkpoint, "mnn", max_latency="1us", export=tmp_path / "none")
    assert not none.succeeded and not [*(tmp_path / "none").iterdir()]
    assert "to the first token after a prompt of 12" in edgegauge.render(none).splitlines()[0]


def test_each_export_chats_as_the_checkpoint_does(table, checkpoint, tmp_path):
    script = """
import sys
sys.modules["torchvision"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer
words = AutoTokenizer.from_pretrained(sys.argv[1])
ids = words.apply_chat_template([{"role": "user", "content": "the"}], return_tensors="pt")
print(words.decode(AutoModelForCausalLM.from_pretrained(sys.argv[1])(**ids).logits[0, -1].argmax()))
"""
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    first = subprocess.check_output([LLM.python, "-c", script, checkpoint], env=offline, text=True)
    assert first.strip()
    for row in table.rows[::2]:
        assert row.llm.splits_text_alike is not False
        path = Path(edgegauge.export(table, row=row.id, to=tmp_path)[0].path)
        assert {"tokenizer.json", "chat_template.jinja"} <= {p.name for p in path.parent.iterdir()}
        python = LLAMA_CPP.python if row.runtime == "llama.cpp" else sys.executable
        said = run_example(path, "the", "--max-tokens", "3", python=python)
        # MNN prints a line of its own.
        assert any(line.startswith(first.strip()) for line in said.splitlines()), row.id
        if row.runtime in ("llama.cpp", "onnxruntime-genai"):
            command = [python, path.with_name("example.py"), "the " * 2000]
            assert "--context" in subprocess.run(command, capture_output=True, text=True).stderr
        again = find_language_model(path.parent).fetch().facts
        assert again.bytes == row.file_bytes


def test_no_export_is_written_over_an_input(checkpoint, tmp_path):
    flags = {"runtimes": "onnxruntime-genai", "weights": 8}
    with pytest.raises(InputError, match=r"^--export"):
        quick(checkpoint, export=checkpoint / "config.json", **flags)
    shipped = Path(quick(checkpoint, export=tmp_path, **flags).rows[0].exported).parent
    before = {path: (path.stat().st_ino, path.read_bytes()) for path in shipped.iterdir()}
    with contextlib.suppress(InputError):
        quick(checkpoint, reference=shipped, export=tmp_path, **flags)
    assert before == {path: (path.stat().st_ino, path.read_bytes()) for path in shipped.iterdir()}


def test_llama_cpp_takes_its_own_names_for_weights(table, checkpoint):
    rows = quick(checkpoint, weights="q5_k_m,Q4_0").rows
    assert [(r.runtime, r.llm.scheme, r.llm.weights, r.outcome) for r in rows] == [
        ("llama.cpp", "Q5_K_M", 5, "ok"),
        ("llama.cpp", "Q4_0", 4, "ok"),
    ]
    assert table.rows[1].llm.scheme == "Q4_K_M" and rows[0].file_bytes > rows[1].file_bytes


def test_a_fault_that_4_bits_hide_is_found_at_8(table, checkpoint):
    alone = quick(converted(checkpoint, "genai", 4), "cold-logits", reference=checkpoint).rows
    (row,) = quick(checkpoint, "cold-logits", weights=4).rows
    assert (alone[0].outcome, row.outcome) == ("ok", "wrong")
    assert row.reason.startswith("the same conversion is wrong with 8-bit weights")


def test_planted_faults_are_wrong_and_get_no_rate(table, checkpoint):
    record = quick(checkpoint, ["shifted-ids", "stale-cache", "onnxruntime-genai"], weights=4)
    shifted, stale, sound = record.rows
    assert [row.outcome for row in record.rows] == ["wrong", "wrong", "ok"]
    assert "KL divergence" in shifted.reason and "not emptied" in stale.reason
    assert shifted.llm.decode_tokens_per_s is stale.llm.prefill_tokens_per_s is None
    assert sound.llm.kl == pytest.approx(table.rows[3].llm.kl) and not record.succeeded


def test_a_wrong_rope_base_is_wrong_even_at_4_bits(table, checkpoint, tmp_path):
    stated = shutil.copy(converted(checkpoint, "gguf", 4), tmp_path / "stated.gguf")
    content, key = stated.read_bytes(), b"rope.freq_base" + struct.pack("<I", 6)
    stated.write_bytes(content.replace(key + struct.pack("<f", 1e5), key + struct.pack("<f", 1e4)))
    hidden = converted(write_checkpoint(tmp_path / "broken", rope_theta=10_000), "genai", 4)
    rows = quick([stated, hidden], reference=checkpoint).rows
    assert [row.status for row in rows] == ["wrong", "wrong"]
    assert "its rope base is 10000" in rows[0].reason


def test_ready_files_run_as_they_are(table, checkpoint):
    files = [converted(checkpoint, name) for name in ("gguf", "genai", "openvino", "mnn")]
    rows = quick(files, reference=checkpoint).rows
    assert [(row.runtime, row.outcome, row.route) for row in rows] == [
        (r, "ok", []) for r in RUNTIMES
    ]
    assert [row.llm.kl for row in rows] == pytest.approx([row.llm.kl for row in table.rows[::2]])
    alone = quick(files[1:]).rows
    assert [(row.outcome, row.llm.kl) for row in alone] == [("unchecked", None)] * 3
    assert [r.llm.perplexity for r in alone[:2]] == pytest.approx(
        [r.llm.perplexity for r in rows[1:3]]
    )
    # MNN's files state no context, so alone it is scored in longer passages.
    assert alone[2].llm.scored_tokens == rows[3].llm.scored_tokens


def test_a_ready_file_can_be_the_reference(table, checkpoint):
    eight, four = (converted(checkpoint, "genai", bits) for bits in (8, 4))
    own, other = quick([eight, four], reference=eight).rows
    assert (own.outcome, other.outcome) == ("unchecked", "ok")
    assert other.llm.kl == pytest.approx(table.rows[3].llm.kl, rel=0.1)


def test_a_gguf_alone_uses_its_own_tokenizer(table, checkpoint):
    (row,) = quick(converted(checkpoint, "gguf")).rows
    assert row.outcome == "unchecked" and row.llm.decode_tokens_per_s
    assert row.llm.perplexity == pytest.approx(table.rows[0].llm.perplexity)


def test_the_whole_context_can_be_used(table, checkpoint):
    rows = quick(checkpoint, weights=8, prompt=CONTEXT - 6).rows
    assert [(row.outcome, row.reason) for row in rows] == [("ok", None)] * 4


def test_options_apply_or_say_why_not(table, checkpoint):
    candidates = [
        "llama.cpp,cache=q8_0,flash_attention=on,context=512",
        "openvino,precision=fp32,cache=f32",
        "llama.cpp:gpu",
        "onnxruntime-genai,context=16",
    ]
    small, exact, gpu, short = quick(checkpoint, candidates, weights=8).rows
    assert (small.outcome, small.llm.cache_type, small.llm.context) == ("ok", "q8_0", 512)
    assert (exact.outcome, exact.llm.cache_type, exact.applied.precision) == ("ok", "f32", "fp32")
    assert (gpu.status, short.status) == ("fallback", "unsupported")


def test_llama_bench_does_the_same_phases_unchecked(table, checkpoint):
    if not LLAMA_CPP.prebuilt.is_current:
        pytest.skip("needs the llama-bench of `edgegauge install llama.cpp --prebuilt`")
    ours, theirs = quick(checkpoint, ["llama.cpp", BENCH], weights=8, runs=2).rows
    assert (theirs.outcome, theirs.worker, theirs.llm.kl) == ("unchecked", "program", None)
    assert "-p 0 -n 6 -d 12" in theirs.program.command
    assert [(p.label, p.versus.baseline, p.versus.estimator) for p in theirs.llm.phases] == [
        (p.label, ours.id, "paired-processes") for p in ours.llm.phases
    ]


def test_the_gate_names_the_phase_that_is_slower(table, checkpoint):
    flags = ["--weights=8", "--prompt=12", "--generate=8", "--runs=6", "--threads=1"]
    flags += ["-r", "onnxruntime-genai", "-r", "slow-steps", "--fail-if-slower=200%"]
    finished = cli("llm", checkpoint, *flags)
    assert finished.returncode == 1
    assert "Regression" in finished.stdout and "in decode 8 after 12" in finished.stdout


def test_compare_goes_by_phase_and_fails_a_row_that_turned_wrong(table, checkpoint):
    same = edgegauge.compare(table, table)
    assert same.succeeded and [row.versus.ratio for row in same.rows] == [1] * 32
    old, new = (quick(checkpoint, "mnn", weights=4, tolerance=limit) for limit in (None, 1e-4))
    assert not edgegauge.compare(old, new).succeeded


def test_sustain_and_repeat(table, checkpoint):
    record = quick(checkpoint, "mnn", weights=8, sustain=1)
    assert record.rows[0].sustained.windows[-1].seconds >= 1
    assert "for each decoded token" in edgegauge.render(record)
    again = from_json(cli(*repeat_of(record)[1:], "--json=-").stdout, "stdout")
    assert again.settings == record.settings
    assert [p.label for p in again.rows[0].llm.phases] == ["prefill 12", "decode 6 after 12"]


def test_over_ssh(table, checkpoint, board):
    candidate = f"onnxruntime-genai,python={sys.executable}"
    (row,) = quick(checkpoint, candidate, weights=8, target=board.target).rows
    assert (row.target, row.outcome) == (board.target, "ok")
    assert row.llm.kl == pytest.approx(table.rows[2].llm.kl) and row.llm.decode_tokens_per_s


def test_until_ends_on_precision_or_says_how_far_it_got(table, checkpoint, monkeypatch):
    record_turn, names = QueuedTurn.record, ["onnxruntime-genai", "mnn"]

    def with_steady_times(turn, played):
        ns = 10**6 * (1 + names.index(turn.owner.measurement.setup.runtime.name))
        record_turn(turn, played._replace(times=[ns] * len(played.times)))

    flags = {"weights": 8, "runs": None}
    short = quick(checkpoint, names, until="0.001%", time=1, **flags)
    assert "--until 0.001% was not reached" in short.models[0].notes[0]
    monkeypatch.setattr(QueuedTurn, "record", with_steady_times)
    record = quick(checkpoint, names, until="2%", **flags)
    assert record.models[0].generations < 12 and not record.models[0].notes
    for phase in record.rows[1].llm.phases:
        assert 2 / 1.02 <= phase.versus.low <= phase.versus.high <= 2 * 1.02


def test_a_suite_mixes_kinds_of_model_on_two_targets(table, checkpoint, board, tmp_path):
    (tmp_path / "suite.toml").write_text(
        f'''targets = ["local", "{board.target}"]
        runtimes = ["litert", "mnn", "onnxruntime-genai"]
        runs = 2
        [[models]]
        path = "zoo:mobilenet_v1_0.25_96"
        runtimes = ["litert"]
        [[models]]
        path = "{checkpoint}"
        name = "tiny"
        runtimes = ["mnn,python={sys.executable}"]
        weights = 8
        prompt = 12
        generate = 4
        '''
    )
    record = edgegauge.run_suite(tmp_path / "suite.toml")
    rated = [row for row in record.rows if row.llm]
    assert [(row.target, row.outcome) for row in rated] == [("local", "ok"), (board.target, "ok")]
    assert rated[0].llm.kl == pytest.approx(rated[1].llm.kl) and rated[1].llm.decode_tokens_per_s
    for form in ("text", "markdown", "html"):
        page = " ".join(edgegauge.render(record, form).split())
        assert "tiny on local" in page and "decode tokens/s" in page and "mobilenet" in page
    again = edgegauge.run_suite(tmp_path / "suite.toml", resume=True)
    assert again.rows == record.rows


def test_each_target_gets_its_own_table(table, checkpoint, board):
    record = quick(
        checkpoint, f"mnn,python={sys.executable}", weights=8, target=["local", board.target]
    )
    assert [row.outcome for row in record.rows] == ["ok", "ok"]
    assert not any(phase.versus for row in record.rows for phase in row.llm.phases)
    assert edgegauge.render(record).count("decode tokens/s") == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("prompt = 8\nmean = 1", "takes no mean"), ('prompt = 8\nruntimes = "ncnn"', "no runtime of")],
)
def test_a_suite_refuses_what_a_language_model_cannot_use(keys, cause, checkpoint, tmp_path):
    (tmp_path / "suite.toml").write_text(f'[[models]]\npath = "{checkpoint}"\n{keys}')
    with pytest.raises(InputError, match=cause):
        edgegauge.run_suite(tmp_path / "suite.toml")


def test_doctor_starts_the_runtimes_of_language_models(checkpoint):
    diagnosis = edgegauge.doctor(["llama.cpp", "genai"])
    found = [(row.runtime, row.status, bool(row.version)) for row in diagnosis.language_runtimes]
    assert found == [("llama.cpp", "untried", True), ("onnxruntime-genai", "untried", True)]
    assert not diagnosis.rows and "language models" in cli("doctor", "-r", "llama.cpp").stdout


def test_a_phone_takes_only_llama_bench(table, checkpoint, phone, test_data, tmp_path):
    log = test_data / "cases" / "llama_bench" / "llama-bench.json"
    program = tmp_path / "llama-bench"
    answer = json.dumps(json.loads(log.read_text())[0] | {"samples_ns": [2_000_000_000]})
    program.write_text(f"#!/bin/sh\necho --n-depth\necho '{answer}'\n")
    candidates = ["llama.cpp", f"llama.cpp,program={program}"]
    plain, bench = quick(converted(checkpoint, "gguf"), candidates, target=phone.target).rows
    assert plain.status == "unsupported" and "program=PATH" in plain.reason
    assert (bench.llm.prefill_tokens_per_s, bench.llm.decode_tokens_per_s) == pytest.approx((6, 3))


@pytest.fixture(scope="module")
def families(checkpoint, tmp_path_factory):
    """benchmarks/language_models.py tries every family on every runtime."""
    write_families(folder := tmp_path_factory.mktemp("families"), "gemma3-vision", "lfm2")
    return folder


def test_the_text_part_of_a_model_with_two_rope_bases(families):
    record = quick(families / "gemma3-vision", ["genai", "mnn"], weights=8)
    assert [(row.outcome, row.reason, row.notes) for row in record.rows] == [("ok", None, [])] * 2
    assert record.models[0].name == "gemma3-vision (language model)"
    # Of the text part alone, which has six layers.
    assert 8 < record.rows[1].llm.bits_per_weight < 10


def test_a_model_whose_state_cannot_be_rewound(families):
    (row,) = quick(families / "lfm2", "genai", weights=8).rows
    assert (row.outcome, row.reason) == ("ok", None)


def test_unused_tensors_and_a_tie_under_the_other_name_are_sound(checkpoint, tmp_path):
    def edit(tensors):
        tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
        return tensors | {"value_head.weight": np.ones((1, 4))}

    (row,) = quick(write_checkpoint(tmp_path / "m", edit), "llama.cpp", weights=32).rows
    assert (row.outcome, row.reason) == ("ok", None) and row.llm.kl < 1e-4


def test_a_checkpoint_that_does_not_load_is_refused_with_any_reference(checkpoint, tmp_path):
    def compiled(tensors):
        return {f"_orig_mod.{name}": values for name, values in tensors.items()}

    with pytest.raises(InputError, match=r"model\.embed_tokens\.weight.*torch\.compile"):
        quick(write_checkpoint(tmp_path / "compiled", compiled))
    headless = write_checkpoint(tmp_path / "headless", tie_word_embeddings=False)
    with pytest.raises(InputError, match=r"random values: lm_head\.weight\."):
        quick(headless, reference=checkpoint)


@pytest.mark.parametrize(
    ("model_format", "name"),
    [
        ("genai", "model.onnx"),
        ("genai", "model.onnx.data"),
        ("openvino", "openvino_model.bin"),
        ("mnn", "llm.mnn"),
        ("mnn", "llm.mnn.weight"),
    ],
)
def test_a_folders_broken_file_is_the_one_blamed(model_format, name, checkpoint, tmp_path):
    path = shutil.copytree(converted(checkpoint, model_format), tmp_path / "m") / name
    cut = path.read_bytes()[:1000]
    for content, words in ((b"", "empty"), (b"version https://git-lfs", "a Git"), (cut, "trunc")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name} is {words}"):
            quick(path.parent)


def test_damaged_files_are_refused_with_their_name(table, checkpoint, tmp_path):
    cut = tmp_path / "cut.gguf"
    content = converted(checkpoint, "gguf").read_bytes()
    for length in (10, 300, len(content) // 2):
        cut.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut\.gguf is truncated or damaged"):
            quick(cut)
    folder = shutil.copytree(converted(checkpoint, "genai"), tmp_path / "genai")
    (folder / "model.onnx.data").unlink()
    with pytest.raises(InputError, match=r"model\.onnx\.data cannot be read"):
        quick(folder)
