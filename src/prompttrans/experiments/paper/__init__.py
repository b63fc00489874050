"""The PromptTrans paper's experiments. Start at `reproduce.py`."""
