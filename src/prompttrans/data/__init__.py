"""Task corpora, and the episodes that meta-training draws from them."""
