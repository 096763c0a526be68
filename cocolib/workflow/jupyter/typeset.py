"""The PDF: LaTeX is optional, so it is looked for before any chapter runs."""

import re
import shutil
import subprocess
from pathlib import Path

from cocolib.workflow.ownership import Folder

FILE = "cocolib.pdf"
_LOG = "failed/latex.log"
_INSTALL = (
    "On Debian or Ubuntu: apt-get install latexmk texlive-xetex texlive-latex-extra "
    "texlive-fonts-recommended tex-gyre fonts-freefont-otf"
)


def check() -> None:
    """Raise an error that says what to install, unless LaTeX is there."""
    missing = [program for program in ("latexmk", "xelatex") if not shutil.which(program)]
    if missing:
        raise ValueError(f"The PDF needs {' and '.join(missing)}. {_INSTALL}")


def compile_into(folder: Folder, latex: Path) -> None:
    """Compile what Sphinx wrote in `latex`. The folder gets the PDF, or the log of a failure."""
    # Jupyter Book's class loads this font from a very large package. No page uses it, so an empty
    # stub takes its place.
    (latex / "bbm.sty").touch()
    options = ["-norc", "-xelatex", "-interaction=nonstopmode", "-halt-on-error"]
    command = ["latexmk", *options, Path(FILE).with_suffix(".tex").name]
    done = subprocess.run(command, cwd=latex, capture_output=True, text=True, errors="replace")
    if not done.returncode:
        folder.write({FILE: (latex / FILE).read_bytes()})
        return
    lines = ["LaTeX could not make the PDF:"]
    first_error = re.search(r"(?m)^! .*\n.*", done.stdout)
    if first_error:
        lines.append(first_error[0])
    refused = folder.offer({_LOG: done.stdout.encode()})
    if not refused:
        lines.append(f"Its log is {folder.path / _LOG}.")
    lines.append(f"If a package or a font is missing: {_INSTALL}")
    raise ValueError("\n".join(lines))
