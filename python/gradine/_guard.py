"""Keeps two threads out of one graph, since graphs are evaluated without the GIL.

Expressions that are connected belong to one `Graph`. Unconnected graphs run side by side.
"""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator


class Graph:
    """A set in a union-find forest. Only a root stands for its graph."""

    __slots__ = ("parent", "size")

    def __init__(self) -> None:
        self.parent: Graph | None = None
        self.size = 1

    def root(self) -> "Graph":
        graph = self
        while graph.parent is not None:
            graph = graph.parent
        return graph


class _Turn:
    """A thread's claim on a graph, or with None on all of them."""

    def __init__(self, graph: Graph | None) -> None:
        self.graph = graph

    def has_come(self) -> bool:
        return not any(map(self._meets, _queue[: _queue.index(self)]))

    def _meets(self, other: "_Turn") -> bool:
        if self.graph is None or other.graph is None:
            return True
        return self.graph.root() is other.graph.root()


_change = threading.Condition(threading.Lock())
#: Those at work and those that wait, in the order of their arrival, so that none starves.
_queue: list[_Turn] = []


def _merge(roots: set[Graph]) -> Graph:
    """Hangs the smaller trees from the largest, which keeps every path logarithmic."""
    largest = max(roots, key=lambda root: root.size, default=None) or Graph()
    for root in roots - {largest}:
        root.parent = largest
        largest.size += root.size
    return largest


@contextlib.contextmanager
def exclusive(graphs: Iterable[Graph]) -> Iterator[Graph]:
    """Joins these graphs into one, which it gives once all earlier threads have left it."""
    with _change:
        root = _merge(set(map(Graph.root, graphs)))
        _queue.append(turn := _Turn(root))
    try:
        with _change:
            _change.wait_for(turn.has_come)
        yield root
    finally:
        with _change:
            _queue.remove(turn)
            _change.notify_all()


def _before_fork() -> None:
    """A child would inherit a graph half evaluated, without the thread that was to finish it."""
    _change.acquire()
    _queue.append(turn := _Turn(None))
    _change.wait_for(turn.has_come)
    _queue.remove(turn)


def _in_parent() -> None:
    _change.notify_all()
    _change.release()


def _in_child() -> None:
    _queue.clear()
    _in_parent()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
