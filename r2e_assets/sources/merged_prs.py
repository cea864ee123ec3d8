"""Places a forge's pull requests in git's history. The forge says where each ended; git shows where it began."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from r2e_assets.clients.forge import Details, Pull, mark
from r2e_assets.clients.forge_listing import Listing
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.git.mirror import Mirror


class MergedPrs:
    def __init__(
        self, mirror: Mirror, history: Mapping[str, HistoryItem], listing: Listing, from_git: Mapping[str, HistoryItem]
    ) -> None:
        """`history` is every commit by id, and `from_git` the PRs that git recognises, by number."""
        self._mirror, self._history, self._listing, self._from_git = mirror, history, listing, from_git
        # A PR whose commits came in with another's is marked as merged by the same commit. Git's word settles it.
        landed = (pull for pull in listing.pulls.values() if pull.landed in history)
        ranked = sorted(landed, key=lambda pull: (bool(self._in_git(pull)), pull.number))
        self._pulls = {pull.landed: pull for pull in ranked}

    def items(self) -> list[HistoryItem]:
        """A number in a commit's title may be an issue's, or another fork's, so the two are matched by commit."""
        items = {key: item for key, item in self._from_git.items() if item.head not in self._pulls}
        for head, pull in self._pulls.items():
            key = str(pull.number)
            items[key] = (self._in_git(pull) or self._history[head]).replace(key=key, title=pull.title)
        return sorted(items.values(), key=lambda item: int(item.key), reverse=True)

    def earliest(self, items: Iterable[HistoryItem]) -> datetime:
        """Returns when the first of their commits landed."""
        commits = (commit for item in items if item.head in self._pulls for commit in self._extent(item)[0])
        return min((self._history[commit].date for commit in commits), default=datetime.max.replace(tzinfo=UTC))

    def complete(self, item: HistoryItem) -> HistoryItem | None:
        """Returns the item with the forge's text and its true base, or None if that cannot be told."""
        if not (pull := self._pulls.get(item.head)):
            return item
        own, bases = self._extent(item)
        if len(bases) != 1:
            return None
        texts = {"linked_issue": self._details(item).issue, "pr_body": pull.body}
        item = item.replace(base=bases[0], texts={source: text for source, text in texts.items() if text})
        return item.replace(body="", facts={"pr_commits": len(own)}) if len(own) > 1 else item

    def _extent(self, item: HistoryItem) -> tuple[set[str], list[str]]:
        """Returns the commits that a PR put on the branch, and those that they were put on.

        One parent does not tell a squash from a rebase, and a count of commits does not either: a rebase drops some.
        """
        details = self._details(item)
        if details.commit_count < 2 or (item.is_merge and item.head not in details.commits):
            return {item.head}, [item.base]
        marks, own, below, todo = list(details.commits.values()), set[str](), set[str](), [item.head]
        while todo:
            if (commit := todo.pop()) in own:
                continue
            seconds, parents, subject = self._mirror.run("log", "-1", "--format=%at%n%P%n%s", commit, "--").split(
                b"\n", 2
            )
            found = mark(datetime.fromtimestamp(min(int(seconds or 0), 2**33), UTC), subject.decode(errors="replace"))
            # A fast-forward keeps every commit's id, and a rebase none.
            kept = commit in details.commits
            is_own = kept if item.head in details.commits else not kept and found in marks and b" " not in parents
            if is_own and (commit == item.head or commit not in self._pulls):
                own.add(commit)
                todo += parents.decode().split()
                if found in marks:
                    marks.remove(found)
            else:
                below.add(commit)
        if not own:
            return {item.head}, [item.base]
        if details.commit_count > len(details.commits) and len(own) > 1:
            return own, []
        if len(below) > 1:  # a branch that was fast-forwarded may have merged its target on the way
            return own, self._mirror.text("merge-base", "--independent", *below).split()
        return own, list(below) or [""]

    def _details(self, item: HistoryItem) -> Details:
        return self._listing.details(self._pulls[item.head].number)

    def _in_git(self, pull: Pull) -> HistoryItem | None:
        item = self._from_git.get(str(pull.number))
        return item if item and item.head == pull.landed else None
