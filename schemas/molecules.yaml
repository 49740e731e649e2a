# Graphs, packed into one large graph as PyG does. Bonds are shifted to follow their atoms.
typedata: 1
name: Molecule
ragged:
  atoms: {pack: true, min_length: 1}
  bonds: {pack: true}
fields:
  elements: {type: int64, shape: atoms, classes: [C, N, O, F, Si, P, S, Cl, Cu, Se, Br, I]}
  edge_index: {type: int64, shape: 2 bonds, index_into: atoms}
  bond_order: {type: int64, shape: bonds, min: 1, max: 3}
  clogp: float
  p1: {type: float, optional: true}
