"""The book's experiments and findings, in folders as the chapters are in ``book/``.

``PART/NAME.py`` is the experiment NAME: its units of work, its parameters and their presets.
``PART/NAME_findings.py`` has the chapter's tables, published values and claims. What several
experiments use is in a folder named ``shared``. `cocolib.workflow.catalogue` finds the modules.
"""
