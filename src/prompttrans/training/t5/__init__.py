"""Pre-training and fine-tuning a whole T5."""
