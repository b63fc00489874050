"""The paper's figures, and which of its rows a run stands for."""

from prompttrans.data.crossfit import PARTITIONS
from prompttrans.experiments.paper.plan import Column, Run

Figures = tuple[float | None, float | None]  # Avg, and wGMRG in percent
_COLUMNS = [(partition, shots) for partition in PARTITIONS for shots in (8, 16)]

_AVG: dict[str, list[float]] = {
    "PromptTrans": [37.7, 40.0, 48.2, 47.6, 44.5, 47.1],
    "MetaICL-Finetune": [33.5, 37.0, 38.4, 38.3, 39.2, 40.7],
    "MetaICL-PT": [28.2, 32.3, 27.1, 25.6, 29.2, 39.9],
    "INF-FT": [34.9, 39.2, 31.7, 38.4, 31.7, 38.4],
    "T5-large": [1.8, 1.8, 0, 0, 0, 0],
    "T5-xxl": [1.0, 3.0, 0.4, 0, 0.4, 0],
    "OPT-13B": [36.1, 36.8, 42.0, 41.5, 42.0, 41.5],
    "OPT-30B": [38.0, 39.2, 44.3, 44.3, 44.3, 44.3],
    "OPT-66B": [39.8, 41.0, 46.3, 47.0, 46.3, 47.0],
}
_WGMRG: dict[str, list[float]] = {
    "PromptTrans": [0, 0, 0, 0, 0, 0],
    "MetaICL-Finetune": [-14.1, -9.7, -20.2, -19.6, -12, -13.8],
    "MetaICL-PT": [-27.7, -18.8, -44.6, -47.2, -35.1, -15.2],
    "INF-FT": [-7.2, -0.1, -34.8, -18.8, -29.4, -18.4],
    "T5-large": [-99.9, -99.9, -100, -100, -100, -100],
    "T5-xxl": [-99.0, -99.8, -99.6, -100, -99.6, -100],
    "OPT-13B": [-0.8, -3.3, -12.8, -12.4, -5.7, -12.0],
    "OPT-30B": [4.5, 2.8, -7.8, -6.4, -0.3, -5.9],
    "OPT-66B": [9.3, 7.3, -3.7, -0.7, 4.1, -0.2],
}
_TABLE_1 = {row: list(zip(_AVG[row], _WGMRG[row], strict=True)) for row in _AVG}
COSTS = {  # millions of parameters in the backbone and tuned, and minutes for 2,000 queries on eight A100s
    "PromptTrans": (770, 26, 8.0),
    "MetaICL-Finetune": (770, 770, 8.2),
    "MetaICL-PT": (770, 0.13, 5.7),
    "INF-FT": (770, 770, 263.8),
    "T5-large": (770, 0, 22.1),
    "T5-xxl": (11_000, 0, 206.4),
    "OPT-13B": (13_000, 0, 151.4),
    "OPT-30B": (30_000, 0, 189.6),
    "OPT-66B": (66_000, 0, 312.5),
}
PROMPT_LENGTHS = {
    "global_prompt = 50": [(37.1, -1.4), (39.0, -2.0)],
    "global_prompt = 0": [(29.5, -34.7), (32.7, -17.5)],
    "translated_prompt = 10": [(38.1, 0.3), (40.1, -0.3)],
    "translated_prompt = 30": [(36.5, -4.4), (36.9, -7.8)],
    "encoder_prompt = 50": [(38.1, -0.6), (38.6, -3.2)],
    "encoder_prompt = 0": [(35.9, -4.9), (37.5, -5.5)],
}
LAYOUTS = {
    "layout = replace-input": [(37.2, -5.7), (38.5, -7.7)],
    "layout = replace-all": [(20.0, -50.4), (13.8, -72.9)],
}
_PERMUTED = {
    "PromptTrans": [(32.9, -15.3), (35.2, -15.5)],
    "MetaICL-Finetune": [(33.1, -16.6), (32.7, -22.6)],
}
BEHIND_ON_REDUCED_SET = {"Flan-T5-xxl": (-3.1, -2.8), "T0++": (-20.7, -68.7)}  # points, and wGMRG

_BY_METHOD = {name.lower(): name for name in _TABLE_1}
_BY_BACKBONE = {
    "google/t5-v1_1-xxl": "T5-xxl",
    "facebook/opt-13b": "OPT-13B",
    "facebook/opt-30b": "OPT-30B",
    "facebook/opt-66b": "OPT-66B",
    "google/flan-t5-xxl": "Flan-T5-xxl",
    "bigscience/T0pp": "T0++",
}


def paper_row(run: Run) -> str:
    """Nothing, if the paper has no such row. The row `off-the-shelf` is the untouched backbone."""
    if run.variant:
        return ", ".join(f"{key} = {value}" for key, value in run.variant.items())
    if run.method_name == "off-the-shelf":
        return _BY_BACKBONE.get(run.method.backbone, "T5-large" if run.row == run.method_name else "")
    return _BY_METHOD.get(run.row, "") if run.row == run.method_name else ""


def figures(row: str, partition: str, shots: int, permuted: bool = False) -> Figures:
    listed = (_PERMUTED if permuted else _TABLE_1 | PROMPT_LENGTHS | LAYOUTS).get(row, [])
    return dict(zip(_COLUMNS, listed, strict=False)).get((partition, shots), (None, None))


def figures_in(column: Column, row: str, permuted: bool = False) -> Figures:
    return figures(row, column.partition.name, column.setting.shots, permuted)
