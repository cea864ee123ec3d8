"""What stands in for a base image under bubblewrap: the host's /usr, less what the image would not have.

Otherwise a test that needs one of the host's programs, libraries or locales would be graded, and then fail a correct
fix in the image. The stand-in is a folder of links into the host's /usr, which is mounted out of the way.
"""

import os
import re
import subprocess
import sysconfig
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import translate
from pathlib import Path

from uv import find_uv_bin

from r2e_assets.core import cache
from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest
from r2e_assets.core.home import Home
from r2e_assets.core.records import Recipe
from r2e_assets.sandbox import runtimes
from r2e_assets.sandbox.namespaces import Mount
from r2e_assets.sandbox.packages import COMPILERS, files_of
from r2e_assets.sandbox.session import SERVER_SOURCE

SERVER = "/opt/runtime/server.pyc"
_USR, _HOST = Path("/usr"), "/usr/.host"
_PROGRAMS = ("bin", "sbin")
_LIBRARIES = ("lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH') or 'none'}")
_FILTERED = (*_PROGRAMS, *_LIBRARIES, "lib/locale", "share", "local")
_DATA = re.compile(
    r"lib/locale/C\.(utf8|UTF-8)|share/(ca-certificates|git-core|nodejs|perl5?|pkgconfig|terminfo|zoneinfo|go.*)"
)
_SHARED_OBJECT = re.compile(r"lib.*\.so(\.[\d.]+)?")
_C_RUNTIME = re.compile(r"lib(anl|c|dl|gcc_s|m|mvec|nsl|nss_\w+|pthread|resolv|rt|stdc\+\+|util)(-[\d.]+)?\.so.*")
_TOOLCHAIN = re.compile(r"python3[\d.]*|node_modules|nodejs|go(lang)?[-\d.]*|rust\w*|gcc|git-core|[\w-]+-linux-\w+")
_SOURCE, _BUNDLES = (".py", ".js", ".go", ".rs"), ".bundles"
_HELPERS = ("lib/git-core/git-*http*", "libexec/git-core/git-*http*", "lib*/gcc/*/*/cc1*")


@dataclass(frozen=True)
class System:
    mounts: tuple[Mount, ...]
    masks: tuple[str, ...]  # folders to show as empty
    path: tuple[str, ...]
    library_path: tuple[str, ...]
    quickest_python: str  # of any version, for the session's server and the verifier


def system_for(home: Home, recipe: Recipe) -> System:
    prefixes = {}
    for runtime, version in {"python": "", recipe.runtime: recipe.version}.items():
        if not (found := runtimes.prefix(runtime, version)):
            raise Fault(f"this machine has no {runtime} {version}, which the task needs: install it, or use Docker")
        prefixes[runtime] = found
    links = _links(home, recipe, prefixes["python"])
    mounts: list[Mount] = [("ro", links, "/usr"), ("ro", _USR, _HOST)]
    if recipe.tools:
        mounts.append(("ro", Path(find_uv_bin()), "/opt/runtime/uv"))
    places = {runtime: f"/opt/runtime/{runtime}" for runtime, prefix in prefixes.items() if prefix != _USR}
    for runtime, place in places.items():
        mounts += _runtime_mounts(home, runtime, prefixes[runtime], place)
    # The host's own packages may hold a released copy of the project.
    bundles = ("local", "lib/python3/dist-packages", *(links / _BUNDLES).read_text().splitlines())
    masks = [f"{_HOST}/{name}" for name in bundles if (_USR / name).is_dir()]
    python, place = prefixes["python"], places.get("python", _HOST)
    for name in ("site-packages", "test"):
        masks += [f"{place}/{each.relative_to(python)}" for each in python.glob(f"lib*/python3*/{name}")]
    is_shared = "python" in places and any(python.glob("lib/libpython3*.so*"))
    path = (*(f"{each}/bin" for each in places.values()), "/opt/runtime", "/usr/bin", "/bin")
    has_system_python = runtimes.prefix("python", "") == _USR
    mounts.append(("ro", _compiled_server(home, (_USR if has_system_python else python) / "bin/python3"), SERVER))
    quickest_python = "/usr/bin/python3" if has_system_python else f"{place}/bin/python3"
    return System(tuple(mounts), tuple(masks), path, (f"{place}/lib",) if is_shared else (), quickest_python)


def _runtime_mounts(home: Home, runtime: str, prefix: Path, place: str) -> list[Mount]:
    """Of a shared prefix it shows only the runtime's parts, so that other programs there stay off the path."""
    parts = [part for part in runtimes.known()[runtime].parts if (prefix / part).exists()]
    if prefix != _USR / "local" or not parts:
        return [("ro", prefix, place)]
    frame = home.new_scratch()
    mounts: list[Mount] = [("ro", frame, place)]
    for part in parts:
        source, target = prefix / part, frame / part
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            target.symlink_to(source.readlink())
        else:
            (target.mkdir if source.is_dir() else target.touch)()
            mounts.append(("ro", source, f"{place}/{part}"))
    for folder, _, _ in frame.walk():
        folder.chmod(0o755)
    return mounts


def _compiled_server(home: Home, python: Path) -> Path:
    """Returns the session server as this interpreter's bytecode. To compile it would be a fifth of each start."""
    kept = home.cached("environments", f"server-{digest(SERVER_SOURCE, python, python.stat().st_mtime_ns)}")
    file = home.new_scratch() / "server.pyc"
    if bytecode := cache.load(kept, str):
        file.write_bytes(bytes.fromhex(bytecode))
    else:
        file.with_suffix(".py").write_text(SERVER_SOURCE)
        script = "import py_compile, sys; py_compile.compile(*sys.argv[1:], doraise=True)"
        subprocess.run([python, "-ISc", script, file.with_suffix(".py"), file, SERVER], check=True)
        cache.store(kept, file.read_bytes().hex())
    file.chmod(0o644)
    return file


def _links(home: Home, recipe: Recipe, python: Path) -> Path:
    lists = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
    is_slim = recipe.runtime == "python"  # the other languages' images hold most of Debian's common libraries
    globs = ["bwrap", *lists["always"].split(), *runtimes.known()[recipe.runtime].programs]
    if not is_slim or COMPILERS in recipe.system_packages:
        globs += lists["compilers"].split()
    changed = [(_USR / name).stat().st_mtime_ns for name in _FILTERED if (_USR / name).exists()]
    key = digest(Path(__file__).read_text(), globs, recipe.system_packages, python, changed)
    folder = home.cached("environments", f"usr-{key}")
    with home.lock("usr", key):
        if not folder.exists():
            with home.scratch() as scratch:
                built = scratch / "usr"
                for name in ("", ".host", *filter(_is_folder, _FILTERED)):
                    (built / name).mkdir()
                    (built / name).chmod(0o755)
                packaged = files_of(recipe.system_packages)
                shown = list(_shown(globs, packaged, python if is_slim else None))
                (built / _BUNDLES).write_text("\n".join(_bundles(shown, packaged)))
                for entry in shown:
                    target = re.sub("^/usr/", f"{_HOST}/", os.path.realpath(entry))
                    (built / entry.relative_to(_USR)).symlink_to(entry.readlink() if _is_alias(entry) else target)
                folder.parent.mkdir(parents=True, exist_ok=True)
                built.rename(folder)
    return folder


def _shown(globs: list[str], packaged: set[str], python: Path | None) -> Iterator[Path]:
    """Yields the entries of /usr to show. With `python`, the only libraries are those that it and the programs load."""
    listed = re.compile("|".join(map(translate, globs)))
    programs = {each for each in _entries(_PROGRAMS) if listed.match(each.name) or os.path.realpath(each) in packaged}
    yield from programs
    loaded = set(packaged)
    if python:
        helpers = (each for pattern in _HELPERS for each in _USR.glob(pattern))
        loaded |= _loaded_by([*programs, *helpers, *python.glob("bin/python3"), *python.glob("lib*/*/lib-dynload/*")])
    for entry in _entries(_LIBRARIES):
        optional = python and _SHARED_OBJECT.fullmatch(entry.name) and not _C_RUNTIME.fullmatch(entry.name)
        if not optional or os.path.realpath(entry) in loaded:
            yield entry
    data = _entries(["lib/locale", "share"])
    yield from (each for each in data if _DATA.fullmatch(str(each.relative_to(_USR))) or str(each) in packaged)
    yield from _entries([""])


def _bundles(shown: list[Path], packaged: set[str]) -> Iterator[str]:
    """Yields the folders of the host's other applications, which carry libraries of their own as source."""
    used = {*packaged, *(os.path.realpath(each) for each in shown if each.parent.name != "lib" or each.is_file())}
    for folder in _entries(["lib", "share"]):
        if folder.is_symlink() or _TOOLCHAIN.fullmatch(folder.name):
            continue
        is_used = any(f"{path}/".startswith(f"{folder}/") for path in used)
        if not is_used and any(name.endswith(_SOURCE) for _, _, names in os.walk(folder) for name in names):
            yield str(folder.relative_to(_USR))


def _is_folder(name: str) -> bool:
    return (_USR / name).is_dir() and not (_USR / name).is_symlink()


def _is_alias(entry: Path) -> bool:
    """Tells whether the entry stands for a folder that we filter, as /usr/lib64 does on some systems."""
    return str(entry.relative_to(_USR)) in _FILTERED


def _entries(folders: Iterable[str]) -> list[Path]:
    found = (each for name in filter(_is_folder, folders) for each in (_USR / name).iterdir())
    return [each for each in found if not _is_alias(each) or each.is_symlink()]


def _loaded_by(files: Iterable[Path]) -> set[str]:
    listing = subprocess.run(["ldd", *{each.resolve() for each in files}], capture_output=True, text=True).stdout
    return {os.path.realpath(path) for path in re.findall(r"=> (/\S+)", listing)}
