"""A task's `environment/` folder, from which both sandboxes build its image.

An image has up to three layers. The dependencies are shared by all tasks with the same locks. The base is a commit's
tree with its build. The start, if there is one, is a task's own patch on a base that its siblings share.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest, read_files
from r2e_assets.core.records import Recipe
from r2e_assets.core.templating import render
from r2e_assets.git.mirror import Tree
from r2e_assets.git.packs import is_pack, packs_of
from r2e_assets.sandbox import runtimes
from r2e_assets.sandbox.server import INIT_NAME

START_FOLDER = "start/"
START_PATCH = "start.patch"
_RECIPE = "recipe.json"
_FETCH = "fetch.sh"
# Comments in the Dockerfile. Each begins a layer, and so ends the part that more tasks have in common.
_BASE_COMMENT = "# The commit's tree, and its build."
_START_COMMENT = "# This task's own start. Its siblings have all of the above in common."

Packs = Callable[[], dict[str, bytes]]


@dataclass(frozen=True)
class Start:
    """How a task's workspace differs from the base that it has in common with its siblings."""

    patch: bytes = b""
    # Shell text that removes what the build made from the patched files, such as bytecode. None if the language
    # cannot tell what that is: the patch then comes before the build, and only the dependencies are shared.
    clean_up: str | None = ""
    is_secret: bool = False  # nothing on disk may tell which files the patch changed


@dataclass(frozen=True)
class Environment:
    texts: dict[str, bytes]  # every file but the packs
    packs: Packs  # the base tree. A public repository's task ships none, but our mirror may supply them

    @classmethod
    def of(cls, recipe: Recipe, tree: Tree, url: str = "", start: Start | None = None) -> Environment:
        """With `url` the image fetches the tree from there. Without, the task ships it."""
        values = {
            "recipe": recipe,
            "tree": tree.id,
            "caches": runtimes.cache_patterns(),
            "fetches": bool(url),
            "base_comment": _BASE_COMMENT,
            "start_comment": _START_COMMENT,
            "init": INIT_NAME,
            "shares_base": bool(start and start.clean_up is not None),
            "starts_before_build": bool(start and start.clean_up is None),
            "is_secret": bool(start and start.is_secret),
        }
        public_recipe = recipe.replace(files={}, install="", build="")
        texts = {
            "Dockerfile": render(__package__, "Dockerfile", **values),
            "init.sh": render(__package__, "init.sh"),
            "setup.sh": render(__package__, "setup.sh", **values),
            _RECIPE: public_recipe.model_dump_json(indent=2, exclude_defaults=True),
            **{f"deps/{name}": text for name, text in recipe.files.items()},
        }
        if recipe.install:
            texts["deps/install.sh"] = render(__package__, "install.sh", recipe=recipe)
        if url:
            texts[_FETCH] = render(__package__, _FETCH, url=url, commit=tree.commit)
        files = {name: text.encode() for name, text in texts.items()}
        if start and start.clean_up is None:
            files[START_PATCH] = start.patch
        elif start:
            files[START_FOLDER + START_PATCH] = start.patch
            files[f"{START_FOLDER}start.sh"] = render(
                __package__, "start.sh", clean_up=start.clean_up, **values
            ).encode()
        return cls(files, cache(lambda: packs_of(tree)))

    @classmethod
    def read(cls, folder: Path, from_mirror: Packs = dict) -> Environment:
        """`from_mirror` spares the fetch of a task that ships no packs."""
        return cls.of_files(read_files(folder), folder, from_mirror)

    @classmethod
    def of_files(cls, files: dict[str, bytes], folder: Path, from_mirror: Packs = dict) -> Environment:
        """Takes the files that were read from `folder`."""
        files = dict(files)
        files.pop("docker-compose.yaml", None)
        if _RECIPE not in files:
            raise UserError(
                f"{folder.parent} was not built by r2e (it has no environment/{_RECIPE}): run it with Harbor"
            )
        packs = {name: files.pop(name) for name in list(files) if is_pack(name)}
        return cls(files, packs.copy if packs else from_mirror)

    @property
    def files(self) -> dict[str, bytes]:
        """Returns the whole folder."""
        return self.texts if _FETCH in self.texts else {**self.texts, **self.packs()}

    @property
    def start_files(self) -> dict[str, bytes]:
        """Returns the files of the start layer. Only a task that shares its base has any."""
        return {name: content for name, content in self.texts.items() if name.startswith(START_FOLDER)}

    @property
    def start_patch(self) -> bytes:
        return self.texts.get(START_FOLDER + START_PATCH) or self.texts.get(START_PATCH, b"")

    @property
    def has_start_layer(self) -> bool:
        return bool(self.texts.get(START_FOLDER + START_PATCH))

    def without_start(self) -> Environment:
        """Returns the base that a task with a start layer shares with its siblings."""
        return Environment({**self.texts, START_FOLDER + START_PATCH: b""}, self.packs)

    @property
    def shared_dockerfiles(self) -> dict[str, bytes]:
        """Returns, by key, each first part of the Dockerfile that other tasks have too."""
        dockerfile = self.texts["Dockerfile"]
        ends = {self.dependencies_key: _BASE_COMMENT, self.base_key: _START_COMMENT}
        found = {key: dockerfile.find(f"\n{comment}\n".encode()) for key, comment in ends.items()}
        return {key: dockerfile[:end] for key, end in found.items() if end > 0}

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.model_validate_json(self.texts[_RECIPE])

    @cached_property
    def key(self) -> str:
        """Names the whole image. The packs need no hashing, since setup.sh names the tree and checks it."""
        return self._hash(lambda name: True)

    @cached_property
    def base_key(self) -> str:
        return self._hash(lambda name: not name.startswith(START_FOLDER))

    @cached_property
    def dependencies_key(self) -> str:
        return self._hash(lambda name: name == _RECIPE or name.startswith("deps/"))

    def _hash(self, wanted: Callable[[str], bool]) -> str:
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in self.texts.items() if wanted(name)})
