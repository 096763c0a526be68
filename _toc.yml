format: jb-book
root: book/index
parts:
  - caption: Co-complexity, the theory
    chapters:
      - file: book/theory/labels
      - file: book/theory/complexity
      - file: book/theory/orbits
      - file: book/theory/bounds
      - file: book/theory/mutual
      - file: book/theory/decomposition
      - file: book/theory/statements
  - caption: Co-complexity, the experiments
    chapters:
      - file: book/cocomplexity/architectures
      - file: book/cocomplexity/invariance
      - file: book/cocomplexity/firmness
      - file: book/cocomplexity/dissociation
      - file: book/cocomplexity/curves
      - file: book/cocomplexity/generators
      - file: book/cocomplexity/theorem6
  - caption: Rethought Generalization
    chapters:
      - file: book/normbounds/bound
      - file: book/normbounds/audit
  - caption: Manual
    chapters:
      - file: book/manual/running
      - file: book/manual/library
      - file: book/manual/data
      - file: book/manual/records
      - file: book/manual/speed
      - file: book/manual/contributing
      - file: book/references
