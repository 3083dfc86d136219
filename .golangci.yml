version: "2"

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - errorlint
  - gocritic
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
    - std-error-handling # Close, and printing
    # Package kit is the vocabulary of the tests. It exports its names only so that two test packages can share them.
    rules:
    - {path: ^test/kit/, linters: [revive], text: should have comment}
    - {path: ^test/(e2e|integration)/, linters: [revive], text: dot imports}

formatters:
  enable:
  - gofmt
  - goimports
  settings:
    goimports:
      local-prefixes:
      - sheaf.dev/sheaf

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
