"""One T5 for training and inference, with its checkpoints, tokenizer and decoding."""
