rules:
  imports:
    # The loader makes this document from a company's data.
    unresolved-import:
      level: error
      except-imports: [data.controls.*]
    unresolved-reference:
      level: error
      except-paths: [data.controls.**]
  idiomatic:
    # A company's files are `package countersign` in a folder of any name.
    directory-package-mismatch:
      level: error
      ignore:
        files: ["e2e/testdata/releases/**", "example/**", "cmd/countersign/starter/**"]
