"""When a stored result may be reused: only if all that decides it is known to be the same."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Collection
from pathlib import Path

from turncoat.store.contents import Contents
from turncoat.store.sources import release_of, sources_behind
from turncoat.util.file_use import content_hash, files_named, files_read, with_kin
from turncoat.util.user_modules import PACKAGE, is_users_file

UNKNOWN = re.compile(r"unknown \((.+?)\) [0-9a-f]{32}")


def identify(*things: object) -> str:
    """The same text only for objects that are known to behave the same, in any process.

    It covers their state, the code that they reach, and the files and environment variables that
    those name. Where some of that cannot be read, the text is new each time: see `why_unknown`.
    Our own code is left to `own_build`.
    """
    return _identity(Contents(things), set())


def identify_in_use(
    thing: object, use: Callable[[], object], apart_from: Collection[object] = ()
) -> str:
    """Also covers the files that `use` reads, and leaves out what two like uses leave different.

    That is a count of calls, a clock, or a generator that nobody seeded.
    """
    with files_read():  # what is read only once is in the state from then on
        use()
    skipped = {id(each): ("skipped", each) for each in apart_from}
    before = Contents([thing], dict(skipped)).parts
    with files_read() as read:
        use()
    contents = Contents([thing], dict(skipped))
    if len(before) == len(contents.parts):
        pairs = zip(before, contents.parts, strict=True)
        contents.parts = [part if part == earlier else "varies" for earlier, part in pairs]
    return _identity(contents, read)


def why_unknown(text: str) -> str | None:
    """The reason, if the text holds an identity that will never match another."""
    return found[1] if (found := UNKNOWN.search(text)) else None


def _identity(contents: Contents, read: set[Path]) -> str:
    behind = list(sources_behind(sorted(contents.modules)))
    sources = [each for each in behind if not isinstance(each, str)]
    libraries = {each for each in behind if isinstance(each, str)}
    code = [Contents([module]) for _, module in sources]
    texts = contents.texts.union(*(each.texts for each in code))
    if reason := contents.unknown or why_unknown("\n".join(texts)):
        return f"unknown ({reason}) {uuid.uuid4().hex}"
    folders = contents.folders | {path.parent for path, _ in sources}
    files = {path for path in read if not path.is_relative_to(PACKAGE)}
    files |= {*with_kin([path for path in files if is_users_file(str(path))], folders)}
    files |= files_named(texts, folders)
    reads_variables = any(each.reads_variables for each in (contents, *code))
    outside = (
        sorted(each.parts for each in code),
        sorted(filter(None, map(release_of, libraries))),
        sorted({(path.name, found) for path in files if (found := content_hash(path))}),
        sorted((name, os.environ[name]) for name in texts & set(os.environ) if reads_variables),
    )
    text = ascii((contents.parts, outside))
    # A project is the same in another place, as on a worker's machine.
    for folder in sorted((each for each in folders if each.name), reverse=True):
        text = re.sub(re.escape(ascii(str(folder))[1:-1]) + r"(?=[/\\'])", ".", text)
    return hashlib.sha256(text.encode()).hexdigest()[:24]
