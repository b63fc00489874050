"""Training a SentencePiece vocabulary with T5's layout, and copying one into a model's folder."""

import io
import json
import shutil
import string
from collections.abc import Iterable
from pathlib import Path

import sentencepiece
import tokenizers
import torch
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.t5.config import EOS, PAD, UNKNOWN
from prompttrans.t5.tokenizer import sentinel

FILE_NAME = "tokenizer.json"
_SAMPLED_LINES, _LINE_CHARACTERS = 500_000, 2000  # The trainer holds its sample in memory.
# Tasks are full of signs that prose hardly has, and the escape for one takes five tokens or more.
_ASCII = string.ascii_letters + string.digits + string.punctuation


def train_vocabulary(lines: Iterable[str], size: int, sentinels: int, folder: Path) -> None:
    """Write a tokenizer.json of at most `size` pieces, and then the sentinels, which count down."""
    trained, faults = io.BytesIO(), list[InputError]()

    def sample() -> Iterable[str]:
        try:
            yield from (line[:_LINE_CHARACTERS] for line in lines)
        except InputError as error:  # The trainer would bury it in a message of its own.
            faults.append(error)

    sentencepiece.set_random_generator_seed(0)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sample(),
            model_writer=trained,
            vocab_size=size,
            hard_vocab_limit=False,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNKNOWN,
            bos_id=-1,
            normalization_rule_name="nfkc",
            required_chars=_ASCII,
            input_sentence_size=_SAMPLED_LINES,
            max_sentence_length=4 * _LINE_CHARACTERS,
            num_threads=torch.get_num_threads(),
            minloglevel=2,
        )
    except RuntimeError as error:
        faults.append(InputError(f"Cannot train a vocabulary of {size} pieces on this text: {error}"))
    if faults:
        raise faults[0]

    found = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    pieces = [(found.id_to_piece(index), found.get_score(index)) for index in range(found.get_piece_size())]
    names = [sentinel(number) for number in reversed(range(sentinels))]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces + [(name, 0.0) for name in names], UNKNOWN))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", EOS)])
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>", *names])
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / FILE_NAME) as path:
        tokenizer.save(str(path))


def copy_vocabulary(source: Path, folder: Path) -> None:
    with atomic_path(folder / FILE_NAME) as path:
        shutil.copyfile(source / FILE_NAME, path)
    # The plain class takes tokenizer.json as it is. T5's own would rebuild it, with 100 sentinels.
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "model_input_names": ["input_ids", "attention_mask"],
    }
    with atomic_path(folder / "tokenizer_config.json") as path:
        path.write_text(json.dumps(config, indent=2))
