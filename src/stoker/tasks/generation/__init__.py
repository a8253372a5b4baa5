"""Writing an answer: supervised fine-tuning of a language model."""
