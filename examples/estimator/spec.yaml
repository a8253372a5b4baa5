# First: python3.11 -m venv tf215 && tf215/bin/pip install tensorflow==2.15.1
command: python train.py
python: tf215/bin/python
