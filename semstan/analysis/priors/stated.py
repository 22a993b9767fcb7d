"""Stated priors that need more than their own row: the sets under a multivariate normal, and improper flat ones."""

from math import inf

from semstan.errors import SemstanError, abridged
from semstan.ir.grouping import grouped
from semstan.ir.prior import FLAT, MULTI_NORMAL, Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.table import Row, Spec


def normal_sets(spec: Spec) -> dict[tuple[int, ...], Prior]:
    """The parameters of each multivariate normal prior, in its order."""
    priors = {number: spec.row_of(number).prior for number in spec.holders}
    found = ((one.members, (one.place, n, one)) for n, one in priors.items() if one and one.family == MULTI_NORMAL)
    return {tuple(number for _, number, _ in sorted(own)): own[0][2] for own in grouped(found).values()}


def is_improper(spec: Spec, row: Row) -> bool:
    """Whether a row's prior is flat over an endless range. Between two bounds, or on a correlation, it is uniform."""
    if row.prior is None or row.prior.family != FLAT:
        return False
    low, high = sampled_range(spec, row)
    return low == 0 if row.prior.scale == "prec" else high - low == inf


def improper_parameters(spec: Spec) -> list[int]:
    """Not those that a constraint sets, whose flat prior weights nothing."""
    return [number for number in spec.holders if number not in spec.derived and is_improper(spec, spec.row_of(number))]


def require_proper(spec: Spec) -> None:
    if names := [spec.row_name(spec.row_of(number)) for number in improper_parameters(spec)]:
        raise SemstanError(
            f"Nothing can be drawn from the flat prior of {abridged(names, 6)}, which is improper. To draw from the "
            'priors, give a proper one such as "normal(0, 10)", or bounds on both sides.'
        )
