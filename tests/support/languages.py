"""Small projects in each language, whose last commit fixes a sum and adds its test."""

from contextlib import contextmanager
from dataclasses import dataclass

from r2e_assets.core.files import read_files
from r2e_assets.tasks.trial import grade
from tests.support.drive import Generated, generate, image_of, need, shell
from tests.support.repos import MESSAGE, Repo


@dataclass
class Graded:
    """A generated task, with its image built once."""

    repo: Repo
    made: Generated
    image: object

    def attempt(self, files):
        """The trial of a patch that writes these files."""
        patch = self.repo.patch(files) if files else b""
        result = grade(self.image, read_files(self.made.task / "tests"), patch, 300)
        assert result.error is None, result.log
        assert "does not apply" not in result.log
        return result


def project(path, base, change):
    repo = Repo(path)
    repo.commit("Start", base)
    repo.commit(MESSAGE, change)
    return repo


@contextmanager
def graded(new_home, path, tool, base, change, **settings):
    need(tool)
    with new_home():
        repo = project(path, base, change)
        made = generate(repo, "commit_runtime", **settings)
        with image_of(made.task) as image:
            yield Graded(repo, made, image)


def from_a_login_shell(task, command, sandbox):
    if sandbox == "docker":
        need("docker")
    return shell(task, f"bash --login -c '{command}'", sandbox)


def with_override(repo, toml):
    override = repo.path.parent / "override.toml"
    override.write_text(toml)
    return generate(repo, "commit_runtime", override=str(override))
