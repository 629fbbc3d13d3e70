"""The order in which streams get the cores. Nothing here is timed."""

import threading
import time
from contextlib import ExitStack

from classrep.features.turns import Turns


def served(streams):
    """Queue each stream's costs behind one busy core, in the order given, and give the order of service."""
    turns, order, workers = Turns(1), [], []

    def work(name, turn, cost):
        with turn(cost):
            order.append(name)

    with ExitStack() as stack:
        with stack.enter_context(turns.stream())(1):
            for name, costs in streams.items():
                turn = stack.enter_context(turns.stream())
                for cost in costs:
                    workers.append(threading.Thread(target=work, args=(name, turn, cost)))
                    workers[-1].start()
                    while len(turns._waiting) < len(workers):
                        time.sleep(0.001)
        for worker in workers:
            worker.join()
    return order


def test_a_small_request_goes_before_the_large_ones_that_came_first():
    order = served({f"large {number}": [50, 50] for number in range(16)} | {"small": [0.1, 2]})
    assert order[:2] == ["small", "small"]
    assert order[2:] == [f"large {number}" for number in range(16)] * 2


def test_streams_get_equal_shares_of_the_work():
    assert "".join(served({"a": [1] * 6, "b": [3, 3]})) == "aaabaaab"
