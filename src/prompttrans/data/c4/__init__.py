"""C4's cleaning of web pages, as a datatrove pipeline. Start at `pipeline.py`."""
