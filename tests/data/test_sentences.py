"""Sentences, pairs and labelled tables of them reach a model as its tokenizer says."""

import json

import numpy as np
import pytest
from feeding import data_for, read, written
from models import write_onnx
from support import quick
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import edgegauge
from edgegauge import InputError

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "film", "very", ",", '"']
TEXTS = ['very good, "good" film', "bad film", "very very\nbad"]
LABELS = ["1", "0", "0"]


def tokenizer_file(path, words=WORDS):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(path))
    return path


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return tokenizer_file(tmp_path_factory.mktemp("tokenizer") / "tokenizer.json")


def sentiment(path, length="length", names=("input_ids", "attention_mask", "token_type_ids")):
    """Counts "bad" for class 0 and "good" for class 1. Padding that is not masked counts as good."""
    table = np.zeros((len(WORDS), 2), "f")
    table[[0, 4, 5]] = [[0, 3], [0, 1], [1, 0]]
    inputs = ", ".join(f"int64[batch,{length}] {name}" for name in names)
    masking = "kept = Identity(rows)"
    if names[1:]:
        masking = f"""wide = Unsqueeze({names[1]}, last)  mask = Cast<to = 1>(wide)
            kinds = Gather(types, {names[2]})  both = Add(rows, kinds)  kept = Mul(both, mask)"""
    return write_onnx(
        path,
        f"""({inputs}) => (float[batch,2] logits) {{
            rows = Gather(table, {names[0]})
            {masking}
            logits = ReduceSum<keepdims = 0>(kept, along)
        }}""",
        {"table": table, "types": np.zeros((2, 2), "f"), "last": [2], "along": [1]},
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return sentiment(tmp_path_factory.mktemp("models") / "sentiment.onnx")


def rows(model, name):
    return [sample[name][0].tolist() for sample in model.user_samples]


def test_the_timed_length_follows_the_sentences(model, tokenizer, tmp_path):
    lines = written(tmp_path / "a.txt", "\ufeffgood film\r\n\r\nvery very bad\r\n42\r\n")
    found = read(model, inputs=lines, tokenizer=tokenizer.parent)
    assert rows(found, "input_ids") == [[2, 4, 6, 3, 0], [2, 7, 7, 5, 3], [2, 1, 3, 0, 0]]
    assert rows(found, "attention_mask") == [[1, 1, 1, 1, 0], [1] * 5, [1, 1, 1, 0, 0]]
    meaning = found.contract.input("input_ids")
    assert (meaning.basis["field"].source, meaning.basis["tokenizer"].source) == (
        "evidence",
        "user",
    )


def test_truncation_is_said(model, tokenizer, tmp_path):
    lines = written(tmp_path / "a.txt", "good film\nvery very bad film\n")
    record = quick(model, "onnxruntime", inputs=lines, tokenizer=tokenizer, dims={"length": 4})
    assert record.models[0].inputs[0].shape == [1, 4]
    assert "1 truncated to 4 tokens" in record.models[0].inputs[0].values


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("a.txt", "good film\tvery bad\n", None),
        ("a.csv", "hypothesis,label,premise\nvery bad,1,good film\n", None),
        ("a.csv", "first,second\ngood film,very bad\n", "first,second"),
        ("a.jsonl", '{"sentence1": "good film", "sentence2": "very bad"}\n', None),
    ],
)
def test_pairs(model, tokenizer, tmp_path, name, text, column):
    path = written(tmp_path / name, text)
    found = read(model, inputs=path, tokenizer=tokenizer, text_column=column)
    assert rows(found, "input_ids") == [[2, 4, 6, 3, 7, 5, 3]]
    assert rows(found, "token_type_ids") == [[0, 0, 0, 0, 1, 1, 1]]


QUOTED = ['"very good, ""good"" film"', "bad film", '"very very\nbad"']
TABLES = {
    "plain.csv": "sentence,label\n{0},1\n{1},0\n{2},0\n",
    "excel.csv": "\ufeffLabel;Text;\r\n1;{0};\r\n0;{1};\r\n0;{2};\r\n;;\r\n",
    "titled.csv": "My reviews,\n\nreview,label\n{0},1\n{1},0\n{2},0\n",
    "bare.csv": "1,{0}\n0,{1}\n0,{2}\n",
    "foreign.csv": "Satz,Wert\n{0},1\n{1},0\n{2},0\n",
    "pandas.tsv": "\ttext\tlabel\n0\t{0}\t1\n1\t{1}\t0\n2\t{2}\t0\n",
}


@pytest.mark.parametrize("name", [*TABLES, "lines.jsonl", "list.json"])
def test_labelled_tables_as_people_save_them(model, tokenizer, tmp_path, name):
    records = [{"text": text, "label": int(n)} for text, n in zip(TEXTS, LABELS, strict=True)]
    text = json.dumps(records) if name == "list.json" else "\n".join(map(json.dumps, records))
    path = written(tmp_path / name, TABLES[name].format(*QUOTED) if name in TABLES else text)
    found = data_for(model, path, tokenizer=tokenizer)
    assert found.feeder.dataset.texts == [(text,) for text in TEXTS]
    assert found.labelling(2).classes == [1, 0, 0]


def test_quotes_in_a_plain_tsv_are_text(model, tokenizer, tmp_path):
    path = written(tmp_path / "glue.tsv", 'sentence\tlabel\n" good film\t1\nbad film "\t0\n')
    texts = data_for(model, path, tokenizer=tokenizer).feeder.dataset.texts
    assert texts == [('" good film',), ('bad film "',)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label\ngood film,1\nbad, bad film,0\n", "line 3 has 3 cells"),
        ('text,label\ngood film,1\n"bad film,0\nbad,0\n', "line 3 cannot be read"),
        ("title,body,label\ngood film,very good,1\nbad film,very bad,0\n", "--text-column"),
        ("text\ngood film\n", "no labels"),
        ("text,label\n", "no rows"),
    ],
)
def test_flawed_tables_are_named(model, tokenizer, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        data_for(model, written(tmp_path / "a.csv", text), tokenizer=tokenizer)


@pytest.mark.parametrize("names", [("input_ids", "attention_mask", "token_type_ids"), ("x",)])
def test_padding_changes_no_score(tokenizer, tmp_path, names):
    model = sentiment(tmp_path / "m.onnx", names=names)
    data = written(tmp_path / "a.csv", TABLES["plain.csv"].format(*QUOTED) + ",1\n")
    record = edgegauge.evaluate(model, data=data, tokenizer=tokenizer, time=0.1)
    assert (record.rows[0].accuracy.top1, record.rows[0].accuracy.samples) == (1, 3)
    assert record.models[0].data.unreadable[0].reason == "has no text."


def test_what_is_unknown_is_asked_for(model, tokenizer, tmp_path):
    lines = written(tmp_path / "a.txt", "good film\n")
    with pytest.raises(InputError, match=r"tokenizer is unknown.*--tokenizer"):
        read(model, inputs=lines)
    larger = tokenizer_file(tmp_path / "larger.json", [*WORDS, "more"])
    with pytest.raises(InputError, match=r"has 11 tokens.* has 10 rows"):
        read(model, inputs=lines, tokenizer=larger)
    with pytest.raises(InputError, match=r"is no tokenizer\.json"):
        read(model, inputs=lines, tokenizer=lines)
    nameless = sentiment(tmp_path / "m.onnx", names="abc")
    with pytest.raises(InputError, match=r"unknown what of the tokens goes to.*--contract"):
        read(nameless, inputs=lines, tokenizer=tokenizer)
    fields = zip("abc", ("ids", "mask", "type_ids"), strict=True)
    text = "".join(f'[inputs.{name}]\nkind = "text"\nfield = "{f}"\n' for name, f in fields)
    contract = written(tmp_path / "c.toml", text)
    found = read(nameless, inputs=lines, tokenizer=tokenizer, contract=contract)
    assert rows(found, "b") == [[1, 1, 1, 1]]


def test_a_text_file_of_numbers_is_still_numbers(model, tokenizer, tmp_path):
    path = written(tmp_path / "ids.txt", "input_ids\n2 4 3\n")
    assert rows(read(model, inputs={"input_ids": path}, tokenizer=tokenizer), "input_ids") == [
        [2, 4, 3]
    ]
    with pytest.raises(InputError, match="not a plain number"):
        read(model, inputs={"input_ids": written(path, "2 4x 3\n")}, tokenizer=tokenizer)


def test_a_list_of_token_files_is_still_a_list(tokenizer, tmp_path):
    np.save(tmp_path / "a.npy", [2, 4, 3])
    model = sentiment(tmp_path / "m.onnx", 3, ["input_ids"])
    data = written(tmp_path / "list.csv", "file,label\na.npy,good\n")
    (sample,) = data_for(model, data, tokenizer=tokenizer).first_samples()
    assert sample["input_ids"].tolist() == [[2, 4, 3]]


def test_a_string_input_gets_the_text_itself(tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "(string[1] s) => (string[1] t) { t = Identity(s) }")
    table = written(tmp_path / "a.csv", TABLES["plain.csv"].format(*QUOTED))
    for samples in read(model, inputs=table).user_samples, data_for(model, table).first_samples():
        assert [sample["s"].tolist() for sample in samples] == [[t.encode()] for t in TEXTS]
