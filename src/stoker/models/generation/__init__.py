"""Causal language models: supervised fine-tuning, evaluation, prediction and export."""
