"""Keeps secrets out of saved runs and output."""

import base64
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote, urlsplit

from leakcheck.model.errors import UsageError

HIDDEN = "[hidden]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
SECRET_NAME = re.compile(
    r"secret|token|pass|pwd.|key|auth(?!or_)|cred|cookie|(?<!xdg_)session|sig|dsn|private", re.I
)
ASSIGNMENT = re.compile(r"([\w.-]+)\s*[=:]\s*['\"]?([^\s&;,'\"]+)")
URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
WORDS = re.compile(r"(?:[A-Za-z][a-z]{0,15}+|[-_.:\[\]{}<> ]){0,8}\d?")
SHORTEST_NAMED = 4  # hiding shorter values would blank out ordinary text
SHORTEST_UNNAMED = 12  # a value under a harmless name may still be a secret, if it is this long


def expand(text: str, environment: Mapping[str, str] = os.environ) -> str:
    """Replaces each ${NAME} with that environment variable."""
    for name in VARIABLE.findall(text):
        if name not in environment:
            raise UsageError(f"The environment variable {name} is not set.")
    return VARIABLE.sub(lambda found: environment[found[1]], text)


def public_url(url: str) -> str:
    """Without credentials, query or fragment."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _named(name: str, value: str) -> Iterator[str]:
    if SECRET_NAME.search(name):
        yield from (value, value.rpartition(" ")[2])  # "Bearer TOKEN" also without its scheme
    elif len(value) >= SHORTEST_UNNAMED and not value.startswith("/") and not os.path.exists(value):
        yield value
    yield from URL_PASSWORD.findall(value)


def in_text(text: str, environment: Mapping[str, str]) -> Iterator[str]:
    """In a URL, a body or an argument."""
    yield from (environment.get(name, "") for name in VARIABLE.findall(text))
    for name, value in ASSIGNMENT.findall(text.replace('"', "")):
        if SECRET_NAME.search(name):
            yield value
    yield from URL_PASSWORD.findall(text)
    if "://" in text or text.startswith("/"):
        for pair in text.partition("?")[2].split("&"):
            yield from _named(*pair.partition("=")[::2])
        if found := re.search(r"://([^/\s]+)@", text):
            yield from (found[1], base64.b64encode(unquote(found[1]).encode()).decode())


def in_pairs(pairs: Mapping[str, str]) -> Iterator[str]:
    """In headers or the environment."""
    for name, value in pairs.items():
        yield from _named(name, value)


def in_command(command: Sequence[str]) -> Iterator[str]:
    words = [word for argument in command for word in argument.split()]
    for flag, value in itertools.pairwise(words):
        if flag.startswith("-") and "=" not in flag and SECRET_NAME.search(flag):
            yield value.strip("'\"")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe=""))
        }
        self._secrets = sorted(
            (f for f in forms if len(f) >= SHORTEST_NAMED), key=len, reverse=True
        )

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text


def route_name(name: str) -> str:
    """A request's name without its query, and without the parts that are ids or tokens."""
    method, _, path = name.partition(" ")
    parts = (public_url(path) if "://" in path else path.partition("?")[0]).split("/")
    return f"{method} {'/'.join(each if WORDS.fullmatch(each) else '*' for each in parts)}"
