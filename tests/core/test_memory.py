"""Tests of garbage collector suspension."""

import gc

import pytest

import fsdialog
from fsdialog.memory import PAUSED_THRESHOLD, iterate_with_gc_paused, pause_gc


def test_outermost_pause_restores_threshold_after_nested_error():
    original = gc.get_threshold()
    with pause_gc():
        with pytest.raises(fsdialog.InputError):
            fsdialog.train([])
        assert gc.get_threshold()[0] == PAUSED_THRESHOLD
    assert gc.get_threshold() == original


def test_overlapping_pauses_restore_threshold_in_any_exit_order():
    original, first, second = gc.get_threshold(), pause_gc(), pause_gc()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert gc.get_threshold()[0] == PAUSED_THRESHOLD
    second.__exit__(None, None, None)
    assert gc.get_threshold() == original


def test_gc_is_paused_in_generator_but_not_in_consumer():
    original = gc.get_threshold()[0]
    thresholds = (gc.get_threshold()[0] for _ in range(2))
    observed = [(inside, gc.get_threshold()[0]) for inside in iterate_with_gc_paused(thresholds)]
    assert observed == [(PAUSED_THRESHOLD, original)] * 2
