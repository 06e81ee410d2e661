"""The loops whose lanes run along output channels, for depthwise layers and for wide borders.

A *pixel* is one position of as many channels as a register has lanes. Each position is then a load
of its own, so no lane is spent on the gaps between rows, and each leaves out the taps that meet
only border. The price is that x, the weights and the sums are transposed. A sum takes its terms in
the same order as in the other loops, so the choice between them changes no value.
"""
