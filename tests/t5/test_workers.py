"""Passes side by side, against passes in turn."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from prompttrans.t5.text_model import Decoding, TextModel
from prompttrans.t5.workers import side_by_side, worker_count

CPU = torch.device("cpu")
ROWS = [f"order {number} " + "my card is not a parcel " * (number % 7) for number in range(60)]


@pytest.fixture(autouse=True)
def back_to_one_thread():
    yield
    torch.set_num_threads(1)


def surroundings(_):
    return threading.get_ident(), torch.get_num_threads(), torch.is_inference_mode_enabled()


@pytest.mark.parametrize(("threads", "workers"), [(1, 1), (2, 2), (5, 1), (6, 3), (16, 4)])
def test_workers_share_the_threads_and_leave_the_callers_setting(threads, workers):
    torch.set_num_threads(threads)
    with torch.inference_mode():
        assert worker_count(CPU) == workers
        found = list(side_by_side(surroundings, range(8), CPU))
    assert {own[1:] for own in found} == {(threads // workers, True)}
    assert (found[0][0] == threading.get_ident()) == (workers == 1)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads


def test_training_stays_in_its_own_thread():
    torch.set_num_threads(2)
    assert {own[0] for own in side_by_side(surroundings, range(4), CPU)} == {threading.get_ident()}


@torch.no_grad()
def test_a_later_job_does_not_wait_for_the_workers():
    torch.set_num_threads(2)
    release = threading.Event()
    long_job = side_by_side(lambda first: first or release.wait(5), [True, False, False], CPU)
    assert next(long_job)
    assert list(side_by_side(abs, [-1, -2], CPU)) == [1, 2]
    release.set()
    assert list(long_job) == [True, True]


def test_a_thread_may_outlive_the_main_one():
    script = """
import threading, torch
from prompttrans.t5.workers import side_by_side

@torch.no_grad()
def later():
    threading.main_thread().join()
    print(*side_by_side(abs, [-1, -2], torch.device("cpu")))

torch.set_num_threads(2)
threading.Thread(target=later).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 2\n"


def test_a_failure_reaches_the_caller():
    torch.set_num_threads(2)
    with torch.no_grad(), pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda number: 1 / number, [2, 1, 0], CPU))


@pytest.mark.parametrize("mode", ["classify", "generate"])
def test_predictions_do_not_depend_on_the_workers(tiny_model, mode):
    task, progress = tiny_model.compile([("my card", "card"), ("a parcel", "order")], mode=mode), []
    in_turn = task.predict(ROWS)
    torch.set_num_threads(2)
    shared = task.predict(ROWS, on_progress=progress.append)
    assert [answer.prediction for answer in shared] == [answer.prediction for answer in in_turn]
    assert [answer.confidence for answer in shared] == pytest.approx(
        [a.confidence for a in in_turn], rel=1e-2
    )
    assert sum(progress) == len(ROWS)


def test_a_bare_t5_writes_the_same(tiny_backbone_dir):
    model, decoding = TextModel([tiny_backbone_dir], "fp32"), Decoding(output_tokens=6)
    in_turn = model.generate(ROWS, decoding)
    torch.set_num_threads(2)
    assert model.generate(ROWS, decoding) == in_turn
