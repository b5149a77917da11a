"""`leakcheck init`: writes a commented profile."""

import os
from pathlib import Path
from typing import Any

from leakcheck.model.errors import UsageError
from leakcheck.profile import build_profile
from leakcheck.profile.template import commented


def write_profile(path: Path, target: str | None, **options: Any) -> None:
    profile = build_profile(target, options)
    source, _, name = (target or "").rpartition(":")
    if source.endswith(".py"):
        target = f"{os.path.relpath(source, path.parent)}:{name}"
    folder = os.path.relpath(".", path.parent) if options["command"] else "."
    keys = {"function": target, **options, "folder": folder != "." and folder}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(commented(profile, keys))
    except OSError as error:
        raise UsageError(
            f"Cannot create {path}: {error.strerror}. Choose a file with --out."
        ) from None
