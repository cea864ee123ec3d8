"""Packs a commit's tree, without the commit, for a task's image.

A large tree is cut into several packs at places that depend only on its files' names and sizes. Nearby commits then
have most of their packs in common, and each of those is stored once.
"""

import re
import zlib
from collections.abc import Iterator

from r2e_assets.core.files import digest
from r2e_assets.git.mirror import SUBMODULE, Mirror, Tree

FIRST_PACK = "base.pack"
_PACK_NAME = re.compile(r"base(-\d+)?\.pack")
_ONE_PACK_BYTES = 2 << 20  # a smaller tree is not cut
_LEAST_PART_BYTES = 256 << 10
_MOST_CUTS = 32
_KEPT_BYTES = 64 << 20
# With these a pack's bytes do not depend on how the mirror stores the objects.
_FLAGS = ("--stdout", "-q", "--window=0", "--no-reuse-object", "--compression=1", "--threads=1")


def is_pack(name: str) -> bool:
    return bool(_PACK_NAME.fullmatch(name))


def packs_of(tree: Tree) -> dict[str, bytes]:
    """Returns the packs by file name. Of several, the first holds the folders and the others hold the files."""
    size = sum(tree.sizes.values())
    if size <= _ONE_PACK_BYTES:
        return {FIRST_PACK: _pack(tree.mirror, [tree.id], "--revs")}
    packs = {FIRST_PACK: _pack(tree.mirror, [tree.id], "--revs", "--filter=blob:none")}
    # A power of two, so that it stays the same while the tree grows a little.
    part_bytes = max(_LEAST_PART_BYTES, 1 << (size // _MOST_CUTS).bit_length())
    for number, blobs in enumerate(_parts(tree, part_bytes), 1):
        packs[f"base-{number}.pack"] = _pack(tree.mirror, blobs)
    return packs


def _parts(tree: Tree, part_bytes: int) -> Iterator[list[str]]:
    """Yields runs of blob ids. A file cuts the run by a chance that grows with its size, drawn from its path."""
    part: list[str] = []
    for path, entry in tree.entries.items():
        if entry.mode == SUBMODULE:
            continue
        draw = zlib.crc32(path.encode(errors="surrogateescape")) % part_bytes
        if draw >= entry.size:
            part.append(entry.object_id)
            continue
        # That file is likely a large one, so it gets a pack of its own, which its neighbours' changes leave alone.
        if part:
            yield part
        yield [entry.object_id]
        part = []
    if part:
        yield part


def _pack(mirror: Mirror, objects: list[str], *flags: str) -> bytes:
    key = digest(objects, flags)
    if key in mirror.packs:
        return mirror.packs[key]
    pack = mirror.run("pack-objects", *_FLAGS, *flags, data="".join(f"{each}\n" for each in objects).encode())
    if len(pack) + sum(map(len, mirror.packs.copy().values())) <= _KEPT_BYTES:
        mirror.packs[key] = pack
    return pack
