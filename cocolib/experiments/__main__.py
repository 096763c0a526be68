"""``python -m cocolib.experiments``: compute units with no Jupyter."""

from cocolib.workflow.results.standalone import main

if __name__ == "__main__":
    raise SystemExit(main())
