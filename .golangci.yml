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
