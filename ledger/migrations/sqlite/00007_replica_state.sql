-- The policy revision that each server enforces. A row counts only while its server is alive.
CREATE TABLE replica_policies (
  server   TEXT PRIMARY KEY,
  host     TEXT NOT NULL,
  revision TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The fingerprint of the key that every replica must have in each key file.
CREATE TABLE key_fingerprints (
  name        TEXT PRIMARY KEY,
  fingerprint TEXT NOT NULL
) STRICT, WITHOUT ROWID;
