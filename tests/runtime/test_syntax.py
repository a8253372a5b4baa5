import gc
import time
from concurrent.futures import ThreadPoolExecutor

from stoker.runtime import syntax


def test_threads_parse_at_once():
    text = repr([[["a"]]] * 600)

    def parse(depth):
        return parse(depth - 1) if depth else (syntax.literal(text), len(syntax.parse(text.encode()).body))

    # A collection that runs Python code lets another thread in, in the middle of a parse.
    gc.callbacks.append(lambda *_: time.sleep(0.001))
    usual = gc.get_threshold()
    gc.set_threshold(700)
    try:
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(parse, range(4))) == [([[["a"]]] * 600, 1)] * 4
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*usual)
