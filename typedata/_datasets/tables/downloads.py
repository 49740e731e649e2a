"""The files of a URL, downloaded by fsspec to a temporary folder and then read as any others."""

import atexit
import errno
import functools
import glob
import itertools
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from typedata._datasets.tables.file_kinds import DOWNLOAD_FOLDERS, refusal
from typedata._datasets.tables.paths import refuse_table_format
from typedata._datasets.tables.scratch import needing_room, no_room, preparing
from typedata._schema.errors import TypedataError, exception_text

SILENT_SECONDS = 60
"""How long a web server may send nothing before the download fails."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REMOVER = "import shutil, sys; sys.stdin.buffer.read(1); shutil.rmtree(sys.argv[1], True)"

Listing = dict[str, dict[str, Any]]
"""What fsspec knows of each file, by its remote path."""

_downloaded: dict[tuple[int, str], tuple[Listing, Path]] = {}
"""The folder that holds a URL's files, by the id of the process and the URL."""
_numbers = itertools.count()


def local_path(given: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The path that stands for a URL, once its files are downloaded. Any other stays as it is."""
    if not isinstance(given, str) or "://" not in given or os.path.exists(given):
        return given
    remote = _Remote(given)
    if remote.scheme == "file://":
        return remote.path
    return remote.download() / remote.name_of(remote.path)


def _without_secrets(text: str) -> str:
    """A text without the passwords of its URLs, and without their queries, which hold tokens."""
    return re.sub(r"(?<=://)[^/@\s]*:[^/@\s]*@|\?[^\s']*=[^\s']*", "", text)


class _Remote:
    """A file, a folder or a glob in one of fsspec's file systems."""

    def __init__(self, url: str) -> None:
        self._url, self.scheme = url, f"{url.partition('://')[0]}://"
        self._is_web = self.scheme in ("http://", "https://")
        self._shown = _without_secrets(url)
        with self._fetching():
            import fsspec

            self._system, self.path = fsspec.url_to_fs(url, **self._options())

    def _options(self) -> dict[str, object]:
        if not self._is_web:
            return {}
        from aiohttp import ClientTimeout

        # By default it gives up on any download after five minutes.
        timeout = ClientTimeout(None, sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
        return {"client_kwargs": {"timeout": timeout}}

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        try:
            yield
        except TypedataError:
            raise
        except Exception as error:  # each file system has its own
            if getattr(error, "errno", None) in _NO_ROOM and isinstance(error, OSError):
                raise no_room(self._shown, error) from None
            cause = error.__cause__ or error
            if isinstance(cause, FileNotFoundError) or getattr(cause, "status", None) == 404:
                raise refusal(self._shown, "does not exist.") from None
            text = _without_secrets(exception_text(cause))
            raise refusal(self._shown, f"cannot be read: {type(cause).__name__}: {text}") from None

    def name_of(self, path: str) -> str:
        """The relative path that a remote one has in the folder of downloads."""
        if self._is_web:
            parts = urlsplit(path)
            path = parts.netloc.rpartition("@")[2] + unquote(parts.path)
        if ".." in PurePosixPath(path.replace("\\", "/")).parts:
            raise refusal(path, "leads out of its folder.")
        return path.strip("/")

    def download(self) -> Path:
        """The folder that holds the files. They are fetched again only if they have changed."""
        with self._fetching():
            files, key = self._listing(), (os.getpid(), self._url)
            if key in _downloaded and _downloaded[key][0] == files:
                return _downloaded[key][1]
            folder = _folder_of_process(os.getpid()) / str(next(_numbers))
            DOWNLOAD_FOLDERS[f"{folder}{os.sep}"] = self.scheme
            size = sum(info.get("size") or 0 for info in files.values())
            try:
                with preparing(f"Downloading {self._shown}", size, size) as advance:
                    for path in files:
                        self._fetch(path, folder / self.name_of(path), advance)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        _downloaded[key] = files, folder
        return folder

    def _listing(self) -> Listing:
        system, path = self._system, self.path
        system.invalidate_cache()
        if "*" in self.name_of(path) or (glob.has_magic(path) and not self._is_web):
            found = system.glob(path, detail=True)
        elif not path.endswith("/") and (info := system.info(path))["type"] == "file":
            return {path: info}
        else:
            found = {path: {"type": "directory"}}
        files = {name: info for name, info in found.items() if info["type"] == "file"}
        for folder in found.keys() - files.keys():
            files |= system.find(folder, detail=True)
        if not files:
            raise refusal(self._shown, "matches no file.")
        self._refuse_table_formats(files)
        if not self._is_web:
            return files
        # A web server's list has only names, and links to itself that sort it.
        return {name: system.info(name) for name in files if urlsplit(name).path[-1] != "/"}

    def _refuse_table_formats(self, files: Listing) -> None:
        """Look in the files' folders and in those above, whose marks would not be downloaded."""
        folders = set()
        for path in files:
            for _ in range(self.name_of(path).count("/")):
                folders.add(path := posixpath.dirname(path))
        for folder in sorted(folders):
            shown = f"{self.scheme}{self.name_of(folder)}"
            refuse_table_format(shown, functools.partial(self._holds, folder))

    def _holds(self, folder: str, pattern: str) -> bool:
        with suppress(Exception):  # a folder above may be closed to us, or no folder at all
            return bool(self._system.glob(f"{folder}/{pattern}"))
        return False

    def _fetch(self, path: str, local: Path, advance: Callable[[int], None]) -> None:
        from fsspec.callbacks import Callback

        callback = Callback()
        callback.relative_update = lambda inc=1: advance(inc)
        local.parent.mkdir(parents=True, exist_ok=True)
        self._system.get_file(path, str(local), callback=callback)


@functools.cache
def _folder_of_process(process: int) -> Path:
    """A temporary folder that goes when this process ends, even if it is killed.

    Readers need its files to have names. So a small process removes it, once its input has ended.
    """
    with needing_room("A download"):
        folder = tempfile.mkdtemp(prefix="typedata-")
    command = [sys.executable, "-I", "-S", "-c", _REMOVER, folder]
    quiet = subprocess.DEVNULL
    remover = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    atexit.register(lambda: os.getpid() == process and remover.communicate(b"."))
    return Path(folder)
