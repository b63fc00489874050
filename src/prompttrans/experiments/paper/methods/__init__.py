"""One file for each method. A recipe names it by its file, with hyphens for underscores."""
