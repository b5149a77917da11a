"""Whatever a caller gives the recorder, as JSON that `analyze` reads."""

import contextlib
from datetime import datetime
from json.encoder import encode_basestring_ascii
from typing import Any

Priority = float | str | None
LARGEST_NUMBER = 1e15  # the digits that a float keeps
MOST_ATTEMPTS = 2**31 - 1
EPOCH_SECONDS = (1e9, 1e10)  # the years 2001 to 2286


def quoted(value: object) -> str:
    text = str(value)
    # A lone surrogate, as in an undecodable file name, is no UTF-8.
    valid = text if text.isascii() else text.encode(errors="backslashreplace").decode()
    return encode_basestring_ascii(valid)


def seconds(nanoseconds: int) -> str:
    """Three times quicker than formatting a float."""
    digits = str(nanoseconds)
    return f"{digits[:-9]}.{digits[-9:-3]}"


def epoch(moment: Any) -> str | None:
    """None for what is no date, such as NaN or a reading of the monotonic clock."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if isinstance(moment, str) and "-" in moment:
            moment = datetime.fromisoformat(moment)
        number = moment.timestamp() if isinstance(moment, datetime) else float(moment)
        for scale in (1, 1e3, 1e6, 1e9):
            if EPOCH_SECONDS[0] <= number / scale < EPOCH_SECONDS[1]:
                return f"{number / scale:.6f}"
    return None


def identity(id: object, profile: str, priority: Priority, attempt: int) -> str:
    """The opening of a row."""
    try:
        number = min(max(0, int(attempt)), MOST_ATTEMPTS)
    except TypeError, ValueError, OverflowError:
        number = 1
    head = f'{{"id":{quoted(id)},"profile":{quoted(profile)},"attempt":{number}'
    if priority is None:
        return head
    numeric = isinstance(priority, int | float) and abs(priority) < LARGEST_NUMBER
    return f'{head},"priority":{f"{priority:.15g}" if numeric else quoted(priority)}'
