"""Calls from several threads give the serial results, and leave FLINT's precision as they found it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from flint import ctx
from samples import TENT

import exactnn
from exactnn import activations
from exactnn.geometry.polytope import Polytope


@pytest.mark.parametrize("timeout", [None, 600])
def test_calls_with_different_digits(timeout):
    smooth = exactnn.dense([([[1], [2]], [0, "1/3"]), ([[1, -1]], 0)], activations.smooth("tanh"))
    calls = [
        partial(exactnn.error, TENT, "sin(3*x)", (0, 1), digits=5 + 3 * k, norm=("sup", "l2")[k % 4 // 2])
        if k % 2
        else partial(exactnn.evaluate, smooth, "1/7", 5 + 40 * k)
        for k in range(30 if timeout is None else 8)
    ]

    def answer(call, **options):
        return call(**options).to_json() | {"seconds": 0}

    serial, usual = list(map(answer, calls)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ctx.workprec(77), ThreadPoolExecutor(4) as threads:
            assert list(threads.map(partial(answer, timeout=timeout), calls)) == serial
            assert (ctx.prec, ctx.cap) == (77, 10)
    finally:
        sys.setswitchinterval(usual)


def test_a_fork_does_not_inherit_the_lock_of_a_cached_property():
    """Another thread is in the middle of one, on an instance of its own."""
    inside, done = threading.Event(), threading.Event()

    class Slow(Polytope):
        @property
        def bounds(self):
            inside.set()
            done.wait(60)
            return []

    thread = threading.Thread(target=lambda: Slow(1, ()).fixed)
    thread.start()
    inside.wait(60)
    try:
        assert exactnn.pieces(exactnn.constructions.square(2), (0, 1), timeout=20).count == 4
    finally:
        done.set()
        thread.join()
