"""Tests of model thread safety, kernel buffer ownership and cancellation on SIGINT."""

import functools
import gc
import lzma
import re
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from release.outputs import DIRECTORY, compute_output, read_json

import fsdialog
from fsdialog._ext.decoders import HmmDecoder
from fsdialog._ext.segmental_incremental import IncrementalDecoder
from fsdialog._ext.segmental_training import CrfTrainer
from fsdialog._ext.walks import Walker
from fsdialog.labelling.crf import features
from fsdialog.labelling.crf import labeller as crf
from fsdialog.labelling.crf.incremental import DECODER_SETTINGS
from fsdialog.labelling.crf.model import SegmentalCrf
from fsdialog.nn import semi_markov
from fsdialog.nn import set_classifier as classifier
from fsdialog.threads import map_ordered, raise_if_cancelled

RELEASED_MODELS = read_json(DIRECTORY / "expected" / "models.json.xz")
ONE_PER_METHOD = r"three-levels|crf-spanless|cascaded|scheme|-case$|-values$|^link"
THREAD_COUNT = 8
TIMEOUT = 60


@pytest.fixture
def load_model(tmp_path):
    """Return a function that loads a new instance, with empty caches, of a released model."""

    def load_released_model(name):
        path = tmp_path / "model.fsd"
        path.write_bytes(lzma.decompress((DIRECTORY / "models" / f"{name}.fsd.xz").read_bytes()))
        return fsdialog.load(path)

    return load_released_model


def run_concurrently(function, thread_count=THREAD_COUNT):
    barrier = threading.Barrier(thread_count, timeout=TIMEOUT)

    def run_after_barrier(_):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(run_after_barrier, range(thread_count)))


def test_concurrent_first_accesses_share_one_hash_table(load_model, monkeypatch):
    vocabulary = load_model("crf-prosody").segmental.vocabulary
    barrier, build_table = threading.Barrier(2, timeout=TIMEOUT), features.build_table

    def build_table_in_both_threads(*arguments):
        barrier.wait()
        return build_table(*arguments)

    monkeypatch.setattr(features, "build_table", build_table_in_both_threads)
    first, second = run_concurrently(lambda: vocabulary.hash_table, 2)
    assert first is second is vocabulary.hash_table


def test_no_module_uses_the_standard_cached_property():
    pattern = re.compile(r"functools(\.| import .*)cached_property")
    sources = Path(fsdialog.__file__).parent.rglob("*.py")
    assert [p.name for p in sources if pattern.search(p.read_text("utf-8"))] == ["caching.py"]


@pytest.mark.parametrize("name", [n for n in RELEASED_MODELS if re.search(ONE_PER_METHOD, n)])
def test_first_call_on_eight_threads_matches_one_thread(load_model, name):
    entry = RELEASED_MODELS[name]
    operations = list(entry["outputs"])
    for operation in {operations[0], "stream", "predict-live"}.intersection(operations):
        compute = functools.partial(compute_output, operation, input_name=entry["input"])
        outputs = run_concurrently(functools.partial(compute, load_model(name)))
        assert outputs == [compute(load_model(name))] * THREAD_COUNT


def copy_arrays(value, references):
    """Return `value` with its arrays copied, and add weak references to them to `references`."""
    if type(value) is tuple:
        return tuple(copy_arrays(item, references) for item in value)
    if isinstance(value, np.ndarray):
        value = value.copy()
        references.append(weakref.ref(value))
    return value


class CopyingProxy:
    """A proxy that copies an array attribute at each access, so only a kernel references it."""

    def __init__(self, target, references):
        self._target, self._references = target, references

    def __getattr__(self, name):
        return copy_arrays(getattr(self._target, name), self._references)


def count_live_references(references):
    gc.collect()
    return sum(reference() is not None for reference in references)


def test_walker_and_decoder_keep_their_buffers_alive(load_model):
    model, references = load_model("hmm-roleless"), []
    words, acts = CopyingProxy(model.words, references), CopyingProxy(model.acts, references)
    walker, decoder = Walker(acts), HmmDecoder(words, model.starts, model.roots, acts)
    assert count_live_references(references) == len(references) == 18
    start = model.acts.start
    assert (walker.distribution(start) == Walker(model.acts).distribution(start)).all()
    del walker, decoder
    assert count_live_references(references) == 0


def test_incremental_decoder_keeps_its_buffers_alive(load_model):
    model: SegmentalCrf = load_model("crf-three-levels").segmental
    references = []
    arrays = model.encoder.aligned_arrays, model.vocabulary.hash_table

    def decode_word(decoder):
        decoder.start_turn(0, 3)
        decoder.append_token(features.hash_spelling("yes"), True, -1, True)
        return decoder.decode(True)

    fusion = CopyingProxy(model.fusion, references)
    decoder = IncrementalDecoder(
        *copy_arrays(arrays, references), fusion, model.predicted_span_calibration, DECODER_SETTINGS
    )
    assert count_live_references(references) == 6
    expected = decode_word(
        IncrementalDecoder(
            *arrays, model.fusion, model.predicted_span_calibration, DECODER_SETTINGS
        )
    )
    assert decode_word(decoder) == expected


def test_trainer_keeps_its_buffers_alive(rail, monkeypatch):
    live_counts = []

    def build_trainer(*arguments):
        references = []
        trainer = CrfTrainer(*copy_arrays(arguments[:3], references), *arguments[3:])
        live_counts.append(count_live_references(references))
        return trainer

    monkeypatch.setattr(semi_markov, "CrfTrainer", build_trainer)
    fsdialog.train(next(fsdialog.read(rail / "train.jsonl")), threads=1)
    assert set(live_counts) == {9}


def assert_interrupt_stops(function, is_ready):
    """Assert that `function` terminates on a SIGINT that is sent once `is_ready` is set."""
    threads_before, signal_times = set(threading.enumerate()), []

    def send_interrupt():
        is_ready.wait(TIMEOUT)
        time.sleep(0.2)
        signal_times.append(time.process_time())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    sender = threading.Thread(target=send_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            function()
    finally:
        sender.join()
        signal.signal(signal.SIGINT, previous_handler)
    assert time.process_time() - signal_times[0] < 3  # CPU seconds, summed over the threads.
    assert set(threading.enumerate()) <= threads_before


needs_signals = pytest.mark.skipif(
    not hasattr(signal, "pthread_kill"), reason="needs POSIX signals"
)


def set_event_on_call(monkeypatch, module, name):
    event, function = threading.Event(), getattr(module, name)

    def call_and_set_event(*arguments):
        result = function(*arguments)
        event.set()
        return result

    monkeypatch.setattr(module, name, call_and_set_event)
    return event


@needs_signals
@pytest.mark.parametrize("threads", [1, 2, 8])
def test_interrupt_stops_segmental_training(rail, monkeypatch, threads):
    build_schedule = semi_markov._build_schedule
    monkeypatch.setattr(
        semi_markov, "_build_schedule", lambda *a: np.tile(build_schedule(*a), (2000, 1, 1))
    )
    is_ready = set_event_on_call(monkeypatch, semi_markov, "CrfTrainer")
    assert_interrupt_stops(lambda: fsdialog.train(rail / "train.jsonl", threads=threads), is_ready)


@needs_signals
@pytest.mark.parametrize("threads", [1, 4])
def test_interrupt_stops_set_classifier_training(rail, monkeypatch, threads):
    monkeypatch.setattr(crf, "_has_enough_spans", lambda _: False)
    monkeypatch.setattr(classifier, "STEP_FACTOR", 10**6)
    monkeypatch.setattr(classifier, "MAX_EPOCHS", 5000)
    is_ready = set_event_on_call(monkeypatch, classifier, "SetNetwork")
    assert_interrupt_stops(lambda: fsdialog.train(rail / "train.jsonl", threads=threads), is_ready)


@needs_signals
def test_interrupt_cancels_nested_tasks():
    is_ready = threading.Event()

    def poll_until_cancelled(_):
        is_ready.set()
        while True:
            raise_if_cancelled()
            time.sleep(0.01)

    def run_nested(_):
        return list(map_ordered(poll_until_cancelled, range(5), 2))

    assert_interrupt_stops(lambda: list(map_ordered(run_nested, range(5), 2)), is_ready)
