"""Adapts a program's function to the compiled module: its arguments, its answer and its errors."""

import functools
import inspect
import sys
import traceback
import types
import typing
from collections import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._codec import decoder_for
from ._context import Context
from ._loop import is_async, refuse_coroutine
from ._outcomes import ACK, Outcome
from ._records import Record

Outcomes: TypeAlias = Outcome | list[Outcome]
#: A handler together with its decoding, as middleware sees it.
Handler: TypeAlias = Callable[[Context], Outcome]
BatchHandler: TypeAlias = Callable[[list[Context]], Outcomes]
Middleware: TypeAlias = Callable[[Context, Handler], Outcome | None]
BatchMiddleware: TypeAlias = Callable[[list[Context], BatchHandler], Outcomes | None]


def last_line(error: BaseException) -> str:
    """Returns the line with which the exception's traceback ends, as in "KeyError: 'id'"."""
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def checked_middleware(middleware: Callable[..., object]) -> Any:
    if not callable(middleware) or is_async(middleware):
        raise TypeError("middleware must be a plain function, even around an `async def` handler")
    return middleware


class Parameters:
    """What a handler's signature asks for."""

    def __init__(
        self, function: Callable[..., object], decode: Callable[[bytes], object] | None, batch: bool
    ) -> None:
        try:
            signature = inspect.signature(function)
        except (ValueError, TypeError):
            if not callable(function):
                raise
            # Some built-in functions and mocks do not tell theirs.
            signature = inspect.signature(lambda message: None)
        given = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        ]
        self.takes_context = len(given) > 1 and (
            given[1].default is given[1].empty or given[1].name in ("context", "contexts")
        )
        try:
            signature.bind(*[None] * (1 + self.takes_context))
        except TypeError as error:
            raise TypeError(
                f"a handler takes the message and, if it wants, the context, by position: {error}"
            ) from None
        self.decode: Callable[[Record], object]
        if decode is not None:
            self.decode = lambda record: typing.cast(Any, decode)(record.payload)
        else:
            annotation = _evaluated(function, given[0].annotation)
            if annotation is Context:
                raise TypeError("a handler takes the message first, and then the context")
            self.decode = decoder_for(_item_of(annotation) if batch else annotation or Record)


def _evaluated(function: Any, annotation: Any) -> Any:
    """Returns `None` for no annotation. Those of other parameters need not be valid at run time."""
    if annotation is inspect.Parameter.empty:
        return None
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    holder = types.SimpleNamespace(__annotations__={"message": annotation})
    try:
        return typing.get_type_hints(holder, names)["message"]
    except NameError as error:
        raise TypeError(
            f"the handler's annotation {annotation!r} cannot be evaluated ({error}): define the "
            "type at the top of its module, or pass a function as `decode`"
        ) from None


def _item_of(annotation: Any) -> Any:
    kind = typing.get_origin(annotation) or annotation
    if kind not in (None, list, abc.Sequence, abc.Iterable):
        raise TypeError(f"a batch handler takes a list, as in list[dict], and not {annotation!r}")
    return next(iter(typing.get_args(annotation)), Record)


def _outcome_of(answer: object) -> Outcome:
    if answer is None:
        return ACK
    if isinstance(answer, Outcome):
        return answer
    refuse_coroutine(answer)
    raise TypeError(f"a handler must return None or an Outcome, not {type(answer).__name__}")


def _outcomes_of(answer: object) -> Outcomes:
    if isinstance(answer, list | tuple):
        return [_outcome_of(one) for one in answer]
    return _outcome_of(answer)


def _undecodable(error: Exception) -> Outcome:
    return Outcome("undecodable").because(last_line(error))


def _wrapped(inner: Any, layers: Sequence[Any], check: Callable[[object], Any]) -> Any:
    def around(layer: Any, following: Any) -> Any:
        return lambda contexts: check(layer(contexts, following))

    for layer in reversed(layers):
        inner = around(layer, inner)
    return inner


def single_handler(
    function: Callable[..., object], parameters: Parameters, layers: Sequence[Middleware]
) -> Handler:
    decode, takes_context = parameters.decode, parameters.takes_context

    def handle(context: Context) -> Outcome:
        try:
            message = decode(context.record)
        except Exception as error:
            return _undecodable(error)
        answer = function(message, context) if takes_context else function(message)
        return ACK if answer is None else _outcome_of(answer)

    return typing.cast(Handler, _wrapped(handle, layers, _outcome_of))


def batch_handler(
    function: Callable[..., object], parameters: Parameters, layers: Sequence[BatchMiddleware]
) -> BatchHandler:
    def handle(contexts: list[Context]) -> Outcomes:
        messages, accepted = [], []
        refusals: list[Outcome | None] = []
        for context in contexts:
            try:
                messages.append(parameters.decode(context.record))
            except Exception as error:
                refusals.append(_undecodable(error))
            else:
                accepted.append(context)
                refusals.append(None)
        count = len(accepted)
        answer: object = None
        if count > 0:
            answer = (
                function(messages, accepted) if parameters.takes_context else function(messages)
            )
        outcomes = _outcomes_of(answer)
        if count == len(contexts):
            return outcomes
        if isinstance(outcomes, Outcome):
            outcomes = [outcomes] * count
        if len(outcomes) != count:
            raise ValueError(f"the handler gave {len(outcomes)} outcomes for {count} messages")
        following = iter(outcomes)
        return [refusal or next(following) for refusal in refusals]

    return typing.cast(BatchHandler, _wrapped(handle, layers, _outcomes_of))


def entry_for(
    make_handler: Callable[[], Callable[[Any], Outcomes]],
    outcome_of_error: Callable[[BaseException, Context], Outcome],
) -> Callable[[Any], Outcomes | None]:
    """Returns what the compiled module calls with a context, or with a list of them.

    The handler is made at the first message, when the app has all its middleware.
    """
    handler = None

    def enter(contexts: Any) -> Outcomes | None:
        nonlocal handler
        # Middleware may change the list.
        first = contexts[0] if type(contexts) is list else contexts
        try:
            if handler is None:
                handler = make_handler()
            outcomes = handler(contexts)
        except BaseException as error:
            return outcome_of_error(error, first)
        # The compiled module reads `None` more quickly.
        return None if outcomes is ACK else outcomes

    return enter
