-- Every owner, past and present, of each key whose owner has been changed. A former owner may still hold the secret.
CREATE TABLE key_owners (
  org    TEXT NOT NULL,
  person TEXT NOT NULL,
  key_id TEXT NOT NULL,
  PRIMARY KEY (org, person, key_id)
) STRICT, WITHOUT ROWID;

-- When the person was last removed from the organisation, or 0. An older connection to all organisations does not reach it.
ALTER TABLE memberships ADD COLUMN removed_at INTEGER NOT NULL DEFAULT 0;

-- An invitation's data is the id of its creator. For existing ones, the audit log has that.
UPDATE tokens SET data = coalesce((
  SELECT caller FROM records WHERE (kind = 'admin' OR kind = 'settlement' OR kind = 'alert')
    AND body LIKE '%"action":"person.invite"%' AND body LIKE '%"person":"' || tokens.owner || '"%' ORDER BY seq DESC LIMIT 1
), '') WHERE kind = 'invitation';

-- Apply earlier removals by an administrator. A person with groups may still be a member, which only the configuration tells.
UPDATE memberships SET removed_at = coalesce((
  SELECT max(at) FROM records WHERE (kind = 'admin' OR kind = 'settlement' OR kind = 'alert') AND records.org = memberships.org
    AND body LIKE '%"action":"access.set"%' AND body LIKE '%"roles":""%' AND body LIKE '%"person":"' || memberships.person || '"%'
), 0) WHERE roles = '' AND person IN (SELECT id FROM people WHERE groups = '[]');
UPDATE memberships SET use_mcp = 'inherit' WHERE removed_at != 0 AND use_mcp = 'allow';
UPDATE memberships SET send_mcp = 'inherit' WHERE removed_at != 0 AND send_mcp = 'allow';
DELETE FROM tokens WHERE kind = 'invitation' AND (
  data IN (SELECT id FROM people WHERE disabled_at != 0)
  OR EXISTS (SELECT 1 FROM memberships WHERE person = tokens.owner AND removed_at > tokens.issued_at)
  OR EXISTS (SELECT 1 FROM memberships JOIN sponsors ON sponsors.org = memberships.org
    WHERE sponsors.person = tokens.owner AND memberships.person = tokens.data AND removed_at != 0)
);

-- Who may control an account: each person who was shown its invitation link, and each who may control such a person.
CREATE TABLE inviters (
  person  TEXT NOT NULL,
  inviter TEXT NOT NULL,
  PRIMARY KEY (person, inviter)
) STRICT, WITHOUT ROWID;
