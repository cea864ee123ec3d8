"""Small projects in each language, whose last commit fixes a sum and adds its test."""

from contextlib import closing, contextmanager
from dataclasses import dataclass

from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks.trial import grade
from tests.support.drive import Generated, generate, need
from tests.support.repos import MESSAGE, Repo


@dataclass
class Graded:
    """A generated task, with its image built once."""

    repo: Repo
    made: Generated
    sandbox: object
    image: object

    def attempt(self, files):
        """The trial of a patch that writes these files."""
        patch = self.repo.patch(files) if files else b""
        result = grade(self.sandbox, self.image, self.made.task / "tests", patch, 300)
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
    with new_home() as home:
        repo = project(path, base, change)
        made = generate(repo, "commit_runtime", **settings)
        environment = Environment.read(made.task / "environment")
        with closing(open_sandbox("bubblewrap", home)) as sandbox, sandbox.image(environment) as image:
            yield Graded(repo, made, sandbox, image)


def with_override(repo, toml):
    override = repo.path.parent / "override.toml"
    override.write_text(toml)
    return generate(repo, "commit_runtime", override=str(override))
