"""A task's `environment/` folder: a recipe and a base tree, as the files that both sandboxes build from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from r2e_assets.clients.git import Mirror
from r2e_assets.errors import UserError
from r2e_assets.files import digest, read_files
from r2e_assets.models import Recipe
from r2e_assets.templating import render

PACK = "base.pack"
_RECIPE = "recipe.json"


@dataclass(frozen=True)
class Environment:
    files: dict[str, bytes]
    # The base tree as a git pack. A public repository's task has none of its own, but our mirror can supply it.
    snapshot: Callable[[], bytes]

    @classmethod
    def of(cls, recipe: Recipe, mirror: Mirror, commit: str, url: str = "") -> "Environment":
        """With `url` the image fetches the commit from there; without, it is shipped as a snapshot."""
        tree = mirror.tree_id(commit)
        snapshot = cache(lambda: mirror.pack(tree))
        texts = {
            "Dockerfile": render(__package__, "Dockerfile", recipe=recipe, fetches=bool(url)),
            "setup.sh": render(__package__, "setup.sh", recipe=recipe, tree=tree),
            _RECIPE: recipe.but(files={}, install="", build="").model_dump_json(indent=2, exclude_defaults=True),
            **{f"deps/{name}": text for name, text in recipe.files.items()},
        }
        if recipe.install:
            texts["deps/install.sh"] = render(__package__, "install.sh", recipe=recipe)
        if url:
            texts["fetch.sh"] = render(__package__, "fetch.sh", url=url, commit=commit)
        files = {name: text.encode() for name, text in texts.items()}
        return cls(files if url else {**files, PACK: snapshot()}, snapshot)

    @classmethod
    def read(cls, folder: Path, snapshot: Callable[[], bytes] = bytes) -> "Environment":
        files = read_files(folder)
        files.pop("docker-compose.yaml", None)
        if _RECIPE not in files:
            raise UserError(
                f"{folder.parent} was not built by r2e (it has no environment/{_RECIPE}): run it with Harbor"
            )
        return cls(files, (lambda: files[PACK]) if PACK in files else snapshot)

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.model_validate_json(self.files[_RECIPE])

    @cached_property
    def key(self) -> str:
        """setup.sh names the tree and checks it, so the pack need not be hashed."""
        return self._hash(lambda name: name != PACK)

    @cached_property
    def dependencies_key(self) -> str:
        """Equal for the tasks that share their dependency layers."""
        return self._hash(lambda name: name == _RECIPE or name.startswith("deps/"))

    def _hash(self, wanted: Callable[[str], bool]) -> str:
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in self.files.items() if wanted(name)})
