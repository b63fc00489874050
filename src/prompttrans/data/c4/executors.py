"""Where a stage's tasks run. Each of these is a datatrove executor that returns when its tasks have ended."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datatrove.executor import LocalPipelineExecutor, RayPipelineExecutor, SlurmPipelineExecutor
from datatrove.executor.base import PipelineExecutor

from prompttrans.data.c4.stages import Stage
from prompttrans.errors import InputError

# From a stage, its number of tasks and a folder for datatrove's records.
Executor = Callable[[Stage, int, Path], PipelineExecutor]

_GIGABYTES_A_TASK = 1


def local(workers: int) -> Executor:
    return lambda stage, tasks, logs: LocalPipelineExecutor(
        [stage], tasks, workers=min(workers, stage.finished().count(False)), logging_dir=str(logs)
    )


def on_ray(workers: int | None) -> Executor:
    """On the cluster that this process is connected to."""
    import ray

    workers = workers or max(1, int(ray.cluster_resources().get("CPU", 0)))
    return lambda stage, tasks, logs: RayPipelineExecutor(
        [stage], tasks, workers=workers, logging_dir=str(logs), mem_per_cpu_gb=_GIGABYTES_A_TASK
    )


def on_slurm(partition: str, time: str, workers: int | None) -> Executor:
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs the sbatch command. Run this on a login node of the cluster.")
    return lambda stage, tasks, logs: _WaitingSlurmExecutor(
        [stage],
        tasks,
        time,
        partition,
        workers=workers or -1,
        logging_dir=str(logs),
        mem_per_cpu_gb=_GIGABYTES_A_TASK,
        job_name=f"c4-{type(stage).__name__}",
        qos=None,  # datatrove would ask for one called "normal", which a cluster may lack.
        sbatch_args={"wait": ""},
    )


class _WaitingSlurmExecutor(SlurmPipelineExecutor):  # type: ignore[misc]
    def launch_job(self) -> None:
        try:
            super().launch_job()
        except subprocess.CalledProcessError as error:
            raise RuntimeError(f"sbatch ended with status {error.returncode}") from error

    def launch_merge_stats(self) -> None:
        """The counts are merged by the process that waits, with no job of their own."""

    def get_launch_file_contents(self, sbatch_args: dict[str, Any], run_script: str) -> str:
        """datatrove quotes no path, and relies on the node's PATH to find this Python."""
        quoted = {name: value and shlex.quote(str(value)) for name, value in sbatch_args.items()}
        executor = self.logging_dir.resolve_paths("executor.pik")
        command = [sys.executable, "-m", "datatrove.tools.launch_pickled_pipeline", executor]
        return super().get_launch_file_contents(quoted, shlex.join(command))
