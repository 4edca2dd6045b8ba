"""Learns how functions should share a GPU, from the times of their calls. It calls no CUDA."""

import math
from collections.abc import Generator, Sequence
from typing import Literal, NamedTuple

# Green contexts divide a Hopper GPU into groups of this many SMs.
SM_GROUP = 8

# Work that is shorter than this gains less than ordering its streams costs.
_LEAST_SECONDS = 300e-6
# A plan replaces running in turn only below this fraction of its time.
_REPLACE_BELOW = 0.97
# A plan is not tried if it could take this many times as long as running in turn.
_MAX_TRIAL_COST = 1.3
_MAX_DIVISIONS = 5
# A plan's first call fills the memory pools of its streams, so each plan is timed several times.
_CALLS_PER_PLAN = 3
# A function is memory-bound if fewer SMs cut its cost, in SMs times seconds, below this fraction.
_MEMORY_BOUND_COST = 0.8
# A settled plan is timed once in so many calls. Tuning starts again after several times in a row
# that are off by this factor.
_CALLS_PER_CHECK = 8
_OUTLIER_RATIO = 1.5
_OUTLIERS_TO_RETUNE = 3


class Plan(NamedTuple):
    policy: Literal["serial", "streams", "partitions"]
    # The functions that `confined` marks share `sms` SMs. The others share the rest, or, with
    # `others_use_all`, every SM that is free.
    confined: tuple[bool, ...] = ()
    sms: int = 0
    others_use_all: bool = False


SERIAL = Plan("serial")
STREAMS = Plan("streams")


class Timing(NamedTuple):
    seconds: float
    each_seconds: tuple[float, ...]


def _total(values: Sequence[float], confined: tuple[bool, ...], side: bool) -> float:
    return sum(value for value, its_side in zip(values, confined, strict=True) if its_side == side)


def _balanced_sides(costs: Sequence[float]) -> tuple[bool, ...]:
    sides = [False] * len(costs)
    totals = [0.0, 0.0]
    for index in sorted(range(len(costs)), key=lambda i: -costs[i]):
        sides[index] = totals[True] < totals[False]
        totals[sides[index]] += costs[index]
    return tuple(sides)


def _worst_seconds(costs: Sequence[float], plan: Plan, all_sms: int) -> float:
    """A cost is SMs times seconds, and a function slows at most in proportion as it loses SMs."""
    return max(
        _total(costs, plan.confined, True) / plan.sms,
        _total(costs, plan.confined, False) / (all_sms - plan.sms),
    )


def _divide(costs: Sequence[float], sides: tuple[bool, ...], all_sms: int) -> Plan:
    """Returns the division in which both sides should end together. The cheaper is confined."""
    if _total(costs, sides, True) > _total(costs, sides, False):
        sides = tuple(not side for side in sides)
    plans = [Plan("partitions", sides, sms) for sms in range(SM_GROUP, all_sms // 2 + 1, SM_GROUP)]
    return min(plans, key=lambda plan: _worst_seconds(costs, plan, all_sms))


def _costs(plan: Plan, timing: Timing, all_sms: int) -> list[float]:
    return [
        seconds * (plan.sms if confined else all_sms - plan.sms)
        for seconds, confined in zip(timing.each_seconds, plan.confined, strict=True)
    ]


def _search_divisions(serial: Timing, all_sms: int) -> Generator[Plan, Timing, dict[Plan, Timing]]:
    """Starts from shares in proportion to the times, which cannot lose much.

    A memory-bound function then costs less than it did on all SMs, so its share shrinks.
    """
    whole_costs = [seconds * all_sms for seconds in serial.each_seconds]
    costs, sides = whole_costs, _balanced_sides(whole_costs)
    tried: dict[Plan, Timing] = {}
    while len(tried) < _MAX_DIVISIONS:
        plan = _divide(costs, sides, all_sms)
        if plan in tried:
            best = min(tried, key=lambda known: tried[known].seconds)
            costs = _costs(best, tried[best], all_sms)
            plan = best._replace(sms=best.sms - SM_GROUP)
        if (
            plan.sms == 0
            or plan in tried
            or _worst_seconds(costs, plan, all_sms) > _MAX_TRIAL_COST * serial.seconds
        ):
            break
        tried[plan] = yield plan
        costs = _costs(plan, tried[plan], all_sms)
        memory_bound = tuple(
            cost < _MEMORY_BOUND_COST * whole
            for cost, whole in zip(costs, whole_costs, strict=True)
        )
        sides = memory_bound if len(set(memory_bound)) == 2 else plan.confined
    return tried


def _search(all_sms: int) -> Generator[Plan, Timing, str]:
    """Yields each plan that is worth a trial, and is sent its time. Returns why it left any out."""
    serial = yield SERIAL
    if serial.seconds < _LEAST_SECONDS:
        return f"in turn only: the functions take less than {_LEAST_SECONDS * 1e3:g} ms"
    if max(serial.each_seconds) > _REPLACE_BELOW * serial.seconds:
        return "in turn only: one function takes nearly all the time"
    yield STREAMS
    if all_sms < 2 * SM_GROUP:
        return (
            f"no SM partitions: {'the GPU has too few SMs' if all_sms else 'partitionable=False'}"
        )
    tried = yield from _search_divisions(serial, all_sms)
    if not tried:
        return (
            f"no SM partitions: a trial could take over {_MAX_TRIAL_COST} times as long as in turn"
        )
    # If the others take over the confined functions' SMs at their end, more SMs waste nothing. At
    # worst the two sides then run in turn.
    best = min(tried, key=lambda plan: tried[plan].seconds)
    in_turn = _total(tried[best].each_seconds, best.confined, True) + _total(
        serial.each_seconds, best.confined, False
    )
    if in_turn <= _MAX_TRIAL_COST * serial.seconds:
        for sms in best.sms + SM_GROUP, best.sms + 2 * SM_GROUP:
            if sms <= all_sms // 2:
                yield best._replace(sms=sms, others_use_all=True)
    return ""


class Tuner:
    """Finds the fastest plan for one list of functions. With `all_sms` of 0 it divides no SMs."""

    def __init__(self, all_sms: int) -> None:
        self._all_sms = all_sms
        self._serial_only = False
        # This says why a policy was ruled out, if one was.
        self.restriction = ""
        self._restart()

    def _restart(self) -> None:
        self.timings: dict[Plan, Timing] = {}
        self.omission = ""  # This says why the search has left out a policy, if it has.
        self._search = _search(self._all_sms)
        self._trial = None if self._serial_only else next(self._search)
        self._calls_of_trial = self._calls_since_check = self._outliers = 0

    @property
    def settled(self) -> bool:
        return self._trial is None

    def best_plan(self) -> Plan:
        limit = _REPLACE_BELOW * self.timings[SERIAL].seconds if SERIAL in self.timings else 0
        faster = [plan for plan, timing in self.timings.items() if timing.seconds < limit]
        return min(faster, key=lambda plan: self.timings[plan].seconds, default=SERIAL)

    def next_plan(self) -> tuple[Plan, bool]:
        """Returns the next call's plan, and whether its time should be reported."""
        if self._trial is not None:
            return self._trial, True
        self._calls_since_check = (self._calls_since_check + 1) % _CALLS_PER_CHECK
        return self.best_plan(), self._calls_since_check == 0 and not self._serial_only

    def report(self, plan: Plan, timing: Timing) -> None:
        if plan == self._trial:
            self._record_trial(plan, timing)
        elif self.settled and plan in self.timings:
            expected = self.timings[plan].seconds
            is_usual = expected / _OUTLIER_RATIO <= timing.seconds <= expected * _OUTLIER_RATIO
            self._outliers = 0 if is_usual else self._outliers + 1
            if self._outliers == _OUTLIERS_TO_RETUNE:
                self._restart()

    def _record_trial(self, plan: Plan, timing: Timing) -> None:
        # Noise only adds time, so a plan is judged by its fastest call.
        self.timings[plan] = min(self.timings.get(plan, Timing(math.inf, ())), timing)
        self._calls_of_trial += 1
        if self._calls_of_trial == _CALLS_PER_PLAN:
            self._calls_of_trial = 0
            try:
                self._trial = self._search.send(self.timings[plan])
            except StopIteration as end:
                self._trial, self.omission = None, end.value

    def rule_out(self, plan: Plan, reason: str) -> None:
        """Tunes again without the plan's policy. Ruling out streams rules out partitions too."""
        self._all_sms = 0
        self._serial_only |= plan.policy != "partitions"
        self.restriction = (
            f"{'in turn only' if self._serial_only else 'no SM partitions'}: {reason}"
        )
        self._restart()
