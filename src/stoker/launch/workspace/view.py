"""Where a path that a run's program names leads, and what must happen before the program changes it."""

import errno
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker.launch.site.stoker_originals import Originals
from stoker.launch.site.stoker_originals import is_under as is_under
from stoker.launch.workspace import links
from stoker.runtime.folders import RunFolder

_MOST_LINKS = 40


class Place(NamedTuple):
    # With a program's own links followed, and those that stand for files and folders left as they are.
    path: str
    # The way there passes through a borrowed link.
    is_within_link: bool
    # It is itself a link that stands for a file or a folder.
    stands_in: bool
    # Its name in the submitted folder itself, if a link there was followed on the way.
    in_project: str | None


class View:
    """Paths are strings here, since this runs while a program waits and `Path` would double the time."""

    def __init__(
        self,
        run: RunFolder,
        project: str | None,
        shared: dict[str, str],
        linked: dict[str, str],
        say: Callable[[str], None],
    ) -> None:
        """`project` is the submitted folder, if it is on this machine. The mappings give each link's original."""
        self.run, self.shared = run, shared
        self._top = f"{run.workspace}/"
        self._home = str(run.home.path)
        reals = {os.path.realpath(original): link for link, original in linked.items()}
        # Each link by its original.
        self.linked = {real: link for real, link in reals.items() if not is_under(self._home, [real.rstrip("/")])}
        self._in_place = [os.path.realpath(path) for path in shared.values()]
        self._project = os.path.realpath(project) if project else ""
        # The arguments of `Originals`, which a run's Pythons are given too where no call is reported.
        self.rules: dict[str, Any] = {
            "project": self._project,
            "home": self._home,
            "in_place": self._in_place,
            "record": str(run.path / "made-in-project"),
        }
        self._originals = Originals(**self.rules, say=say) if project else None

    def holds(self, path: str) -> bool:
        return path.startswith(self._top)

    def locate(self, pid: int, path: str, *, follow: bool, taking_over: bool = False) -> Place:
        """With `taking_over`, every folder on the way becomes the run's own."""
        here, todo, hops = "", path.split("/")[::-1], 0
        outermost: str | None = None
        in_project = None
        has_crossed = stands_in = False
        while todo:
            if (part := todo.pop()) in ("", "."):
                continue
            here = here.rpartition("/")[0] if part == ".." else f"{here}/{part}"
            if here in ("/proc/self", "/proc/thread-self"):
                here = f"/proc/{pid}"
            if outermost and not is_under(here, [outermost]):
                outermost = None
            if (target := links.target_of(here)) is None:
                stands_in = False
                continue
            is_last = not any(todo)
            is_borrowed = links.leads_out(target) if outermost else target.startswith("//") and self.holds(here)
            stands_in = is_borrowed or (is_last and here in self.shared)
            if is_borrowed and not is_last:
                if taking_over and os.path.isdir(here) and not self.is_in_place(here):
                    links.take_over(self.run, here)
                else:
                    outermost, has_crossed = outermost or here, True
            elif not stands_in and (follow or not is_last):
                if (hops := hops + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, path)
                if not in_project and self._originals and self._originals.holds(here):
                    in_project = os.path.normpath("/".join([here, *todo[::-1]]))
                todo += target.split("/")[::-1]
                here = "" if target.startswith("/") else here.rpartition("/")[0]
        return Place(here or "/", has_crossed, stands_in, in_project)

    def is_in_place(self, path: str) -> bool:
        """Whether it leads to something that `share` names, by whatever way."""
        return bool(self._in_place) and is_under(os.path.realpath(path), self._in_place)

    def check_original(self, path: str, *, is_removal: bool = False, mode: int | None = None) -> None:
        """For a change by a path that leads past the run's copy. The arguments are those of `Originals.check`."""
        if self._originals and self._originals.holds(path):
            copy = self.locate(0, f"{self.run.code}/{path.removeprefix(f'{self._project}/')}", follow=False)
            is_linked = copy.is_within_link or copy.stands_in
            self._originals.check(path, is_linked=is_linked, is_removal=is_removal, mode=mode)

    def note_move(self, old: str, new: str) -> None:
        if self._originals:
            self._originals.note_move(old, new)

    def made(self) -> list[str]:
        """What the run has added to the project by a full path."""
        return self._originals.added() if self._originals else []
