"""Calling language models. Everything goes through `Model.ask` in `model.py`."""
