"""Supervised queries a second in each stage of meta-training, beside the paper's one-query episode.

python benchmarks/metatrain_speed.py --data TASKS
"""

import tempfile
import time
from pathlib import Path
from random import Random

from timing import parser_for

from prompttrans import TaskSpec
from prompttrans.data.corpus import read_corpus
from prompttrans.data.episodes import EpisodeSampler
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.projection import Precision
from prompttrans.training.episode_loss import CheapLoss, EpisodeLoss
from prompttrans.training.metatrain import MetatrainRecipe, initial_engine
from prompttrans.training.recipe import read_recipe
from prompttrans.training.state_cache import StateCache

TASKS = ["clinc150-domain", "ethos-binary", "tweet_eval-sentiment"]
PAPER_SHOTS = 16


def paper_episode(engine, sampler):
    """The paper's prompt lengths and layout: sixteen examples, and one query whose label is generated."""

    def loss(step, rng):
        classes = sampler.classes[rng.choice(TASKS)]
        pairs = [(text, label) for label, texts in classes.items() for text in texts]
        (text, label), *support = rng.sample(pairs, PAPER_SHOTS + 1)
        prompt = build_prompt(engine, TaskSpec(examples=tuple(support), mode="generate", pattern="joint"))
        row, target = engine.tokenize([text, label], 128)
        return engine.loss(prompt.context, [prompt.cue.around(row)], [target])

    return loss


def rate(objective, queries, episodes):
    objective(0, Random(-1)).backward()
    start = time.perf_counter()
    for seed in range(episodes):
        objective(0, Random(seed)).backward()
    return queries * episodes / (time.perf_counter() - start)


def main():
    args = parser_for(__doc__).parse_args()

    corpus, recipe = read_corpus(args.data), read_recipe("base", "metatrain", MetatrainRecipe)
    tasks, backbone = [corpus[name] for name in TASKS], Checkpoint(recipe.translator.backbone)
    sampler, large = (
        EpisodeSampler(tasks, own) for own in (recipe.episodes, recipe.cheap.episodes(recipe.episodes))
    )
    paper = recipe.model_copy(update={"translator": TranslatorSettings(backbone=recipe.translator.backbone)})
    engine = initial_engine(paper, backbone, Precision.choose(), None)
    print(f"the paper's episode: {rate(paper_episode(engine, sampler), 1, 4):.2f} queries/s")

    engine = initial_engine(recipe, backbone, Precision.choose(), None)
    [kind] = (kind for kind in recipe.mix if kind.mode == "classify")
    with tempfile.TemporaryDirectory() as folder:
        cache = StateCache(engine, sampler.classes, Path(folder), "benchmark")
        start = time.perf_counter()
        texts = sum(len(cache.final(name)) for name in TASKS)
        print(f"filling the cache, once: {texts / (time.perf_counter() - start):.0f} texts/s")
        for name, objective, queries, episodes in [
            ("end to end, no cache", EpisodeLoss(engine, sampler, [kind], 0.3, None), kind.queries, 10),
            ("end to end", EpisodeLoss(engine, sampler, [kind], 0.3, cache), kind.queries, 10),
            (
                "the cheap stage",
                CheapLoss(engine, large, recipe.cheap.queries, cache),
                recipe.cheap.queries,
                100,
            ),
        ]:
            print(f"{name}: {rate(objective, queries, episodes):.1f} queries/s")


if __name__ == "__main__":
    main()
