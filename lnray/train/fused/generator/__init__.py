"""Turn a tape into the loops of a program.

lowering      a tape's calls, one after another, as a graph
elementwise, reductions, indexing, networks      each kind of operation
views         another arrangement of a node's numbers
graph         which nodes get loops and memory of their own
nodes         a tensor as a formula of its index
"""
