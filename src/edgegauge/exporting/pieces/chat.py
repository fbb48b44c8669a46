"""The conversation of a language model's example. A runtime's `load` gives it `reply`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import Any

# From the messages so far, and the most tokens to add, to the pieces of the answer.
Reply = Callable[[list[dict[str, str]], int], Iterator[str]]


def chat(load: Callable[..., Reply], path: str, settings: dict[str, Any]) -> None:
    parser = argparse.ArgumentParser(description="Answers MESSAGE, or each line that is typed.")
    parser.add_argument("message", nargs="?")
    parser.add_argument("--max-tokens", type=int, default=200)
    if "context" in settings:
        parser.add_argument("--context", type=int, default=settings["context"])
    arguments = parser.parse_args()
    if "context" in settings:
        settings = settings | {"context": arguments.context}
    reply, messages = load(path, **settings), []
    for line in [arguments.message] if arguments.message else filter(str.strip, sys.stdin):
        messages.append({"role": "user", "content": line.strip()})
        answer = ""
        try:
            for piece in reply(messages, arguments.max_tokens):
                print(piece, end="", flush=True)
                answer += piece
        except (ValueError, RuntimeError) as error:
            if "context" not in settings:
                raise
            sys.exit(f"{error}\nA talk of over {settings['context']} tokens needs --context N.")
        print()
        messages.append({"role": "assistant", "content": answer})
