"""Places for the usual pictures of dynamic SEM: a vector autoregression, and its many random effects."""

from math import cos, pi, sin

from semstan.output.diagrams.paths import Key, Paths

type Places = dict[Key, tuple[float, float]]

MOST_IN_A_COLUMN = 4
STEP, ROW = 3.0, 1.6  # between occasions and between variables, in the units of `positions=`


def across_occasions(paths: Paths) -> Places:
    """A row for each of several lagged variables, with time running to the right and any common factor last."""
    rows = list(dict.fromkeys(key for key, _ in paths.lagged.values()))
    others = [key for key in paths.shapes if key not in rows and key not in paths.lagged]
    is_common = all(link.measures and link.fixed for link in paths.arrows if set(link.ends) & set(others))
    if len(rows) < 2 or len(others) > 1 or not is_common or not set(rows) <= paths.shapes.keys():
        return {}
    places = {key: (0.0, -ROW * place) for place, key in enumerate(rows)}
    places |= {key: (-STEP * lag, places[own][1]) for key, (own, lag) in paths.lagged.items()}
    return places | dict.fromkeys(others, (STEP / 2, -ROW * (len(rows) - 1) / 2))


def in_a_ring(paths: Paths) -> Places:
    """Random effects that nothing predicts, which would make one long column."""
    if paths.arrows or (count := len(paths.shapes)) <= MOST_IN_A_COLUMN:
        return {}
    angles = {key: 2 * pi * place / count for place, key in enumerate(paths.shapes)}
    return {key: (count / 4 * sin(angle), count / 4 * cos(angle)) for key, angle in angles.items()}
