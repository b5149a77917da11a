"""The verdict on one imported series, from those on its lives."""

import dataclasses
import math

import numpy as np

from leakcheck.analysis import shape
from leakcheck.analysis.level import too_coarse_for
from leakcheck.analysis.raw.floors import lives_of
from leakcheck.analysis.raw.level import Judged
from leakcheck.analysis.raw.life import judge_life
from leakcheck.analysis.rising import doubt_from_limits, is_under
from leakcheck.model.findings import Cache, Leak, Memory, Saturation, Verdict
from leakcheck.model.units import HOUR
from leakcheck.profile import Profile
from leakcheck.recording import RawSeries, Recording

YOUNG = 0.6  # of another life's length
AS_MUCH = 0.5  # of a rise, seen through coarser readings
IDLE, ALL_BUT_A_TRICKLE = 0.05, 0.99  # of the usual load or CPU; of all the work
AT_LIMIT = 0.95  # of it: from about here, the kernel reclaims or swaps
START_UP = 1 / 4  # of a series: a process that is busy for less was only starting
FAILING = (Verdict.LEAK, Verdict.INCONCLUSIVE)


def _on_its_way(young: Judged, old: Judged) -> bool:
    """Whether it has yet to reach the plateau of a far longer life, which climbed as it does."""
    span, ages = young.life.span, old.life.time - old.life.time[0]
    if young.life.floor[-1] > old.life.floor.max() or span >= YOUNG * old.life.span:
        return False
    if young.verdict != Verdict.LEAK:
        return True
    warm, reading = shape.WARM_UP_ENDS[0] * span, np.diff(ages).min()
    later = np.interp(ages + max(span - warm, reading), ages, old.life.floor)
    climbed = (later - old.life.floor)[ages >= warm - reading].max()
    return bool(climbed >= AS_MUCH * young.rate.rate * (span - warm))


def _leading(lives: list[Judged]) -> Judged:
    """The worst life that says anything, and of those the longest."""
    level = [each for each in lives if each.verdict not in FAILING]
    telling = [
        each
        for each in lives
        if each in level or not (each.brief or any(_on_its_way(each, other) for other in level))
    ]
    return min(telling or lives, key=lambda each: (each.verdict.rank, -each.life.span))


def _leak(judged: Judged, reasons: tuple[str, ...], profile: Profile, per_hour: float) -> Memory:
    rate, limit = judged.rate, profile.gates.max_leak
    found = Leak(
        resource="memory",
        gauge="rss",
        per_job=rate.rate,
        bytes_per_job=rate.rate,
        interval=(max(0.0, rate.low), rate.high),
        bytes_per_hour=rate.rate * per_hour,
        driver="unknown",
        since_job=float(judged.life.time[judged.since]),
        seconds_to_limit=None,
    )
    if limit and is_under(limit, found, rate.high):
        return Memory(Verdict.STABLE, reasons, tolerated=found, resolution=rate.high)
    if doubt := doubt_from_limits(found, judged.kept, limit, profile.cache_bound):
        return Memory(Verdict.INCONCLUSIVE, (*reasons, doubt))
    return Memory(Verdict.LEAK, reasons, leak=found)


def _level(judged: Judged, reasons: tuple[str, ...], profile: Profile, per_hour: float) -> Memory:
    limit, load, resolution = profile.gates.max_leak, judged.life.load, judged.rate.high
    if limit and (doubt := too_coarse_for(limit, resolution * (per_hour or 1))):
        return Memory(Verdict.INCONCLUSIVE, (*reasons, doubt))
    cache = saturation = None
    if judged.verdict == Verdict.CACHE:
        cache = Cache(int(judged.kept), profile.cache_bound, projected=False)
    if load is not None and (swing := judged.follows_load):
        saturation = Saturation("load", int(swing), round(load.max()), swing / np.ptp(load), None)
    return Memory(
        judged.verdict, reasons, cache=cache, saturation=saturation, resolution=resolution
    )


def _judge_lives(
    raw: RawSeries, recording: Recording, profile: Profile, falls: str | None = None
) -> tuple[Memory, list[Judged]]:
    clocked, falls = recording.manifest.watched, falls or recording.manifest.falls
    lives = lives_of(raw, None if falls is None else falls == "restarts", clocked)
    if not lives.each:
        return Memory(Verdict.INCONCLUSIVE, ("It only ever reads 0.",)), []
    # Bonferroni's correction, in deviance: the input has one series' chance of a false alarm.
    surcharge = 2 * math.log(len(recording.series))
    judged = [judge_life(life, surcharge) for life in lives.each]
    if 2 * sum(each.verdict in FAILING for each in judged) < len(judged):  # unless most agree
        surcharge += 2 * math.log(len(judged))
        judged = [
            judge_life(each.life, surcharge) if each.verdict in FAILING else each for each in judged
        ]
    leading = _leading(judged)
    reasons: tuple[str, ...] = (leading.reason,)
    if len(judged) > 1:
        alike = sum(each.verdict == leading.verdict for each in judged)
        reasons += (f"That holds in {alike} of {len(judged)} lives, split where memory fell back.",)
        if leading.verdict in FAILING and judged[-1].verdict not in FAILING:
            reasons += ("The latest life is level.",)
    if lives.saw and not falls:
        reasons += ("Its frequent falls are taken for collections (see --falls).",)
    if leading.verdict == Verdict.LEAK and not lives.certain:
        if (either_way := _judge_lives(raw, recording, profile, "collections"))[0].leak:
            return either_way
        doubt = (
            "That is a leak if the falls are restarts, and shows none if they are collections or"
            " flushes: say which with --falls."
        )
        return Memory(Verdict.INCONCLUSIVE, (*reasons, doubt)), judged
    if leading.verdict == Verdict.INCONCLUSIVE:
        return Memory(Verdict.INCONCLUSIVE, reasons), judged
    conclude = _leak if leading.verdict == Verdict.LEAK else _level
    return conclude(leading, reasons, profile, HOUR * clocked), judged


def _while_busy(raw: RawSeries) -> RawSeries | None:
    """The series without an idle end, if it has one."""
    if (work := raw.cpu if raw.load is None else raw.load) is None or not work.any():
        return None
    done = np.cumsum(work * (work > IDLE * np.quantile(work, 0.9)))
    last = int(np.searchsorted(done, ALL_BUT_A_TRICKLE * done[-1]))
    busy, span = raw.time[last] - raw.time[0], raw.time[-1] - raw.time[0]
    least = 0 if raw.load is not None else START_UP
    return raw.take(np.arange(last + 1)) if least * span < busy < (1 - IDLE) * span else None


def judge_one(
    raw: RawSeries, recording: Recording, profile: Profile
) -> tuple[Memory, list[Judged]]:
    """A leak stops when the work does, so a plateau that is only idle is no ceiling."""
    whole = _judge_lives(raw, recording, profile)
    if raw.limit and whole[0].cache and whole[1][-1].life.floor[-1] > AT_LIMIT * raw.limit:
        pinned = "It is level only at its memory limit, where a leak would be too."
        return Memory(Verdict.INCONCLUSIVE, (pinned,)), whole[1]
    stayed_up = whole[0].verdict in (Verdict.CACHE, Verdict.INCONCLUSIVE)
    if not (stayed_up and (part := _while_busy(raw))):
        return whole
    memory, lives = _judge_lives(part, recording, profile)
    came_back = raw.bytes[-1] < (part.bytes[0] + part.bytes[-1]) / 2
    if memory.verdict not in FAILING or came_back:
        return whole
    reasons = (*memory.reasons, "It is level only once the process is idle.")
    if raw.load is None:  # busy with what, the CPU does not say
        return Memory(Verdict.INCONCLUSIVE, reasons), lives
    return dataclasses.replace(memory, reasons=reasons), lives
