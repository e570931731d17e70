-- Baselines. Times are on the controller's clock.

CREATE TABLE baselines (
    host BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    head TEXT NOT NULL,
    -- By probe, when it was saved and the text that lists its items.
    parts TEXT NOT NULL,
    watch TEXT NOT NULL, -- text
    PRIMARY KEY (host)
);

-- Each save and accept.
CREATE TABLE baseline_log (
    host BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    made_at BIGINT NOT NULL,
    deed TEXT NOT NULL,
    made_by TEXT NOT NULL,
    reason TEXT,
    note TEXT,
    -- Each change's `diff` is the digest of a text.
    changes TEXT NOT NULL, -- text
    PRIMARY KEY (host, revision)
);
