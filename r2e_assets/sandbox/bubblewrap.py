"""The embedded sandbox: namespaces over the host's /usr, with no daemon."""

import os
import shutil
import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from r2e_assets.errors import Fault, UserError
from r2e_assets.home import Home, digest, remove_tree, share_equal_files, write_files
from r2e_assets.models import Recipe
from r2e_assets.sandbox import runtimes
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC, MEMORY_MB, PROCESSES, Command, Sandbox, read_log, setup_failure
from r2e_assets.sandbox.environment import PACK, Environment
from verifier import watch
from verifier.jail import NOBODY

INSTALL = "install it with `sudo apt-get install bubblewrap`"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_FROM_ETC = ("resolv.conf", "hosts", "ld.so.cache", "os-release", "protocols", "services", "mime.types")
_NOT_IN_AN_IMAGE = ("site-packages", "test")
_MAX_FILE_KB = 4 << 20
_SMALL_PACK_BYTES = 16 << 20

Mount = tuple[str, Path, str]  # how ("ro", "rw" or "copy"), the host's path, the sandbox's path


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
        _check_packages(recipe)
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
        system, masks, env = _system(recipe.runtime, recipe.version, bool(recipe.tools))
        env = {**env, **recipe.env, "PATH": ":".join([*recipe.path, env["PATH"]])}
        copies = []
        flags = ["--unshare-all", "--die-with-parent", "--new-session", "--hostname", "localhost"]
        flags += ["--uid", str(NOBODY), "--gid", str(NOBODY), *(["--share-net"] if network else [])]
        flags += [*_programs(), "--proc", "/proc", "--dev", "/dev"]
        flags += ["--size", str(MEMORY_MB << 20), "--tmpfs", "/tmp"]
        # Root would still be root to the kernel in a user namespace. So it becomes nobody first, after an outer
        # bwrap has put each folder where nobody can reach it.
        as_root = os.geteuid() == 0
        # It has a process namespace too, since it could not signal nobody when it dies. The inner one may mount
        # /proc only while some copy of it is wholly visible.
        outer = [self._bwrap, "--die-with-parent", "--unshare-pid", *_programs(), "--proc", "/proc", "--dev", "/dev"]
        outer += ["--dir", "/tmp", "--perms", "755", "--dir", "/mnt", "--bind", "/proc", "/mnt/proc"]
        for number, (how, source, target) in enumerate([("ro", self._etc, "/etc"), *system, *mounts]):
            if how == "copy" and not self._overlays:
                copies.append(self.home.new_scratch())
                subprocess.run(["cp", "-a", "--reflink=auto", f"{source}/.", copies[-1]], check=True)
                how, source = "rw", copies[-1]
            if as_root:
                if how == "rw" and source.stat().st_uid != NOBODY:
                    _give_away(source)
                outer += ["--bind", str(source), f"/mnt/{number}"]
                source = Path(f"/mnt/{number}")
            if how == "copy":
                flags += ["--overlay-src", str(source), "--tmp-overlay", target]
            else:
                flags += ["--bind" if how == "rw" else "--ro-bind", str(source), target]
        flags += [word for mask in masks for word in ("--tmpfs", mask)]
        flags += ["--dir", "/workspace", "--chdir", "/workspace", "--clearenv"]
        # The values go through a descriptor, since a command line is public and a judge's key may be among them.
        settings, name = tempfile.mkstemp(dir=self._etc.parent)
        os.unlink(name)
        os.write(settings, "".join(f"--setenv\0{name}\0{value}\0" for name, value in env.items()).encode())
        os.lseek(settings, 0, os.SEEK_SET)
        # The first byte of output shows that the sandbox started.
        command = [
            self._bwrap,
            *flags,
            "--args",
            str(settings),
            "bash",
            "-c",
            f"ulimit -c 0 -f {_MAX_FILE_KB}; echo; {script}",
        ]
        if as_root:
            command = [*outer, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]
        try:
            limits = watch.Limits(seconds, MEMORY_MB, PROCESSES)
            done = watch.run(command, limits, env={"PATH": os.defpath}, pass_fds=[settings], umask=0o022)
        finally:
            os.close(settings)
            for copy in copies:
                remove_tree(copy)
        if done.output.startswith((b"bwrap:", b"setpriv:")) or (done.code < 0 and not done.stopped):
            raise Fault(f"the sandbox failed: {done.output.decode(errors='replace').strip() or 'it was killed'}")
        return done._replace(output=done.output.removeprefix(b"\n"))

    def _make_etc(self) -> Path:
        """The sandbox's /etc: what programs need, and nothing about the user."""
        host = {name: Path("/etc", name) for name in _FROM_ETC}
        host[_CERTIFICATES.removeprefix("/etc/")] = Path(ssl.get_default_verify_paths().cafile or _CERTIFICATES)
        files = {name: path.read_bytes() for name, path in host.items() if path.is_file()}
        files["passwd"] = f"root:x:0:0::/root:/bin/sh\nnobody:x:{NOBODY}:{NOBODY}::/nonexistent:/bin/sh\n".encode()
        files["group"] = f"root:x:0:\nnogroup:x:{NOBODY}:\n".encode()
        folder = self.home.new_scratch(in_memory=True)
        write_files(folder, {**files, "alternatives/.keep": b""})
        return folder


@cache
def _programs() -> list[str]:
    flags = ["--ro-bind", "/usr", "/usr"]
    for top in ("/bin", "/sbin", "/lib", "/lib64"):
        flags += ["--symlink", os.readlink(top), top] if os.path.islink(top) else ["--ro-bind-try", top, top]
    return flags


@cache
def _system(name: str, version: str, with_uv: bool) -> tuple[list[Mount], list[str], dict[str, str]]:
    """What stands in for the base image: its mounts, the folders to hide, and its environment."""
    mounts: list[Mount] = [("ro", Path(find_uv_bin()), "/opt/runtime/uv")] if with_uv else []
    mounts += [("ro", path, str(path)) for path in [Path("/etc/alternatives")] if path.is_dir()]
    # The host's own packages may hold a released copy of the project.
    masks = [path for path in ("/usr/local", "/usr/lib/python3/dist-packages") if os.path.isdir(path)]
    path, libraries = [], []
    for runtime, wanted in {"python": "", name: version}.items():
        prefix = runtimes.prefix(runtime, wanted)
        if not prefix:
            raise Fault(f"this machine has no {runtime} {wanted}, which the task needs: install it, or use Docker")
        inside = "/usr" if prefix == Path("/usr") else f"/opt/runtime/{runtime}"
        if inside != "/usr":
            mounts.append(("ro", prefix, inside))
            path.append(f"{inside}/bin")
        if runtime == "python":
            masks += [
                f"{inside}/{each.relative_to(prefix)}"
                for each in prefix.glob("lib/python3*/*")
                if each.name in _NOT_IN_AN_IMAGE
            ]
            libraries += [f"{inside}/lib"] if inside != "/usr" and any(prefix.glob("lib/libpython3*.so*")) else []
    env = {"HOME": "/tmp", "LANG": "C.UTF-8", "SSL_CERT_FILE": _CERTIFICATES, "LD_LIBRARY_PATH": ":".join(libraries)}
    return mounts, masks, {**env, "PATH": ":".join([*path, "/opt/runtime", "/usr/bin", "/bin"])}


def _check_packages(recipe: Recipe) -> None:
    if recipe.system_packages and shutil.which("dpkg"):
        missing = [
            name
            for name in recipe.system_packages
            if subprocess.run(["dpkg", "-s", name], capture_output=True).returncode
        ]
        if missing:
            raise Fault(f"bubblewrap uses this machine's packages: install {' '.join(missing)}, or use Docker")


def _give_away(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in (".", *names):
            os.lchown(f"{parent}/{name}", NOBODY, NOBODY)
