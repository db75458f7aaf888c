"""Breaks the product's code on purpose, to show that a simulation's checks would notice."""

import inspect
import textwrap


def break_code(monkeypatch, function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    compiled = {}
    exec(source.replace(old, new), function.__globals__, compiled)
    monkeypatch.setattr(function, "__code__", compiled[function.__name__].__code__)
