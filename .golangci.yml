version: "2"

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errorlint
  - gocritic
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    # Each layer imports only those after it.
    depguard:
      rules:
        server:
          files: ["**/internal/server/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
        template:
          files: ["**/internal/template/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
          - {pkg: sheaf.dev/sheaf/internal/server}
        bundlec:
          files: ["**/pkg/bundlec/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
          - {pkg: sheaf.dev/sheaf/internal/server}
          - {pkg: sheaf.dev/sheaf/internal/template}
        bundle:
          files: ["**/internal/bundle/**", "**/internal/cel/**", "**/internal/status/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
          - {pkg: sheaf.dev/sheaf/internal/server}
          - {pkg: sheaf.dev/sheaf/internal/template}
          - {pkg: sheaf.dev/sheaf/pkg/bundlec}
        disruption:
          files: ["**/internal/disruption/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
          - {pkg: sheaf.dev/sheaf/internal/server}
          - {pkg: sheaf.dev/sheaf/internal/template}
          - {pkg: sheaf.dev/sheaf/pkg/bundlec}
          - {pkg: sheaf.dev/sheaf/internal/bundle}
        kube:
          files: ["**/internal/kube/**", "**/internal/fair/**", "**/internal/heap/**", "**/pkg/watch/**", "**/pkg/store/**", "**/pkg/apis/**", "!$test"]
          deny:
          - {pkg: sheaf.dev/sheaf/internal/cli}
          - {pkg: sheaf.dev/sheaf/internal/server}
          - {pkg: sheaf.dev/sheaf/internal/template}
          - {pkg: sheaf.dev/sheaf/pkg/bundlec}
          - {pkg: sheaf.dev/sheaf/internal/bundle}
          - {pkg: sheaf.dev/sheaf/internal/disruption}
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
