format: jb-book
root: book/index
parts:
  - caption: "Start here"
    chapters:
      - file: book/introduction
      - file: book/notation
  - caption: "Idea 1: invariance. The theory"
    chapters:
      - file: book/theory/labels
      - file: book/theory/complexity
      - file: book/theory/orbits
      - file: book/theory/bounds
      - file: book/theory/mutual
      - file: book/theory/decomposition
      - file: book/theory/statements
  - caption: "Idea 1: invariance. The experiments"
    chapters:
      - file: book/cocomplexity/architectures
      - file: book/cocomplexity/invariance
      - file: book/cocomplexity/orderings
      - file: book/cocomplexity/firmness
      - file: book/cocomplexity/readings
      - file: book/cocomplexity/curves
      - file: book/cocomplexity/dissociation
      - file: book/cocomplexity/generators
      - file: book/cocomplexity/theorem6
      - file: book/beyond/supremum
      - file: book/beyond/exchangeable
  - caption: "Idea 2: small weights. The theory"
    chapters:
      - file: book/normbounds/bound
      - file: book/normbounds/audit
      - file: book/normbounds/sharper
      - file: book/normbounds/tester
      - file: book/normbounds/counterexample
  - caption: "Idea 2: small weights. The experiments"
    chapters:
      - file: book/normbounds/noise
      - file: book/normbounds/decay
      - file: book/normbounds/tight
      - file: book/normbounds/unbiased
      - file: book/normbounds/size
      - file: book/normbounds/more
      - file: book/normbounds/batch
      - file: book/normbounds/steps
      - file: book/normbounds/width
      - file: book/normbounds/inputs
  - caption: "Does either idea predict?"
    chapters:
      - file: book/beyond/prediction
      - file: book/beyond/ranking
      - file: book/beyond/measures
  - caption: "A bound that works"
    chapters:
      - file: book/certificates/progressive
      - file: book/certificates/compression
      - file: book/certificates/worth
      - file: book/certificates/again
      - file: book/certificates/best
  - caption: "In closing"
    chapters:
      - file: book/conclusion
      - file: book/claims
      - file: book/deviations
      - file: book/reproducibility
      - file: book/citing
      - file: book/references
  - caption: "Manual"
    chapters:
      - file: book/manual/running
      - file: book/manual/compare
      - file: book/manual/trained
      - file: book/manual/report
      - file: book/manual/training
      - file: book/manual/certify
      - file: book/manual/inputs
      - file: book/manual/data
      - file: book/manual/sweeps
      - file: book/manual/cluster
      - file: book/manual/library
      - file: book/manual/api
      - file: book/manual/records
      - file: book/manual/speed
      - file: book/manual/contributing
