version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [amuont, stauts]
    depguard:
      rules:
        mcp:
          files: ["!**/proxy/transport/**", "!**/cmd/countersign/internal/remote/**", "!**/cmd/countersign/internal/demo/**", "!$test"]
          deny:
            - {pkg: github.com/modelcontextprotocol/go-sdk, desc: belongs to proxy/transport and to the command's clients}
        policy:
          files: ["!**/policies/**"]
          deny:
            - {pkg: github.com/open-policy-agent/opa, desc: belongs to policies}
            - {pkg: github.com/casbin/casbin, desc: belongs to policies}
        adapter:
          files: ["!**/adapters/**"]
          deny:
            - {pkg: github.com/go-resty/resty, desc: belongs to adapters}
            - {pkg: github.com/itchyny/gojq, desc: belongs to adapters}
        importer:
          files: ["!**/adapters/importer/**"]
          deny:
            - {pkg: github.com/pb33f, desc: belongs to adapters/importer}
        ledger:
          files: ["!**/ledger/**", "!**/internal/testservers/**", "!$test"]
          deny:
            - {pkg: database/sql$, desc: belongs to ledger}
            - {pkg: modernc.org/sqlite, desc: belongs to ledger}
            - {pkg: github.com/pressly/goose, desc: belongs to ledger}
            - {pkg: github.com/jackc/pgx, desc: belongs to ledger}
        audit:
          files: ["!**/audit/**"]
          deny:
            - {pkg: golang.org/x/mod/sumdb, desc: belongs to audit}
        identity:
          files: ["!**/identity/**"]
          deny:
            - {pkg: github.com/zitadel/oidc, desc: belongs to identity}
        ratelimit:
          files: ["!**/ratelimit/**"]
          deny:
            - {pkg: golang.org/x/time/rate, desc: belongs to ratelimit}
            - {pkg: github.com/redis/go-redis, desc: belongs to ratelimit}
        script:
          files: ["!**/proxy/script/**"]
          deny:
            - {pkg: modernc.org/quickjs, desc: belongs to proxy/script}
        monitor:
          files: ["!**/proxy/monitor/**", "!$test"]
          deny:
            - {pkg: github.com/prometheus, desc: belongs to proxy/monitor}
            - {pkg: go.opentelemetry.io, desc: belongs to proxy/monitor}
        # Layers: a package imports only those after it in this order. policies may use the value types of identity and ledger,
        # and internal/config those of ratelimit.
        layer-transport:
          files: ["${config-path}/proxy/transport/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy$}
        layer-builtin:
          files: ["${config-path}/proxy/builtin/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy/transport}
            - {pkg: github.com/countersign-mcp/countersign/proxy$}
        layer-jobs:
          files: ["${config-path}/proxy/jobs/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy/transport}
            - {pkg: github.com/countersign-mcp/countersign/proxy/builtin}
            - {pkg: github.com/countersign-mcp/countersign/proxy$}
        layer-pipeline:
          files: ["${config-path}/proxy/pipeline/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy/transport}
            - {pkg: github.com/countersign-mcp/countersign/proxy/builtin}
            - {pkg: github.com/countersign-mcp/countersign/proxy/jobs}
            - {pkg: github.com/countersign-mcp/countersign/proxy$}
            - {pkg: net/http, desc: belongs to proxy/transport}
        layer-monitor:
          files: ["${config-path}/proxy/monitor/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy/transport}
            - {pkg: github.com/countersign-mcp/countersign/proxy/builtin}
            - {pkg: github.com/countersign-mcp/countersign/proxy/jobs}
            - {pkg: github.com/countersign-mcp/countersign/proxy/pipeline}
            - {pkg: github.com/countersign-mcp/countersign/proxy$}
        layer-console:
          files: ["${config-path}/console/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
        layer-workbench:
          files: ["${config-path}/workbench/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
        layer-calldetails:
          files: ["${config-path}/calldetails/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
        layer-approvals:
          files: ["${config-path}/approvals/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
        layer-snapshot:
          files: ["${config-path}/snapshot/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
        layer-identity:
          files: ["${config-path}/identity/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
        layer-ledger:
          files: ["${config-path}/ledger/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
            - {pkg: github.com/countersign-mcp/countersign/identity}
            - {pkg: github.com/countersign-mcp/countersign/ratelimit}
        layer-policies:
          files: ["${config-path}/policies/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
        layer-adapters:
          files: ["${config-path}/adapters/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
            - {pkg: github.com/countersign-mcp/countersign/identity}
            - {pkg: github.com/countersign-mcp/countersign/ledger}
            - {pkg: github.com/countersign-mcp/countersign/policies}
        layer-audit:
          files: ["${config-path}/audit/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
            - {pkg: github.com/countersign-mcp/countersign/identity}
            - {pkg: github.com/countersign-mcp/countersign/ledger}
            - {pkg: github.com/countersign-mcp/countersign/policies}
            - {pkg: github.com/countersign-mcp/countersign/adapters}
        layer-ratelimit:
          files: ["${config-path}/ratelimit/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
            - {pkg: github.com/countersign-mcp/countersign/identity}
            - {pkg: github.com/countersign-mcp/countersign/ledger}
            - {pkg: github.com/countersign-mcp/countersign/policies}
            - {pkg: github.com/countersign-mcp/countersign/adapters}
            - {pkg: github.com/countersign-mcp/countersign/audit}
        layer-internal:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd}
            - {pkg: github.com/countersign-mcp/countersign/proxy}
            - {pkg: github.com/countersign-mcp/countersign/console}
            - {pkg: github.com/countersign-mcp/countersign/workbench}
            - {pkg: github.com/countersign-mcp/countersign/calldetails}
            - {pkg: github.com/countersign-mcp/countersign/approvals}
            - {pkg: github.com/countersign-mcp/countersign/snapshot}
            - {pkg: github.com/countersign-mcp/countersign/identity}
            - {pkg: github.com/countersign-mcp/countersign/ledger}
            - {pkg: github.com/countersign-mcp/countersign/policies}
            - {pkg: github.com/countersign-mcp/countersign/adapters}
            - {pkg: github.com/countersign-mcp/countersign/audit}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/countersign-mcp/countersign]
