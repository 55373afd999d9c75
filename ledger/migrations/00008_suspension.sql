-- After a restore, a key may have been revoked since the backup, and a write may have been made since.
ALTER TABLE keys ADD COLUMN suspended BOOLEAN NOT NULL DEFAULT FALSE;

-- Admit refuses every write while this table has a row.
CREATE TABLE write_suspension (id INTEGER PRIMARY KEY CHECK (id = 1)) STRICT;

-- Suspend both in a ledger that was restored before this migration and has not been reopened.
-- A backup file also has a row in restored, but no restore record after it.
INSERT INTO write_suspension SELECT 1 FROM restored WHERE EXISTS (
  SELECT 1 FROM records WHERE kind = 'admin' AND at >= backed_up_at AND body LIKE '%"action":"ledger.restore"%'
) LIMIT 1;
UPDATE keys SET suspended = TRUE WHERE revoked_at = 0 AND EXISTS (SELECT 1 FROM write_suspension);
