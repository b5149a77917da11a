"""Keeps BLAS to one thread. On matrices this small, its others only spin, beside the target."""

import functools
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


def one_thread() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]
