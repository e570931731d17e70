-- Times are milliseconds since 1970. A window's are on its host's clock, all others on the
-- controller's. A column marked "text" holds the digest of a row of `texts`.

PRAGMA application_id = 1667719536; -- "cgap"

-- Whatever many rows would repeat, once each: redacted config, diffs and pieces of JSON.
CREATE TABLE texts (
    digest TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE fleets (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    pruned_before BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE sweeps (
    fleet BIGINT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    provenance TEXT NOT NULL, -- text
    PRIMARY KEY (fleet, id)
);

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    fleet BIGINT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    member_of TEXT NOT NULL DEFAULT '[]',
    added_at BIGINT NOT NULL,
    retired_at BIGINT,
    -- When it last answered, which machine it was then, and under which key.
    answered_at BIGINT NOT NULL DEFAULT 0,
    machine TEXT,
    key_id TEXT NOT NULL DEFAULT '',
    clock_offset_ms BIGINT NOT NULL DEFAULT 0,
    UNIQUE (fleet, name)
);

-- The last known state of each service.
CREATE TABLE services (
    host BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    probe TEXT NOT NULL,
    instance TEXT NOT NULL,
    unit TEXT,
    judged_at BIGINT NOT NULL,
    key_id TEXT NOT NULL DEFAULT '',
    at_start TEXT, -- text
    at_load TEXT, -- text
    memory TEXT,
    PRIMARY KEY (host, probe, instance)
);

CREATE TABLE windows (
    host BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    probe TEXT NOT NULL,
    instance TEXT NOT NULL,
    unit TEXT,
    service TEXT NOT NULL,
    earliest_start BIGINT NOT NULL,
    latest_start BIGINT NOT NULL,
    earliest_end BIGINT,
    latest_end BIGINT,
    ended_by TEXT,
    paths TEXT NOT NULL,
    last_seen BIGINT,
    -- What it exposed at earlier sights and not at the last.
    exposed_earlier TEXT,
    -- As last seen open. Each change's `diff` is the digest of a text.
    finding TEXT,
    PRIMARY KEY (host, id)
);

CREATE INDEX open_windows ON windows (host) WHERE latest_end IS NULL;

-- One row for each run of sweeps that ran the same probes on a host with the same outcome.
CREATE TABLE coverage (
    id INTEGER PRIMARY KEY,
    host BIGINT NOT NULL REFERENCES hosts (id) ON DELETE CASCADE,
    probes TEXT NOT NULL, -- text
    outcome TEXT NOT NULL, -- text
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL
);

CREATE INDEX coverage_of_host ON coverage (host, last_at);

-- Small values that must outlast a run, such as alerts that wait to be sent.
CREATE TABLE shelf (
    fleet BIGINT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (fleet, name)
);
