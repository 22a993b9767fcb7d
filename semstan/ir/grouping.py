"""Sorting things into sets: by a key, or by their links in a graph."""

from collections.abc import Callable, Collection, Iterable


def grouped[K, V](pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in the order given."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def reachable[T](starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    """The members of a directed graph that a path of one step or more leads to."""
    found, waiting = set[T](), list(starts)
    while waiting:
        new = set(successors(waiting.pop())) - found
        found |= new
        waiting.extend(new)
    return found


def connected[T](members: Collection[T], links: Iterable[tuple[T, T]]) -> list[tuple[T, ...]]:
    """The connected components of a graph, in the order of its members."""
    component = {member: {member} for member in members}
    for one, other in links:
        if component[one] is not component[other]:
            merged = component[one] | component[other]
            component.update(dict.fromkeys(merged, merged))
    return list(map(tuple, grouped((id(component[member]), member) for member in members).values()))
