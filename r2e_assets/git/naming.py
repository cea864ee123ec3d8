"""Gives each repository a name that no other has in this R2E_HOME. Task ids and partitions go by that name."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest, write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Source
from r2e_assets.git.addresses import local_git, parse, safe_name
from r2e_assets.git.command import GitError

_MAX_NAME_CHARS = 200
_REMEDY = "delete it, and give its repository to `r2e generate` again, with --name if it had one"


def lookup(home: Home, name: str) -> Source | None:
    path = _path(home, name)
    return Source.from_file(path, _REMEDY) if len(name) < _MAX_NAME_CHARS and path.is_file() else None


def register(home: Home, text: str, name: str = "") -> Source:
    with registering(home) as registry:
        return registry.register(text, name)


@contextmanager
def registering(home: Home) -> Iterator[Registry]:
    with home.lock("sources"):
        yield Registry(home)


def save(home: Home, source: Source) -> None:
    write_atomic(_path(home, source.name), source.model_dump_json())


def stored_sources(home: Home) -> list[Source]:
    return [Source.from_file(path, _REMEDY) for path in sorted(home.sources.glob("*.json"))]


class Registry:
    """The repositories that this home knows. Open it with `registering`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._known = {source.slug: source for source in stored_sources(home)}

    def register(self, text: str, name: str = "") -> Source:
        """Parses `text`, and remembers it under `name`, or the name that it had, or a new one."""
        source = parse(text)
        earlier = _same_among(list(self._known.values()), source)
        if name:
            source = source.replace(name=_checked(name), is_named_by_user=True)
            self._check_free(source, earlier)
            for other in earlier:
                self._remember(other.replace(is_named_by_user=False))
        elif earlier:
            best = max(earlier, key=lambda known: (known.is_named_by_user, known.location == source.location))
            source = source.replace(name=best.name, is_named_by_user=best.is_named_by_user)
        source = _with_commits(source, earlier)
        if not name and not earlier and source.slug in self._known:
            suffix = digest(_address(source) if source.site else [source.location, source.last_commit])[:6]
            source = source.replace(name=f"{source.name}-{suffix}")
        self._remember(source)
        return source

    def _check_free(self, source: Source, earlier: list[Source]) -> None:
        """Refuses the name of another repository, unless that one is gone from its folder."""
        holder = self._known.get(source.slug)
        if holder and holder not in earlier and holder.location != source.location and not _is_gone(holder):
            raise UserError(f"--name {source.name} is already the name of {holder.location}: choose another")

    def _remember(self, source: Source) -> None:
        if self._known.get(source.slug) != source:
            save(self._home, source)
            self._known[source.slug] = source


def _path(home: Home, name: str) -> Path:
    return home.sources / f"{name.replace('/', '__')}.json"


def _checked(name: str) -> str:
    halves = name.strip().split("/")
    if len(halves) != 2 or any(half != safe_name(half) for half in halves):
        raise UserError(f"--name {name!r} is not OWNER/NAME, each of up to 60 letters, digits, dots, - and _")
    return "/".join(halves)


def _same_among(known: list[Source], source: Source) -> list[Source]:
    """Returns those that are this repository: by their origin, or else by their place and their commits."""
    if source.site:
        return [each for each in known if _address(each) == _address(source)]
    local = [each for each in known if not each.site]
    held = _held(source, {commit for each in local for commit in (each.first_commit, each.last_commit) if commit})

    def is_same(each: Source) -> bool:
        if each.location == source.location:
            return not each.last_commit or not held.isdisjoint({each.first_commit, each.last_commit})
        # A fork shares its first commit, so a clone that has moved must hold the last one that we saw.
        return each.last_commit in held and _is_gone(each)

    return list(filter(is_same, local))


def _address(source: Source) -> str:
    return f"{urlsplit(source.site).hostname}/{source.project.lower()}" if source.site else ""


def _is_gone(source: Source) -> bool:
    """Tells whether a clone has left its folder, which another repository may have taken since."""
    if source.last_commit:
        return not _held(source, {source.last_commit})
    return source.is_local and not Path(source.location).exists()


def _held(source: Source, commits: set[str]) -> set[str]:
    """Returns those of the commits that the clone has."""
    names = "".join(f"{commit}\n" for commit in commits).encode()
    with suppress(GitError):
        return commits & set(
            local_git(source.location, "cat-file", "--batch-check=%(objectname)", data=names).splitlines()
        )
    return set()


def _with_commits(source: Source, earlier: list[Source]) -> Source:
    if source.site:
        return source
    with suppress(GitError):  # an empty repository has none
        first = next((known.first_commit for known in earlier if known.first_commit), "")
        first = first or local_git(source.location, "rev-list", "--max-parents=0", "HEAD").split()[-1]
        return source.replace(first_commit=first, last_commit=local_git(source.location, "rev-parse", "HEAD"))
    return source
