import gc
import time
from concurrent.futures import ThreadPoolExecutor

from r2e_assets.languages.python.definitions import definitions, parse


def test_threads_can_parse_at_once():
    """A collection during a parse lets another thread in, whose parse then upsets the first one's count of depth."""

    def let_others_run(phase, info):
        time.sleep(0)

    def parse_at(depth):
        return parse_at(depth - 1) if depth else parse("def f(a):\n    return [a + 1 for a in (1, 2)]\n" * 200)

    thresholds = gc.get_threshold()
    gc.set_threshold(200)
    gc.callbacks.append(let_others_run)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert [len(tree.body) for tree in pool.map(parse_at, range(40))] == [200] * 40
    finally:
        gc.callbacks.remove(let_others_run)
        gc.set_threshold(*thresholds)


def test_a_definition_inside_a_string_is_none():
    text = 'EXAMPLE = """\n\n\ndef quoted():\n    pass\n\n\nclass Quoted: """\n\n\n@cache\n\n\ndef real(a):\n    pass\n'
    assert list(definitions("a.py", text)) == ["EXAMPLE", "real"]
    assert definitions("a.py", "def whole(): pass\n\n\ndef broken(:\n") == {}
