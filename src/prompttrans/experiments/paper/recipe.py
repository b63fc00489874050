"""What `reproduce` runs. The defaults are the paper's."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from prompttrans.t5.projection import PrecisionName

BASELINE = "prompttrans"  # the row that wGMRG compares with, and that variants change
Options = dict[str, Any]


class Setting(BaseModel, frozen=True, extra="forbid"):
    """A column of Table 1, and the studies made in it."""

    partition: str
    shots: PositiveInt
    epochs: float = Field(gt=0, allow_inf_nan=False)  # An epoch is one episode of each training task.
    support_sets: PositiveInt  # for each test task
    queries: PositiveInt = 1  # for each support set
    variants: list[Options] = []  # Tables 2 and 3: changed options of the baseline, each trained anew
    permute: bool = False  # Table 4
    support_sizes: list[PositiveInt] = []  # Figure 5


class Training(BaseModel, frozen=True, extra="forbid"):
    batch: PositiveInt = 8  # episodes a step, over all processes together
    warmup_steps: NonNegativeInt = 150
    decay: bool = False  # linearly to zero, after the warm-up
    weight_decay: NonNegativeFloat = 1e-5
    clip_norm: PositiveFloat | None = None
    checkpoint_every: PositiveInt = 100


class Lengths(BaseModel, frozen=True, extra="forbid"):
    """In tokens. Longer text loses its end."""

    example: PositiveInt = 256  # an example's input
    query: PositiveInt = 512
    output: PositiveInt = 64


class ReproduceRecipe(BaseModel, frozen=True, extra="forbid"):
    backbone: str
    settings: list[Setting] = Field(min_length=1)
    # Each row's options, which its method checks. The name goes into file names.
    methods: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Options] = Field(min_length=1)
    training: Training = Training()
    lengths: Lengths = Lengths()
    precision: PrecisionName = "auto"
    family_clean: bool = False  # train on no task that shares source text with a test task
    allow_small_tasks: bool = False  # one with fewer rows than shots gives all it has, and is not refused
    seed: int = 0
