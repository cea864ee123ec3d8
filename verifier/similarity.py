"""The value of `SequenceMatcher(None, a, b, autojunk=False).ratio()`, without its quadratic time.

Each distinct line becomes one character, so that `str.find` does the searching.
"""

from __future__ import annotations


def ratio(a: list[bytes], b: list[bytes]) -> float:
    if a == b:
        return 1.0
    # Lines that only one side has can match nothing: 0 stands for all of a's, and 1 for all of b's.
    codes = {line: chr(code) for code, line in enumerate(set(a).intersection(b), 2)}
    left = "".join([codes.get(line, "\0") for line in a])
    right = "".join([codes.get(line, "\1") for line in b])
    matched, todo = 0, [(left, right, len(left))]
    while todo:
        left, right, most = todo.pop()
        # No match is longer than the longest stretch of shared lines, which ends the search early in repetitive text.
        most = min(most, max(map(len, left.split("\0"))), max(map(len, right.split("\1"))))
        i, size = _longest_match(left, right, most)
        if size:
            j = right.find(left[i : i + size])
            matched += size
            todo.append((left[:i], right[:j], size - 1))
            todo.append((left[i + size :], right[j + size :], size))
    return 2 * matched / (len(a) + len(b))


def _longest_match(a: str, b: str, most: int) -> tuple[int, int]:
    """Where in `a` the first longest common run starts, and its size, which is known to be at most `most`."""
    best = size = i = 0
    while size < most and i + size < len(a):
        end = i + size + 1
        gap = a.rfind("\0", i, end)
        if gap >= 0:
            i = gap + 1
        elif a[i:end] in b:
            low, high, step = end, min(i + most, len(a)), 1
            while low < high:  # gallop, then bisect, to the run's end
                middle = min(low + step, (low + high + 1) // 2)
                if a[i:middle] in b:
                    low, step = middle, step * 2
                else:
                    high = middle - 1
            best, size = i, low - i
            i += 1
        else:
            # No longer run can hold a tail of this window that is missing from b, so jump past its start.
            tail = 1
            while tail <= size and a[end - tail : end] in b:
                tail *= 2
            i = max(i, end - tail) + 1
    return best, size
