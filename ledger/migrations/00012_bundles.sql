-- Each signed policy bundle that has been active, so that an older one is rejected on every replica.
CREATE TABLE bundles (
  signer       TEXT NOT NULL,
  digest       TEXT NOT NULL,
  position     INTEGER NOT NULL, -- in the order of activation
  revision     TEXT NOT NULL,
  issued_at    INTEGER NOT NULL, -- the signature's iat claim, in seconds; 0 if it has none
  PRIMARY KEY (signer, digest)
) STRICT, WITHOUT ROWID;
