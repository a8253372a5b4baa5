"""Which of a folder's files are copied at submission, and which are linked."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from stoker.runtime.credentials import holds_credentials
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.spec.limits import MAX_CODE_BYTES, MAX_CODE_FILES

_LARGE_BYTES = 10 * 2**20
_MANY_FILES = 1000
# So that a dataset's class folders are not each looked into.
_MANY_BULK_FOLDERS = 20
_OWN_IGNORE_FILE = ".stokerignore"
_LEFT_OUT = {".git", "__pycache__"}
_CODE = (".py", ".sh")
_SETTINGS = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin")

Rules = list[tuple[Path, GitIgnoreSpec]]


@dataclass
class Snapshot:
    files: list[Path] = field(default_factory=list)
    linked: list[Path] = field(default_factory=list)
    size: int = 0
    has_code: bool = False
    bulk_folders: int = 0

    @property
    def is_bulk(self) -> bool:
        """Data rather than code: large with no code in it, or too large to copy whatever it holds."""
        if self.has_code:
            return self.size > MAX_CODE_BYTES / 2 or len(self.files) > MAX_CODE_FILES / 2
        is_many = len(self.files) + len(self.linked) > _MANY_FILES or self.bulk_folders > _MANY_BULK_FOLDERS
        return is_many or self.size > _LARGE_BYTES

    def unless_linked(self) -> "Snapshot | None":
        """None for a folder that is linked as a whole."""
        return None if self.is_bulk or (self.linked and not self.files) else self


def take_snapshot(root: Path, *, sources: Collection[Path] = (), in_place: Collection[Path] = ()) -> Snapshot:
    """`sources` are folders that Python imports from, copied even if ignored. What is `in_place` is left out."""
    snapshot = _walk(root, _rules_above(root), {Home().path, *in_place}, sources, is_root=True)
    if snapshot.size > MAX_CODE_BYTES or len(snapshot.files) > MAX_CODE_FILES:
        raise StokerError(
            f"{root} holds {snapshot.size >> 20} MB in {len(snapshot.files):,} files to copy, and the limit is "
            f"{MAX_CODE_BYTES >> 20} MB in {MAX_CODE_FILES:,}. Submit from your project's own folder, "
            "or list what is not code in .stokerignore, which links it instead."
        )
    return snapshot


def code_beside(
    root: Path, sources: Collection[Path], scripts: Collection[Path], in_place: Collection[Path]
) -> dict[Path, list[Path]]:
    """Code outside `root` that a run may use, by folder: the rest of its repository, and of `sources` and `scripts`."""
    # A home folder that is kept in git is no project.
    tops = {*sources, *scripts, _repository(root)}
    left_out, found = {Home().path, root, *in_place}, {}
    for top in sorted(top for top in tops - {Path.home()} if not any(map(top.is_relative_to, left_out))):
        if top.is_file():
            found[top] = [top]
        elif snapshot := _walk(top, _rules_above(top), left_out, sources).unless_linked():
            is_package = top in sources and not root.is_relative_to(top)
            files = [path for path in snapshot.files if is_package or path.suffix in (*_CODE, *_SETTINGS)]
            found[top] = [path for path in files if path.is_file()]
    return found


def git_state(root: Path) -> list[Path]:
    """The files that say which commit is checked out. With links to the rest of .git, a run's `git` answers as now."""
    git = _repository(root) / ".git"
    if git.parent == Path.home() or not os.access(head := git / "HEAD", os.R_OK):
        return []
    branch = git / head.read_text(errors="replace").removeprefix("ref:").strip()
    is_loose = branch.is_relative_to(git / "refs") and branch.is_file()
    files = (head, git / "index", branch if is_loose else git / "packed-refs")
    return [path for path in files if os.access(path, os.R_OK) and path.stat().st_size <= _LARGE_BYTES]


def _repository(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def data_files(root: Path, linked: Path, *, however_small: bool = False) -> tuple[list[Path], list[Path]]:
    """What to send of a linked path, for a server that cannot follow the link, and the secrets that stay behind."""
    folders = [folder for folder in reversed(linked.parents) if folder.is_relative_to(root)]
    rules = [rule for folder in folders for rule in _rules_in(folder, [_OWN_IGNORE_FILE])]
    secrets: list[Path] = []
    files = list(_sendable(linked, rules, (Home().path,), secrets))
    is_bulk = len(files) > _MANY_FILES or sum(path.stat().st_size for path in files) > _LARGE_BYTES
    return files if is_bulk or however_small else [], secrets


def _sendable(path: Path, rules: Rules, above: tuple[Path, ...], secrets: list[Path]) -> Iterator[Path]:
    if _is_hidden(path) or _is_ignored(path, path.is_dir(), rules):
        return
    if _is_secret(path, path.is_symlink()):
        secrets.append(path)
    elif path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in above and not _is_environment(path):
        rules = rules + _rules_in(path, [_OWN_IGNORE_FILE])
        for inner in path.iterdir():
            yield from _sendable(inner, rules, (*above, path.resolve()), secrets)


def _walk(
    folder: Path, rules: Rules, left_out: set[Path], sources: Collection[Path], *, is_root: bool = False
) -> Snapshot:
    """But for the root's, it ends as soon as the folder has proved to be bulk."""
    rules = rules + _rules_in(folder)
    # Code first, so that it is known early whether this is a folder of data.
    entries = sorted(os.scandir(folder), key=lambda entry: (not entry.name.endswith(_CODE), entry.is_dir(), entry.name))
    snapshot = Snapshot()
    for entry in entries:
        path = folder / entry.name
        if entry.name in _LEFT_OUT or path in left_out or not (entry.is_dir() or entry.is_file()):
            continue
        stays = _stays_in_place(path, entry, rules)
        walked = None if stays or entry.is_file() else _walk(path, rules, left_out, sources)
        snapshot.bulk_folders += bool(walked and walked.is_bulk)
        inner = walked and walked.unless_linked()
        if not inner and entry.is_dir() and any(source.is_relative_to(path) for source in sources):
            inner = _way_to_sources(path, left_out, sources)
        if inner:
            # An empty folder is copied too, since a script may expect to write into it.
            snapshot.files += inner.files or ([] if inner.linked else [path])
            snapshot.linked += inner.linked
            snapshot.size += inner.size
            snapshot.has_code |= inner.has_code
        elif stays or entry.is_dir():
            snapshot.linked.append(path)
        else:
            snapshot.files.append(path)
            snapshot.size += entry.stat().st_size
            snapshot.has_code |= entry.name.endswith(_CODE)
        if not is_root and snapshot.is_bulk:
            break
    return snapshot


def _way_to_sources(folder: Path, left_out: set[Path], sources: Collection[Path]) -> Snapshot:
    """Of a folder that would be linked, only the sources in it are copied, such as those that uv puts in .venv/src."""
    everything = [] if folder in sources else [(folder, GitIgnoreSpec.from_lines(["*"]))]
    return _walk(folder, everything, left_out, sources, is_root=True)


def _stays_in_place(path: Path, entry: os.DirEntry[str], rules: Rules) -> bool:
    if _is_hidden(path) or _is_ignored(path, entry.is_dir(), rules) or _is_secret(path, entry.is_symlink()):
        return True
    return entry.is_symlink() or _is_environment(path) if entry.is_dir() else entry.stat().st_size > _LARGE_BYTES


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or not os.access(path, os.R_OK)


def _is_secret(path: Path, is_link: bool) -> bool:
    # A link would be copied as the file that it leads to.
    return holds_credentials(path) or (is_link and holds_credentials(path.resolve()))


def _is_environment(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        # As text, since `relative_to` takes as long as dozens of rules.
        name = str(path).removeprefix(str(base)).lstrip("/")
        verdict = spec.check_file(f"{name}/" if is_folder else name).include
        if verdict is not None:
            return verdict
    return False


def _rules_in(folder: Path, names: Sequence[str] = (".gitignore", _OWN_IGNORE_FILE)) -> Rules:
    paths = [folder / name for name in names]
    texts = [path.read_text(encoding="utf-8-sig", errors="replace") for path in paths if path.is_file()]
    return [(folder, GitIgnoreSpec.from_lines(text.splitlines())) for text in texts]


def _rules_above(root: Path) -> Rules:
    """Those of the repository that holds `root`, unless they ignore `root` itself."""
    rules: Rules = []
    for folder in (root, *root.parents):
        if folder != root:
            rules = _rules_in(folder) + rules
        if (folder / ".git").exists():
            return [] if rules and _is_ignored(root, True, rules) else rules
    return []
