"""The book's home on GitHub, from which Binder and Colab can run its chapters."""

import re
from dataclasses import dataclass
from typing import Any

COLAB_BRANCH = "colab"
"""The branch that holds the readers' notebooks. Colab opens no notebook from a site."""

_INSTALL = """\
# This installs cocolib where it is missing, as on Colab.
import importlib.util

if importlib.util.find_spec("cocolib") is None:
    %pip install --quiet "cocolib @ git+{url}"
    importlib.invalidate_caches()"""


def install_cell(url: str) -> str:
    """The source of a cell that installs cocolib from the git repository at `url`."""
    return _INSTALL.format(url=url)


@dataclass(frozen=True)
class Repository:
    """A repository on GitHub, under a name such as ``OWNER/NAME``."""

    name: str

    @classmethod
    def at(cls, address: str) -> "Repository":
        """The repository with this web address.

        >>> Repository.at("https://github.com/OWNER/NAME.git").name
        'OWNER/NAME'
        """
        plain = address.strip().rstrip("/").removesuffix(".git")
        match = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+)", plain)
        if not match:
            raise ValueError(f"--repository must be https://github.com/OWNER/NAME; got {address!r}")
        return cls(match[1])

    @property
    def url(self) -> str:
        """Its web address, which git can also clone."""
        return f"https://github.com/{self.name}"

    @property
    def on_colab(self) -> str:
        """The address on Colab of the folder that holds the readers' notebooks."""
        return f"https://colab.research.google.com/github/{self.name}/blob/{COLAB_BRANCH}"

    @property
    def theme_options(self) -> dict[str, Any]:
        """The theme's settings that link each page to the repository and to Binder."""
        return {
            "repository_url": self.url,
            "repository_branch": "main",
            "use_repository_button": True,
            "launch_buttons": {
                "binderhub_url": "https://mybinder.org",
                "notebook_interface": "jupyterlab",
            },
        }
