"""Effects coding: a factor's loadings average 1, and its indicators' intercepts sum to 0."""

from collections.abc import Set

from semstan.language.draft import Draft


def add_effects_coding(draft: Draft, held: Set[int]) -> None:
    """A fixed loading or intercept, or one `held` to an earlier group's, has already done the coding's job."""
    waiting = []
    for first, loadings in draft.loadings():
        if all(draft.rows[index].value is None and index not in held for index in loadings):
            draft.equalities.append((dict.fromkeys(loadings, 1.0), float(len(loadings))))
        intercepts = [draft.own(draft.rows[index].rhs, "~1", first.group, first.level) for index in loadings]
        mean = draft.own(first.lhs, "~1", first.group, first.level)
        waiting.append((mean, [index for index in intercepts if index is not None]))
    # A higher-order factor's turn comes when the means of its indicators are free.
    while ready := [one for one in waiting if all(draft.rows[index].value is None for index in one[1])]:
        for mean, indices in ready:
            if held.isdisjoint(indices):
                draft.equalities.append((dict.fromkeys(indices, 1.0), 0.0))
            draft.release(mean)
        done = {mean for mean, _ in ready}
        waiting = [one for one in waiting if one[0] not in done]
