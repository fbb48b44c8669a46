"""Wraps a runtime's methods, so that no fault of the recorder reaches the program."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .call_log import forget_log, log_of_this_process
from .calls import Call, Session, reason_for
from .destination import Destination
from .model_store import ModelStore
from .values import Value, copy_value

_INHERITED = object()


class Outcome(NamedTuple):
    """Of a wrapped method that returned."""

    result: Any
    start_ns: int
    ns: int
    # What the function that ran before it returned.
    before: Any


class CopiedCall(NamedTuple):
    """A call whose inputs are safe from the program, and whose time is not yet known."""

    session: Session
    values: list[Value]
    copying_ns: int = 0
    problem: str | None = None


class Recording:
    """What one runtime's module is wrapped with."""

    def __init__(self, destination: Destination, runtime: str) -> None:
        self.models = ModelStore(destination)
        self._destination = destination
        self._runtime = runtime
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        self._is_stopped = False

    def record(self, owner: Any, name: str, describe: Callable[..., Call]) -> None:
        """Record each call of a method. `describe` gets the method's arguments before it runs."""

        def write(outcome: Outcome, /, *args: Any, **kwargs: Any) -> None:
            self.write(outcome.before, outcome.start_ns, outcome.ns)

        self.watch(owner, name, write, functools.partial(self.copy, describe))

    def watch(
        self,
        owner: Any,
        name: str,
        after: Callable[..., None],
        before: Callable[..., Any] | None = None,
    ) -> None:
        """Call `after` with the Outcome and the arguments of a method, unless that raises."""

        def wrapper(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            prepared = self._safely(before, args, kwargs) if before else None
            start_ns = time.monotonic_ns()
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                _hide_frame(error)
                raise
            outcome = Outcome(result, start_ns, time.monotonic_ns() - start_ns, prepared)
            self._safely(after, (outcome, *args), kwargs)
            return result

        self.replace(owner, name, wrapper)

    def replace(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Replace a method, if this release has it. `wrapper` gets the original first."""
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            try:
                if self._is_stopped:
                    return original(*args, **kwargs)
                return wrapper(original, *args, **kwargs)
            except BaseException as error:
                _hide_frame(error)
                raise

        self._replaced.append((owner, name, vars(owner).get(name, _INHERITED), method))
        setattr(owner, name, method)

    def stop(self) -> None:
        """Put the methods back. A wrapper that the program still holds only passes calls on."""
        self._is_stopped = True
        while self._replaced:
            owner, name, original, method = self._replaced.pop()
            if vars(owner).get(name) is not method:
                continue
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
        forget_log(self._destination)

    def open_session(self, describe: Callable[[], Session]) -> Session:
        """Return the session, or one that says why its model could not be kept."""
        began = time.monotonic_ns()
        try:
            return describe()
        except Exception as error:
            return Session(problem=reason_for(error))
        finally:
            self.count_overhead(began)

    def count_overhead(self, began_ns: int) -> None:
        log_of_this_process(self._destination).overhead_ns += time.monotonic_ns() - began_ns

    def copy(self, describe: Callable[..., Call], /, *args: Any, **kwargs: Any) -> CopiedCall:
        """Copy the inputs of the call that `describe` makes of these arguments."""
        log = log_of_this_process(self._destination)
        began, session = time.monotonic_ns(), None
        # Describing may open a session, whose time must not count twice.
        earlier_ns = log.overhead_ns
        try:
            session, inputs, copying_ns = describe(*args, **kwargs)
            if session.problem:
                return CopiedCall(session, [], copying_ns, session.problem)
            with_content = log.allowance.may_keep(session)
            values = [copy_value(name, array, with_content) for name, array in inputs]
            return CopiedCall(session, values, copying_ns)
        except Exception as error:
            return CopiedCall(session or Session(), [], problem=reason_for(error))
        finally:
            log.overhead_ns = earlier_ns + time.monotonic_ns() - began

    def write(self, call: CopiedCall, start_ns: int, ns: int) -> None:
        """Write a call that succeeded, or else why it could not be recorded."""
        if self._is_stopped or not self._destination.is_open():
            return
        log, problem = log_of_this_process(self._destination), call.problem
        ns += call.copying_ns
        if not problem:
            try:
                log.write_call(self._runtime, call.session, call.values, start_ns, ns)
                return
            except Exception as error:
                problem = reason_for(error)
        try:
            log.write_skipped(self._runtime, call.session.model, problem, start_ns, ns)
        except Exception as error:
            self._destination.note_fault(error)

    def _safely(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            self._destination.note_fault(error)
            return None


def _hide_frame(error: BaseException) -> None:
    """Keep the caller out of the traceback that the program prints, from Python 3.11 on."""
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next
