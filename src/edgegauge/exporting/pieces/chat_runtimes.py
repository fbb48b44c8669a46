"""For each runtime, what loads a language model and returns its `reply`. It decodes greedily.

A model without a chat template goes on with the text that it is given.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from edgegauge.exporting.pieces.chat import Reply


def load_llama_cpp(path: str, context: int, **settings: Any) -> Reply:
    from llama_cpp import Llama

    model = Llama(path, n_ctx=context, n_batch=2048, swa_full=False, verbose=False, **settings)

    def reply(messages: list[dict[str, str]], most: int) -> Iterator[str]:
        how = {"max_tokens": most, "temperature": 0, "stream": True}
        if "tokenizer.chat_template" in model.metadata:
            for chunk in model.create_chat_completion(messages, **how):
                yield chunk["choices"][0]["delta"].get("content", "")
        else:
            for chunk in model.create_completion(plain_text(messages), **how):
                yield chunk["choices"][0]["text"]

    return reply


def load_genai(path: str, context: int, **session: Any) -> Reply:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    config = genai.Config(os.path.dirname(path))
    config.clear_providers()
    config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)

    def reply(messages: list[dict[str, str]], most: int) -> Iterator[str]:
        ids = tokenizer.encode(prompt_for(messages, Path(path).parent))
        search = genai.GeneratorParams(model)
        search.set_search_options(max_length=context, do_sample=False, repetition_penalty=1.0)
        generator, stream = genai.Generator(model, search), tokenizer.create_stream()
        generator.append_tokens(without_second_start(ids))
        for _ in range(most):
            generator.generate_next_token()
            if generator.is_done():
                return
            yield stream.decode(generator.get_next_tokens()[0])

    return reply


def load_openvino(path: str, device: str, **config: Any) -> Reply:
    # The converter is not needed, and reports its use.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino
    import tokenizers

    folder = Path(path).parent
    model = openvino.Core().compile_model(path, device, config)
    request, names = model.create_infer_request(), {n for each in model.inputs for n in each.names}
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    stated = settings_in(folder / "config.json") | settings_in(folder / "generation_config.json")
    ends = np.ravel(stated.get("eos_token_id"))

    def reply(messages: list[dict[str, str]], most: int) -> Iterator[str]:
        new = without_second_start(tokenizer.encode(prompt_for(messages, folder)).ids)
        stream, length = tokenizers.decoders.DecodeStream(skip_special_tokens=True), 0
        request.reset_state()
        for _ in range(most):
            length += len(new)
            inputs = {
                "input_ids": np.array([new], np.int64),
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - len(new), length)[None],
                "beam_idx": np.zeros(1, np.int32),
            }
            logits = request.infer({name: inputs[name] for name in names & {*inputs}})[0]
            new = [int(logits[0, -1].argmax())]
            if new[0] in ends:
                return
            yield stream.step(tokenizer, new[0]) or ""

    return reply


def load_mnn(path: str, **config: Any) -> Reply:
    import MNN.llm

    model = MNN.llm.create(path)
    model.set_config({"backend_type": "cpu", "sampler_type": "greedy", **config})
    model.load()
    has_template = "jinja" in settings_in(Path(path).with_name("llm_config.json"))

    def reply(messages: list[dict[str, str]], most: int) -> Iterator[str]:
        model.reset()
        model.generate_init()
        text = model.apply_chat_template(messages) if has_template else plain_text(messages)
        # The wrapper's `generate` passes no length on, and its `response` prints a log.
        model._c_obj.generate(model.tokenizer_encode(text), most)
        model.context.refresh()
        yield model.context.generate_str

    return reply


def prompt_for(messages: list[dict[str, str]], folder: Path) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    if not (template := folder / "chat_template.jinja").exists():
        return plain_text(messages)
    stated = settings_in(folder / "tokenizer_config.json")
    tokens = {k: v["content"] if isinstance(v, dict) else v for k, v in stated.items()
              if k.endswith("_token")}  # fmt: skip
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals.update(raise_exception=sys.exit, strftime_now=datetime.now().strftime)
    # These tags only mark the assistant's words for training.
    text = re.sub(r"\{%(-?) *(end)?generation *(-?)%\}", r"{#\1 \3#}", template.read_text("utf-8"))
    return jinja.from_string(text).render(messages=messages, add_generation_prompt=True, **tokens)


def without_second_start(ids: Any) -> Any:
    """Both a template and its tokenizer may add the start token."""
    return ids[1:] if len(ids) > 1 and ids[0] == ids[1] else ids


def plain_text(messages: list[dict[str, str]]) -> str:
    return "".join(each["content"] for each in messages)


def settings_in(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
