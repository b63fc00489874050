import asyncio
from threading import Event

import pytest

from prompttrans import PromptTrans, TaskSpec
from prompttrans.service.scheduler import Scheduler


@pytest.fixture
def batches(monkeypatch):
    """The texts of each batch. One that holds `poison` fails."""
    seen, predict_many = [], PromptTrans.predict_many

    def spy(model, requests, **options):
        seen.append([text for _, text in requests])
        if "poison" in seen[-1]:
            raise FloatingPointError
        return predict_many(model, requests, **options)

    monkeypatch.setattr(PromptTrans, "predict_many", spy)
    return seen


@pytest.fixture
def task(tiny_model, pairs):
    return tiny_model.compile(pairs)


@pytest.fixture
def run(tiny_model):
    def run_scenario(scenario, batch_rows=8):
        async def main():
            scheduler = Scheduler(tiny_model, batch_rows)
            running = asyncio.create_task(scheduler.run())
            try:
                return await asyncio.wait_for(scenario(scheduler), 30)
            finally:
                running.cancel()

        return asyncio.run(main())

    return run_scenario


def test_tasks_share_a_batch_and_each_row_gets_its_own_answer(run, tiny_model, task, pairs, batches):
    others = [
        tiny_model.compile([("a parcel", "post"), ("money", "cash")]),
        tiny_model.compile(pairs, mode="generate"),
    ]
    work = [(each, [f"my card {i}", f"login {i}"]) for i, each in enumerate([task, *others])]
    together = run(lambda s: asyncio.gather(*(s.predict(*request) for request in work)))
    assert list(map(len, batches)) == [6]
    for (each, texts), answers in zip(work, together, strict=True):
        for text, answer in zip(texts, answers, strict=True):
            (alone,) = each.predict([text])
            assert answer.prediction == alone.prediction
            assert answer.confidence == pytest.approx(alone.confidence, abs=1e-3)


def test_each_request_keeps_its_own_options(run, task):
    plain, strict = run(
        lambda s: asyncio.gather(s.predict(task, ["card"]), s.predict(task, ["card"], min_confidence=1))
    )
    assert plain[0].prediction
    assert not strict[0].prediction


def test_a_small_request_overtakes_a_large_one(run, task, batches):
    async def scenario(scheduler):
        large = asyncio.create_task(scheduler.predict(task, [f"order {i}" for i in range(200)]))
        while not batches:
            await asyncio.sleep(0)
        started = len(batches)
        await scheduler.predict(task, ["small"])
        assert len(await large) == 200
        return started

    started = run(scenario)
    assert any("small" in batch for batch in batches[: started + 2])


def test_long_rows_make_short_batches(run, task, batches):
    run(lambda s: s.predict(task, [f"{i} {'money ' * 800}" for i in range(4)]))
    assert list(map(len, batches)) == [2, 2]


def test_large_compiles_hold_up_neither_rows_nor_small_compiles(run, task):
    large, release = TaskSpec.build([(f"order {i}", "ab"[i % 2]) for i in range(2000)]), Event()

    async def scenario(scheduler):
        held = asyncio.gather(
            *(scheduler.run_beside("compile", large, lambda: release.wait(30)) for _ in range(4))
        )
        await asyncio.sleep(0)
        assert await scheduler.predict(task, ["card"])
        assert await scheduler.run_beside("compile", task.spec, lambda: "done") == "done"
        release.set()
        return await held

    assert run(scenario) == [True] * 4


def test_a_failing_row_fails_only_its_own_request(run, task, batches):
    bad, good = run(
        lambda s: asyncio.gather(
            s.predict(task, ["poison"] * 20), s.predict(task, ["card"]), return_exceptions=True
        )
    )
    assert isinstance(bad, FloatingPointError)
    assert good[0].prediction


def test_a_cancelled_request_costs_nothing_more(run, task, batches):
    async def scenario(scheduler):
        abandoned = asyncio.create_task(scheduler.predict(task, [f"order {i}" for i in range(200)]))
        await asyncio.sleep(0)
        abandoned.cancel()
        await scheduler.predict(task, ["card"])
        await scheduler.predict(task, ["last"])

    run(scenario)
    assert batches[-2:] == [["card"], ["last"]]


def test_compiled_generation_fills_larger_batches_than_joint(run, tiny_model, pairs, batches):
    sizes = []
    for pattern in ("joint", "compiled"):
        task = tiny_model.compile(pairs, mode="generate", pattern=pattern)
        run(lambda s, task=task: s.predict(task, ["card"] * 64), batch_rows=64)
        sizes.append(len(batches[0]))
        batches.clear()
    assert sizes[0] < sizes[1]
