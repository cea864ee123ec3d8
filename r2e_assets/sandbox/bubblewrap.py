"""The embedded sandbox: images are folders, and there is no daemon."""

import os
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from r2e_assets.errors import Fault, UserError
from r2e_assets.files import digest, remove_tree, share_equal_files, write_files
from r2e_assets.home import Home
from r2e_assets.models import Recipe
from r2e_assets.sandbox import namespaces, runtimes
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC, MEMORY_MB, PROCESSES, Command, Sandbox, read_log, setup_failure
from r2e_assets.sandbox.environment import PACK, Environment
from r2e_assets.sandbox.namespaces import Mount
from r2e_assets.sandbox.system import System, system_for
from verifier import watch
from verifier.jail import NOBODY

INSTALL = "install it with `sudo apt-get install bubblewrap`"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_FROM_ETC = ("resolv.conf", "hosts", "ld.so.cache", "os-release", "protocols", "services")
_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "SSL_CERT_FILE": _CERTIFICATES}
_MAX_FILE_KB = 4 << 20
_SMALL_PACK_BYTES = 16 << 20


@dataclass(frozen=True)
class Image:
    recipe: Recipe
    root: Path  # holds workspace/ and r2e/
    dependencies: Path | None


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._bwrap = shutil.which("bwrap") or ""
        if not self._bwrap:
            raise UserError(f"bubblewrap is not installed: {INSTALL}")
        self._overlays = b"--tmp-overlay" in subprocess.run([self._bwrap, "--help"], capture_output=True).stdout
        self._failed: dict[str, Exception] = {}
        self._systems: dict[object, System] = {}
        self._etc = self._make_etc()
        try:
            done = self._run(Recipe(), [("copy", self._etc, "/workspace")], "git --version && bwrap --version", 30)
        except Fault as fault:
            raise UserError(f"{fault} (bubblewrap needs unprivileged user namespaces; see docs/security.md)") from None
        if done.code:
            raise UserError("bubblewrap's sandbox sees only /usr, so git and bwrap must come from system packages")

    def offers(self, runtime: str, version: str, image: str) -> bool:
        return runtimes.prefix(runtime, version) is not None

    def run(self, image: Image, command: Command) -> watch.Finished:
        mounts = [*self._mounts(image, "copy"), ("rw", command.logs, "/logs")]
        mounts += [("ro", folder, target) for target, folder in command.inputs.items()]
        recipe = image.recipe.but(env={**image.recipe.env, **command.env})
        return self._run(recipe, mounts, command.script, command.seconds, command.network)

    def _build(self, environment: Environment) -> Image:
        dependencies, pack = self._dependencies(environment), environment.snapshot() or self._fetch(environment)
        image = Image(environment.recipe, self.home.new_scratch(in_memory=len(pack) < _SMALL_PACK_BYTES), dependencies)
        try:
            write_files(image.root / "r2e" / "context", {"setup.sh": environment.files["setup.sh"], PACK: pack})
            (image.root / "workspace").mkdir()
            script = "bash /opt/r2e/context/setup.sh && rm -r /opt/r2e/context"
            self._set_up(image.recipe, self._mounts(image, "rw"), script)
        except BaseException:
            self._remove(image)
            raise
        return image

    def _remove(self, image: Image) -> None:
        remove_tree(image.root)

    def _mounts(self, image: Image, how: str) -> list[Mount]:
        mounts = [(how, image.root / "workspace", "/workspace"), (how, image.root / "r2e", "/opt/r2e")]
        return [*mounts, ("copy", image.dependencies, "/opt/env")] if image.dependencies else mounts

    def _dependencies(self, environment: Environment) -> Path | None:
        recipe = environment.recipe
        if "deps/install.sh" not in environment.files:
            return None
        key = digest(environment.dependencies_key, str(runtimes.prefix(recipe.runtime, recipe.version)))
        folder = self.home.cached("environments", key)
        with self.home.lock("environment", key):
            if key in self._failed:
                raise self._failed[key]
            if not folder.exists():
                with self.home.scratch() as scratch:
                    built = scratch / "env"
                    write_files(
                        built, {name: data for name, data in environment.files.items() if name.startswith("deps/")}
                    )
                    try:
                        self._set_up(recipe, [("rw", built, "/opt/env")], "bash /opt/env/deps/install.sh")
                    except Exception as error:
                        self._failed[key] = error
                        raise
                    share_equal_files(built, folder.parent / "by-content")
                    built.rename(folder)
        return folder

    def _fetch(self, environment: Environment) -> bytes:
        with self.home.scratch() as scratch:
            write_files(scratch, {"fetch.sh": environment.files["fetch.sh"]})
            self._set_up(Recipe(), [("rw", scratch, "/context")], f"bash /context/fetch.sh /context/{PACK}")
            return read_log(scratch, PACK) or b""

    def _set_up(self, recipe: Recipe, mounts: list[Mount], script: str) -> None:
        done = self._run(recipe, mounts, script, BUILD_TIMEOUT_SEC, network=True)
        if done.code or done.stopped:
            stopped = f"\nstopped at the cap on {done.stopped}" if done.stopped else ""
            raise setup_failure(done.output.decode(errors="replace") + stopped)

    def _run(
        self, recipe: Recipe, mounts: list[Mount], script: str, seconds: float, network: bool = False
    ) -> watch.Finished:
        system = self._system(recipe)
        env = {**_ENV, "LD_LIBRARY_PATH": ":".join(system.library_path), **recipe.env}
        env["PATH"] = ":".join([*recipe.path, *system.path])
        with ExitStack() as stack:
            mounts = [*system.mounts, ("ro", self._etc, "/etc"), *mounts]
            if not self._overlays:
                mounts = [self._copied(mount, stack) for mount in mounts]
            # The values go through a descriptor, since a command line is public and a judge's key may be among them.
            settings = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", dir=self._etc.parent))
            settings.writelines(f"--setenv\0{name}\0{value}\0" for name, value in env.items())
            settings.seek(0)
            command = namespaces.command(self._bwrap, mounts, system.masks, network)
            command += ["--args", str(settings.fileno())]
            # The first byte of output shows that the sandbox started.
            command += ["bash", "-c", f"ulimit -c 0 -f {_MAX_FILE_KB}; echo; {script}"]
            limits = watch.Limits(seconds, MEMORY_MB, PROCESSES)
            done = watch.run(command, limits, env={"PATH": os.defpath}, pass_fds=[settings.fileno()], umask=0o022)
        if done.output.startswith((b"bwrap:", b"setpriv:")) or (done.code < 0 and not done.stopped):
            raise Fault(f"the sandbox failed: {done.output.decode(errors='replace').strip() or 'it was killed'}")
        return done._replace(output=done.output.removeprefix(b"\n"))

    def _system(self, recipe: Recipe) -> System:
        key = (recipe.runtime, recipe.version, recipe.system_packages, recipe.tools)
        if key not in self._systems:
            self._systems[key] = system_for(self.home, recipe)
        return self._systems[key]

    def _copied(self, mount: Mount, stack: ExitStack) -> Mount:
        """A real copy, where bubblewrap is too old for overlays."""
        how, source, target = mount
        if how != "copy":
            return mount
        copy = stack.enter_context(self.home.scratch())
        subprocess.run(["cp", "-a", "--reflink=auto", f"{source}/.", copy], check=True)
        return "rw", copy, target

    def _make_etc(self) -> Path:
        """The sandbox's /etc: what programs need, and nothing about the user."""
        host = {name: Path("/etc", name) for name in _FROM_ETC}
        host[_CERTIFICATES.removeprefix("/etc/")] = Path(ssl.get_default_verify_paths().cafile or _CERTIFICATES)
        files = {name: path.read_bytes() for name, path in host.items() if path.is_file()}
        files["passwd"] = f"root:x:0:0::/root:/bin/sh\nnobody:x:{NOBODY}:{NOBODY}::/nonexistent:/bin/sh\n".encode()
        files["group"] = f"root:x:0:\nnogroup:x:{NOBODY}:\n".encode()
        folder = self.home.new_scratch(in_memory=True)
        write_files(folder, files)
        return folder
