import json
from pathlib import Path

import pytest
from conftest import app
from hypothesis import given, settings
from hypothesis import strategies as st

from leakcheck import UsageError
from leakcheck.model.units import parse_duration, parse_leak_rate, parse_size
from leakcheck.profile import build_profile, with_options

PROFILE = """
[target]
function = "app.py:job"

[load]
budget = "2min"

[[cache]]
name = "templates"
bound = "4MiB"
reason = "there are 40"

[[cache]]
name = "sessions"
bound = "1 MB"
reason = "they expire"
"""


def profile_from(text, encoding="utf-8", **options):
    Path("profiles").mkdir(exist_ok=True)
    app("def job(): pass", "profiles/app.py")
    Path("profiles/p.toml").write_bytes(text.encode(encoding))
    return build_profile("profiles/p.toml", options)


def test_units():
    assert [parse_size(text) for text in ("1.5KiB", "2 mb", "300", 7)] == [1536, 2e6, 300, 7]
    assert [parse_duration(text) for text in ("250ms", "2m", "1d", 3)] == [0.25, 120, 86400, 3]
    assert parse_leak_rate("1KiB/min") == (61440, "hour")


def test_paths_start_at_the_profile_and_bounds_add_up():
    profile = profile_from(PROFILE)
    assert profile.target.function == f"{Path('profiles/app.py').absolute()}:job"
    assert (profile.budget, profile.cache_bound) == (120, 4 * 2**20 + 10**6)


def test_options_win():
    profile = profile_from(PROFILE, budget="5s", cache_bound="1KiB")
    assert (profile.budget, profile.cache_bound) == (5, 1024)


def test_a_file_saved_on_windows():
    assert profile_from(PROFILE.replace("\n", "\r\n"), "utf-8-sig") == profile_from(PROFILE)
    with pytest.raises(UsageError, match="UTF-8"):
        profile_from(PROFILE, "utf-16")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("budget", "budgit", "'load.budgit'. Did you mean 'budget'"),
        ("[load]", "[laod]", "Did you mean 'load'"),
        ("[load]", "[gates]", r"belongs under \[load\]"),
        ('bound = "4MiB"', 'bond = "4MiB"', "Did you mean 'bound'"),
        ("4MiB", "4MiBs", "cache.0.bound.*Did you mean 'MiB'"),
        ("4MiB", "4,5MiB", "not a size"),
        ("app.py", "ap.py", "Did you mean 'app.py'"),
        ('"2min"', "2min", "line 6"),
        ('budget = "2min"', "concurrency = true", "a number is needed"),
    ],
)
def test_a_wrong_profile_names_its_fault(right, wrong, message):
    with pytest.raises(UsageError, match=message):
        profile_from(PROFILE.replace(right, wrong))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_leek": "1B/job"}, "Did you mean 'max_leak'"),
        ({"max_leak": "1B"}, "--max-leak.*not a leak rate"),
        ({"budget": "0s"}, "--budget.*greater than 0"),
        ({"concurrency": "0"}, "--concurrency"),
        ({"warmup": "soon"}, "warmup"),
        ({"python": "no-such-python"}, "--python"),
        ({"duration": "3min"}, "shorter than budget"),
    ],
)
def test_a_wrong_option_names_itself(options, message):
    with pytest.raises(UsageError, match=message):
        profile_from(PROFILE, **options)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("profiles/*.toml")), ids=str)
def test_shipped_profiles_are_valid(path):
    assert build_profile(path, {}).name


PIECES = [
    "1",
    "0",
    ".",
    "e",
    "9" * 400,
    "-",
    "_",
    " ",
    "/",
    "MiB",
    "s",
    "job",
    "h",
    "\0",
    "٣",
    "nan",
]


@given(
    st.sampled_from(
        ["max_leak", "cache_bound", "budget", "warmup", "load_offset", "unit", "until"]
    ),
    st.lists(st.sampled_from(PIECES), max_size=5).map("".join),
)
@settings(max_examples=400)
def test_any_value_is_read_or_refused(option, text):
    try:
        profile = with_options({}, {option: text})
    except UsageError as error:
        assert option.replace("_", "-") in str(error)
    else:
        assert json.dumps(profile.to_record(), allow_nan=False)
