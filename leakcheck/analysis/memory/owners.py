"""What the heap's censuses say of each owner of growth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leakcheck.analysis.memory.policy import (
    CENSUSES,
    COUNTED,
    FULL,
    KEYS_SECONDS,
    MOSTLY,
    POOL,
    SAME_PACE,
    SIGMAS,
)
from leakcheck.model.evidence import Census, Holding, Nature, Owner, Trimming
from leakcheck.model.readings import Floats

CLOCK_UNITS = np.array([1, 1e3, 1e6, 1e9])
Ceiling = tuple[float, str, Nature]  # its bytes, and where it is set


class History:
    """One holding, from the census before it was first seen."""

    def __init__(self, before: Census, seen: list[tuple[Census, Holding]]) -> None:
        self.censuses, self.holdings = [c for c, _ in seen], [h for _, h in seen]
        self.latest, first = self.holdings[-1], self.holdings[0]
        self.time, self.jobs, lag = (
            np.array([getattr(each, name) for each in (before, *self.censuses)], float)
            for name in ("time", "jobs", "lag")
        )
        self.read_at = self.time + lag
        self.bytes = np.cumsum([first.bytes - first.gained, *(h.gained for h in self.holdings)])
        self.entries = np.array([np.nan, *(h.entries for h in self.holdings)], float)
        # Entries are exact, where bytes jump as a table resizes.
        counted = self.entries[-1] > np.nanmin(self.entries, initial=np.inf)
        self.size = self.entries if counted else self.bytes
        self.known = np.flatnonzero(np.isfinite(self.size))

    def rate(self, values: Floats, along: Floats) -> float | None:
        at = np.flatnonzero(np.isfinite(values))
        span = np.ptp(along[at]) if len(at) else 0
        return float(values[at[-1]] - values[at[0]]) / span if span else None

    def paces(self, along: Floats) -> tuple[float, float, float]:
        """In the earlier half and in the later, and how many entries or bytes that rests on."""
        size, x = self.size[self.known], along[self.known]
        middle = int(np.clip(np.searchsorted(x, (x[0] + x[-1]) / 2), 1, len(x) - 2))
        early, late = np.diff(size[[0, middle, -1]]) / np.diff(x[[0, middle, -1]]).clip(1e-9)
        return (
            float(early),
            float(late),
            float(min(size[middle] - size[0], size[-1] - size[middle])),
        )

    @property
    def grows(self) -> bool:
        gains = np.diff(
            self.bytes if self.size is self.bytes else np.append(0, self.size[self.known])
        )
        return bool(
            (gains > 0).sum() >= CENSUSES
            and gains.min() >= 0
            and self.bytes[-1] - self.bytes[0] > COUNTED.tolerance
        )

    @property
    def wavers(self) -> bool:
        gains = np.diff(self.bytes)
        return bool(gains.min() <= 0 and gains.sum() <= SIGMAS * gains.std() * len(gains) ** 0.5)

    @property
    def swells(self) -> bool:
        """Its entries keep growing, and not their number."""
        gains, entries = np.diff(self.bytes)[-2 * CENSUSES :], self.entries[1:][-2 * CENSUSES :]
        return bool(len(gains) >= CENSUSES and gains.min() > 0 and not np.ptp(entries))

    @property
    def drains(self) -> bool:
        """In a long quiet it gave back most of what it had, or was still shrinking."""
        return any(
            census.rested and -holding.gained > (0 if census.draining else holding.bytes)
            for census, holding in zip(self.censuses, self.holdings, strict=True)
        )

    def keeps_its_pace(self, within: float) -> bool:
        paces = (self.paces(along) for along in (self.jobs, self.time))
        return any(late >= (1 - within) * early > 0 for early, late, _ in paces)


def _declared(history: History) -> list[Ceiling]:
    sized = [h for h in history.holdings if h.capacity and h.entries]
    if not sized:
        return []
    fullest = max(sized, key=lambda holding: holding.entries or 0)
    assert fullest.capacity and fullest.entries
    # What it weighed while empty is not multiplied.
    added = history.rate(
        np.where(np.isnan(history.entries), np.nan, history.bytes), history.entries
    )
    each = added if added and added > 0 else fullest.bytes / fullest.entries
    room = fullest.capacity - fullest.entries
    return [(fullest.bytes + each * room, fullest.bound_by, Nature.BOUNDED)]


def _seconds_to_close(gaps: Floats, seconds: Floats) -> float | None:
    """When sides meet that draw nearer with the clock, in whichever unit."""
    speeds = (-np.diff(gaps) / np.diff(seconds))[:, None] / CLOCK_UNITS
    ticking = (abs(speeds - 1) < SAME_PACE / 2).all(axis=0)
    return seconds[-1] + gaps[-1] / CLOCK_UNITS[ticking][0] if ticking.any() else None


def _times_its_size(gaps: Floats, sizes: Floats) -> float | None:
    """How large it is when sides meet that draw nearer as it grows.

    They have to be far apart still, which those of a comparison with a random number never stay.
    """
    closed, grown = -np.diff(gaps), np.diff(sizes)
    if min(closed.min(), grown.min()) <= 0 or gaps[-1] < closed.sum():
        return None
    each = closed.sum() / grown.sum()
    return 1 + gaps[-1] / each / sizes[-1] if np.ptp(closed / grown) < MOSTLY * each else None


def _guarded(history: History, per_second: float) -> Iterator[Ceiling]:
    for place in {guard.place for holding in history.holdings for guard in holding.guards}:
        seen = [
            (guard.gap, guard.seconds, holding.bytes, size)
            for holding, size in zip(history.holdings, history.size[1:], strict=True)
            for guard in holding.guards
            if guard.place == place
        ]
        # It may have fired since, and begun again.
        for end in range(len(seen), CENSUSES - 1, -1):
            gaps, seconds, weights, sizes = np.array(seen[end - CENSUSES : end]).T
            if waited := _seconds_to_close(gaps, seconds):
                ceiling = per_second * waited
            elif times := _times_its_size(gaps, sizes):
                ceiling = weights[-1] * times
                if end < len(seen) and history.grows and history.latest.bytes < MOSTLY * ceiling:
                    continue  # it stopped drawing nearer, and has not fired
            else:
                continue
            yield ceiling, place.rpartition(":")[0], Nature.BOUNDED
            break


def _full(history: History, jobs_per_second: float | None) -> Iterator[Ceiling]:
    """Its guard fires census after census. Entries that expire would be more with no pauses."""
    late = slice(-CENSUSES, None)
    fired = [{(g.place, g.fired) for g in h.guards if g.fired} for h in history.holdings[late]]
    for place, by in set.intersection(*fired) if len(fired) == CENSUSES else ():
        pace = np.ptp(history.jobs[late]) / np.ptp(history.time[late])
        more = jobs_per_second / pace if by == "age" and jobs_per_second and pace else 1
        yield history.bytes[late].mean() * max(1, more), place.rpartition(":")[0], Nature.BOUNDED


def _finite_keys(history: History) -> list[Ceiling]:
    """Where keys recur, the pace falls in a line with the entries, to 0 when all are in."""
    at = history.known
    if history.size is history.bytes or len(at) < 2 * CENSUSES:
        return []
    entries, jobs = history.entries[at], np.diff(history.jobs[at]).clip(1)
    paces, middles = np.diff(entries) / jobs, (entries[1:] + entries[:-1]) / 2
    ends = []
    for part in (slice(None), slice(len(paces) // 3, None)):
        if len(paces[part]) <= CENSUSES or not np.ptp(middles[part]):
            return []
        (slope, start), spread = np.polyfit(
            middles[part], paces[part], 1, w=jobs[part] ** 0.5, cov=True
        )
        if slope + SIGMAS * spread[0, 0] ** 0.5 >= 0:
            return []
        ends.append(-start / slope)
    if abs(ends[1] / ends[0] - 1) > SAME_PACE:
        return []
    return [(history.bytes[-1] * max(1, ends[0] / entries[-1]), "", Nature.BOUNDED)]


def _is_held(history: History, workers: int, final: bool) -> bool:
    trimming, rested = history.latest.trimming, any(each.rested for each in history.censuses)
    untrimmed = trimming == Trimming.NOTHING or (trimming == Trimming.BY_KEY and rested)
    if not (untrimmed and history.grows and history.size is history.entries):
        return False
    pooled = POOL * (1 if any(each.timer_adds for each in history.holdings) else workers)
    if history.entries[-1] - history.entries[1] < pooled:
        return False
    earlier = {g.place: g.gap for holding in history.holdings[-2:-1] for g in holding.guards}
    if any(guard.gap < earlier.get(guard.place, 0) for guard in history.latest.guards):
        return False
    if not history.latest.keyed or final:
        return history.keeps_its_pace(SAME_PACE)
    # A key that recurs would show as a shortfall, however small, in an otherwise even pace.
    even = history.keeps_its_pace(SIGMAS / max(history.paces(history.jobs)[2], 1 / FULL))
    return even and bool(history.time[-1] >= KEYS_SECONDS)


def _owner(history: History, jobs_per_second: float | None, workers: int, final: bool) -> Owner:
    # A thread that waits for its turn is not seen to be asleep.
    latest = replace(history.latest, timer_adds=any(h.timer_adds for h in history.holdings))
    rate = history.rate
    per_job, per_second = (
        rate(history.bytes, history.jobs),
        rate(history.bytes, history.read_at) or 0,
    )
    # Production has no pauses for readings.
    under_load = per_job * jobs_per_second if per_job and jobs_per_second else per_second
    owner = Owner(
        latest,
        Nature.UNEXPLAINED,
        per_job,
        per_second,
        rate(history.entries, history.jobs),
        rate(history.entries, history.read_at),
        weights=dict(zip(history.time, history.bytes, strict=True)),
        grows=history.grows,
        lately=history.grows and latest.gained > 0 and history.keeps_its_pace(MOSTLY),
        wavers=history.wavers,
    )
    if latest.of_a_harness:
        return replace(owner, nature=Nature.FOLLOWS)
    if latest.lost:
        # Stale pointers that are overwritten uncover old losses, all in one scan.
        gains = np.diff(history.bytes)
        steady = gains.sum() - gains.max() > COUNTED.tolerance
        lost = history.grows and steady and history.keeps_its_pace(MOSTLY)
        return replace(owner, nature=Nature.LOST) if lost else owner
    ceilings = [*_declared(history), *_guarded(history, under_load)]
    ceilings = ceilings or [*_full(history, jobs_per_second)]
    if delays := [(h.delay, h.bound_by) for h in history.holdings if h.delay]:
        ceilings.append((under_load * max(delays)[0], max(delays)[1], Nature.TIMED))
    if not ceilings and history.drains:
        return replace(owner, nature=Nature.QUEUED)
    # A sweep that has come and taken nothing out bounds nothing.
    first = next((h for h in history.holdings if h.due), None)
    if first and first.due and (history.time[-1] < first.due or np.diff(history.bytes).min() < 0):
        ceilings.append((under_load * first.due, first.bound_by, Nature.TIMED))
    if not ceilings and latest.keyed:
        ceilings = _finite_keys(history)
    # A ceiling that the holder has outgrown was none.
    standing = [c for c in ceilings if history.bytes[-1] - history.bytes[0] < c[0] / MOSTLY]
    if standing and not history.swells:
        ceiling, place, nature = min(standing)
        return replace(
            owner, nature=nature, ceiling=max(ceiling, history.bytes.max()), bound_by=place
        )
    return replace(owner, nature=Nature.HELD) if _is_held(history, workers, final) else owner


def _beside(owner: Owner, others: Sequence[Owner]) -> Owner:
    """A bound on one holder is also one on what lives and dies with its entries."""
    held = owner.latest
    for path in (other.latest.path for other in others if other.nature.is_explained):
        if held.follows == path or (owner.wavers and held.path.startswith(f"{path}[")):
            return replace(owner, nature=Nature.FOLLOWS)
    if held.trimming != Trimming.BY_KEY or owner.nature.is_explained:
        return owner
    # Entries that are removed by key may be removed by whatever holds as many, when it lets go.
    pace = owner.entries_per_second or 0
    twins = [o for o in others if abs((o.entries_per_second or 0) - pace) < SAME_PACE * pace]
    twins = [o for o in twins if o.latest.trimming == Trimming.UNKNOWN and not o.latest.lost]
    if any(twin.nature in (Nature.TIMED, Nature.QUEUED) for twin in twins):
        return replace(owner, nature=Nature.FOLLOWS)
    return replace(owner, nature=Nature.UNEXPLAINED) if twins else owner


def owners_of(
    censuses: Sequence[Census], jobs_per_second: float | None, workers: int, final: bool
) -> tuple[Owner, ...]:
    """Fastest first."""
    seen: dict[tuple[str, str], tuple[Census, list[tuple[Census, Holding]]]] = {}
    for before, census in zip([*censuses[:1], *censuses], censuses, strict=False):
        for holding in census.holdings:
            key = holding.role, holding.path
            seen.setdefault(key, (before, []))[1].append((census, holding))
    owners = [_owner(History(*each), jobs_per_second, workers, final) for each in seen.values()]
    return tuple(
        sorted(
            (_beside(each, owners) for each in owners), key=lambda owner: -owner.bytes_per_second
        )
    )
