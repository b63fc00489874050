"""T5's data: unlabelled text and its objectives, text-to-text tasks and their metrics, and mixing."""
