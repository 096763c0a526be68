"""What the library accepts from its callers. Every public function goes through these rules.

Nothing here guesses. Input that has one reading is read, and any other is refused with its cause
and the way on. The manual's page "What the library accepts" has the rules as one table.

============  ======================================================================
`arrays`      Numbers of any origin as tensors, and images in one standard form
`labels`      Labels as the numbers of a network's outputs
`streams`     Examples that are read a part at a time
`networks`    What a network must be, and which of its parts are frozen
`copying`     A copy of a network that shares nothing with it
`outputs`     One set of logits, out of whatever a network returns
`calling`     The form in which one network takes inputs and gives outputs
`fixed`       The check, on every batch, that a network is a fixed function of one input
`classifier`  A trained network as a fixed function, run a batch at a time
============  ======================================================================
"""
