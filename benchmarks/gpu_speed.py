"""Generation on a GPU in bf16, beside `transformers`. The weights are random, so nothing is downloaded.

python benchmarks/gpu_speed.py
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers
from timing import print_header, print_row, rates

from prompttrans.t5.checkpoint import Checkpoint, save_t5
from prompttrans.t5.config import EOS
from prompttrans.t5.decoding import DecoderWriter, search, start_decoder
from prompttrans.t5.model import T5
from prompttrans.t5.projection import Precision
from prompttrans.t5.sizes import ModelSettings

INPUT_TOKENS, OUTPUT_TOKENS = 64, 32
CASES = [(1, 1), (32, 1), (256, 1), (32, 4)]  # rows and beams


def ours(t5, start, beams, ids):
    mask = torch.ones_like(ids, dtype=torch.bool)
    writer = start(t5, t5.remember(t5.encode(t5.embed(ids), mask), mask), beams)
    return search(writer, OUTPUT_TOKENS, beams, banned=ids.new_tensor([EOS]))


def peer(model, beams, ids):
    lengths = {"min_new_tokens": OUTPUT_TOKENS, "max_new_tokens": OUTPUT_TOKENS}
    return model.generate(ids, num_beams=beams, **lengths).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="large")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        with torch.device("cuda"):
            save_t5(T5(ModelSettings(size=args.size).config(32_100)).bfloat16(), Path(folder))
        t5 = Checkpoint(folder).load(Precision.choose("bf16", "cuda"))
        model = transformers.T5ForConditionalGeneration.from_pretrained(folder, dtype=torch.bfloat16).cuda()

    print(
        torch.cuda.get_device_name(), "PyTorch", torch.__version__, "transformers", transformers.__version__
    )
    print_header("Rows", "Beams", "Ours", "Without CUDA graphs", "`transformers`")
    for rows, beams in CASES:
        ids = torch.randint(3, 32_000, (rows, INPUT_TOKENS), device="cuda")
        systems = [partial(ours, t5, start_decoder), partial(ours, t5, DecoderWriter), partial(peer, model)]
        with torch.inference_mode():
            found = rates({system: (partial(system, beams), ids) for system in systems}, args.rounds)
        print_row(rows, beams, *found.values())


if __name__ == "__main__":
    main()
