"""Wraps a function of any kind, so that its attempt lasts until its work has really ended."""

import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from leakcheck.production.attempt import Attempt

Function = Callable[..., Any]


def _generate(attempt: Attempt, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """`yield from`, except that steps which the reader marks between items are its own."""
    advance: Function = inner.send
    value = None
    with attempt:
        while True:
            try:
                item = advance(value)
            except StopIteration as stop:
                return stop.value
            attempt.suspend()
            try:
                advance, value = inner.send, (yield item)
            except GeneratorExit:
                inner.close()
                raise
            except BaseException as thrown:
                advance, value = inner.throw, thrown
            attempt.resume()


def _generate_async(begin: Function) -> Function:
    """There is no `yield from` to call this with, so it takes the function's arguments itself."""

    async def generate(*arguments: Any, **options: Any) -> AsyncGenerator[Any, Any]:
        attempt, inner = begin(*arguments, **options)
        advance, value = inner.asend, None
        async with attempt:
            while True:
                try:
                    item = await advance(value)
                except StopAsyncIteration:
                    return
                attempt.suspend()
                try:
                    advance, value = inner.asend, (yield item)
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as thrown:
                    advance, value = inner.athrow, thrown
                attempt.resume()

    return generate


async def _await(attempt: Attempt, inner: Awaitable[Any]) -> Any:
    async with attempt:
        return await inner


CONTINUATIONS: dict[type, Function] = {
    GeneratorType: _generate,
    AsyncGeneratorType: _generate_async(lambda attempt, inner: (attempt, inner)),
    CoroutineType: _await,
}


def _hand_over(attempt: Attempt, result: Any) -> Any:
    """The work is still to come. It ends with the result, even one that is never read."""
    attempt.suspend()
    wrapped = CONTINUATIONS[type(result)](attempt, result)
    weakref.finalize(wrapped, attempt.__exit__, None, None, None)
    return wrapped


def recorded(function: Function, new_attempt: Callable[[], Attempt]) -> Function:
    """The wrapper is of the function's own kind, since frameworks look at that."""

    def plain(*arguments: Any, **options: Any) -> Any:
        attempt = new_attempt().__enter__()
        try:
            result = function(*arguments, **options)
        except BaseException as error:
            attempt.__exit__(None, error, None)
            raise
        # A generator that is under way may have other readers.
        if type(result) in CONTINUATIONS and not getattr(result, "gi_suspended", False):
            return _hand_over(attempt, result)
        attempt.__exit__(None, None, None)
        return result

    async def awaited(*arguments: Any, **options: Any) -> Any:
        return await _await(new_attempt(), function(*arguments, **options))

    def generated(*arguments: Any, **options: Any) -> Any:
        return (yield from _generate(new_attempt(), function(*arguments, **options)))

    def begin(*arguments: Any, **options: Any) -> tuple[Attempt, Any]:
        return new_attempt(), function(*arguments, **options)

    kinds = (
        (inspect.iscoroutinefunction, awaited),
        (inspect.isgeneratorfunction, generated),
        (inspect.isasyncgenfunction, _generate_async(begin)),
    )
    wrapper: Function = next((each for fits, each in kinds if fits(function)), plain)
    return functools.wraps(function)(wrapper)
