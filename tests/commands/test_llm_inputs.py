"""What `llm` refuses before any work, and llama-bench's logs. None of it needs a runtime."""

import json

import pytest
from checkpoints import write_checkpoint, write_gguf

import edgegauge
from edgegauge import InputError
from edgegauge.engine.tokens.text import read_text

TABLE = """\
ggml_cuda_init: found 1 CUDA devices:
| model          |     size | params | backend | ngl | fa |          test |             t/s |
| -------------- | -------: | -----: | ------- | --: | -: | ------------: | --------------: |
| llama 7B Q4_0  | 3.56 GiB | 6.74 B | CUDA    |   0 |  0 |         pp512 |  214.50 ± 12.10 |
| llama 7B Q4_0  | 3.56 GiB | 6.74 B | CUDA    |   0 |  0 |         tg128 |    9.75 ± 0.02 |
| llama 7B Q4_0  | 3.56 GiB | 6.74 B | CUDA    |  99 |  0 |        pp 512 | 5120.00 ± 40.00 |
| llama 7B Q4_0  | 3.56 GiB | 6.74 B | CUDA    |  99 |  0 | tg128 @ d4096 |   80.25 ± 0.30 |
| llama 7B Q4_0  | 3.56 GiB | 6.74 B | CUDA    |  99 |  0 |   pp512+tg128 |  400.00 ± 1.00 |

build: 0123abc (4567)
"""


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("llm") / "tiny")


def imported(tmp_path, text):
    (tmp_path / "log").write_text(text, newline="")
    return edgegauge.import_logs(tmp_path / "log")


def rates(row):
    return {phase.label: round(phase.tokens_per_s, 2) for phase in row.llm.phases}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": (16, 620)}, "has a context of 640 tokens.*needs 652"),
        ({"prompt": 0}, "--prompt cannot be 0"),
        ({"prompt": "1k"}, "write whole numbers"),
        ({"generate": 0}, "--generate cannot be 0"),
        ({"weights": 5}, "--weights takes 4, 8"),
        ({"weights": "Q4_K_M", "runtimes": "mnn"}, "only for llama.cpp"),
        ({"runtimes": "ncnn"}, "no runtime of language models"),
        ({"runtimes": "mnn,program=/bin/sh"}, "program= names llama-bench"),
        ({"runtimes": "mnn", "fail_if_slower": "5%"}, "compares rows"),
        ({"text": "absent.txt"}, "absent.txt cannot be read"),
    ],
)
def test_bad_flags(checkpoint, options, message):
    with pytest.raises(InputError, match=message):
        edgegauge.llm(checkpoint, **options)


def test_a_model_beyond_the_memory_is_refused_before_it_is_read(tmp_path):
    with pytest.raises(InputError, match=r"needs at least 4096 GiB of memory.*local has"):
        edgegauge.llm(write_gguf(tmp_path / "huge.gguf", 2**40))


def test_run_and_llm_point_to_each_other(tmp_path, net):
    with pytest.raises(InputError, match="edgegauge llm"):
        edgegauge.run(write_gguf(tmp_path / "small.gguf", 64))
    with pytest.raises(InputError, match="Use `run`"):
        edgegauge.llm(net)
    with pytest.raises(InputError, match="edgegauge run"):
        edgegauge.llm(write_checkpoint(tmp_path / "bert", architectures=["BertModel"]))


def test_a_reference_of_another_shape(checkpoint, tmp_path):
    with pytest.raises(InputError, match="differ in their layers"):
        edgegauge.llm(checkpoint, reference=write_checkpoint(tmp_path / "m", num_hidden_layers=3))


def test_a_text_as_people_save_it(checkpoint, tmp_path):
    clean, path, tokenizer = read_text(None), tmp_path / "text", checkpoint / "tokenizer.json"
    path.write_text(f"{clean.content}\n\n", "utf-8-sig", newline="\r\n")
    assert read_text(path).tokenize(tokenizer).tolist() == clean.tokenize(tokenizer).tolist()
    for encoding in ("utf-16", "utf-16-le"):
        path.write_text(clean.content, encoding)
        with pytest.raises(InputError, match="not UTF-8"):
            read_text(path)
    path.write_text("Short.")
    with pytest.raises(InputError, match="gives 6 tokens"):
        read_text(path).tokenize(tokenizer)


def test_llama_benchs_own_logs(test_data, tmp_path):
    folder = test_data / "cases" / "llama_bench"
    (table,) = edgegauge.import_logs(folder / "llama-bench.md").rows
    labels = ["prefill 32", "decode 8", "prefill 32 after 32", "decode 8 after 32"]
    assert rates(table) == dict(zip(labels, (2.18, 0.65, 3.61, 0.42), strict=True))
    text = (folder / "llama-bench.json").read_text()
    tests = [{k: v for k, v in test.items() if "samples" not in k} for test in json.loads(text)]
    as_csv = [",".join(tests[0]), *(",".join(f'"{v}"' for v in test.values()) for test in tests)]
    for log in (text, text.rstrip("]\n"), "\n".join(map(json.dumps, tests)), "\n".join(as_csv)):
        (row,) = imported(tmp_path, log).rows
        # Tokens over the mean time, and not its mean of rates.
        assert rates(row) == dict(zip(labels, (2.05, 0.65, 3.34, 0.40), strict=True))
        assert (row.applied.backend, row.asked.threads, row.outcome) == ("cpu", 1, "unchecked")
        assert round(row.llm.prefill_tokens_per_s, 2) == 2.05


@pytest.mark.parametrize("margin", ["", "> ", "    "])
def test_a_table_has_a_row_for_each_setting_and_guesses_no_backend(tmp_path, margin):
    record = imported(tmp_path, "".join(f"{margin}{line}\r\n" for line in TABLE.splitlines()))
    cpu, other = record.rows
    assert rates(cpu) == {"prefill 512": 214.5, "decode 128": 9.75}
    assert rates(other) == {
        "prefill 512": 5120,
        "decode 128 after 4096": 80.25,
        "prefill+decode 640": 400,
    }
    assert [(row.applied.backend, row.version) for row in record.rows] == [
        ("cpu", "0123abc"),
        (None, "0123abc"),
    ]
    assert "ngl=99" in edgegauge.render(record) and "80.25" in edgegauge.render(record, "html")


def test_two_runs_stay_apart_and_a_damaged_line_costs_only_its_test(tmp_path):
    assert len(imported(tmp_path, 2 * TABLE).rows) == 4
    for broken in ("9,75 ± 0,02", "0.00 ± 0.00", "9.75 | 0.02"):
        record = imported(tmp_path, TABLE.replace("9.75 ± 0.02", broken))
        cpu, other, damaged = record.rows
        assert rates(cpu) == {"prefill 512": 214.5} and len(rates(other)) == 3
        assert damaged.status == "failed" and broken in damaged.reason
        assert "not understood" in edgegauge.render(record, "html")
