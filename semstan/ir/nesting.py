"""The levels that `cluster=` names: a slash nests, and a list crosses."""

from collections.abc import Collection, Sequence

from semstan.errors import SemstanError
from semstan.ir.variables import LEVEL_NAMES, ROW_LEVEL, Level

type Cluster = str | Sequence[str]  # "school/class", or ["student", "lecturer"], or a list with nested entries


def entries(cluster: Cluster | None) -> tuple[str, ...]:
    return () if cluster is None else (cluster,) if isinstance(cluster, str) else tuple(cluster)


def id_path(entry: str, columns: Collection[str]) -> tuple[str, ...]:
    """An entry's columns, outermost first. A column with a slash in its name is kept whole."""
    parts, path = entry.split("/"), []
    while parts:
        count = next((n for n in range(len(parts), 0, -1) if "/".join(parts[:n]).strip() in columns), 1)
        path.append("/".join(parts[:count]).strip())
        parts = parts[count:]
    return (entry,) if entry in columns or len(path) == 1 else tuple(path)


def id_columns(cluster: Cluster | None, columns: Collection[str]) -> tuple[str, ...]:
    """The column of each level above the rows, in the levels' order: each entry from the inside out."""
    names = [name for entry in entries(cluster) for name in reversed(id_path(entry, columns))]
    return tuple(reversed(dict.fromkeys(reversed(names))))  # a parent of two entries comes after both


def possible_id_columns(cluster: Cluster | None) -> set[str]:
    """All that `id_columns` could give, for use before the columns are known."""
    paths = [entry.split("/") for entry in entries(cluster)]
    runs = ("/".join(path[i:j]) for path in paths for j in range(len(path) + 1) for i in range(j))
    return {*entries(cluster), *(run.strip() for run in runs)}


def empty_levels(cluster: Cluster | None, columns: Collection[str]) -> tuple[Level, ...]:
    """The rows and the levels above them, without variables. A single level of clusters is "between"."""
    names, parents = id_columns(cluster, columns), dict[str, str | None]()
    for entry in entries(cluster):
        path = id_path(entry, columns)
        if "" in path and len(path) > 1:
            raise SemstanError(f'cluster="{entry}" lacks a column beside a slash. Write it as in "school/class".')
        for parent, name in zip((None, *path), path, strict=False):
            if parents.setdefault(name, parent) != parent:
                raise SemstanError(
                    f"cluster= has {name} in two places. A level lies in one parent: name it once, as in "
                    '"school/class" for nested levels, or ["school/class", "rater"] with a crossed one.'
                )
    if len(names) < 2:
        return Level(), Level()
    for name in (name for name in names if name.casefold() == LEVEL_NAMES[0]):
        raise SemstanError(f"{name} is the name of the rows' level, so it can't be in cluster=. Rename the column.")
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names, ROW_LEVEL + 1)}
    return Level(), *(Level(name=name, parent=numbers.get(parents[name])) for name in names)
