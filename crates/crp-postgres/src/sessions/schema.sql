-- Format 1. Each `body` of text is JSON. It is not jsonb, which would reorder what is signed, and has no NUL.

CREATE TABLE @sessions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session_id text NOT NULL UNIQUE,
    name text UNIQUE,
    updated_at float8 NOT NULL,
    -- Raised by each claim, so that a holder that has lost its own can write no more.
    epoch bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON @sessions (updated_at);

CREATE TABLE @slots (
    session bigint NOT NULL REFERENCES @sessions ON DELETE CASCADE,
    slot text NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (session, slot)
);
CREATE INDEX ON @slots (body) WHERE slot = 'bookmark';

CREATE TABLE @entries (
    session bigint NOT NULL REFERENCES @sessions ON DELETE CASCADE,
    log text NOT NULL,
    position bigint NOT NULL,
    -- The id of a fact or decision; for a dependency, the id of what is depended on.
    subject text,
    body text NOT NULL,
    PRIMARY KEY (session, log, position)
);
CREATE INDEX ON @entries (session, subject) WHERE subject IS NOT NULL;

CREATE TABLE @results (
    id bigint GENERATED ALWAYS AS IDENTITY,
    session bigint NOT NULL REFERENCES @sessions ON DELETE CASCADE,
    scratch_id text NOT NULL,
    call_key text NOT NULL,
    pinned boolean NOT NULL,
    uses integer NOT NULL DEFAULT 0,
    used_at float8 NOT NULL,
    body text NOT NULL,
    -- NULL once it is evicted.
    content bytea,
    PRIMARY KEY (session, scratch_id)
);
CREATE INDEX ON @results (session, call_key, id);
CREATE INDEX ON @results (session, used_at) WHERE NOT pinned AND content IS NOT NULL;

CREATE TABLE @items (
    session bigint NOT NULL REFERENCES @sessions ON DELETE CASCADE,
    list text NOT NULL,
    position bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (session, list, position)
);

-- Word stems of the fact or result whose id is `subject`.
CREATE TABLE @memories (
    id bigint GENERATED ALWAYS AS IDENTITY,
    session bigint NOT NULL REFERENCES @sessions ON DELETE CASCADE,
    subject text NOT NULL,
    asked text[] NOT NULL,
    terms text[] NOT NULL
);
CREATE INDEX ON @memories (session, subject);
