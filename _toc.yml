# The top-level entries, other than the manual's, are the book's main path and make the PDF.
# Pages under `sections` are folded in the menu. Keep to 30 top-level entries.
format: jb-book
root: book/index
parts:
  - caption: "Start here"
    chapters:
      - file: book/introduction
        sections:
          - file: book/notation
      - file: book/papers
  - caption: "“Co-complexity”: the theory"
    chapters:
      - file: book/theory/labels
      - file: book/theory/complexity
      - file: book/theory/orbits
      - file: book/theory/bounds
      - file: book/theory/mutual
      - file: book/theory/decomposition
        sections:
          - file: book/theory/statements
  - caption: "“Co-complexity”: the experiments"
    chapters:
      - file: book/cocomplexity/architectures
      - file: book/cocomplexity/invariance
        sections:
          - file: book/cocomplexity/orderings
          - file: book/cocomplexity/firmness
          - file: book/cocomplexity/readings
          - file: book/beyond/supremum
          - file: book/beyond/exchangeable
      - file: book/cocomplexity/curves
      - file: book/cocomplexity/dissociation
        sections:
          - file: book/cocomplexity/theorem6
      - file: book/cocomplexity/generators
  - caption: "“Rethought Generalization”"
    chapters:
      - file: book/normbounds/bound
      - file: book/normbounds/audit
        sections:
          - file: book/normbounds/sharper
          - file: book/normbounds/tester
          - file: book/normbounds/counterexample
      - file: book/normbounds/decay
        sections:
          - file: book/normbounds/tight
          - file: book/normbounds/unbiased
      - file: book/normbounds/noise
        sections:
          - file: book/normbounds/inputs
      - file: book/normbounds/size
        sections:
          - file: book/normbounds/more
          - file: book/normbounds/width
      - file: book/normbounds/batch
        sections:
          - file: book/normbounds/steps
  - caption: "Bounds that work"
    chapters:
      - file: book/certificates/progressive
      - file: book/certificates/compression
        sections:
          - file: book/certificates/worth
          - file: book/certificates/again
      - file: book/certificates/best
  - caption: "In closing"
    chapters:
      - file: book/beyond/measures
        sections:
          - file: book/beyond/prediction
          - file: book/beyond/ranking
      - file: book/conclusion
      - file: book/claims
        sections:
          - file: book/deviations
          - file: book/reproducibility
      - file: book/references
        sections:
          - file: book/citing
  - caption: "Manual"
    chapters:
      - file: book/manual/running
        sections:
          - file: book/manual/data
          - file: book/manual/sweeps
          - file: book/manual/cluster
          - file: book/manual/records
          - file: book/manual/contributing
      - file: book/manual/library
        sections:
          - file: book/manual/certify
          - file: book/manual/trained
          - file: book/manual/report
          - file: book/manual/compare
          - file: book/manual/training
          - file: book/manual/inputs
          - file: book/manual/speed
          - file: book/manual/api
