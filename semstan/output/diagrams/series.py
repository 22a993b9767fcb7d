"""Places for the usual pictures of dynamic SEM: a vector autoregression, and its many random effects."""

from math import cos, pi, sin

from semstan.output.diagrams.paths import Key, Paths

type Places = dict[Key, tuple[float, float]]

MOST_IN_A_COLUMN = 4
MOST_COVARIANCES = 15  # those of six variables. With more, their numbers cover one another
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


def thin_covariances(paths: Paths) -> list[str]:
    """Of a crowd of covariances keep those with an asterisk, if they are few. Gives what the caption must then say."""
    if not paths.of_series or (count := len(paths.covariances)) <= MOST_COVARIANCES:
        return []
    names = dict.fromkeys(paths.shapes[end].text for link in paths.covariances for end in link.ends)
    marked = [link for link in paths.covariances if link.text.rstrip().endswith("*")]
    paths.covariances = marked if len(marked) <= MOST_COVARIANCES else []
    drawn = "only those with an asterisk are drawn" if paths.covariances else "none is drawn"
    return [f"Of the {count} covariances among {', '.join(names)}, {drawn}."]
