"""The embedded sandbox: images are folders, and there is no daemon."""

import os
import shutil
import ssl
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from r2e_assets.core import cache
from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import digest, remove_tree, share_equal_files, write_files
from r2e_assets.core.home import Home
from r2e_assets.core.records import Recipe
from r2e_assets.git.packs import FIRST_PACK
from r2e_assets.sandbox import namespaces, runtimes, start_layer
from r2e_assets.sandbox.base import Image, Sandbox
from r2e_assets.sandbox.environment import START_PATCH, Environment
from r2e_assets.sandbox.failures import set_up
from r2e_assets.sandbox.layers import Layers
from r2e_assets.sandbox.namespaces import Mount
from r2e_assets.sandbox.session import Session
from r2e_assets.sandbox.system import SERVER, System, system_for
from verifier.jail import NOBODY

INSTALL = "install it with `sudo apt-get install bubblewrap`"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_FROM_ETC = ("resolv.conf", "hosts", "ld.so.cache", "os-release", "protocols", "services")
_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "SSL_CERT_FILE": _CERTIFICATES}
_SMALL_PACK_BYTES = 16 << 20
_CHECK_TIMEOUT_SEC = 30


@dataclass
class FolderImage(Image):
    sandbox: Bubblewrap
    environment: Environment
    base: Path  # holds workspace/ and r2e/
    dependencies: Path | None
    is_cached: bool
    start: start_layer.Recording | None = None  # the first session runs the start script, and later ones replay it

    def open(self, network: bool = False) -> Session:
        session = self.sandbox.open(self.environment.recipe, _mounts(self.base, self.dependencies, "copy"), network)
        if self.environment.has_start_layer:
            with ExitStack() as unless_it_works:
                unless_it_works.push(session)
                if self.start:
                    self.start.replay(session)
                else:
                    self.start = start_layer.record(self.environment, session)
                unless_it_works.pop_all()
        return session

    def remove(self) -> None:
        if not self.is_cached:
            remove_tree(self.base)


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._bwrap = shutil.which("bwrap") or ""
        if not self._bwrap:
            raise UserError(f"bubblewrap is not installed: {INSTALL}")
        self._overlays = b"--tmp-overlay" in subprocess.run([self._bwrap, "--help"], capture_output=True).stdout
        self._layers = Layers(home)
        self._systems: dict[object, System] = {}
        self._etc = self._make_etc()
        try:
            with self.open(Recipe(), [("copy", self._etc, "/workspace")]) as session:
                done = session.exec("git --version && bwrap --version", _CHECK_TIMEOUT_SEC)
        except Fault as fault:
            if "Unknown option" in str(fault):
                raise UserError(f"{self._bwrap} is too old: r2e needs bubblewrap 0.5 or newer") from None
            raise UserError(f"{fault} (bubblewrap needs unprivileged user namespaces; see docs/security.md)") from None
        if done.code:
            raise UserError("bubblewrap's sandbox sees only /usr, so git and bwrap must come from system packages")

    def offers(self, runtime: str, version: str, image: str) -> bool:
        return runtimes.prefix(runtime, version) is not None

    def base_id(self, recipe: Recipe) -> str:
        return str(runtimes.prefix(recipe.runtime, recipe.version))

    def open(self, recipe: Recipe, mounts: list[Mount], network: bool = False) -> Session:
        """Starts a session on the recipe's programs, with these folders mounted."""
        system = self._system(recipe)
        mounts = [*system.mounts, ("ro", self._etc, "/etc"), *mounts]
        search_paths = {
            "PATH": ":".join([*recipe.path, *system.path]),
            "LD_LIBRARY_PATH": ":".join(system.library_path),
        }
        on_disk = [] if self._overlays else [target for how, _, target in mounts if how == "copy"]
        with ExitStack() as copies:
            if not self._overlays:
                mounts = [self._copied(mount, copies) for mount in mounts]
            command = namespaces.command(self._bwrap, mounts, system.masks, search_paths, network)
            command += [system.quickest_python, "-ISB", SERVER]
            connection = namespaces.start(command, copies.pop_all())
        # The recipe's values go through the session, since a command line is public.
        env = {**_ENV, **recipe.env, "PATH": search_paths["PATH"], "R2E_PYTHON": system.quickest_python}
        return Session(connection, env, (*namespaces.MEMORY_FOLDERS, *system.masks), on_disk)

    def lasting_image(self, environment: Environment) -> FolderImage:
        image = self._on_cached_base(environment)
        if not environment.has_start_layer:
            return image
        path = self.home.cached("environments", f"start-{digest(environment.key, image.base.name)}.gz")
        image.start = cache.load(path, start_layer.Recording)
        if not image.start:
            image.open().close()
            cache.store(path, image.start)
        return image

    def _on_cached_base(self, environment: Environment) -> FolderImage:
        dependencies = self._dependencies(environment)

        def fill(folder: Path) -> None:
            self._make_base(environment, dependencies, folder)
            self._share_equal_files(folder)

        key = f"base-{digest(environment.base_key, self.base_id(environment.recipe))}"
        return FolderImage(self, environment, self._layers.get(key, fill), dependencies, is_cached=True)

    def forget_failures(self) -> None:
        self._layers.forget_failures()

    def _build(self, environment: Environment) -> FolderImage:
        if environment.start_files:
            return self._on_cached_base(environment)  # its siblings need the same base
        dependencies = self._dependencies(environment)
        is_small = sum(map(len, environment.packs().values())) < _SMALL_PACK_BYTES
        base = self.home.new_scratch(in_memory=is_small and bool(environment.packs()))
        try:
            self._make_base(environment, dependencies, base)
        except BaseException:
            remove_tree(base)
            raise
        return FolderImage(self, environment, base, dependencies, is_cached=False)

    def _dependencies(self, environment: Environment) -> Path | None:
        if "deps/install.sh" not in environment.texts:
            return None
        key = digest(environment.dependencies_key, self.base_id(environment.recipe))
        return self._layers.get(key, partial(self._install, environment))

    def _share_equal_files(self, folder: Path) -> None:
        share_equal_files(folder, self.home.cached("environments", "by-content"))

    def _install(self, environment: Environment, folder: Path) -> None:
        write_files(folder, {name: data for name, data in environment.texts.items() if name.startswith("deps/")})
        with self.open(environment.recipe, [("rw", folder, "/opt/env")], network=True) as session:
            set_up(session, "bash /opt/env/deps/install.sh")
        self._share_equal_files(folder)

    def _make_base(self, environment: Environment, dependencies: Path | None, folder: Path) -> None:
        scripts = {name: environment.texts[name] for name in ("setup.sh", START_PATCH) if name in environment.texts}
        packs = environment.packs()
        write_files(folder / "r2e" / "context", {**scripts, **packs})
        (folder / "workspace").mkdir()
        if not packs:
            with self.open(Recipe(), [("rw", folder / "r2e", "/opt/r2e")], network=True) as session:
                session.put({"/tmp/fetch.sh": environment.texts["fetch.sh"]})
                set_up(session, f"bash /tmp/fetch.sh /opt/r2e/context/{FIRST_PACK}")
        with self.open(environment.recipe, _mounts(folder, dependencies, "rw"), network=True) as session:
            set_up(session, "bash /opt/r2e/context/setup.sh && rm -r /opt/r2e/context")

    def _system(self, recipe: Recipe) -> System:
        key = (recipe.runtime, recipe.version, recipe.system_packages, recipe.tools)
        if key not in self._systems:
            self._systems[key] = system_for(self.home, recipe)
        return self._systems[key]

    def _copied(self, mount: Mount, copies: ExitStack) -> Mount:
        """Makes a real copy, where bubblewrap is too old for overlays."""
        how, source, target = mount
        if how != "copy":
            return mount
        copy = copies.enter_context(self.home.scratch())
        subprocess.run(["cp", "-a", "--reflink=auto", f"{source}/.", copy], check=True)
        return "rw", copy, target

    def _make_etc(self) -> Path:
        """Makes the sandbox's /etc, which has what programs need and nothing about the user."""
        host = {name: Path("/etc", name) for name in _FROM_ETC}
        host[_CERTIFICATES.removeprefix("/etc/")] = _trusted_certificates()
        files = {name: path.read_bytes() for name, path in host.items() if path.is_file()}
        files["passwd"] = f"root:x:0:0::/root:/bin/sh\nnobody:x:{NOBODY}:{NOBODY}::/nonexistent:/bin/sh\n".encode()
        files["group"] = f"root:x:0:\nnogroup:x:{NOBODY}:\n".encode()
        folder = self.home.new_scratch()
        write_files(folder, files)
        return folder


def _mounts(base: Path, dependencies: Path | None, how: str) -> list[Mount]:
    mounts = [(how, base / "workspace", "/workspace"), (how, base / "r2e", "/opt/r2e")]
    return [*mounts, ("copy", dependencies, "/opt/env")] if dependencies else mounts


def _trusted_certificates() -> Path:
    """The system's come before the interpreter's: conda's Python has a bundle of its own, which lacks local ones."""
    if Path(_CERTIFICATES).exists() and "SSL_CERT_FILE" not in os.environ:
        return Path(_CERTIFICATES)
    return Path(ssl.get_default_verify_paths().cafile or _CERTIFICATES)
