"""MathJax, which lets the site show maths offline. It is fetched with npm, and never shipped."""

import hashlib
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from cocolib.core.files import atomic, user_folder
from cocolib.core.progress import say

_PACKAGE = "mathjax@3.2.2"
_SCRIPT = "tex-svg-full.js"
_SHA256 = "a4354ff94fd868aea0cc6eaaa79a57fda0588646fc46ee3700a349ee0a11cbe6"


def _is_mathjax(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == _SHA256


def _fetch() -> bytes:
    """The script, taken out of its npm package."""
    command = ["npm", "pack", _PACKAGE, "--silent", "--fetch-retries=0", "--fetch-timeout=30000"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(command, cwd=scratch, check=True, capture_output=True, timeout=120)
        (package,) = Path(scratch).glob("*.tgz")
        with tarfile.open(package) as archive:
            member = archive.extractfile(f"package/es5/{_SCRIPT}")
            content = member.read() if member else b""
    if not _is_mathjax(content):
        raise OSError(f"{_SCRIPT} from {_PACKAGE} has the wrong checksum")
    return content


def _script() -> bytes:
    """The script from the user's cache, into which it is fetched if need be."""
    cached = user_folder("assets") / _SCRIPT
    if not (cached.is_file() and _is_mathjax(cached.read_bytes())):
        content = _fetch()
        with atomic(cached) as partial:
            partial.write_bytes(content)
    return cached.read_bytes()


def install(folder: Path) -> dict[str, Any]:
    """Put MathJax in ``folder/vendor``, and return the Sphinx settings that use it."""
    try:
        script = _script()
    except (OSError, subprocess.SubprocessError, tarfile.TarError) as error:
        say(f"npm could not fetch MathJax ({error}). Maths will load from a public CDN.")
        return {}
    (folder / "vendor").mkdir(parents=True, exist_ok=True)
    (folder / "vendor" / _SCRIPT).write_bytes(script)
    return {"mathjax_path": f"vendor/{_SCRIPT}"}
