"""From a few examples to predictions: the translator, the context, the readout and the compiled task."""
