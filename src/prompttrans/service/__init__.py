"""Many tasks on one frozen model, over HTTP, and the page that labels a file with it."""
