"""`/v1/tasks`. The docstrings here are the API's reference."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from prompttrans.fewshot.check import CheckReport, check
from prompttrans.fewshot.model import CompiledTask
from prompttrans.service import engine_messages
from prompttrans.service.exchanges import FILE, download, unless_abandoned
from prompttrans.service.schemas import (
    Example,
    Examples,
    NewTask,
    Predictions,
    SavedTask,
    TaskList,
    Texts,
    WholeTask,
)
from prompttrans.service.tasks import Tasks

router = APIRouter(prefix="/v1/tasks", tags=["tasks"])


async def _tasks(request: Request) -> Tasks:
    return request.state.tasks


AllTasks = Annotated[Tasks, Depends(_tasks)]


@router.post("")
async def create_task(body: NewTask, tasks: AllTasks) -> SavedTask:
    """Compile and store a task."""
    messages = engine_messages.collect()
    summary = await tasks.create(body.name, await asyncio.to_thread(body.spec))
    return SavedTask(**dict(summary), messages=messages)


@router.get("")
def list_tasks(
    tasks: AllTasks,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> TaskList:
    """The most recently changed come first."""
    return TaskList(tasks=tasks.store.tasks(limit, offset))


@router.get("/{id}")
def read_task(id: str, tasks: AllTasks) -> WholeTask:
    summary, spec = tasks.store.task(id)
    examples = [Example(text=text, label=label) for text, label in spec.examples]
    return WholeTask.model_validate(dict(spec) | dict(summary) | {"examples": examples})


@router.put("/{id}")
async def replace_task(id: str, body: NewTask, tasks: AllTasks) -> SavedTask:
    """Replace the examples and options. The old ones answer until the new ones are compiled."""
    messages = engine_messages.collect()
    summary = await tasks.revise(id, body.name, lambda _: body.spec())
    return SavedTask(**dict(summary), messages=messages)


@router.delete("/{id}", status_code=204)
async def delete_task(id: str, tasks: AllTasks) -> None:
    await tasks.delete_task(id)


@router.post("/{id}/examples")
async def add_examples(id: str, body: Examples, tasks: AllTasks) -> SavedTask:
    """A text that is an example already takes its new label."""
    messages = engine_messages.collect()
    summary = await tasks.revise(id, None, lambda spec: tasks.grown(body.added_to(spec), spec))
    return SavedTask(**dict(summary), messages=messages)


@router.post("/{id}/predict")
async def predict(id: str, body: Texts, tasks: AllTasks, request: Request) -> Predictions:
    """One prediction for each text, in order."""
    work = tasks.scheduler.predict(await tasks.compiled(id), body.texts, **body.model_dump(exclude={"texts"}))
    return Predictions(predictions=await unless_abandoned(request, work))


@router.get("/{id}/check")
async def check_task(id: str, tasks: AllTasks) -> CheckReport:
    """Estimate the accuracy by quick cross-validation on the examples. Generation is left unmeasured."""
    task = await tasks.compiled(id)
    return await tasks.scheduler.run_beside("check", task.spec, lambda: check(task, quick=True))


@router.get("/{id}/file", response_class=Response, responses={200: FILE})
async def download_task(id: str, tasks: AllTasks) -> Response:
    """The task file, for `prompttrans predict --task`."""
    return download(await asyncio.to_thread(_saved, await tasks.compiled(id)), f"{id}.task")


def _saved(task: CompiledTask) -> bytes:
    with TemporaryDirectory(prefix="prompttrans-") as folder:
        task.save(Path(folder, "task"))
        return Path(folder, "task").read_bytes()
