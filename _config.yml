# `cocolib build` executes the chapters with papermill, then builds a copy of the book with this file.
title: cocolib
author: the cocolib contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", tests, cocolib, _build]
execute:
  execute_notebooks: "off"
  stderr_output: remove  # progress lines
latex:
  latex_engine: xelatex
  latex_documents: {targetname: cocolib.tex, title: "Why do networks generalize?"}
bibtex_bibfiles: [book/references.bib]
sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - cocolib.workflow.jupyter.extension
  config:
    nb_render_markdown_format: myst
    nb_code_prompt_show: "Show the code"
    nb_code_prompt_hide: "Hide the code"
    default_role: literal
    suppress_warnings:
      - myst.domains  # as in Jupyter Book's own list, which this one replaces
      - myst.xref_ambiguous  # a link to #name means the label, even if a page has that name too
    autodoc_member_order: bysource
    autodoc_inherit_docstrings: false
    autodoc_typehints_format: short
    python_use_unqualified_type_names: true
    nitpick_ignore_regex: [["py:.*", ".*"]]  # types of other packages
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_static_path: [book/static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_context: {default_mode: auto}
    jblatex_load_imgconverter: false
    latex_domain_indices: false
    latex_elements:
      papersize: a4paper
      printindex: ""
      makeindex: ""
      tableofcontents: >-
        \sphinxtableofcontents
        \noindent\emph{This is the main path of the book. The further experiments, the manual and
        the files that it mentions are on the book's site.}\par\bigskip
      fncychap: ""
      extraclassoptions: openany,oneside
      preamble: \input{../../book/static/book.tex}
    html_theme_options: {navbar_persistent: [], show_toc_level: 2}
