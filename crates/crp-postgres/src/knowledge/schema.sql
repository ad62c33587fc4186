-- Format 1.

CREATE EXTENSION IF NOT EXISTS vector;

-- One row, which every writer locks.
CREATE TABLE @state (
    facts bigint NOT NULL DEFAULT 0,
    bytes bigint NOT NULL DEFAULT 0,
    cap_bytes bigint NOT NULL DEFAULT 500000000,
    -- The embedder that the vectors are from.
    model text
);
INSERT INTO @state DEFAULT VALUES;

CREATE TABLE @sources (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    digest text NOT NULL
);
-- A whole name may be too long for an index.
CREATE INDEX ON @sources (left(name, 200));

-- A source's facts have ids in a row.
CREATE TABLE @facts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source bigint NOT NULL REFERENCES @sources,
    -- Of its heading and text.
    hash bytea NOT NULL,
    bytes bigint NOT NULL,
    uses bigint NOT NULL DEFAULT 0,
    used_at timestamptz NOT NULL DEFAULT now(),
    importance float8 NOT NULL,
    findings integer NOT NULL,
    terms text[] NOT NULL,
    names text[] NOT NULL,
    -- The fact, in JSON.
    body text NOT NULL
);
CREATE INDEX ON @facts (source);
CREATE INDEX ON @facts (hash);
CREATE INDEX ON @facts USING gin (terms);
CREATE INDEX ON @facts USING gin (names);

-- By content, so that a passage which stays in a changed file is not embedded again.
CREATE TABLE @vectors (hash bytea PRIMARY KEY, embedding vector NOT NULL);

CREATE TABLE @terms (term text PRIMARY KEY, facts bigint NOT NULL);
