"""For results that rest on the priors or on an identified model, and so can't speak of what a rotation changes."""

from collections.abc import Sequence

from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.ir.turning import turning_rows, unrotated
from semstan.results import quantities


def rotated_names(spec: Spec) -> set[str]:
    """The rows, labels and definitions whose values depend on a rotation."""
    rows = [spec.rows[index] for index in turning_rows(spec)]
    definitions = {one.name for one in spec.definitions} - {one.name for one in unrotated(spec).definitions}
    return {*map(spec.row_name, rows), *(row.label for row in rows if row.label), *definitions}


def unrotated_places(spec: Spec, places: Sequence[int], what: str, chosen: bool) -> list[int]:
    """Where the unrotated model has these quantities. One that is rotated is refused if the user has `chosen` it."""
    if not spec.exploratory:
        return list(places)
    names, rotated, theirs = quantities.names(spec), rotated_names(spec), quantities.names(unrotated(spec))
    kept = [theirs.index(names[place]) for place in places if names[place] not in rotated]
    if places and (not kept or (chosen and len(kept) < len(places))):
        raise rotation_refusal(what, next(names[place] for place in places if names[place] in rotated))
    return kept


def rotation_refusal(what: str, name: str) -> SemstanError:
    return SemstanError(
        f"{what} can't take {name}: it changes with the rotation of an efa() block, and so has no prior of its own. "
        "Write a confirmatory model for that."
    )
