"""Files: one archive format for models and checkpoints, with no pickle."""
