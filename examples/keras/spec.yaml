command: python train.py
env: {KERAS_BACKEND: torch}
