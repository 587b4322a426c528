version: "2"

run:
  timeout: 10m

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [patchfs]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    errcheck:
      exclude-functions: [golang.org/x/sys/unix.Close, syscall.Close]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005: some messages are whole sentences, or must match Codex's to the letter.
      checks: [all, -ST1005, -QF1008]
    # Imports point one way. Each rule lists what a package may take from this module.
    depguard:
      rules:
        go-fuse:
          files: ["!$test", "!**/overlay/fusefs/**", "!**/patchctl/**", "!**/internal/fuseloop/**", "!**/tests/**"]
          deny:
            - { pkg: github.com/hanwen/go-fuse, desc: only overlay/fusefs and patchctl and their loop speak FUSE }
        bottom:
          files: ["**/delta/*.go", "**/internal/{beneath,durable,fuseloop,fusermount,journal,sparse,turndir}/*.go", "!$test"]
          list-mode: lax
          allow: [patchfs/internal/durable]
          deny: &upward
            - { pkg: patchfs/, desc: "imports point down; see docs/architecture.md" }
        engine:
          files: ["**/engine/*.go", "**/internal/gitdata/*.go", "!$test"]
          list-mode: lax
          allow: [patchfs/delta]
          deny: *upward
        overlay:
          files: ["**/overlay/*.go", "!$test"]
          list-mode: lax
          allow: [patchfs/delta, patchfs/internal/beneath, patchfs/internal/durable, patchfs/internal/gitdata, patchfs/internal/journal, patchfs/internal/sparse]
          deny: *upward
        above-overlay:
          files: ["**/overlay/commit/*.go", "**/overlay/fusefs/*.go", "**/tracker/*.go", "!$test"]
          list-mode: lax
          allow: [patchfs/delta, patchfs/internal/beneath, patchfs/internal/durable, patchfs/internal/fuseloop, patchfs/internal/fusermount, patchfs/internal/gitdata, patchfs/internal/sparse, patchfs/overlay$]
          deny: *upward
        patchctl:
          files: ["**/patchctl/*.go", "!$test"]
          list-mode: lax
          allow: [patchfs/delta, patchfs/internal/fuseloop, patchfs/internal/fusermount, patchfs/internal/turndir]
          deny: *upward
        requests:
          files: ["**/internal/request/*.go", "**/internal/dropin/*.go", "**/internal/mcp/*.go", "**/internal/state/*.go", "**/internal/doctor/*.go", "!$test"]
          deny:
            - { pkg: patchfs/internal/daemon, desc: the daemon wires these packages together }
            - &sandbox { pkg: patchfs/internal/sandbox, desc: the sandbox sits above the daemon }
        daemon:
          files: ["**/internal/daemon/*.go", "!$test"]
          deny:
            - *sandbox
            - { pkg: patchfs/internal/mcp, desc: the MCP server sits above the daemon }
