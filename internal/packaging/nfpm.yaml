name: patchfs
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: devel
maintainer: The patchfs project
description: |
  Copy-on-write workspace for coding agents
  An agent works in a FUSE overlay of a directory. Its owner reads the exact
  diff of each turn, then commits or discards it.
depends: [fuse3, bubblewrap]
contents:
  - src: dist/tree
    dst: /usr
    type: tree
