"""The tables of the T5 talk, at a chosen size."""
