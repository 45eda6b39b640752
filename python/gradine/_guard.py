"""Keeps two threads out of one graph, since graphs are evaluated without the GIL.

Expressions that are connected belong to one `Graph`. Unconnected graphs run side by side.

The library may call a user's function in the middle of a thread's turn. That thread then takes a
turn within its turn, at another graph, or at its own if that was `lent`.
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
        self.thread = threading.get_ident()
        self.is_nested = bool(_own_turns())
        self.has_begun = False
        self.is_lent = False

    def begin(self) -> None:
        _change.wait_for(self._has_come)
        self.has_begun = True

    def _has_come(self) -> bool:
        others = [turn for turn in _queue if turn.thread != self.thread and self._meets(turn)]
        if not self.is_nested:
            place = _queue.index(self)
            return not any(turn.has_begun or _queue.index(turn) < place for turn in others)
        # A thread that waits may be waiting for this one, so only those that run count.
        waiting = {turn.thread for turn in _queue if not turn.has_begun}
        return all(turn.thread in waiting for turn in others)

    def _meets(self, other: "_Turn") -> bool:
        if self.graph is None or other.graph is None:
            return True
        return self.graph.root() is other.graph.root()


_change = threading.Condition(threading.Lock())
#: Those at work and those that wait, in the order of their arrival, so that none starves.
_queue: list[_Turn] = []


def _own_turns() -> list[_Turn]:
    thread = threading.get_ident()
    return [turn for turn in _queue if turn.thread == thread]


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
        roots = set(map(Graph.root, graphs))
        if any(own.graph and not own.is_lent and own.graph.root() in roots for own in _own_turns()):
            raise ValueError(
                "a custom operator used an expression of the graph that is running it; "
                "make that one of its inputs"
            )
        root = _merge(roots)
        _queue.append(turn := _Turn(root))
    try:
        with _change:
            turn.begin()
        yield root
    finally:
        with _change:
            _queue.remove(turn)
            _change.notify_all()


@contextlib.contextmanager
def lent() -> Iterator[None]:
    """Lets this thread into the graph that it is at, which the library has left in order."""
    with _change:
        innermost = _own_turns()[-1:]
    for turn in innermost:
        turn.is_lent = True
    try:
        yield
    finally:
        for turn in innermost:
            turn.is_lent = False


def _before_fork() -> None:
    """A child would inherit a graph half evaluated, without the thread that was to finish it."""
    _change.acquire()
    _queue.append(turn := _Turn(None))
    turn.begin()
    _queue.remove(turn)


def _in_parent() -> None:
    _change.notify_all()
    _change.release()


def _in_child() -> None:
    _queue[:] = _own_turns()
    _in_parent()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
