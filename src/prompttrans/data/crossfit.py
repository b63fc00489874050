"""Facts about the 160 tasks of CrossFit (Ye, Lin and Ren 2021, github.com/INK-USC/CrossFit).

`crossfit.tsv` gives each task's metric, and its side in CrossFit's partitions 1, 2.1 and 2.2 under the
PromptTrans paper's names for them. As in that paper, `test` joins CrossFit's dev and test tasks.
The families, which share source text, are our own addition.
"""

import csv
from functools import cache
from importlib.resources import files

PARTITIONS = ("random", "cls-to-cls", "half-to-cls")

# The partitions' test tasks whose sources are in T0's base training mixture (Sanh et al. 2022).
SEEN_BY_T0 = frozenset(
    "ag_news amazon_polarity cos_e dbpedia_14 dream quoref samsum trec wiki_bio wiki_qa yelp_polarity".split()  # noqa: SIM905
)


@cache
def crossfit_tasks() -> dict[str, dict[str, str]]:
    """
    >>> crossfit_tasks()["glue-cola"]["metric"], crossfit_tasks()["glue-cola"]["random"]
    ('Matthew-Correlation', 'test')
    """
    lines = files(__package__).joinpath("crossfit.tsv").read_text("utf-8").splitlines()
    rows = csv.DictReader(lines, delimiter="\t")
    return {row["task"]: {key: cell for key, cell in row.items() if cell != "-"} for row in rows}
